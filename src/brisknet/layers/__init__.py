"""Layers: immutable descriptions that own no arrays. Channels come last."""

from brisknet.layers.base import Layer
from brisknet.layers.convolution import Conv1D, Conv2D, Conv3D
from brisknet.layers.dense import Dense
from brisknet.layers.elementwise import Activation, Dropout
from brisknet.layers.normalisation import BatchNorm
from brisknet.layers.pooling import AvgPool, GlobalAvgPool, MaxPool
from brisknet.layers.residual import Residual

__all__ = [
    "Activation",
    "AvgPool",
    "BatchNorm",
    "Conv1D",
    "Conv2D",
    "Conv3D",
    "Dense",
    "Dropout",
    "GlobalAvgPool",
    "Layer",
    "MaxPool",
    "Residual",
]
