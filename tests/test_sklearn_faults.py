"""Each place where we differ from scikit-learn on purpose, as docs/scikit-learn.md lists them."""

import _thread
import pickle
import signal
import threading

import numpy as np
import pytest
from scipy import sparse, special
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from brisknet import MLPClassifier, MLPRegressor
from helpers import assert_close, blobs, held_out_rows, line


@pytest.mark.parametrize(("factor", "offset"), [(50_000, 200_000), (1e-4, 0), (1, 1e9)])
def test_targets_of_any_size_are_learned(factor, offset, dtype):
    X, y = line()
    X, y = X.astype(dtype), y * factor + offset
    assert MLPRegressor(random_state=0).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
@pytest.mark.parametrize("factor", [1, 1e-8, 1e200])
def test_raw_tables_score_as_when_scaled_by_hand(load, factor):
    X, X_test, y, y_test = train_test_split(*load(return_X_y=True), random_state=0)
    by_hand = make_pipeline(StandardScaler(), MLPClassifier(random_state=0)).fit(X, y)
    raw = MLPClassifier(random_state=0).fit(X * factor, y)
    np.testing.assert_allclose(
        raw.predict_proba(X_test * factor), by_hand.predict_proba(X_test), atol=1e-6
    )
    assert raw.score(X_test * factor, y_test) > 0.93


@pytest.mark.parametrize("form", [np.uint8, np.float32, sparse.csr_array])
def test_raw_pixels_train_as_when_divided_by_255(form):
    X, y = datasets.load_digits(return_X_y=True)
    pixels = (X * 15).astype(np.float32)
    by_hand = MLPClassifier(max_iter=10, random_state=0).fit(pixels / 255, y)
    raw = MLPClassifier(max_iter=10, random_state=0).fit(form(pixels), y)
    np.testing.assert_allclose(raw.loss_curve_, by_hand.loss_curve_, rtol=1e-3)


def test_coefs_describe_the_raw_data():
    X, y = line()
    X, y = X * [1, 100, 1e4, 1e-3] + 500, 1000 * y
    model = MLPRegressor(random_state=0).fit(X, y)
    hidden = np.maximum(X @ model.coefs_[0] + model.intercepts_[0], 0)
    np.testing.assert_allclose(
        model.predict(X), (hidden @ model.coefs_[1] + model.intercepts_[1])[:, 0], atol=1e-5
    )
    assert model.score(X, y) > 0.95
    assert MLPRegressor(scale=False, random_state=0).fit(X, y).score(X, y) < 0.9


def test_offsets_are_removed_before_the_cast_to_float32():
    X, y = line()
    model = MLPRegressor(precision="float32", random_state=0).fit(X + 1e9, y)
    assert model.score(X + 1e9, y) > 0.95


def test_values_near_the_largest_float_are_learned(backend):
    X, y = line()
    X = X / np.abs(X).max() * np.finfo(float).max
    assert MLPRegressor(random_state=0, backend=backend).fit(X, y).score(X, y) > 0.95


def test_sparse_data_is_rescaled_and_stays_sparse(monkeypatch):
    X, y = line()
    X = sparse.csr_array(X * 1e4)
    monkeypatch.setattr(sparse.csr_array, "todense", None)
    assert MLPRegressor(random_state=0).fit(X, y).score(X, y) > 0.95


def test_scaling_ignores_rows_without_weight_and_is_frozen_at_the_first_fit():
    X, y = line()
    X, settings = 100 * X, {"max_iter": 5, "batch_size": 200, "shuffle": False, "random_state": 0}
    spoiled = np.vstack([X[:199], np.full(4, 1e12)])
    weighted = MLPRegressor(**settings).fit(spoiled, y, np.arange(200) < 199)
    clean = MLPRegressor(**settings | {"batch_size": 199}).fit(X[:199], y[:199])
    np.testing.assert_allclose(weighted.predict(X), clean.predict(X), atol=1e-8)
    before = clean.predict(X)
    clean.set_params(learning_rate_init=1e-12, batch_size="auto").partial_fit(X * 1000, y)
    np.testing.assert_allclose(clean.predict(X), before, atol=1e-8)


def test_a_tiny_first_partial_fit_rescales_nothing():
    X, y = line(3)
    found, plain = (
        MLPRegressor(scale=s, random_state=0).partial_fit(X * 1e3, y) for s in ("auto", False)
    )
    np.testing.assert_array_equal(found.network_.theta, plain.network_.theta)


