"""The loss and its gradient over a whole data set, for L-BFGS and for `Network`."""

import numpy as np

from brisknet.backends.contract import Backend, Course, Model, Objective, Update
from brisknet.backends.rows import Examples
from brisknet.formulas.updates import ACCUMULATE

BATCH_ROWS = 512
BATCH_VALUES = 2**23
SETTLED_STEP = 1000  # late enough that running statistics move at their usual pace


class FullGradient:
    """Batches are steps whose update rule only adds up their gradients."""

    def __init__(
        self,
        backend: Backend,
        model: Model,
        examples: Examples,
        objective: Objective,
        training: bool = False,
        seed: int = 0,
    ) -> None:
        n_rows = examples.inputs.n_rows
        # A step costs a pass over theta, which with sparse input is far more than its rows do.
        is_sparse = examples.inputs.is_sparse
        most = min(
            n_rows if is_sparse else BATCH_ROWS,
            model.architecture.rows_within(BATCH_VALUES, is_sparse),
        )
        self._batch = n_rows if training else min(n_rows, most)
        self._sum = np.zeros((1, model.theta.size), model.theta.dtype)
        update = Update(ACCUMULATE, self._sum)
        self._stepper = backend.stepper(
            Course(model, examples, objective, update, self._batch, training, seed)
        )
        self._rows = np.arange(n_rows)
        self._shares = np.minimum(n_rows - self._rows[:: self._batch], self._batch) / n_rows

    def __call__(self) -> tuple[float, np.ndarray]:
        """The mean loss at the model's current theta, and its gradient."""
        self._sum[:] = 0
        loss, stretch = 0.0, self._stepper.steps_per_run
        for step in range(0, len(self._shares), stretch):
            rows = self._rows[step * self._batch : (step + stretch) * self._batch]
            loss += self._stepper.run(rows, self._shares[step : step + stretch], SETTLED_STEP).loss
        return loss / len(self._rows), self._sum[0].copy()
