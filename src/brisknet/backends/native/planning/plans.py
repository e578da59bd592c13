"""The kinds of plan: surveying data, reading a network's outputs, and training it."""

import functools

from brisknet.architecture import Architecture
from brisknet.backends.native.kernels import layout, loss, statistics
from brisknet.backends.native.library import Library
from brisknet.backends.native.planning import sources
from brisknet.backends.native.planning.graph import (
    BATCH_ROW,
    POSITION,
    ROWS,
    Buffer,
    Graph,
    Job,
    Node,
)
from brisknet.backends.native.planning.program import BATCH, TASK
from brisknet.backends.native.planning.schedule import Plan, schedule
from brisknet.backends.native.planning.tracer import Tracer
from brisknet.backends.native.planning.updating import Updater
from brisknet.backends.native.sharing import Split
from brisknet.formulas.updates import Rule

PLANS_KEPT = 64
SURVEY_GROUP_BYTES = 32 * 1024


@functools.lru_cache(PLANS_KEPT)
def survey_plan(
    library: Library, split: Split, inputs: str, width: int, is_weighted: bool
) -> tuple[Plan, int]:
    """The plan, and the stride of its sums: four rows for each task."""
    graph = Graph(library, split)
    x = sources.take(graph, "x", inputs, width)
    assert isinstance(x, Buffer)

    def emit() -> None:
        graph.writer.call(
            statistics.column_sums, x=x.here, stride=x.stride, rows=ROWS, columns=width,
            weights=graph.named("weights") + POSITION * 8 if is_weighted else 0,
            out=graph.named("out") + TASK.number * (4 * 8 * x.stride),
        )  # fmt: skip

    graph.stages.append(Node(emit, [x], []))
    graph.most_group = min(max(SURVEY_GROUP_BYTES // (x.stride * graph.item), 8), 64)
    return schedule(graph), x.stride


@functools.lru_cache(PLANS_KEPT)
def reading_plan(
    library: Library, architecture: Architecture, split: Split, inputs: str, readout: str
) -> tuple[Plan, list[int]]:
    """The plan, and the widths of the matrices that it fills."""
    graph = Graph(library, split)
    x = sources.take(graph, "x", inputs, architecture.n_inputs)
    results: list[Buffer] = architecture.read(Tracer(graph, training=False), x, readout)

    def deliver() -> None:
        # Each result's rows lie together, one result after another.
        start = graph.named("out")
        for result in results:
            row_bytes = result.width * graph.item
            graph.writer.call(
                layout.copy_exactly, source=result.here, source_row=result.stride,
                out=start + POSITION * row_bytes, out_row=result.width,
                rows=ROWS, columns=result.width,
            )  # fmt: skip
            start += graph.named("n_rows") * row_bytes

    graph.stages.append(Node(deliver, results, []))
    return schedule(graph), [result.width for result in results]


@functools.lru_cache(PLANS_KEPT)
def training_plan(
    library: Library,
    architecture: Architecture,
    split: Split,
    inputs: str,
    targets: str,
    loss_name: str,
    rule: Rule,
    training: bool,
) -> Plan:
    """The first of its totals is the loss; the others add up to the squared weights."""
    graph = Graph(library, split, is_training=True)
    tracer, named = Tracer(graph, training, Updater(graph, rule, architecture.size)), graph.named
    total_loss, row_losses = graph.totals(1), graph.shared(8 * split.batch)

    def loss_gradient(z: Buffer) -> Buffer:
        y = sources.take(graph, "y", targets, z.width)
        assert isinstance(y, Buffer)
        if loss_name == "softmax_log_loss":
            z = tracer.log_softmax(z)
        return tracer.map(
            loss.LOSS[loss_name], z, z=z, y=y, settings=named("settings"), gains=named("gains"),
            weights=named("weights"), order=named("order"), first=POSITION, batch=BATCH,
            losses=row_losses + BATCH_ROW * 8,
        )  # fmt: skip

    def add_losses() -> None:
        with graph.writer.tasks(1, 1, cost=split.batch):
            graph.writer.call(loss.add_up, values=row_losses, count=BATCH, total=total_loss)

    x = sources.take(graph, "x", inputs, architecture.n_inputs)
    graph.last.append(Job(add_losses))
    architecture.backpropagate(tracer, x, loss_gradient)
    return schedule(graph)
