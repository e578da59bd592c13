"""How a whole table is read, as learned from the training rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from brisknet.summary import format_table
from brisknet.tables.features import Curve, Levels, curves_for_dates
from brisknet.tables.kinds import infer_kind
from brisknet.tables.values import as_keys, as_numbers, as_seconds, require_columns

READERS = {"number": as_numbers, "date": as_seconds, "category": as_keys}


@dataclass(frozen=True)
class Column:
    """`usual_gaps` is the share of rows that new data can be expected to have no known value in."""

    name: str
    kind: str
    note: str
    features: list[Curve | Levels]
    usual_gaps: float = 0.0

    @classmethod
    def of(cls, values: pd.Series, kind: str, note: str) -> "Column":
        name = str(values.name)
        if kind == "ignore":
            return cls(name, kind, note, [])
        read: Any = READERS[kind](values)
        if kind == "category":
            levels, missing = (
                Levels.of(*read),
                float(np.mean(np.array(read[1], object)[read[0]] == "")),
            )
            notes = [f"{len(levels.keys) + len(levels.rare_keys) - (missing > 0)} levels"]
            features: list[Curve | Levels] = [levels]
            gaps = missing + len(levels.rare_keys) / len(values)
        else:
            features = [*curves_for_dates(read)] if kind == "date" else [Curve.of(read)]
            gaps = missing = float(np.isnan(read).mean())
            notes = []
        notes += [f"{missing:.1%} missing"] * (missing > 0)
        return cls(name, kind, ", ".join(notes), features, gaps)

    def count_gaps(self, values: pd.Series) -> int:
        """How many values are missing, unreadable, or levels that training did not have."""
        read: Any = READERS[self.kind](values)
        if not isinstance(levels := self.features[0], Levels):
            return int(np.isnan(read).sum())
        known = {*levels.keys, *levels.rare_keys} - {""}
        return int(np.array([key not in known for key in read[1]])[read[0]].sum())


@dataclass(frozen=True)
class Encoding:
    columns: list[Column]

    @classmethod
    def of(cls, frame: pd.DataFrame, kinds: Mapping[Any, str], has_names: bool) -> "Encoding":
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
            read: Any = READERS[column.kind](values)
            for feature in column.features:
                for positions in feature.positions(read):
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
