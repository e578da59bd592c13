"""Running a program's steps on a leader thread and any helpers that turn up.

A step is a series of phases, and a phase a set of independent tasks. The leader opens each phase
by raising a ticket. Threads claim their own share of its tasks, then what others have not begun.
A phase ends when its tasks are done, not when all threads arrive, so a helper that is asleep or
has lost its core holds nobody up.
"""

from collections.abc import Callable
from enum import IntEnum

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Ints, kernel
from brisknet.backends.native.codegen.system import (
    acquire,
    call_address,
    exchange,
    pause,
    release,
    subnormals_flushed,
)
from brisknet.backends.native.codegen.values import INT, Pointer, Value
from brisknet.backends.native.kernels.interpreter import interpret

LINE = 16  # words; two cache lines, since some CPUs fetch them in pairs
MOST_VARIABLES = 64
# A leader that gives its core to another process stops the whole run for that one's turn.
HELPER_SPINS, LEADER_SPINS = 256, 30_000
YIELDS_BEFORE_LEAVING = 1000


class Control(IntEnum):
    """The words of a run's control block. Those that threads race on have lines of their own."""

    CONTROL = 0  # the block's own address, which makes the block the leader's argument list
    PROGRAM = 1
    YIELD = 2  # a C function that gives the core away
    LOCAL = 3
    LOCAL_BYTES = 4
    FLUSH = 5
    FIRST_ROW = LINE  # a multiple of the batch size
    END_ROW = LINE + 1
    BATCH_SIZE = LINE + 2
    FIRST_TICKET = LINE + 3
    N_PHASES = LINE + 4  # if not 0, a launch runs only so many more of its one step
    TICKET = 2 * LINE
    RUNNING = 2 * LINE + 1  # 1 in a launch, 0 between launches, -1 when no more will come
    WANTS_HELP = 2 * LINE + 2
    DONE = 3 * LINE
    VARIABLES = 4 * LINE
    CLAIMS = 4 * LINE + MOST_VARIABLES  # a line for each task


class Header(IntEnum):
    """A program starts with these, then per phase the first task of each thread and the end."""

    N_PHASES = 0
    N_THREADS = 1
    TASKS = 2
    CHUNK_ROWS = 3
    SHARES = 4


class Task(IntEnum):
    TABLE = 0
    NUMBER = 1
    START = 2
    SIZE = 3
    OVER_BATCH = 4  # if set, the task covers batch rows, and shrinks with a ragged batch


class Given(IntEnum):
    """The variables that a task finds set. The last three are its number, start and size."""

    LOCAL = 0
    STEP = 1
    FIRST = 2
    BATCH = 3
    END = 4
    CHUNKS = 5  # that have any rows in this step
    TASK = 6


def _shares(program: Pointer, ticket: Value) -> Pointer:
    phase = (ticket - 1) % program[Header.N_PHASES]
    return program + (phase * program[Header.N_THREADS] + Header.SHARES)


@kernel
def _run_task(k: Builder, control: Ints, thread: Int, ticket: Int, index: Int) -> None:
    program = Pointer.at(control[Control.PROGRAM], INT)
    task = program + (program[Header.TASKS] + index * len(Task))
    first_step = control[Control.FIRST_ROW] // control[Control.BATCH_SIZE]
    step = first_step + (ticket - control[Control.FIRST_TICKET]) // program[Header.N_PHASES]
    first, end = step * control[Control.BATCH_SIZE], control[Control.END_ROW]
    batch = k.minimum(end - first, control[Control.BATCH_SIZE])
    start, full_size = task[Task.START], task[Task.SIZE]
    size = k.where(task[Task.OVER_BATCH] != 0, k.minimum(batch - start, full_size), full_size)
    with k.when(size > 0):
        variables = k.stack(INT, MOST_VARIABLES)
        for at in range(0, MOST_VARIABLES, k.lanes):
            variables.store(at, control.load(Control.VARIABLES + at))
        local = control[Control.LOCAL] + thread * control[Control.LOCAL_BYTES]
        given = (local, step, first, batch, end, k.ceil_div(batch, program[Header.CHUNK_ROWS]))
        for at, value in enumerate((*given, task[Task.NUMBER], start, size)):
            variables[at] = value
        interpret(k, table=program + task[Task.TABLE], variables=variables)