@pytest.mark.parametrize("settings", [{}, {"solver": "sgd", "learning_rate": "adaptive"}])
def test_a_warm_fit_on_a_new_target_learns_it(settings):
    X, y = line()
    model = MLPRegressor(warm_start=True, max_iter=2000, random_state=0, **settings).fit(X, y)
    assert model.n_iter_ < 2000
    assert model.fit(X, -y).score(X, -y) > 0.95


@pytest.mark.parametrize(
    "settings", [{"dropout": 0.2}, {"solver": "sgd", "learning_rate": "invscaling"}]
)
@pytest.mark.parametrize("factor", [1, 1000])
def test_twenty_warm_epochs_equal_one_fit(settings, factor):
    X, y = blobs()
    X, settings = X * factor, settings | {"batch_size": 50, "random_state": 0}
    whole = MLPClassifier(max_iter=20, n_iter_no_change=20, **settings).fit(X, y)
    stepwise = MLPClassifier(max_iter=1, warm_start=True, **settings)
    for _ in range(20):
        stepwise = pickle.loads(pickle.dumps(stepwise.fit(X, y)))
    assert stepwise.loss_curve_ == whole.loss_curve_
    np.testing.assert_array_equal(stepwise.network_.theta, whole.network_.theta)


def test_early_stopping_can_be_turned_on_and_off_between_warm_fits():
    X, y = blobs()
    model = MLPClassifier(warm_start=True, max_iter=3).fit(X, y)
    model.set_params(early_stopping=True).fit(X, y)
    assert (len(model.validation_scores_), model.best_loss_) == (3, None)
    model.set_params(early_stopping=False).fit(X, y)
    assert model.validation_scores_ is None
    assert np.isnan(model.history_["val_score"]).tolist() == [True] * 3 + [False] * 3 + [True] * 3


@pytest.mark.parametrize("seed", range(5))
def test_the_split_is_stratified_and_a_lone_row_stays_in_training(seed):
    y = np.repeat([0, 1, 2, 3], [160, 20, 20, 1])
    assert np.bincount(y[held_out_rows(MLPClassifier(random_state=seed), y)]).tolist() == [16, 2, 2]
    assert held_out_rows(MLPClassifier(random_state=seed), np.array([0, 0, 0, 1])) != [3]


def test_warm_fits_hold_out_the_same_rows():
    model, y = MLPClassifier(warm_start=True), np.arange(100) % 3
    np.testing.assert_array_equal(held_out_rows(model, y), held_out_rows(model, y))


def test_partial_fit_shuffles_afresh_at_each_call():
    # With one row per batch and a rate of 1, a bias-only model ends on the last row's target.
    model = MLPRegressor(
        hidden_layer_sizes=(), solver="sgd", momentum=0, learning_rate_init=1, batch_size=1,
        scale=False, random_state=0,
    )  # fmt: skip
    X, y = np.zeros((1000, 1)), np.arange(1000.0)
    assert len({round(model.partial_fit(X, y).intercepts_[0][0]) for _ in range(4)}) == 4


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_new_rate_takes_effect_between_partial_fits(solver):
    X, y = line()
    model = MLPRegressor(solver=solver, momentum=0).partial_fit(X, y)
    before = model.network_.theta.copy()
    model.set_params(learning_rate_init=1e-9).partial_fit(X, y)
    assert 0 < np.abs(model.network_.theta - before).max() < 1e-7


def test_partial_fit_with_warm_start_accepts_a_batch_that_lacks_a_class():
    X, y = blobs()
    model = MLPClassifier(warm_start=True).partial_fit(X, y, classes=[0, 1, 2])
    assert model.partial_fit(X[y > 0], y[y > 0]).predict_proba(X).shape == (240, 3)


def test_multilabel_partial_fit_takes_its_labels_from_the_columns():
    X, Y = datasets.make_multilabel_classification(random_state=0)
    model = MLPClassifier()
    for _ in range(2):
        model.partial_fit(X, Y, classes=np.unique(Y))
    assert model.classes_.tolist() == [0, 1, 2, 3, 4]
    assert model.predict(X).shape == Y.shape


def test_weights_count_in_batches_of_one_row_and_may_be_zero():
    X, y = np.ones((200, 1)), np.arange(200) % 2
    settings = {"batch_size": 1, "max_iter": 30, "random_state": 0}
    for weights, expected in (([1, 3], 0.75), ([2, 0], 0)):
        model = MLPRegressor(hidden_layer_sizes=(), **settings).fit(X, y, np.take(weights, y))
        assert model.predict(X[:1]) == pytest.approx(expected, abs=0.03)


