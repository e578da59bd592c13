"""The fully connected layer."""

import math
from dataclasses import dataclass

from brisknet.checks import COUNT
from brisknet.layers.base import Bound, Layer, Layout, Pass, settle_activation
from brisknet.layers.operations import Operations, Shape, Tensor


@dataclass(frozen=True)
class Dense(Layer):
    """q = h(x W + b) on the flattened input, with W of shape (inputs, units)."""

    units: int
    activation: str = "relu"

    def __post_init__(self) -> None:
        COUNT.check("Dense's units", self.units)
        object.__setattr__(self, "units", int(self.units))
        settle_activation(self, self.activation)

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        parameters = layout.reserve((math.prod(shape), self.units))

        def run(ops: Operations, x: Tensor) -> Pass:
            def backward(dz: Tensor) -> Tensor | None:
                ops.weight_gradient(x, dz, parameters)
                return ops.input_gradient(dz, parameters) if parameters.start else None

            return ops.linear(x, parameters), backward

        return Bound(self, (self.units,), run, self.activation, parameters, parameters.size)
