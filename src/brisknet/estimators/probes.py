"""Quick looks at a sample of the data, for the choices that its shape cannot settle."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from brisknet.backends.array.namespace import xp
from brisknet.estimators import defaults
from brisknet.estimators.grids import Axes
from brisknet.estimators.inputs import Data
from brisknet.formulas.augmentation import reach, source_index
from brisknet.threads import SERIAL_BLAS
from brisknet.training.shards import Shards

LEAST_ROWS, MOST_ROWS, MOST_VALUES = 25, 1000, 2**21
LEAST_FLAT_ROWS = 50  # with fewer, neighbours are too far apart to show any detail
PENALTIES = np.logspace(-3, 2, 6)  # for each input
# Shifts must cost this share of the targets' variance; or double a regression's error, and more.
TELLING_LOSS, SLIGHT_LOSS = 0.35, 0.02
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
    def of(data: Data, are_classes: bool) -> Sample | None:
        X, weights = data.X, data.sample_weights
        counted = np.arange(len(data.y)) if weights is None else np.flatnonzero(weights)
        count = min(len(counted), MOST_ROWS, MOST_VALUES // X.shape[1])
        if count < LEAST_ROWS:
            return None
        rows = np.sort(np.random.default_rng(0).choice(counted, count, replace=False))
        X, y = X[rows].toarray() if sparse.issparse(X) else X[rows], data.y[rows]
        targets = y[:, None] == np.unique(y) if are_classes else y.reshape(count, -1)
        return Sample(np.asarray(X, float), _standardised(targets.astype(float)))


def are_aligned(sample: Sample, axes: Axes, is_regression: bool) -> bool:
    """Whether the usual shifts would hide much of what a linear model finds in these grids."""
    (flat, targets), random = sample, np.random.default_rng(0)
    grids = flat.reshape(len(flat), axes.channels, -1).mT if axes.channels_first else flat
    shifted = grids = _standardised(grids.reshape(len(flat), *axes.grid, axes.channels))
    for axis, length in enumerate(axes.grid, start=1):
        shifts = random.integers(-reach(length), reach(length) + 1, len(flat))
        moved = source_index(xp, np.arange(length), length, shifts[:, None], False)
        others = [each for each in range(1, grids.ndim) if each != axis]
        shifted = np.take_along_axis(shifted, np.expand_dims(moved, others), axis)
    error, shifted_error = _linear_error(grids, targets), _linear_error(shifted, targets)
    loss = shifted_error - error
    return loss > TELLING_LOSS or (is_regression and loss > error + SLIGHT_LOSS)


def is_noisy(sample: Sample) -> bool:
    """Whether a row's nearest neighbours fail to predict it plainly better than a line does."""
    X, targets = _standardised(sample.X), sample.targets
    with SERIAL_BLAS:
        distances = np.einsum("ij,ij->i", X, X) - 2 * X @ X.T
    np.fill_diagonal(distances, np.inf)
    guesses = targets[np.argpartition(distances, NEIGHBOURS)[:, :NEIGHBOURS]].mean(axis=1)
    return bool(np.mean((guesses - targets) ** 2) >= NEIGHBOURS_LEAD * _linear_error(X, targets))


def traits_of(
    data: Data, classes: np.ndarray | None, shards: Shards, axes: Axes, is_regression: bool
) -> defaults.Traits:
    """For choosing a network. The first rank's rows stand for all."""

    def shows(test: Callable[[Sample], bool]) -> bool:
        ours = replace(data.without_inputs()[shards.ours], X=data.X)
        sample = Sample.of(ours, are_classes=classes is not None)
        return shards.ranks.first(sample is not None and test(sample))

    if not axes.rank:
        are_few = LEAST_FLAT_ROWS <= len(data.y) < defaults.DECAY_TIMES_ROWS / defaults.LEAST_DECAY
        return defaults.Traits(is_noisy=are_few and shows(is_noisy))
    counts = np.ones(1) if classes is None else np.bincount(classes)
    # Small shifts help to classify even those images that a linear model needs aligned.
    may_be_aligned = axes.rank == 1 or is_regression
    return defaults.Traits(
        is_aligned=may_be_aligned and shows(lambda each: are_aligned(each, axes, is_regression)),
        evenness=float(counts[counts > 0].min() / counts.mean()),
    )
