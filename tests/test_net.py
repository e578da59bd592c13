"""`NetClassifier` and `NetRegressor`."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import brisknet
from brisknet import NetClassifier, NetRegressor, Network
from brisknet.backends import Platform
from brisknet.backends.contract import Objective
from brisknet.backends.rows import Arrangement, Examples, Rows
from brisknet.gradient import FullGradient
from brisknet.layers import (
    Activation,
    BatchNorm,
    Conv1D,
    Conv2D,
    Dense,
    Dropout,
    GlobalAvgPool,
    MaxPool,
    Residual,
)
from helpers import assert_close, blobs, line
from random_networks import random_network

SMALL = [Conv2D(6, 3), MaxPool(2)]


@pytest.fixture(scope="module")
def digits():
    """X, X_test, y, y_test, as uint8 images of 8 x 8."""
    data = load_digits()
    return train_test_split((data.images * 15).astype(np.uint8), data.target, random_state=0)


def bumps(shape, n_rows=60):
    """Noise, with a brighter first half in class 1."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(n_rows, *shape)).astype("f4"), np.arange(n_rows) % 2
    X[y == 1, : shape[0] // 2] += 2
    return X, y


def test_defaults_learn_images(digits):
    X, X_test, y, y_test = digits
    assert NetClassifier(max_iter=8, random_state=0).fit(X, y).score(X_test, y_test) > 0.97


@pytest.mark.parametrize(
    ("shape", "grid_rank", "kind"),
    [
        ((12,), None, "Dense"),
        ((70,), 1, "Conv1D"),
        ((3000, 2), 1, "Conv1D"),
        ((20, 11), None, "Conv2D"),
        ((60, 7), 2, "Conv2D"),
        ((224, 224, 3), None, "Conv2D"),
        ((9, 10, 11), 3, "Conv3D"),
        ((24, 24, 24, 2), None, "Conv3D"),
    ],
)
def test_a_network_is_chosen_for_each_kind_of_data(shape, grid_rank, kind):
    X, y = bumps(shape)
    model = NetClassifier(
        grid_rank=grid_rank, max_iter=6 if len(shape) > 1 else 50, random_state=0
    ).fit(X[:44], y[:44])
    assert type(model.network_.layers[0]).__name__ == kind
    assert model.score(X[44:], y[44:]) > 0.85


@pytest.mark.parametrize(
    ("settings", "shape", "message"),
    [
        ({}, (6, 100), "grid_rank=1"),
        ({}, (3, 32, 32), "channels_first"),
        ({}, (12, 12, 12), "grid_rank=3"),
        ({"layers": SMALL}, (64,), "input_shape"),
        ({"layers": SMALL, "grid_rank": 1}, (8, 8), "grid_rank is 1"),
        ({"layers": SMALL, "input_shape": (8, 8)}, (4, 16), "input_shape is"),
        ({"layers": SMALL, "input_shape": (8, 8)}, (63,), "input_shape is"),
        ({"layers": SMALL}, (3, 16, 16), "channels_first=True"),
        ({"augment": "shift"}, (9,), "augment needs a grid"),
        ({"augment": ["rotate"]}, (8, 8), "augment"),
        ({"solver": "lbfgs"}, (8, 8), "BatchNorm"),
    ],
)
def test_doubtful_input_is_asked_about(settings, shape, message):
    with pytest.raises(ValueError, match=message):
        NetClassifier(**settings).fit(*bumps(shape))


def test_habits_and_other_scales_are_pointed_out(digits):
    X, _, y, _ = digits
    with pytest.warns(UserWarning, match="as wide as the output"):
        NetClassifier([Dense(32), Dense(10)], max_iter=1).fit(X, y)
    with pytest.warns(UserWarning, match="16 channels"):
        NetClassifier([Conv2D(4, 3)], max_iter=1).fit(*bumps((3, 16, 16)))
    for trained, given in ((X, X / 255), (X / 255, X)):
        model = NetClassifier(SMALL, max_iter=1).fit(trained, y)
        model.predict(trained[:1] // 3)
        with pytest.warns(UserWarning, match="different scale"):
            model.predict(given[:1])
    with pytest.raises(ValueError, match=r"fitted on \(8, 8\)"):
        model.predict(X.reshape(-1, 4, 16))


def test_every_layout_of_the_same_images_gives_the_same_model(backend, rng):
    X, y = rng.integers(256, size=(40, 15, 16, 3)).astype(np.uint8), np.arange(40) % 3
    X[..., 1] //= 20
    first = np.moveaxis(X, -1, 1)
    results = []
    for data, layout in (
        (X, {}),
        (X.astype(float), {}),
        (first, {"channels_first": True}),
        (X.reshape(40, -1), {"input_shape": (15, 16, 3)}),
        (first.reshape(40, -1), {"input_shape": (3, 15, 16), "channels_first": True}),
    ):
        model = NetClassifier(
            SMALL, max_iter=2, augment=("shift", "flip"), precision="float64", random_state=0
        )
        results.append(model.set_params(backend=backend, **layout).fit(data, y).predict_proba(data))
        np.testing.assert_allclose(results[-1], results[0], atol=1e-5)
    assert (model.network_.forward(X).argmax(1) == results[0].argmax(1)).all()


def test_uint8_images_are_not_copied(rng):
    X, y = rng.integers(256, size=(20_000, 20, 20), dtype=np.uint8), np.arange(20_000) % 2
    model = NetClassifier(SMALL, max_iter=1, n_threads=1).fit(X[:200], y[:200])
    tracemalloc.start()
    model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


@pytest.mark.parametrize("seed", range(200, 215))
def test_training_agrees_with_numpy_and_threads_change_no_bit(seed, engine):
    layers, X, y = random_network(seed)
    X, y = np.concatenate([X, -X, 2 * X]), np.tile(y, 3)
    settings = {
        "batch_size": len(y) * 2 // 3 - 1,
        "max_iter": 2,
        "weight_decay": 0.1,
        "alpha": 0.01,
        "label_smoothing": 0.1,
    }
    settings |= {
        "augment": ("shift", "flip"),
        "solver": "sgd",
        "learning_rate_init": 0.002,
        "random_state": 0,
    }
    settings |= {"precision": "float64", "grid_rank": X.ndim - 2}
    reference, one, three = (
        NetClassifier([*layers, Dense(7)], **settings, **choice).fit(X, y)
        for choice in ({"backend": "numpy"}, {"n_threads": 1, **engine}, {"n_threads": 3})
    )
    np.testing.assert_allclose(one.loss_curve_, reference.loss_curve_, rtol=1e-8)
    np.testing.assert_allclose(one.predict_proba(X), reference.predict_proba(X), atol=1e-8)
    if engine["backend"] == "native":
        np.testing.assert_array_equal(one.predict_proba(X), three.predict_proba(X))
        assert one.loss_curve_ == three.loss_curve_


@pytest.mark.parametrize("n_rows", [3, 20, 300])
def test_float32_predictions_do_not_depend_on_threads(n_rows, rng):
    layers, X = (
        [Conv2D(32, 3), Conv2D(64, 3), MaxPool(2), Conv2D(64, 3)],
        rng.normal(size=(n_rows, 14, 14)),
    )
    one, *others = (
        Network(layers, (14, 14), 3, precision="float32", random_state=0, n_threads=n).forward(X)
        for n in (1, 2, 7)
    )
    for other in others:
        np.testing.assert_array_equal(other, one)


def test_shifts_and_flips_move_whole_examples_evenly(backend):
    """With zero weights and y = -1, a row's gradient is the example as the network saw it."""
    network = Network([], 28 * 14, 1, "squared_error")
    network.theta[:] = 0
    image = np.add.outer(100 * np.arange(28.0), np.arange(14.0))
    rows = Rows(image.reshape(1, -1), arrangement=Arrangement((28, 14), shifts=True, flips=True))
    examples, moves = Examples(rows, Rows(-np.ones((1, 1)))), []
    for seed in range(600):
        chosen = Platform(backend, n_threads=1).select(np.dtype(float))
        seen = FullGradient(
            chosen, network._model, examples, Objective("squared_error"), True, seed
        )()[1]
        seen = seen[:-1].reshape(28, 14)
        flipped = seen[0, 3] > seen[0, 4]
        source = image[:, ::-1] if flipped else image
        down, across = np.argwhere(source == seen[10, 5])[0] - (10, 5)
        np.testing.assert_array_equal(
            seen, np.pad(source, 2, "edge")[2 + down : 30 + down, 2 + across : 16 + across]
        )
        moves.append((down, across, flipped))
    kinds, counts = np.unique(moves, axis=0, return_counts=True)
    assert len(kinds) == 5 * 3 * 2
    assert stats.chisquare(counts).pvalue > 1e-3


def test_flips_are_never_on_by_default():
    X = np.tile(np.linspace(-1, 1, 28), (40, 28, 1))
    X[::2], y = X[::2, :, ::-1], np.arange(40) % 2
    assert NetClassifier(max_iter=10, random_state=0).fit(X, y).loss_ < 0.3
    assert NetClassifier(max_iter=10, augment="flip", random_state=0).fit(X, y).loss_ > 0.6


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_no_layers_is_linear_or_logistic_regression(solver):
    X, y = line(noise=1)
    X, y = X * [1, 10, 0.01, 1] + 3, 5 * y + 7
    model, exact = (
        NetRegressor([], solver=solver, random_state=0).fit(X, y),
        LinearRegression().fit(X, y),
    )
    np.testing.assert_allclose(model.network_.weights[0][:, 0], exact.coef_, rtol=0.02)
    X, y = blobs(2, 1000)
    y[::7] ^= 1
    model, exact = (
        NetClassifier([], solver=solver, random_state=0).fit(X, y),
        # Weights make the penalty vanish in every version, whereas its parameter was renamed.
        LogisticRegression().fit(X, y, sample_weight=1e6),
    )
    np.testing.assert_allclose(model.predict_proba(X), exact.predict_proba(X), atol=0.01)


def test_defaults_learn_a_raw_table():
    assert (
        cross_val_score(NetClassifier(random_state=0), *load_wine(return_X_y=True), cv=3).mean()
        > 0.95
    )


def test_a_logistic_output_stays_within_bounds():
    X, y = line()
    y = 1 / (1 + np.exp(-2 * y))
    model = NetRegressor([Dense(16)], output_activation="logistic", random_state=0).fit(X, y)
    assert model.score(X, y) > 0.97
    assert 0 <= model.predict(X * 10).min() < model.predict(X * 10).max() <= 1
    with pytest.raises(ValueError, match=r"lie in \[0, 1\]"):
        model.fit(X, 2 * y)


@pytest.mark.parametrize(
    ("schedule", "shares"),
    [
        ("constant", [1, 1, 1, 1]),
        ("cosine", [1, 0.5 + 0.5**1.5, 0.5, 0.5 - 0.5**1.5]),
        ("one_cycle", [0.04, 1, 0.75, 0.25]),
        ("exponential", [1, 0.1**0.5, 0.1, 0.1**1.5]),
    ],
)
def test_schedules(schedule, shares):
    model = NetRegressor([], learning_rate=schedule, learning_rate_init=0.01, max_iter=4).fit(
        *line()
    )
    np.testing.assert_allclose(model.history_["learning_rate"], 0.01 * np.array(shares))


def test_weight_decay_is_decoupled_and_spares_biases_and_batch_norm(backend):
    settings = {
        "learning_rate": "constant",
        "learning_rate_init": 0.1,
        "max_iter": 1,
        "batch_size": 200,
    }
    settings |= {"precision": "float64", "backend": backend, "random_state": 0, "scale": False}
    layers = [Dense(5), BatchNorm()]
    start = Network(layers, 4, 1, random_state=0)
    plain, decayed = (
        NetRegressor(layers, weight_decay=each, **settings).fit(*line()).network_
        for each in (0, 0.5)
    )
    for index, shrink in enumerate([0.05, 0, 0.05]):
        np.testing.assert_allclose(
            plain.weights[index] - decayed.weights[index], shrink * start.weights[index], atol=1e-12
        )
        np.testing.assert_array_equal(plain.biases[index], decayed.biases[index])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_label_smoothing_sets_the_confidence(n_classes):
    X, y = np.tile(np.eye(n_classes), (10, 1)), np.tile(np.arange(n_classes), 10)
    model = NetClassifier([], label_smoothing=0.2, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X).max(1), 0.8 + 0.2 / n_classes, atol=0.005)


def test_only_early_stopping_cuts_the_epochs_short(digits):
    X, _, y, _ = digits
    model = NetClassifier(
        [*SMALL, BatchNorm()], max_iter=30, tol=10, n_iter_no_change=2, random_state=0
    )
    assert (model.fit(X, y).n_iter_, model.t_) == (30, 30 * len(y))
    model.set_params(early_stopping=True, learning_rate="constant", learning_rate_init=0.3)
    assert model.fit(X[:900], y[:900], X_val=X[900:], y_val=y[900:]).n_iter_ == 4
    assert model.score(X[900:], y[900:]) == pytest.approx(model.best_validation_score_)


def test_partial_fit_and_warm_start_go_on_learning(digits):
    X, X_test, y, y_test = digits
    model = NetClassifier(random_state=0)
    for rows in np.array_split(np.arange(len(y)), 10) * 5:
        model.partial_fit(X[rows], y[rows], classes=range(10))
    assert model.score(X_test, y_test) > 0.9
    first_loss = model.loss_curve_[0]
    assert model.set_params(warm_start=True, max_iter=1).fit(X, y).loss_ < first_loss / 2


def test_search_and_pipelines_take_images(digits):
    X, X_test, y, y_test = digits
    pipeline = make_pipeline(
        FunctionTransformer(np.sqrt), NetClassifier(max_iter=10, random_state=0)
    )
    search = GridSearchCV(
        pipeline, {"netclassifier__layers": [[GlobalAvgPool()], SMALL]}, cv=2
    ).fit(X, y)
    assert search.best_params_["netclassifier__layers"] == SMALL
    assert search.score(X_test, y_test) > 0.85
    assert search.transform(X_test).shape == (len(y_test), 3 * 3 * 6)


@pytest.mark.parametrize("estimator", [NetClassifier, NetRegressor])
def test_every_layer_survives_saving_and_pickling(estimator, tmp_path):
    X, y = bumps((2, 30))
    block = Residual(
        [Conv1D(4, 3, padding="same", activation="identity"), BatchNorm(), Activation("gelu")]
    )
    layers = [
        Conv1D(4, [3], dilation=2),
        block,
        brisknet.layers.AvgPool(2),
        MaxPool(2),
        Dropout(0.1),
        GlobalAvgPool(),
        Dense(5),
    ]
    model = estimator(layers, max_iter=2, channels_first=True, augment="shift").fit(
        100 * X, 100 * y
    )
    model.save(tmp_path / "model")
    for twin in (brisknet.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (twin.get_params(), twin.summary()) == (model.get_params(), model.summary())
        np.testing.assert_array_equal(twin.transform(100 * X), model.transform(100 * X))
        np.testing.assert_array_equal(twin.predict(100 * X), model.predict(100 * X))
    assert "\n  BatchNorm()" in model.summary()
    assert_close(
        twin.partial_fit(100 * X, 100 * y).network_.theta,
        model.partial_fit(100 * X, 100 * y).network_.theta,
    )


def test_float64_probabilities_from_float32_weights_sum_to_one(rng):
    X, y = rng.random((50, 4)), np.arange(50) % 5
    probabilities = NetClassifier([], max_iter=1).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-14)
