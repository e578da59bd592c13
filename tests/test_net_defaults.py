"""What the Net estimators choose, on data where one fixed choice would fail."""

import numpy as np
import pytest
from scipy import special
from sklearn.datasets import load_diabetes
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from brisknet import NetClassifier, NetRegressor
from brisknet.layers import GlobalAvgPool


def peaks(centres, widths, rng):
    distances = (np.arange(140) - centres[:, None]) / np.reshape(widths, (-1, 1))
    return np.exp(-(distances**2)) + 0.02 * rng.normal(size=distances.shape)


@pytest.mark.parametrize("channels_first", [False, True])
def test_signals_whose_position_tells_are_not_shifted(channels_first, rng):
    y = rng.integers(3, size=200)
    X = np.stack([peaks(65 + 5 * y, 2, rng), np.ones((200, 140))], 1 if channels_first else 2)
    model = NetClassifier(grid_rank=1, channels_first=channels_first, max_iter=10, random_state=0)
    assert model.fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.95


def test_signals_whose_shapes_lie_anywhere_get_a_global_average(rng):
    y = rng.integers(2, size=200)
    X = peaks(rng.uniform(15, 125, 200), 2 + 2 * y, rng)
    model = NetClassifier(grid_rank=1, max_iter=15, random_state=0).fit(X[:100], y[:100])
    assert GlobalAvgPool() in model.network_.layers
    assert model.score(X[100:], y[100:]) > 0.95


def test_a_few_noisy_rows_are_not_memorised():
    X, y = load_diabetes(return_X_y=True)
    assert cross_val_score(NetRegressor(random_state=0), X, y).mean() > 0.35


@pytest.mark.parametrize("seed", range(3))
def test_early_stopping_goes_on_while_only_the_loss_shows_a_rare_class(seed, rng):
    X = rng.normal(size=(7000, 10))
    y = rng.random(7000) < special.expit(X[:, 0] + X[:, 1] - 4)
    model = NetClassifier(early_stopping=True, random_state=seed).fit(X[:2000], y[:2000])
    assert roc_auc_score(y[2000:], model.predict_proba(X[2000:])[:, 1]) > 0.7


def test_a_few_rows_with_fine_detail_are_followed(rng):
    y, turn = rng.integers(2, size=1400), 10 * np.sqrt(rng.random(1400))
    X = turn[:, None] * np.column_stack([np.cos(turn + np.pi * y), np.sin(turn + np.pi * y)])
    assert NetClassifier(random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.95
