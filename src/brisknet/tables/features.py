"""Features: each turns one column's values into positions in some of an embedding's tables."""

from dataclasses import dataclass

import numpy as np

DAY = 86_400
# The periods of the calendar in seconds, and how many spans each is cut into.
CYCLES = ((DAY, 24), (7 * DAY, 7), (365.2425 * DAY, 12))
# Quantile bins per table, and the table's gain. Finer tables learn more slowly, so a feature starts
# smooth and only takes on the detail that the data insists on.
RESOLUTIONS = ((4, 2.0), (16, 1.0), (64, 0.5))
CATEGORY_GAIN = 2.0
STRAIGHT_GAIN = 2.0
LEAST_LEVEL_ROWS = 2
OUTLIER_SPREADS = 4


@dataclass(frozen=True)
class Curve:
    """A number, through tables that have a row for each of their `knots`.

    The first table is straight, from one end of the usual range to the other. With a `period`, the
    number is the time within that. A missing one counts as `usual`, and if training had any, a last
    table tells them apart.
    """

    knots: list[np.ndarray]
    gains: list[float]
    usual: float
    marks_missing: bool
    period: float = 0.0

    @classmethod
    def of(cls, values: np.ndarray, period: float = 0.0, spans: int = 0) -> Curve:
        present = values[~np.isnan(values)]
        present = present % period if period else present
        present = present if len(present) else np.zeros(1)
        distinct = np.unique(present)
        low, usual, high = np.quantile(present, [0.05, 0.5, 0.95], method="nearest").tolist()
        reach = OUTLIER_SPREADS / 3 * (high - low) or np.inf
        ends = np.clip([usual - reach, usual + reach], distinct[0], distinct[-1])
        knots, gains = (
            [ends if ends[0] < ends[1] else np.array([usual, usual + max(1.0, abs(usual))])],
            [STRAIGHT_GAIN],
        )
        for bins, gain in RESOLUTIONS:
            if len(knots[-1]) >= len(distinct) or (period and bins > 6 * spans):
                break
            # Half by rows and half by distinct values, so that one common value cannot use them up.
            levels = np.linspace(0, 1, bins + 1)
            by_rows = np.unique(np.quantile(present, levels, method="nearest"))
            by_values = np.quantile(
                distinct, np.linspace(0, 1, max(bins + 3 - len(by_rows), 2)), method="nearest"
            )
            knots.append(distinct if len(distinct) <= bins + 1 else np.union1d(by_rows, by_values))
            gains.append(gain)
        return cls(knots, gains, usual, len(present) < len(values) and not period, float(period))

    @property
    def tables(self) -> tuple[tuple[int, float], ...]:
        marker = [(2, CATEGORY_GAIN)] * self.marks_missing
        return (*zip(map(len, self.knots), self.gains, strict=True), *marker)

    def positions(self, values: np.ndarray) -> list[np.ndarray]:
        is_missing = np.isnan(values)
        values = np.where(is_missing, self.usual, values % self.period if self.period else values)
        found = [np.interp(values, knots, np.arange(len(knots))) for knots in self.knots]
        return found + [is_missing] * self.marks_missing


@dataclass(frozen=True)
class Levels:
    """A category, through a table with a row per level. Rare and unseen levels share row 0."""

    keys: np.ndarray
    rare_keys: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, keys: list[str]) -> Levels:
        distinct, merged = np.unique(np.array(keys, object), return_inverse=True)
        counts = np.bincount(merged[codes], minlength=len(distinct))
        return cls(
            distinct[counts >= LEAST_LEVEL_ROWS],
            distinct[(counts > 0) & (counts < LEAST_LEVEL_ROWS)],
        )

    @property
    def tables(self) -> tuple[tuple[int, float], ...]:
        return ((max(len(self.keys) + 1, 2), CATEGORY_GAIN),)

    def positions(self, values: tuple[np.ndarray, list[str]]) -> list[np.ndarray]:
        codes, keys = values
        rows = dict(zip(self.keys, range(1, len(self.keys) + 1), strict=True))
        return [np.array([rows.get(key, 0) for key in keys])[codes]]


def curves_for_dates(seconds: np.ndarray) -> list[Curve]:
    """The time itself, and its place in each cycle that the data goes round and varies in."""
    present = seconds[~np.isnan(seconds)]
    curves = [Curve.of(seconds)]
    for period, spans in CYCLES:
        if (
            len(present)
            and np.ptp(present) > period
            and np.ptp(present % period) > period / spans / 2
        ):
            curves.append(Curve.of(seconds, period, spans))
    return curves
