"""Quick looks at a sample of the data, for the choices that its shape cannot settle."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from brisknet.estimators.grids import Axes
from brisknet.formulas.augmentation import reach
from brisknet.threads import SERIAL_BLAS

LEAST_ROWS, MOST_ROWS, MOST_VALUES = 10, 1000, 2**21
PENALTIES = np.logspace(-3, 2, 6)  # for each input
TELLING_LOSS = 0.35  # of the targets' variance
NEIGHBOURS, NEIGHBOURS_LEAD = 3, 0.75


def _standardised(values: np.ndarray) -> np.ndarray:
    """Each entry of the last axis on its own."""
    others = tuple(range(values.ndim - 1))
    peaks = np.abs(values).max(others)
    values = values / np.where(peaks > 0, peaks, 1)
    spreads = values.std(others)
    return np.asarray((values - values.mean(others)) / np.where(spreads > 0, spreads, 1))


def _linear_error(inputs: np.ndarray, targets: np.ndarray) -> float:
    """Of ridge regression, with each row left out in turn."""
    from sklearn.linear_model import RidgeCV  # slow to import

    X = inputs.reshape(len(inputs), -1)
    with SERIAL_BLAS:
        return -float(RidgeCV(X.shape[1] * PENALTIES).fit(X, targets).best_score_)


class Sample(NamedTuple):
    """Flat rows, and standardised targets with a column for each class."""

    X: np.ndarray
    targets: np.ndarray

    @staticmethod
    def of(X: Any, y: np.ndarray, are_classes: bool) -> "Sample | None":
        count = min(len(y), MOST_ROWS, MOST_VALUES // X.shape[1])
        if count < LEAST_ROWS:
            return None
        rows = np.sort(np.random.default_rng(0).choice(len(y), count, replace=False))
        X, y = X[rows].toarray() if sparse.issparse(X) else X[rows], y[rows]
        targets = y[:, None] == np.unique(y) if are_classes else y.reshape(count, -1)
        return Sample(np.asarray(X, float), _standardised(targets.astype(float)))


def are_aligned(sample: Sample, axes: Axes) -> bool:
    """Whether the usual shifts would hide much of what a linear model finds in these signals."""
    (flat, targets), (length,) = sample, axes.grid
    signals = flat.reshape(len(flat), -1, length).mT if axes.channels_first else flat
    signals = _standardised(signals.reshape(len(flat), length, -1))
    shifts = np.random.default_rng(0).integers(-reach(length), reach(length) + 1, (len(flat), 1, 1))
    moved = np.clip(np.arange(length)[:, None] + shifts, 0, length - 1)
    shifted = np.take_along_axis(signals, moved, axis=1)
    return _linear_error(shifted, targets) > _linear_error(signals, targets) + TELLING_LOSS


def has_fine_detail(sample: Sample) -> bool:
    """Whether a row's nearest neighbours predict it plainly better than a linear model does."""
    X, targets = _standardised(sample.X), sample.targets
    with SERIAL_BLAS:
        distances = np.einsum("ij,ij->i", X, X) - 2 * X @ X.T
    np.fill_diagonal(distances, np.inf)
    guesses = targets[np.argpartition(distances, NEIGHBOURS)[:, :NEIGHBOURS]].mean(axis=1)
    return bool(np.mean((guesses - targets) ** 2) < NEIGHBOURS_LEAD * _linear_error(X, targets))
