"""A stack of layers bound to an input shape, and the passes that every back end runs on it."""

import functools
import math
from collections.abc import Callable

from brisknet import memory
from brisknet.checks import COUNT
from brisknet.layers import Dense, Layer
from brisknet.layers.base import (
    Layout,
    activate,
    bind_stack,
    first_grid_rank,
    flattened,
    run_stack,
    streamlined,
)
from brisknet.layers.operations import Operations, Tensor
from brisknet.layers.window import Shape, ShapeError, format_shape

MOST_COLOUR_CHANNELS = 4
MOST_LAYERS = 2000
MOST_VALUES = 2**31 - 1  # of one example, at any layer: kernels count columns in 32 bits


def with_channel_axis(layers: tuple[Layer, ...], shape: Shape) -> Shape:
    """The input's shape, with one channel added if it is a grid that has none."""
    rank = first_grid_rank(layers)
    if rank is None:
        return shape
    return (*shape, 1) if len(shape) == (rank or min(len(shape), 2)) else shape


def channels_look_misplaced(shape: Shape) -> bool:
    """Whether the first axis of a grid with channels looks more like channels than the last."""
    return len(shape) > 1 and shape[0] < shape[-1] and shape[-1] > MOST_COLOUR_CHANNELS


class Architecture:
    """Immutable, and shared through `architecture_of`, so that back ends can keep plans for it."""

    def __init__(self, layers: tuple[Layer, ...], input_shape: Shape, n_outputs: int) -> None:
        if not (input_shape and all(map(COUNT.accepts, (*input_shape, n_outputs)))):
            raise ValueError(
                f"A network cannot go from shape {input_shape} to {n_outputs} outputs."
            )
        if len(layers) > MOST_LAYERS:
            raise ValueError(f"A network has at most {MOST_LAYERS:,} layers; got {len(layers):,}.")
        self.layers, self.input_shape, self.n_outputs = layers, input_shape, n_outputs
        self.n_inputs = math.prod(input_shape)
        self.first_shape, layout = with_channel_axis(layers, input_shape), Layout()
        try:
            self.stack = bind_stack(
                (*layers, Dense(n_outputs, "identity")), self.first_shape, layout
            )
        except ShapeError as error:
            hint = ""
            if first_grid_rank(layers) is not None and channels_look_misplaced(self.first_shape):
                hint = (
                    f" The input is {format_shape(input_shape)}, and channels come last. If yours "
                    "come first, move that axis or give the estimator channels_first=True."
                )
            raise ValueError(f"{str(error).replace('layer', 'Layer', 1)}.{hint}") from None
        self._streamlined = streamlined(self.stack)
        self.parameters, self.size = layout.parameters, layout.size
        self.n_running, self.sums_over_batch = layout.n_running, layout.sums_over_batch
        self.draws_noise = layout.n_streams > 0
        everything = list(flattened(self.stack))
        self.multiply_adds = sum(bound.multiply_adds for bound in everything)
        widths = [math.prod(bound.shape) for bound in everything]
        self._widest_output, self.values_per_row = max(widths), self.n_inputs + sum(widths)
        self._require_room()
        self.has_grids = any(len(bound.shape) > 1 for bound in everything)

    def _require_room(self) -> None:
        memory.require(4 * self.size, f"A network of {self.size:,} parameters")
        memory.require(4 * self.values_per_row, "One example in this network")
        if (widest := max(self.n_inputs, self._widest_output)) > MOST_VALUES:
            raise ValueError(
                f"An example has at most {MOST_VALUES:,} values at any layer; got {widest:,}."
            )

    def rows_within(self, n_values: int, is_sparse: bool) -> int:
        """How many rows keep the input, and each layer's output, to about so many values."""
        return -(-n_values // max(self._widest_output, 0 if is_sparse else self.n_inputs))

    def read(self, ops: Operations, x: Tensor, readout: str) -> list[Tensor]:
        """The forward pass.

        `readout` is "features" (the last hidden output), "activations" or "pre_activations"
        (of each layer), or the function to apply to the outputs: "softmax" or an activation.
        """
        if readout == "features":
            return [run_stack(ops, self._streamlined[:-1], x)[0]]
        if readout in ("pre_activations", "activations"):
            seen: list[tuple[Tensor, Tensor]] = []
            run_stack(ops, self.stack, x, lambda z, q: seen.append((z, q)))
            return [z if readout == "pre_activations" else q for z, q in seen]
        outputs, _ = run_stack(ops, self._streamlined, x)
        if readout == "softmax":
            outputs, readout = ops.log_softmax(outputs), "exp"
        return [activate(ops, readout, outputs)[0]]

    def backpropagate(
        self, ops: Operations, x: Tensor, loss_gradient: Callable[[Tensor], Tensor]
    ) -> None:
        outputs, backward = run_stack(ops, self._streamlined, x)
        backward(loss_gradient(outputs))


architecture_of = functools.lru_cache(maxsize=64)(Architecture)
