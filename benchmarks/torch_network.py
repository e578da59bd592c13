"""The same stack of layers in PyTorch."""

import math

import torch
from torch import nn

from brisknet import layers as ours

ACTIVATIONS = {
    "identity": nn.Identity,
    "relu": lambda: nn.ReLU(inplace=True),
    "leaky_relu": nn.LeakyReLU,
    "logistic": nn.Sigmoid,
    "tanh": nn.Tanh,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
}


def _translate(layer, shape):
    if isinstance(layer, ours.Dense):
        return [nn.Linear(math.prod(shape), layer.units)]
    return []


def build(layers, shape, n_outputs):
    network = nn.Sequential()
    for layer in (*layers, ours.Dense(n_outputs, "identity")):
        modules = _translate(layer, shape)
        if getattr(layer, "activation", "identity") != "identity":
            modules.append(ACTIVATIONS[layer.activation]())
        network.extend(modules)
        shape = nn.Sequential(*modules)(torch.zeros(2, *shape)).shape[1:]
    return network