def test_weights_count_in_a_stream_of_single_rows():
    model = MLPRegressor(hidden_layer_sizes=(), learning_rate_init=0.005, random_state=0)
    for row in range(900):
        model.partial_fit([[1.0]], [row % 3], sample_weight=[[1, 3, 0][row % 3]])
    assert model.predict([[1.0]]) == pytest.approx(0.75, abs=0.03)


def test_a_pickled_model_goes_on_training_exactly():
    X, y = line()
    model = MLPRegressor(batch_size=50, random_state=0).partial_fit(X, y)
    twin, before = pickle.loads(pickle.dumps(model)), model.predict(X)
    assert (twin.partial_fit(X, y).predict(X) != before).all()
    np.testing.assert_array_equal(twin.coefs_[0], model.partial_fit(X, y).coefs_[0])


DIVERGING = {"solver": "sgd", "learning_rate_init": 5, "activation": "identity", "random_state": 0}


def test_divergence_with_early_stopping_keeps_finite_weights(backend, dtype):
    X, y = line()
    with pytest.warns(ConvergenceWarning, match="diverged"):
        model = MLPRegressor(early_stopping=True, backend=backend, **DIVERGING).fit(
            X.astype(dtype), y
        )
    assert np.isnan(model.validation_scores_[-1])
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("epochs", range(1, 9))
def test_divergence_names_the_rate_and_never_leaves_a_model_that_predicts_nan(epochs, backend):
    X, y = line()
    model = MLPRegressor(hidden_layer_sizes=(9, 9), max_iter=epochs, backend=backend, **DIVERGING)
    try:
        assert np.isfinite(model.fit(X, y).predict(X)).all()
        assert epochs < 8
    except ValueError as error:
        assert "learning_rate_init (now 5)" in str(error)
        with pytest.raises(NotFittedError):
            model.predict(X)


@pytest.mark.parametrize("warm_start", [True, False])
def test_a_diverging_refit_leaves_the_earlier_model(warm_start):
    X, y = line()
    model = MLPRegressor(activation="identity", warm_start=warm_start, max_iter=50).fit(X, 100 * y)
    before, curve = model.predict(X), list(model.loss_curve_)
    with pytest.raises(ValueError, match="learning rate"):
        model.set_params(**DIVERGING).fit(X, 100 * y + 1000 * X[:, 0])
    np.testing.assert_array_equal(model.predict(X), before)
    assert model.loss_curve_ == curve


@pytest.mark.parametrize("n_classes", [2, 3])
def test_log_probabilities_stay_finite_far_from_the_data(n_classes):
    X, y = blobs(n_classes)
    model = MLPClassifier(random_state=0).fit(X, y)
    logits = model.network_.forward(X * 1e5)
    logits = np.hstack([0 * logits, logits]) if n_classes == 2 else logits
    assert_close(model.predict_log_proba(X * 1e5), special.log_softmax(logits, axis=1))
    assert_close(model.predict_log_proba(X), np.log(model.predict_proba(X)))


def test_lbfgs_keeps_float32_and_has_a_loss_curve():
    X, y = blobs()
    model = MLPClassifier(solver="lbfgs", random_state=0).fit(X.astype("f4"), y)
    assert model.coefs_[0].dtype == model.intercepts_[0].dtype == np.float32
    assert len(model.loss_curve_) == model.n_iter_ > 5
    assert (np.diff(model.loss_curve_) < 0).all()


@pytest.fixture
def hearing_ctrl_c():
    """A shell's background job ignores SIGINT, and a fit that waits for it would never end."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("hearing_ctrl_c")
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_ctrl_c_is_raised_and_the_model_can_predict(solver):
    X, y = blobs(n_rows=5000)
    timer = threading.Timer(0.02, _thread.interrupt_main)
    model = MLPClassifier(solver=solver, max_iter=10**6, tol=0, n_iter_no_change=np.inf)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X * 100, y, callback=lambda model: timer.start() if model.n_iter_ == 15 else None)
    assert model.score(X * 100, y) > 0.9
    assert model.n_iter_ >= 15


def test_unused_weights_never_turn_subnormal_and_the_callers_mode_is_kept(backend):
    X, y = blobs(n_rows=64)
    X = np.hstack([X, np.zeros((64, 1))]).astype("f4")
    model = MLPClassifier(
        16, solver="sgd", alpha=10, learning_rate_init=0.01, batch_size=8, max_iter=600,
        n_iter_no_change=np.inf, backend=backend, random_state=0,
    ).fit(X, y)  # fmt: skip
    unused = np.abs(model.coefs_[0][-1])
    assert unused.max() < 1e-30
    assert not ((unused > 0) & (unused < np.finfo("f4").tiny)).any()
    assert np.float32(1e-38) * np.float32(0.01) > 0
