"""What training remembers from one fit to the next."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from brisknet import memory
from brisknet.backends.contract import CACHE_LINE, Model, aligned_rows
from brisknet.formulas.updates import Rule
from brisknet.training.rescaling import Rescaling


@dataclass
class Plateau:
    """Watches a figure that should rise. An adaptive rate is divided by `slowdown`."""

    best: float = -math.inf
    stale_epochs: int = 0
    slowdown: float = 1.0

    def observe(self, figure: float, tolerance: float) -> bool:
        """Whether this is the best figure so far."""
        self.stale_epochs = 0 if figure >= self.best + tolerance else self.stale_epochs + 1
        is_best = figure > self.best
        self.best = figure if is_best else self.best
        return is_best


def _is_like(theta: np.ndarray, moment: np.ndarray) -> bool:
    """A loaded array may be a read-only map, or straddle cache lines, which slows each step."""
    is_aligned = moment.ctypes.data % CACHE_LINE == 0
    return bool(is_aligned and moment.flags.carray and moment.dtype == theta.dtype)


@dataclass
class TrainingState:
    """`model` is in rescaled units. `split_random` is the generator as the first split found it."""

    model: Model
    rescaling: Rescaling
    random: np.random.RandomState
    split_random: np.random.RandomState | None = None
    noise_seed: int | None = None
    rule: str | None = None
    moments: np.ndarray | None = None
    steps: int = 0
    rows_seen: int = 0
    order: np.ndarray | None = None
    weight_total: float = 0.0
    weight_count: int = 0
    plateau: Plateau = field(default_factory=Plateau)
    history: dict[str, list[float]] = field(
        default_factory=lambda: {"loss": [], "learning_rate": [], "seconds": []}
    )
    validation_scores: list[float] = field(default_factory=list)

    def continued(self) -> TrainingState:
        """For another fit. A request that is refused then leaves this state's counts alone."""
        return replace(self, plateau=replace(self.plateau))

    def moments_for(self, rule: Rule) -> np.ndarray:
        """The optimiser's moments, which start afresh when the rule changes."""
        theta = self.model.theta
        if self.moments is None or self.rule != rule.name:
            memory.require(
                (1 + rule.n_moments) * theta.nbytes, f"Training {theta.size:,} parameters"
            )
            self.rule, self.steps = rule.name, 0
            self.moments = aligned_rows(rule.n_moments, theta)
        elif not all(_is_like(theta, each) for each in self.moments):
            loaded, self.moments = self.moments, aligned_rows(rule.n_moments, theta)
            self.moments[:] = loaded
        return self.moments

    def mean_weight(self, weights: np.ndarray | None, n_rows: int) -> float:
        """The mean sample weight of all rows so far, so that weights count in a stream too."""
        self.weight_total += n_rows if weights is None else float(weights.sum())
        self.weight_count += n_rows
        return self.weight_total / self.weight_count

    def record(self, **figures: float) -> None:
        """Add an epoch to the history. Columns that it, or earlier epochs, lack hold NaN."""
        n_epochs = len(self.history["seconds"])
        for name in figures:
            if name not in self.history:
                self.history[name] = [math.nan] * n_epochs
        for name, column in self.history.items():
            column.append(figures.get(name, math.nan))
