"""The native and PyTorch back ends against the NumPy one."""

import os

import numpy as np
import pytest
from scipy import sparse

from brisknet import MLPClassifier, MLPRegressor, NetClassifier, Network
from brisknet.backends.native.codegen.targets import TARGETS, runnable_targets, with_bfloat16
from brisknet.backends.rows import Labels, Rows
from brisknet.formulas.activations import HIDDEN_ACTIVATIONS
from brisknet.layers import Activation, BatchNorm, Dense, Dropout, Residual
from helpers import assert_backends_agree, assert_close, blobs


def log_uniform(random, low, high):
    return int(np.exp(random.uniform(np.log(low), np.log(high + 1))))


@pytest.mark.parametrize("seed", range(30))
def test_random_dense_networks(seed, engine, dtype):
    random = np.random.default_rng(seed)
    layers = []
    for _ in range(random.integers(0, 4)):
        layers.append(Dense(log_uniform(random, 1, 400), random.choice(HIDDEN_ACTIVATIONS)))
        layers += [[], [], [Dropout(0.3)], [Activation("tanh")]][random.integers(4)]
    n_rows, n_inputs, n_outputs = (log_uniform(random, 1, most) for most in (700, 700, 40))
    X = random.normal(size=(n_rows, n_inputs))
    settings, y = [
        ({}, random.integers(max(n_outputs, 2), size=n_rows)),
        ({"output_activation": "logistic"}, random.integers(2, size=(n_rows, n_outputs))),
        ({"loss": "squared_error"}, random.normal(size=(n_rows, n_outputs))),
        (
            {"loss": "squared_error", "output_activation": "logistic"},
            random.random((n_rows, n_outputs)),
        ),
        ({"loss": "poisson"}, random.poisson(2, size=(n_rows, n_outputs))),
    ][seed % 5]
    assert_backends_agree(
        layers, X, y, n_outputs, dtype, engine, training=seed % 2 == 0, **settings
    )


# One of each way of sharing a layer between threads: partial sums, whole batch, and in place.
SHAPES = [(20, (40,), 200), (90, (200, 150), 150), (500, (300, 260), 24)]
THIN_CHUNKS = (20, (30, 405), 165)


@pytest.mark.parametrize(("n_features", "hidden", "batch"), [*SHAPES, THIN_CHUNKS])
@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "adam", "dropout": 0.2, "alpha": 0.1},
        {"solver": "sgd", "learning_rate": "invscaling", "class_weight": "balanced"},
        {"solver": "sgd", "nesterovs_momentum": False, "scale": True, "activation": "gelu"},
    ],
)
def test_training_agrees_and_threads_change_no_bit(n_features, hidden, batch, settings, engine):
    X, y = blobs(4, 3 * batch + 7, n_features)
    reference, one, *others = (
        MLPClassifier(
            hidden, batch_size=batch, max_iter=4, random_state=0, **settings, **choice
        ).fit(X, y)
        for choice in (
            {"backend": "numpy"},
            {"n_threads": 1, **engine},
            *({"n_threads": n} for n in (2, 5) if engine["backend"] == "native"),
        )
    )
    np.testing.assert_allclose(one.loss_curve_, reference.loss_curve_, rtol=1e-9)
    np.testing.assert_allclose(one.network_.theta, reference.network_.theta, atol=1e-9)
    for other in others:
        assert other.loss_curve_ == one.loss_curve_
        np.testing.assert_array_equal(other.network_.theta, one.network_.theta)


@pytest.mark.parametrize("activation", ["identity", "relu"])
@pytest.mark.parametrize("n_threads", [1, 2, 5])
def test_wide_layers_with_no_pass_between_them_wait_for_each_other(activation, n_threads, target):
    X, y = blobs(3, 60, 300)
    native, reference = (
        MLPClassifier(
            (300, 300, 300), activation, batch_size=20, max_iter=2, random_state=0, **choice
        ).fit(X, y)
        for choice in ({"n_threads": n_threads}, {"backend": "numpy"})
    )
    np.testing.assert_allclose(native.network_.theta, reference.network_.theta, atol=1e-9)
    assert_close(native.transform(X[:20]), reference.transform(X[:20]))


def wide_stack(random, width, is_residual=False):
    """Layers wide enough to be shared by their weights, with or without a pass between them."""

    def dense(units):
        return Dense(units, random.choice(["identity", "relu", "relu", "silu"]))

    layers, last = [], width
    for _ in range(random.integers(0 if is_residual else 2, 2 if is_residual else 6)):
        kind = random.integers(7 if is_residual else 9)
        if kind < 4:
            last = int(random.choice([4, 70, 130, 270, 300])) + int(random.integers(20))
            layers.append(dense(last))
        elif kind < 7:
            layers.append([Dropout(0.2), BatchNorm(), Activation("relu")][kind - 4])
        else:
            layers.append(Residual(wide_stack(random, last, is_residual=True)))
    return [*layers, dense(width)] if is_residual else layers


@pytest.mark.parametrize("seed", range(int(os.environ.get("BRISKNET_CASES", 24))))
def test_random_wide_stacks_agree_on_any_threads(seed, target):
    random = np.random.default_rng(seed)
    width, batch = log_uniform(random, 40, 600), log_uniform(random, 8, 150)
    layers, n_rows = wide_stack(random, width), 2 * batch + 7
    X = random.normal(size=(n_rows, width)) * (random.random(width) < random.choice([0.3, 1]))
    y, X = random.integers(3, size=n_rows), sparse.csr_array(X) if seed % 5 == 0 else X
    settings = {"solver": "sgd", "learning_rate_init": 1e-4, "scale": False, "precision": "float64"}
    reference, one, *others = (
        NetClassifier(layers, batch_size=batch, max_iter=1, random_state=0, **settings, **choice)
        .fit(X, y)
        .network_
        for choice in ({"backend": "numpy"}, *({"n_threads": n} for n in (1, 2, 7)))
    )
    assert_close(one.theta, reference.theta)
    for other in others:
        np.testing.assert_array_equal(other.theta, one.theta)
        for rows, pre in ((X[:20], False), (X[:20], True), (X, False)):
            found, expected = (np.hstack(net.activations(rows, pre)) for net in (other, reference))
            assert_close(found, expected)


