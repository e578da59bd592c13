"""An embedding as kernel calls."""

import numpy as np

from brisknet.backends.native.kernels import embedding, layout, windows
from brisknet.backends.native.planning.graph import Argument, Buffer, Graph, Job, round_up
from brisknet.backends.native.planning.program import BATCH
from brisknet.backends.native.planning.updating import Updater
from brisknet.layers.operations import Lookup, Parameters


def _tables(graph: Graph, parameters: Parameters, lookup: Lookup) -> dict[str, int]:
    constant = graph.writer.constant
    return {
        "width": parameters.outputs,
        "features": len(lookup.tables_per_feature),
        "firsts": constant(lookup.firsts),
        "starts": constant(lookup.starts),
        "gains": constant(np.array(lookup.gains, graph.dtype)),
    }


def embed(graph: Graph, x: Buffer, parameters: Parameters, lookup: Lookup) -> Buffer:
    out = graph.buffer(len(lookup.tables_per_feature) * parameters.outputs)
    arguments: dict[str, Argument] = {
        "x": x,
        "x_row": x.stride,
        "out_row": out.stride,
        "weights": graph.theta(parameters.start),
    }
    return graph.add_call(embedding.embed, out, {**arguments, **_tables(graph, parameters, lookup)})


def gradient(
    graph: Graph, updater: Updater, x: Buffer, dq: Buffer, parameters: Parameters, lookup: Lookup
) -> None:
    """One task, since any example may touch any row. It is small beside the layers that follow."""
    n_rows, width, call = parameters.fan_in, parameters.outputs, graph.writer.call
    stride = round_up(width, graph.lanes)

    def emit() -> None:
        sums, compact = graph.workspace(n_rows * stride * graph.item, parameters.size * graph.item)
        cost = 16 * (graph.batch * len(lookup.rows) + n_rows)
        with updater.tasks(1, 1, cost, regularised=True) as (_, apply):
            call(windows.clear, out=sums, count=n_rows * stride)
            call(
                embedding.embedding_gradient,
                x=x.base, x_row=x.stride, dq=dq.base, dq_row=dq.stride,
                rows=BATCH, out=sums, out_row=stride, **_tables(graph, parameters, lookup),
            )  # fmt: skip
            call(
                layout.copy,
                source=sums,
                source_row=stride,
                out=compact,
                out_row=width,
                rows=n_rows,
                columns=width,
            )
            apply(parameters.start, compact, parameters.size)

    graph.last.append(Job(emit, [x, dq]))
