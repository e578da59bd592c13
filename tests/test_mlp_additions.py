"""What the MLP estimators add to scikit-learn's."""

import copy
import io
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.class_weight import compute_sample_weight

from brisknet import MLPClassifier, MLPRegressor
from helpers import assert_close, blobs, held_out_rows, line


def test_dropout_hinders_memorising_and_takes_a_rate_per_layer(rng):
    X, y = rng.normal(size=(100, 20)), rng.integers(2, size=100)
    plain, dropped = (
        MLPClassifier((50, 50), dropout=rate, max_iter=100, random_state=0).fit(X, y)
        for rate in (0.0, [0, 0.8])
    )
    assert dropped.loss_ > 2 * plain.loss_
    assert dropped.summary().count("Dropout") == 1
    np.testing.assert_array_equal(dropped.predict_proba(X), dropped.predict_proba(X))


@pytest.mark.parametrize("setting", ["balanced", {"a": 5.0, "b": 0.5}])
def test_class_weights_are_sample_weights(setting):
    X, y = blobs()
    y = np.array(["a", "b", "b"])[y]
    found = MLPClassifier(class_weight=setting, max_iter=5, random_state=0).fit(X, y)
    expected = MLPClassifier(max_iter=5, random_state=0).fit(
        X, y, compute_sample_weight(setting, y)
    )
    assert_close(found.network_.theta, expected.network_.theta)


@pytest.mark.parametrize("activation", ["leaky_relu", "gelu", "silu"])
def test_extra_activations_learn(activation):
    X, y = blobs()
    assert MLPClassifier(activation=activation, random_state=0).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("level", [0.1, 0.9])
def test_quantile_loss_finds_the_quantile(level, early_stopping):
    X, y = line(3000, noise=1)
    model = MLPRegressor("quantile", quantile=level, early_stopping=early_stopping, random_state=0)
    assert np.mean(1000 * y < model.fit(X, 1000 * y).predict(X)) == pytest.approx(level, abs=0.03)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
@pytest.mark.parametrize("factor", [1, 10_000])
def test_robust_losses_ignore_outliers(loss, factor):
    X, y = line(1000)
    spoiled = factor * np.where(np.arange(1000) % 20, y, 30)
    robust, squared = (
        MLPRegressor(name, random_state=0).fit(X, spoiled) for name in (loss, "squared_error")
    )
    assert robust.score(X, factor * y) > 0.97
    assert squared.score(X, factor * y) < 0.5


def test_huber_delta_is_in_the_targets_units():
    X, y = np.zeros((100, 1)), np.repeat([0.0, 10_000.0], [90, 10])
    model = MLPRegressor("huber", (), huber_delta=900, solver="lbfgs", tol=1e-9).fit(X, y)
    assert model.predict(X[:1]) == pytest.approx(100, rel=1e-3)


@pytest.mark.parametrize("estimator", [MLPClassifier, MLPRegressor])
def test_groups_stay_on_one_side_of_the_split(estimator):
    groups = np.array([f"subject {row % 20}" for row in range(200)])
    held = held_out_rows(estimator(random_state=0), np.arange(200) % 3, groups=groups)
    assert (len(held), len(set(groups[held]))) == (20, 2)


