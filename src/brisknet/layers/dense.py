"""The fully connected layer."""

import math
from dataclasses import dataclass

from brisknet.checks import COUNT
from brisknet.layers.base import Bound, Layer, Layout, Pass, Run, settle_activation
from brisknet.layers.operations import Operations, Parameters, Tensor
from brisknet.layers.window import Shape, Window, settle_sizes


def affine_map(parameters: Parameters, window: Window | None = None) -> Run:
    """z = x W + b, on whole rows or on a window at each of its positions."""

    def run(ops: Operations, x: Tensor) -> Pass:
        def backward(dz: Tensor) -> Tensor | None:
            ops.weight_gradient(x, dz, parameters, window)
            return ops.input_gradient(dz, parameters, window) if parameters.start else None

        return ops.linear(x, parameters, window), backward

    return run


@dataclass(frozen=True, repr=False)
class Dense(Layer):
    """q = h(x W + b) on the flattened input, with W of shape (inputs, units)."""

    units: int
    activation: str = "relu"

    def __post_init__(self) -> None:
        settle_sizes(self, units=COUNT)
        settle_activation(self, self.activation)

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        parameters = layout.reserve((math.prod(shape), self.units))
        run = affine_map(parameters)
        return Bound(self, (self.units,), run, self.activation, parameters, parameters.size)
