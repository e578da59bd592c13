"""Activations h(z), each with its backward rule dz = dq * h'(z)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from brisknet.formulas.namespace import Array, Namespace

LEAK = 0.01


@dataclass(frozen=True)
class Nonlinearity:
    """`backward(xp, kept, dq)` is given q = h(z) as `kept`, or z where `keeps_input` is set."""

    name: str
    forward: Callable[[Namespace, Array], Array]
    backward: Callable[[Namespace, Array, Array], Array]
    keeps_input: bool = False
    makes_zeros: bool = False


def relu(xp: Namespace, z: Array) -> Array:
    return xp.maximum(z, 0.0)


def relu_backward(xp: Namespace, q: Array, dq: Array) -> Array:
    return xp.where(q == 0.0, 0.0, dq)


def leaky_relu(xp: Namespace, z: Array) -> Array:
    return xp.maximum(z, LEAK * z)


def leaky_relu_backward(xp: Namespace, q: Array, dq: Array) -> Array:
    return xp.where(q > 0.0, dq, LEAK * dq)


def logistic(xp: Namespace, z: Array) -> Array:
    return 1.0 / (1.0 + xp.exp(-z))


def logistic_backward(xp: Namespace, q: Array, dq: Array) -> Array:
    return dq * q * (1.0 - q)


def tanh(xp: Namespace, z: Array) -> Array:
    return xp.tanh(z)


def tanh_backward(xp: Namespace, q: Array, dq: Array) -> Array:
    return dq * (1.0 - q * q)


def gelu(xp: Namespace, z: Array) -> Array:
    return z * xp.normal_cdf(z)


def gelu_backward(xp: Namespace, z: Array, dq: Array) -> Array:
    density = xp.exp(-0.5 * z * z) * (1 / math.sqrt(2 * math.pi))
    return dq * (xp.normal_cdf(z) + z * density)


def silu(xp: Namespace, z: Array) -> Array:
    return z * logistic(xp, z)


def silu_backward(xp: Namespace, z: Array, dq: Array) -> Array:
    gate = logistic(xp, z)
    return dq * gate * (1.0 + z * (1.0 - gate))


def exp(xp: Namespace, z: Array) -> Array:
    return xp.exp(z)


def exp_backward(xp: Namespace, q: Array, dq: Array) -> Array:
    return dq * q


NONLINEARITIES = {
    nonlinearity.name: nonlinearity
    for nonlinearity in (
        Nonlinearity("relu", relu, relu_backward, makes_zeros=True),
        Nonlinearity("leaky_relu", leaky_relu, leaky_relu_backward),
        Nonlinearity("logistic", logistic, logistic_backward),
        Nonlinearity("tanh", tanh, tanh_backward),
        Nonlinearity("gelu", gelu, gelu_backward, keeps_input=True),
        Nonlinearity("silu", silu, silu_backward, keeps_input=True),
        Nonlinearity("exp", exp, exp_backward),
    )
}

# "exp" only links a Poisson model's outputs to its predictions.
HIDDEN_ACTIVATIONS = ("identity", *(name for name in NONLINEARITIES if name != "exp"))
