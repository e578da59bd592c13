"""Giving columns of text their types, or saying what stands in the way."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from brisknet.io.cells import StoredNumber
from brisknet.io.spelling import Spelling
from brisknet.tables import notation
from brisknet.tables.values import NOT_A_NUMBER, TRUTH, are_whole

SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#num!", "#name?")
# Leading zeros mark a code, and float64 would merge different numbers of over 15 digits.
CODE = r"0\d+|\d{16,}"
SETTLED_BY = {
    "number": "--decimal . or --decimal ,",
    "date": "--date-format, such as %d/%m/%Y or %m/%d/%Y",
}


@dataclass
class _Column:
    """`texts` are the distinct texts, and `codes` picks each row's."""

    name: str
    codes: np.ndarray
    texts: pd.Series
    is_marked_missing: np.ndarray
    kind: str = "text"
    readings: Mapping[str, np.ndarray] | None = None

    @property
    def is_blank(self) -> np.ndarray:
        blanks = self.texts.str.lower().isin(NOT_A_NUMBER + SPREADSHEET_ERRORS).to_numpy(bool)
        return np.asarray(self.is_marked_missing | blanks)

    def own_notation(self) -> str | None:
        return notation.prevailing(self.readings or {})


class Parser:
    """Reads one file's chunks. `habits` gives the notation by kind, where the file is silent."""

    def __init__(self, path: Path, spelling: Spelling, habits: Mapping[str, str]) -> None:
        self._path, self._spelling, self._habits = path, spelling, dict(habits)
        is_foreign = (spelling.sep, habits.get("number")) in ((",", ","), (";", "."))
        if is_foreign and spelling.sep != habits.get("separator"):
            del self._habits["number"]  # this separator goes with the other decimal mark
        self._shown: dict[str, set[str]] = {"number": set(), "date": set()}
        self._used: dict[str, str] = {}

    @property
    def habits(self) -> dict[str, str]:
        """What this file showed, for reading others like it."""
        shown = {kind: min(names) for kind, names in self._shown.items() if len(names) == 1}
        shown |= {"number": self._spelling.decimal} if self._spelling.decimal else {}
        return shown | {"separator": self._spelling.sep or ""}

    def parse(self, chunk: pd.DataFrame, kinds: Mapping[str, str], is_strict: bool) -> pd.DataFrame:
        """`kinds` are "number", "date" or "text". Unless `is_strict`, unreadable is missing."""
        columns = [self._examine(chunk[name], kinds.get(name)) for name in chunk]
        for column in columns:
            if shown := column.own_notation():
                self._shown[column.kind].add(shown)
        return pd.DataFrame(
            {each.name: self._values(each, chunk.index, is_strict) for each in columns}, chunk.index
        )

    def _readings(self, kind: str, texts: pd.Series) -> dict[str, np.ndarray]:
        if kind == "date":
            return notation.read_dates(texts, self._spelling.date_format)
        readings, decimal = notation.read_numbers(texts), self._spelling.decimal
        return {decimal: readings[decimal]} if decimal else readings

    def _examine(self, values: pd.Series, kind: str | None) -> _Column:
        codes, distinct = pd.factorize(values.to_numpy(object))
        texts = pd.Series(distinct, dtype="string[pyarrow]").str.strip()
        if not all(map(str.isascii, distinct)):
            texts = texts.str.normalize("NFC")
        column = _Column(
            str(values.name), codes, texts, texts.isin(self._spelling.missing_marks).to_numpy(bool)
        )
        is_blank = column.is_blank
        if kind != "text" and (~is_blank).any() and texts[~is_blank].str.lower().isin(TRUTH).all():
            column.kind = "boolean"
            return column
        # A format such as %Y%m%d looks like a number, so a given format is tried first.
        for candidate in (
            [kind] if kind else ["number", "date"][:: -1 if self._spelling.date_format else 1]
        ):
            if candidate == "text":
                break
            readings = self._readings(candidate, texts.mask(is_blank, ""))
            if candidate == "number":
                is_stored = (
                    np.array([isinstance(each, StoredNumber) for each in distinct]) & ~is_blank
                )
                for reading in readings.values():
                    reading[is_stored] = distinct[is_stored].astype(float)
            is_read = np.asarray(~np.isnan(np.array([*readings.values()])).all(axis=0))
            is_code = candidate == "number" and texts[~is_blank].str.fullmatch(CODE).any()
            if kind or (not is_code and _is_meant(is_read, ~is_blank, codes)):
                column.kind, column.readings = candidate, readings
                break
        return column

    def _notation(self, column: _Column, lines: pd.Index) -> str:
        assert column.readings
        is_settled = self._spelling.date_format or "date" in self._habits
        if column.kind == "date" and not is_settled and notation.may_start_with_years(column.texts):
            row = int(np.argmax(~column.is_blank[column.codes]))
            raise ValueError(
                f"{self._where(column, lines, row)} is ambiguous: the year may come first. "
                "Pass --date-format, such as %y-%m-%d or %d-%m-%y."
            )
        names, (first, *others) = list(column.readings), column.readings.values()
        chosen = column.own_notation()
        differs = (
            (first != others[0]) & ~np.isnan(first) & ~np.isnan(others[0])
            if others
            else np.zeros(1, bool)
        )
        if chosen is None and not differs.any():
            return names[0]
        shown, earlier = self._shown[column.kind], self._used.get(column.name)
        chosen = (
            chosen or earlier or (min(shown) if len(shown) == 1 else self._habits.get(column.kind))
        )
        is_plain = (
            column.kind == "number"
            and self._spelling.sep != ";"
            and not column.texts.str.contains(",", regex=False).any()
        )
        chosen = chosen or ("." if is_plain else None)
        if chosen is None or chosen != (earlier or chosen):
            row = int(np.argmax(differs[column.codes]))
            problem = (
                "is ambiguous"
                if chosen is None
                else "is not written as the rows before it were read"
            )
            raise ValueError(
                f"{self._where(column, lines, row)} {problem}. Pass {SETTLED_BY[column.kind]}."
            )
        self._used[column.name] = chosen
        return chosen

    def _where(self, column: _Column, lines: pd.Index, row: int) -> str:
        text = column.texts.iloc[column.codes[row]]
        return f"{self._path}, line {lines[row]}, column {column.name!r}: {text[:60]!r}"

    def _values(self, column: _Column, lines: pd.Index, is_strict: bool) -> object:
        texts, codes = column.texts, column.codes
        if column.kind == "boolean":
            truths = texts.str.lower().map(TRUTH).to_numpy(float, na_value=np.nan)[codes]
            return pd.array(truths, "boolean") if np.isnan(truths).any() else truths > 0
        if column.readings is None:
            return np.where(column.is_marked_missing, None, texts.to_numpy(object))[codes]
        values = column.readings[self._notation(column, lines)]
        is_unreadable = np.isnan(values) & ~column.is_blank
        if is_strict and is_unreadable.any():
            raise ValueError(
                f"{self._where(column, lines, int(np.argmax(is_unreadable[codes])))} "
                f"is not a {column.kind} "
                "like the others. Correct it, mark it as missing with --na, or pass "
                f"--type {column.name}=category."
            )
        if column.kind == "date":
            return values.astype("timedelta64[us]")[codes] + np.datetime64(0, "us")
        values = np.where(np.isin(values, self._spelling.missing_numbers), np.nan, values)
        return (values.astype(np.int64) if are_whole(values) else values)[codes]


def _is_meant(is_read: np.ndarray, is_present: np.ndarray, codes: np.ndarray) -> bool:
    """Whether a column is meant to be of a kind, perhaps with mistakes, rather than text."""
    by_row = is_read[codes][is_present[codes]]
    has_few_strays = (is_present & ~is_read).sum() <= 3 and is_read.sum() > 10
    starts_well = len(by_row) > 100 and by_row[:100].all()
    return bool(
        not len(by_row)
        or by_row.mean() >= 0.9
        or starts_well
        or (has_few_strays and by_row.mean() > 0.5)
    )
