"""Taking several neighbouring positions as one wider window, so that few filters fill the lanes.

The wider window's weights are the real ones, repeated at each position's offset among zeros.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from brisknet.backends.native.kernels import pooling
from brisknet.backends.native.planning.geometry import cell_lists, lattice
from brisknet.backends.native.planning.graph import Graph, ceil_div
from brisknet.backends.native.planning.program import Affine
from brisknet.layers.window import Window


class Merging:
    """`count` positions of the last axis. The last window of a line may have fewer."""

    def __init__(self, graph: Graph, true: Window, filters: int, count: int) -> None:
        self._graph, self._true, self._filters, self._count = graph, true, filters, count
        self.window = true
        if count > 1:
            size = (true.size[-1] - 1) * true.dilation[-1] + 1 + (count - 1) * true.stride[-1]
            self.window = replace(
                true,
                size=(*true.size[:-1], size),
                stride=(*true.stride[:-1], count * true.stride[-1]),
                dilation=(*true.dilation[:-1], 1),
                out=(*true.out[:-1], ceil_div(true.out[-1], count)),
            )
        self.depth, self.outputs = self.window.n_taps * true.channels, count * filters
        self.is_ragged = true.out[-1] % count > 0

    def output_runs(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each wide position's outputs start in the real output, and their number."""
        line = self._true.out[-1] * self._filters
        starts = lattice(
            (self._true.n_positions // self._true.out[-1], self.window.out[-1]),
            [line, self.outputs],
        )
        return starts, np.minimum(line - starts % line, self.outputs)

    @cached_property
    def _copies(self) -> tuple[np.ndarray, ...]:
        """For each copy of a real row of weights or biases: its row, its position, the real row."""
        true, channels = self._true, self._true.channels
        gap = true.dilation[-1] if self._count > 1 else 1
        rows = lattice(
            (self._count, true.n_taps // true.size[-1], true.size[-1], channels),
            [true.stride[-1] * channels, self.window.size[-1] * channels, gap * channels, 1],
        )
        rows = np.column_stack([rows.reshape(self._count, -1), np.full(self._count, self.depth)])
        return tuple(each.ravel() for each in (rows, *np.indices(rows.shape)))

    def _mix(
        self, source: Affine, out: Affine, n_cells: int, cells: np.ndarray, sources: np.ndarray
    ) -> None:
        lists = cell_lists(self._graph, n_cells, cells, sources, np.ones(len(cells)))
        self._graph.writer.call(
            pooling.mix_cells,
            x=source,
            x_row=0,
            out=out,
            out_row=0,
            rows=1,
            channels=self._filters,
            **lists,
        )

    def widened(self, weights: Affine) -> Affine:
        """Emit the making of the wide weights and biases, in workspace."""
        if self._count == 1:
            return weights
        (wide,) = self._graph.workspace((self.depth + 1) * self.outputs * self._graph.item)
        rows, positions, true_rows = self._copies
        self._mix(
            weights,
            wide,
            (self.depth + 1) * self._count,
            rows * self._count + positions,
            true_rows * self._filters,
        )
        return wide

    def narrow(self, gradient: Affine, out: Affine) -> None:
        """Emit the sum of the wide gradient's copies."""
        if self._count == 1:
            self._graph.copy(gradient, out, (self.depth + 1) * self.outputs)
            return
        rows, positions, true_rows = self._copies
        self._mix(
            gradient,
            out,
            int(true_rows.max()) + 1,
            true_rows,
            rows * self.outputs + positions * self._filters,
        )
