"""Checks that run under mpiexec. `test_mpi.py` starts them, each by its name."""

import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import log_loss

import brisknet
from brisknet import MLPClassifier, MLPRegressor, NetClassifier
from brisknet.backends import torch_obstacle
from brisknet.layers import BatchNorm, Conv2D, Dense, Dropout, MaxPool
from brisknet.training.data_parallel import DataParallelStepper
from helpers import blobs, line

WORLD = MPI.COMM_WORLD
RANK, COUNT = WORLD.rank, WORLD.size


def ours(values):
    """Uneven shards. The first is so small that many batches have none of its rows."""
    cuts = np.linspace(4, values.shape[0], COUNT).astype(int)
    return values[slice(*[0, *cuts][RANK : RANK + 2])]


def assert_same_as_alone(model, X, y, **arrays):
    together = clone(model).set_params(comm=WORLD)
    together.fit(ours(X), ours(y), **{name: ours(each) for name, each in arrays.items()})
    alone = model.fit(X, y, **arrays)
    state = together.network_._model.state
    for theirs in WORLD.allgather(state):
        np.testing.assert_array_equal(theirs, state)
    np.testing.assert_allclose(state, alone.network_._model.state, rtol=1e-6, atol=1e-9)
    for name in alone.history_.keys() - {"seconds"}:
        np.testing.assert_allclose(together.history_[name], alone.history_[name], rtol=1e-7)
    return together


def pictures():
    random = np.random.default_rng(0)
    X, y = random.integers(256, size=(90, 14, 14), dtype=np.uint8), random.integers(3, size=90)
    layers = [Conv2D(5, 3), BatchNorm(), MaxPool(2), Dropout(0.2), Dense(7), BatchNorm()]
    model = NetClassifier(
        layers, solver="sgd", max_iter=3, batch_size=16, augment=["shift", "flip"],
        precision="float64", random_state=0,
    )  # fmt: skip
    return model, X, y


def classes_that_shards_lack():
    X, y = blobs(4)
    by_class = np.argsort(y)
    X, y = 1000 * X[by_class], np.array(["a", "bb", "ccc", "d"])[y[by_class]]
    model = MLPClassifier(
        max_iter=60, dropout=0.1, class_weight="balanced", batch_size=50, random_state=0
    )
    model.set_params(early_stopping=True, n_iter_no_change=2)
    weights, groups = np.linspace(0, 1, len(y)), np.arange(len(y)) % 20
    fitted = assert_same_as_alone(model, X, y, sample_weight=weights, groups=groups)
    assert fitted.n_iter_ < 60
    assert fitted.classes_.tolist() == ["a", "bb", "ccc", "d"]


def validation_and_scorers():
    def on_an_array(model, X, y):
        return -log_loss(y, model.predict_proba(np.asarray(X)))

    X, y = blobs(2)
    for scoring in ("roc_auc", on_an_array):
        model = MLPClassifier(max_iter=4, early_stopping=True, scoring=scoring, random_state=0)
        assert_same_as_alone(model, X, y)
        assert_same_as_alone(model, X[:200], y[:200], X_val=X[200:], y_val=y[200:])


def every_solver_and_sparse_rows():
    X, y = line()
    for solver in ("adam", "sgd", "lbfgs"):
        model = MLPRegressor(solver=solver, max_iter=5, batch_size=30, alpha=0.1, random_state=0)
        assert_same_as_alone(model, X, 1e4 * np.c_[y, y * y])
    assert_same_as_alone(model.set_params(solver="adam"), sparse.csr_array(X * (X > 0)), y)


def batch_statistics_on_each_back_end():
    model, X, y = pictures()
    for backend in ("native", "numpy", *["torch"] * (not torch_obstacle("cpu"))):
        assert_same_as_alone(model.set_params(backend=backend), X, y)
    assert_same_as_alone(model.set_params(backend="native", n_threads=2, batch_size=90), X, y)


def unshuffled_rows_are_dealt_in_turn():
    X, y = blobs()
    model = MLPClassifier(max_iter=2, batch_size=24, shuffle=False, random_state=0)
    together = clone(model).set_params(comm=WORLD).fit(X[RANK::COUNT], y[RANK::COUNT])
    np.testing.assert_allclose(together.coefs_[0], model.fit(X, y).coefs_[0], atol=1e-10)


