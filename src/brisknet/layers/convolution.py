"""Convolutions of one, two and three dimensions."""

from dataclasses import dataclass
from typing import ClassVar

from brisknet.checks import COUNT
from brisknet.layers.base import Bound, Layer, Layout, settle_activation
from brisknet.layers.dense import affine_map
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


@dataclass(frozen=True, repr=False)
class Convolution(Layer):
    """One dense map, applied to the window at each position. W is (*kernel, channels, filters).

    Sizes are a number, or one per axis. `padding` is "valid" (none), a number of zeros on each
    side, or "same", which gives ceil(size / stride) outputs and puts any odd cell at the end.
    """

    rank: ClassVar[int]

    filters: int
    kernel_size: Sizes
    stride: Sizes = 1
    padding: Padding = "valid"
    dilation: Sizes = 1
    activation: str = "relu"

    def __post_init__(self) -> None:
        settle_sizes(
            self, filters=COUNT, kernel_size=SIZES, stride=SIZES, padding=PADDINGS, dilation=SIZES
        )
        settle_activation(self, self.activation)

    def grid_rank(self) -> int:
        return self.rank

    def bind(self, shape: Shape, layout: Layout) -> Bound:
        if len(shape) not in (self.rank, self.rank + 1):
            raise ShapeError(f"it needs a {self.rank}-D grid, then an axis of channels or none")
        shape = (*shape, 1)[: self.rank + 1]
        window = Window.over(shape, self.kernel_size, self.stride, self.padding, self.dilation)
        parameters = layout.reserve((*window.size, window.channels, self.filters))
        layout.sums_over_batch = True
        return Bound(
            self, (*window.out, self.filters), affine_map(parameters, window), self.activation,
            parameters, multiply_adds=parameters.size * window.n_positions,
        )  # fmt: skip


class Conv1D(Convolution):
    """A convolution over (length, channels), or over (length,) for one channel."""

    rank = 1


class Conv2D(Convolution):
    """A convolution over (height, width, channels), or over (height, width) for one channel."""

    rank = 2


class Conv3D(Convolution):
    """A convolution over (depth, height, width, channels), or without the last for one channel."""

    rank = 3


CONVOLUTIONS = {kind.rank: kind for kind in (Conv1D, Conv2D, Conv3D)}
