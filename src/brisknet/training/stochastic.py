"""Epochs of SGD or Adam, and when to stop them."""

import math
import warnings

from sklearn.exceptions import ConvergenceWarning

from brisknet.backends.contract import Course, Stepper, Update
from brisknet.initialisation import draw_seed
from brisknet.training import schedules
from brisknet.training.data_parallel import DataParallelStepper
from brisknet.training.lazy import LazyStepper, pays_to_be_lazy
from brisknet.training.paging import reading_ahead
from brisknet.training.trainer import DivergenceError, Fit

# After fewer steps, batch normalisation's averages still describe weights that have since moved.
STEPS_TO_SETTLE, SETTLING_ROWS = 100, 256


def _stepper_for(fit: Fit) -> Stepper:
    state, recipe, inputs = fit.state, fit.recipe, fit.examples.inputs
    assert recipe.rule
    # Drawn only when needed, so that other fits use the generator exactly as scikit-learn does.
    if state.noise_seed is None and (state.model.architecture.draws_noise or inputs.arrangement):
        state.noise_seed = draw_seed(state.random)
    moments = state.moments_for(recipe.rule)
    update = Update(recipe.rule, moments, recipe.constants, recipe.alpha, recipe.decay)
    course = Course(
        state.model, fit.examples, fit.objective, update, recipe.batch_size,
        seed=state.noise_seed or 0, uses_bfloat16=recipe.uses_bfloat16 and fit.backend.has_bfloat16,
    )  # fmt: skip
    if fit.shards.ranks.count > 1:
        return DataParallelStepper(fit.backend, course, fit.shards)
    if pays_to_be_lazy(course):
        return LazyStepper(fit.backend, course)
    return reading_ahead(fit.backend.stepper(course), inputs.values)


def take_epoch(fit: Fit) -> tuple[float, float]:
    """The mean loss over the epoch, with the L2 penalty, and the rate that it began with."""
    state, recipe, order, batch = fit.state, fit.recipe, fit.rows, fit.recipe.batch_size
    stepper = fit.stepper = fit.stepper or _stepper_for(fit)
    rates = schedules.epoch_rates(recipe, state, fit.n_epochs, -(-len(order) // batch))
    if recipe.shuffle and not fit.rows_done:
        fit.backend.shuffle(order, state.random)
    stretch = stepper.steps_per_run * batch
    while True:
        start, first_step = fit.rows_done, state.steps
        rows = order[start : start + stretch]
        # Counted first: Ctrl-C surfaces just after the steps have been taken.
        state.steps += -(-len(rows) // batch)
        steps = slice(start // batch, (start + stretch) // batch)
        these_rates = rates if isinstance(rates, float) else rates[steps]
        loss, squared_weights = stepper.run(rows, these_rates, first_step)
        fit.loss_so_far += loss * recipe.loss_factor + 0.5 * recipe.alpha * squared_weights
        fit.rows_done += len(rows)
        if fit.rows_done == len(order) or not math.isfinite(fit.loss_so_far):
            break
        fit.checkpoint(False)
    total, fit.loss_so_far, fit.rows_done = fit.loss_so_far, 0.0, 0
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


def _is_best_on_validation(fit: Fit) -> bool:
    recipe, plateau, scores = fit.recipe, fit.state.plateau, fit.val_scores
    is_best = plateau.observe(scores[-1], recipe.tolerance)
    if not recipe.heeds_validation_loss:
        return is_best
    *earlier, loss = fit.state.history["val_loss"][-len(scores) :]
    if loss <= min(earlier, default=math.inf) - recipe.tolerance:
        plateau.stale_epochs = 0
    rivals = (each for each, score in zip(earlier, scores, strict=False) if score == plateau.best)
    return scores[-1] == plateau.best and loss < min(rivals, default=math.inf)


def _judge_epoch(fit: Fit, loss: float, rate: float) -> bool:
    """Record an epoch, and give whether it diverged and left the best earlier one to keep."""
    state, recipe = fit.state, fit.recipe
    if fit.best is None and not math.isfinite(loss):
        raise DivergenceError(recipe)
    fit.finish_epoch(loss, rate)
    if fit.best is None:
        state.plateau.observe(-loss, recipe.tolerance)
    elif not (math.isfinite(loss) and math.isfinite(state.history["val_loss"][-1])):
        state.moments = None
        message = f"{DivergenceError(recipe)} The best weights before that are kept."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return True
    elif _is_best_on_validation(fit):
        fit.best[:] = state.model.state
    return False


def _settle_statistics(fit: Fit) -> None:
    """Steps of no length, numbered from the first, make the averages afresh."""
    stepper = fit.stepper or _stepper_for(fit)
    batch, moments = fit.recipe.batch_size, fit.state.moments
    assert moments is not None
    rows, kept = fit.rows[: batch * -(-SETTLING_ROWS // batch)], moments.copy()
    stretch = stepper.steps_per_run * batch
    try:
        moments[:] = 0  # or momentum would move the weights
        for start in range(0, len(rows), stretch):
            stepper.run(rows[start : start + stretch], 0.0, start // batch)
    finally:
        moments[:] = kept


def train_by_epochs(fit: Fit) -> None:
    state, recipe, current = fit.state, fit.recipe, fit.state.model.state
    if recipe.early_stopping and fit.best is None:
        fit.best = current.copy()
    while not fit.has_ended and fit.n_epochs < recipe.epochs:
        fit.checkpoint(False)
        loss, rate = take_epoch(fit)
        has_diverged = _judge_epoch(fit, loss, rate)
        if not has_diverged and fit.should_stop():
            break
        fit.has_ended = has_diverged or _has_stalled(fit, rate)
    else:
        fit.checkpoint(True)
        if recipe.warns_at_limit and not fit.has_ended:
            warnings.warn(
                f"Stochastic Optimizer: Maximum iterations ({recipe.epochs}) reached and the "
                "optimization hasn't converged yet.",
                ConvergenceWarning,
                stacklevel=2,
            )
    if fit.best is None:
        if recipe.settles_statistics and state.steps < STEPS_TO_SETTLE:
            _settle_statistics(fit)
        return
    if state.plateau.best == -math.inf and state.moments is not None:
        message = "No epoch had a finite validation score, so the last weights are kept."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    else:
        current[:] = fit.best
