"""Ordering a graph into phases, and writing its program."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from brisknet.backends.native.planning.graph import Graph, Job, Meeting, Node, Region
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
    n_phases: int
    meetings: list[Meeting]


def _needed(graph: Graph) -> list[Node | Job]:
    """The stages, less those that write only buffers which nothing reads."""
    needed, read = [], {buffer for job in graph.last for buffer in job.reads}
    for stage in reversed(graph.stages):
        if not stage.writes or read.intersection(stage.writes):
            needed.append(stage)
            read.update(stage.reads)
    return needed[::-1]


def _segments(graph: Graph, nodes: list[Node]) -> list[Segment]:
    def group_of(node: Node) -> int:
        return min(node.group or graph.most_group, graph.chunk)

    return [Segment(list(run), group) for group, run in groupby(nodes, group_of)]


def _side_by_side(jobs: list[Job]) -> list[list[Job]]:
    """A phase's jobs run at once, so one that reads what another writes begins the next."""
    phases: list[list[Job]] = [[]]
    for job in jobs:
        if any(buffer in other.writes for other in phases[-1] for buffer in job.reads):
            phases.append([])
        phases[-1].append(job)
    return phases


def _phases(graph: Graph) -> list[Phase]:
    stages = _needed(graph)
    nodes = (stage for stage in stages if isinstance(stage, Node))
    phases: list[Phase] = [[graph.single_task(*node.prepare) for node in nodes if node.prepare]]
    for kind, run in groupby(stages, key=type):
        alike: list[Any] = list(run)
        phases += _side_by_side(alike) if kind is Job else [_segments(graph, alike)]
    return [phase for phase in (*phases, graph.last) if phase]


def _contended(graph: Graph, segments: list[Segment]) -> list[Region]:
    """The memory that a task of these segments writes and other threads have read."""
    regions: dict[int, Region] = {}
    for node in (node for segment in segments for node in segment.nodes):
        rows = (
            graph.rows_region(buffer, graph.chunk) for buffer in node.writes if buffer.is_shared
        )
        regions |= {region.start.constant: region for region in (*rows, *node.regions)}
    return list(regions.values())


def _emit_rows(graph: Graph, segments: list[Segment]) -> None:
    writer = graph.writer
    with (
        writer.tasks(graph.batch, graph.chunk, cost=1, over_batch=True) as task,
        graph.wishing(_contended(graph, segments)),
    ):
        for segment in segments:
            for before in filter(None, (node.before for node in segment.nodes)):
                before()
            with writer.repeat(task.size, segment.group):
                for node in segment.nodes:
                    node.emit()
            for after in filter(None, (node.after for node in segment.nodes)):
                after()


def schedule(graph: Graph) -> Plan:
    phases, writer = _phases(graph), graph.writer
    place(graph, phases)
    for phase in phases:
        writer.new_phase()
        if segments := [part for part in phase if isinstance(part, Segment)]:
            _emit_rows(graph, segments)
        for job in (part for part in phase if isinstance(part, Job)):
            job.emit()
    local_bytes = graph.local_bytes + graph.workspace_bytes
    return Plan(
        writer.finish(graph.threads, graph.chunk),
        graph.batch,
        graph.shared_bytes,
        local_bytes,
        graph.n_totals,
        len(phases),
        graph.meetings,
    )
