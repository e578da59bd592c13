"""The learning rate at each step."""

from collections.abc import Callable

import numpy as np

from brisknet.training.recipe import Recipe
from brisknet.training.state import TrainingState

ADAPTIVE_DIVISOR = 5.0
LEAST_ADAPTIVE_RATE = 1e-6
WARM_UP = 0.25
FIRST_SHARE = 1 / 25
LAST_EXPONENTIAL_SHARE = 0.01


def cosine(progress: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.cos(np.pi * progress))


def one_cycle(progress: np.ndarray) -> np.ndarray:
    rising = FIRST_SHARE + (1 - FIRST_SHARE) * progress / WARM_UP
    return np.where(progress < WARM_UP, rising, cosine((progress - WARM_UP) / (1 - WARM_UP)))


def exponential(progress: np.ndarray) -> np.ndarray:
    return np.asarray(LAST_EXPONENTIAL_SHARE**progress)


def cycles(progress: np.ndarray) -> np.ndarray:
    """RealMLP's: four rises and falls, each twice as long, so training can end early and low."""
    return np.asarray(0.5 - 0.5 * np.cos(2 * np.pi * np.log2(1 + 15 * progress)))


CYCLE_ENDS = (1 / 15, 3 / 15, 7 / 15)

# The share of the full rate, as a fit's progress goes from 0 to 1.
CURVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    curve.__name__: curve for curve in (cosine, one_cycle, exponential, cycles)
}


def epoch_rates(
    recipe: Recipe, state: TrainingState, epoch: int, n_steps: int
) -> np.ndarray | float:
    """One rate for each of the epoch's steps, or one for them all."""
    if recipe.schedule in CURVES:
        progress = (epoch + np.arange(n_steps) / n_steps) / recipe.epochs
        return np.asarray(CURVES[recipe.schedule](progress) * recipe.rate)
    if recipe.schedule == "invscaling":
        return float(recipe.rate / (state.rows_seen + 1) ** recipe.power)
    return float(recipe.rate / (state.plateau.slowdown if recipe.schedule == "adaptive" else 1))
