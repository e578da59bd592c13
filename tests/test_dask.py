"""Sweeps, grid searches and ensemble members on a real cluster of local processes."""

import os

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import brisknet
from helpers import blobs, shop

distributed = pytest.importorskip("distributed")
# The cluster's own sockets and threads are closed lazily.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as cluster,
        distributed.Client(cluster) as found,
    ):
        yield found


@pytest.fixture
def elsewhere():
    """A scorer that gives the usual score, but only outside this process."""
    here = os.getpid()

    def score(model, X, y):
        assert os.getpid() != here
        return model.score(X, y)

    return score


def test_a_sweep(client, elsewhere):
    model, grid = brisknet.MLPClassifier(max_iter=5, random_state=0), ([0, 1], [4, 8])
    with joblib.parallel_config("dask"):
        found = brisknet.sweep(model, *blobs(), *grid, scoring=elsewhere)
    expected = brisknet.sweep(model, *blobs(), *grid)
    pd.testing.assert_frame_equal(*(each.drop(columns="seconds") for each in (found, expected)))


def test_a_grid_search(client, elsewhere):
    model, grid = brisknet.MLPClassifier(max_iter=5, random_state=0), {"dropout": [0, 0.5]}
    with joblib.parallel_config("dask"):
        found = GridSearchCV(model, grid, scoring=elsewhere, n_jobs=-1).fit(*blobs())
    expected = GridSearchCV(model, grid).fit(*blobs())
    np.testing.assert_array_equal(
        *(each.cv_results_["mean_test_score"] for each in (found, expected))
    )


@pytest.mark.parametrize("is_watched", [False, True])
def test_ensemble_members(is_watched, client, elsewhere):
    (X, y), epochs = shop(150), []

    def watch(model):
        epochs.append(model.n_iter_)
        return model.n_iter_ == 4

    callback = watch if is_watched else None
    with joblib.parallel_config("dask"):
        found = brisknet.TabularRegressor(n_members=2, scoring=elsewhere, random_state=0)
        found.fit(X, y, callback=callback)
    assert epochs == [1, 2, 3, 4] * is_watched
    expected = brisknet.TabularRegressor(n_members=2, scoring="r2", random_state=0)
    np.testing.assert_array_equal(
        found.predict(X), expected.fit(X, y, callback=callback).predict(X)
    )
    assert found.history_["loss"] == expected.history_["loss"]
