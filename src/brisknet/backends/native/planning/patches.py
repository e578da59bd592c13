"""A grid's windows laid out as the rows of a matrix, for a group of examples."""

import math
from functools import cached_property

import numpy as np

from brisknet.backends.native.kernels import windows
from brisknet.backends.native.planning.geometry import lattice, strides_of
from brisknet.backends.native.planning.graph import ROWS, Graph, ceil_div, round_up
from brisknet.backends.native.planning.program import Affine, Piece, Size
from brisknet.layers.window import Window


def run_length(window: Window) -> int:
    """How many of a window's values lie together in the grid."""
    return window.channels * (window.size[-1] if window.dilation[-1] == 1 else 1)


def n_pieces(window: Window, lanes: int) -> int:
    return (
        window.n_taps * window.channels // run_length(window) * ceil_div(run_length(window), lanes)
    )


class Patches:
    """Where there is padding or the grid is written, it is worked on in a padded copy."""

    def __init__(self, graph: Graph, window: Window, group: int, is_written: bool) -> None:
        self._graph, self._window, self._group = graph, window, group
        self._row = graph.stride_for(window.n_cells * window.channels)
        self.is_copied = is_written or window.padded != window.grid
        self._strides = strides_of(window.padded, window.channels)
        padded_size = round_up(math.prod(window.padded) * window.channels, graph.lanes)
        self._grid_row = padded_size if self.is_copied else self._row
        self.copy_bytes = group * padded_size * graph.item if self.is_copied else 0
        # A spare vector takes the spill of a row's last piece.
        self.stride = graph.stride_for(
            window.n_taps * window.channels + (run_length(window) % graph.lanes > 0) * graph.lanes
        )

    @cached_property
    def _runs(self) -> np.ndarray:
        """Where each run of values starts in a window."""
        window = self._window
        gaps = [gap * stride for gap, stride in zip(window.dilation, self._strides, strict=True)]
        return lattice(window.size, gaps)[:: run_length(window) // window.channels, None]

    def positions(self, block: Piece) -> Affine:
        """The table of where each of the block's windows starts in the grid."""
        window = self._window
        steps = [step * stride for step, stride in zip(window.stride, self._strides, strict=True)]
        return block.start * 8 + self._graph.writer.constant(
            lattice((self._group, *window.out), [self._grid_row, *steps])
        )

    def values(self) -> int:
        """The table of where each value lies in a window."""
        return self._graph.writer.constant(self._runs + np.arange(run_length(self._window)))

    def _arguments(self, grid: Affine, patches: Affine, block: Piece) -> dict[str, Size]:
        run, lanes = run_length(self._window), self._graph.lanes
        within = np.arange(0, run, lanes)
        in_row = np.arange(len(self._runs))[:, None] * run + within
        pieces = np.stack(
            np.broadcast_arrays(self._runs + within, in_row, np.minimum(run - within, lanes)),
            axis=-1,
        )
        return {
            "grid": grid,
            "positions": self.positions(block),
            "pieces": self._graph.writer.constant(pieces),
            "n_pieces": in_row.size,
            "patches": patches,
            "stride": self.stride,
            "count": block.size,
        }

    def _move_lines(self, buffer: Affine, copy: Affine, inwards: bool) -> None:
        window, writer = self._window, self._graph.writer
        lines = (self._group, *window.grid[:-1])
        plain = lattice(lines, [self._row, *strides_of(window.grid, window.channels)[:-1]])
        padded = lattice(lines, [self._grid_row, *self._strides[:-1]]) + np.dot(
            window.before, self._strides
        )
        ends = [(buffer, writer.constant(plain)), (copy, writer.constant(padded))]
        (source, source_at), (out, out_at) = ends if inwards else ends[::-1]
        writer.call(
            windows.move_runs, source=source, source_at=source_at, out=out, out_at=out_at,
            count=ROWS * math.prod(window.grid[:-1]),
            lengths=writer.constant(np.full(len(plain), window.grid[-1] * window.channels)),
        )  # fmt: skip

    def clear(self, copy: Affine) -> None:
        self._graph.writer.call(
            windows.clear, out=copy, count=ROWS * self._grid_row + self._graph.lanes
        )

    def pad(self, buffer: Affine, copy: Affine) -> Affine:
        """The grid to unfold."""
        if not self.is_copied:
            return buffer
        self.clear(copy)
        self._move_lines(buffer, copy, inwards=True)
        return copy

    def crop(self, copy: Affine, buffer: Affine) -> None:
        self._move_lines(buffer, copy, inwards=False)

    def unfold(self, grid: Affine, patches: Affine, block: Piece) -> None:
        self._graph.writer.call(windows.unfold, **self._arguments(grid, patches, block))

    def fold(self, grid: Affine, patches: Affine, block: Piece) -> None:
        window, lanes = self._window, self._graph.lanes
        step, run = window.stride[-1] * window.channels, run_length(window)
        is_aligned = step % lanes == 0
        spacing = 1 if is_aligned else ceil_div(round_up(run, lanes), step)
        self._graph.writer.call(
            windows.fold, spacing=spacing, **self._arguments(grid, patches, block)
        )
