"""Where a model goes wrong."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import sparse
from sklearn.metrics import ConfusionMatrixDisplay, PredictionErrorDisplay, confusion_matrix

from brisknet.estimators.inputs import opened
from brisknet.estimators.labels import LabelCoding
from brisknet.plot.insides import show_picture
from brisknet.plot.style import BLUE, as_column, figure_for, literals

N_WORST = 9
MOST_CLASSES = 30


def _residuals(model: Any, X: Any, y: np.ndarray, fig: Figure | None) -> Figure:
    truths, guesses = (np.reshape(each, (len(y), -1)).T[:4] for each in (y, model.predict(X)))
    fig = figure_for(fig, 9, 4 * len(truths))
    for pair, truth, guess in zip(
        fig.subplots(len(truths), 2, squeeze=False), truths, guesses, strict=True
    ):
        for ax, kind in zip(pair, ("actual_vs_predicted", "residual_vs_predicted"), strict=True):
            PredictionErrorDisplay.from_predictions(
                truth, guess, kind=kind, ax=ax, random_state=0,
                scatter_kwargs={"color": BLUE, "s": 10, "alpha": 0.5},
            )  # fmt: skip
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_major_locator(MaxNLocator(5))
    for number, ax in enumerate(fig.axes[::2] if y.ndim > 1 else (), start=1):
        ax.set_title(f"Target {number} of {y.shape[1]}")
    return fig


def _pictures(model: Any, X: Any) -> np.ndarray | None:
    """X as (n, height, width) or with three colours, if that is what it is."""
    axes = getattr(model, "_axes", None)
    if axes is None or sparse.issparse(X) or len(axes.given) == 1 or axes.rank not in (0, 2):
        return None
    pictures = np.reshape(X, (-1, *axes.given))
    pictures = np.moveaxis(pictures, 1, -1) if axes.channels_first else pictures
    if pictures.ndim == 4 and pictures.shape[-1] == 1:
        return pictures[..., 0]
    return pictures if pictures.ndim == 3 or pictures.shape[3:] == (3,) else None


def _confusion(part: Any, classes: np.ndarray, truths: np.ndarray, guesses: np.ndarray) -> None:
    counts, ax = confusion_matrix(truths, guesses, labels=range(len(classes))), part.add_subplot()
    wrong = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    kept = np.sort(np.argsort(-wrong, kind="stable")[:MOST_CLASSES])
    labels, size = literals(classes[kept], 20), 9 if len(kept) <= 12 else 6
    display = ConfusionMatrixDisplay(counts[np.ix_(kept, kept)], display_labels=labels)
    rotation = "vertical" if len(kept) * max(map(len, labels)) > 45 else "horizontal"
    display.plot(
        ax=ax,
        cmap="Blues",
        colorbar=False,
        values_format="d",
        xticks_rotation=rotation,
        text_kw={"fontsize": size},
    )
    for text in display.text_.flat:
        text.set_visible(text.get_text() != "0" or len(kept) <= 4)
    ax.tick_params(labelsize=size + 1)
    ax.set_title(
        "Confusion matrix"
        if len(kept) == len(classes)
        else f"The {len(kept)} most confused classes"
    )


def size_for_mistakes(n_classes: int) -> tuple[float, float]:
    return (12, 7) if n_classes > 12 else (11, 5.8)


def mistakes(model: Any, X: Any, y: Any, *, fig: Figure | None = None) -> Figure:
    """A confusion matrix beside the surest wrong answers; or for a regression, its residuals."""
    X, y = opened(X), as_column(y)
    if not hasattr(model, "classes_"):
        return _residuals(model, X, y, fig)
    if y.ndim > 1:
        raise ValueError("A confusion matrix needs one label per row.")
    classes, probabilities = model.classes_, model.predict_proba(X)
    truths, guesses = LabelCoding(classes).numbers(y), probabilities.argmax(axis=1)
    wrong = np.flatnonzero(truths != guesses)
    worst = wrong[np.argsort(probabilities[wrong, truths[wrong]], kind="stable")[:N_WORST]]
    fig = figure_for(fig, *size_for_mistakes(len(classes)))
    left, right = fig.subfigures(1, 2, squeeze=False, width_ratios=(3, 2))[0]
    _confusion(left, classes, truths, guesses)
    right.suptitle(
        f"The worst of {len(wrong):,} mistakes in {len(y):,}" if len(wrong) else "No mistakes"
    )
    pictures = _pictures(model, X)

    def caption(row: int, joint: str, longest: int) -> str:
        labels = literals(classes, longest)
        truth, guess = labels[truths[row]], labels[guesses[row]]
        return f"{truth}{joint}taken, at {probabilities[row].max():.0%}, for{joint[-1]}{guess}"

    if pictures is None:
        ax = right.add_subplot()
        ax.set_axis_off()
        names = literals(X.index[worst] if hasattr(X, "iloc") else worst)
        for line, (row, name) in enumerate(zip(worst, names, strict=True)):
            ax.text(
                0,
                0.95 - line / N_WORST,
                f"Row {name}: {caption(row, ', ', 16)}",
                fontsize="small",
                va="top",
            )
        return fig
    for place, row in enumerate(worst, start=1):
        ax = right.add_subplot(3, 3, place)
        show_picture(ax, pictures[row], cmap="gray")
        ax.set_title(caption(row, "\n", 18), fontsize="x-small")
    return fig
