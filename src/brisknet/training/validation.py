"""Scoring a model on held-out rows after each epoch."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from brisknet.backends.array.batches import loss_terms, take
from brisknet.backends.array.namespace import xp
from brisknet.backends.contract import Backend, Model, Objective
from brisknet.backends.rows import Labels, Rows
from brisknet.formulas.activations import logistic
from brisknet.training.shards import Selection

BLOCK_VALUES = 2**18


def level_of(loss: str, quantile: Any) -> Any:
    """The quantile of the best constant guess, or None for a loss that aims at the mean."""
    return {"quantile": quantile, "absolute_error": 0.5, "huber": 0.5}.get(loss)


class Scores(NamedTuple):
    val_loss: float
    val_score: float


class Validation:
    """The score is `scorer`'s, if there is one, or else minus the loss, accuracy or R².

    For the absolute, Huber and quantile losses it is D², the share of the loss that is explained,
    since R² would favour the epochs before such a model leaves the mean.
    """

    def __init__(
        self,
        backend: Backend,
        inputs: Selection,
        targets: Rows | Labels,
        weights: np.ndarray | None,
        objective: Objective,
        loss_factor: float,
        scorer: Callable[[], float] | None = None,
        scores_by_loss: bool = False,
    ) -> None:
        self._backend, self._inputs, self._targets = backend, inputs, targets
        self._objective = replace(objective, smoothing=0.0)
        self._loss_factor, self._scorer, self._scores_by_loss = loss_factor, scorer, scores_by_loss
        size = max(1, BLOCK_VALUES // targets.width)
        self._blocks = [slice(start, start + size) for start in range(0, len(inputs), size)]
        if weights is not None and not weights.any():
            raise ValueError("Every validation row has a weight of zero.")
        self._weights = np.ones(len(inputs)) if weights is None else weights
        self._is_regression = not objective.loss.endswith("log_loss")
        if self._is_regression and len(inputs) < 2 and not scores_by_loss:
            raise ValueError(
                "The validation set is too small: a regression's score needs two rows. "
                "Raise validation_fraction, or give more data."
            )

    def outputs(self, model: Model, part: slice = slice(None)) -> np.ndarray:
        return self._inputs.read(lambda rows: self._backend.read(model, rows, "identity")[0], part)

    def __call__(self, model: Model) -> Scores:
        losses, guesses = [], []
        with np.errstate(all="ignore"):
            for part in self._blocks:
                outputs = self.outputs(model, part)
                if not np.isfinite(outputs).all():
                    return Scores(math.nan, math.nan)
                losses.append(self._losses(outputs, part))
                is_choice = isinstance(self._targets, Labels)
                guesses.append(outputs.argmax(axis=1) if is_choice else outputs)
            loss = float(self._mean(np.concatenate(losses)))
            if not math.isfinite(loss):
                return Scores(math.nan, math.nan)
            scorer = self._scorer
            score = float(scorer() if scorer else self._score(np.concatenate(guesses), loss))
        return Scores(loss * self._loss_factor, score if math.isfinite(score) else math.nan)

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("i,i...", self._weights, values) / self._weights.sum())

    def _losses(self, outputs: np.ndarray, part: slice, smoothing: float = 0.0) -> np.ndarray:
        y = take(self._targets, part, outputs.dtype)
        objective = replace(self._objective, smoothing=smoothing) if smoothing else self._objective
        return np.asarray(loss_terms(objective, outputs, y, outputs.dtype)[0])

    def mean_loss(self, outputs: np.ndarray, smoothing: float = 0.0) -> float:
        losses = [self._losses(outputs[part], part, smoothing) for part in self._blocks]
        return float(self._mean(np.concatenate(losses)))

    def _score(self, outputs: np.ndarray, loss: float) -> np.ndarray | float:
        """For a choice among classes, `outputs` are the chosen ones."""
        if self._scores_by_loss:
            return -loss * self._loss_factor
        targets, name = self._targets, self._objective.loss
        if isinstance(targets, Labels):
            return self._mean(outputs == targets.values)
        if not self._is_regression:
            return self._mean(((outputs > 0) == targets.values).all(axis=1))
        y = take(targets, slice(None), np.dtype(np.float64))
        if (level := level_of(name, self._objective.setting)) is not None:
            guess = np.quantile(y, level, axis=0, weights=self._weights, method="inverted_cdf")
            return _explained(
                np.array(loss), np.array(self.mean_loss(np.broadcast_to(guess, y.shape)))
            )
        if name == "poisson":
            outputs = np.exp(outputs)
        elif name == "logistic_squared_error":
            outputs = logistic(xp, outputs)
        return _explained(self._mean((y - outputs) ** 2), self._mean((y - self._mean(y)) ** 2))


def _explained(error: np.ndarray, baseline: np.ndarray) -> float:
    """1 - error / baseline, averaged over outputs. As in R², a constant target scores 0 or 1."""
    return float(np.where(baseline > 0, 1 - error / baseline, error == 0).mean())
