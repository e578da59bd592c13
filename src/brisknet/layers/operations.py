"""The primitive operations that layers are written in, and that each back end provides."""

import math
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from brisknet.formulas.activations import Nonlinearity

Shape: TypeAlias = tuple[int, ...]
Tensor: TypeAlias = Any
"""A back end's batch of flat rows: a NumPy matrix, or a buffer in a plan of kernel calls."""


@dataclass(frozen=True)
class Parameters:
    """Where a layer's weights, and after them its biases, lie in theta."""

    start: int
    shape: Shape

    @property
    def fan_in(self) -> int:
        return math.prod(self.shape[:-1])

    @property
    def outputs(self) -> int:
        return self.shape[-1]

    @property
    def weights(self) -> slice:
        return slice(self.start, self.start + math.prod(self.shape))

    @property
    def biases(self) -> slice:
        return slice(self.weights.stop, self.weights.stop + self.outputs)

    @property
    def size(self) -> int:
        return self.biases.stop - self.start


class Operations(Protocol):
    """`training` turns on dropout."""

    training: bool

    def linear(self, x: Tensor, parameters: Parameters) -> Tensor:
        """x W + b."""

    def input_gradient(self, dz: Tensor, parameters: Parameters) -> Tensor:
        """dz W^T."""

    def weight_gradient(self, x: Tensor, dz: Tensor, parameters: Parameters) -> None:
        """Record dW = x^T dz, and db as the column sums of dz."""

    def activate(self, h: Nonlinearity, z: Tensor) -> Tensor: ...

    def activation_gradient(self, h: Nonlinearity, kept: Tensor, dq: Tensor) -> Tensor: ...

    def dropout(self, x: Tensor, rate: float, stream: int) -> Tensor:
        """Within a step, the same `stream` drops the same units."""

    def log_softmax(self, z: Tensor) -> Tensor: ...
