"""What the optimisers share: one fit's data, and the bookkeeping at the end of each epoch."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from brisknet.backends.contract import Backend, Examples, Objective
from brisknet.training.progress import Progress
from brisknet.training.recipe import Recipe
from brisknet.training.state import TrainingState
from brisknet.training.validation import Validation

# Weights this large may overflow in prediction, although the last loss was finite.
SUSPECT_SQUARED_NORM = 1e8


class DivergenceError(ValueError):
    def __init__(self, recipe: Recipe) -> None:
        advice = (
            f"Lower learning_rate_init (now {recipe.rate:g}), or scale" if recipe.rule else "Scale"
        )
        cause = (
            "the learning rate is too high for this data" if recipe.rule else "values overflowed"
        )
        super().__init__(
            f"Training diverged to a non-finite loss or non-finite weights: {cause}. "
            f"{advice} the data (scale=True does)."
        )


@dataclass
class Fit:
    """One call of `fit`.

    `examples.weights` average 1 over `rows`, the training rows. `should_stop` is asked after
    each epoch.
    """

    backend: Backend
    state: TrainingState
    recipe: Recipe
    examples: Examples
    rows: np.ndarray
    objective: Objective
    validation: Validation | None = None
    progress: Progress = field(default_factory=Progress)
    should_stop: Callable[[], bool] = lambda: False
    n_epochs: int = 0
    val_scores: list[float] = field(default_factory=list)
    _last_time: float = field(default_factory=time.perf_counter)

    def finish_epoch(self, loss: float, rate: float) -> None:
        scores = self.validation(self.state.model)._asdict() if self.validation else {}
        if scores:
            self.val_scores.append(scores["val_score"])
            self.state.validation_scores.append(scores["val_score"])
        now = time.perf_counter()
        self.state.record(loss=loss, learning_rate=rate, seconds=now - self._last_time, **scores)
        self._last_time = now
        self.n_epochs += 1
        self.progress.epoch(self.n_epochs, loss, scores.get("val_score"))

    def predicts_finite_values(self) -> bool:
        model = self.state.model
        with np.errstate(over="ignore", invalid="ignore"):
            squared_norm = float(np.einsum("i,i", model.state, model.state))
        if not math.isfinite(squared_norm):
            return False
        if squared_norm < SUSPECT_SQUARED_NORM and self.objective.loss != "poisson":
            return True
        link = "exp" if self.objective.loss == "poisson" else "identity"
        return bool(np.isfinite(self.backend.read(model, self.examples.inputs, link)[0]).all())
