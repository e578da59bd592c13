"""A dense layer's three products as kernel calls."""

from brisknet.backends.native.kernels import layout, sparse
from brisknet.backends.native.planning.graph import (
    POSITION,
    ROWS,
    Buffer,
    Graph,
    Job,
    Node,
    ceil_div,
    round_up,
)
from brisknet.backends.native.planning.products import (
    ZERO,
    Matrix,
    multiply,
    ones,
    scratch_for,
    slots,
)
from brisknet.backends.native.planning.program import BATCH, FIRST, Affine, Piece
from brisknet.backends.native.planning.updating import Apply, Updater
from brisknet.backends.native.sharing import SLOTS_PER_UPDATE
from brisknet.layers.operations import Parameters

TRANSPOSE_SLOTS = 6  # per vector
BAND_BYTES = 16 * 1024  # of gradient, laid out like theta and applied while still in L1
TASK_BYTES = 128 * 1024  # of gradient, which waits in L2 between the product and the update
LEAST_TASK_ROWS = 16
SPARSE_TASKS = 8  # each looks through all of the batch's non-zeros


class SparseInput:
    """Stands in for the buffer of inputs when they are a CSR matrix."""


def _csr(graph: Graph) -> dict[str, Affine]:
    return {name: graph.named(name) for name in ("values", "indices", "starts", "order")}


def _matrix(buffer: Buffer, address: Affine) -> Matrix:
    return Matrix(address, buffer.stride, density=buffer.density)


def _rows_times(graph: Graph, a: Buffer, b: Matrix, columns: int, start: Matrix) -> Buffer:
    out = graph.buffer(columns)

    def emit() -> None:
        (scratch,) = graph.workspace(scratch_for(graph, a.width))
        multiply(
            graph, _matrix(a, a.here), b, _matrix(out, out.here),
            rows=ROWS, columns=columns, depth=a.width, start=start, scratch=scratch,
        )  # fmt: skip

    graph.stages.append(Node(emit, [a], [out]))
    return out


def linear(graph: Graph, x: Buffer | SparseInput, parameters: Parameters) -> Buffer:
    weights, biases = graph.theta(parameters.start), graph.theta(parameters.biases.start)
    outputs = parameters.outputs
    if isinstance(x, Buffer):
        return _rows_times(graph, x, Matrix(weights, outputs), outputs, Matrix(biases, 0))
    out = graph.buffer(outputs)
    return graph.add_call(
        sparse.sparse_linear, out, out_row=out.stride, columns=outputs,
        first=POSITION, weights=weights, biases=biases, **_csr(graph),
    )  # fmt: skip


def input_gradient(graph: Graph, dz: Buffer, parameters: Parameters) -> Buffer:
    weights = Matrix(graph.theta(parameters.start), parameters.outputs)
    return _rows_times(graph, dz, weights.T, parameters.fan_in, ZERO)


