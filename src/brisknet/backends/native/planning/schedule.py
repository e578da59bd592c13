"""Ordering a graph into phases, and writing its program."""

from dataclasses import dataclass
from itertools import groupby
from typing import cast

from brisknet.backends.native.planning.graph import Graph, Job, Node
from brisknet.backends.native.planning.program import Program
from brisknet.backends.native.planning.storage import Phase, Segment, place


@dataclass(frozen=True)
class Plan:
    """A program and the memory that a run of it needs."""

    program: Program
    batch: int
    shared_bytes: int
    local_bytes: int
    n_totals: int


def _phases(graph: Graph) -> list[Phase]:
    phases: list[Phase] = []
    for kind, stages in groupby(graph.stages, key=type):
        if kind is Job:
            phases.append(cast(list[Job], list(stages)))
            continue
        by_group = groupby(
            cast(list[Node], list(stages)),
            key=lambda node: min(node.group or graph.chunk, graph.chunk),
        )
        phases.append([Segment(list(nodes), group) for group, nodes in by_group])
    return [*phases, graph.last] if graph.last else phases


def schedule(graph: Graph, n_threads: int) -> Plan:
    phases, writer = _phases(graph), graph.writer
    place(graph, phases)
    for phase in phases:
        writer.new_phase()
        if isinstance(phase[0], Job):
            for job in cast(list[Job], phase):
                job.emit()
            continue
        with writer.tasks(graph.batch, graph.chunk, cost=1, over_batch=True) as task:
            for segment in cast(list[Segment], phase):
                with writer.repeat(task.size, segment.group):
                    for node in segment.nodes:
                        node.emit()
    local_bytes = graph.local_bytes + graph.workspace_bytes
    return Plan(writer.finish(n_threads), graph.batch, graph.shared_bytes, local_bytes, graph.n_totals)
