"""What the pictures share: where they are drawn, their colours, and users' text."""

import collections
import io
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from brisknet.estimators.inputs import last_step, opened
from brisknet.network import Network

# Okabe and Ito's palette, which colour-blind readers can tell apart. Blue and red come first.
BLUE, RED = "#0072B2", "#D55E00"
PALETTE = (BLUE, RED, "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#F0E442")
MARKERS = "o^sDvPX*"
LONGEST_LABEL = 24
LEGEND_ROWS = 18
DOTS = "\N{HORIZONTAL ELLIPSIS}"


def figure_for(fig: Figure | None, width: float, height: float) -> Figure:
    if fig is not None:
        return fig
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes_for(ax: Axes | None, width: float = 6.4, height: float = 4.4) -> Axes:
    return ax or figure_for(None, width, height).add_subplot()


def _shortened(texts: Sequence[str], longest: int) -> list[str]:
    """In the middle, where names differ least; or if that leaves two alike, around what differs."""
    half = longest // 2
    short = [
        each if len(each) <= longest else f"{each[:half]}{DOTS}{each[-half:]}" for each in texts
    ]
    alike = collections.defaultdict(list)
    for place, each in enumerate(short):
        alike[each].append(place)
    for places in alike.values():
        if len({texts[place] for place in places}) > 1:
            columns = itertools.zip_longest(*(texts[place] for place in places))
            start = next(at for at, each in enumerate(columns) if len(set(each)) > 1) - half // 2
            rests = _shortened([texts[place][start:] for place in places], longest)
            for place, rest in zip(places, rests, strict=True):
                short[place] = DOTS + rest
    return short


def literals(labels: Iterable[object], longest: int = LONGEST_LABEL) -> list[str]:
    """Labels that are short, stay apart, and are never read as mathematics."""
    return [each.replace("$", r"\$") for each in _shortened(list(map(str, labels)), longest)]


def as_column(y: Any) -> np.ndarray:
    """A target as `fit` takes it, where a single column is a vector."""
    values = np.asarray(opened(y))
    return values[:, 0] if values.shape[1:] == (1,) else values


def class_colours(count: int) -> np.ndarray:
    """Seven colours and eight markers give 56 classes a look of their own."""
    return np.asarray(to_rgba_array([PALETTE[number % len(PALETTE)] for number in range(count)]))


def legend_inches(classes: Any) -> float:
    """The width that `scatter_by_target` needs beside its axes."""
    if classes is None:
        return 1
    longest = max(map(len, literals(classes)))
    if len(classes) <= 2 and longest < 8:
        return 0
    return math.ceil(len(classes) / LEGEND_ROWS) * (0.6 + 0.06 * longest)


def scatter_by_target(ax: Axes, points: np.ndarray, y: Any, classes: Any) -> None:
    """Points by class with a legend, or if there are no `classes` by value with a colour bar."""
    size = min(max(15_000 / len(points), 8), 24)
    (across, up), y = points.T, as_column(y)
    if classes is None:
        values = np.asarray(y, float).reshape(len(points), -1)[:, 0]
        dots = ax.scatter(across, up, s=size, c=values, cmap=colormaps["viridis"])
        ax.figure.colorbar(dots, ax=ax, label="Target")
        return
    colours = class_colours(len(classes))
    handles = [
        ax.scatter(
            across[y == label], up[y == label], s=size, color=colour,
            marker=MARKERS[number % len(MARKERS)], edgecolors="white", linewidths=0.3,
        )
        for number, (label, colour) in enumerate(zip(classes, colours, strict=True))
    ]  # fmt: skip
    # The leading space keeps a label that starts with an underscore from being dropped.
    labels = [f" {label}" for label in literals(classes)]
    if not legend_inches(classes):
        # Left to its default, the same search warns whenever it takes a second.
        ax.legend(handles, labels, title="Class", fontsize="small", loc="best")
    else:
        ax.legend(
            handles, labels, title="Class", fontsize="x-small", loc="upper left",
            bbox_to_anchor=(1.01, 1), ncols=math.ceil(len(classes) / LEGEND_ROWS),
            markerscale=math.sqrt(24 / size),
        )  # fmt: skip


def network_of(model: Any) -> Network:
    """A `Network`, or the one inside an estimator or a pipeline's last step."""
    model = last_step(model)
    if isinstance(model, Network):
        return model
    if not hasattr(type(model), "network_"):
        raise ValueError(f"This picture needs a brisknet model, and got a {type(model).__name__}.")
    found: Network = model.network_
    return found


def new_figure(width: float, height: float) -> Figure:
    """One that pyplot does not know of, so that no window opens and nothing need be closed."""
    return Figure((width, height), layout="constrained")


def png_bytes(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=110)
    return content.getvalue()
