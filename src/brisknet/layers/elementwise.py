"""Layers that treat each value on its own."""

from dataclasses import dataclass

from brisknet.checks import FRACTION
from brisknet.layers.base import Bound, Layer, Layout, Pass, settle_activation, unchanged
from brisknet.layers.operations import Operations, Tensor
from brisknet.layers.window import Shape


@dataclass(frozen=True, repr=False)
class Activation(Layer):
    """q = h(x)."""

    activation: str

    def __post_init__(self) -> None:
        settle_activation(self, self.activation)

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        return Bound(self, shape, activation=self.activation)


@dataclass(frozen=True, repr=False)
class Dropout(Layer):
    """In training, zero each value with probability `rate`, and divide the rest by 1 - rate."""

    rate: float

    def __post_init__(self) -> None:
        FRACTION.check("Dropout's rate", self.rate)
        object.__setattr__(self, "rate", float(self.rate))

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        stream = layout.new_stream()

        def run(ops: Operations, x: Tensor) -> Pass:
            if not (ops.training and self.rate):
                return unchanged(ops, x)
            return ops.dropout(x, self.rate, stream), lambda dq: ops.dropout(dq, self.rate, stream)

        return Bound(self, shape, run)
