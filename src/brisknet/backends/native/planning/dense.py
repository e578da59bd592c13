"""A dense layer's products over the batch's rows: its output, and its input's gradient."""

from brisknet.backends.native.kernels import sparse
from brisknet.backends.native.planning.graph import POSITION, ROWS, Buffer, Graph, Node
from brisknet.backends.native.planning.products import ZERO, Matrix, multiply, scratch_for
from brisknet.backends.native.planning.program import Affine
from brisknet.layers.operations import Parameters


class SparseInput:
    """Stands in for the buffer of inputs when they are a CSR matrix."""


def csr_arguments(graph: Graph) -> dict[str, Affine]:
    return {name: graph.named(name) for name in ("values", "indices", "starts", "order")}


def rows_of(buffer: Buffer, address: Affine) -> Matrix:
    return Matrix(address, buffer.stride, density=buffer.density)


def _rows_times(graph: Graph, a: Buffer, b: Matrix, columns: int, start: Matrix) -> Buffer:
    out = graph.buffer(columns)

    def emit() -> None:
        (scratch,) = graph.workspace(scratch_for(graph, a.width))
        sizes = (ROWS, columns, a.width)
        multiply(graph, rows_of(a, a.here), b, rows_of(out, out.here), sizes, scratch, start)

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
        first=POSITION, weights=weights, biases=biases, **csr_arguments(graph),
    )  # fmt: skip


def input_gradient(graph: Graph, dz: Buffer, parameters: Parameters) -> Buffer:
    weights = Matrix(graph.theta(parameters.start), parameters.outputs)
    return _rows_times(graph, dz, weights.T, parameters.fan_in, ZERO)
