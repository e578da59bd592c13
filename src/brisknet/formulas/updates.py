"""How one step changes the parameters and the optimiser's moments."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from brisknet.formulas.namespace import Array, Namespace

type Updated = tuple[Array, Sequence[Array]]


class Step(NamedTuple):
    """`number` counts from 1. `constants` are the rule's own, such as its momentum."""

    rate: Array
    number: Array
    constants: Sequence[Array]


@dataclass(frozen=True)
class Rule:
    """`change(xp, gradient, moments, step)` gives what to add to theta, and the new moments."""

    name: str
    change: Callable[[Namespace, Array, Sequence[Array], Step], Updated]
    n_moments: int
    n_constants: int
    is_linear: bool = False

    def apply(
        self,
        xp: Namespace,
        theta: Array,
        gradient: Array,
        moments: Sequence[Array],
        step: Step,
        penalty: Array,
        decay: Array,
    ) -> Updated:
        """An L2 `penalty` joins the gradient; `decay` shrinks theta apart from it, as in AdamW."""
        change, moments = self.change(xp, gradient + penalty * theta, moments, step)
        if change is None:
            return None, moments
        return theta + (change - step.rate * decay * theta), moments


def momentum(xp: Namespace, gradient: Array, moments: Sequence[Array], step: Step) -> Updated:
    velocity = step.constants[0] * moments[0] - step.rate * gradient
    return velocity, [velocity]


def nesterov(xp: Namespace, gradient: Array, moments: Sequence[Array], step: Step) -> Updated:
    _, moments = momentum(xp, gradient, moments, step)
    look_ahead, _ = momentum(xp, gradient, moments, step)
    return look_ahead, moments


def adam_constants(beta_1: float, beta_2: float, epsilon: float) -> tuple[float, ...]:
    """1 - beta and log(beta) are taken here, in double precision, since beta is close to 1."""
    logs = (math.log(beta) if beta else -math.inf for beta in (beta_1, beta_2))
    return (1 - beta_1, 1 - beta_2, *logs, epsilon)


def adam(xp: Namespace, gradient: Array, moments: Sequence[Array], step: Step) -> Updated:
    pace_1, pace_2, log_beta_1, log_beta_2, epsilon = step.constants
    mean, square = moments
    mean = mean + pace_1 * (gradient - mean)
    square = square + pace_2 * (gradient * gradient - square)
    unbiased = xp.sqrt(-xp.expm1(step.number * log_beta_2)) / -xp.expm1(step.number * log_beta_1)
    return -(step.rate * unbiased) * mean / (xp.sqrt(square) + epsilon), [mean, square]


def accumulate(xp: Namespace, gradient: Array, moments: Sequence[Array], step: Step) -> Updated:
    """Leave theta alone and add up the batches' gradients, each weighted by its `rate`."""
    return None, [moments[0] + step.rate * gradient]


MOMENTUM = Rule("momentum", momentum, n_moments=1, n_constants=1, is_linear=True)
NESTEROV = Rule("nesterov", nesterov, n_moments=1, n_constants=1, is_linear=True)
ADAM = Rule("adam", adam, n_moments=2, n_constants=5)
ACCUMULATE = Rule("accumulate", accumulate, n_moments=1, n_constants=0)
RULES = {rule.name: rule for rule in (MOMENTUM, NESTEROV, ADAM, ACCUMULATE)}
