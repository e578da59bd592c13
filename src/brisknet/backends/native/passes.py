"""Running a plan over all the rows of some input: once, or again for each new array."""

import time

import numpy as np

from brisknet.backends.contract import NotFiniteError
from brisknet.backends.native import sharing
from brisknet.backends.native.library import Library
from brisknet.backends.native.planning.schedule import Plan
from brisknet.backends.native.planning.sources import Bindings
from brisknet.backends.native.run import Run

MOST_BYTES_COPIED = 32 * 1024  # which takes less time than asking an array for its address
SECONDS_BETWEEN_FREQUENT_CALLS = 0.0005


class Pass:
    """`row_slots` is the work for each row. The plan fills `results`."""

    def __init__(
        self,
        library: Library,
        plan: Plan,
        bindings: Bindings,
        n_rows: int,
        row_slots: float,
        results: list[np.ndarray],
    ) -> None:
        self._run = Run(library, plan, flush_subnormals=False)
        self._run.bind({"n_rows": n_rows, **bindings})
        # In stretches, between which Ctrl-C gets through.
        size = plan.batch * max(1, int(sharing.SLOTS_PER_RUN // (plan.batch * row_slots)))
        self._stretches = [(row, min(row + size, n_rows)) for row in range(0, n_rows, size)]
        self._is_worth_waking = n_rows * row_slots >= sharing.SLOTS_WORTH_WAKING
        self._has_helpers, self._last_time = plan.program.n_threads > 1, 0.0
        self._results, self._dtype, self._values = results, library.dtype, bindings.get("x.source")

    def once(self) -> list[np.ndarray]:
        try:
            self._go_through(self._is_worth_waking)
        finally:
            self._run.dismiss()
        return self._results

    def again(self, values: np.ndarray) -> np.ndarray:
        """Helpers wait a little for the next call, so frequent calls use them for less work."""
        if values.nbytes <= MOST_BYTES_COPIED:
            self._values[...] = values  # type: ignore[index]
        else:
            self._run.set("x.source", values.ctypes.data)
            self._run.set("x.row_bytes", values.strides[0])
            self._run.set("x.column_bytes", values.strides[1])
        if self._has_helpers:
            is_frequent = time.perf_counter() - self._last_time < SECONDS_BETWEEN_FREQUENT_CALLS
            self._go_through(is_frequent or self._is_worth_waking)
            self._last_time = time.perf_counter()
        else:
            self._go_through(False)
        return self._results[0].copy()

    def _go_through(self, wake_helpers: bool) -> None:
        for first_row, end_row in self._stretches:
            self._run.launch(first_row, end_row, wake_helpers)
        if self._run.take_alarm():
            raise NotFiniteError(self._dtype)
