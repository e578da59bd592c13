"""Giving each buffer the smallest memory that will do, so that scratch stays in cache.

A buffer used in several phases is shared and holds the batch. One used in several segments of a
phase holds a thread's chunk. Any other holds a single group of rows.
"""

from dataclasses import dataclass

from brisknet.backends.contract import CACHE_LINE
from brisknet.backends.native.planning.graph import BATCH_ROW, GROUP, Buffer, Graph, Job, Node
from brisknet.backends.native.planning.program import LOCAL


@dataclass(frozen=True)
class Segment:
    """Nodes that take each group of rows through all of them before the next group."""

    nodes: list[Node]
    group: int


type Phase = list[Segment] | list[Job]


@dataclass(frozen=True)
class _Moment:
    phase: int
    segment: int
    node: int
    group: int


@dataclass(eq=False)
class _Life:
    buffers: list[Buffer]
    first: _Moment
    last: _Moment


def _lives(phases: list[Phase]) -> list[_Life]:
    lives: dict[Buffer, _Life] = {}
    overwrites: list[tuple[Buffer, Buffer, _Moment]] = []
    segment = node = 0
    for phase, parts in enumerate(phases):
        for part in parts:
            segment += 1
            for user in part.nodes if isinstance(part, Segment) else [part]:
                node += 1
                now = _Moment(phase, segment, node, part.group if isinstance(part, Segment) else 0)
                for buffer in (*user.reads, *user.writes):
                    lives.setdefault(buffer, _Life([buffer], now, now)).last = now
                if isinstance(user, Node) and user.overwrites:
                    overwrites.append((user.overwrites, user.writes[0], now))
    for old, new, now in overwrites:
        life = lives[old]
        if life.last == now and life.first.segment == now.segment:
            life.buffers.append(new)
            life.last = lives[new].last
            lives[new] = life
    return list(dict.fromkeys(lives.values()))


def _first_fit(blocks: list[tuple[int, int, int]]) -> tuple[list[int], int]:
    """Offsets for (begin, end, size) blocks, apart wherever their times overlap, and the total."""
    offsets, total = [0] * len(blocks), 0
    held: list[tuple[int, int, int]] = []
    for index in sorted(range(len(blocks)), key=blocks.__getitem__):
        begin, end, size = blocks[index]
        held = sorted(block for block in held if block[2] >= begin)
        for start, stop, _ in held:
            if offsets[index] + size > start:
                offsets[index] = max(offsets[index], stop)
        held.append((offsets[index], offsets[index] + size, end))
        total = max(total, offsets[index] + size)
    return offsets, total


def place(graph: Graph, phases: list[Phase]) -> None:
    shared, per_chunk, per_group = [], [], []
    for life in _lives(phases):
        first, last = life.first, life.last
        if first.phase != last.phase:
            shared.append((life, first.phase, last.phase, graph.batch))
        elif first.segment != last.segment:
            per_chunk.append((life, first.segment, last.segment, graph.chunk))
        else:
            per_group.append((life, first.node, last.node, first.group))

    for kind, row in ((shared, BATCH_ROW), (per_chunk, GROUP.start), (per_group, 0)):
        offsets, total = _first_fit(
            [
                (begin, end, rows * life.buffers[0].stride * graph.item + CACHE_LINE)
                for life, begin, end, rows in kind
            ]
        )
        if kind is shared:
            start = graph.shared(total)
        else:
            start = LOCAL + graph.local_bytes
            graph.local_bytes += total
        for (life, *_), offset in zip(kind, offsets, strict=True):
            for buffer in life.buffers:
                buffer.base, buffer.is_shared = start + offset, kind is shared
                buffer.here = buffer.base + row * (buffer.stride * graph.item)
    graph.workspace_start = LOCAL + graph.local_bytes
