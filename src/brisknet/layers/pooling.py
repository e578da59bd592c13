"""Pooling, channel by channel. The rank is the input's, and padded cells are ignored."""

from dataclasses import dataclass

from brisknet.checks import NONE
from brisknet.layers.base import Bound, Layer, Layout, Pass, Run
from brisknet.layers.operations import Operations, Tensor
from brisknet.layers.window import (
    PADDINGS,
    SIZES,
    Padding,
    Shape,
    ShapeError,
    Sizes,
    Window,
    settle_sizes,
)


def _with_channels(shape: Shape) -> Shape:
    return shape if len(shape) > 1 else (*shape, 1)


def _averaging(window: Window) -> Run:
    def run(ops: Operations, x: Tensor) -> Pass:
        return ops.average_pool(x, window), lambda dq: ops.average_pool_gradient(dq, window)

    return run


@dataclass(frozen=True, repr=False)
class Pool(Layer):
    """`stride` is `size` unless given. Sizes and `padding` are as for a convolution."""

    size: Sizes
    stride: Sizes | None = None
    padding: Padding = "valid"

    def __post_init__(self) -> None:
        settle_sizes(self, size=SIZES, stride=NONE | SIZES, padding=PADDINGS)

    def grid_rank(self) -> int:
        per_axis = (each for each in (self.size, self.stride, self.padding) if type(each) is tuple)
        return len(next(per_axis, ()))

    def _window(self, shape: Shape) -> Window:
        window = Window.over(
            _with_channels(shape), self.size, self.stride or self.size, self.padding
        )
        if any(margin >= size for margin, size in zip(window.before, window.size, strict=True)):
            raise ShapeError(
                "its padding must be less than its size, or some windows would be empty"
            )
        return window


class MaxPool(Pool):
    """The largest value in each window. In a tie, the first cell gets the gradient."""

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        window = self._window(shape)

        def run(ops: Operations, x: Tensor) -> Pass:
            q, winners = ops.max_pool(x, window)
            return q, lambda dq: ops.max_pool_gradient(dq, winners, window)

        return Bound(self, (*window.out, window.channels), run, commutes_with_relu=True)


class AvgPool(Pool):
    """The mean of each window."""

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        window = self._window(shape)
        return Bound(self, (*window.out, window.channels), _averaging(window))


@dataclass(frozen=True, repr=False)
class GlobalAvgPool(Layer):
    """The mean of each channel over the whole grid."""

    def grid_rank(self) -> int:
        return 0

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        shape = _with_channels(shape)
        return Bound(self, shape[-1:], _averaging(Window.over(shape, shape[:-1], 1, "valid")))
