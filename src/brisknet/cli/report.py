"""`brisknet train --report`: one HTML file that needs nothing else."""

import base64
import math
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure

from brisknet import plot
from brisknet.cli import scores
from brisknet.cli.data import Data
from brisknet.files import write_atomically
from brisknet.layers.window import format_shape
from brisknet.plot.diagram import size_for_network
from brisknet.plot.errors import size_for_mistakes
from brisknet.plot.insides import FILTERS_PER_ROW, MOST_FILTERS
from brisknet.plot.style import BLUE, literals, new_figure, png_bytes
from brisknet.summary import layer_rows

IMPORTANCE_ROWS = 2000
IMPORTANCE_REPEATS = 3
MOST_IMPORTANCES = 25
SAMPLE_ROWS, SAMPLE_COLUMNS = 5, 30


class Section(NamedTuple):
    title: str
    text: str
    tables: Sequence[Sequence[Sequence[object]]] = ()
    picture: str = ""
    is_text: bool = False


def _picture(width: float, height: float, draw: Callable[[Figure], object]) -> str:
    figure = new_figure(width, height)
    draw(figure)
    return base64.b64encode(png_bytes(figure)).decode()


def _data(model: Any, test: Data) -> Section:
    if not hasattr(model, "_encoding"):
        X = test.X
        shape = format_shape(X.shape[1:])
        return Section(
            "The data",
            f"Examples of shape {shape}. "
            f"The held-out ones are {X.dtype} from {X.min():.4g} to {X.max():.4g}.",
        )
    sample = test.X.iloc[:SAMPLE_ROWS, :SAMPLE_COLUMNS]
    cells = [
        ["" if is_missing else str(cell)[:60] for cell, is_missing in zip(*pair, strict=True)]
        for pair in zip(sample.to_numpy(object), sample.isna().to_numpy(), strict=True)
    ]
    tables = [model._encoding.description(), [list(sample.columns), *cells]]
    return Section(
        "The data", "How each column was read, and the first held-out rows.", tables, is_text=True
    )


def importances(model: Any, test: Data) -> dict[str, float]:
    """How much the log loss, or the RMSE, rises when each used column is shuffled."""
    assert test.y is not None
    random = np.random.default_rng(0)
    X, y, _ = test.rows(random.permutation(len(test.y))[:IMPORTANCE_ROWS])

    def loss(frame: Any) -> float:
        return scores.loss(model, y, scores.outputs_of(model, frame))

    def shuffled(name: str) -> Any:
        frame = X.copy(deep=False)
        frame[name] = X[name].array[random.permutation(len(X))]
        return frame

    usual = loss(X)
    return {
        column.name: float(
            np.mean([loss(shuffled(column.name)) for _ in range(IMPORTANCE_REPEATS)])
        )
        - usual
        for column in model._encoding.used
    }


def _what_matters(model: Any, test: Data) -> Section:
    if not hasattr(model, "_encoding"):
        network = model.network_
        n_rows = math.ceil(min(network.weights[0].shape[-1], MOST_FILTERS) / FILTERS_PER_ROW)
        height = 1.6 + 1.05 * n_rows if len(network.input_shape) > 1 else 5
        picture = _picture(9, height, lambda figure: plot.filters(model, fig=figure))
        return Section(
            "What the first layer looks for", "Its weights, unit by unit.", picture=picture
        )
    ranked = sorted(importances(model, test).items(), key=lambda item: item[1])[-MOST_IMPORTANCES:]

    def draw(figure: Figure) -> None:
        ax = figure.add_subplot()
        ax.barh(range(len(ranked)), [rise for _, rise in ranked], color=BLUE)
        ax.set_yticks(range(len(ranked)), literals((name for name, _ in ranked), 36))
        ax.set_xlabel(
            f"Rise in {'log loss' if hasattr(model, 'classes_') else 'RMSE'} when shuffled"
        )

    text = (
        "Permutation importance on held-out rows. Columns that repeat each other share the credit."
    )
    return Section("What matters", text, picture=_picture(8, 1 + 0.28 * len(ranked), draw))


def write_report(
    path: Path,
    source: Path,
    model: Any,
    test: Data,
    fields: dict[str, Any],
    warnings: Sequence[str],
) -> None:
    """`fields` are those of `train --json`."""
    assert test.y is not None
    y = (
        model.classes_[scores.class_numbers(model.classes_, test.y)]
        if "classes" in fields
        else test.y
    )
    n_layers = len(layer_rows(model.network_._model.architecture))
    mistakes_size = size_for_mistakes(len(fields.get("classes", ())))
    members = (
        f"Each of {model.n_members} members has these layers."
        if hasattr(model, "n_members")
        else "From the input down."
    )
    sections = [
        Section(
            "Scores",
            "On the held-out rows, beside a linear model and a constant guess.",
            scores.tables_of(fields),
        ),
        _data(model, test),
        Section(
            "The network",
            members,
            picture=_picture(
                *size_for_network(n_layers),
                lambda figure: plot.network(model, ax=figure.add_subplot()),
            ),
        ),
        Section(
            "Training",
            "The loss by epoch.",
            picture=_picture(7, 3.8, lambda figure: plot.history(model, ax=figure.add_subplot())),
        ),
        Section(
            "Mistakes",
            "On the held-out rows, which a table numbers by their lines in its file.",
            picture=_picture(
                *mistakes_size,
                lambda figure: plot.mistakes(model, test.X, y, fig=figure),
            ),
        ),
        _what_matters(model, test),
    ]
    overview = (
        f"{fields['task'].capitalize()} by {type(model).__name__}, "
        f"trained on {fields['train_rows']:,} rows for "
        f"{fields['epochs']} epochs in {fields['seconds']:.1f} s. "
        f"{fields['test_rows']:,} rows were held out."
    )
    template = jinja2.Environment(autoescape=True).from_string(
        files("brisknet.cli").joinpath("report.html").read_text("utf-8")
    )
    page = template.render(
        title=source.resolve().name, overview=overview, warnings=warnings, sections=sections
    )
    write_atomically(path, page.encode(errors="replace"))
