"""The NumPy back end: the readable reference, and the fallback where no code can be generated."""

from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from scipy import sparse, special

from brisknet.backends.contract import (
    ColumnSums,
    Course,
    Labels,
    Model,
    NotFiniteError,
    Objective,
    Rows,
    Totals,
    require_width,
)
from brisknet.formulas import noise
from brisknet.formulas.activations import Nonlinearity
from brisknet.formulas.losses import LOSSES
from brisknet.formulas.namespace import Namespace
from brisknet.formulas.updates import Step
from brisknet.layers.operations import Parameters, Tensor

READ_BATCH = 256


def _where(condition: Any, if_true: Any, if_false: Any) -> np.ndarray:
    """Unlike NumPy's, it does not make float64 of two Python numbers."""
    chosen = np.where(condition, if_true, if_false)
    return chosen.astype(np.float32) if type(if_true) is type(if_false) is float else chosen


_SHARED = ("abs", "exp", "expm1", "log", "log1p", "sqrt", "tanh", "maximum", "minimum")
xp = cast(
    Namespace,
    SimpleNamespace(
        **{name: getattr(np, name) for name in _SHARED}, where=_where, normal_cdf=special.ndtr
    ),
)


def take(source: Rows | Labels, rows: np.ndarray | slice, dtype: np.dtype) -> Tensor:
    """Some rows, as the network sees them."""
    batch = source.values[rows]
    if isinstance(source, Labels):
        return (batch[:, None] == np.arange(source.width)).astype(dtype)
    if source.scaling and source.is_sparse:
        batch = batch @ sparse.diags_array(source.scaling.factor)
    elif source.scaling:
        batch = (batch - source.scaling.shift) * source.scaling.factor
    return batch.astype(dtype, copy=False)


def loss_terms(objective: Objective, z: np.ndarray, y: np.ndarray) -> tuple[Tensor, Tensor]:
    """Each row's loss, and its derivative by z."""
    setting, gain = (np.asarray(each, z.dtype) for each in (objective.setting, objective.gain))
    if objective.loss == "softmax_log_loss":
        z = special.log_softmax(z, axis=1)
    cost, dz = LOSSES[objective.loss](xp, z, y, setting)
    return (gain * cost).sum(axis=1), gain * dz


class ArrayOperations:
    """The primitives on matrices with one row per example."""

    def __init__(self, model: Model, training: bool = False, seed: int = 0) -> None:
        self.theta, self.training, self.seed = model.theta, training, seed
        self.gradient = np.zeros(self.theta.shape, self.theta.dtype)
        self.step = 0

    def _weights(self, parameters: Parameters) -> np.ndarray:
        return self.theta[parameters.weights].reshape(parameters.fan_in, parameters.outputs)

    def linear(self, x: Tensor, parameters: Parameters) -> Tensor:
        return x @ self._weights(parameters) + self.theta[parameters.biases]

    def input_gradient(self, dz: Tensor, parameters: Parameters) -> Tensor:
        return dz @ self._weights(parameters).T

    def weight_gradient(self, x: Tensor, dz: Tensor, parameters: Parameters) -> None:
        self.gradient[parameters.weights] = (x.T @ dz).ravel()
        self.gradient[parameters.biases] = dz.sum(axis=0)

    def activate(self, h: Nonlinearity, z: Tensor) -> Tensor:
        return h.forward(xp, z)

    def activation_gradient(self, h: Nonlinearity, kept: Tensor, dq: Tensor) -> Tensor:
        return h.backward(xp, kept, dq)

    def dropout(self, x: Tensor, rate: float, stream: int) -> Tensor:
        rows, columns = (np.arange(count, dtype=np.uint32) for count in x.shape)
        where = np.array([[self.seed], [stream], [self.step % 2**32]], np.uint32)
        bits = noise.draw(noise.row_key(*where, rows[:, None]), columns)  # type: ignore[call-arg]
        return noise.dropout(xp, x, bits, noise.dropout_threshold(rate), 1 / (1 - rate))

    def log_softmax(self, z: Tensor) -> Tensor:
        return special.log_softmax(z, axis=1)


class ArrayStepper:
    steps_per_run = 1024  # Python answers Ctrl-C between any two operations

    def __init__(self, course: Course) -> None:
        self._course = course
        self._ops = ArrayOperations(course.model, course.training, course.seed)
        self._is_weight = np.zeros_like(course.model.theta)
        for parameters in course.model.architecture.parameters:
            self._is_weight[parameters.weights] = 1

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

        x = take(examples.inputs, rows, dtype)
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
        batches = []
        with np.errstate(all="ignore"):
            for start in range(0, inputs.n_rows, READ_BATCH):
                x = _finite(take(inputs, slice(start, start + READ_BATCH), dtype))
                batches.append(model.architecture.read(ops, x, readout))
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    def stepper(self, course: Course) -> ArrayStepper:
        return ArrayStepper(course)
