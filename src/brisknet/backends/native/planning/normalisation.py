"""Batch normalisation as kernel calls. Its sums over the batch end a phase."""

import math

import numpy as np

from brisknet.backends.contract import Share
from brisknet.backends.native.kernels import normalisation
from brisknet.backends.native.kernels.normalisation import Figure
from brisknet.backends.native.planning.graph import (
    ROWS,
    Buffer,
    Graph,
    Job,
    Meeting,
    Node,
    ceil_div,
    round_up,
)
from brisknet.backends.native.planning.partials import Partials
from brisknet.backends.native.planning.program import BATCH, CHUNKS, STEP, Affine, Size
from brisknet.backends.native.planning.updating import Updater
from brisknet.layers.operations import Parameters

LEAST_PERIOD_VECTORS = 8  # so that successive additions to one sum do not wait for each other


class Normalisation:
    def __init__(
        self, graph: Graph, width: int, parameters: Parameters, running: slice, training: bool
    ) -> None:
        self._graph, self._parameters, self._running, self._training = (
            graph,
            parameters,
            running,
            training,
        )
        channels = parameters.outputs
        self._cells = width // channels
        period = min(
            round_up(LEAST_PERIOD_VECTORS * graph.lanes, math.lcm(channels, graph.lanes)), width
        )
        self._pitch = round_up(period, graph.lanes)
        self._table = graph.shared(len(Figure) * self._pitch * graph.item)
        self._shape = {"period": period, "pitch": self._pitch}
        self._walk: dict[str, Size] = {
            "stride": graph.stride_for(width),
            "columns": width,
            **self._shape,
        }

    def _settle_statistics(self, sums: Size = 0, chunk_stride: int = 0) -> None:
        graph = self._graph
        graph.writer.call(
            normalisation.settle_statistics, sums=sums, chunks=CHUNKS, chunk_stride=chunk_stride,
            channels=self._parameters.outputs, table=self._table, **self._shape,
            parameters=graph.theta(self._parameters.start),
            running=graph.named("running") + self._running.start * graph.item,
            cells=self._cells, batch=BATCH + graph.named("rows_elsewhere"),
            full_batch=graph.named("whole_batch"),
            step_number=graph.named("first_step") + STEP + 1,
        )  # fmt: skip

    def _meet(self, sums: Partials, is_gradient: bool) -> None:
        """Let the phase being emitted begin with the sums of all processes in the first chunk."""
        graph, pitch, period = self._graph, self._pitch, self._shape["period"]
        start, n_bytes, chunk = sums.base.constant, sums.size * graph.item, graph.chunk
        dtype, channels = graph.dtype if is_gradient else np.float64, self._parameters.outputs

        def pool(shared: np.ndarray, share: Share, n_rows: int) -> None:
            n_chunks = ceil_div(n_rows, chunk)
            chunks = shared[start:][: n_chunks * n_bytes].view(dtype).reshape(n_chunks, -1)
            parts = chunks[:, : 2 * pitch].reshape(n_chunks, 2, pitch)[..., :period]
            ours = parts.reshape(n_chunks, 2, -1, channels).sum(axis=(0, 2), dtype=np.float64)
            # Each process's gradient is that of the mean over its own rows.
            whole = share.add_up(ours * (n_rows / share.n_rows) if is_gradient else ours)
            parts[:] = 0
            parts[0, :, :channels] = whole

        graph.meetings.append(Meeting(graph.writer.n_phases - 1, pool))

    def fold_into(self, before: Parameters, out: Affine) -> None:
        """Emit the making of weights that include this normalisation, for the layer before it."""
        self._settle_statistics()
        self._graph.writer.call(
            normalisation.fold_into_weights, weights=self._graph.theta(before.start), out=out,
            fan_in=before.fan_in, channels=before.outputs, pitch=self._pitch, table=self._table,
        )  # fmt: skip

    def forward(self, x: Buffer) -> Buffer:
        graph = self._graph
        if self._training:
            doubles = 8 // graph.item
            sums = Partials(graph, 2 * self._pitch * doubles)

            def add() -> None:
                graph.writer.call(
                    normalisation.sum_values, x=x.here, rows=ROWS, sums=sums.here, **self._walk
                )

            def settle() -> None:
                self._meet(sums, is_gradient=False)
                self._settle_statistics(sums.base, sums.size // doubles)

            graph.stages.append(Node(add, [x], [], x.group, before=sums.clear))
            graph.stages.append(graph.single_task(settle))
        return graph.add_call(
            normalisation.normalise, graph.buffer(x.width, group=x.group),
            {"x": x, "table": self._table, **self._walk}, overwrites=x,
            prepare=None if self._training else self._settle_statistics,
        )  # fmt: skip

    def backward(self, x: Buffer, dq: Buffer, updater: Updater) -> Buffer:
        graph, parameters = self._graph, self._parameters
        sums, gradient = (
            Partials(graph, 2 * self._pitch),
            graph.shared(parameters.size * graph.item),
        )

        def add() -> None:
            graph.writer.call(
                normalisation.sum_gradients, x=x.here, dq=dq.here, rows=ROWS, table=self._table,
                sums=sums.here, **self._walk,
            )  # fmt: skip

        def settle() -> None:
            self._meet(sums, is_gradient=True)
            graph.writer.call(
                normalisation.settle_gradients,
                sums=sums.base, chunks=CHUNKS, chunk_stride=sums.size,
                channels=parameters.outputs, table=self._table, **self._shape, gradient=gradient,
                count=BATCH * self._cells, training=self._training,
            )  # fmt: skip

        def update() -> None:
            with updater.tasks(1, 1, parameters.size, regularised=False) as (_, apply):
                apply(parameters.start, gradient, parameters.size)

        graph.stages.append(Node(add, [x, dq], [], x.group, before=sums.clear))
        graph.stages.append(graph.single_task(settle))
        graph.last.append(Job(update))
        arguments = {"x": x, "dq": dq, "table": self._table, **self._walk}
        out = graph.buffer(x.width, group=x.group)
        return graph.add_call(normalisation.normalise_gradient, out, arguments, overwrites=dq)