def test_a_long_fit_gives_the_same_bits_while_it_tries_threads_on_and_off():
    X, y = blobs(4, 20_000, 30)
    one, two = (
        MLPClassifier(max_iter=15, dropout=0.1, random_state=0, n_threads=n).fit(X.astype("f4"), y)
        for n in (1, 2)
    )
    assert one.loss_curve_ == two.loss_curve_
    np.testing.assert_array_equal(one.network_.theta, two.network_.theta)


@pytest.mark.parametrize(
    "loss", ["squared_error", "poisson", "absolute_error", "huber", "quantile"]
)
def test_regression_losses_agree(loss, engine, rng):
    X, y, weights = rng.normal(size=(90, 5)), 30 * rng.random((90, 19)), rng.random(90)
    native, reference = (
        MLPRegressor(loss, quantile=0.8, max_iter=3, batch_size=32, random_state=0, **choice)
        .fit(X, y * np.arange(1, 20) / 10, weights)
        for choice in (engine, {"backend": "numpy"})
    )  # fmt: skip
    assert_close(native.loss_curve_, reference.loss_curve_)
    assert_close(native.predict(X), reference.predict(X))


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("hidden", [(), (37,)])
def test_sparse_input_gives_what_dense_input_does(container, hidden, backend, target, rng):
    X = rng.normal(size=(130, 3000)) * (rng.random((130, 3000)) < 0.02)
    X[5] = 0
    y = rng.integers(3, size=130)
    dense, thin = (
        MLPClassifier(hidden, max_iter=3, batch_size=50, random_state=0, backend=backend).fit(
            data, y
        )
        for data in (X, container(X))
    )
    np.testing.assert_allclose(thin.network_.theta, dense.network_.theta, atol=1e-9)
    assert_close(dense.predict_proba(container(X)), dense.predict_proba(X))
    assert_close(dense.transform(container(X)), dense.transform(X))


def unaligned(X):
    moved = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[:] = X
    return moved


def read_only(X):
    return np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        unaligned,
        read_only,
        lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        *(
            lambda X, kind=kind: X.astype(kind)
            for kind in (">f8", "f2", "f4", "u1", "i8", bool, object)
        ),
    ],
)
def test_any_layout_or_type_of_array_gives_the_same_model(form, engine, rng):
    X, y = rng.integers(2, size=(300, 21)).astype(float), rng.integers(3, size=300)
    plain, other = (
        MLPClassifier(9, max_iter=2, precision="float64", random_state=0, **engine).fit(data, y)
        for data in (X, form(X))
    )
    np.testing.assert_array_equal(other.predict_proba(form(X)), plain.predict_proba(X))


def test_many_rows_are_predicted_as_few_are(target, rng):
    network, X = Network([Dense(150)], 40, 5, n_threads=3), rng.normal(size=(9001, 40))
    together = network.forward(X)
    for rows in (slice(0, 1), slice(4000, 4007), slice(8990, None)):
        np.testing.assert_array_equal(network.forward(X[rows]), together[rows])


def test_malformed_arrays_never_reach_a_kernel():
    broken = sparse.csr_array(np.eye(4))
    broken.indices[2] = 10**6
    with pytest.raises(ValueError, match="indices"):
        Rows(broken)
    with pytest.raises(ValueError, match="indices"):
        MLPRegressor().fit(broken, np.arange(4.0))
    with pytest.raises(ValueError, match="from 0 to 2"):
        Labels(np.array([0, 3]), 3)


@pytest.mark.skipif(not with_bfloat16(TARGETS["avx512"]), reason="needs AVX512-BF16")
@pytest.mark.parametrize(("n_features", "hidden", "batch"), [*SHAPES, (33, (70, 33), 301)])
def test_bfloat16_is_close_to_float32_and_threads_change_no_bit(n_features, hidden, batch):
    X, y = blobs(4, 3 * batch + 7, n_features)
    exact, one, three = (
        MLPClassifier(
            hidden, solver="sgd", batch_size=batch, max_iter=2, random_state=0, **choice
        ).fit(X, y)
        for choice in (
            {"precision": "float32"},
            *({"precision": "bfloat16", "n_threads": n} for n in (1, 3)),
        )
    )
    assert one.coefs_[0].dtype == np.float32
    error = one._training.moments - exact._training.moments
    assert 1e-4 < np.linalg.norm(error) / np.linalg.norm(exact._training.moments) < 0.1
    np.testing.assert_array_equal(one.network_.theta, three.network_.theta)


def test_without_its_instructions_bfloat16_is_float32_and_says_so(monkeypatch):
    monkeypatch.setenv("BRISKNET_TARGET", runnable_targets()[-1].name)
    X, y = blobs(n_features=40)
    with pytest.warns(UserWarning, match="computes in float32"):
        found = MLPClassifier(max_iter=2, precision="bfloat16", random_state=0).fit(X, y)
    expected = MLPClassifier(max_iter=2, precision="float32", random_state=0).fit(X, y)
    np.testing.assert_array_equal(found.network_.theta, expected.network_.theta)
