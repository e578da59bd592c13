"""The network and recipe that the Net estimators choose from the data's shape and size."""

import math
from typing import NamedTuple

from brisknet.architecture import Architecture
from brisknet.estimators.grids import Axes
from brisknet.layers import (
    Activation,
    BatchNorm,
    Conv1D,
    Conv2D,
    Conv3D,
    Dense,
    Dropout,
    GlobalAvgPool,
    Layer,
    MaxPool,
)

CONVOLUTIONS = {1: Conv1D, 2: Conv2D, 3: Conv3D}
MOST_CELLS = {
    1: 1024,
    2: 48 * 48,
    3: 20**3,
}  # after the first layer; larger grids start with a stride
MULTIPLY_ADDS = 1.5e13  # of forward passes in a whole fit: about two minutes on two cores
LEAST_EPOCHS = 2


class Choices(NamedTuple):
    epochs: int
    batch_size: int
    rate: float
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    augment: tuple[str, ...] = ()


def choose_layers(axes: Axes, n_rows: int) -> tuple[Layer, ...]:
    if not axes.rank:
        return (Dense(128), Dense(128)) if n_rows < 2000 else (Dense(256), Dense(256))
    convolution, grid = CONVOLUTIONS[axes.rank], list(axes.grid)
    layers: list[Layer] = []

    def convolve(filters: int, size: int | list[int], stride: int | list[int] = 1) -> None:
        layers.extend(
            [
                convolution(filters, size, stride, "same", activation="identity"),
                BatchNorm(),
                Activation("relu"),
            ]
        )

    def halving() -> list[int]:
        steps = [2 if length > 3 and 2 * length > max(grid) else 1 for length in grid]
        grid[:] = [-(-length // step) for length, step in zip(grid, steps, strict=True)]
        return steps

    def tidy(sizes: list[int]) -> int | list[int]:
        return sizes[0] if len(set(sizes)) == 1 else sizes

    size = 5 if axes.rank == 1 else 3
    filters = 16
    while math.prod(grid) > MOST_CELLS[axes.rank]:
        convolve(filters, size, tidy(halving()))
        filters = 32
    filters = 16 if axes.rank == 3 else 32
    while True:
        convolve(filters, size)
        convolve(filters, size)
        if max(grid) <= (32 if axes.rank == 1 else 8):
            break
        layers.append(MaxPool(tidy(halving()), padding="same"))
        filters = min(2 * filters, 64 if axes.rank == 1 else 128)
    return (*layers, GlobalAvgPool(), Dropout(0.1))


def choose_recipe(architecture: Architecture, n_rows: int, chose_layers: bool) -> Choices:
    """Users' own layers get no regularisation that they did not ask for."""
    has_grids = architecture.has_grids
    least_batch = 16 if has_grids else 64
    batch_size = min(
        max(2 ** round(math.log2(max(n_rows / 200, 1))), least_batch), 128 if has_grids else 256
    )
    wanted = min(max(4000 * batch_size / n_rows, 20), 300)
    affordable = MULTIPLY_ADDS / (n_rows * architecture.multiply_adds)
    epochs = max(round(min(wanted, affordable)), LEAST_EPOCHS)
    if not architecture.layers:
        return Choices(epochs, batch_size, 0.05)
    if not chose_layers:
        return Choices(epochs, batch_size, 0.003)
    if not has_grids:
        return Choices(epochs, batch_size, 0.003, 0.1)
    return Choices(epochs, batch_size, 0.01, 0.05, 0.05, ("shift",))
