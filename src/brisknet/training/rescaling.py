"""Training on rescaled data, and folding the scaling into weights that describe the raw data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from brisknet.backends.contract import Model, Scaling
from brisknet.training.statistics import column_ranges, column_statistics

LEAST_GOOD_SIZE, GREATEST_GOOD_SIZE = 0.1, 20.0
LEAST_PIXELS = 64
# Past this many deviations from zero, a float32 bias cannot cancel an offset precisely enough.
FLOAT32_OFFSET_LIMIT = 1e3
FLOAT32_MOST_DECADES = 15


def is_well_scaled(mean_squares: np.ndarray) -> bool:
    return bool(LEAST_GOOD_SIZE**2 <= mean_squares.max() <= GREATEST_GOOD_SIZE**2)


def standardising(shift: np.ndarray, spread: np.ndarray, dtype: np.dtype) -> Scaling:
    """Both parts are exact in the type that batches are scaled in, and neither can overflow it."""
    limits = np.finfo(np.promote_types(dtype, np.float32))
    smallest, largest = 2 * float(limits.tiny), float(limits.max) / 2
    shift = np.where(np.maximum(np.abs(shift), spread) < largest * 2.0**-16, shift, 0.0)
    factor = np.maximum(1 / np.maximum(spread, smallest), smallest)
    return Scaling(*(each.astype(limits.dtype).astype(np.float64) for each in (shift, factor)))


def scaling_for_features(X: Any, weights: np.ndarray | None) -> Scaling:
    """Standardise each column, except that pixels keep their common scale and their zeros."""
    lowest, highest = ranges = column_ranges(X, weights)
    width = len(lowest)
    in_bytes = lowest.min() >= 0 and highest.max() <= 255
    if in_bytes and width >= LEAST_PIXELS and np.median(highest) > 127 and np.median(lowest) < 64:
        return standardising(np.zeros(width), np.full(width, 255.0), X.dtype)
    columns = column_statistics(X, weights, ranges)
    size = np.where(columns.root_mean_square > 0, columns.root_mean_square, 1.0)
    if sparse.issparse(X):
        # By the peak, since dividing a rare feature by its deviation would blow it up.
        peak = np.maximum(highest, -lowest)
        return standardising(np.zeros(width), np.where(peak > 0, peak, 1.0), X.dtype)
    return standardising(columns.mean, np.where(columns.deviation > 0, columns.deviation, size), X.dtype)


def scaling_for_targets(y: np.ndarray, weights: np.ndarray | None, always: bool) -> Scaling | None:
    columns = column_statistics(y, weights)
    varies = columns.deviation > 0
    is_bad = always | (columns.root_mean_square > GREATEST_GOOD_SIZE)
    is_bad |= varies & (columns.deviation < LEAST_GOOD_SIZE)
    if not is_bad.any():
        return None
    spread = np.where(is_bad & varies, columns.deviation, 1.0)
    return standardising(np.where(is_bad, columns.mean, 0.0), spread, y.dtype)


@dataclass(frozen=True)
class Rescaling:
    features: Scaling | None = None
    targets: Scaling | None = None

    @property
    def is_identity(self) -> bool:
        return self.features is None and self.targets is None

    def raw_dtype(self, dtype: np.dtype, features_are_float32: bool) -> np.dtype:
        """`dtype`, unless float32 weights could not describe the raw data as well as it was given."""
        for scaling, is_coarse in ((self.features, features_are_float32), (self.targets, False)):
            if scaling is None:
                continue
            is_far = np.abs(scaling.shift * scaling.factor).max() > FLOAT32_OFFSET_LIMIT
            is_extreme = np.abs(np.log10(scaling.factor)).max() > FLOAT32_MOST_DECADES
            if is_extreme or (is_far and not is_coarse):
                return np.dtype(np.float64)
        return dtype

    def fold(self, scaled: Model, raw: Model) -> None:
        """Set `raw` to give, on raw data, what `scaled` gives on rescaled data."""
        raw.theta[:] = scaled.theta
        (first_weights, first_biases), (last_weights, last_biases) = _ends(raw)
        if self.features:
            first_weights *= self.features.factor[:, None]
            # From the weights as rounded, since their error is multiplied by the offset.
            first_biases -= np.einsum("i,ij->j", self.features.shift, first_weights)
        if self.targets:
            last_weights /= self.targets.factor
            last_biases[:] = last_biases / self.targets.factor + self.targets.shift

    def unfold(self, raw: Model, scaled: Model) -> None:
        work = raw.copy(np.dtype(np.float64))
        (first_weights, first_biases), (last_weights, last_biases) = _ends(work)
        if self.targets:
            last_weights *= self.targets.factor
            last_biases[:] = (last_biases - self.targets.shift) * self.targets.factor
        if self.features:
            first_biases += self.features.shift @ first_weights
            first_weights /= self.features.factor[:, None]
        scaled.theta[:] = work.theta


def _ends(model: Model) -> list[tuple[np.ndarray, np.ndarray]]:
    parameters = model.architecture.parameters
    return [
        (model.theta[each.weights].reshape(each.shape), model.theta[each.biases])
        for each in (parameters[0], parameters[-1])
    ]
