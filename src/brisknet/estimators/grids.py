"""Working out which axes of the input are a grid, and which one holds the channels."""

from collections.abc import Sequence
from typing import NamedTuple

from brisknet.architecture import MOST_COLOUR_CHANNELS
from brisknet.layers.base import Layer, first_grid_rank
from brisknet.layers.window import Shape


class Axes(NamedTuple):
    """`given` is the shape of one example as the user lays it out. A `rank` of 0 means no grid."""

    given: Shape
    rank: int
    channels_first: bool

    @property
    def shape(self) -> Shape:
        """With any channels last."""
        return (*self.given[1:], self.given[0]) if self.channels_first else self.given

    @property
    def grid(self) -> Shape:
        return self.shape[: self.rank]

    @property
    def channels(self) -> int:
        return self.shape[-1] if len(self.given) > self.rank else 1


def _guessed_rank(given: Shape, channels_first: bool) -> int:
    """Where the proportions leave real doubt, ask instead."""
    if len(given) == 2:
        short, long = sorted(given)
        if long > (4 if short >= 8 else 2) * short and long > 8:
            raise ValueError(
                f"Examples of shape {given} do not look like images. "
                "For signals, pass grid_rank=1, "
                "and channels_first=True if they are (channels, length). For images, grid_rank=2."
            )
    if len(given) == 3:
        channels, *grid = given if channels_first else given[::-1]
        if channels > MOST_COLOUR_CHANNELS and 2 * channels > min(grid):
            raise ValueError(
                f"Examples of shape {given} would be images of {channels} channels. "
                "If the channels "
                "are on another axis, change channels_first. For volumes, pass grid_rank=3; if "
                "they are such images, grid_rank=2."
            )
    return {1: 0, 2: 2, 3: 2}.get(len(given), 3)


def find_axes(
    given: Shape, layers: Sequence[Layer] | None, grid_rank: int | None, channels_first: bool
) -> Axes:
    needed = None if layers is None else first_grid_rank(layers)
    if grid_rank and needed and grid_rank != needed:
        raise ValueError(
            f"grid_rank is {grid_rank}, but the layers are for a grid of {needed} axes."
        )
    if layers is None:
        rank = grid_rank or _guessed_rank(given, channels_first)
    else:
        rank = (
            needed
            or grid_rank
            or (0 if needed is None else max(min(len(given), 2), len(given) - 1))
        )
    if rank and len(given) not in (rank, rank + 1):
        raise ValueError(
            f"A {rank}-D grid has {rank} axes and maybe one of channels, but the examples have "
            f"shape {given}." + " To reshape flat rows, pass input_shape." * (len(given) == 1)
        )
    return Axes(given, rank, channels_first and 0 < rank < len(given))
