"""The layers' primitive operations, recorded as a graph instead of carried out."""

from brisknet.backends.native.codegen.kernel import Kernel
from brisknet.backends.native.kernels import elementwise, loss
from brisknet.backends.native.planning import dense
from brisknet.backends.native.planning.dense import SparseInput
from brisknet.backends.native.planning.dense_gradient import WeightGradient
from brisknet.backends.native.planning.graph import BATCH_ROW, Buffer, Graph
from brisknet.backends.native.planning.program import STEP, Affine
from brisknet.backends.native.planning.updating import Updater
from brisknet.formulas.activations import Nonlinearity
from brisknet.formulas.noise import dropout_threshold
from brisknet.layers.operations import Parameters

# Only chooses between layouts. Each product counts the actual zeros as it runs.
RELU_DENSITY = 0.5


class Tracer:
    def __init__(self, graph: Graph, training: bool, updater: Updater | None = None) -> None:
        self._graph, self.training, self._updater = graph, training, updater

    def map(
        self,
        kernel: Kernel,
        main: Buffer,
        density: float = 1.0,
        **arguments: Buffer | Affine | float,
    ) -> Buffer:
        """Call a kernel whose buffers all have the shape of `main`, which it may overwrite."""
        out = self._graph.buffer(main.width, density)
        return self._graph.add_call(
            kernel, out, overwrites=main, stride=main.stride, columns=main.width, **arguments
        )

    def linear(self, x: Buffer | SparseInput, parameters: Parameters) -> Buffer:
        return dense.linear(self._graph, x, parameters)

    def input_gradient(self, dz: Buffer, parameters: Parameters) -> Buffer:
        return dense.input_gradient(self._graph, dz, parameters)

    def weight_gradient(self, x: Buffer | SparseInput, dz: Buffer, parameters: Parameters) -> None:
        assert self._updater
        WeightGradient(self._graph, self._updater, dz, parameters).add_jobs(x)

    def activate(self, h: Nonlinearity, z: Buffer) -> Buffer:
        density = RELU_DENSITY if h.makes_zeros else 1.0
        return self.map(elementwise.ACTIVATE[h.name], z, density, z=z)

    def activation_gradient(self, h: Nonlinearity, kept: Buffer, dq: Buffer) -> Buffer:
        density = dq.density * (RELU_DENSITY if h.makes_zeros else 1.0)
        return self.map(elementwise.ACTIVATION_GRADIENT[h.name], dq, density, kept=kept, dq=dq)

    def dropout(self, x: Buffer, rate: float, stream: int) -> Buffer:
        named = self._graph.named
        return self.map(
            elementwise.dropout, x, x.density * (1 - rate), x=x,
            seed=named("seed"), stream=stream, step=named("first_step") + STEP, first_row=BATCH_ROW,
            threshold=dropout_threshold(rate), boost=1 / (1 - rate),
        )  # fmt: skip

    def log_softmax(self, z: Buffer) -> Buffer:
        return self.map(loss.log_softmax, z, z=z)