def one_reduction_per_step():
    sizes = []

    class Counting:
        def __getattr__(self, name):
            return getattr(WORLD, name)

        def Allreduce(self, sent, received):
            sizes.append(len(sent))
            WORLD.Allreduce(sent, received)

    X, y = blobs()
    model = MLPClassifier(max_iter=3, batch_size=100, comm=Counting()).fit(ours(X), ours(y))
    assert sizes == [model.network_.theta.size + 1] * 9


def no_seed_streams_and_callbacks():
    X, y = map(ours, blobs())
    model = clone(MLPClassifier(comm=WORLD.Dup()))

    def meddle(model):
        np.random.seed(RANK)
        return model.n_iter_ == 3

    assert model.fit(X, y, callback=meddle if RANK == 1 else None).n_iter_ == 3
    model.partial_fit(X, y)
    assert len({each.tobytes() for each in WORLD.allgather(model.network_.theta)}) == 1
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        for copy in (brisknet.load(Path(folder, "model")), pickle.loads(pickle.dumps(model))):
            assert copy.comm is None
            np.testing.assert_array_equal(copy.predict(X), model.predict(X))


def checkpoints():
    model, X, y = pictures()
    model.set_params(comm=WORLD, max_iter=5)
    expected, epochs = model.fit(ours(X), ours(y)).network_.theta, []
    with tempfile.TemporaryDirectory() as folder:
        model.set_params(checkpoint=WORLD.bcast(folder))
        model.fit(ours(X), ours(y), callback=lambda model: model.n_iter_ == 3)
        model.fit(ours(X), ours(y), callback=lambda model: epochs.append(model.n_iter_))
    assert epochs == [3, 4, 5]
    np.testing.assert_array_equal(model.network_.theta, expected)


def bad_input_on_one_rank():
    X, y = map(ours, blobs())
    for message, settings, arguments in [
        ("NaN", {}, (X * np.nan, y)),
        ("inconsistent numbers", {}, (X, y[1:])),
        ("0 sample", {}, (X[:0], y[:0])),
        ("disagree on the shape", {}, (X[:, 1:], y)),
        ("disagree on the type", {}, (X.astype("f4"), y)),
        ("disagree on y", {}, (X, y.astype(str))),
        ("disagree on sample_weight", {}, (X, y, np.ones(len(y)))),
        ("disagree on max_iter", {"max_iter": 3}, (X, y)),
        ("'alpha' parameter", {"alpha": -1}, (X, y)),
    ]:
        model = MLPClassifier(comm=WORLD, **(settings if RANK == 1 else {}))
        with pytest.raises(ValueError, match=message):
            model.fit(*(arguments if RANK == 1 else (X, y)))
        assert not hasattr(model, "classes_")


def exceptions_at_any_point_on_one_rank():
    model, X, y = pictures()
    model.set_params(comm=WORLD, early_stopping=True)
    places = [
        (DataParallelStepper, "_add_up", 7),
        (DataParallelStepper, "_find_gradient", 2),
        (DataParallelStepper, "run", 1),
        (NetClassifier, "_start", 0),
        (NetClassifier, "_publish", 1),
    ]
    for owner, name, n_calls_before in places:
        original, calls = getattr(owner, name), []

        def failing(*arguments, original=original, calls=calls, n=n_calls_before):
            calls.append(None)
            if len(calls) == n + 1 and RANK == 1:
                raise KeyboardInterrupt("pressed")
            return original(*arguments)

        expected = (
            (KeyboardInterrupt, "pressed")
            if RANK == 1
            else (ValueError, "Rank 1 failed with KeyboardInterrupt: pressed")
        )
        with pytest.MonkeyPatch.context() as patch, pytest.raises(expected[0], match=expected[1]):
            patch.setattr(owner, name, failing)
            model.fit(ours(X), ours(y))
    with pytest.raises(ValueError, match="diverged"):
        MLPRegressor(solver="sgd", learning_rate_init=1e6, comm=WORLD).fit(*map(ours, line()))


def an_uncaught_error():
    X, y = map(ours, blobs())
    MLPClassifier(comm=WORLD).fit(X, y, callback=lambda model: 1 / (RANK - 1))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:]:
        globals()[name]()
        if RANK == 0:
            print("passed", name, flush=True)
