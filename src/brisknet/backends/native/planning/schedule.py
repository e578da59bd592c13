"""Ordering a graph into phases, and writing its program."""

from dataclasses import dataclass
from itertools import groupby
from typing import cast

from brisknet.backends.native.planning.graph import Graph, Job, Node, Region
from brisknet.backends.native.planning.program import TASK, Affine, Program, Size
from brisknet.backends.native.planning.storage import Phase, Segment, place


@dataclass(frozen=True)
class Plan:
    """A program and the memory that a run of it needs."""

    program: Program
    batch: int
    shared_bytes: int
    local_bytes: int
    n_totals: int


def _needed(graph: Graph) -> list[Node | Job]:
    """All but the taking of input that jobs take for themselves."""
    read = {buffer for stage in (*graph.stages, *graph.last) for buffer in stage.reads}
    return [
        stage for stage in graph.stages
        if not any(buffer.retake and buffer not in read for buffer in stage.writes)
    ]  # fmt: skip


def _phases(graph: Graph) -> list[Phase]:
    phases: list[Phase] = []
    for kind, stages in groupby(_needed(graph), key=type):
        if kind is Job:
            phases.append(cast(list[Job], list(stages)))
            continue
        by_group = groupby(
            cast(list[Node], list(stages)),
            key=lambda node: min(node.group or graph.most_group, graph.chunk),
        )
        phases.append([Segment(list(nodes), group) for group, nodes in by_group])
    return [*phases, graph.last] if graph.last else phases


def _contended(graph: Graph, segments: list[Segment]) -> list[Region]:
    """The memory that a task of these segments writes and other threads have read."""
    regions: dict[int, Region] = {}
    for node in (node for segment in segments for node in segment.nodes):
        rows = (
            graph.rows_region(buffer, graph.chunk) for buffer in node.writes if buffer.is_shared
        )
        regions |= {region.start.constant: region for region in (*rows, *node.regions)}
    return list(regions.values())


def schedule(graph: Graph) -> Plan:
    phases, writer = _phases(graph), graph.writer
    place(graph, phases)
    for phase in phases:
        writer.new_phase()
        if isinstance(phase[0], Job):
            for job in cast(list[Job], phase):
                job.emit()
            continue
        segments = cast(list[Segment], phase)
        with (
            writer.tasks(graph.batch, graph.chunk, cost=1, over_batch=True) as task,
            graph.wishing(_contended(graph, segments)),
        ):
            for segment in segments:
                with writer.repeat(task.size, segment.group):
                    for node in segment.nodes:
                        node.emit()
    local_bytes = graph.local_bytes + graph.workspace_bytes
    return Plan(
        writer.finish(graph.threads, graph.chunk),
        graph.batch,
        graph.shared_bytes,
        local_bytes,
        graph.n_totals,
    )
