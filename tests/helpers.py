"""Data and comparisons that several test files share."""

import ctypes
import gzip
import json
import mmap
import sys

import numpy as np
import pandas as pd
from click.testing import CliRunner
from sklearn.datasets import make_classification

from brisknet import Network
from brisknet.cli import main


def blobs(n_classes=3, n_rows=240, n_features=8, seed=0):
    return make_classification(
        n_rows, n_features, n_informative=5, n_classes=n_classes, n_clusters_per_class=1,
        class_sep=1.5, random_state=seed,
    )  # fmt: skip


def line(n_rows=200, noise=0.0, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, X @ [1.0, 2.0, 3.0, 4.0] / 5 + noise * random.normal(size=n_rows)


def assert_close(found, expected, dtype=np.float64):
    """Equal to rounding, relative to the largest value."""
    tolerance = 1e-11 if dtype == np.float64 else 2e-4
    assert np.isfinite(found).all()
    np.testing.assert_allclose(
        found, expected, rtol=0, atol=tolerance * np.abs(expected).max() + 1e-30
    )


def assert_backends_agree(layers, X, y, n_outputs, dtype, engine=(), training=True, **settings):
    """An engine's outputs and gradient against NumPy's, which are always in float64."""
    native, reference = (
        Network(layers, X.shape[1:], n_outputs, random_state=0, **settings, **choice)
        for choice in (
            {"precision": dtype.name, "backend": "native", **dict(engine)},
            {"backend": "numpy"},
        )
    )
    reference.theta = native.theta
    for found, expected in zip(native.activations(X), reference.activations(X), strict=True):
        assert_close(found, expected, dtype)
    cost, gradient = native.loss_and_gradient(X, y, training)
    expected_cost, expected_gradient = reference.loss_and_gradient(X, y, training)
    assert_close(cost, expected_cost, dtype)
    assert_close(gradient, expected_gradient, dtype)


def idx_bytes(array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    return header + array.astype(np.uint8).tobytes()


def write_idx_pair(folder, name, X, y, suffix=""):
    for role, array in (("images-idx3", X), ("labels-idx1", y)):
        content = gzip.compress(idx_bytes(array)) if suffix else idx_bytes(array)
        (folder / f"{name}-{role}-ubyte{suffix}").write_bytes(content)


def shop(n_rows, seed=0):
    """A frame with a column of each kind, and a target that depends on four of them."""
    random = np.random.default_rng(seed)
    cities, income = random.integers(5, size=n_rows), np.exp(random.normal(8, 1.5, n_rows)).round(2)
    X = pd.DataFrame(
        {
            "order_id": 70_000 + 13 * np.arange(n_rows),
            "code": [f"A{seed}-{row}" for row in range(n_rows)],
            "comment": [f"left at door number {row}" for row in range(n_rows)],
            "currency": "EUR",
            "income": np.where(random.random(n_rows) < 0.03, np.nan, income),
            "city": np.array(["Zürich", "Oslo", "Bonn", "Graz", "São Paulo"])[cities],
            "member": random.random(n_rows) < 0.5,
            "day": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(random.integers(700, size=n_rows), "D"),
        }
    )
    y = np.log(income) + cities % 3 + 2 * X.member + 3 * (X.day.dt.day_of_week >= 5)
    return X, (1000 * y).to_numpy().round(1)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def run_json(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def held_out_rows(model, y, **arguments):
    seen = []
    model.set_params(early_stopping=True, max_iter=1, scoring=lambda _, X, y: seen.append(X) or 0.0)
    model.fit(np.arange(len(y))[:, None], y, **arguments)
    return seen[0].ravel()


def before_a_guard_page(array):
    """A copy whose next byte cannot be touched."""
    if sys.platform == "win32":
        return array
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert (
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0)
        == 0
    )
    copy = memory[size - array.nbytes : size].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy
