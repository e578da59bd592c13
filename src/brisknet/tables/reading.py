"""A column's values as its kind, also where they are text such as "$5,126" or "31/01/2024"."""

from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd

from brisknet.tables import notation
from brisknet.tables.values import as_keys, as_numbers, as_seconds, is_blank, is_text

PLAIN_READERS: dict[str, Callable[[pd.Series], Any]] = {
    "number": as_numbers,
    "date": as_seconds,
    "category": as_keys,
}


def _texts(values: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's position among the distinct texts. Numbers are empty there."""
    codes, distinct = pd.factorize(values)
    texts = ["" if isinstance(each, Number) else str(each).strip() for each in (*distinct, "")]
    return codes, pd.Series(texts, dtype="string[pyarrow]")


def _readings(texts: pd.Series, kind: str) -> dict[str, np.ndarray]:
    if kind == "date":
        return {name: each / 1e6 for name, each in notation.read_dates(texts, None).items()}
    return notation.read_numbers(texts)


def read(values: pd.Series, kind: str, written: str = "") -> Any:
    """`written` is the notation of any text. Without one, that must be plain or ISO 8601."""
    plain = PLAIN_READERS[kind](values)
    if not (written and is_text(values)):
        return plain
    codes, texts = _texts(values)
    is_clock = written == notation.CLOCK
    found = (notation.read_clock(texts) if is_clock else _readings(texts, kind)[written])[codes]
    return np.where(np.isfinite(found), found, plain)


def unreadable(values: pd.Series, found: np.ndarray) -> pd.Series:
    """The values that are there, but in which `read` found no number or date."""
    return values[np.isnan(found) & ~is_blank(values)]


def notation_of(values: pd.Series, kind: str) -> str:
    """The one that the text shows, if it needs one. 1,234 alone has thousands, as in Python."""
    if kind not in ("number", "date") or not is_text(values):
        return notation.CLOCK * (kind == "number" and values.dtype.kind == "m")
    n_unread = len(unreadable(values, read(values, kind)))
    if not n_unread:
        return ""
    texts = _texts(values)[1]
    if kind == "date" and notation.may_start_with_years(texts):
        return ""
    readings = _readings(texts, kind)
    first, second = readings
    if kind == "number":
        readings[notation.CLOCK] = notation.read_clock(texts)
    is_open = kind == "date" and not np.array_equal(readings[first], readings[second], True)
    chosen = notation.prevailing(readings) or ("" if is_open else first)
    return chosen if len(unreadable(values, read(values, kind, chosen))) < n_unread else ""
