"""A traced pass: buffers, the nodes that work on their rows, and the jobs between those."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from brisknet.backends.contract import CACHE_LINE, Share
from brisknet.backends.native.codegen.kernel import Kernel
from brisknet.backends.native.kernels import layout, windows, wishes
from brisknet.backends.native.kernels.endings import Ending
from brisknet.backends.native.kernels.team import Given
from brisknet.backends.native.library import Library
from brisknet.backends.native.planning.program import (
    FIRST,
    LOCAL,
    TASK,
    Affine,
    Piece,
    ProgramWriter,
    Size,
)
from brisknet.backends.native.sharing import Split

# A task takes a chunk of the batch's rows, and walks through it a group of rows at a time.
GROUP = Piece.at(Given.TASK + 3)
ROWS = GROUP.size
BATCH_ROW = TASK.start + GROUP.start
POSITION = FIRST + BATCH_ROW
MOST_BYTES_WISHED = 600 * 1024  # any more would leave the cache again before it is written


def ceil_div(total: int, size: int) -> int:
    return -(-total // size)


def round_up(total: int, multiple: int) -> int:
    return ceil_div(total, multiple) * multiple


type Emit = Callable[[], None]
type Redo = Callable[[Ending, Buffer | None], Buffer]


class Retake(Protocol):
    def __call__(
        self, out: Affine, out_row: int, first: Size, columns: Size, rows: Piece | None = None
    ) -> None:
        """Emit a call that takes some columns of some rows (by default all) of the batch."""


class Region(NamedTuple):
    """Memory that a task writes and other threads read. Its size is at most `most_bytes`."""

    start: Affine
    n_bytes: Size
    most_bytes: int


@dataclass(eq=False)
class Buffer:
    """Rows of scratch. `density` is the share of values expected not to be zero, and `group` the
    number of rows that are best taken at once, if not all.

    `storage.place` sets `base`, the address of the first row held, and `here`, that of the
    current group's first row. `retake` is set on input, which threads take again rather than
    share, unless one has `taken` it into a buffer for the others. `redo` traces the product
    that fills this buffer again, with an ending; the first is then dropped if nothing reads it.
    """

    width: int
    stride: int
    density: float = 1.0
    group: int | None = None
    is_input: bool = False
    retake: Retake | None = None
    taken: Buffer | None = None
    redo: Redo | None = None
    is_shared: bool = False
    base: Affine = field(default_factory=Affine)
    here: Affine = field(default_factory=Affine)


type Argument = Buffer | Affine | float


@dataclass(frozen=True)
class Node:
    """Work on one group of rows, of at most `group` rows if that is given.

    `overwrites` is an input whose memory may serve for the first output, if nothing needs it later.
    `regions` are what it writes for other threads, besides buffers. A task emits `before` ahead of
    its first group and `after` behind its last. `prepare` runs once a step, ahead of all rows.
    """

    emit: Emit
    reads: Sequence[Buffer]
    writes: Sequence[Buffer]
    group: int | None = None
    overwrites: Buffer | None = None
    regions: Sequence[Region] = ()
    before: Emit | None = None
    after: Emit | None = None
    prepare: Sequence[Emit] = ()


@dataclass(frozen=True)
class Job:
    """Work that sees the whole batch, and makes its own tasks."""

    emit: Emit
    reads: Sequence[Buffer] = ()
    writes: Sequence[Buffer] = ()


class Meeting(NamedTuple):
    """Ahead of this phase, partial sums must take in those of other processes.

    `pool(shared memory, share, this process's rows)` does that.
    """

    phase: int
    pool: Callable[[np.ndarray, Share, int], None]


class Graph:
    """`stages` run in order; the jobs of `last` follow them, side by side."""

    def __init__(
        self, library: Library, split: Split, is_training: bool = False, uses_bfloat16: bool = False
    ) -> None:
        self.uses_bfloat16 = uses_bfloat16
        self.target, self.lanes, self.dtype = library.target, library.lanes, library.dtype
        self.item = library.dtype.itemsize
        self.batch, self.chunk, self.threads, self.has_fixed_chunks = split
        self.n_chunks, self.is_training = ceil_div(self.batch, self.chunk), is_training
        self.most_group = self.chunk
        self.writer = ProgramWriter(library)
        self.named = self.writer.named
        self.stages: list[Node | Job] = []
        self.last: list[Job] = []
        self.meetings: list[Meeting] = []
        self.shared_bytes = self.workspace_bytes = self.n_totals = 0
        self.local_bytes = round_up(wishes.QUEUE_BYTES, CACHE_LINE)
        self.wishes: Size = 0
        self.workspace_start = Affine()

    def stride_for(self, width: int) -> int:
        """Whole cache lines, in a number that spreads a column over the cache's sets."""
        lines = ceil_div(width * self.item, CACHE_LINE)
        return (lines + (lines % 8 == 0)) * CACHE_LINE // self.item

    def buffer(self, width: int, density: float = 1.0, group: int | None = None) -> Buffer:
        return Buffer(width, self.stride_for(width), density, group)

    def shared(self, n_bytes: int) -> Affine:
        """Memory that all threads see, and that nothing else ever uses."""
        address = self.named("shared") + self.shared_bytes
        self.shared_bytes += round_up(n_bytes, CACHE_LINE) + CACHE_LINE
        return address

    def local(self, n_bytes: int) -> Affine:
        """The same, for each thread on its own. Only while the pass is being traced."""
        address = LOCAL + self.local_bytes
        self.local_bytes += round_up(n_bytes, CACHE_LINE) + CACHE_LINE
        return address

    def workspace(self, *sizes_in_bytes: int) -> list[Affine]:
        """The thread's own memory, good until the node or task being emitted ends."""
        addresses, used = [], 0
        for size in sizes_in_bytes:
            addresses.append(self.workspace_start + used)
            used += round_up(size, CACHE_LINE) + CACHE_LINE
        self.workspace_bytes = max(self.workspace_bytes, used)
        return addresses

    def totals(self, count: int) -> Affine:
        """Sums in double precision, a cache line apart, that the caller reads after a run."""
        self.n_totals += count
        return self.named("totals") + (self.n_totals - count) * CACHE_LINE

    def theta(self, position: Size) -> Affine:
        return self.named("theta") + position * self.item

    def rows_region(self, buffer: Buffer, most_rows: int) -> Region:
        """The running task's rows of a shared buffer."""
        row = buffer.stride * self.item
        return Region(buffer.base + TASK.start * row, TASK.size * row, most_rows * row)

    @contextmanager
    def wishing(self, regions: Sequence[Region], is_far: bool = False) -> Iterator[None]:
        """Products emitted inside fetch these for writing as they go, if others may hold them.

        What `is_far` lies in main memory, and gains even from reaching the last cache.
        """
        regions = [
            each
            for each in regions
            if is_far or (each.most_bytes <= MOST_BYTES_WISHED and self.threads > 1)
        ]
        for index, (start, n_bytes, _) in enumerate(regions):
            self.writer.call(
                wishes.wish, queue=LOCAL, start=start, n_bytes=n_bytes, is_first=not index
            )
        self.wishes = LOCAL if regions else 0
        yield
        self.wishes = 0

    def copy(self, source: Affine, out: Affine, count: int) -> None:
        """Emit a copy of whole vectors."""
        self.writer.call(
            layout.copy, source=source, source_row=0, out=out, out_row=0, rows=1, columns=count
        )

    def clearing(self, out: Affine, count: int) -> Emit:
        return functools.partial(self.writer.call, windows.clear, out=out, count=count)

    def add_call(
        self,
        kernel: Kernel,
        out: Buffer,
        arguments: Mapping[str, Argument],
        *,
        overwrites: Buffer | None = None,
        also_writes: Mapping[str, Buffer] = {},
        prepare: Emit | None = None,
    ) -> Buffer:
        """Add a node that is one kernel call over the rows, into `out`."""

        def emit() -> None:
            placed = {
                name: argument.here if isinstance(argument, Buffer) else argument
                for name, argument in {**arguments, **also_writes}.items()
            }
            self.writer.call(kernel, out=out.here, rows=ROWS, **placed)

        reads = [argument for argument in arguments.values() if isinstance(argument, Buffer)]
        writes = [out, *also_writes.values()]
        self.stages.append(
            Node(emit, reads, writes, out.group, overwrites, prepare=[prepare] if prepare else [])
        )
        return out

    def single_task(self, *steps: Emit) -> Job:
        def emit() -> None:
            with self.writer.tasks(1, 1, cost=1):
                for step in steps:
                    step()

        return Job(emit)
