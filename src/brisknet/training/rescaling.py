"""Training on rescaled data, and folding the scaling into weights that describe the raw data."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from brisknet.backends import Platform
from brisknet.backends.contract import Model
from brisknet.backends.rows import Scaling
from brisknet.training.statistics import Survey

LEAST_GOOD_SIZE, GREATEST_GOOD_SIZE = 0.1, 20.0
LEAST_PIXELS = 64
# Past this many deviations from zero, a float32 bias cannot cancel an offset precisely enough.
FLOAT32_OFFSET_LIMIT = 1e3
COARSE_OFFSET_LIMIT = 3e4  # for data that is float32 itself, and so no finer than that bias
FLOAT32_MOST_DECADES = 15
OUTLYING_SHARE = 0.025  # at each end


def is_well_scaled(survey: Survey) -> bool:
    return bool(LEAST_GOOD_SIZE**2 <= survey.mean_squares.max() <= GREATEST_GOOD_SIZE**2)


def standardising(survey: Survey, shift: np.ndarray, spread: np.ndarray) -> Scaling:
    """Columns without spread keep their size. Those near the type's limit are not shifted."""
    is_safe = np.maximum(survey.highest, -survey.lowest) < np.finfo(survey.dtype).max / 2
    return Scaling(survey.exactly(shift * is_safe), survey.inverse(spread))


def _standardised(survey: Survey) -> Scaling:
    mean, deviation = survey.moments()
    # A sum of shares, say, is constant but for its rounding.
    varies = deviation > 2 * np.finfo(survey.dtype).eps * np.abs(mean)
    varies |= survey.highest / 2 - survey.lowest / 2 >= 0.5  # whole numbers are exact
    return standardising(survey, mean, np.where(varies, deviation, np.abs(mean)))


def scaling_for_features(survey: Survey) -> Scaling:
    """Standardise each column, except that pixels and sparse data keep their zeros."""
    lowest, highest = survey.lowest, survey.highest
    no_shift = np.zeros(len(lowest))
    for white in (1, 255):
        is_within = len(lowest) >= LEAST_PIXELS and lowest.min() >= 0 and highest.max() <= white
        if is_within and np.median(highest) > white / 2 and np.median(lowest) < white / 4:
            return standardising(survey, no_shift, no_shift + white)
    if sparse.issparse(survey.X):
        # By the peak, since dividing a rare feature by its deviation would blow it up.
        return standardising(survey, no_shift, np.maximum(highest, -lowest))
    return _standardised(survey)


def scaling_for_channels(survey: Survey, always: bool) -> Scaling | None:
    sizes = np.sqrt(survey.mean_squares)
    if not always and ((sizes >= LEAST_GOOD_SIZE) & (sizes <= GREATEST_GOOD_SIZE)).all():
        return None
    return _standardised(survey)


def scaling_for_targets(
    y: np.ndarray, weights: np.ndarray | None, platform: Platform, always: bool, level: float | None
) -> Scaling | None:
    """`level` is the quantile that a robust loss aims at: outliers must not set its scale."""
    survey = Survey(y, weights, platform)
    centre, spread = moments = survey.moments()
    is_bad = always | (moments.root_mean_square > GREATEST_GOOD_SIZE)
    is_bad |= (spread > 0) & (spread < LEAST_GOOD_SIZE)
    if not is_bad.any():
        return None
    if level is not None:
        levels = [min(level / 2, OUTLYING_SHARE), level, 1 - min((1 - level) / 2, OUTLYING_SHARE)]
        low, centre, high = np.quantile(y, levels, 0, weights=weights, method="inverted_cdf")
        factor = survey.inverse(spread)  # so that no difference overflows
        usual = (
            np.average(np.abs(y.clip(low, high) * factor - centre * factor), 0, weights) / factor
        )
        spread = np.where(usual > 0, usual, spread)
    return standardising(survey, is_bad * centre, is_bad * spread)


@dataclass(frozen=True)
class Rescaling:
    features: Scaling | None = None
    targets: Scaling | None = None

    @property
    def is_identity(self) -> bool:
        return self.features is None and self.targets is None

    def raw_dtype(self, dtype: np.dtype, features_are_float32: bool) -> np.dtype:
        """`dtype`, unless float32 weights could not describe the raw data well enough."""
        for scaling, is_coarse in ((self.features, features_are_float32), (self.targets, False)):
            if scaling is None:
                continue
            limit = COARSE_OFFSET_LIMIT if is_coarse else FLOAT32_OFFSET_LIMIT
            is_far = np.abs(scaling.shift * scaling.factor).max() > limit
            is_extreme = np.abs(np.log10(scaling.factor)).max() > FLOAT32_MOST_DECADES
            if is_extreme or is_far:
                return np.dtype(np.float64)
        return dtype

    def fold(self, scaled: Model, raw: Model) -> None:
        """Set `raw` to give, on raw data, what `scaled` gives on rescaled data."""
        raw.state[:] = scaled.state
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
        scaled.state[:] = work.state


def _ends(model: Model) -> list[tuple[np.ndarray, np.ndarray]]:
    parameters = model.architecture.parameters
    return [
        (model.theta[each.weights].reshape(each.shape), model.theta[each.biases])
        for each in (parameters[0], parameters[-1])
    ]
