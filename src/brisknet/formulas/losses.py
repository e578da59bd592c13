"""Losses, element by element: each gives the cost of an output z and its derivative dz.

`setting` is the loss's one number: a ceiling, a threshold or a quantile.
"""

from collections.abc import Callable

from brisknet.formulas.activations import logistic, logistic_backward
from brisknet.formulas.namespace import Array, Namespace

type Loss = Callable[[Namespace, Array, Array, Array], tuple[Array, Array]]


def softmax_log_loss(xp: Namespace, log_p: Array, y: Array, ceiling: Array) -> tuple[Array, Array]:
    """Takes log_p = z - logsumexp(z); the derivative is still the one for z."""
    return y * xp.minimum(-log_p, ceiling), xp.exp(log_p) - y


def binary_log_loss(xp: Namespace, z: Array, y: Array, ceiling: Array) -> tuple[Array, Array]:
    cost = xp.maximum(z, 0.0) - y * z + xp.log1p(xp.exp(-xp.abs(z)))
    return xp.minimum(cost, ceiling), logistic(xp, z) - y


def squared_error(xp: Namespace, z: Array, y: Array, _: Array) -> tuple[Array, Array]:
    error = z - y
    return 0.5 * error * error, error


def logistic_squared_error(xp: Namespace, z: Array, y: Array, _: Array) -> tuple[Array, Array]:
    q = logistic(xp, z)
    cost, dq = squared_error(xp, q, y, _)
    return cost, logistic_backward(xp, q, dq)


def poisson(xp: Namespace, z: Array, y: Array, _: Array) -> tuple[Array, Array]:
    """Half the deviance of the rate exp(z)."""
    error = xp.exp(z) - y
    return y * (xp.log(xp.where(y > 0.0, y, 1.0)) - z) + error, error


def absolute_error(xp: Namespace, z: Array, y: Array, _: Array) -> tuple[Array, Array]:
    error = z - y
    return xp.abs(error), xp.where(error > 0.0, 1.0, xp.where(error < 0.0, -1.0, error))


def huber(xp: Namespace, z: Array, y: Array, delta: Array) -> tuple[Array, Array]:
    error = z - y
    slope = xp.minimum(xp.maximum(error, -delta), delta)
    return slope * (error - 0.5 * slope), slope


def quantile(xp: Namespace, z: Array, y: Array, level: Array) -> tuple[Array, Array]:
    error = z - y
    slope = xp.where(error > 0.0, 1.0 - level, -level)
    return slope * error, slope


LOSSES: dict[str, Loss] = {
    loss.__name__: loss
    for loss in (
        softmax_log_loss,
        binary_log_loss,
        squared_error,
        logistic_squared_error,
        poisson,
        absolute_error,
        huber,
        quantile,
    )
}
