"""Timing contenders in turns, each in its own process, so that no thread pool disturbs another.

Turns are short and alternate, so that a spell of noise on the machine meets them all.
"""

import contextlib
import multiprocessing
import os
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

TURN_SECONDS = 0.25
REST_SECONDS = 0.03  # for the last contender's threads to stop spinning
HELD_TO_AVX2 = {
    "BRISKNET_TARGET": "avx2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}

_prepared, _pools = [], []


@contextlib.contextmanager
def track():
    """Lanes are opened inside this, and closed at its end."""
    # These would hold OpenBLAS to an old kernel.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    try:
        yield
    finally:
        for pool in _pools:
            pool.shutdown()


def _prepare(make, arguments):
    warnings.simplefilter("ignore")
    _prepared.clear()
    _prepared.append(make(*arguments))


def _ask(method):
    return getattr(_prepared[0], method)()


def _take_turn(seconds):
    """The least time of a call. Short calls are timed in groups of about a millisecond."""
    work, times, count, began = _prepared[0], [], 1, time.perf_counter()
    while time.perf_counter() - began < seconds:
        start = time.perf_counter()
        for _ in range(count):
            work()
        times.append((time.perf_counter() - start) / count)
        count = max(int(0.001 / times[-1]), 1)
    return min(times)


class Lane:
    """A process on some of the cores, or by default on all."""

    def __init__(self, cores=None):
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, sorted(allowed)[:cores])
        try:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._pool.submit(int).result()
            _pools.append(self._pool)
        finally:
            os.sched_setaffinity(0, allowed)

    def prepare(self, make, *arguments):
        """`make(*arguments)` gives what is to be timed."""
        self._pool.submit(_prepare, make, arguments).result()

    def ask(self, method):
        return self._pool.submit(_ask, method).result()

    def take_turn(self, seconds=TURN_SECONDS):
        time.sleep(REST_SECONDS)
        return self._pool.submit(_take_turn, seconds).result()


def race(lanes, rounds, seconds=TURN_SECONDS):
    """Each name's best time in any of its prepared lanes. Those far behind their twin drop out."""
    best = {lane: float("inf") for each in lanes.values() for lane in each}
    for _ in range(rounds):
        for own in lanes.values():
            least = min(best[lane] for lane in own)
            for lane in own:
                if best[lane] <= 1.2 * least:
                    best[lane] = min(best[lane], lane.take_turn(seconds))
    return {name: min(best[lane] for lane in own) for name, own in lanes.items()}


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_means(ratios):
    print()
    for against, values in ratios.items():
        mean = statistics.geometric_mean(values)
        print(f"{against}: geometric mean {mean:.2f}, least {min(values):.2f}.", flush=True)
