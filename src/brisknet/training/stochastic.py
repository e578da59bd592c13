"""Epochs of SGD or Adam, and when to stop them."""

import math
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from brisknet.backends.contract import Course, Stepper, Update
from brisknet.initialisation import draw_seed
from brisknet.training import schedules
from brisknet.training.trainer import DivergenceError, Fit


def stepper_for(fit: Fit) -> Stepper:
    state, recipe = fit.state, fit.recipe
    assert recipe.rule
    # Drawn only when needed, so that other fits use the generator exactly as scikit-learn does.
    is_random = state.model.architecture.draws_noise or fit.examples.inputs.arrangement
    if state.noise_seed is None and is_random:
        state.noise_seed = draw_seed(state.random)
    moments = state.moments_for(recipe.rule)
    update = Update(recipe.rule, moments, recipe.constants, recipe.alpha, recipe.decay)
    return fit.backend.stepper(
        Course(
            state.model, fit.examples, fit.objective, update, recipe.batch_size,
            seed=state.noise_seed or 0,
        )
    )  # fmt: skip


def take_epoch(fit: Fit, stepper: Stepper) -> tuple[float, float]:
    """The mean loss over the epoch, with the L2 penalty, and the rate that it began with."""
    state, recipe, order = fit.state, fit.recipe, fit.rows
    rates = schedules.epoch_rates(recipe, state, fit.n_epochs, -(-len(order) // recipe.batch_size))
    if recipe.shuffle:
        state.random.shuffle(order)
    total, stretch = 0.0, stepper.steps_per_run * recipe.batch_size
    for start in range(0, len(order), stretch):
        rows, first_step = order[start : start + stretch], state.steps
        # Counted first: Ctrl-C surfaces just after the steps have been taken.
        state.steps += -(-len(rows) // recipe.batch_size)
        steps = slice(start // recipe.batch_size, (start + stretch) // recipe.batch_size)
        these_rates = rates if isinstance(rates, float) else rates[steps]
        loss, squared_weights = stepper.run(rows, these_rates, first_step)
        total += loss * recipe.loss_factor + 0.5 * recipe.alpha * squared_weights
        if not math.isfinite(total):
            break
    state.rows_seen += len(order)
    return total / len(order), rates if isinstance(rates, float) else float(rates[0])


def _has_stalled(fit: Fit, rate: float) -> bool:
    """After too long without a gain, an adaptive rate slows down, and any other stops."""
    recipe, plateau = fit.recipe, fit.state.plateau
    if plateau.stale_epochs <= recipe.patience:
        return False
    figure = "Validation score" if recipe.early_stopping else "Training loss"
    reason = (
        f"{figure} did not improve more than tol={recipe.tolerance:f} "
        f"for {int(recipe.patience)} consecutive epochs."
    )
    if recipe.schedule != "adaptive" or rate <= schedules.LEAST_ADAPTIVE_RATE:
        if recipe.stops_on_plateau:
            too_small = " Learning rate too small." * (recipe.schedule == "adaptive")
            fit.progress.note(f"{reason}{too_small} Stopping.")
        return recipe.stops_on_plateau
    plateau.slowdown *= schedules.ADAPTIVE_DIVISOR
    plateau.stale_epochs = 0
    fit.progress.note(f"{reason} Setting learning rate to {rate / schedules.ADAPTIVE_DIVISOR:f}")
    return False


def train_by_epochs(fit: Fit) -> None:
    state, recipe, current = fit.state, fit.recipe, fit.state.model.state
    stepper = stepper_for(fit)
    best: np.ndarray | None = current.copy() if recipe.early_stopping else None
    for _ in range(recipe.epochs):
        loss, rate = take_epoch(fit, stepper)
        if best is None and not math.isfinite(loss):
            raise DivergenceError(recipe)
        fit.finish_epoch(loss, rate)
        if best is None:
            state.plateau.observe(-loss, recipe.tolerance)
        elif not (math.isfinite(loss) and math.isfinite(state.history["val_loss"][-1])):
            state.moments = None
            message = f"{DivergenceError(recipe)} The best weights before that are kept."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
            break
        elif state.plateau.observe(fit.val_scores[-1], recipe.tolerance):
            best[:] = current
        if fit.should_stop() or _has_stalled(fit, rate):
            break
    else:
        if recipe.warns_at_limit:
            warnings.warn(
                f"Stochastic Optimizer: Maximum iterations ({recipe.epochs}) reached and the "
                "optimization hasn't converged yet.",
                ConvergenceWarning,
                stacklevel=2,
            )
    if best is None:
        return
    if state.plateau.best == -math.inf and state.moments is not None:
        message = "No epoch had a finite validation score, so the last weights are kept."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    else:
        current[:] = best
