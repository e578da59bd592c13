"""The weights that training starts from."""

import math

import numpy as np

from brisknet.backends.contract import Model
from brisknet.layers import BatchNorm
from brisknet.layers.base import flattened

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
    stack, running = list(flattened(model.architecture.stack)), model.running
    for position, bound in enumerate(stack):
        parameters = bound.parameters
        if parameters is None:
            continue
        activation = bound.activation
        for later in stack[position + 1 :]:
            if activation != "identity" or later.multiply_adds or later.inner:
                break
            activation = later.activation
        model.theta[parameters.biases] = RELU_BIAS if activation == "relu" else 0.0
        if isinstance(bound.layer, BatchNorm):
            channels = parameters.outputs
            model.theta[parameters.weights] = running[channels : 2 * channels] = 1
            running = running[2 * channels :]
            continue
        fan_out = math.prod(parameters.shape[:-2]) * parameters.outputs
        fans = parameters.fan_in + (0 if activation in RECTIFIERS else fan_out)
        _fill_uniform(model.theta[parameters.weights], math.sqrt(6 / fans), random)


def draw_seed(random: np.random.RandomState) -> int:
    return int(random.randint(2**32, dtype=np.uint32))
