"""Training steps on a device, which hears from the host only at the start and end of a run."""

import functools

import numpy as np
import torch

from brisknet import memory
from brisknet.backends.array.batches import stored_rows
from brisknet.backends.array.stepper import ArrayStepper
from brisknet.backends.contract import Course, Totals
from brisknet.backends.device import graphs
from brisknet.backends.device.operations import TorchOperations
from brisknet.backends.device.tensors import TYPES
from brisknet.backends.rows import Labels, Rows

UPLOAD_VALUES = 2**24
MOST_ROWS_PER_RUN = 2**24


def fits_on(device: torch.device, arrays: list[np.ndarray]) -> bool:
    """In half of what is free, which leaves the rest for the network."""
    if device.type != "cuda":
        return all(map(memory.may_copy, arrays))
    n_bytes = sum(each.nbytes if each.dtype in TYPES else 8 * each.size for each in arrays)
    return n_bytes < torch.cuda.mem_get_info(device)[0] // 2


class TorchStepper(ArrayStepper):
    """Data that is sparse, or too large for the device, is sent to it a batch at a time."""

    def __init__(self, course: Course, ops: TorchOperations) -> None:
        super().__init__(course, ops)
        examples, arrays, self._device = course.examples, ops.arrays, ops.theta.device
        sources = (examples.inputs, examples.targets)
        stored = [each.values for each in sources]
        self._is_resident = not examples.inputs.is_csr and fits_on(self._device, stored)
        if not self._is_resident:
            return
        self._inputs, self._targets = map(self._upload, sources)
        self._weights = None if examples.weights is None else arrays.place(examples.weights)
        most_rows = min(examples.inputs.n_rows, MOST_ROWS_PER_RUN)
        self.steps_per_run = -(-most_rows // course.batch_size)
        self._order = arrays.zeros((self.steps_per_run, course.batch_size), np.int64)
        self._rates = arrays.zeros((self.steps_per_run,), ops.dtype)
        self._next = arrays.zeros((1,), np.int64)
        self._recorded: dict[int, graphs.Work] = {}

    def _upload(self, source: Rows | Labels) -> torch.Tensor:
        """In blocks, so that the host never holds a whole converted copy."""
        place, size = self._ops.arrays.place, -(-UPLOAD_VALUES // source.width)
        whole: torch.Tensor = place(source.values[:1]).new_empty(source.values.shape)
        for start in range(0, source.n_rows, size):
            whole[start : start + size] = place(stored_rows(source, slice(start, start + size)))
        return whole

    def run(self, order: np.ndarray, rates: np.ndarray | float, first_step: int) -> Totals:
        # The host's copies are the ones that users edit, save and predict with.
        pairs = [
            (torch.from_numpy(self._course.model.state), self._ops.state),
            (torch.from_numpy(self._course.update.moments), self._update.moments),
        ]
        for host, resident in pairs:
            resident.copy_(host, non_blocking=True)
        try:
            return super().run(order, rates, first_step)
        finally:
            for host, resident in pairs:
                host.copy_(resident)

    def _take_steps(self, order: np.ndarray, rates: np.ndarray) -> None:
        if not self._is_resident:
            return super()._take_steps(order, rates)
        size = self._course.batch_size
        for host, resident in ((order.astype(np.int64), self._order), (rates, self._rates)):
            resident.view(-1)[: len(host)].copy_(torch.from_numpy(host), non_blocking=True)
        self._next.zero_()
        for start in range(0, len(order), size):
            self._step_on_device(min(size, len(order) - start))

    def _step_on_device(self, n_rows: int) -> None:
        if n_rows in self._recorded:
            self._recorded[n_rows]()
        elif self._course.share:  # other processes' sums arrive through the host
            self._next_step(n_rows)
        else:
            step = functools.partial(self._next_step, n_rows)
            self._recorded[n_rows] = graphs.run_and_record(step, self._device)

    def _next_step(self, n_rows: int) -> None:
        rows = self._order.index_select(0, self._next)[0, :n_rows]
        x, y, weights = (
            None if each is None else each.index_select(0, rows)
            for each in (self._inputs, self._targets, self._weights)
        )
        self._step(x, y, weights, self._rates.index_select(0, self._next)[0])
        self._next += 1
