"""The learning rate at each step."""

from brisknet.training.recipe import Recipe
from brisknet.training.state import TrainingState

ADAPTIVE_DIVISOR = 5.0
LEAST_ADAPTIVE_RATE = 1e-6


def epoch_rate(recipe: Recipe, state: TrainingState) -> float:
    if recipe.schedule == "invscaling":
        return float(recipe.rate / (state.rows_seen + 1) ** recipe.power)
    return recipe.rate / state.plateau.slowdown if recipe.schedule == "adaptive" else recipe.rate
