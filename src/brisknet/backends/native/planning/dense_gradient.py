"""A dense layer's weight gradient. Each task sums it for some rows of W, and updates those rows."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from brisknet.backends.native.kernels import layout, sparse
from brisknet.backends.native.planning.dense import (
    SparseInput,
    csr_arguments,
    rows_of,
    stays_in_place,
)
from brisknet.backends.native.planning.graph import (
    ROWS,
    Buffer,
    Graph,
    Job,
    Node,
    ceil_div,
    round_up,
)
from brisknet.backends.native.planning.partials import Partials
from brisknet.backends.native.planning.products import (
    Matrix,
    is_paired,
    multiply,
    scratch_for,
    slots,
)
from brisknet.backends.native.planning.program import BATCH, FIRST, Affine, Piece
from brisknet.backends.native.planning.updating import Apply, Updater
from brisknet.backends.native.sharing import SLOTS_PER_UPDATE
from brisknet.layers.operations import Parameters

TRANSPOSE_SLOTS = 16  # per vector
FETCH_SLOTS = 4  # per vector of dz, all of which each task reads
TASK_SLOTS = 1500
BAND_BYTES = 16 * 1024  # of gradient, laid out like theta and applied while still in L1
TASK_BYTES = 128 * 1024  # of gradient, which waits in L2 between the product and the update
VALUES_PER_PARTIAL_TASK = 2000
SPARSE_TASKS = 8  # each looks through all of the batch's non-zeros


class Cut(NamedTuple):
    """Tasks of `size` rows. x^T dz skips the zeros of x; flipped, (dz^T x)^T skips those of dz."""

    is_flipped: bool
    size: int


class WeightGradient:
    def __init__(self, graph: Graph, updater: Updater, dz: Buffer, parameters: Parameters) -> None:
        self._graph, self._updater, self._dz, self._parameters = graph, updater, dz, parameters
        self._inputs, self._outputs = parameters.fan_in, parameters.outputs
        self._multiply = functools.partial(multiply, graph, paired=is_paired(graph, parameters))
        self._padded_outputs = round_up(self._outputs, graph.lanes)
        self._band = round_up(ceil_div(BAND_BYTES, self._outputs * graph.item), graph.lanes)

    def add_jobs(self, x: Buffer | SparseInput) -> None:
        graph, dz = self._graph, self._dz
        if isinstance(x, SparseInput):
            graph.last.append(Job(self._from_sparse, [dz]))
        elif self._is_cheaper_by_chunks(x):
            self._by_chunks(x)
            return
        else:
            source = x.taken or x
            reads = [dz] if source.retake else [source, dz]
            graph.last.append(Job(lambda: self._from_dense(source), reads))

        def sum_rows(out: Affine) -> None:
            self._add_rows(dz.base, BATCH, out)

        graph.last.append(Job(lambda: self._update_biases(sum_rows, graph.batch), [dz]))

    def _is_cheaper_by_chunks(self, x: Buffer) -> bool:
        """Whether partial gradients are less to pass between threads than x and dz."""
        graph = self._graph
        activations = graph.batch * (2 * self._padded_outputs + (0 if x.is_input else self._inputs))
        return graph.has_fixed_chunks and graph.n_chunks * self._parameters.size < activations

    def _by_chunks(self, x: Buffer) -> None:
        graph, dz, inputs, outputs = self._graph, self._dz, self._inputs, self._outputs
        is_flipped = self._task_cost(x, True, inputs) < self._task_cost(x, False, inputs)
        shape = (outputs, inputs) if is_flipped else (inputs, outputs)
        stride = graph.stride_for(shape[1])
        weights, biases = Partials(graph, shape[0] * stride), Partials(graph, outputs)

        def emit() -> None:
            (scratch,) = graph.workspace(scratch_for(graph, graph.chunk))
            a, b = (rows_of(each, each.here) for each in ((dz, x) if is_flipped else (x, dz)))
            self._multiply(a.T, b, Matrix(weights.here, stride), (*shape, ROWS), scratch)
            self._add_rows(dz.here, ROWS, biases.here)

        graph.stages.append(Node(emit, [x, dz], [], regions=[weights.region, biases.region]))
        self._add_jobs_for_partials(weights, biases, stride, is_flipped)

    def _add_jobs_for_partials(
        self, weights: Partials, biases: Partials, stride: int, is_flipped: bool
    ) -> None:
        """Add up the chunks' gradients and apply them. `stride` is that of the partial matrices."""
        graph, inputs, outputs = self._graph, self._inputs, self._outputs
        n_tasks = min(max(self._parameters.size // VALUES_PER_PARTIAL_TASK, 1), graph.n_chunks)
        size = round_up(ceil_div(inputs, n_tasks), graph.lanes if is_flipped else 1)

        def emit() -> None:
            summed_stride = graph.stride_for(size) if is_flipped else stride
            summed, band, _, _ = self._workspace((outputs if is_flipped else size) * summed_stride)
            cost = weights.size / graph.lanes * (SLOTS_PER_UPDATE + FETCH_SLOTS * graph.n_chunks)
            with self._updater.tasks(inputs, size, cost + TASK_SLOTS, regularised=True) as (
                task,
                apply,
            ):
                found = Matrix(summed, summed_stride)
                if is_flipped:
                    weights.add_up(summed, task.start, task.size, outputs, (stride, summed_stride))
                else:
                    weights.add_up(summed, task.start * stride, task.size * stride)
                self._apply(task, apply, found.T if is_flipped else found, band)

        def sum_chunks(out: Affine) -> None:
            biases.add_up(out, 0, outputs)

        graph.last += [Job(emit), Job(lambda: self._update_biases(sum_chunks, graph.n_chunks))]

    def _workspace(self, gradient_size: int, input_size: int = 0) -> list[Affine]:
        graph = self._graph
        return graph.workspace(
            gradient_size * graph.item,
            self._band * self._outputs * graph.item,
            scratch_for(graph, graph.batch),
            input_size * graph.item,
        )

    def _task_cost(self, x: Buffer, is_flipped: bool, size: int) -> float:
        graph, vectors = self._graph, self._padded_outputs / self._graph.lanes
        if is_flipped:
            per_row = self._outputs * slots(graph, size, self._dz.density)
        else:
            per_row = size * slots(graph, self._outputs, x.density)
        per_vector = SLOTS_PER_UPDATE + is_flipped * TRANSPOSE_SLOTS
        return (
            graph.batch * (per_row + vectors * FETCH_SLOTS)
            + size * vectors * per_vector
            + TASK_SLOTS
        )

    def _best_cut(self, x: Buffer) -> Cut:
        """The cut that two threads would finish first. It never depends on the real thread count,
        since it fixes the order in which the reported penalty is summed.
        """
        graph, inputs = self._graph, self._inputs
        share = self._parameters.size / self._updater.theta_size

        def even(most: int, multiple: int) -> list[int]:
            fewest = ceil_div(inputs, most)
            return [round_up(ceil_div(inputs, count), multiple) for count in (fewest, fewest + 1)]

        def finish_time(cut: Cut) -> float:
            n_whole, rest = divmod(inputs, cut.size)
            whole = self._task_cost(x, *cut)
            last = self._task_cost(x, cut.is_flipped, rest) if rest else 0
            total, uneven = n_whole * whole + last, whole - last if n_whole % 2 else last
            # A layer that stays in place must be cut evenly itself.
            other_layers = (
                0 if stays_in_place(graph, self._parameters) else total * (1 - share) / share
            )
            return total + max(uneven - other_layers, 0)

        panel = graph.target.panel_vectors * graph.lanes
        direct_rows = max(TASK_BYTES // (self._outputs * graph.item), 96)
        cuts = [Cut(False, size) for size in even(direct_rows, graph.lanes // 2)]
        cuts += [Cut(True, size) for size in (*even(panel, graph.lanes), panel)]
        return min(cuts, key=finish_time)

    def _from_dense(self, x: Buffer) -> None:
        graph, inputs, outputs = self._graph, self._inputs, self._outputs
        is_flipped, size = self._best_cut(x)
        stride = graph.stride_for(size if is_flipped else outputs)
        x_stride = round_up(size, graph.lanes) if is_flipped else graph.stride_for(size)
        gradient, band, scratch, retaken = self._workspace(
            (outputs if is_flipped else size) * stride, graph.batch * x_stride if x.retake else 0
        )
        cost = self._task_cost(x, is_flipped, min(size, inputs)) * max(inputs / size, 1)
        with self._updater.tasks(inputs, size, cost, regularised=True) as (task, apply):
            if x.retake:
                x.retake(retaken, x_stride, task.start, task.size)
                columns = Matrix(retaken, x_stride, density=x.density)
            else:
                columns = rows_of(x, x.base + task.start * graph.item)
            found, dz = Matrix(gradient, stride), rows_of(self._dz, self._dz.base)
            first = task.start * outputs + self._parameters.start
            is_contended = not stays_in_place(graph, self._parameters)
            with self._updater.fetching(first, task.size * outputs, size * outputs, is_contended):
                if is_flipped:
                    self._multiply(dz.T, columns, found, (outputs, task.size, BATCH), scratch)
                else:
                    self._multiply(columns.T, dz, found, (task.size, outputs, BATCH), scratch)
            self._apply(task, apply, found.T if is_flipped else found, band)

    def _from_sparse(self) -> None:
        graph, dz, stride = self._graph, self._dz, self._padded_outputs
        size = max(ceil_div(self._inputs, SPARSE_TASKS), self._band)
        gradient, band, _, _ = self._workspace(size * stride)
        cost = self._parameters.size / graph.lanes * SLOTS_PER_UPDATE
        with self._updater.tasks(self._inputs, size, cost, regularised=True) as (task, apply):
            graph.writer.call(
                sparse.sparse_weight_gradient, first=FIRST, dz=dz.base, dz_row=dz.stride,
                out=gradient, out_row=stride, first_input=task.start, inputs=task.size,
                rows=BATCH, columns=self._outputs, **csr_arguments(graph),
            )  # fmt: skip
            self._apply(task, apply, Matrix(gradient, stride), band)

    def _apply(self, task: Piece, apply: Apply, gradient: Matrix, band: Affine) -> None:
        graph, outputs, start = self._graph, self._outputs, self._parameters.start
        if gradient.column == 1 and outputs >= graph.lanes:
            count, gap = task.size * outputs, gradient.row - outputs
            return apply(task.start * outputs + start, gradient.address, count, outputs, gap)
        with graph.writer.repeat(task.size, self._band) as piece:
            source = piece.start * (gradient.row * graph.item) + gradient.address
            if gradient.column != 1:
                graph.writer.call(
                    layout.transpose, source=source, source_row=gradient.column,
                    out=band, out_row=outputs, rows=outputs, columns=piece.size,
                )  # fmt: skip
            else:
                graph.writer.call(
                    layout.copy, source=source, source_row=gradient.row,
                    out=band, out_row=outputs, rows=piece.size, columns=outputs,
                )  # fmt: skip
            apply((task.start + piece.start) * outputs + start, band, piece.size * outputs)

    def _add_rows(self, dz: Affine, rows: Affine, out: Affine) -> None:
        self._graph.writer.call(
            layout.add_rows, source=dz, source_row=self._dz.stride, out=out,
            rows=rows, columns=self._outputs, accumulate=False,
        )  # fmt: skip

    def _update_biases(self, find: Callable[[Affine], None], n_rows: int) -> None:
        gradient, *_ = self._workspace(self._padded_outputs)
        cost = n_rows * max(self._outputs / self._graph.lanes, 2) * FETCH_SLOTS + TASK_SLOTS
        with self._updater.tasks(1, 1, cost, regularised=False) as (_, apply):
            find(gradient)
            apply(self._parameters.biases.start, gradient, self._outputs)
