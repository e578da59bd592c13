"""Telling aligned signals, such as spectra, from those whose shapes may lie anywhere."""

from typing import Any

import numpy as np
from scipy import sparse

from brisknet.estimators.grids import Axes
from brisknet.formulas.augmentation import reach

LEAST_ROWS, MOST_ROWS, MOST_VALUES = 10, 500, 2**22
PENALTIES = np.logspace(-3, 2, 6)  # for each input
TELLING_LOSS = 0.35  # of the targets' variance


def _standardised(values: np.ndarray) -> np.ndarray:
    """Each entry of the last axis on its own."""
    others = tuple(range(values.ndim - 1))
    peaks = np.abs(values).max(others)
    values = values / np.where(peaks > 0, peaks, 1)
    spreads = values.std(others)
    return np.asarray((values - values.mean(others)) / np.where(spreads > 0, spreads, 1))


def _linear_error(signals: np.ndarray, targets: np.ndarray) -> float:
    """Of ridge regression, with each row left out in turn."""
    from sklearn.linear_model import RidgeCV  # slow to import

    X = signals.reshape(len(signals), -1)
    return -float(RidgeCV(X.shape[1] * PENALTIES).fit(X, targets).best_score_)


def are_aligned(X: Any, y: np.ndarray, are_classes: bool, axes: Axes) -> bool:
    """Whether the usual shifts would hide much of what a linear model finds in these flat rows."""
    random, (length,) = np.random.default_rng(0), axes.grid
    count = min(len(y), MOST_ROWS, MOST_VALUES // X.shape[1])
    if count < LEAST_ROWS:
        return False
    rows = np.sort(random.choice(len(y), count, replace=False))
    flat, y = np.asarray(X[rows].toarray() if sparse.issparse(X) else X[rows], float), y[rows]
    signals = flat.reshape(count, -1, length).mT if axes.channels_first else flat
    signals = _standardised(signals.reshape(count, length, -1))
    targets = y[:, None] == np.unique(y) if are_classes else y.reshape(count, -1)
    targets = _standardised(targets.astype(float))
    shifts = random.integers(-reach(length), reach(length), (count, 1, 1), endpoint=True)
    moved = np.clip(np.arange(length)[:, None] + shifts, 0, length - 1)
    shifted = np.take_along_axis(signals, moved, axis=1)
    return _linear_error(shifted, targets) > _linear_error(signals, targets) + TELLING_LOSS
