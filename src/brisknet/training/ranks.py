"""The processes that take part in a fit, and how they end together when one of them fails.

A rank that fails must turn up at whichever exchange the others go to next. That is always
`gather`, which carries any object, unless `expect` has announced sums of known sizes, each of
which carries a flag.
"""

import os
import socket
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from brisknet.threads import available_threads


class OtherRankError(ValueError):
    """The fit failed on another rank."""


class _Failure(NamedTuple):
    message: str


class Exchange(NamedTuple):
    """The arrays of one sum over the ranks. The last value of each counts the failures."""

    sent: np.ndarray
    received: np.ndarray


class Ranks:
    """`comm` is an mpi4py communicator, or None for a process that is alone."""

    def __init__(self, comm: Any = None) -> None:
        self._comm = comm
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.count: int = 1 if comm is None else comm.Get_size()
        self._expected: deque[Exchange] = deque()

    def gather[Item](self, item: Item) -> list[Item]:
        """Each rank's item."""
        if self.count == 1:
            return [item]
        items: list[Item] = self._comm.allgather(item)
        for each in items:
            if isinstance(each, _Failure):
                raise OtherRankError(each.message)
        return items

    def first[Item](self, item: Item) -> Item:
        """The first rank's item."""
        return self.gather(item if self.rank == 0 else None)[0]  # type: ignore[return-value]

    def require_alike(self, facts: dict[str, Any]) -> None:
        first, *others = self.gather(facts)
        for rank, theirs in enumerate(others, start=1):
            for name, value in first.items():
                if theirs.get(name) != value:
                    raise ValueError(
                        f"The ranks disagree on {name}: rank 0 has {value}, and rank {rank} has "
                        f"{theirs.get(name)}."
                    )

    def expect(self, exchanges: Iterable[Exchange]) -> None:
        """Announce the next calls of `add_up`. A `gather` must come just before."""
        self._expected.extend(exchanges)

    def add_up(self) -> None:
        """Carry out the next exchange."""
        # Taken off first, since Ctrl-C surfaces just after the call.
        exchange = self._expected.popleft()
        self._comm.Allreduce(exchange.sent, exchange.received)
        if exchange.received[-1]:
            self._expected.clear()
            self.gather(None)

    def threads_each(self) -> int:
        """Ranks that may run on the same cores share them."""
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        place = (socket.gethostname(), cores)
        return max(available_threads() // self.gather(place).count(place), 1)

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """An exception inside, on any rank, becomes one on every rank."""
        try:
            yield
        except OtherRankError:
            raise
        except BaseException as error:
            if self.count > 1:
                self._report(f"Rank {self.rank} failed with {type(error).__name__}: {error}")
            raise
        self.gather(None)

    def _report(self, message: str) -> None:
        if self._expected:
            exchange = self._expected[0]
            exchange.sent[-1] = 1
            self._comm.Allreduce(exchange.sent, exchange.received)
        self._comm.allgather(_Failure(message))


ALONE = Ranks()
