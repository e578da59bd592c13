"""Deciding what each column of a table is."""

import re

import numpy as np
import pandas as pd

from brisknet.tables.reading import notation_of, read, unreadable
from brisknet.tables.values import as_keys, as_numbers, is_blank, is_text

KINDS = ("number", "category", "date", "ignore")
LEAST_ROWS_FOR_IDENTIFIERS = 20
MOST_UNREADABLE = 0.02
MOST_CODES = 20
# "order_no" names an identifier, but "no_of_orders" a count.
NAMES_AN_IDENTIFIER = re.compile(
    r"(^|[\W_])((id|index|idx|key|uuid|row|unnamed)($|[\W_\d])|(no|nr|num|number)\W*$)",
    re.IGNORECASE,
)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
DIGIT = re.compile(r"\d")
PADDED_CODE = re.compile(r"0\d+")


def _counts_rows(name: str, numbers: np.ndarray) -> bool:
    """Whole numbers that never repeat, and are either named as identifiers or number the rows."""
    if len(numbers) < LEAST_ROWS_FOR_IDENTIFIERS or (numbers != np.round(numbers)).any():
        return False
    is_named = NAMES_AN_IDENTIFIER.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", name)) is not None
    is_dense = 0 <= numbers.min() <= 10 and numbers.max() <= 2 * len(numbers)
    return (is_named or is_dense) and len(np.unique(numbers)) == len(numbers)


def _is_written_as(kind: str, sample: pd.Series, has_many_values: bool) -> bool:
    """Few values do well enough as levels, and in another notation are as likely to be codes."""
    notation = notation_of(sample, kind) if has_many_values else ""
    if kind == "date" and not (notation or ISO_DATE.match(str(sample.iloc[0]).strip())):
        return False  # pandas would also take "now", or a code such as 4003-05
    strays = unreadable(sample, read(sample, kind, notation))
    # One word, such as "unknown", loses nothing by counting as missing. Several would merge.
    is_one_word = has_many_values and strays.nunique() == 1
    return len(strays) <= (0.5 if is_one_word else MOST_UNREADABLE) * len(sample)


def _kind_of_text(values: pd.Series) -> tuple[str, str]:
    codes, keys = as_keys(values)
    if not isinstance(values.dtype, pd.CategoricalDtype):
        sample = values.iloc[:: 1 + len(values) // 2000]
        has_many_values = sum(map(bool, map(DIGIT.search, keys[:1000]))) > MOST_CODES
        if not any(map(PADDED_CODE.fullmatch, keys)):
            for kind in ("number", "date"):
                if _is_written_as(kind, sample, has_many_values):
                    return kind, ""
    counts = np.bincount(codes)
    if len(codes) >= LEAST_ROWS_FOR_IDENTIFIERS and np.mean(counts[codes] == 1) > 0.9:
        is_prose = np.mean([len(key.split()) for key in keys[:1000]]) >= 2.5
        return "ignore", "free text" if is_prose else "an identifier: its values hardly repeat"
    return "category", ""


def infer_kind(values: pd.Series, may_be_an_identifier: bool) -> tuple[str, str]:
    """The column's kind, and the reason if it is to be ignored."""
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, and column {values.name!r} is complex.")
    present = values[~is_blank(values)]
    if present.empty:
        return "ignore", "empty"
    if (
        len(present) == len(values)
        and len(set(as_keys(present.drop_duplicates().iloc[:100])[1])) <= 2
    ):
        return "ignore", "constant"
    kind, reason = "date" if values.dtype.kind == "M" else "number", ""
    if is_text(values):
        kind, reason = _kind_of_text(present)
    if (
        kind == "number"
        and may_be_an_identifier
        and _counts_rows(str(values.name), as_numbers(present))
    ):
        return "ignore", "an identifier: it numbers the rows"
    return kind, reason
