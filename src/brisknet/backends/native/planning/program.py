"""Writing the tables that `kernels.interpreter` and `kernels.team` run."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from brisknet.backends.contract import padded_copy
from brisknet.backends.native.codegen.kernel import Kernel
from brisknet.backends.native.kernels.interpreter import (
    MOST_ARGUMENTS,
    REPEAT,
    Patch,
    RepeatArgument,
)
from brisknet.backends.native.kernels.team import MOST_VARIABLES, Given, Header, Task
from brisknet.backends.native.library import Library


class Affine:
    """A constant plus multiples of variables, which the native loop works out before each call."""

    __slots__ = ("constant", "terms")

    def __init__(self, terms: tuple[tuple[int, int], ...] = (), constant: int = 0) -> None:
        self.terms, self.constant = terms, constant

    @staticmethod
    def variable(index: int) -> Affine:
        return Affine(((int(index), 1),))

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, Affine):
            return Affine(self.terms + other.terms, self.constant + other.constant)
        return Affine(self.terms, self.constant + other)

    def __mul__(self, factor: int) -> Affine:
        terms = tuple((variable, coefficient * factor) for variable, coefficient in self.terms)
        return Affine(terms, self.constant * factor)

    __radd__, __rmul__ = __add__, __mul__


type Size = Affine | int


class Piece(NamedTuple):
    """The part of a range that a task, or one turn of a loop, covers."""

    number: Affine
    start: Affine
    size: Affine

    @staticmethod
    def at(variable: int) -> Piece:
        return Piece(*(Affine.variable(variable + offset) for offset in range(3)))


LOCAL, STEP, FIRST, BATCH, END, CHUNKS = map(Affine.variable, range(Given.TASK))
TASK = Piece.at(Given.TASK)
MOST_NESTED_LOOPS = 3
FIRST_NAMED_VARIABLE = Given.TASK + 3 * (1 + MOST_NESTED_LOOPS)


def word(value: float) -> int:
    """Real arguments travel as the bits of a double."""
    return (
        int(struct.unpack("q", struct.pack("d", value))[0]) if type(value) is float else int(value)
    )


@dataclass(frozen=True)
class Program:
    """Immutable, so any number of runs may share it. `constants` are only kept alive here."""

    address: int
    n_threads: int
    n_tasks: int
    variables: dict[str, int]
    constants: list[np.ndarray]


def _deal(jobs: list[list[tuple[float, list[int]]]], n_threads: int) -> list[list[list[int]]]:
    """Each thread's tasks. A large job is cut in order, so that a thread meets the same weights or
    rows in every phase; the tasks of small ones go to whoever has least.
    """
    shares: list[list[list[int]]] = [[] for _ in range(n_threads)]
    loads = [0.0] * n_threads
    for job in sorted(jobs, key=lambda job: (len(job) < n_threads, -sum(cost for cost, _ in job))):
        total, before = sum(cost for cost, _ in job), 0.0
        for cost, task in job:
            in_order = int((before + cost / 2) / total * n_threads)
            thread = in_order if len(job) >= n_threads else loads.index(min(loads))
            shares[thread].append(task)
            loads[thread] += cost
            before += cost
    return shares


class ProgramWriter:
    def __init__(self, library: Library) -> None:
        self._library = library
        self._table: list[int] = []
        self._phases: list[list[list[tuple[float, list[int]]]]] = []
        self._variables: dict[str, int] = {}
        self._constants: list[np.ndarray] = []
        self._depth = 0

    def named(self, name: str) -> Affine:
        """A variable that each run sets for itself, such as the address of its data."""
        index = self._variables.setdefault(name, FIRST_NAMED_VARIABLE + len(self._variables))
        assert index < MOST_VARIABLES
        return Affine.variable(index)

    def constant(self, values: np.ndarray) -> int:
        """The address of a padded copy that lives as long as the program."""
        stored = padded_copy(values.ravel(), values.dtype)
        self._constants.append(stored)
        return stored.ctypes.data

    @property
    def n_phases(self) -> int:
        return len(self._phases)

    def new_phase(self) -> None:
        self._phases.append([])

    @contextmanager
    def tasks(
        self, total: int, size: int, cost: float, over_batch: bool = False
    ) -> Iterator[Piece]:
        """Split a range into tasks that each run the calls made inside. `cost` is of them all."""
        self._phases[-1].append([])
        for number, start in enumerate(range(0, total, size)):
            count = min(size, total - start)
            task = [len(self._table), number, start, count, over_batch]
            self._phases[-1][-1].append((cost * count / total, task))
        yield TASK
        self._table.append(0)

    @contextmanager
    def repeat(self, total: Size, size: int) -> Iterator[Piece]:
        self._depth += 1
        assert self._depth <= MOST_NESTED_LOOPS
        variable, entry = Given.TASK + 3 * self._depth, len(self._table)
        self._entry(REPEAT, [total, size, variable, 0])
        body = len(self._table)
        yield Piece.at(variable)
        self._table.append(0)
        self._table[entry + 3 + RepeatArgument.BODY_LENGTH] = len(self._table) - body
        self._depth -= 1

    def call(self, kernel: Kernel, **arguments: Affine | float) -> None:
        assert len(arguments) == len(kernel.readers) <= MOST_ARGUMENTS
        self._entry(self._library.address(kernel), [arguments[name] for name in kernel.readers])

    def _entry(self, function: int, arguments: list[Affine | float]) -> None:
        words, patches = list[int](), list[int]()
        for position, argument in enumerate(arguments):
            if isinstance(argument, Affine):
                words.append(argument.constant)
                for index, (variable, coefficient) in enumerate(argument.terms):
                    patches += (position, variable, coefficient, index == 0)
            else:
                words.append(word(argument))
        self._table += (function, len(words), len(patches) // len(Patch), *words, *patches)

    def finish(self, n_threads: int, chunk: int) -> Program:
        shares, tasks = [], list[list[int]]()
        for phase in self._phases:
            for share in _deal(phase, n_threads):
                shares.append(len(tasks))
                tasks += share
        shares.append(len(tasks))
        tasks_at = Header.SHARES + len(shares)
        table_at = tasks_at + len(Task) * len(tasks)
        words = [len(self._phases), n_threads, tasks_at, chunk, *shares]
        for table, *rest in tasks:
            words += [table_at + table, *rest]
        # The interpreter copies arguments a vector at a time, and may read past the last entry.
        words += self._table + [0] * MOST_ARGUMENTS
        address = self.constant(np.array(words, np.int64))
        return Program(address, n_threads, len(tasks), self._variables, self._constants)
