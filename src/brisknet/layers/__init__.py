"""Layers: immutable descriptions that own no arrays. Channels come last."""

from brisknet.layers.base import Layer
from brisknet.layers.dense import Dense
from brisknet.layers.elementwise import Activation, Dropout

__all__ = ["Activation", "Dense", "Dropout", "Layer"]
