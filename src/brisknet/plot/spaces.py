"""Points in the plane: among the inputs, and among the learned features."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from sklearn.base import is_regressor

from brisknet.checks import one_of
from brisknet.estimators.inputs import rows_of
from brisknet.plot.style import (
    BLUE,
    RED,
    as_column,
    axes_for,
    class_colours,
    legend_inches,
    literals,
    network_of,
    scatter_by_target,
)

GRID_POINTS = 300
SHADE = 0.3
MOST_POINTS = 5000
EQUAL_AXES_WITHIN = 3


def _shading(model: Any, grid: Any, response: str) -> tuple[np.ndarray, dict[str, Any]]:
    """A number or a colour for each point, and how to draw those."""
    count, colours = len(model.classes_), class_colours(len(model.classes_))
    if response == "classes":
        style = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": count - 0.5, "alpha": SHADE}
        return np.searchsorted(model.classes_, model.predict(grid)), style
    outputs = model.predict_proba(grid)
    if count == 2:
        blue_to_red = LinearSegmentedColormap.from_list("", [BLUE, "white", RED])
        return outputs[:, 1], {"cmap": blue_to_red, "vmin": 0, "vmax": 1, "alpha": 2 * SHADE}
    # The likeliest class's colour, fading to white as it becomes less sure.
    sureness = (outputs.max(1) - 1 / count) / (1 - 1 / count)
    return 1 - 1.5 * SHADE * sureness[:, None] * (1 - colours[outputs.argmax(1), :3]), {}


def decision_boundary(
    model: Any, X: Any, y: Any, *, response: str = "classes", ax: Axes | None = None
) -> Axes:
    """Any fitted classifier's regions on two features, shaded by "classes" or "probabilities"."""
    one_of("classes", "probabilities").check("response", response)
    if is_regressor(model):
        raise ValueError("A decision boundary needs a classifier, and this model is a regressor.")
    points, classes = np.asarray(X, float), model.classes_
    if points.shape[1:] != (2,):
        raise ValueError(
            f"A decision boundary needs X with two columns; its shape is {points.shape}."
        )
    has_bar = response == "probabilities" and len(classes) == 2
    ax = axes_for(ax, 5.2 + legend_inches(classes) + has_bar, 4.8)
    margins = 0.08 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    across, up = np.meshgrid(
        *np.linspace(points.min(0) - margins, points.max(0) + margins, GRID_POINTS).T
    )
    grid = np.column_stack([across.ravel(), up.ravel()])
    names = getattr(model, "feature_names_in_", None)
    shading, style = _shading(
        model, grid if names is None else pd.DataFrame(grid, columns=names), response
    )
    shading = shading.reshape(*across.shape, *shading.shape[1:])
    mesh = ax.pcolormesh(across, up, shading, rasterized=True, **style)
    if has_bar:
        ax.figure.colorbar(mesh, ax=ax, label=f"Probability of {literals(classes)[1]}")
    scatter_by_target(ax, points, y, classes)
    across_name, up_name = literals(getattr(X, "columns", ("Feature 1", "Feature 2")), 40)
    ax.set(xlabel=across_name, ylabel=up_name)
    # Beside a fixed aspect, matplotlib's layout clips a legend that stands outside the axes.
    if margins.max() <= EQUAL_AXES_WITHIN * margins.min() and not legend_inches(classes):
        ax.set_aspect("equal")
    return ax


def _main_direction(values: np.ndarray) -> np.ndarray:
    """The first principal component's scores."""
    left, sizes, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    return np.asarray(left[:, 0] * sizes[0])


def _with_rest(first: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`first`, beside the main direction of what it leaves unexplained in `values`."""
    basis = np.column_stack([first, np.ones(len(first))])
    rest = values - basis @ np.linalg.lstsq(basis, values)[0]
    return np.column_stack([first, _main_direction(rest)])


def features(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """The last hidden layer's output, seen in a plane.

    With two classes, one axis is the direction that the output layer reads, so that the decision
    boundary is a straight line. Otherwise the axes are the first two principal components.
    """
    if len(y := as_column(y)) > MOST_POINTS:
        some = np.random.default_rng(0).choice(len(y), MOST_POINTS, replace=False)
        X, y = rows_of(X if hasattr(X, "shape") else np.asarray(X), some), y[some]
    values, network = np.asarray(model.transform(X), float), network_of(model)
    classes = getattr(model, "classes_", None) if y.ndim == 1 else None
    ax = axes_for(ax, 5.6 + legend_inches(classes), 4.8)
    if classes is not None and len(classes) == 2:
        points = _with_rest(values @ network.weights[-1][:, 0] + network.biases[-1][0], values)
        ax.axvline(0, color="black", linestyle="--", linewidth=1)
        ax.set(
            xlabel="Along the output layer's weights (logit)", ylabel="Main direction of the rest"
        )
    else:
        points = _with_rest(_main_direction(values), values)
        ax.set(xlabel="First principal component", ylabel="Second principal component")
    scatter_by_target(ax, points, y, classes)
    ax.set_title(f"{values.shape[1]} learned features")
    return ax
