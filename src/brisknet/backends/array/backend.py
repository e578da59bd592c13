"""Whole steps on NumPy."""

from typing import Any

import numpy as np
from scipy import sparse

from brisknet.backends.array.batches import loss_terms, take
from brisknet.backends.array.namespace import xp
from brisknet.backends.array.operations import ArrayOperations
from brisknet.backends.contract import (
    ColumnSums,
    Course,
    Model,
    NotFiniteError,
    Rows,
    Totals,
    require_width,
)
from brisknet.formulas.updates import Step
from brisknet.layers.operations import Tensor

READ_BATCH = 256
READ_VALUES = 2**21


class ArrayStepper:
    steps_per_run = 1024  # Python answers Ctrl-C between any two operations

    def __init__(self, course: Course) -> None:
        self._course = course
        self._ops = ArrayOperations(course.model, course.training, course.seed, course.batch_size)
        self._is_weight = np.zeros_like(course.model.theta)
        for parameters in course.model.architecture.parameters:
            self._is_weight[parameters.weights] = parameters.is_regularised

    def run(self, order: np.ndarray, rates: np.ndarray | float, first_step: int) -> Totals:
        size, theta = self._course.batch_size, self._course.model.theta
        starts = range(0, len(order), size)
        loss = squared_weights = 0.0
        # Divergence is reported from the loss, once, by the trainer.
        with np.errstate(all="ignore"):
            for index, rate in enumerate(np.broadcast_to(rates, len(starts))):
                rows = order[starts[index] :][:size]
                self._ops.step = first_step + index
                squared_weights += float(theta**2 @ self._is_weight)
                loss += self._backpropagate(rows)
                self._update(rate, len(rows))
            # Unused weights and their moments decay towards subnormal numbers, which are slow.
            for state in (theta, self._course.update.moments):
                state[np.abs(state) < np.finfo(theta.dtype).tiny] = 0
        return Totals(loss, squared_weights)

    def _backpropagate(self, rows: np.ndarray) -> float:
        course, examples = self._course, self._course.examples
        dtype = course.model.theta.dtype
        weights = np.ones(len(rows)) if examples.weights is None else examples.weights[rows]
        total = 0.0

        def loss_gradient(z: Tensor) -> Tensor:
            nonlocal total
            losses, dz = loss_terms(course.objective, z, take(examples.targets, rows, dtype))
            total = float(weights @ losses)
            return dz * (weights[:, None] / len(rows)).astype(dtype)

        x = take(examples.inputs, rows, dtype, course.seed, self._ops.step)
        course.model.architecture.backpropagate(self._ops, x, loss_gradient)
        return total

    def _update(self, rate: float, n_rows: int) -> None:
        update, theta = self._course.update, self._course.model.theta
        real = theta.dtype.type
        step = Step(real(rate), real(self._ops.step + 1), [real(c) for c in update.constants])
        penalty, decay = (real(x) * self._is_weight for x in (update.alpha / n_rows, update.decay))
        changed, moments = update.rule.apply(
            xp, theta, self._ops.gradient, list(update.moments), step, penalty, decay
        )
        update.moments[:] = moments
        if changed is not None:
            theta[:] = changed


def _finite(x: Tensor) -> Tensor:
    if not np.isfinite(x.data if sparse.issparse(x) else x).all():
        raise NotFiniteError(x.dtype)
    return x


class ArrayBackend:
    def column_sums(self, inputs: Rows, weights: np.ndarray | None) -> ColumnSums:
        size = inputs.n_rows if inputs.is_sparse else READ_BATCH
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
        ops, dtype = ArrayOperations(model), model.theta.dtype
        batches, size = (
            [],
            min(READ_BATCH, model.architecture.rows_within(READ_VALUES, inputs.is_sparse)),
        )
        with np.errstate(all="ignore"):
            for start in range(0, inputs.n_rows, size):
                x = _finite(take(inputs, slice(start, start + size), dtype))
                batches.append(model.architecture.read(ops, x, readout))
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def stepper(self, course: Course) -> ArrayStepper:
        return ArrayStepper(course)
