"""What the layers hold: first-layer weights, and the response to one input."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import sparse

from brisknet.estimators.inputs import last_step
from brisknet.layers import BatchNorm
from brisknet.layers.base import flattened
from brisknet.layers.embedding import Embedding
from brisknet.layers.window import format_shape
from brisknet.network import Network
from brisknet.plot.style import BLUE, figure_for, literals, network_of

MOST_FILTERS = 64
FILTERS_PER_ROW = 8
MOST_MAPS = 12
MOST_NAMED_INPUTS = 30


def show_picture(ax: Axes, values: np.ndarray, **style: Any) -> None:
    """(height, width), or with three colours last, which are stretched to fill the range."""
    if values.ndim == 3:
        values = (values - values.min()) / (np.ptp(values) or 1)
    ax.imshow(values, interpolation="nearest", **style)
    ax.set(xticks=[], yticks=[])


def _flat_side(values: np.ndarray, rank: int) -> np.ndarray:
    """A grid with channels as a picture: a volume's middle, and colours or their mean."""
    values = values[len(values) // 2] if rank == 3 else values
    return values if values.shape[-1] == 3 else values.mean(axis=-1)


def _small_multiples(
    fig: Figure | None, kernels: Sequence[np.ndarray], rank: int, title: str
) -> Figure:
    columns = min(len(kernels), FILTERS_PER_ROW)
    rows, reach = math.ceil(len(kernels) / columns), max(np.abs(each).max() for each in kernels)
    fig = figure_for(fig, max(1.05 * columns + 1, 5), 1.1 * rows + 0.7)
    grid = fig.subplots(rows, columns, squeeze=False).ravel()
    for number, (ax, kernel) in enumerate(zip(grid, kernels, strict=False)):
        if rank == 1:
            ax.plot(kernel, linewidth=1, **({"color": BLUE} if kernel.shape[1] == 1 else {}))
            ax.set(xticks=[], yticks=[], ylim=(-reach * 1.1, reach * 1.1))
        else:
            show_picture(ax, _flat_side(kernel, rank), cmap="RdBu_r", vmin=-reach, vmax=reach)
        ax.set_title(str(number), fontsize="x-small", pad=2)
    for ax in grid[len(kernels) :]:
        ax.remove()
    if rank > 1 and kernels[0].shape[-1] != 3:
        fig.colorbar(grid[0].images[0], ax=list(grid[: len(kernels)]), label="Weight")
    fig.suptitle(title)
    return fig


def _weight_matrix(fig: Figure | None, weights: np.ndarray, names: Any, what: str) -> Figure:
    fig = figure_for(fig, 7, 4.8)
    ax, reach = fig.add_subplot(), np.abs(weights).max()
    image = ax.imshow(
        weights, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest"
    )
    if len(weights) <= MOST_NAMED_INPUTS:
        ax.set_yticks(
            range(len(weights)), literals(range(len(weights)) if names is None else names)
        )
    ax.set(xlabel="Unit", ylabel=what, title="First-layer weights")
    fig.colorbar(image, ax=ax, label="Weight")
    return fig


def filters(model: Any, *, shape: Sequence[int] | None = None, fig: Figure | None = None) -> Figure:
    """The first layer's filters, or a dense layer's weights.

    Those are drawn as pictures if the input is one. For flat rows, `shape` gives the picture's.
    """
    network = network_of(model)
    with_weights = (
        each for each in flattened(network._model.architecture.stack) if each.parameters
    )
    first, weights = next(
        (bound.layer, each)
        for bound, each in zip(with_weights, network.weights, strict=True)
        if not isinstance(bound.layer, BatchNorm)
    )
    if isinstance(first, Embedding):
        return _weight_matrix(fig, network.weights[1], None, "Embedded value")
    units = np.moveaxis(weights, -1, 0)[:MOST_FILTERS]
    counted = (
        f"{len(units)} of {weights.shape[-1]}"
        if len(units) < weights.shape[-1]
        else str(len(units))
    )
    if weights.ndim > 2:
        return _small_multiples(
            fig, list(units), weights.ndim - 2, f"{counted} first-layer filters"
        )
    picture = tuple(shape or network.input_shape)
    if shape and math.prod(picture) != len(weights):
        raise ValueError(
            f"The first layer has {len(weights)} inputs, which is not a picture of {picture}."
        )
    if len(picture) in (2, 3) and math.prod(picture) == len(weights):
        return _small_multiples(
            fig,
            list(units.reshape(len(units), *picture[:2], -1)),
            2,
            f"The weights of {counted} first-layer units",
        )
    is_of_inputs = len(weights) == network.input_shape[0]
    names = getattr(model, "feature_names_in_", None) if is_of_inputs else None
    training = getattr(last_step(model), "_training", None)
    if training and (scaling := training.rescaling.features):
        # In raw units, the colours would mostly show each column's size.
        return _weight_matrix(fig, weights / scaling.factor[:, None], names, "Input, rescaled")
    return _weight_matrix(fig, weights, names, "Input")


def _responses(model: Any, x: Any) -> list[np.ndarray]:
    """Each layer's output for one example, given with or without an axis of rows."""
    network = network_of(model)
    if hasattr(x, "to_frame"):
        x = x.to_frame().T.infer_objects()
    elif not hasattr(x, "columns"):
        x = x.toarray() if sparse.issparse(x) else np.asarray(x)
        given = getattr(model, "_axes", None) and model._axes.given
        sides, wanted = ([n for n in shape if n > 1] for shape in (x.shape, given or ()))
        if min(len(sides), len(wanted)) > 1 and sides != wanted:
            raise ValueError(f"x has shape {x.shape}, but the model was fitted on {given}.")
        x = x.reshape(1, -1)
    if hasattr(model, "steps"):
        x, model = model[:-1].transform(x) if len(model) > 1 else x, model[-1]
    rows = network._checked(x) if isinstance(model, Network) else model._rows(model._flat_rows(x))
    stack = network._model.architecture.stack
    return [
        each[0].reshape(bound.shape)
        for each, bound in zip(network._read(rows, "activations"), stack, strict=True)
    ]


def activations(model: Any, x: Any, *, fig: Figure | None = None) -> Figure:
    """What each layer makes of one example: its first feature maps, or the values of its units."""
    stack = network_of(model)._model.architecture.stack
    responses = _responses(model, x)
    # Of a run of layers on one shape, the last shows what they do together.
    shown = [
        (number, bound, responses[number])
        for number, bound in enumerate(stack)
        if number == len(stack) - 1
        or stack[number + 1].shape != bound.shape
        or stack[number + 1].multiply_adds
    ]
    fig = figure_for(fig, 9, 1.25 * len(shown) + 0.3)
    for part, (number, bound, values) in zip(
        np.ravel(fig.subfigures(len(shown), squeeze=False)), shown, strict=True
    ):
        name = (
            "Output"
            if number == len(stack) - 1
            else f"Layer {number + 1}: {type(bound.layer).__name__}"
        )
        part.suptitle(f"{name}, {format_shape(values.shape)}", fontsize="small", x=0.01, ha="left")
        if values.ndim > 2:
            maps = np.moveaxis(values[len(values) // 2] if values.ndim == 4 else values, -1, 0)
            for channel, ax in enumerate(part.subplots(1, MOST_MAPS)):
                if channel < len(maps):
                    show_picture(ax, maps[channel], cmap="viridis")
                else:
                    ax.set_axis_off()
            continue
        ax = part.add_subplot()
        if values.ndim == 2:
            ax.imshow(values.T, cmap="viridis", aspect="auto", interpolation="nearest")
            ax.set_ylabel("Channel", fontsize="x-small")
        else:
            ax.stairs(values, np.arange(len(values) + 1) - 0.5, fill=True, color=BLUE)
            ax.set_xlim(-0.5, max(len(values), 10) - 0.5)
            ax.set_ylabel("Value", fontsize="x-small")
        if len(values) <= 10:
            ax.set_xticks(range(len(values)))
        ax.tick_params(labelsize="x-small")
    return fig
