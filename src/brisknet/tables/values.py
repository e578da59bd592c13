"""A column's values as numbers, times or category keys, whatever type they came in."""

import difflib
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

# Never numbers, so in a numeric column they can only mean that the value is missing.
NOT_A_NUMBER = (
    "",
    "na",
    "n/a",
    "#n/a",
    "nan",
    "null",
    "none",
    "?",
    "-",
    "--",
    ".",
    "<na>",
    "nat",
    "\\n",
)
TRUTH = {"true": 1.0, "false": 0.0}
WHOLE = re.compile(r"(-?\d+)\.0*")


def as_frame(X: Any) -> pd.DataFrame:
    """A pandas frame with text for names. An array's columns are named 0, 1 and so on."""
    if sparse.issparse(X):
        raise TypeError("Sparse input is not supported: pass a frame, or use the MLP estimators.")
    if isinstance(X, pd.DataFrame):
        frame = X
    elif hasattr(X, "get_columns"):  # polars, whose own conversion would copy through Arrow
        frame = pd.DataFrame({column.name: column.to_numpy() for column in X.get_columns()})
    else:
        is_array = hasattr(X, "__array__")
        frame = pd.DataFrame(
            check_array(
                X, dtype=None if is_array else object, ensure_all_finite=False, input_name="X"
            )
        )
    if frame.empty:
        raise ValueError(f"X needs at least one row and one column; its shape is {frame.shape}.")
    frame = frame.rename(columns=str)
    if not frame.columns.is_unique:
        raise ValueError(
            f"X has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    return frame


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())


def find_columns(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str | None]:
    """For each, the name itself, or else the only one that differs in letter case or spacing."""
    wanted, known, alike = list(wanted), set(names), dict[str, str | None]()
    if known.issuperset(wanted):  # as at nearly every prediction
        return {each: each for each in wanted}
    for name in known:
        alike[_plain(name)] = None if _plain(name) in alike else name
    return {each: each if each in known else alike.get(_plain(each)) for each in wanted}


def require_columns(wanted: Iterable[str], names: Iterable[str]) -> list[str]:
    """What each wanted column is called among `names`."""
    names = list(names)
    found = find_columns(wanted, names)
    if missing := [each for each, name in found.items() if name is None]:
        spare, complaints = {_plain(name): name for name in {*names}.difference(found.values())}, []
        for each in missing[:20]:
            nearest = difflib.get_close_matches(_plain(each), spare, n=1, cutoff=0.7)
            complaints.append(
                repr(each) + (f" (the nearest is {spare[nearest[0]]!r})" if nearest else "")
            )
        raise ValueError(
            f"There is no column {', '.join(complaints)}. The columns are {names[:40]}."
        )
    return [name for name in found.values() if name is not None]


def key_of(value: Any) -> str:
    """One spelling for a category, so that 7, 7.0 and "7" are the same level."""
    text = str(value).strip()
    whole = WHOLE.fullmatch(text)
    return whole[1] if whole else text.lower() if text.lower() in TRUTH else text


def as_keys(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's position in a list of keys. Missing values have the empty key."""
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"Column {values.name!r}: the argument must be a string or a number; {error}."
        ) from None
    return codes, [*map(key_of, distinct), ""]


def is_text(values: pd.Series) -> bool:
    """Whether its type leaves open what the values are."""
    return values.dtype.kind not in "biufmM"


def is_blank(values: pd.Series) -> np.ndarray:
    if not is_text(values):
        return np.asarray(values.isna())
    codes, keys = as_keys(values)
    return np.asarray(np.take([key.lower() in NOT_A_NUMBER for key in keys], codes))


def as_numbers(values: pd.Series) -> np.ndarray:
    """NaN for anything that is missing, infinite or not a number."""
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    if values.dtype.kind in "biuf":
        numbers: np.ndarray = values.to_numpy(np.float64, na_value=np.nan)
    else:
        codes, keys = as_keys(values)
        parsed = pd.to_numeric(
            pd.Series([TRUTH.get(key, key) for key in keys], dtype=object), errors="coerce"
        )
        numbers = parsed.to_numpy(np.float64)[codes]
    return np.where(np.isfinite(numbers), numbers, np.nan)


def as_seconds(values: pd.Series) -> np.ndarray:
    """Since 1970 in UTC, or NaN. Text must be in ISO 8601, which has only one reading."""
    if values.dtype.kind != "M":
        codes, keys = as_keys(values)
        values = pd.Series(pd.to_datetime(keys, errors="coerce", format="ISO8601", utc=True)[codes])
    values = pd.to_datetime(values, utc=True).dt.tz_convert(None)
    return np.asarray(
        (values.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
    )


def are_whole(numbers: np.ndarray) -> bool:
    """Whether all are whole, and small enough that float64 holds them exactly."""
    return bool((np.abs(numbers) < 2**53).all() and (numbers == np.round(numbers)).all())
