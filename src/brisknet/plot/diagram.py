"""A network's layers and shapes."""

import math
from typing import Any

from matplotlib.axes import Axes

from brisknet.plot.style import BLUE, PALETTE, axes_for, network_of
from brisknet.summary import layer_rows

ROW_INCHES = 0.3


def size_for_network(n_rows: int) -> tuple[float, float]:
    return 9, 1.1 + ROW_INCHES * n_rows


def network(model: Any, *, ax: Axes | None = None) -> Axes:
    """One bar per layer, from the input down, as long as its output is large."""
    rows = layer_rows(network_of(model)._model.architecture)
    ax = axes_for(ax, *size_for_network(len(rows)))
    sizes = [math.prod(row.shape) for row in rows]
    colours = [BLUE if row.n_parameters else PALETTE[5] for row in rows]
    bars = ax.barh(range(len(rows)), sizes, color=colours, log=True)
    labels = [
        row.shape_text + (f"   ({row.n_parameters:,} parameters)" if row.n_parameters else "")
        for row in rows
    ]
    ax.bar_label(bars, labels, padding=4, fontsize="small")
    names = [row.name.strip().replace(", activation='identity'", "") for row in rows]
    ax.set_yticks(
        range(len(rows)),
        [
            f"{name}  \N{BOX DRAWINGS LIGHT VERTICAL}" if row.name[0] == " " else name
            for name, row in zip(names, rows, strict=True)
        ],
        fontsize="small",
    )
    # On a logarithmic axis, this leaves the labels half of the width.
    ax.set(
        xlim=(0.5, 2 * max(sizes) ** 2 + 8),
        ylim=(len(rows) - 0.5, -0.5),
        xlabel="Values per example",
    )
    ax.set_xticks([10**power for power in range(len(str(max(sizes))))])
    ax.minorticks_off()
    ax.spines[["top", "right"]].set_visible(False)
    return ax
