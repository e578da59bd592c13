"""Pooling as kernel calls."""

from dataclasses import dataclass

import numpy as np

from brisknet.backends.native.kernels import pooling
from brisknet.backends.native.planning.geometry import cell_lists, group_for, links
from brisknet.backends.native.planning.graph import Argument, Buffer, Graph
from brisknet.layers.window import Window


@dataclass(frozen=True)
class Pooling:
    graph: Graph
    window: Window

    def _strides(self, x: Buffer, out: Buffer) -> dict[str, int]:
        return {"x_row": x.stride, "out_row": out.stride, "channels": self.window.channels}

    def _arguments(
        self, x: Buffer, out: Buffer, is_backward: bool, averages: bool
    ) -> dict[str, int]:
        window = self.window
        positions, cells = links(window)
        shares = 1 / np.bincount(positions)[positions] if averages else None
        outputs, sources = (cells, positions) if is_backward else (positions, cells)
        lists = cell_lists(
            self.graph, out.width // window.channels, outputs, sources * window.channels, shares
        )
        return self._strides(x, out) | lists

    def _buffer(self, n_cells: int, density: float) -> Buffer:
        group = group_for(self.graph, self.window.n_cells)
        return self.graph.buffer(n_cells * self.window.channels, density, group)

    def maximum(self, x: Buffer) -> tuple[Buffer, Buffer]:
        graph, window = self.graph, self.window
        out, winners = (self._buffer(window.n_positions, min(1, 2 * x.density)) for _ in range(2))
        arguments: dict[str, Argument] = {
            "x": x,
            **self._arguments(x, out, is_backward=False, averages=False),
        }
        if graph.is_training:
            graph.add_call(pooling.MAX_POOL[True], out, arguments, also_writes={"winners": winners})
        else:
            graph.add_call(pooling.MAX_POOL[False], out, {**arguments, "winners": 0})
        return out, winners

    def maximum_gradient(self, dq: Buffer, winners: Buffer) -> Buffer:
        window = self.window
        out = self._buffer(window.n_cells, min(1, dq.density * window.n_positions / window.n_cells))
        positions, cells = links(window)
        overlaps = bool(np.bincount(cells).max() > 1)
        if overlaps:
            arguments = self._arguments(dq, out, is_backward=True, averages=False)
        else:
            # Cells outside every window go with the last one, and never win there.
            owners = np.full(window.n_cells, window.n_positions - 1)
            owners[cells] = positions
            offsets = np.arange(window.n_cells) * window.channels
            lists = cell_lists(self.graph, window.n_positions, owners, offsets)
            arguments = self._strides(dq, out) | lists
        return self.graph.add_call(
            pooling.MAX_POOL_GRADIENT[overlaps], out, {"x": dq, "winners": winners, **arguments}
        )

    def average(self, x: Buffer, is_backward: bool) -> Buffer:
        out = self._buffer(self.window.n_cells if is_backward else self.window.n_positions, 1.0)
        arguments = self._arguments(x, out, is_backward, averages=True)
        return self.graph.add_call(pooling.mix_cells, out, {"x": x, **arguments})