def test_a_class_in_one_group_stays_in_training():
    groups = np.arange(100) // 10
    for seed in range(10):
        model = MLPClassifier(random_state=seed, validation_fraction=0.5)
        assert 0 not in groups[held_out_rows(model, groups == 0, groups=groups)]


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_given_validation_set_is_always_scored(solver):
    X, y = blobs()
    model = MLPClassifier(solver=solver, max_iter=4).fit(
        X[:200] * 99, y[:200], X_val=X[200:] * 99, y_val=y[200:]
    )
    history = pd.DataFrame(model.history_)
    assert list(history) == ["loss", "learning_rate", "seconds", "val_loss", "val_score"]
    assert history["loss"].tolist() == model.loss_curve_
    assert history["val_score"][3] == pytest.approx(model.score(X[200:] * 99, y[200:]))
    assert history["val_loss"][3] == pytest.approx(
        metrics.log_loss(y[200:], model.predict_proba(X[200:] * 99))
    )


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_early_stopping_on_a_given_set_trains_on_all_rows_and_keeps_the_best_epoch(scoring):
    X, y = line(noise=1)
    X, y = pd.DataFrame(X).add_prefix("x"), 500 * y
    model = MLPRegressor(
        early_stopping=True, scoring=scoring, learning_rate_init=0.03, random_state=0
    )
    model.fit(X[:150], y[:150], X_val=X[150:], y_val=y[150:])
    assert model.t_ == 150 * model.n_iter_
    assert model.validation_scores_[-1] < model.best_validation_score_
    scorer = metrics.get_scorer(scoring or "r2")
    assert scorer(model, X[150:], y[150:]) == pytest.approx(model.best_validation_score_)


def test_a_scorer_gets_frames_and_sample_weights():
    X, y = blobs()
    seen = []

    def scorer(model, X, y, sample_weight):
        seen.append((list(X), sample_weight.tolist() == (1 + X.index).tolist()))
        return model.score(X, y)

    frame = pd.DataFrame(X[:, :2], columns=["a", "b"])
    MLPClassifier(early_stopping=True, scoring=scorer, max_iter=1).fit(frame, y, 1 + np.arange(240))
    assert seen == [(["a", "b"], True)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_callback_sees_the_current_model_and_can_stop(solver):
    X, y = line()
    scores = []

    def callback(model):
        scores.append(model.score(X, 1000 * y))
        return model.n_iter_ == 3 or scores[-1]

    model = MLPRegressor(solver=solver, random_state=0).fit(X, 1000 * y, callback=callback)
    assert model.n_iter_ == len(scores) == 3
    assert scores[0] < scores[1] < scores[2] == model.score(X, 1000 * y)


def test_transform_gives_the_last_hidden_layer_and_works_in_a_pipeline():
    X, y = blobs()
    model = MLPClassifier((9, 4), activation="tanh", dropout=0.1, random_state=0)
    pipeline = make_pipeline(model, LogisticRegression()).set_output(transform="pandas").fit(X, y)
    features = model.transform(X)
    assert list(features) == [f"mlpclassifier{i}" for i in range(4)]
    assert_close(
        features.to_numpy() @ model.coefs_[2] + model.intercepts_[2], model.network_.forward(X)
    )
    assert pipeline.score(X, y) > 0.85


@pytest.mark.parametrize("factor", [1, 1000])
def test_editing_or_assigning_weights_takes_effect(factor):
    X, y = line()
    model = MLPRegressor(max_iter=5, warm_start=True).fit(X * factor, y * factor)
    original, old = model.predict(X), model.coefs_[1]
    model.coefs_[1] = np.zeros((100, 1))
    assert (model.predict(X) == model.intercepts_[1]).all()
    model.coefs_[1] = old
    np.testing.assert_array_equal(model.predict(X), original)
    model.coefs_[1][:] = 0
    model.intercepts_ = [model.intercepts_[0], [7.0]]
    assert (copy.deepcopy(model).predict(X) == 7).all()
    model.set_params(learning_rate_init=1e-12).fit(X * factor, y * factor)
    np.testing.assert_allclose(model.predict(X), 7, rtol=1e-4)
    model.coefs_[0] = np.zeros((5, 100))
    with pytest.raises(ValueError, match=r"coefs_ has arrays of shape \[\(5, 100\)"):
        model.predict(X)


def test_weights_set_before_the_first_partial_fit_are_its_start():
    model = MLPRegressor(hidden_layer_sizes=(), learning_rate_init=1e-12)
    model.coefs_, model.intercepts_ = [np.array([[2.0]])], [np.array([1.0])]
    assert model.partial_fit([[1.0]], [0.0]).predict([[3.0]]) == pytest.approx(7)


def test_a_warm_fit_takes_new_dropout_and_precision_but_not_new_widths():
    X, y = blobs()
    model = MLPClassifier(warm_start=True, random_state=0).fit(X, y)
    model.set_params(dropout=0.2, precision="float32", max_iter=1).fit(X, y)
    assert "Dropout" in model.summary()
    assert model.coefs_[0].dtype == np.float32
    assert model.score(X, y) > 0.95
    with pytest.raises(ValueError, match=r"layers are now \[Dense\(7\)"):
        model.set_params(hidden_layer_sizes=7).fit(X, y)


def test_a_terminal_gets_a_progress_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stdout", terminal)
    MLPClassifier(verbose=True, max_iter=3).fit(*blobs())
    assert "3/3" in terminal.getvalue()
    assert "Iteration" not in terminal.getvalue()


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden_layer_sizes": (5, 0)}, {"hidden_layer_sizes": "100"}, {"activation": "exp"},
        {"alpha": -1}, {"alpha": np.nan}, {"batch_size": 0.5}, {"learning_rate_init": 0},
        {"learning_rate_init": np.inf}, {"momentum": 2}, {"max_iter": 0}, {"shuffle": "no"},
        {"dropout": 1}, {"dropout": [0.1, 0.1]}, {"dropout": 0.1, "solver": "lbfgs"},
        {"scale": "yes"}, {"n_threads": 0}, {"precision": "float8"}, {"backend": "gpu"},
        {"scoring": "acuracy"}, {"class_weight": {7: 1}}, {"class_weight": {0: -1}},
        {"random_state": -1}, {"validation_fraction": 0, "early_stopping": True},
    ],
)  # fmt: skip
def test_a_bad_parameter_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        MLPClassifier(**setting).fit(*blobs())


