"""Training steps on arrays."""

import numpy as np

from brisknet import memory
from brisknet.backends.array.batches import loss_terms, prepared, stored_rows
from brisknet.backends.array.operations import ArrayOperations
from brisknet.backends.contract import Course, Totals
from brisknet.formulas.namespace import Namespace
from brisknet.formulas.updates import Step
from brisknet.layers.operations import Tensor


class ArrayUpdate:
    """The optimiser's step on `theta` and `moments`, wherever they are."""

    def __init__(self, course: Course, ops: ArrayOperations) -> None:
        self._update, self._ops = course.update, ops
        is_weight = np.zeros_like(course.model.theta)
        for parameters in course.model.architecture.parameters:
            is_weight[parameters.weights] = parameters.is_regularised
        self._is_weight = ops.arrays.place(is_weight)
        self.moments = ops.arrays.place(course.update.moments)

    def apply(self, gradient: Tensor, rate: Tensor, n_rows: int) -> Tensor:
        """Gives the sum of the squared weights as they were."""
        ops, update = self._ops, self._update
        squared_weights = (ops.theta * ops.theta) @ self._is_weight
        constants = [float(each) for each in update.constants]
        alpha, decay = float(update.alpha / n_rows), float(update.decay)

        def formula(xp: Namespace, *operands: Tensor) -> list[Tensor]:
            theta, gradient, is_weight, rate, number, *moments = operands
            changed, moved = update.rule.apply(
                xp, theta, gradient, moments, Step(rate, number, constants),
                is_weight * alpha, is_weight * decay,
            )  # fmt: skip
            return [*moved] if changed is None else [*moved, changed]

        number = ops.arrays.cast(ops.draws.step + 1, ops.dtype)
        results = ops.arrays.elementwise(
            formula, ops.theta, gradient, self._is_weight, rate, number, *self.moments
        )
        for target, result in zip((*self.moments, ops.theta), results, strict=False):
            target[:] = result
        return squared_weights


class ArrayStepper:
    """A step only changes arrays in place, so that a device can record it and play it again."""

    steps_per_run = 1024  # Python answers Ctrl-C between any two operations

    def __init__(self, course: Course, ops: ArrayOperations) -> None:
        architecture, inputs = course.model.architecture, course.examples.inputs
        per_row = architecture.values_per_row - inputs.is_sparse * inputs.width
        memory.require(course.batch_size * per_row * ops.dtype.itemsize, memory.A_BATCH)
        self._course, self._ops, self._update = course, ops, ArrayUpdate(course, ops)
        self._totals = ops.arrays.zeros((2,), np.float64)

    def run(self, order: np.ndarray, rates: np.ndarray | float, first_step: int) -> Totals:
        n_steps = -(-len(order) // self._course.batch_size)
        self._totals[...], self._ops.draws.step[...] = 0, first_step
        # Divergence is reported from the loss, once, by the trainer.
        with np.errstate(all="ignore"):
            self._take_steps(order, np.full(n_steps, rates, self._ops.dtype))
            # Unused weights and their moments decay towards subnormal numbers, which are slow.
            for state in (self._ops.theta, self._update.moments):
                state[abs(state) < np.finfo(self._ops.dtype).tiny] = 0
        return Totals(*self._totals.tolist())

    def _take_steps(self, order: np.ndarray, rates: np.ndarray) -> None:
        examples, size, place = (
            self._course.examples,
            self._course.batch_size,
            self._ops.arrays.place,
        )
        for index, rate in enumerate(place(rates)):
            rows = order[index * size :][:size]
            x, y = (place(stored_rows(each, rows)) for each in (examples.inputs, examples.targets))
            self._step(
                x, y, None if examples.weights is None else place(examples.weights[rows]), rate
            )

    def _step(self, x: Tensor, y: Tensor, weights: Tensor, rate: Tensor) -> None:
        """From stored rows."""
        course, ops, arrays, n_rows = self._course, self._ops, self._ops.arrays, len(y)
        x = prepared(arrays, course.examples.inputs, x, ops.dtype, ops.draws)
        y = prepared(arrays, course.examples.targets, y, ops.dtype, ops.draws)

        def loss_gradient(z: Tensor) -> Tensor:
            losses, dz = loss_terms(course.objective, z, y, ops.dtype, arrays)
            losses = arrays.cast(losses, np.float64)
            if weights is not None:
                losses, dz = losses * weights, dz * arrays.cast(weights[:, None], ops.dtype)
            self._totals[0] += losses.sum()
            return dz / n_rows

        course.model.architecture.backpropagate(ops, x, loss_gradient)
        self._totals[1] += self._update.apply(ops.gradient, rate, n_rows)
        ops.draws.step += 1
