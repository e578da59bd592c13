"""Scores over epochs, and over depths and widths."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from brisknet.estimators.inputs import last_step
from brisknet.plot.style import BLUE, RED, axes_for, network_of

LOGARITHMIC_BEYOND = 20


def history(model: Any, *, ax: Axes | None = None) -> Axes:
    """The training loss by epoch, and the validation loss if there was validation."""
    network_of(model)  # which says what is wrong with any other model
    columns = last_step(model).history_
    ax, epochs = axes_for(ax), np.arange(1, len(columns["loss"]) + 1)
    curves = [("loss", "Training", BLUE, "-"), ("val_loss", "Validation", RED, "--")]
    drawn = [each for each in curves if each[0] in columns]
    for name, label, colour, line in drawn:
        ax.plot(
            epochs,
            columns[name],
            line,
            color=colour,
            label=label,
            marker="." if len(epochs) < 30 else "",
        )
    values = np.array([columns[name] for name, *_ in drawn])
    if np.nanmax(values) > LOGARITHMIC_BEYOND * np.nanmin(values) > 0:
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Epoch", ylabel="Loss")
    ax.legend()
    return ax


def sweep_inches(n_depths: int, n_widths: int) -> tuple[float, float]:
    return max(2.8 + 1.2 * n_widths, 4.5), 1.6 + 0.7 * n_depths


def sweep(results: Any, *, ax: Axes | None = None) -> Axes:
    """A heat map of what `brisknet.sweep` returned. The linear model fills its row."""
    depths = sorted(set(results["depth"]))
    widths = sorted(set(results["width"][results["depth"] > 0])) or [0]
    scores, spreads = np.full((2, len(depths), len(widths)), np.nan)
    for cell in results.itertuples():
        place = depths.index(cell.depth), widths.index(cell.width) if cell.depth else slice(None)
        scores[place], spreads[place] = cell.score, cell.score_std
    ax = axes_for(ax, *sweep_inches(len(depths), len(widths)))
    image = ax.imshow(scores, cmap="viridis", aspect="auto")
    form = ".3f" if 0.05 < np.nanmax(np.abs(scores), initial=0) < 1000 else ".3g"
    for (row, column), score in np.ndenumerate(scores):
        spread = (
            ""
            if np.isnan(spreads[row, column])
            else f"\n\N{PLUS-MINUS SIGN} {spreads[row, column]:{form}}"
        )
        is_dark = not np.isnan(score) and float(np.asarray(image.norm(score))) < 0.6
        text = "failed" if np.isnan(score) else f"{score:{form}}{spread}"
        ax.text(column, row, text, ha="center", va="center", color="white" if is_dark else "black")
    ax.set_xticks(range(len(widths)), list(map(str, widths)))
    ax.set_yticks(range(len(depths)), [str(depth) if depth else "0 (linear)" for depth in depths])
    ax.set(xlabel="Units per hidden layer", ylabel="Hidden layers")
    ax.figure.colorbar(image, ax=ax, label="Validation score")
    return ax
