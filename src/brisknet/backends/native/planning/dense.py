"""A dense layer's products over the batch's rows: its output, and its input's gradient.

Normally each thread takes some rows through all of W. Where W is much larger than the batch, it is
cheaper to move activations between cores than weights, so threads take parts of W instead: the
same parts that they update.
"""

from functools import partial

from brisknet.backends.contract import CACHE_LINE
from brisknet.backends.native.kernels import elementwise, sparse, thin
from brisknet.backends.native.kernels.endings import Ending
from brisknet.backends.native.kernels.zeros import LATENCY_SLOTS
from brisknet.backends.native.planning.graph import (
    POSITION,
    ROWS,
    Buffer,
    Graph,
    Job,
    Node,
    Redo,
    ceil_div,
    round_up,
)
from brisknet.backends.native.planning.products import (
    ZERO,
    Matrix,
    dense_slots,
    is_paired,
    multiply,
    scratch_for,
)
from brisknet.backends.native.planning.program import BATCH, Affine
from brisknet.backends.native.sharing import even_chunk
from brisknet.layers.operations import Parameters

LEAST_WEIGHTS_KEPT_IN_PLACE = 32_000
MOST_ROWS_BY_COLUMNS, WEIGHTS_PER_ROW_BY_COLUMNS = 64, 3000
INPUTS_PER_BATCH_ROW = 2  # beyond this, weights outweigh the activations that would move
THIN_SLOTS_PER_VECTOR, THIN_SLOTS_PER_OUTPUT, THIN_SLOTS_PER_ROW = 2, 3, 8
MOST_THIN_INPUTS = 4096  # each output reads a block of rows again, which must stay in cache


class SparseInput:
    """Stands in for the buffer of inputs when they are a CSR matrix."""


def csr_arguments(graph: Graph) -> dict[str, Affine]:
    return {name: graph.named(name) for name in ("values", "indices", "starts", "order")}


def rows_of(buffer: Buffer, address: Affine) -> Matrix:
    return Matrix(address, buffer.stride, density=buffer.density)


