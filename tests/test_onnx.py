"""Exported models in ONNX Runtime."""

import numpy as np
import onnx
import pandas as pd
import pytest

from brisknet import (
    MLPClassifier,
    MLPRegressor,
    NetClassifier,
    NetRegressor,
    TabularClassifier,
    TabularRegressor,
)
from brisknet.formulas.activations import HIDDEN_ACTIVATIONS
from brisknet.layers import Conv2D, Dense
from helpers import blobs, line, shop
from random_networks import random_network

onnxruntime = pytest.importorskip("onnxruntime")


def feed(session, X):
    def values(each):
        if each.name == "X":
            return X.astype(np.float32 if each.type == "tensor(float)" else np.float64)
        column = X[each.name]
        if each.type == "tensor(string)":
            return column.fillna("").astype(str).to_numpy(object)[:, None]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        return column.to_numpy(float)[:, None]

    return {each.name: values(each) for each in session.get_inputs()}


@pytest.fixture
def assert_exports(tmp_path):
    def check(model, X):
        model.to_onnx(tmp_path / "model.onnx")
        onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        names = [each.name for each in session.get_outputs()]
        found, expected = (
            dict(zip(names, session.run(None, feed(session, X)), strict=True)),
            model.predict(X),
        )
        assert found["prediction"].shape == expected.shape
        if hasattr(model, "classes_"):
            np.testing.assert_allclose(found["probabilities"], model.predict_proba(X), atol=1e-4)
            assert found["prediction"].tolist() == expected.tolist()
        else:
            np.testing.assert_allclose(
                found["prediction"], expected, rtol=0, atol=1e-3 * expected.std()
            )

    return check


@pytest.mark.parametrize("activation", HIDDEN_ACTIVATIONS)
@pytest.mark.parametrize(
    "labels",
    [
        np.array(["a", "é", "c"]),
        np.array([True, False, True]),
        np.array([3, 7, 9]),
        np.eye(3, dtype=int),
    ],
)
def test_classifiers(activation, labels, assert_exports):
    X, y = blobs()
    X = 100 * X + 30
    assert_exports(
        MLPClassifier(activation=activation, dropout=0.1, max_iter=20, random_state=0).fit(
            X, labels[y]
        ),
        X,
    )


@pytest.mark.parametrize("offset", [0, 1e9])
def test_regressors(offset, assert_exports):
    X, y = line()
    X = X + offset
    for model, target in (
        (MLPRegressor(activation="gelu"), 1000 * y),
        (MLPRegressor("poisson"), np.exp(np.c_[y, -y])),
        (NetRegressor([Dense(5)], output_activation="logistic"), y > 0),
    ):
        assert_exports(model.set_params(max_iter=20, random_state=0).fit(X, target), X)


@pytest.mark.parametrize("seed", range(400, 440))
def test_random_convolutional_networks(seed, assert_exports):
    layers, X, y = random_network(seed)
    X = 50 * (np.moveaxis(X, -1, 1) if seed % 2 else X) + 7
    model = NetRegressor(
        [*layers, Dense(6, "tanh")],
        max_iter=2,
        grid_rank=X.ndim - 2,
        channels_first=bool(seed % 2),
        random_state=0,
    )
    assert_exports(model.fit(X, np.c_[y, y * y]), X)


def test_flat_and_one_channel_images(assert_exports, rng):
    X, y = rng.integers(256, size=(30, 9, 8), dtype=np.uint8), np.arange(30) % 3
    assert_exports(NetClassifier(max_iter=3, random_state=0).fit(X, y), X)
    flat = X.reshape(30, -1)
    assert_exports(
        NetClassifier([Conv2D(3, 2)], input_shape=(9, 8), max_iter=3, random_state=0).fit(flat, y),
        flat,
    )


def test_tables_with_unseen_and_missing_values(assert_exports):
    (X, y), (X_new, _) = shop(300), shop(100, seed=1)
    X.loc[::9, "city"] = None
    X_new.loc[::5, "city"], X_new.loc[::7, "city"], X_new.loc[::11, "day"] = "Atlantis", None, None
    X_new.loc[3, "income"], X_new["day"] = np.inf, X_new.day + pd.Timedelta(days=300)
    for estimator, target in (
        (TabularRegressor, y),
        (TabularClassifier, np.array(["low", "mid", "high"])[np.digitize(y, [1e4, 1.2e4])]),
        (TabularClassifier, np.c_[y > 1e4, y > 1.2e4].astype(int)),
    ):
        model = estimator(n_members=3, random_state=0).fit(
            X, target, callback=lambda model: model.n_iter_ == 8
        )
        assert_exports(model, X_new)
