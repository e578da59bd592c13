"""The weights that training starts from."""

import math

import numpy as np

from brisknet.backends.contract import Model

DRAW_BLOCK = 2**14
RECTIFIERS = ("relu", "leaky_relu", "gelu", "silu")
RELU_BIAS = 0.01


def _fill_uniform(values: np.ndarray, bound: float, random: np.random.RandomState) -> None:
    """The same numbers as one large draw, without its float64 copy of the layer."""
    for start in range(0, len(values), DRAW_BLOCK):
        block = values[start : start + DRAW_BLOCK]
        block[:] = random.uniform(-bound, bound, len(block))


def initialise_like_sklearn(model: Model, activation: str, random: np.random.RandomState) -> None:
    """Glorot's bound for weights and biases alike, drawn in scikit-learn's order."""
    gain = 2 if activation == "logistic" else 6
    for parameters in model.architecture.parameters:
        bound = math.sqrt(gain / (parameters.fan_in + parameters.outputs))
        _fill_uniform(model.theta[parameters.start : parameters.biases.stop], bound, random)


def initialise(model: Model, random: np.random.RandomState) -> None:
    """He's bound before a rectifier and Glorot's elsewhere. ReLU units start active."""
    stack = model.architecture.stack
    for position, bound in enumerate(stack):
        parameters = bound.parameters
        if parameters is None:
            continue
        activation = bound.activation
        for later in stack[position + 1 :]:
            if activation != "identity" or later.multiply_adds:
                break
            activation = later.activation
        fans = parameters.fan_in + (0 if activation in RECTIFIERS else parameters.outputs)
        _fill_uniform(model.theta[parameters.weights], math.sqrt(6 / fans), random)
        model.theta[parameters.biases] = RELU_BIAS if activation == "relu" else 0.0


def draw_seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**32, dtype=np.uint32))
