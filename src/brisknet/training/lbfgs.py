"""SciPy's L-BFGS on our gradient. One of its iterations counts as an epoch."""

import math
import warnings
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from brisknet.backends.contract import Backend
from brisknet.gradient import FullGradient
from brisknet.threads import SERIAL_BLAS
from brisknet.training.data_parallel import exchange_of
from brisknet.training.trainer import DivergenceError, Fit


def train_by_lbfgs(fit: Fit, double_backend: Backend) -> None:
    """Always in float64: the line search compares losses that float32 cannot tell apart."""
    if fit.has_ended:
        return
    recipe, theta, ranks = fit.recipe, fit.state.model.theta, fit.shards.ranks
    trial = fit.state.model.copy(np.dtype(np.float64))
    full_gradient = FullGradient(double_backend, trial, fit.examples, fit.objective)
    penalty = recipe.alpha / len(fit.rows)
    regularised = [each for each in trial.architecture.parameters if each.is_regularised]
    was_stopped = False

    def cost_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        trial.theta[:] = point
        loss, gradient = full_gradient()
        if ranks.count > 1:
            share, sums = (
                fit.examples.inputs.n_rows / len(fit.rows),
                exchange_of(theta.size + 1, gradient.dtype),
            )
            sums.sent[:-2], sums.sent[-2] = gradient * share, loss * share
            ranks.gather(None)
            ranks.expect([sums])
            ranks.add_up()
            loss, gradient = float(sums.received[-2]), sums.received[:-2]
        loss *= recipe.loss_factor
        for parameters in regularised:
            weights = point[parameters.weights]
            loss += 0.5 * penalty * float(np.einsum("i,i", weights, weights))
            gradient[parameters.weights] += penalty * weights
        return loss, gradient

    def after_iteration(intermediate_result: Any) -> None:
        nonlocal was_stopped
        theta[:] = intermediate_result.x
        fit.state.plateau.observe(-float(intermediate_result.fun), tolerance=0)
        fit.finish_epoch(float(intermediate_result.fun), rate=math.nan)
        was_stopped = fit.should_stop()
        if was_stopped:
            raise StopIteration

    limits = {"maxiter": recipe.epochs, "maxfun": recipe.most_evaluations, "gtol": recipe.tolerance}
    with SERIAL_BLAS:
        result = minimize(
            cost_and_gradient, trial.theta.copy(), method="L-BFGS-B", jac=True,
            callback=after_iteration, options=limits,
        )  # fmt: skip
    if not fit.n_epochs:
        if not math.isfinite(result.fun):
            raise DivergenceError(recipe)
        fit.state.record(loss=float(result.fun))
    fit.state.moments = None
    # SciPy does not hand out the state of its search, so only the result can be kept.
    if not was_stopped:
        fit.has_ended = True
        fit.checkpoint(True)
    if recipe.warns_at_limit and not (result.success or was_stopped):
        advice = "Raise max_iter or max_fun" if result.status == 1 else "Try a larger tol"
        warnings.warn(
            f"lbfgs failed to converge after {fit.n_epochs} iteration(s): "
            f"{result.message}. {advice}.",
            ConvergenceWarning,
            stacklevel=2,
        )
