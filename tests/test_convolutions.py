"""Convolutional networks against NumPy, PyTorch and finite differences."""

import numpy as np
import pytest

from brisknet import Network
from brisknet.architecture import architecture_of
from brisknet.backends.native.kernels.winograd import TILINGS
from brisknet.backends.native.planning import convolution, winograd
from brisknet.backends.native.planning.direct import Direct
from brisknet.layers import (
    Activation,
    AvgPool,
    BatchNorm,
    Conv1D,
    Conv2D,
    Conv3D,
    Dense,
    GlobalAvgPool,
    MaxPool,
    Residual,
)
from brisknet.layers.convolution import CONVOLUTIONS
from helpers import assert_backends_agree, assert_close
from random_networks import random_network


@pytest.mark.parametrize("seed", range(60))
def test_random_networks_agree_with_numpy(seed, engine, dtype):
    layers, X, y = random_network(seed, smooth=dtype == np.float32)
    assert_backends_agree(layers, X, y, 3, dtype, engine, training=seed % 4 > 0)


@pytest.mark.parametrize("seed", range(60, 72))
def test_random_networks_agree_with_finite_differences(seed):
    layers, X, y = random_network(seed)
    network = Network(layers, X.shape[1:], 3, random_state=0)
    assert network.check_gradient(X[:3], y[:3], training=seed % 2 == 0) < 1e-4


def assert_agrees_with_pytorch(layers, X, y, backend, prepare=lambda network: None):
    torch = pytest.importorskip("torch")
    import torch_network

    ours = Network(layers, X.shape[1:], 3, random_state=0, backend=backend)
    ours.theta += 0.1 * np.random.default_rng(0).normal(size=ours.theta.size)
    prepare(ours)
    theirs = torch_network.build(layers, X.shape[1:], 3).double()

    def as_ours(tensor):
        """PyTorch puts (outputs, inputs) first, where we put (inputs, outputs) last."""
        return tensor.permute(*range(2, tensor.ndim), 1, 0) if tensor.ndim > 1 else tensor

    arrays = [array for pair in zip(ours.weights, ours.biases, strict=True) for array in pair]
    for parameter, array in zip(theirs.parameters(), arrays, strict=True):
        as_ours(parameter.data)[:] = torch.from_numpy(array)
    inputs = torch.from_numpy(X).movedim(-1, 1)
    cost = torch.nn.functional.cross_entropy(theirs(inputs), torch.from_numpy(y))
    cost.backward()
    found_cost, found_gradient = ours.loss_and_gradient(X, y, training=True)
    assert_close(found_cost, cost.item())
    assert_close(
        found_gradient,
        np.concatenate([as_ours(p.grad).numpy().ravel() for p in theirs.parameters()]),
    )
    # After a training step, so that the running statistics are compared too.
    assert_close(ours.forward(X), theirs.eval()(inputs).detach().numpy())


@pytest.mark.parametrize("seed", range(100, 145))
def test_random_networks_agree_with_pytorch(seed, backend):
    assert_agrees_with_pytorch(*random_network(seed, dropout=False), backend)


@pytest.mark.parametrize("pool", [MaxPool(2), MaxPool(3, 2, "same"), MaxPool((2, 3), 1, 1)])
def test_ties_in_max_pooling_go_to_the_first_cell(pool, backend, rng):
    def make_ties(network):
        network.weights[0], network.biases[0] = rng.integers(-1, 2, network.weights[0].shape), 0

    X = rng.integers(2, size=(6, 9, 8, 2)).astype(float)
    assert_agrees_with_pytorch([Conv2D(5, 2), pool], X, rng.integers(3, size=6), backend, make_ties)


