"""The layers' primitive operations, recorded as a graph instead of carried out."""

from collections.abc import Mapping

from brisknet.backends.native.codegen.kernel import Kernel
from brisknet.backends.native.kernels import elementwise, loss
from brisknet.backends.native.kernels.endings import FUSED, Ending
from brisknet.backends.native.planning import convolution, dense, embedding
from brisknet.backends.native.planning.dense import SparseInput
from brisknet.backends.native.planning.dense_gradient import WeightGradient
from brisknet.backends.native.planning.graph import BATCH_ROW, Argument, Buffer, Graph
from brisknet.backends.native.planning.normalisation import Normalisation
from brisknet.backends.native.planning.pooling import Pooling
from brisknet.backends.native.planning.program import STEP
from brisknet.backends.native.planning.updating import Updater
from brisknet.formulas.activations import Nonlinearity
from brisknet.formulas.noise import dropout_threshold
from brisknet.layers.operations import Lookup, Parameters
from brisknet.layers.window import Window

# Only chooses between methods. Each product counts the actual zeros as it runs.
RELU_DENSITY = 0.5


class Tracer:
    def __init__(self, graph: Graph, training: bool, updater: Updater | None = None) -> None:
        self._graph, self.training, self._updater = graph, training, updater
        self._convolved: dict[Buffer, tuple[Buffer, Parameters, Window]] = {}

    def map(
        self, kernel: Kernel, main: Buffer, arguments: Mapping[str, Argument], density: float = 1.0
    ) -> Buffer:
        """Call a kernel whose buffers all have the shape of `main`, which it may overwrite."""
        buffers = [each for each in arguments.values() if isinstance(each, Buffer)]
        out = self._graph.buffer(
            main.width, density, min(filter(None, (each.group for each in buffers)), default=None)
        )
        shape = {"stride": main.stride, "columns": main.width}
        return self._graph.add_call(kernel, out, {**arguments, **shape}, overwrites=main)

    def linear(
        self, x: Buffer | SparseInput, parameters: Parameters, window: Window | None
    ) -> Buffer:
        if window is None:
            return dense.linear(self._graph, x, parameters)
        assert isinstance(x, Buffer)
        z = convolution.convolve(
            self._graph, x, parameters, window, self._graph.theta(parameters.start), []
        )
        self._convolved[z] = (x, parameters, window)
        return z

    def input_gradient(self, dz: Buffer, parameters: Parameters, window: Window | None) -> Buffer:
        if window is None:
            return dense.input_gradient(self._graph, dz, parameters)
        return convolution.input_gradient(self._graph, dz, parameters, window)

    def weight_gradient(
        self, x: Buffer | SparseInput, dz: Buffer, parameters: Parameters, window: Window | None
    ) -> None:
        assert self._updater
        if window is None:
            WeightGradient(self._graph, self._updater, dz, parameters).add_jobs(x)
        else:
            assert isinstance(x, Buffer)
            convolution.weight_gradient(self._graph, self._updater, x, dz, parameters, window)

    def embed(self, x: Buffer, parameters: Parameters, lookup: Lookup) -> Buffer:
        return embedding.embed(self._graph, x, parameters, lookup)

    def embedding_gradient(
        self, x: Buffer, dq: Buffer, parameters: Parameters, lookup: Lookup
    ) -> None:
        assert self._updater
        embedding.gradient(self._graph, self._updater, x, dq, parameters, lookup)

    def activate(self, h: Nonlinearity, z: Buffer) -> Buffer:
        if h is FUSED and z.redo:
            q = z.redo(Ending.ACTIVATION, None)
        else:
            q = self.map(elementwise.ACTIVATE[h.name], z, {"z": z})
        q.density = RELU_DENSITY if h.makes_zeros else 1.0
        return q

    def activation_gradient(self, h: Nonlinearity, kept: Buffer, dq: Buffer) -> Buffer:
        # A grid's rows are taken in groups of their own, so those would have to be held longer.
        if h is FUSED and dq.redo and not kept.group:
            dz = dq.redo(Ending.GRADIENT, kept)
        else:
            dz = self.map(elementwise.ACTIVATION_GRADIENT[h.name], dq, {"kept": kept, "dq": dq})
        dz.density = dq.density * (RELU_DENSITY if h.makes_zeros else 1.0)
        return dz

    def add(self, a: Buffer, b: Buffer) -> Buffer:
        return self.map(elementwise.add, a, {"a": a, "b": b})

    def dropout(self, x: Buffer, rate: float, stream: int) -> Buffer:
        named = self._graph.named
        arguments: dict[str, Argument] = {
            "x": x,
            "seed": named("seed"),
            "stream": stream,
            "step": named("first_step") + STEP,
            "places": named("places"),
            "first_row": BATCH_ROW,
            "threshold": dropout_threshold(rate),
            "boost": 1 / (1 - rate),
        }
        return self.map(elementwise.dropout, x, arguments, x.density * (1 - rate))

    def log_softmax(self, z: Buffer) -> Buffer:
        return self.map(loss.log_softmax, z, {"z": z})

    def max_pool(self, x: Buffer, window: Window) -> tuple[Buffer, Buffer]:
        return Pooling(self._graph, window).maximum(x)

    def max_pool_gradient(self, dq: Buffer, winners: Buffer, window: Window) -> Buffer:
        return Pooling(self._graph, window).maximum_gradient(dq, winners)

    def average_pool(self, x: Buffer, window: Window) -> Buffer:
        return Pooling(self._graph, window).average(x, is_backward=False)

    def average_pool_gradient(self, dq: Buffer, window: Window) -> Buffer:
        return Pooling(self._graph, window).average(dq, is_backward=True)

    def normalise(
        self, x: Buffer, parameters: Parameters, running: slice
    ) -> tuple[Buffer, Normalisation]:
        graph = self._graph
        normalisation = Normalisation(graph, x.width, parameters, running, self.training)
        if graph.is_training or x not in self._convolved:
            return normalisation.forward(x), normalisation
        # Convolve again with folded weights. The first convolution is dropped if nothing reads it.
        source, before, window = self._convolved[x]
        folded = graph.shared(before.size * graph.item)
        prepare = [lambda: normalisation.fold_into(before, folded)]
        return convolution.convolve(graph, source, before, window, folded, prepare), normalisation

    def normalise_gradient(
        self, x: Buffer, dq: Buffer, parameters: Parameters, used: Normalisation
    ) -> Buffer:
        assert self._updater
        return used.backward(x, dq, self._updater)