class WeightGradient:
    """Each task takes some rows of W: it sums their gradient over the batch and updates them."""

    def __init__(self, graph: Graph, updater: Updater, dz: Buffer, parameters: Parameters) -> None:
        self._graph, self._updater, self._dz, self._parameters = graph, updater, dz, parameters
        self._inputs, self._outputs = parameters.fan_in, parameters.outputs
        self._padded_outputs = round_up(self._outputs, graph.lanes)
        self._vectors = self._inputs * self._outputs / graph.lanes
        self._band = round_up(ceil_div(BAND_BYTES, self._outputs * graph.item), graph.lanes)

    def add_jobs(self, x: Buffer | SparseInput) -> None:
        if isinstance(x, Buffer):
            weights = Job(lambda: self._from_dense(x), [x, self._dz])
        else:
            weights = Job(self._from_sparse, [self._dz])
        self._graph.last += [weights, Job(self._biases, [self._dz])]

    def _workspace(self, gradient_size: int) -> list[Affine]:
        graph = self._graph
        return graph.workspace(
            gradient_size * graph.item,
            self._band * self._outputs * graph.item,
            scratch_for(graph, graph.batch),
        )

    def _task_rows(self, most: int, multiple: int) -> int:
        """Even tasks of at most `most` rows, and two at least, so that one layer can fill cores."""
        size = ceil_div(self._inputs, max(ceil_div(self._inputs, most), 2))
        return round_up(max(size, LEAST_TASK_ROWS), multiple)

    def _from_dense(self, x: Buffer) -> None:
        """x^T dz skips the zeros of x, and (dz^T x)^T those of dz. Each suits other widths."""
        graph, dz, inputs, outputs = self._graph, self._dz, self._inputs, self._outputs
        direct = graph.batch * inputs * slots(graph, outputs, x.density)
        flipped = graph.batch * outputs * slots(graph, inputs, dz.density)
        flipped += self._vectors * TRANSPOSE_SLOTS
        cost = min(direct, flipped) + self._vectors * SLOTS_PER_UPDATE
        if flipped < direct:
            panel = graph.target.panel_vectors * graph.lanes
            size = min(panel, round_up(inputs, graph.lanes))
            stride = graph.stride_for(size)
            gradient, band, scratch = self._workspace(outputs * stride)
        else:
            size = self._task_rows(max(TASK_BYTES // (outputs * graph.item), 96), 8)
            stride = graph.stride_for(outputs) if outputs % 128 == 0 else self._padded_outputs
            gradient, band, scratch = self._workspace(size * stride)
        with self._updater.tasks(inputs, size, cost, regularised=True) as (task, apply):
            pair = [_matrix(x, x.base + task.start * graph.item), _matrix(dz, dz.base)]
            sizes: list[Affine | int] = [task.size, outputs]
            if flipped < direct:
                pair, sizes = pair[::-1], sizes[::-1]
            multiply(
                graph, pair[0].T, pair[1], Matrix(gradient, stride),
                rows=sizes[0], columns=sizes[1], depth=BATCH, scratch=scratch,
            )  # fmt: skip
            found = Matrix(gradient, stride)
            self._apply(task, apply, found.T if flipped < direct else found, band)

    def _from_sparse(self) -> None:
        graph, dz, stride = self._graph, self._dz, self._padded_outputs
        size = max(ceil_div(self._inputs, SPARSE_TASKS), self._band)
        gradient, band, _ = self._workspace(size * stride)
        cost = self._vectors * SLOTS_PER_UPDATE
        with self._updater.tasks(self._inputs, size, cost, regularised=True) as (task, apply):
            graph.writer.call(
                sparse.sparse_weight_gradient, first=FIRST, dz=dz.base, dz_row=dz.stride,
                out=gradient, out_row=stride, first_input=task.start, inputs=task.size,
                rows=BATCH, columns=self._outputs, **_csr(graph),
            )  # fmt: skip
            self._apply(task, apply, Matrix(gradient, stride), band)

    def _apply(self, task: Piece, apply: Apply, gradient: Matrix, band: Affine) -> None:
        graph, outputs = self._graph, self._outputs
        with graph.writer.repeat(task.size, self._band) as piece:
            source = piece.start * (gradient.row * graph.item) + gradient.address
            if gradient.column != 1:
                graph.writer.call(
                    layout.transpose, source=source, source_row=gradient.column,
                    out=band, out_row=outputs, rows=outputs, columns=piece.size,
                )  # fmt: skip
                source = band
            elif gradient.row != outputs:
                graph.writer.call(
                    layout.copy, source=source, source_row=gradient.row,
                    out=band, out_row=outputs, rows=piece.size, columns=outputs,
                )  # fmt: skip
                source = band
            position = (task.start + piece.start) * outputs + self._parameters.start
            apply(position, source, piece.size * outputs)

    def _biases(self) -> None:
        graph, dz, outputs = self._graph, self._dz, self._outputs
        gradient, _, scratch = self._workspace(self._padded_outputs)
        cost = 2 * graph.batch * max(outputs / graph.lanes, 4)
        with self._updater.tasks(1, 1, cost, regularised=False) as (_, apply):
            multiply(
                graph, ones(graph), Matrix(dz.base, dz.stride), Matrix(gradient, 0),
                rows=1, columns=outputs, depth=BATCH, scratch=scratch,
            )  # fmt: skip
            apply(self._parameters.biases.start, gradient, outputs)