@kernel
def _take_tasks(k: Builder, control: Ints, thread: Int, ticket: Int) -> None:
    """A task's claim holds the last ticket that ran it, so a late thread can claim nothing."""
    program = Pointer.at(control[Control.PROGRAM], INT)
    shares, n_threads = _shares(program, ticket), program[Header.N_THREADS]
    with k.loop(n_threads) as turn:
        owner = (thread + turn) % n_threads
        left = k.variable(shares[owner + 1] - shares[owner])
        done = k.variable(0)
        with k.while_(lambda: left.get() > 0):
            # Owners work forwards and thieves backwards, so each keeps the data that it has cached.
            index = k.where(
                turn == 0, shares[owner + 1] - left.get(), shares[owner] + left.get() - 1
            )
            claim = control + (index * LINE + Control.CLAIMS)
            previous = k.variable(acquire(claim))
            with k.when(previous.get() < ticket):
                previous.set(exchange(claim, "max", ticket))
            is_mine = previous.get() < ticket
            left.set(k.where(is_mine, left.get() - 1, 0))
            with k.when(is_mine):
                _run_task(k, control=control, thread=thread, ticket=ticket, index=index)
                done.add(1)
        with k.when(done.get() > 0):
            exchange(control + Control.DONE, "add", done.get())


def _wait(
    k: Builder, control: Pointer, most_spins: int, must_wait: Callable[[Value], Value]
) -> None:
    """Spin, then keep offering the core to others. `must_wait` is told how often it was offered."""
    spins = k.variable(0)
    with k.while_(lambda: must_wait(spins.get() - most_spins)):
        spins.add(1)
        pause(k)
        with k.when(spins.get() > most_spins):
            call_address(control[Control.YIELD])


@kernel
def lead(k: Builder, control: Ints) -> None:
    program = Pointer.at(control[Control.PROGRAM], INT)
    n_threads = program[Header.N_THREADS]
    n_steps = k.ceil_div(
        control[Control.END_ROW] - control[Control.FIRST_ROW], control[Control.BATCH_SIZE]
    )
    n_phases = k.where(
        control[Control.N_PHASES] != 0,
        control[Control.N_PHASES],
        n_steps * program[Header.N_PHASES],
    )
    first_ticket = control[Control.TICKET] + 1
    control[Control.FIRST_TICKET] = first_ticket - (first_ticket - 1) % program[Header.N_PHASES]
    done = k.variable(control[Control.DONE])
    release(control + Control.RUNNING, 1)
    with subnormals_flushed(k, control[Control.FLUSH] != 0):
        with k.loop(first_ticket + n_phases, start=first_ticket) as ticket:
            shares = _shares(program, ticket)
            release(control + Control.TICKET, ticket)
            with k.when(n_threads == 1), k.loop(shares[1], start=shares[0]) as index:
                _run_task(k, control=control, thread=0, ticket=ticket, index=index)
            with k.when(n_threads > 1):
                done.add(shares[n_threads] - shares[0])
                _take_tasks(k, control=control, thread=0, ticket=ticket)
                _wait(
                    k, control, LEADER_SPINS, lambda _: acquire(control + Control.DONE) < done.get()
                )
    release(control + Control.RUNNING, 0)


@kernel
def follow(k: Builder, control: Ints, thread: Int) -> None:
    """Help until the leader wants none, or has been away for longer than between two epochs."""
    seen = k.variable(0)

    def is_idle(n_yields: Value) -> Value:
        running = acquire(control + Control.RUNNING)
        expects_more = (running > 0) | ((running == 0) & (n_yields < YIELDS_BEFORE_LEAVING))
        return (acquire(control + Control.TICKET) == seen.get()) & expects_more

    with subnormals_flushed(k, control[Control.FLUSH] != 0):
        _wait(k, control, HELPER_SPINS, is_idle)
        with k.while_(
            lambda: (
                (acquire(control + Control.TICKET) != seen.get())
                & (acquire(control + Control.WANTS_HELP) != 0)
            )
        ):
            seen.set(acquire(control + Control.TICKET))
            _take_tasks(k, control=control, thread=thread, ticket=seen.get())
            _wait(k, control, HELPER_SPINS, is_idle)
