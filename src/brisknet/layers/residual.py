"""The residual block."""

from collections.abc import Sequence
from dataclasses import dataclass

from brisknet.layers.base import (
    LAYERS,
    Bound,
    Layer,
    Layout,
    Pass,
    bind_stack,
    first_grid_rank,
    run_stack,
    streamlined,
)
from brisknet.layers.operations import Operations, Tensor
from brisknet.layers.window import Shape, ShapeError, format_shape


@dataclass(frozen=True, repr=False)
class Residual(Layer):
    """q = x + layers(x). The layers must give back the shape that they take."""

    layers: Sequence[Layer]

    def __post_init__(self) -> None:
        LAYERS.check("Residual's layers", self.layers)
        object.__setattr__(self, "layers", tuple(self.layers))

    def grid_rank(self) -> int | None:
        return first_grid_rank(self.layers)

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        is_first = not layout.size
        inner = bind_stack(self.layers, shape, layout)
        if inner and inner[-1].shape != shape:
            raise ShapeError(
                f"its layers give {format_shape(inner[-1].shape)}, which cannot be added to that"
            )
        stack = streamlined(inner)

        def run(ops: Operations, x: Tensor) -> Pass:
            q, through_layers = run_stack(ops, stack, x)

            def backward(dq: Tensor) -> Tensor | None:
                dx = through_layers(dq)
                return None if is_first else ops.add(dx, dq)

            return ops.add(q, x), backward

        return Bound(self, shape, run, inner=tuple(inner))
