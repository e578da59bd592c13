"""How many threads this process may use."""

import functools
import os
import threading
from typing import Any

import joblib
import threadpoolctl


@functools.cache
def _cores_granted(affinity: frozenset[int] | None) -> int:
    """joblib follows affinity and cgroup quota, but reads files to do it: ask once per mask."""
    return int(joblib.cpu_count())


def available_threads() -> int:
    """The least of the CPU affinity, the cgroup quota and OMP_NUM_THREADS."""
    affinity = frozenset(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    cores = _cores_granted(affinity)
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(requested)) if requested.isdecimal() and int(requested) else cores


def jobs_run_elsewhere() -> bool:
    """Whether the caller has given joblib a back end of other processes, such as Dask's."""
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    return not getattr(backend, "uses_threads", False)


class _SerialBlas:
    """Counts its users, so that fits in several threads leave the limit as they found it."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @functools.cached_property
    def _controller(self) -> Any:
        return threadpoolctl.ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


SERIAL_BLAS = _SerialBlas()
"""After each call, a BLAS's idle threads spin on the cores that ours are about to need."""
