"""SGD on wide sparse input, in time that follows the non-zeros.

A row of the first weights whose column is empty in a batch has no gradient but its own penalty.
SGD is linear, so any number of such steps multiply (weight, velocity) by one 2 x 2 matrix, which
can wait until the row is next needed. Each step then trains a network of only the columns that
its batch uses. Adam is not linear, and moves every weight at every step.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from brisknet.architecture import architecture_of
from brisknet.backends.array.batches import stored_rows
from brisknet.backends.array.namespace import xp
from brisknet.backends.contract import Backend, Course, Model, Totals
from brisknet.backends.rows import Examples, Labels, Rows
from brisknet.formulas.updates import Step

STEPS_PER_RUN = 1024
# Moving a weight here costs about as much as this many in a dense update, and a step as these.
WEIGHT_COST, STEP_COST = 30, 1_000_000
BLOCK_VALUES = 2**16


def pays_to_be_lazy(course: Course) -> bool:
    inputs, first = course.examples.inputs, course.model.architecture.parameters[0]
    if not (inputs.is_sparse and course.update.rule.is_linear):
        return False
    used = inputs.values.nnz / inputs.n_rows * course.batch_size
    return bool(first.size > WEIGHT_COST * used * first.outputs + STEP_COST)


def _products(pair: Iterable[np.ndarray]) -> np.ndarray:
    """The sums of w w, w v and v v over some weights and their velocities, as a matrix."""
    w, v = pair
    ww, wv, vv = (np.einsum("ij,ij", *factors) for factors in ((w, w), (w, v), (v, v)))
    return np.array([[ww, wv], [wv, vv]], float)


class LazyStepper:
    """All rows are up to date between runs.

    Within one, row i has had `_steps_had[i]` steps, and `_owed[s]` takes it from step s to now.
    """

    steps_per_run = STEPS_PER_RUN

    def __init__(self, backend: Backend, course: Course) -> None:
        self._backend, self._course = backend, course
        self._first = first = course.model.architecture.parameters[0]
        self._wholes = (course.model.theta, course.update.moments[0])
        self._tables = [each[first.weights].reshape(first.shape) for each in self._wholes]
        self._steps_had = np.zeros(first.fan_in, np.int16)
        self._owed = np.empty((STEPS_PER_RUN + 1, 2, 2))
        # `_products` of all rows as they would be now, for the penalty that the loss reports.
        self._resting = np.zeros((2, 2))

    def run(self, order: np.ndarray, rates: np.ndarray | float, first_step: int) -> Totals:
        batch, totals = self._course.batch_size, np.zeros(2)
        starts = range(0, len(order), batch)
        self._owed[:] = np.eye(2)
        with np.errstate(all="ignore"):
            if self._course.update.alpha:
                self._resting = np.sum(
                    [_products(table[part] for table in self._tables) for part in self._blocks()], 0
                )
            try:
                for index, rate in enumerate(np.full(len(starts), rates).tolist()):
                    rows = order[starts[index] :][:batch]
                    totals += self._step(rows, rate, index, first_step + index)
            finally:
                for part in self._blocks():
                    self._store(part, self._current(part), steps_had=0)
        return Totals(*totals.tolist())

    def _blocks(self) -> list[slice]:
        size = -(-BLOCK_VALUES // self._first.outputs)
        return [slice(start, start + size) for start in range(0, self._first.fan_in, size)]

    def _current(self, rows: np.ndarray | slice) -> np.ndarray:
        """Their weights and velocities."""
        weights, velocities = (table[rows] for table in self._tables)
        owed = self._owed[self._steps_had[rows]].astype(weights.dtype).transpose(1, 2, 0)[..., None]
        return np.asarray(owed[:, 0] * weights + owed[:, 1] * velocities)

    def _store(self, rows: np.ndarray | slice, pair: np.ndarray, steps_had: int) -> None:
        self._tables[0][rows], self._tables[1][rows] = pair
        self._steps_had[rows] = steps_had

    def _idle_step(self, rate: float, n_rows: int) -> np.ndarray:
        """The matrix of a step without a gradient, found by taking it from (1, 0) and (0, 1)."""
        update, (weight, velocity) = self._course.update, np.eye(2)
        weight, (velocity,) = update.rule.apply(
            xp, weight, 0.0, [velocity], Step(rate, 1, update.constants), update.alpha / n_rows,
            update.decay,
        )  # fmt: skip
        return np.array([weight, velocity])

    def _narrowed(self, rows: np.ndarray) -> tuple[Course, np.ndarray]:
        """A course of just this batch and the columns that it uses, which come second."""
        course, examples = self._course, self._course.examples
        X = stored_rows(examples.inputs, rows)
        columns, indices = np.unique(X.indices, return_inverse=True)
        # Rounded up, so that a few plans serve every batch.
        unit = 1 << max(len(columns).bit_length() - 3, 4)
        width = (len(columns) // unit + 1) * unit
        X = sparse.csr_array((X.data, indices, X.indptr), shape=(len(rows), width))
        whole, targets = course.model.architecture, examples.targets
        model = Model(
            architecture_of(whole.layers, (width,), whole.n_outputs), course.model.theta.dtype
        )
        y = (
            Labels(targets.values[rows], targets.width)
            if isinstance(targets, Labels)
            else Rows(targets.values[rows], targets.scaling)
        )
        weights = None if examples.weights is None else examples.weights[rows]
        update = replace(course.update, moments=np.zeros((1, model.theta.size), model.theta.dtype))
        return replace(
            course, model=model, examples=Examples(Rows(X), y, weights), update=update
        ), columns

    def _step(self, rows: np.ndarray, rate: float, index: int, step: int) -> Totals:
        narrow, columns = self._narrowed(rows)
        model, outputs, stop = self._course.model, self._first.outputs, self._first.weights.stop
        parts, rest = (narrow.model.theta, narrow.update.moments[0]), model.theta.size - stop
        pair = self._current(columns)
        for part, whole, used in zip(parts, self._wholes, pair, strict=True):
            part[: used.size], part[-rest:] = used.ravel(), whole[stop:]
        narrow.model.running[:] = model.running
        others = self._resting - _products(pair)

        loss, squared_weights = self._backend.stepper(narrow).run(np.arange(len(rows)), rate, step)

        for part, whole, used in zip(parts, self._wholes, pair, strict=True):
            used[:], whole[stop:] = part[: used.size].reshape(-1, outputs), part[-rest:]
        model.running[:] = narrow.model.running
        idle = self._idle_step(rate, len(rows))
        self._owed[: index + 1] = idle @ self._owed[: index + 1]
        self._store(columns, pair, steps_had=index + 1)
        self._resting = idle @ others @ idle.T + _products(pair)
        return Totals(loss, squared_weights + others[0, 0])
