"""The network and recipe that the Net estimators choose from the data's shape and size."""

import math
from typing import NamedTuple

from brisknet.architecture import Architecture
from brisknet.estimators.grids import Axes
from brisknet.layers import Activation, BatchNorm, Dense, Dropout, GlobalAvgPool, Layer, MaxPool
from brisknet.layers.convolution import CONVOLUTIONS
from brisknet.layers.window import Sizes
from brisknet.training.recipe import even_batch_size

# With fewer rows than this, a dense layer on top of the grid would mostly memorise them.
MANY_ROWS = 2000
BUDGET = 1.25e13  # multiply-adds in a fit's forward passes: about two minutes on two cores
WANTED_STEPS = 4000
LEAST_EPOCHS, USUAL_EPOCHS, MOST_EPOCHS = 2, 20, 300
DECAY_TIMES_ROWS, LEAST_DECAY, MOST_DECAY = 1500, 0.1, 3.0
MOST_POISSON_RATE = 0.01  # a larger step can overflow the exponential


class Style(NamedTuple):
    """Strides shrink a grid to `most_cells`, then pooling until no side is over `last_side`."""

    kernel_size: int
    most_cells: int
    last_side: int
    first_filters: int
    most_filters: int


STYLES = {
    1: Style(5, 1024, 32, 32, 64),
    2: Style(3, 48**2, 8, 32, 128),
    3: Style(3, 20**3, 6, 16, 64),
}


class Choices(NamedTuple):
    epochs: int
    batch_size: int
    rate: float
    weight_decay: float = 0.0
    label_smoothing: float = 0.0
    augment: tuple[str, ...] = ()


class Traits(NamedTuple):
    """What the first fit found in the data, beyond its shape. See `probes`."""

    is_noisy: bool = False
    is_aligned: bool = False
    is_sparse: bool = False
    evenness: float = 1.0  # the rarest class's rows over the average one's


def _halve(grid: list[int]) -> Sizes:
    """Halve the longer axes in place, and give the steps that do so."""
    steps = [2 if 2 * length > max(grid) else 1 for length in grid]
    grid[:] = [-(-length // step) for length, step in zip(grid, steps, strict=True)]
    return steps[0] if len(set(steps)) == 1 else steps


def choose_layers(axes: Axes, n_rows: int, is_aligned: bool) -> tuple[Layer, ...]:
    """A global average forgets where things are, so it does not suit aligned examples."""
    if not axes.rank:
        return (Dense(128 if n_rows < MANY_ROWS else 256),) * 2
    style, grid = STYLES[axes.rank], list(axes.grid)
    normalised = (BatchNorm(), Activation("relu"))

    def convolution(filters: int, stride: Sizes = 1) -> tuple[Layer, ...]:
        kind = CONVOLUTIONS[axes.rank]
        return (
            kind(filters, style.kernel_size, stride, "same", activation="identity"),
            *normalised,
        )

    layers: list[Layer] = []
    filters = style.first_filters
    while math.prod(grid) > style.most_cells:
        layers += convolution(filters if layers else 16, _halve(grid))
    has_dense_top = axes.rank > 1 and n_rows >= MANY_ROWS and max(grid) > style.last_side
    while max(grid) > style.last_side:
        layers += (*convolution(filters) * 2, MaxPool(_halve(grid), padding="same"))
        filters = min(2 * filters, style.most_filters)
    last_stage = convolution(filters) * 2
    if has_dense_top or is_aligned:
        return (*(layers or last_stage), Dense(128, "identity"), *normalised, Dropout(0.3))
    return (*layers, *last_stage, GlobalAvgPool(), Dropout(0.1))


def sgd_rate(architecture: Architecture, traits: Traits, is_regression: bool) -> float:
    """A squared error curves more steeply with each input to the output layer that is not 0."""
    has_few_inputs = traits.is_sparse and not architecture.layers
    steepness = architecture.parameters[-1].fan_in if is_regression and not has_few_inputs else 1
    return min(0.03, 2 / steepness)


def choose_recipe(
    architecture: Architecture, n_rows: int, traits: Traits, chose_layers: bool
) -> Choices:
    """Users' own layers get no regularisation that they did not ask for."""
    least_batch, most_batch = (16, 128) if architecture.has_grids else (64, 256)
    batch_size = min(max(2 ** round(math.log2(max(n_rows / 200, 1))), least_batch), most_batch)
    batch_size = even_batch_size(n_rows, batch_size)
    wanted = min(max(WANTED_STEPS * batch_size / n_rows, USUAL_EPOCHS), MOST_EPOCHS)
    epochs = max(round(min(wanted, BUDGET / (n_rows * architecture.multiply_adds))), LEAST_EPOCHS)
    if not architecture.layers:
        return Choices(epochs, batch_size, min(max(8 / architecture.n_inputs, 0.01), 0.05))
    if not chose_layers:
        return Choices(epochs, batch_size, rate=0.003)
    if not architecture.has_grids:
        # As with a prior, the fewer rows there are, the more it takes to keep to their trend.
        decay = traits.is_noisy * DECAY_TIMES_ROWS / n_rows
        return Choices(epochs, batch_size, 0.003, min(max(decay, LEAST_DECAY), MOST_DECAY))
    # The share that smoothing gives to each class must not drown the rarest one's own.
    smoothing, augment = min(0.05, traits.evenness / 10), () if traits.is_aligned else ("shift",)
    return Choices(epochs, batch_size, 0.01, 0.05, label_smoothing=smoothing, augment=augment)
