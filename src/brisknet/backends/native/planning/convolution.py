"""Choosing the cheapest method for each of a convolution's three products."""

from dataclasses import replace

from brisknet.backends.native.kernels import layout, windows
from brisknet.backends.native.planning.direct import Direct
from brisknet.backends.native.planning.graph import Buffer, Emit, Graph
from brisknet.backends.native.planning.partials import Partials
from brisknet.backends.native.planning.program import Affine, Piece
from brisknet.backends.native.planning.updating import VALUES_PER_UPDATE, Updater
from brisknet.backends.native.planning.winograd import Winograd
from brisknet.layers.operations import Parameters
from brisknet.layers.window import Window


def _methods(graph: Graph, window: Window, filters: int) -> list[Direct | Winograd]:
    return [*Direct.choices(graph, window, filters), *Winograd.choices(graph, window, filters)]


def _best_forward(graph: Graph, window: Window, filters: int) -> Direct | Winograd:
    return min(_methods(graph, window, filters), key=lambda each: each.forward_cost())


def convolve(
    graph: Graph,
    x: Buffer,
    parameters: Parameters,
    window: Window,
    weights: Affine,
    prepare: list[Emit],
) -> Buffer:
    """`prepare` makes the `weights`, if they are not theta's own."""
    return _best_forward(graph, window, parameters.outputs).forward(x, weights, prepare)


def _reversed(window: Window, filters: int) -> Window | None:
    """With a stride of 1, the input's gradient is itself a convolution of the output's."""
    axes = zip(window.size, window.dilation, window.before, strict=True)
    before = tuple((size - 1) * gap - margin for size, gap, margin in axes)
    if max(window.stride) > 1 or min(before) < 0:
        return None
    return replace(window, grid=window.out, out=window.grid, channels=filters, before=before)


def input_gradient(graph: Graph, dz: Buffer, parameters: Parameters, window: Window) -> Buffer:
    weights, channels, filters = graph.theta(parameters.start), window.channels, parameters.outputs
    folding = min(
        Direct.choices(graph, window, filters),
        key=lambda each: each.input_gradient_cost(dz.density),
    )
    reverse = _reversed(window, filters)
    method = _best_forward(graph, reverse, channels) if reverse else None
    if method is None or folding.input_gradient_cost(dz.density) < method.forward_cost():
        return folding.input_gradient(dz, weights)
    tap_bytes, taps = channels * filters * graph.item, window.n_taps
    turned = graph.shared(taps * tap_bytes + graph.lanes * channels * graph.item)

    def turn() -> None:
        """The taps backwards, each one's matrix transposed, and no biases."""
        with graph.writer.repeat(taps, 1) as tap:
            graph.writer.call(
                layout.transpose, source=weights + (tap.start * -1 + (taps - 1)) * tap_bytes,
                source_row=filters, out=turned + tap.start * tap_bytes, out_row=channels,
                rows=channels, columns=filters,
            )  # fmt: skip
        graph.writer.call(windows.clear, out=turned + taps * tap_bytes, count=channels)

    return method.forward(dz, turned, [turn])


def weight_gradient(
    graph: Graph, updater: Updater, x: Buffer, dz: Buffer, parameters: Parameters, window: Window
) -> None:
    methods = _methods(graph, window, parameters.outputs)
    partials = Partials(graph, parameters.size + graph.lanes)
    min(methods, key=lambda each: each.weight_gradient_cost(dz.density)).weight_gradient(
        x, dz, partials
    )

    def add_up(first: int, task: Piece) -> Affine:
        (summed,) = graph.workspace(VALUES_PER_UPDATE * graph.item)
        partials.add_up(summed, task.start + (first - parameters.start), task.size)
        return summed

    updater.add_jobs(parameters, add_up, slots=4 * graph.n_chunks)
