"""A stack of layers bound to an input shape, and the passes that every back end runs on it."""

import functools
import math
from collections.abc import Callable

from brisknet.checks import COUNT
from brisknet.layers import Dense, Layer
from brisknet.layers.base import Layout, activate, run_stack
from brisknet.layers.operations import Operations, Shape, Tensor


class Architecture:
    """Immutable, and shared through `architecture_of`, so that back ends can keep plans for it."""

    def __init__(self, layers: tuple[Layer, ...], input_shape: Shape, n_outputs: int) -> None:
        if not all(map(COUNT.accepts, (*input_shape, n_outputs))):
            raise ValueError(
                f"A network cannot go from shape {input_shape} to {n_outputs} outputs."
            )
        self.layers, self.input_shape, self.n_outputs = layers, input_shape, n_outputs
        self.n_inputs = math.prod(input_shape)
        layout, shape = Layout(), input_shape
        self.stack = []
        for layer in (*layers, Dense(n_outputs, "identity")):
            self.stack.append(layer.bind(shape, layout))
            shape = self.stack[-1].shape
        self.parameters, self.size = layout.parameters, layout.size
        self.multiply_adds = sum(bound.multiply_adds for bound in self.stack)
        self.draws_noise = layout.n_streams > 0

    def read(self, ops: Operations, x: Tensor, readout: str) -> list[Tensor]:
        """The forward pass.

        `readout` is "features" (the last hidden output), "activations" or "pre_activations"
        (of each layer), or the function to apply to the outputs: "softmax" or an activation.
        """
        if readout == "features":
            return [run_stack(ops, self.stack[:-1], x)[0]]
        seen: list[tuple[Tensor, Tensor]] = []
        outputs, _ = run_stack(ops, self.stack, x, lambda z, q: seen.append((z, q)))
        if readout in ("pre_activations", "activations"):
            return [z if readout == "pre_activations" else q for z, q in seen]
        if readout == "softmax":
            outputs, readout = ops.log_softmax(outputs), "exp"
        return [activate(ops, readout, outputs)[0]]

    def backpropagate(
        self, ops: Operations, x: Tensor, loss_gradient: Callable[[Tensor], Tensor]
    ) -> None:
        outputs, backward = run_stack(ops, self.stack, x)
        backward(loss_gradient(outputs))


architecture_of = functools.lru_cache(maxsize=64)(Architecture)
