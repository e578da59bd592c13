"""How a whole table is read, as learned from the training rows."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from brisknet.summary import format_table
from brisknet.tables.features import Curve, Levels, curves_for_dates
from brisknet.tables.kinds import infer_kind
from brisknet.tables.reading import notation_of, read, unreadable
from brisknet.tables.values import is_text, require_columns

FAR_ABOVE = 0.1


@dataclass(frozen=True)
class Column:
    """`usual_gaps` is the share of rows that new data can be expected to have no known value in."""

    name: str
    kind: str
    note: str
    features: list[Curve | Levels]
    usual_gaps: float = 0.0
    notation: str = ""

    @classmethod
    def of(cls, values: pd.Series, kind: str, note: str) -> Column:
        name = str(values.name)
        if kind == "ignore":
            return cls(name, kind, note, [])
        notation = notation_of(values, kind)
        found = read(values, kind, notation)
        if kind == "category":
            levels, missing = (
                Levels.of(*found),
                float(np.mean(np.array(found[1], object)[found[0]] == "")),
            )
            notes = [f"{len(levels.keys) + len(levels.rare_keys) - (missing > 0)} levels"]
            features: list[Curve | Levels] = [levels]
            gaps = missing + len(levels.rare_keys) / len(values)
        else:
            features = [*curves_for_dates(found)] if kind == "date" else [Curve.of(found)]
            gaps = missing = float(np.isnan(found).mean())
            notes = []
        notes += [f"{missing:.1%} missing"] * (missing > 0)
        return cls(name, kind, ", ".join(notes), features, gaps, notation)

    def read(self, values: pd.Series) -> Any:
        return read(values, self.kind, self.notation)

    def count_gaps(self, values: pd.Series) -> int:
        """How many values are missing, unreadable, or levels that training did not have."""
        found = self.read(values)
        if not isinstance(levels := self.features[0], Levels):
            return int(np.isnan(found).sum())
        known = {*levels.keys, *levels.rare_keys} - {""}
        return int(np.array([key not in known for key in found[1]])[found[0]].sum())

    def are_unusual(self, n_gaps: int, n_rows: int) -> bool:
        """Whether so many gaps are far more than training had, and not by chance."""
        usual = self.usual_gaps
        by_chance = 3 * math.sqrt(usual * (1 - min(usual, 1)) / n_rows)
        return n_gaps / n_rows > usual + by_chance + FAR_ABOVE

    def point_out_unreadable(self, values: pd.Series, found: Any) -> None:
        if self.kind != "category" and is_text(values):
            strays = unreadable(values, found)
            if self.are_unusual(len(strays), len(values)):
                warnings.warn(
                    f"Column {self.name!r} has {len(strays):,} value(s) such as {strays.iloc[0]!r} "
                    f"that are not a {self.kind} as training had them, and count as missing.",
                    stacklevel=2,
                )


@dataclass(frozen=True)
class Encoding:
    columns: list[Column]

    @classmethod
    def of(cls, frame: pd.DataFrame, kinds: Mapping[Any, str], has_names: bool) -> Encoding:
        """`kinds` overrides what would be inferred."""
        given = dict(
            zip(require_columns(map(str, kinds), frame.columns), kinds.values(), strict=True)
        )
        may_be_identifiers = has_names and frame.shape[1] > 1
        encoding = cls(
            [
                Column.of(
                    values,
                    *(
                        (given[name], "as asked")
                        if name in given
                        else infer_kind(values, may_be_identifiers)
                    ),
                )
                for name, values in frame.items()
            ]
        )
        if not encoding.used:
            raise ValueError(
                f"No column has anything to learn from in these {len(frame)} sample(s). To use one "
                f"all the same, give its type.\n{encoding.describe()}"
            )
        return encoding

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.features]

    @property
    def features(self) -> list[Curve | Levels]:
        return [feature for column in self.columns for feature in column.features]

    def pair_with(self, frame: pd.DataFrame) -> list[tuple[Column, pd.Series]]:
        """Each used column with its values, found by name."""
        names = require_columns((column.name for column in self.used), frame.columns)
        return [(column, frame[name]) for column, name in zip(self.used, names, strict=True)]

    def positions(self, frame: pd.DataFrame) -> np.ndarray:
        found = np.empty((len(frame), sum(len(each.tables) for each in self.features)), np.float32)
        places = iter(found.T)
        for column, values in self.pair_with(frame):
            plain = column.read(values)
            column.point_out_unreadable(values, plain)
            for feature in column.features:
                for positions in feature.positions(plain):
                    next(places)[:] = positions
        return found

    def description(self) -> list[tuple[str, str, str]]:
        """A header, then each column's name, kind and notes."""
        rows = [
            (each.name, each.kind.replace("ignore", "ignored"), each.note) for each in self.columns
        ]
        return [("Column", "Read as", ""), *rows]

    def describe(self) -> str:
        return format_table(self.description(), n_left=3)