def stays_in_place(graph: Graph, parameters: Parameters) -> bool:
    """Whether threads share this layer by rows of W. It depends on the shapes alone."""
    return (
        graph.is_training
        and parameters.size >= LEAST_WEIGHTS_KEPT_IN_PLACE
        and parameters.fan_in
        >= max(INPUTS_PER_BATCH_ROW * graph.batch, 4 * CACHE_LINE // graph.item)
    )


def _with_endings(trace: Redo) -> Buffer:
    out = trace(Ending.NONE, None)
    out.redo = trace
    return out


def _rows_times(
    graph: Graph,
    a: Buffer,
    b: Matrix,
    columns: int,
    start: Matrix,
    paired: bool,
    ending: Ending,
    kept: Buffer | None = None,
) -> Buffer:
    out = graph.buffer(columns)

    def emit() -> None:
        (scratch,) = graph.workspace(scratch_for(graph, a.width))
        sizes = (ROWS, columns, a.width)
        multiply(
            graph, rows_of(a, a.here), b, rows_of(out, out.here), sizes, scratch, start, paired,
            ending, kept.here if kept else 0,
        )  # fmt: skip

    graph.stages.append(Node(emit, [a, kept] if kept else [a], [out]))
    return out


def _linear_by_halves(graph: Graph, x: Buffer, parameters: Parameters) -> Buffer:
    """Each half of the inputs gives a partial output. Always two, whatever the threads."""
    inputs, outputs = parameters.fan_in, parameters.outputs
    half = round_up(ceil_div(inputs, 2), CACHE_LINE // graph.item)
    chunk = even_chunk(graph.batch, max(graph.threads // 2, 1))
    # The thread that takes some columns will also find their gradient, so it keeps them.
    x.taken = graph.buffer(inputs, x.density) if x.retake else None
    whole = x.taken or x

    def add_job(first: int, count: int, start: Matrix) -> Buffer:
        out, paired = graph.buffer(outputs), is_paired(graph, parameters)
        weights = Matrix(graph.theta(parameters.start + first * outputs), outputs)

        def emit() -> None:
            (scratch,) = graph.workspace(scratch_for(graph, count))
            with graph.writer.tasks(graph.batch, chunk, cost=1, over_batch=True) as task:
                a = rows_of(whole, whole.base + (task.start * whole.stride + first) * graph.item)
                if x.retake:
                    x.retake(a.address, a.row, first, count, task)
                mine = graph.rows_region(out, chunk)
                with graph.wishing([mine]):
                    c, sizes = rows_of(out, mine.start), (task.size, outputs, count)
                    multiply(graph, a, weights, c, sizes, scratch, start, paired)

        graph.stages.append(Job(emit, [], [out, whole]) if x.retake else Job(emit, [x], [out]))
        return out

    one = add_job(0, half, Matrix(graph.theta(parameters.biases.start), 0))
    other = add_job(half, inputs - half, ZERO)
    out = graph.buffer(outputs)
    return graph.add_call(
        elementwise.add, out, {"a": one, "b": other, "stride": out.stride, "columns": outputs}
    )


def _linear_by_columns(graph: Graph, x: Buffer, parameters: Parameters, ending: Ending) -> Buffer:
    """For predicting a few rows: each thread reads only its own part of W, and keeps it cached."""
    inputs, outputs, out = parameters.fan_in, parameters.outputs, graph.buffer(parameters.outputs)
    share = round_up(ceil_div(outputs, graph.threads), CACHE_LINE // graph.item)
    size = max(share, LATENCY_SLOTS * graph.lanes)

    def emit() -> None:
        room, scratch = graph.workspace(
            graph.batch * x.stride * graph.item if x.retake else 0, scratch_for(graph, inputs)
        )
        with graph.writer.tasks(outputs, size, cost=1) as task:
            if x.retake:
                x.retake(room, x.stride, 0, inputs)
            weights, biases = (
                graph.theta(task.start + start)
                for start in (parameters.start, parameters.biases.start)
            )
            multiply(
                graph, rows_of(x, room if x.retake else x.base), Matrix(weights, outputs),
                rows_of(out, out.base + task.start * graph.item), (BATCH, task.size, inputs),
                scratch, Matrix(biases, 0), ending=ending,
            )  # fmt: skip

    graph.stages.append(Job(emit, [] if x.retake else [x], [out]))
    return out


def _is_read_by_columns(graph: Graph, parameters: Parameters) -> bool:
    return (
        not graph.is_training
        and graph.threads > 1
        and graph.batch <= min(MOST_ROWS_BY_COLUMNS, parameters.size / WEIGHTS_PER_ROW_BY_COLUMNS)
        and parameters.size >= LEAST_WEIGHTS_KEPT_IN_PLACE
        and parameters.outputs >= 2 * LATENCY_SLOTS * graph.lanes
    )


def _is_thin(graph: Graph, parameters: Parameters) -> bool:
    """By the layer's shape alone, since the two ways round differently."""
    inputs, outputs = parameters.fan_in, parameters.outputs
    vectors = ceil_div(inputs, graph.lanes) * max(thin.ROWS_AT_ONCE / graph.lanes, 1)
    per_output = THIN_SLOTS_PER_VECTOR * vectors + THIN_SLOTS_PER_OUTPUT
    is_cheaper = outputs * per_output + THIN_SLOTS_PER_ROW < inputs * dense_slots(graph, outputs)
    return is_cheaper and outputs <= graph.lanes and inputs <= MOST_THIN_INPUTS


def _thin_linear(graph: Graph, x: Buffer, parameters: Parameters) -> Buffer:
    inputs, out = parameters.fan_in, graph.buffer(parameters.outputs)

    def emit() -> None:
        (scratch,) = graph.workspace(graph.lanes * round_up(inputs, graph.lanes) * graph.item)
        graph.writer.call(
            thin.thin_linear, x=x.here, x_row=x.stride, weights=graph.theta(parameters.start),
            biases=graph.theta(parameters.biases.start), out=out.here, out_row=out.stride,
            rows=ROWS, inputs=inputs, outputs=parameters.outputs, scratch=scratch,
        )  # fmt: skip

    graph.stages.append(Node(emit, [x], [out]))
    return out


def linear(graph: Graph, x: Buffer | SparseInput, parameters: Parameters) -> Buffer:
    weights, biases = graph.theta(parameters.start), graph.theta(parameters.biases.start)
    outputs = parameters.outputs
    if isinstance(x, SparseInput):
        out = graph.buffer(outputs)
        layer = {"weights": weights, "biases": biases, "first": POSITION, **csr_arguments(graph)}
        return graph.add_call(
            sparse.sparse_linear, out, {**layer, "out_row": out.stride, "columns": outputs}
        )
    if stays_in_place(graph, parameters):
        return _linear_by_halves(graph, x, parameters)
    if _is_thin(graph, parameters):
        return _thin_linear(graph, x, parameters)
    if _is_read_by_columns(graph, parameters):
        return _with_endings(lambda ending, _: _linear_by_columns(graph, x, parameters, ending))
    factors = (x, Matrix(weights, outputs), outputs, Matrix(biases, 0))
    return _with_endings(partial(_rows_times, graph, *factors, is_paired(graph, parameters)))


def input_gradient(graph: Graph, dz: Buffer, parameters: Parameters) -> Buffer:
    if stays_in_place(graph, parameters):
        return _with_endings(partial(_input_gradient_by_columns, graph, dz, parameters))
    weights = Matrix(graph.theta(parameters.start), parameters.outputs)
    factors = (dz, weights.T, parameters.fan_in, ZERO)
    return _with_endings(partial(_rows_times, graph, *factors, is_paired(graph, parameters)))


def _input_gradient_by_columns(
    graph: Graph, dz: Buffer, parameters: Parameters, ending: Ending, kept: Buffer | None
) -> Buffer:
    inputs, outputs = parameters.fan_in, parameters.outputs
    out = graph.buffer(inputs)

    def emit() -> None:
        (scratch,) = graph.workspace(scratch_for(graph, outputs))
        size = round_up(ceil_div(inputs, graph.threads), graph.lanes)
        with graph.writer.tasks(inputs, size, cost=1) as task:
            weights = Matrix(graph.theta(task.start * outputs + parameters.start), outputs)
            c = rows_of(out, out.base + task.start * graph.item)
            multiply(
                graph, rows_of(dz, dz.base), weights.T, c, (BATCH, task.size, outputs), scratch,
                paired=is_paired(graph, parameters), ending=ending,
                kept=kept.base + task.start * graph.item if kept else 0,
            )  # fmt: skip

    graph.stages.append(Job(emit, [dz, kept] if kept else [dz], [out]))
    return out
