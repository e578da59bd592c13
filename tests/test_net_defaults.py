"""What the Net estimators choose, on data where one fixed choice would fail."""

import numpy as np
import pytest
from scipy import special
from sklearn.datasets import load_diabetes, load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from brisknet import NetClassifier, NetRegressor
from brisknet.layers import BatchNorm, Dense, GlobalAvgPool

DIGITS = load_digits()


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


def test_images_whose_position_is_the_target_are_not_shifted(rng):
    centres = rng.uniform(6.5, 9.5, (300, 2))
    down, across = (np.exp(-((np.arange(16) - each[:, None]) ** 2) / 3) for each in centres.T)
    X = down[:, :, None] * across[:, None]
    model = NetRegressor(max_iter=15, random_state=0).fit(X[:200], centres[:200])
    assert model.score(X[200:], centres[200:]) > 0.95


def test_a_short_fit_predicts_with_the_statistics_of_its_last_weights(backend):
    X, y = DIGITS.data[:128], DIGITS.target[:128]
    layers = [Dense(8, "identity"), BatchNorm()]
    model = NetClassifier(layers, max_iter=5, batch_size=64, learning_rate_init=0.1, random_state=0)
    normalised = model.set_params(backend=backend).fit(X, y).transform(X)
    np.testing.assert_allclose(normalised.mean(axis=0), model.network_.biases[1], atol=1e-3)


def test_batch_normalisation_refuses_lone_rows_and_ignores_those_without_weight():
    X, y = DIGITS.data[:300], DIGITS.target[:300]
    with pytest.raises(ValueError, match="one row at a time"):
        NetClassifier().partial_fit(DIGITS.images[:1], y[:1], classes=y)
    model = NetClassifier([Dense(32), BatchNorm()], max_iter=20, random_state=0)
    weights = np.arange(300) % 3 > 0
    model.fit(np.where(weights[:, None], X, -999), y, weights)
    assert model.score(X, y) > 0.9


def test_smoothing_does_not_drown_a_rare_class(rng):
    X, y = rng.normal(size=(1000, 4, 4)), np.arange(1000) < 5
    X[y] += 3
    probabilities = NetClassifier(max_iter=10, random_state=0).fit(X, y).predict_proba(X)
    assert probabilities[~y, 1].mean() < y.mean()


@pytest.mark.parametrize("seed", range(5))
def test_large_counts_are_learned(seed, rng):
    y = rng.poisson(2 * DIGITS.data.sum(axis=1))
    model = NetRegressor([], loss="poisson", random_state=seed)
    assert model.fit(DIGITS.images, y).score(DIGITS.images, y) > 0.75


def test_sgd_trains_a_wide_regression_at_its_automatic_rate():
    X = DIGITS.images.repeat(4, axis=1).repeat(4, axis=2)[:500]
    y = X.mean(axis=(1, 2))
    assert NetRegressor([], solver="sgd", random_state=0).fit(X, y).score(X, y) > 0.99


def test_weight_decay_follows_the_rows_of_each_fit(rng):
    X = rng.normal(size=(3000, 10))
    model = NetRegressor(max_iter=1, warm_start=True).fit(X[:200], X[:200, 0])
    decays = [model._recipe(*each).decay for each in ((200, False), (3000, False), (200, True))]
    assert decays == [3, 0.5, 0.1]
