"""Numbers and dates as people write them.

Each has two notations that share some texts (1.234; 01/02/2024), so a reading under each is given,
with NaN where the text is not in that notation.
"""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

CURRENCY = "[$€£¥₹]"
SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
TIME = r"(?:[ T,]+\d{1,2}:\d\d.*)?"
YEAR_FIRST = rf"\d{{4}}[-/.]\d{{1,2}}[-/.]\d{{1,2}}{TIME}"
YEAR_LAST = (
    r"(?:\d{1,2}[-/]\d{1,2}[-/](?:\d\d){1,2}|\d{1,2}\.\d{1,2}\.\d{4}|\d\d\.\d\d\.\d\d)" + TIME
)
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\\.?"
DAY = r"\d{1,2}(?:st|nd|rd|th|\.)?"
MONTH_NAMED = (
    rf"(?:[A-Za-z]+,? )?(?:{DAY}[- /]{MONTH}|{MONTH}[- /]{DAY}),?[- /](?:\d\d){{1,2}}{TIME}"
)

DURATION = r"(?:\d+ days?,? )?\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?"

DAY_FIRST, MONTH_FIRST, CLOCK = "day first", "month first", "clock"


def _number_pattern(decimal: str, thousands: str) -> str:
    whole = rf"[1-9]\d{{0,2}}(?:[{thousands}{SPACES}]\d{{2,3}})*[{thousands}{SPACES}]\d{{3}}|\d+"
    digits = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return rf"[-+]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


def read_numbers(texts: pd.Series) -> dict[str, np.ndarray]:
    """By decimal mark. Currency signs are dropped, 12% is 0.12, and (5) and 5- are negative."""
    texts = texts.str.replace("\N{MINUS SIGN}", "-", regex=False)
    texts = texts.str.replace(f"[{SPACES}]*{CURRENCY}[{SPACES}]*", "", regex=True)
    texts = texts.str.replace(r"^\((.*)\)$", r"-\1", regex=True).str.replace(
        r"^(.*\d)-$", r"-\1", regex=True
    )
    is_percent = texts.str.endswith("%").to_numpy(bool)
    texts, readings = texts.str.replace(f"[{SPACES}]?%$", "", regex=True), {}
    for decimal, thousands in (".,", ",."):
        fits = texts.str.fullmatch(_number_pattern(decimal, thousands)).to_numpy(bool)
        plain = (
            texts[fits]
            .str.replace(f"[{thousands}{SPACES}]", "", regex=True)
            .str.replace(",", ".", regex=False)
        )
        readings[decimal] = np.full(len(texts), np.nan)
        readings[decimal][fits] = plain.to_numpy(object).astype(np.float64)
        readings[decimal][is_percent] /= 100
    return readings


def _microseconds(texts: pd.Series, fits: np.ndarray, **how: object) -> np.ndarray:
    found = np.full(len(texts), np.nan)
    if fits.any():
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(texts[fits], errors="coerce", utc=True, **how).dt.tz_convert(
                None
            )
        found[fits] = (times.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(
            1, "us"
        )
    return found


def read_dates(texts: pd.Series, date_format: str | None) -> dict[str, np.ndarray]:
    """Microseconds since 1970 in UTC, by order of day and month. `date_format` is tried first."""

    def matching(pattern: str) -> np.ndarray:
        return np.asarray(texts.str.fullmatch(pattern).to_numpy(bool) & np.isnan(plain))

    plain = _microseconds(texts, np.full(len(texts), bool(date_format)), format=date_format)
    for pattern, how in ((YEAR_FIRST, "ISO8601"), (f"{YEAR_FIRST}|{MONTH_NAMED}", "mixed")):
        plain = np.fmax(plain, _microseconds(texts, matching(f"(?:{pattern})"), format=how))
    is_short, readings = matching(YEAR_LAST), {}
    for order, month_at in ((DAY_FIRST, r"^\d+\D(\d+).*"), (MONTH_FIRST, r"^(\d+)\D.*")):
        # pandas would swap day and month by itself where the month is over 12.
        fits = is_short.copy()
        fits[is_short] = texts[is_short].str.replace(month_at, r"\1", regex=True).astype(int) <= 12
        if order == MONTH_FIRST:
            fits &= ~texts.str.match(r"\d+\.").to_numpy(
                bool
            )  # nobody puts the month first with dots
        readings[order] = np.fmax(
            plain, _microseconds(texts, fits, format="mixed", dayfirst=order == DAY_FIRST)
        )
    return readings


def may_start_with_years(texts: pd.Series) -> bool:
    """Whether dates such as 24-01-15 all fit year, month, day, and vary as those would."""
    parts = texts[texts.str.fullmatch(YEAR_LAST)].str.extract(r"^(\d\d)\D(\d\d)\D(\d\d)(?!\d)")
    if parts.empty or parts.isna().any(axis=None):
        return False
    first, middle, last = (parts[place].astype(int) for place in parts)
    fits = middle.between(1, 12).all() and last.between(1, 31).all()
    return bool(fits and last.nunique() > first.nunique())


def read_clock(texts: pd.Series) -> np.ndarray:
    """Times of day and durations, in seconds."""
    texts = texts.where(texts.str.fullmatch(DURATION))
    texts = texts.str.replace(r"^([^:]*:\d\d)$", r"\1:00", regex=True)
    return np.asarray(pd.to_timedelta(texts, errors="coerce").dt.total_seconds(), np.float64)


def prevailing(readings: Mapping[str, np.ndarray]) -> str | None:
    """The notation that reads more than any other does, if one does."""
    counts = {name: np.count_nonzero(~np.isnan(values)) for name, values in readings.items()}
    best = [name for name, count in counts.items() if count == max(counts.values())]
    return best[0] if len(best) == 1 < len(counts) else None
