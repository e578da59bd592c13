"""How many threads this process may use."""

import functools
import os

import joblib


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
