"""A convolution as a dense layer on the contents of its windows."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from brisknet.backends.native.kernels import layout, tiles, windows
from brisknet.backends.native.planning import patches
from brisknet.backends.native.planning.geometry import group_for
from brisknet.backends.native.planning.graph import (
    ROWS,
    Buffer,
    Emit,
    Graph,
    Node,
    ceil_div,
    round_up,
)
from brisknet.backends.native.planning.merging import Merging
from brisknet.backends.native.planning.partials import Partials
from brisknet.backends.native.planning.patches import Patches
from brisknet.backends.native.planning.products import (
    Matrix,
    dense_slots,
    multiply,
    scratch_for,
    slots,
)
from brisknet.backends.native.planning.program import Affine, Piece, Size
from brisknet.layers.window import Window

BLOCK_BYTES = 24 * 1024  # of outputs, which stay in the L1 cache
PATCH_BYTES = 96 * 1024
LEAST_BLOCK, MOST_BLOCK = 128, 512
MOST_MERGED = 16
MOVE_SLOTS = 5  # per vector unfolded, copied or stored
FOLD_SLOTS = 8


class Direct:
    """Costs are in multiply-add slots per example. Weights come laid out as in theta."""

    def __init__(self, graph: Graph, window: Window, filters: int, n_merged: int) -> None:
        self._graph, self._merging = graph, Merging(graph, window, filters, n_merged)
        self._window, self._width = self._merging.window, window.n_positions * filters
        self._depth, self._outputs = self._merging.depth, self._merging.outputs
        self._padded_outputs = round_up(self._outputs, graph.lanes)
        self._positions = self._window.n_positions
        self._pieces = patches.n_pieces(self._window, graph.lanes)
        self.group = group_for(graph, window.n_positions)
        self._is_even = self.group == 1 and not self._merging.is_ragged
        self._moving = MOVE_SLOTS * (self._padded_outputs / graph.lanes + 1)

    @classmethod
    def choices(cls, graph: Graph, window: Window, filters: int) -> list[Direct]:
        most = min(MOST_MERGED, window.out[-1], ceil_div(4 * graph.lanes, filters))
        return [cls(graph, window, filters, count) for count in range(1, most + 1)]

    def forward_cost(self) -> float:
        moves = 1 if self._is_even and self._outputs == self._padded_outputs else 2
        return self._positions * (
            self._depth * dense_slots(self._graph, self._outputs) + moves * self._moving
        )

    def input_gradient_cost(self, dz_density: float) -> float:
        product = self._outputs * slots(self._graph, self._depth, dz_density)
        storing = MOVE_SLOTS * self._depth / self._graph.lanes + self._moving * (not self._is_even)
        return self._positions * (product + storing + FOLD_SLOTS * self._pieces)

    def _weight_products(self, dz_density: float) -> tuple[float, float]:
        """patches^T dz reads windows in place. Its flip must copy them, but skips zeros of dz."""
        graph = self._graph
        copying = MOVE_SLOTS * (self._pieces + self._depth / graph.lanes)
        return (
            round_up(self._depth, 4) * dense_slots(graph, self._outputs),
            round_up(self._outputs, 2) * slots(graph, self._depth, dz_density) + copying,
        )

    def weight_gradient_cost(self, dz_density: float) -> float:
        return self._positions * (
            min(self._weight_products(dz_density)) + self._moving * (not self._is_even)
        )

    def _block_size(self, unfolds: bool) -> int:
        item, total = self._graph.item, self.group * self._positions
        most = (
            PATCH_BYTES // (self._depth * item)
            if unfolds
            else BLOCK_BYTES // (self._padded_outputs * item)
        )
        return round_up(
            ceil_div(total, ceil_div(total, min(max(most, LEAST_BLOCK), MOST_BLOCK))), 8
        )

    @contextmanager
    def _blocks(self, unfolds: bool) -> Iterator[Piece]:
        with self._graph.writer.repeat(ROWS * self._positions, self._block_size(unfolds)) as block:
            yield block

    def _workspace(self, grid: Patches, unfolds: bool) -> list[Affine]:
        graph, block = self._graph, self._block_size(unfolds)
        return graph.workspace(
            grid.copy_bytes,
            block * self._padded_outputs * graph.item,
            block * grid.stride * graph.item * unfolds,
            scratch_for(graph, max(self._outputs, block)) * unfolds,
        )

    def _move_outputs(self, buffer: Buffer, room: Affine, block: Piece, inwards: bool) -> None:
        """Between a block's outputs in a buffer, and the same as padded rows."""
        writer, (starts, lengths) = self._graph.writer, self._merging.output_runs()
        starts = starts + buffer.stride * np.arange(self.group)[:, None]
        ends: list[tuple[Affine, Size]] = [
            (buffer.here, block.start * 8 + writer.constant(starts)),
            (room, writer.constant(np.arange(round_up(MOST_BLOCK, 8)) * self._padded_outputs)),
        ]
        (source, source_at), (out, out_at) = ends if inwards else ends[::-1]
        if inwards and self._merging.is_ragged:
            writer.call(windows.clear, out=room, count=block.size * self._padded_outputs)
        writer.call(
            windows.move_runs, source=source, source_at=source_at, out=out, out_at=out_at,
            count=block.size,
            lengths=block.start * 8 + writer.constant(np.tile(lengths, self.group)),
        )  # fmt: skip

    def _in_place(self, buffer: Buffer, block: Piece) -> Matrix:
        address = buffer.here + block.start * (self._outputs * self._graph.item)
        return Matrix(address, self._outputs, density=buffer.density)

    def _gradient_rows(self, dz: Buffer, room: Affine, block: Piece) -> Matrix:
        if self._is_even:
            return self._in_place(dz, block)
        self._move_outputs(dz, room, block, inwards=True)
        return Matrix(room, self._padded_outputs, density=dz.density)

    def _multiply_in_place(
        self,
        grid: Affine,
        offsets: tuple[Size, Size],
        b: Matrix,
        c: Matrix,
        start: Matrix,
        rows: Size,
        depth: Size,
    ) -> None:
        self._graph.writer.call(
            tiles.indexed_product, a=grid, row_offsets=offsets[0], step_offsets=offsets[1],
            b=b.address, b_step=b.row, start=start.address, start_row=start.row,
            c=c.address, c_row=c.row, rows=rows, columns=self._outputs, depth=depth,
        )  # fmt: skip

    def forward(self, x: Buffer, weights: Affine, prepare: list[Emit]) -> Buffer:
        graph, depth, outputs = self._graph, self._depth, self._outputs
        out, grid = (
            graph.buffer(self._width, group=self.group),
            Patches(graph, self._window, self.group, False),
        )
        stride = graph.stride_for(outputs)
        aligned = graph.shared((depth + 1) * stride * graph.item)
        is_in_place = self._is_even and outputs == self._padded_outputs

        def align() -> None:
            graph.writer.call(
                layout.copy, source=self._merging.widened(weights), source_row=outputs,
                out=aligned, out_row=stride, rows=depth + 1, columns=outputs,
            )  # fmt: skip

        def emit() -> None:
            copy, room, *_ = self._workspace(grid, unfolds=False)
            source, biases = (
                grid.pad(x.here, copy),
                Matrix(aligned + depth * stride * graph.item, 0),
            )
            with self._blocks(unfolds=False) as block:
                c = (
                    self._in_place(out, block)
                    if is_in_place
                    else Matrix(room, self._padded_outputs)
                )
                offsets = (grid.positions(block), grid.values())
                self._multiply_in_place(
                    source, offsets, Matrix(aligned, stride), c, biases, block.size, depth
                )
                if not is_in_place:
                    self._move_outputs(out, room, block, inwards=False)

        graph.stages.append(Node(emit, [x], [out], self.group, prepare=[*prepare, align]))
        return out

    def input_gradient(self, dz: Buffer, weights: Affine) -> Buffer:
        graph, window, depth, outputs = self._graph, self._window, self._depth, self._outputs
        out, grid = (
            graph.buffer(window.n_cells * window.channels, group=self.group),
            Patches(graph, window, self.group, True),
        )
        stride = round_up(depth, graph.lanes)
        transposed = graph.shared(self._padded_outputs * stride * graph.item)

        def transpose() -> None:
            graph.writer.call(
                layout.transpose, source=self._merging.widened(weights), source_row=outputs,
                out=transposed, out_row=stride, rows=depth, columns=outputs,
            )  # fmt: skip

        def emit() -> None:
            copy, room, rows, scratch = self._workspace(grid, unfolds=True)
            grid.clear(copy)
            with self._blocks(unfolds=True) as block:
                a, sizes = self._gradient_rows(dz, room, block), (block.size, depth, outputs)
                multiply(
                    graph, a, Matrix(transposed, stride), Matrix(rows, grid.stride), sizes, scratch
                )
                grid.fold(copy, rows, block)
            grid.crop(copy, out.here)

        graph.stages.append(Node(emit, [dz], [out], self.group, prepare=[transpose]))
        return out

    def weight_gradient(self, x: Buffer, dz: Buffer, partials: Partials) -> None:
        """Each chunk sums in its own memory, and then writes `partials` in theta's layout."""
        graph, depth, outputs = self._graph, self._depth, self._outputs
        grid = Patches(graph, self._window, self.group, False)
        plain_cost, flipped_cost = self._weight_products(dz.density)
        is_flipped = flipped_cost < plain_cost
        shape = (outputs, depth) if is_flipped else (depth, outputs)
        stride = graph.stride_for(shape[1])
        size = shape[0] * stride + self._padded_outputs
        sums = graph.local(size * graph.item)
        bias_sums = sums + shape[0] * stride * graph.item

        def emit() -> None:
            copy, room, rows, scratch = self._workspace(grid, is_flipped)
            source, total = grid.pad(x.here, copy), Matrix(sums, stride)
            with self._blocks(is_flipped) as block:
                gradient = self._gradient_rows(dz, room, block)
                if is_flipped:
                    grid.unfold(source, rows, block)
                    multiply(
                        graph,
                        gradient.T,
                        Matrix(rows, grid.stride),
                        total,
                        (*shape, block.size),
                        scratch,
                        total,
                    )
                else:
                    offsets = (grid.values(), grid.positions(block))
                    self._multiply_in_place(
                        source, offsets, gradient, total, total, depth, block.size
                    )
                graph.writer.call(
                    layout.add_rows, source=gradient.address, source_row=gradient.row,
                    out=bias_sums,
                    rows=block.size, columns=outputs, accumulate=True,
                )  # fmt: skip

        def finish() -> None:
            (compact,) = graph.workspace((round_up(depth, graph.lanes) + 1) * outputs * graph.item)
            graph.writer.call(
                layout.transpose if is_flipped else layout.copy, source=sums, source_row=stride,
                out=compact, out_row=outputs, rows=shape[0], columns=shape[1],
            )  # fmt: skip
            graph.copy(bias_sums, compact + depth * outputs * graph.item, outputs)
            self._merging.narrow(compact, partials.here)

        clear = graph.clearing(sums, size)
        graph.stages.append(
            Node(
                emit, [x, dz], [], self.group, before=clear, after=finish, regions=[partials.region]
            )
        )
