"""A convolution as a dense layer on patches.

With few filters, several neighbouring positions are taken as one wider window, whose outputs then
fill the lanes. Its weights are the real ones, repeated at each offset.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

import numpy as np

from brisknet.backends.native.kernels import layout, pooling, windows
from brisknet.backends.native.planning import patches
from brisknet.backends.native.planning.geometry import cell_lists, group_for, lattice
from brisknet.backends.native.planning.graph import (
    ROWS,
    Buffer,
    Emit,
    Graph,
    Node,
    ceil_div,
    round_up,
)
from brisknet.backends.native.planning.partials import Partials
from brisknet.backends.native.planning.patches import Patches
from brisknet.backends.native.planning.products import Matrix, multiply, scratch_for, slots
from brisknet.backends.native.planning.program import Affine, Piece
from brisknet.layers.window import Window

PATCH_BYTES = 96 * 1024
LEAST_BLOCK, MOST_BLOCK = 128, 512
MOST_MERGED = 8
MOVE_SLOTS = 4  # per vector unfolded or copied
FOLD_SLOTS = 8


def merged(window: Window, count: int) -> Window:
    """The window that covers `count` neighbouring positions of the last axis."""
    if count == 1:
        return window
    size = (window.size[-1] - 1) * window.dilation[-1] + 1 + (count - 1) * window.stride[-1]
    return replace(
        window,
        size=(*window.size[:-1], size),
        stride=(*window.stride[:-1], count * window.stride[-1]),
        dilation=(*window.dilation[:-1], 1),
        out=(*window.out[:-1], window.out[-1] // count),
    )


class Direct:
    """Each method takes the address of the weights and biases, laid out as in theta."""

    def __init__(self, graph: Graph, window: Window, filters: int, n_merged: int) -> None:
        self._graph, self._true_window, self._filters, self._n_merged = (
            graph,
            window,
            filters,
            n_merged,
        )
        self._window = merged(window, n_merged)
        self._depth, self._outputs = self._window.n_taps * window.channels, n_merged * filters
        self._padded_outputs = round_up(self._outputs, graph.lanes)
        self._positions = self._window.n_positions
        self.group = group_for(graph, window.n_positions)
        most = min(max(PATCH_BYTES // (self._depth * graph.item), LEAST_BLOCK), MOST_BLOCK)
        total = self.group * self._positions
        self._block = round_up(ceil_div(total, ceil_div(total, most)), 8)

    @classmethod
    def choices(cls, graph: Graph, window: Window, filters: int) -> list["Direct"]:
        most = MOST_MERGED if filters < 4 * graph.lanes else 1
        return [
            cls(graph, window, filters, n) for n in range(1, most + 1) if window.out[-1] % n == 0
        ]

    def _pieces(self) -> int:
        return patches.n_pieces(self._window, self._graph.lanes)

    def forward_cost(self, x_density: float) -> float:
        product = self._depth * slots(self._graph, self._outputs, x_density)
        return self._positions * (
            product + MOVE_SLOTS * (self._pieces() + self._padded_outputs / self._graph.lanes)
        )

    def input_gradient_cost(self, dz_density: float) -> float:
        return self._positions * (
            self._outputs * slots(self._graph, self._depth, dz_density)
            + FOLD_SLOTS * self._pieces()
        )

    def _weight_products(self, x_density: float, dz_density: float) -> tuple[float, float]:
        """The cost of patches^T dz, and of its flip."""
        graph = self._graph
        return (
            round_up(self._depth, 8) * slots(graph, self._outputs, x_density),
            round_up(self._outputs, 2) * slots(graph, self._depth, dz_density)
            + self._depth / graph.lanes * 2,
        )

    def weight_gradient_cost(self, x_density: float, dz_density: float) -> float:
        return self._positions * (
            min(self._weight_products(x_density, dz_density)) + MOVE_SLOTS * self._pieces()
        )

    @cached_property
    def _copies(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each copy of a row of true weights or biases: its row here, its position, that row."""
        true, wide, channels = self._true_window, self._window, self._true_window.channels
        lines, width = true.n_taps // true.size[-1], wide.size[-1] * channels
        gap = true.dilation[-1] if self._n_merged > 1 else 1
        rows = lattice(
            (self._n_merged, lines, true.size[-1], channels),
            [true.stride[-1] * channels, width, gap * channels, 1],
        )
        rows = np.column_stack(
            [rows.reshape(self._n_merged, -1), np.full(self._n_merged, self._depth)]
        )
        positions, true_rows = np.indices(rows.shape)
        return rows.ravel(), positions.ravel(), true_rows.ravel()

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

    def _widened(self, weights: Affine) -> tuple[Affine, list[Emit]]:
        """The merged window's weights and biases, and how to make them."""
        if self._n_merged == 1:
            return weights, []
        wide = self._graph.shared((self._depth + 1) * self._outputs * self._graph.item)
        rows, positions, true_rows = self._copies
        n_cells, cells = (self._depth + 1) * self._n_merged, rows * self._n_merged + positions
        return wide, [lambda: self._mix(weights, wide, n_cells, cells, true_rows * self._filters)]

    @contextmanager
    def _blocks(self) -> Iterator[Piece]:
        with self._graph.writer.repeat(ROWS * self._positions, self._block) as block:
            yield block

    def _move_outputs(self, buffer: Buffer, room: Affine, block: Piece, inwards: bool) -> None:
        """Between a block's rows in a buffer, and the same rows padded and evenly spaced."""
        writer = self._graph.writer
        in_buffer = lattice((self.group, self._positions), [buffer.stride, self._outputs])
        ends = [
            (buffer.here, block.start * 8 + writer.constant(in_buffer)),
            (room, Affine() + writer.constant(np.arange(self._block) * self._padded_outputs)),
        ]
        (source, source_at), (out, out_at) = ends if inwards else ends[::-1]
        writer.call(
            windows.move_runs, source=source, source_at=source_at, out=out, out_at=out_at,
            count=block.size, length=self._outputs,
        )  # fmt: skip

    def _in_place(self, buffer: Buffer, block: Piece) -> Matrix:
        address = buffer.here + block.start * (self._outputs * self._graph.item)
        return Matrix(address, self._outputs, density=buffer.density)

    def _gradient_rows(self, dz: Buffer, room: Affine, block: Piece) -> Matrix:
        if self.group == 1:
            return self._in_place(dz, block)
        self._move_outputs(dz, room, block, inwards=True)
        return Matrix(room, self._padded_outputs, density=dz.density)

    def _workspace(self, grid: Patches) -> list[Affine]:
        graph = self._graph
        return graph.workspace(
            grid.copy_bytes,
            self._block * grid.stride * graph.item,
            self._block * self._padded_outputs * graph.item,
            scratch_for(graph, max(self._depth, self._outputs, self._block)),
        )

    def forward(self, x: Buffer, weights: Affine, prepare: list[Emit]) -> Buffer:
        graph, outputs = self._graph, self._outputs
        out, grid = (
            graph.buffer(self._positions * outputs, group=self.group),
            Patches(graph, self._window, self.group, False),
        )
        weights, widen = self._widened(weights)
        biases = Matrix(weights + self._depth * outputs * graph.item, 0)
        is_in_place = self.group == 1 and outputs == self._padded_outputs

        def emit() -> None:
            copy, rows, room, scratch = self._workspace(grid)
            source = grid.pad(x.here, copy)
            with self._blocks() as block:
                grid.unfold(source, rows, block)
                c = (
                    self._in_place(out, block)
                    if is_in_place
                    else Matrix(room, self._padded_outputs)
                )
                a, sizes = (
                    Matrix(rows, grid.stride, density=x.density),
                    (block.size, outputs, self._depth),
                )
                multiply(graph, a, Matrix(weights, outputs), c, sizes, scratch, biases)
                if not is_in_place:
                    self._move_outputs(out, room, block, inwards=False)

        graph.stages.append(Node(emit, [x], [out], self.group, prepare=[*prepare, *widen]))
        return out

    def input_gradient(self, dz: Buffer, weights: Affine) -> Buffer:
        graph, window, depth, outputs = self._graph, self._window, self._depth, self._outputs
        out, grid = (
            graph.buffer(window.n_cells * window.channels, group=self.group),
            Patches(graph, window, self.group, True),
        )
        weights, widen = self._widened(weights)
        stride = round_up(depth, graph.lanes)
        transposed = graph.shared(self._padded_outputs * stride * graph.item)

        def transpose() -> None:
            graph.writer.call(
                layout.transpose, source=weights, source_row=outputs, out=transposed, out_row=stride,
                rows=depth, columns=outputs,
            )  # fmt: skip

        def emit() -> None:
            copy, rows, room, scratch = self._workspace(grid)
            grid.clear(copy)
            with self._blocks() as block:
                a, sizes = self._gradient_rows(dz, room, block), (block.size, depth, outputs)
                multiply(
                    graph, a, Matrix(transposed, stride), Matrix(rows, grid.stride), sizes, scratch
                )
                grid.fold(copy, rows, block)
            grid.crop(copy, out.here)

        graph.stages.append(Node(emit, [dz], [out], self.group, prepare=[*widen, transpose]))
        return out

    def weight_gradient(self, x: Buffer, dz: Buffer, partials: Partials) -> None:
        """Each chunk sums in memory of its own, and ends by writing `partials` as theta is laid out."""
        graph, depth, outputs = self._graph, self._depth, self._outputs
        grid = Patches(graph, self._window, self.group, False)
        plain_cost, flipped_cost = self._weight_products(x.density, dz.density)
        is_flipped = flipped_cost < plain_cost
        shape = (outputs, depth) if is_flipped else (depth, outputs)
        stride = graph.stride_for(shape[1])
        size = shape[0] * stride + self._padded_outputs
        sums = graph.local(size * graph.item)
        bias_sums = sums + shape[0] * stride * graph.item

        def emit() -> None:
            copy, rows, room, scratch = self._workspace(grid)
            source, total = grid.pad(x.here, copy), Matrix(sums, stride)
            with self._blocks() as block:
                grid.unfold(source, rows, block)
                gradient, inputs = (
                    self._gradient_rows(dz, room, block),
                    Matrix(rows, grid.stride, density=x.density),
                )
                a, b = (gradient, inputs) if is_flipped else (inputs, gradient)
                multiply(graph, a.T, b, total, (*shape, block.size), scratch, total)
                graph.writer.call(
                    layout.add_rows, source=gradient.address, source_row=gradient.row, out=bias_sums,
                    rows=block.size, columns=outputs, accumulate=True,
                )  # fmt: skip

        def finish() -> None:
            n_bytes = (round_up(depth, graph.lanes) + 1) * outputs * graph.item
            (compact,) = graph.workspace(n_bytes)
            sizes = {"rows": shape[0], "columns": shape[1], "out_row": outputs}
            graph.writer.call(
                layout.transpose if is_flipped else layout.copy,
                source=sums,
                source_row=stride,
                out=compact,
                **sizes,
            )
            graph.copy(bias_sums, compact + depth * outputs * graph.item, outputs)
            if self._n_merged == 1:
                graph.copy(compact, partials.here, (depth + 1) * outputs)
            else:
                rows, positions, true_rows = self._copies
                sources = rows * outputs + positions * self._filters
                self._mix(compact, partials.here, int(true_rows.max()) + 1, true_rows, sources)

        def clear() -> None:
            graph.writer.call(windows.clear, out=sums, count=size)

        graph.stages.append(
            Node(
                emit, [x, dz], [], self.group, before=clear, after=finish, regions=[partials.region]
            )
        )