def with_value(array, value):
    array = np.array(array, float)
    array.flat[-1] = value
    return array


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: {"X": with_value(X, np.nan)}, "X contains NaN"),
        (lambda X, y: {"X": sparse.csr_array(with_value(X, np.inf))}, "infinity"),
        (lambda X, y: {"X": X[:, 0]}, "2D array"),
        (lambda X, y: {"X": X[:0], "y": y[:0]}, "0 sample"),
        (lambda X, y: {"y": y[:-1]}, "y has 999"),
        (lambda X, y: {"y": with_value(y, np.nan)}, "y contains NaN"),
        (lambda X, y: {"y": y + 0.5}, "use a regressor"),
        (lambda X, y: {"y": np.array([None, *y[1:].astype(str)], object)}, "missing"),
        (lambda X, y: {"sample_weight": -np.ones(1000)}, "negative"),
        (lambda X, y: {"sample_weight": np.zeros(1000)}, "non-zero"),
        (lambda X, y: {"groups": [1, 2]}, "groups has 2"),
        (lambda X, y: {"X_val": X}, "both X_val and y_val"),
        (lambda X, y: {"X_val": X[:, :3], "y_val": y}, "3 features"),
        (lambda X, y: {"X_val": with_value(X, np.inf), "y_val": y}, "X_val contains"),
        (lambda X, y: {"X_val": X, "y_val": y + 1}, "classes not in"),
    ],
)
def test_bad_data_is_named_and_loses_nothing(spoil, message, warm_start):
    X, y = blobs(n_rows=1000)
    model = MLPClassifier(max_iter=2, warm_start=warm_start).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y} | spoil(X, y))
    np.testing.assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_prediction_refuses_values_that_are_not_finite_in_its_precision(value, form, backend):
    X, y = blobs()
    model = MLPClassifier(activation="tanh", max_iter=1, precision="float32", backend=backend).fit(
        X, y
    )
    with pytest.raises(ValueError, match="NaN, infinity or a value too large for float32"):
        model.predict(form(with_value(X, value)))


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_outliers_do_not_set_the_scale_of_a_robust_loss(loss, rng):
    X = rng.normal(size=(1000, 3))
    y = X @ [1, 2, 3]
    y[:5] = 99_999
    assert MLPRegressor(loss, random_state=0).fit(X, y).score(X[5:], y[5:]) > 0.99


