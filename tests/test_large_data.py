"""Memory maps, `.npy` files and wide sparse matrices."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from brisknet import MLPClassifier, MLPRegressor, NetClassifier, memory
from brisknet.backends.native.kernels.gather import GATHER
from brisknet.layers import BatchNorm, Conv1D, Dense, Dropout
from brisknet.training import lazy, paging, stochastic
from helpers import assert_close


@pytest.fixture
def mapped(tmp_path):
    def save(values):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, values)
        return np.load(path, mmap_mode="r")

    return save


def largest_allocation(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("stored", GATHER, ids=str)
@pytest.mark.parametrize("order", "CF")
def test_a_map_of_any_type_gives_the_model_that_the_array_does(stored, order, mapped, engine, rng):
    X = (rng.integers(-100, 100, size=(300, 21)) * (rng.random((300, 21)) < 0.7)).astype(
        stored, order
    )
    y, results = rng.integers(3, size=300), []
    for data in (X, mapped(X)):
        model = MLPClassifier(9, max_iter=2, early_stopping=True, random_state=0, **engine)
        results.append(model.fit(data, y).predict_proba(data))
    assert results[0].dtype == results[1].dtype
    assert_close(*results, results[0].dtype)


@pytest.mark.parametrize("stored", ["f4", "i2", ">f4", bool])
@pytest.mark.parametrize("scoring", [None, "balanced_accuracy"])
def test_nothing_copies_a_map(stored, scoring, mapped, backend, rng):
    X, y = (
        mapped(rng.integers(2, size=(16_000, 40, 25), dtype="u1").astype(stored)),
        rng.integers(3, size=16_000),
    )
    model = NetClassifier(
        [Dense(4)], max_iter=1, early_stopping=True, validation_fraction=0.5, scoring=scoring,
        scale=True, backend=backend,
    )  # fmt: skip
    model.fit(X[:50], y[:50])
    assert largest_allocation(lambda: model.fit(X, y).predict(X)) < X.size / 2
    assert largest_allocation(lambda: model.fit(X[:9], y[:9], X_val=X, y_val=y)) < X.size / 2


def test_paths_of_npy_files_stand_for_their_arrays(tmp_path, rng):
    X, y = rng.normal(size=(100, 5)), rng.normal(size=100)
    np.save(tmp_path / "X", X)
    np.save(tmp_path / "y", y)
    paths, model = (
        (tmp_path / "X.npy", str(tmp_path / "y.npy")),
        MLPRegressor(max_iter=2, random_state=0),
    )
    expected = model.fit(X, y).predict(X)
    model.fit(*paths, X_val=paths[0], y_val=paths[1])
    np.testing.assert_array_equal(model.predict(paths[0]), expected)
    assert model.score(*paths) == pytest.approx(model.validation_scores_[-1])


@pytest.mark.parametrize("damage", ["cut", "empty", "pickled", "text"])
def test_a_bad_npy_file_is_named(damage, tmp_path):
    path = tmp_path / "X.npy"
    np.save(path, np.ones((9, 3), object if damage == "pickled" else float))
    whole = path.read_bytes()
    path.write_bytes({"cut": whole[:-8], "empty": b"", "text": b"1,2\n3,4\n"}.get(damage, whole))
    with pytest.raises(ValueError, match=r"X\.npy is not a whole \.npy file"):
        MLPRegressor().fit(path, np.ones(9))


def test_a_large_map_that_would_have_to_be_copied_is_refused(mapped, monkeypatch):
    monkeypatch.setattr(memory, "MOST_BYTES_COPIED", 1000)
    with pytest.raises(ValueError, match="in C order"):
        NetClassifier([]).fit(mapped(np.ones((20, 6, 6), order="F")), np.arange(20) % 2)


def test_reading_ahead_changes_nothing(mapped, monkeypatch, rng):
    X, y = mapped(rng.normal(size=(3000, 50)))[::-2, 3:], rng.integers(2, size=1500)
    model, waits = MLPClassifier(max_iter=3, random_state=0), iter([0, 10**6])
    expected = model.fit(np.array(X), y).network_.theta
    monkeypatch.setattr(paging, "_waits_for_disk", lambda: next(waits))
    np.testing.assert_array_equal(model.fit(X, y).network_.theta, expected)
    assert next(waits, None) is None


def wide_rows(n_rows, n_columns, rng):
    """Eight entries a row. Some columns are common and most are rare, as with words."""
    columns = (n_columns * rng.random(8 * n_rows) ** 4).astype(int)
    rows = np.repeat(np.arange(n_rows), 8)
    return sparse.csr_array((rng.random(len(rows)), (rows, columns)), shape=(n_rows, n_columns))


@pytest.mark.parametrize(
    "settings",
    [
        {"momentum": 0, "alpha": 0},
        {"alpha": 0.5, "learning_rate": "cosine", "weight_decay": 0.2},
        {"alpha": 0.1, "nesterovs_momentum": False, "class_weight": "balanced"},
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_lazy_sgd_is_sgd(settings, n_classes, backend, monkeypatch, rng):
    X, y = wide_rows(200, 3000, rng) * 50, rng.integers(n_classes, size=200)
    monkeypatch.setattr(lazy.LazyStepper, "steps_per_run", 9)
    results = []
    for is_lazy in (False, True):
        monkeypatch.setattr(stochastic, "pays_to_be_lazy", lambda course, answer=is_lazy: answer)
        model = NetClassifier(
            [Dense(7), Dropout(0.1), BatchNorm()], solver="sgd", batch_size=15, max_iter=3,
            precision="float64", backend=backend, random_state=0, **settings,
        ).fit(X, y)  # fmt: skip
        results.append((model.loss_curve_, model.network_._model.state, model._training.moments))
    for found, expected in zip(*results, strict=True):
        assert_close(found, expected)


@pytest.mark.parametrize(("solver", "is_lazy"), [("sgd", True), ("adam", False)])
def test_a_million_columns(solver, is_lazy, monkeypatch, rng):
    X, y, steps = wide_rows(400, 10**6, rng).astype("f4"), np.arange(400) % 2, []
    step = lazy.LazyStepper._step
    monkeypatch.setattr(lazy.LazyStepper, "_step", lambda *given: steps.append(0) or step(*given))
    model = MLPClassifier(
        4,
        solver=solver,
        learning_rate_init=0.5 if is_lazy else 0.05,
        batch_size=100,
        max_iter=8,
        random_state=0,
    )
    assert largest_allocation(lambda: model.fit(X, y)) < 100 * 10**6 * 4
    assert model.score(X, y) > 0.95
    assert bool(steps) == is_lazy


@pytest.mark.parametrize(
    "settings",
    [
        {"layers": [Dropout(0.1), Dense(5)]},
        {"layers": [BatchNorm()]},
        {"layers": [Conv1D(3, 5)], "augment": "shift", "scale": True},
    ],
)
def test_layers_that_need_dense_rows_get_them_a_batch_at_a_time(settings, engine, rng):
    X, y = wide_rows(4000, 600, rng), rng.integers(3, size=4000)
    model = NetClassifier(max_iter=1, precision="float64", random_state=0, **settings, **engine)
    expected = model.fit(X.toarray(), y).predict_proba(X.toarray())
    np.testing.assert_allclose(model.fit(X, y).predict_proba(X), expected, atol=1e-6)
    if engine["backend"] == "native":
        assert largest_allocation(lambda: model.fit(X, y).predict(X)) < 4000 * 600 * 8 / 2


def test_lazy_sgd_takes_a_batch_of_empty_rows(monkeypatch):
    X, y = sparse.csr_array(([1.0], ([5], [7])), shape=(6, 50)), np.arange(6.0)
    model = MLPRegressor(solver="sgd", batch_size=2, shuffle=False, max_iter=2, random_state=0)
    expected = model.fit(X, y).network_.theta
    monkeypatch.setattr(stochastic, "pays_to_be_lazy", lambda course: True)
    assert_close(model.fit(X, y).network_.theta, expected)
