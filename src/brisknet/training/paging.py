"""Training on a memory map that does not fit in memory."""

import mmap
from typing import Any

import numpy as np

from brisknet import memory
from brisknet.backends.contract import Stepper, Totals

ROWS_PER_WAIT = 100  # any fewer, and reading ahead pays


def reading_ahead(stepper: Stepper, values: Any) -> Stepper:
    mapping = memory.mapping_of(values)
    if (
        mapping is None
        or not hasattr(mmap, "MADV_WILLNEED")
        or values.strides[1] != values.itemsize
    ):
        return stepper
    return _PagingStepper(stepper, values, mapping)


def _waits_for_disk() -> int:
    import resource  # not on Windows, which has no MADV_WILLNEED either

    return resource.getrusage(resource.RUSAGE_SELF).ru_majflt


class _PagingStepper:
    """A shuffled row that is not in memory stops a thread while the system reads it, and much
    around it. Once that is seen to happen, each run first asks for all of its rows at once.
    """

    def __init__(self, inner: Stepper, values: np.ndarray, mapping: mmap.mmap) -> None:
        self._inner, self._mapping, self.steps_per_run = inner, mapping, inner.steps_per_run
        self._start = values.ctypes.data - np.frombuffer(mapping, np.uint8).ctypes.data
        self._stride, self._row_bytes = values.strides[0], values[0].nbytes
        self._has_waited = False

    def run(self, order: np.ndarray, rates: np.ndarray | float, first_step: int) -> Totals:
        if self._has_waited:
            for start in (np.sort(order).astype(np.int64) * self._stride + self._start).tolist():
                spare = start % mmap.PAGESIZE
                self._mapping.madvise(mmap.MADV_WILLNEED, start - spare, spare + self._row_bytes)
            return self._inner.run(order, rates, first_step)
        before = _waits_for_disk()
        totals = self._inner.run(order, rates, first_step)
        self._has_waited = _waits_for_disk() - before > len(order) / ROWS_PER_WAIT
        return totals
