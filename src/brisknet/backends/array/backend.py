"""Whole steps on NumPy."""

from typing import Any

import numpy as np
from scipy import sparse

from brisknet import memory
from brisknet.backends.array.arrays import NUMPY
from brisknet.backends.array.batches import take
from brisknet.backends.array.operations import ArrayOperations
from brisknet.backends.array.stepper import ArrayStepper, ArrayUpdate
from brisknet.backends.contract import (
    ColumnSums,
    Course,
    Model,
    NotFiniteError,
    Reader,
    Updating,
    require_width,
)
from brisknet.backends.rows import Rows
from brisknet.layers.operations import Tensor

READ_BATCH = 256
READ_VALUES = 2**21


def _finite(x: Tensor) -> Tensor:
    if not np.isfinite(x.data if sparse.issparse(x) else x).all():
        raise NotFiniteError(x.dtype)
    return x


class ArrayBackend:
    rows_per_read, has_bfloat16 = READ_BATCH, False

    def shuffle(self, order: np.ndarray, random: np.random.RandomState) -> None:
        random.shuffle(order)

    def reader(self, model: Model, inputs: Rows, readout: str) -> Reader:
        def read(values: np.ndarray) -> np.ndarray:
            return self.read(model, Rows(values, inputs.scaling, inputs.arrangement), readout)[0]

        return read

    def _operations(self, model: Model, course: Course | None = None) -> ArrayOperations:
        return ArrayOperations(NUMPY, model, course)

    def column_sums(self, inputs: Rows, weights: np.ndarray | None) -> ColumnSums:
        size = (
            inputs.n_rows if inputs.is_sparse else min(READ_BATCH, -(-READ_VALUES // inputs.width))
        )
        so_far: Any = ColumnSums.of_nothing(inputs.width)
        with np.errstate(all="ignore"):
            for start in range(0, inputs.n_rows, size):
                x = _finite(take(inputs, slice(start, start + size), np.dtype(np.float64)))
                counts = np.ones(x.shape[0]) if weights is None else weights[start : start + size]
                if not counts.any():
                    continue
                if not counts.all():
                    x, counts = x[counts > 0], counts[counts > 0]
                ends = [x.min(axis=0), x.max(axis=0)]
                if inputs.is_sparse:
                    ends, squares = [end.toarray().ravel() for end in ends], x.multiply(x)
                else:
                    squares = x * x
                part = [*ends, counts @ x, counts @ squares]
                so_far = ColumnSums.combined(np.array([so_far, part]))
        return ColumnSums(*so_far)

    def read(self, model: Model, inputs: Rows, readout: str) -> list[np.ndarray]:
        require_width("X", inputs.width, model.architecture.n_inputs)
        ops, architecture, n_rows = self._operations(model), model.architecture, inputs.n_rows
        size = min(self.rows_per_read, architecture.rows_within(READ_VALUES, inputs.is_sparse))
        results: list[np.ndarray] = []
        with np.errstate(all="ignore"):
            for start in range(0, n_rows, size):
                x = _finite(take(inputs, slice(start, start + size), ops.dtype))
                parts = architecture.read(ops, ops.arrays.place(x), readout)
                if not results:
                    widths = [part.shape[1] for part in parts]
                    memory.require(n_rows * sum(widths) * ops.dtype.itemsize, "The result")
                    results = [np.empty((n_rows, width), ops.dtype) for width in widths]
                for result, part in zip(results, parts, strict=True):
                    result[start : start + size] = ops.arrays.to_host(part)
        return results

    def stepper(self, course: Course) -> ArrayStepper:
        return ArrayStepper(course, self._operations(course.model, course))

    def updating(self, course: Course, gradient: np.ndarray) -> Updating:
        ops = ArrayOperations(NUMPY, course.model)
        update = ArrayUpdate(course, ops)

        def apply(rate: float, step: int, n_rows: int) -> float:
            ops.draws.step[...] = step
            with np.errstate(all="ignore"):
                return float(update.apply(gradient, ops.dtype.type(rate), n_rows))

        return apply
