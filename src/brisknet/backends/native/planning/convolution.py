"""Choosing the cheapest method for each of a convolution's three products."""

from brisknet.backends.native.planning.direct import Direct
from brisknet.backends.native.planning.graph import Buffer, Emit, Graph, Job, ceil_div, round_up
from brisknet.backends.native.planning.partials import Partials
from brisknet.backends.native.planning.program import Affine
from brisknet.backends.native.planning.updating import Updater
from brisknet.backends.native.planning.winograd import Winograd
from brisknet.backends.native.sharing import SLOTS_PER_UPDATE
from brisknet.layers.operations import Parameters
from brisknet.layers.window import Window

VALUES_PER_UPDATE = 4096


def _methods(graph: Graph, parameters: Parameters, window: Window) -> list[Direct | Winograd]:
    return [
        each
        for method in (Direct, Winograd)
        for each in method.choices(graph, window, parameters.outputs)
    ]


def convolve(
    graph: Graph,
    x: Buffer,
    parameters: Parameters,
    window: Window,
    weights: Affine,
    prepare: list[Emit],
) -> Buffer:
    """`prepare` makes the `weights`, if they are not theta's own."""
    method = min(_methods(graph, parameters, window), key=lambda each: each.forward_cost(x.density))
    return method.forward(x, weights, prepare)


def input_gradient(graph: Graph, dz: Buffer, parameters: Parameters, window: Window) -> Buffer:
    method = min(
        _methods(graph, parameters, window), key=lambda each: each.input_gradient_cost(dz.density)
    )
    return method.input_gradient(dz, graph.theta(parameters.start))


def weight_gradient(
    graph: Graph, updater: Updater, x: Buffer, dz: Buffer, parameters: Parameters, window: Window
) -> None:
    methods = _methods(graph, parameters, window)
    partials = Partials(graph, parameters.size + graph.lanes)
    min(methods, key=lambda each: each.weight_gradient_cost(x.density, dz.density)).weight_gradient(
        x, dz, partials
    )

    def update(part: slice, regularised: bool) -> None:
        total = part.stop - part.start
        size = round_up(ceil_div(total, ceil_div(total, VALUES_PER_UPDATE)), graph.lanes)
        cost = total / graph.lanes * (SLOTS_PER_UPDATE + 4 * graph.n_chunks)
        (summed,) = graph.workspace(size * graph.item)
        with updater.tasks(total, size, cost, regularised) as (task, apply):
            partials.add_up(summed, task.start + (part.start - parameters.start), task.size)
            apply(task.start + part.start, summed, task.size)

    graph.last += [
        Job(lambda: update(parameters.weights, True)),
        Job(lambda: update(parameters.biases, False)),
    ]
