"""The geometry of a window that slides over a grid of any rank."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

from brisknet import memory
from brisknet.checks import COUNT, Allowed, one_of, sequence_of, whole_number

type Shape = tuple[int, ...]
type Sizes = int | Sequence[int]
type Padding = str | Sizes

SIZES = COUNT | sequence_of(COUNT)
PADDINGS = one_of("valid", "same") | whole_number(0) | sequence_of(whole_number(0))


class ShapeError(ValueError):
    """A layer cannot take its input. The message continues a sentence about that layer."""


def format_shape(shape: Shape) -> str:
    return " x ".join(map(str, shape))


def settle_sizes(layer: object, **allowed: Allowed) -> None:
    """Check a frozen layer's sizes, and store them as plain numbers and tuples."""
    for name, each in allowed.items():
        value = getattr(layer, name)
        each.check(f"{type(layer).__name__}'s {name}", value)
        if value is not None and not isinstance(value, str):
            plain = int(value) if isinstance(value, Integral) else tuple(map(int, value))
            object.__setattr__(layer, name, plain)


def _per_axis(sizes: Sizes, rank: int) -> Shape:
    if isinstance(sizes, int):
        return (sizes,) * rank
    if len(sizes) != rank:
        raise ShapeError(f"it has {len(sizes)} sizes, {sizes}, for a grid of {rank} axes")
    return tuple(sizes)


@dataclass(frozen=True)
class Window:
    """`before` cells of padding precede the `grid` on each axis. `out` counts the positions."""

    grid: Shape
    channels: int
    size: Shape
    stride: Shape
    dilation: Shape
    before: Shape
    out: Shape

    @classmethod
    def over(
        cls, shape: Shape, size: Sizes, stride: Sizes, padding: Padding, dilation: Sizes = 1
    ) -> Window:
        """`shape` is the grid, then the channels."""
        grid, rank = shape[:-1], len(shape) - 1
        sizes, strides, dilations = (_per_axis(each, rank) for each in (size, stride, dilation))
        margins = _per_axis(0 if isinstance(padding, str) else padding, rank)
        spans = tuple((n - 1) * gap + 1 for n, gap in zip(sizes, dilations, strict=True))
        before, out = [], []
        for length, span, step, margin in zip(grid, spans, strides, margins, strict=True):
            if padding == "same":
                out.append(-(-length // step))
                before.append(max((out[-1] - 1) * step + span - length, 0) // 2)
            else:
                out.append((length + 2 * margin - span) // step + 1)
                before.append(margin)
        if min(out) < 1:
            raise ShapeError(
                f"its window spans {format_shape(spans)}, but the grid is only {format_shape(grid)}"
                '. Use padding="same", smaller windows or fewer layers'
            )
        window = cls(grid, shape[-1], sizes, strides, dilations, tuple(before), tuple(out))
        memory.require(
            4 * math.prod(window.padded) * window.channels,
            f"One example, padded to {format_shape(window.padded)},",
        )
        return window

    @property
    def padded(self) -> Shape:
        """The grid with all the padding that any position reaches."""
        axes = zip(
            self.grid, self.size, self.stride, self.dilation, self.before, self.out, strict=True
        )
        return tuple(
            max(before + length, (out - 1) * step + (size - 1) * gap + 1)
            for length, size, step, gap, before, out in axes
        )

    @property
    def n_cells(self) -> int:
        return math.prod(self.grid)

    @property
    def n_positions(self) -> int:
        return math.prod(self.out)

    @property
    def n_taps(self) -> int:
        return math.prod(self.size)
