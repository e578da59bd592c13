"""The primitive operations that layers are written in, and that each back end provides."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from brisknet.formulas.activations import Nonlinearity
from brisknet.layers.window import Shape, Window

type Tensor = Any
"""A back end's batch of flat rows: a NumPy matrix, or a buffer in a plan of kernel calls."""


@dataclass(frozen=True)
class Parameters:
    """Where a layer's weights, and after them its biases, lie in theta."""

    start: int
    shape: Shape
    has_biases: bool = True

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
        return slice(self.weights.stop, self.start + self.size)

    @property
    def size(self) -> int:
        return (self.fan_in + self.has_biases) * self.outputs

    @property
    def is_regularised(self) -> bool:
        """Like biases, the scales of batch normalisation are spared penalties and decay."""
        return len(self.shape) > 1


class Lookup(NamedTuple):
    """The `rows` and `gains` of an embedding's tables, which follow each other in its weights."""

    rows: tuple[int, ...]
    gains: tuple[float, ...]
    tables_per_feature: tuple[int, ...]

    @property
    def starts(self) -> np.ndarray:
        """Each table's first row, and then the end."""
        return np.cumsum((0, *self.rows), dtype=np.int64)

    @property
    def firsts(self) -> np.ndarray:
        """Each feature's first table, and then the end."""
        return np.cumsum((0, *self.tables_per_feature), dtype=np.int64)


class Operations(Protocol):
    """`training` turns on dropout and batch statistics.

    With a `window`, the first three work on its contents at each position instead of on rows.
    """

    training: bool

    def linear(self, x: Tensor, parameters: Parameters, window: Window | None) -> Tensor:
        """x W + b."""

    def input_gradient(self, dz: Tensor, parameters: Parameters, window: Window | None) -> Tensor:
        """dz W^T."""

    def weight_gradient(
        self, x: Tensor, dz: Tensor, parameters: Parameters, window: Window | None
    ) -> None:
        """Record dW = x^T dz, and db as the column sums of dz."""

    def embed(self, x: Tensor, parameters: Parameters, lookup: Lookup) -> Tensor: ...

    def embedding_gradient(
        self, x: Tensor, dq: Tensor, parameters: Parameters, lookup: Lookup
    ) -> None: ...

    def add(self, a: Tensor, b: Tensor) -> Tensor: ...

    def max_pool(self, x: Tensor, window: Window) -> tuple[Tensor, Tensor]:
        """The maxima, and a record of where they were."""

    def max_pool_gradient(self, dq: Tensor, winners: Tensor, window: Window) -> Tensor: ...

    def average_pool(self, x: Tensor, window: Window) -> Tensor: ...

    def average_pool_gradient(self, dq: Tensor, window: Window) -> Tensor: ...

    def normalise(self, x: Tensor, parameters: Parameters, running: slice) -> tuple[Tensor, Any]:
        """The result, and the statistics that it used. Training updates the running ones."""

    def normalise_gradient(
        self, x: Tensor, dq: Tensor, parameters: Parameters, used: Any
    ) -> Tensor:
        """Record the parameters' gradient, and give the input's."""

    def activate(self, h: Nonlinearity, z: Tensor) -> Tensor: ...

    def activation_gradient(self, h: Nonlinearity, kept: Tensor, dq: Tensor) -> Tensor: ...

    def dropout(self, x: Tensor, rate: float, stream: int) -> Tensor:
        """Within a step, the same `stream` drops the same units."""

    def log_softmax(self, z: Tensor) -> Tensor: ...
