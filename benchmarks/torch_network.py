"""The same stack of layers in PyTorch, for the benchmark and as a check in the tests."""

import torch
from torch import nn
from torch.nn import functional

from brisknet import layers as ours

ACTIVATIONS = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "logistic": nn.Sigmoid,
    "tanh": nn.Tanh,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}


class Function(nn.Module):
    def __init__(self, function, *inner):
        super().__init__()
        self.function, self.inner = function, nn.ModuleList(inner)

    def forward(self, x):
        return self.function(x)


def _per_axis(sizes, rank):
    return (sizes,) * rank if isinstance(sizes, int) else tuple(sizes)


def _margins(grid, size, stride, padding, dilation=1):
    """The padding before and after each axis."""
    if padding != "same":
        return [(each, each) for each in _per_axis(0 if padding == "valid" else padding, len(grid))]
    axes = zip(
        grid, *(_per_axis(each, len(grid)) for each in (size, stride, dilation)), strict=True
    )
    totals = [
        max((-(-n // step) - 1) * step + (k - 1) * gap + 1 - n, 0) for n, k, step, gap in axes
    ]
    return [(total // 2, total - total // 2) for total in totals]


def _pad(x, margins, value=0.0):
    flat = [each for pair in reversed(margins) for each in pair]
    return functional.pad(x, flat, value=value) if any(flat) else x


def _convolution(layer, channels, grid):
    margins = _margins(grid, layer.kernel_size, layer.stride, layer.padding, layer.dilation)
    kind = getattr(nn, f"Conv{len(grid)}d")
    even = [before for before, _ in margins]
    odd = [(0, after - before) for before, after in margins]
    module = kind(channels, layer.filters, layer.kernel_size, layer.stride, even, layer.dilation)
    return [Function(lambda x: _pad(x, odd)), module]


def _pooling(layer, grid):
    stride = layer.stride or layer.size
    margins = _margins(grid, layer.size, stride, layer.padding)
    if isinstance(layer, ours.MaxPool):
        largest = getattr(functional, f"max_pool{len(grid)}d")
        return lambda x: largest(_pad(x, margins, -torch.inf), layer.size, stride)

    def total(x):
        return getattr(functional, f"avg_pool{len(grid)}d")(_pad(x, margins), layer.size, stride)

    return lambda x: total(x) / total(torch.ones_like(x[:1, :1]))


def _translate(layer, shape):
    channels, *grid = shape
    match layer:
        case ours.Dense():
            flatten = [Function(lambda x: x.movedim(1, -1).flatten(1))] if grid else []
            return [*flatten, nn.Linear(shape.numel(), layer.units)]
        case ours.Conv1D() | ours.Conv2D() | ours.Conv3D():
            return _convolution(layer, channels, grid)
        case ours.MaxPool() | ours.AvgPool():
            return [Function(_pooling(layer, grid))]
        case ours.GlobalAvgPool():
            return [Function(lambda x: x.mean(tuple(range(2, x.ndim))))]
        case ours.BatchNorm():
            return [getattr(nn, f"BatchNorm{max(len(grid), 1)}d")(channels)]
        case ours.Dropout():
            return [nn.Dropout(layer.rate)]
        case ours.Residual():
            inner = _stack(layer.layers, shape)
            return [Function(lambda x: x + inner(x), inner)]
    return []


def _stack(layers, shape):
    network = nn.Sequential()
    for layer in layers:
        modules = _translate(layer, shape)
        activation = getattr(layer, "activation", "identity")
        if activation != "identity":
            follows_own = modules or (len(network) and hasattr(network[-1], "weight"))
            in_place = {"inplace": True} if activation == "relu" and follows_own else {}
            modules.append(ACTIVATIONS[activation](**in_place))
        network.extend(modules)
        shape = nn.Sequential(*modules).eval()(torch.zeros(2, *shape)).shape[1:]
    return network.train()


def build(layers, shape, n_outputs):
    """`shape` has channels last, but the network takes them first, as PyTorch does."""
    return _stack(
        (*layers, ours.Dense(n_outputs, "identity")), torch.Size((shape[-1], *shape[:-1]))
    )