def test_a_column_that_only_rounding_varies_counts_as_constant(dtype, rng):
    totals = rng.dirichlet([1] * 5, 600).astype(dtype).sum(axis=1)
    X = np.column_stack([100 * rng.normal(size=600), totals]).astype(dtype)
    model = MLPRegressor(random_state=0).fit(X, X[:, 0])
    assert np.ptp(totals) > 0
    assert model.score(X + np.array([0, 1e-6], dtype), X[:, 0]) > 0.99


def test_float32_data_far_from_zero_keeps_what_was_learned(rng):
    X = (rng.normal(size=(600, 2)) + np.array([0, 1e6])).astype("f4")
    model = MLPRegressor(max_iter=20, random_state=0).fit(X, X[:, 0], X_val=X, y_val=X[:, 0])
    assert model.score(X, X[:, 0]) == pytest.approx(model.validation_scores_[-1], abs=1e-5)


def test_missing_targets_of_pandas_types_are_refused_and_booleans_stay_so():
    X, days = np.eye(3), pd.to_timedelta([1, 2, None], "D")
    with pytest.raises(ValueError, match="NaT"):
        MLPRegressor().fit(X, pd.Series(days))
    with pytest.raises(ValueError, match="missing labels"):
        MLPClassifier().fit(X, pd.Series(["a", "b", None], dtype="string"))
    flags = pd.Series([True, False, True], dtype="boolean")
    assert MLPClassifier().fit(X, flags).predict(X).dtype == bool


@pytest.mark.parametrize(
    ("loss", "level", "least"), [("quantile", 0.95, 0.7), ("absolute_error", 0.5, 0.5)]
)
def test_large_values_that_are_common_do_set_the_scale(loss, level, least, rng):
    X = rng.normal(size=(2000, 2))
    y = np.where(X[:, 0] > 1.5, 5000, rng.random(2000))
    model = MLPRegressor(loss, quantile=level, random_state=0).fit(X, y)
    assert metrics.d2_pinball_score(y, model.predict(X), alpha=level) > least


def test_log_loss_scores_rows_that_lack_a_class():
    X, y = blobs(4)
    X_val, y_val = X[y != 2], y[y != 2]
    model = MLPClassifier(max_iter=2, scoring="neg_log_loss").fit(X, y, X_val=X_val, y_val=y_val)
    expected = metrics.log_loss(y_val, model.predict_proba(X_val), labels=range(4))
    assert model.history_["val_score"][-1] == pytest.approx(-expected)


def test_arrays_that_were_assigned_can_still_be_edited():
    X, y = line()
    model = MLPRegressor(max_iter=3, random_state=0).fit(X, y)
    held, model.intercepts_[1] = model.coefs_[1], np.zeros(1)
    assert model.predict(X).any()
    held[:], model.intercepts_[1][:] = 0, 7
    assert (model.predict(X) == 7).all()
    model.network_.biases[1][:] = 8
    assert (model.predict(X) == 8).all() and model.intercepts_[1] == 8
    model.intercepts_[1] = np.full(1, 9.0)
    assert 0 < abs(model.partial_fit(X, y).intercepts_[1][0] - 9) < 0.1


def test_neighbouring_whole_numbers_in_float32_are_told_apart():
    y = np.arange(400) % 2
    X = (3_000_000 + y[:, None]).astype("f4")
    assert MLPClassifier(random_state=0).fit(X, y).score(X, y) == 1


def test_labels_held_as_objects_train_as_an_array_of_text_does():
    X, y = blobs()
    words = np.array(["pear", "Äpfel", "fig"])[y]
    text, objects = (
        MLPClassifier(max_iter=2, random_state=0).fit(X, each)
        for each in (words, words.astype(object))
    )
    assert objects.classes_.tolist() == text.classes_.tolist() == ["fig", "pear", "Äpfel"]
    np.testing.assert_array_equal(objects.predict_proba(X), text.predict_proba(X))
    with pytest.raises(ValueError, match="classes not in"):
        objects.partial_fit(X[:4], np.array(["fig", "fig", "plum", "pear"], object))