@pytest.fixture
def only_method(monkeypatch):
    """Force the planner's hand. Plans are kept by architecture, so those are forgotten too."""

    def force(choose):
        monkeypatch.setattr(convolution, "_methods", lambda *problem: [choose(*problem)])

    architecture_of.cache_clear()
    yield force
    architecture_of.cache_clear()


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize(
    ("shape", "padding"),
    [
        ((301, 19), "same"),
        ((9, 7), 9),
        ((45, 30, 16), "valid"),
        ((6, 7, 32), "same"),
        ((7, 8, 7, 3), 1),
    ],
)
def test_each_winograd_tiling(tiling, shape, padding, only_method, monkeypatch, target, rng):
    monkeypatch.setattr(winograd, "BAND_BYTES", 1)
    tilings = (tiling, *TILINGS[2 : 1 + len(shape) - 1][::-1], TILINGS[1])[: len(shape) - 1]
    only_method(
        lambda graph, window, filters: winograd.Winograd(
            graph, window, filters, tilings if window.n_taps > 1 else (TILINGS[0],) * len(tilings)
        )
    )
    kind, sizes = CONVOLUTIONS[len(tilings)], [each.taps for each in tilings]
    layers = [
        kind(shape[-1], 1, activation="tanh"),
        kind(21, sizes, padding=padding),
        GlobalAvgPool(),
    ]
    X = rng.normal(size=(27, *np.maximum(shape[:-1], sizes), shape[-1]))
    assert_backends_agree(layers, X, rng.integers(3, size=27), 3, np.dtype("f8"))


@pytest.mark.parametrize("n_merged", [2, 3, 5, 6])
@pytest.mark.parametrize("geometry", [{}, {"stride": 2}, {"dilation": (2, 3)}])
def test_merged_positions(n_merged, geometry, only_method, monkeypatch, target, rng):
    monkeypatch.setattr(Direct, "choices", lambda *problem: [Direct(*problem, n_merged)])
    only_method(lambda *problem: Direct(*problem, n_merged))
    layers = [Conv2D(3, 5, padding="same"), Conv2D(6, (2, 3), padding="same", **geometry)]
    assert_backends_agree(
        layers, rng.normal(size=(21, 5, 24, 1)), rng.integers(3, size=21), 3, np.dtype("f8")
    )


def test_batch_statistics_survive_a_large_offset_in_float32(rng):
    X, y = (1000 + rng.normal(size=(50, 40, 3))).astype("f4"), rng.integers(3, size=50)
    costs = [
        Network(
            [BatchNorm(), Conv1D(4, 3)], (40, 3), 3, precision=precision, random_state=0
        ).loss_and_gradient(X, y, True)[0]
        for precision in ("float32", "float64")
    ]
    assert costs[0] == pytest.approx(costs[1], rel=1e-4)


@pytest.mark.parametrize(
    ("layers", "input_shape", "shapes"),
    [
        ([Conv2D(4, 3), MaxPool(2), Dense(5)], (9, 8), [(7, 6, 4), (3, 3, 4), (5,)]),
        ([MaxPool(2), Conv2D(4, 2, stride=2, padding="same")], (10, 6), [(5, 3, 1), (3, 2, 4)]),
        ([AvgPool(2), Conv1D(4, 3, dilation=2)], (20, 6), [(10, 6), (6, 4)]),
        ([Conv1D(2, 4, padding=3), GlobalAvgPool()], 7, [(10, 2), (2,)]),
        ([BatchNorm(), Conv3D(2, (1, 2, 3))], (4, 4, 4), [(4, 4, 4, 1), (4, 3, 2, 2)]),
        ([Residual([Conv2D(1, 3, padding="same")]), Activation("tanh")], (5, 5), [(5, 5, 1)] * 2),
    ],
)
def test_shapes(layers, input_shape, shapes):
    network = Network(layers, input_shape, 2)
    found = network.activations(np.zeros((3, *network.input_shape)))
    assert [each.shape[1:] for each in found] == [*shapes, (2,)]


@pytest.mark.parametrize(
    ("layers", "input_shape", "message"),
    [
        (
            [Conv2D(8, 5), MaxPool(2), Conv2D(8, 5)],
            (12, 12),
            r"Layer 3, Conv2D\(8, 5\), .* 4 x 4 x 8: .* spans 5 x 5",
        ),
        ([Conv2D(8, 3), MaxPool(2)], (3, 32, 32), r"Layer 2, MaxPool.*channels_first=True"),
        ([Conv2D(8, 3)], 784, "needs a 2-D grid"),
        ([Conv2D(8, (3, 3, 3))], (9, 9), "3 sizes"),
        ([MaxPool(2, padding=2)], (9, 9), "padding must be less"),
        ([Residual([Conv1D(4, 3)])], (9, 4), "give 7 x 4"),
        ([Residual([Conv1D(4, 11)])], (9, 4), r"Layer 1, Residual.*layer 1, Conv1D"),
    ],
)
def test_a_stack_that_cannot_fit_is_explained(layers, input_shape, message):
    with pytest.raises(ValueError, match=message):
        Network(layers, input_shape, 2)
