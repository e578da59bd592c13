"""Between our flat rows, with channels last, and the grids that PyTorch's kernels take."""

from typing import Any

import torch
from torch.nn import functional

from brisknet.layers.window import Window


class Grids:
    """Signals become images one cell high, since the backward kernels start at two axes.

    `margins` is the padding that a kernel adds by itself. That must be the same on both sides,
    so with `pads_evenly` only the rest is added here, and otherwise all of it.
    """

    def __init__(self, window: Window, pads_evenly: bool = False) -> None:
        extra = (1,) * (len(window.grid) == 1)
        self.size, self.stride, self.dilation, self._grid, self._out, padded = (
            [*extra, *each]
            for each in (
                window.size, window.stride, window.dilation, window.grid, window.out, window.padded
            )
        )  # fmt: skip
        before = [0] * len(extra) + list(window.before)
        after = [n - a - b for n, a, b in zip(padded, self._grid, before, strict=True)]
        self.margins = [min(a, b) * pads_evenly for a, b in zip(before, after, strict=True)]
        self._added = [
            (a - even, b - even) for a, b, even in zip(before, after, self.margins, strict=True)
        ]
        self._channels = window.channels

    def kernel(self, pattern: str) -> Any:
        """One of PyTorch's operators, whose name has {} for the rank."""
        return getattr(torch.ops.aten, pattern.format(len(self._grid)))

    def inputs(self, x: torch.Tensor, fill: float = 0.0) -> torch.Tensor:
        grids = x.reshape(len(x), *self._grid, -1)
        sides = [side for pair in reversed(self._added) for side in pair]
        if any(sides):
            grids = functional.pad(grids, [0, 0, *sides], value=fill)
        return grids.movedim(-1, 1)

    def like_inputs(self, like: torch.Tensor) -> torch.Tensor:
        """Unset values in their shape, for a backward kernel that only asks for that."""
        grid = [n + sum(pair) for n, pair in zip(self._grid, self._added, strict=True)]
        return like.new_empty((len(like), *grid, self._channels)).movedim(-1, 1)

    def outputs(self, z: torch.Tensor) -> torch.Tensor:
        return z.reshape(len(z), *self._out, -1).movedim(-1, 1)

    def filters(self, weights: torch.Tensor) -> torch.Tensor:
        """A copy, in the layout that the kernels take."""
        layout = torch.channels_last if len(self.size) == 2 else torch.channels_last_3d
        return self.as_filters(weights).clone(memory_format=layout)

    def as_filters(self, weights: torch.Tensor) -> torch.Tensor:
        """From (*kernel, channels, filters) to (filters, channels, *kernel)."""
        return weights.reshape(*self.size, self._channels, -1).movedim((-1, -2), (0, 1))

    def unpadded_rows(self, grids: torch.Tensor) -> torch.Tensor:
        inside = (slice(a, a + n) for n, (a, _) in zip(self._grid, self._added, strict=True))
        return rows_of(grids[:, :, *inside])


def rows_of(grids: torch.Tensor) -> torch.Tensor:
    return grids.movedim(1, -1).reshape(len(grids), -1)
