"""What a layer is, and how a stack of layers runs forward and backward."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from brisknet.checks import one_of
from brisknet.formulas.activations import HIDDEN_ACTIVATIONS, NONLINEARITIES
from brisknet.layers.operations import Operations, Parameters, Shape, Tensor

Backward: TypeAlias = Callable[[Tensor], Tensor | None]
"""From the output's gradient to the input's, or to None where no earlier layer learns."""
Pass: TypeAlias = tuple[Tensor, Backward]


@dataclass
class Layout:
    """Hands out places in theta, and streams of random numbers, as the layers are bound."""

    parameters: list[Parameters] = field(default_factory=list)
    size: int = 0
    n_streams: int = 0

    def reserve(self, shape: Shape) -> Parameters:
        reserved = Parameters(self.size, shape)
        self.parameters.append(reserved)
        self.size += reserved.size
        return reserved

    def new_stream(self) -> int:
        self.n_streams += 1
        return self.n_streams


def unchanged(ops: Operations, x: Tensor) -> Pass:
    return x, lambda gradient: gradient


@dataclass(frozen=True)
class Bound:
    """A layer that knows its shapes. `run` gives the pre-activation, and the way back from it."""

    layer: Layer
    shape: Shape
    run: Callable[[Operations, Tensor], Pass] = unchanged
    activation: str = "identity"
    parameters: Parameters | None = None
    multiply_adds: int = 0


class Layer(ABC):
    @abstractmethod
    def bind(self, shape: Shape, layout: Layout) -> Bound:
        """Fit this layer to rows of the given shape."""


def settle_activation(layer: Layer, name: str) -> None:
    """Check a frozen layer's `activation`, and store it under its usual name."""
    one_of(*HIDDEN_ACTIVATIONS, "sigmoid").check(f"{type(layer).__name__}'s activation", name)
    object.__setattr__(layer, "activation", "logistic" if name == "sigmoid" else str(name))


def activate(ops: Operations, name: str, z: Tensor) -> Pass:
    if name == "identity":
        return unchanged(ops, z)
    h = NONLINEARITIES[name]
    q = ops.activate(h, z)
    kept = z if h.keeps_input else q
    return q, lambda dq: ops.activation_gradient(h, kept, dq)


def run_stack(
    ops: Operations,
    stack: Sequence[Bound],
    x: Tensor,
    watch: Callable[[Tensor, Tensor], None] = lambda z, q: None,
) -> Pass:
    """Run the layers in turn. `watch` sees each one's pre-activation and output."""
    way_back: list[Backward] = []
    for bound in stack:
        z, through_layer = bound.run(ops, x)
        x, through_activation = activate(ops, bound.activation, z)
        way_back += [through_layer, through_activation]
        watch(z, x)

    def backward(gradient: Tensor) -> Tensor | None:
        for step in reversed(way_back):
            if gradient is not None:
                gradient = step(gradient)
        return gradient

    return x, backward
