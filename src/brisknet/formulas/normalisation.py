"""Batch normalisation, in terms of one channel's statistics."""

from collections.abc import Sequence

from brisknet.formulas.namespace import Array, Namespace

EPSILON = 1e-5
MOMENTUM = 0.1


def inverse_deviation(xp: Namespace, variance: Array) -> Array:
    return 1.0 / xp.sqrt(variance + EPSILON)


def normalise(x: Array, mean: Array, scale: Array, bias: Array) -> Array:
    """`scale` is the channel's weight times its inverse deviation."""
    return (x - mean) * scale + bias


def normalise_backward(
    dq: Array, centred: Array, scale: Array, drift: Array, spread: Array
) -> Array:
    """`drift` and `spread` are what flows back through the batch's mean and variance."""
    return scale * (dq - drift - centred * spread)


def through_statistics(
    dq_sum: Array, weight_gradient: Array, inverse: Array, count: Array
) -> tuple[Array, Array]:
    """The `drift` and `spread` of a channel that has `count` values in the batch."""
    return dq_sum / count, weight_gradient * inverse / count


def running_averages(
    xp: Namespace,
    old: Sequence[Array],
    mean: Array,
    variance: Array,
    count: Array,
    step_number: Array,
    fullness: Array,
) -> tuple[Array, Array]:
    """The first steps are averaged evenly, and a batch that is only partly full counts for less."""
    pace = xp.maximum(fullness * MOMENTUM, fullness / step_number)
    unbiased = xp.where(count > 1.0, variance * count / xp.maximum(count - 1.0, 1.0), old[1])
    return old[0] + pace * (mean - old[0]), old[1] + pace * (unbiased - old[1])
