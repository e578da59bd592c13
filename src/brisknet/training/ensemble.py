"""Training several networks side by side, an epoch at a time, and stopping them together."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.optimize import minimize_scalar

from brisknet.training.progress import Progress
from brisknet.training.schedules import CYCLE_ENDS
from brisknet.training.state import Plateau
from brisknet.training.stochastic import stepper_for, take_epoch
from brisknet.training.trainer import DivergenceError, Fit

# Further than this, a temperature mostly reflects that no held-out row was wrong.
TEMPERATURES = (0.5, 4.0)


def train_together(
    fits: Sequence[Fit], n_workers: int, progress: Progress, should_stop: Callable[[], bool]
) -> None:
    """Keep the epoch with the best mean validation score, which is steadier than each one's own.

    Training ends early once a whole cycle of the rate has brought no gain.
    """
    steppers, plateau, epochs = list(map(stepper_for, fits)), Plateau(), fits[0].recipe.epochs
    best = [fit.state.model.state.copy() for fit in fits]
    cycle_ends, has_gained = {round(share * epochs) for share in CYCLE_ENDS}, True

    def advance(member: int) -> tuple[float, float]:
        fit = fits[member]
        loss, rate = take_epoch(fit, steppers[member])
        fit.finish_epoch(loss, rate)
        return loss, fit.val_scores[-1] if fit.validation else fit.n_epochs

    with ThreadPoolExecutor(n_workers) as pool:
        for epoch in range(1, epochs + 1):
            loss, score = np.mean(list(pool.map(advance, range(len(fits)))), axis=0).tolist()
            if not math.isfinite(loss):
                raise DivergenceError(fits[0].recipe)
            progress.epoch(epoch, loss, score if fits[0].validation else None)
            if plateau.observe(score, tolerance=0) or plateau.best == -math.inf:
                has_gained = True
                for saved, fit in zip(best, fits, strict=True):
                    saved[:] = fit.state.model.state
            if should_stop() or (epoch in cycle_ends and not has_gained):
                break
            has_gained &= epoch not in cycle_ends
    for saved, fit in zip(best, fits, strict=True):
        fit.state.model.state[:] = saved


def calibrate(fits: Sequence[Fit]) -> None:
    """Divide all logits by the temperature that gives the held-out rows their least log loss."""
    held = [
        (fit.validation, fit.validation.outputs(fit.state.model)) for fit in fits if fit.validation
    ]
    if not held:
        return

    def loss(temperature: float) -> float:
        return sum(validation.mean_loss(logits / temperature) for validation, logits in held)

    temperature = minimize_scalar(loss, bounds=TEMPERATURES, options={"xatol": 0.01}).x
    for fit in fits:
        model = fit.state.model
        model.theta[model.architecture.parameters[-1].start :] /= temperature
