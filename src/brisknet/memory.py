"""What fits in memory, and which arrays are better left where they are."""

import contextlib
import functools
import math
import mmap
import os
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

MOST_BYTES_COPIED = 2**28
A_BATCH = "A batch of this size through this network"
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(ValueError, MemoryError):
    """Raised before anything is allocated."""


@functools.cache
def capacity() -> float:
    """The machine's memory or the container's limit. Windows refuses too much by itself."""
    limits = [math.inf]
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require(n_bytes: int, subject: str) -> None:
    """Linux grants memory that it does not have, and kills the process once that is used."""
    if n_bytes > capacity():
        raise TooLargeError(
            f"{subject} would need {Decimal(int(n_bytes)) / 10**9:,.1f} GB of memory, and this "
            "machine has "
            f"{capacity() / 1e9:,.1f} GB."
        )


def mapping_of(values: Any) -> mmap.mmap | None:
    """The memory map that an array is a view of, if any."""
    while isinstance(values, np.ndarray | memoryview):
        values = values.base if isinstance(values, np.ndarray) else values.obj
    return values if isinstance(values, mmap.mmap) else None


def may_copy(values: np.ndarray) -> bool:
    """Whether it is in memory, and small even as float64."""
    return 8 * values.size <= MOST_BYTES_COPIED and mapping_of(values) is None
