"""`brisknet demo`: the worked examples, beside scikit-learn."""

import time
import warnings
from pathlib import Path
from typing import Any

import click
from sklearn import neural_network
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from brisknet import plot
from brisknet.cli.output import tell
from brisknet.datasets import make_rings
from brisknet.estimators.mlp import MLPClassifier
from brisknet.estimators.net import NetClassifier
from brisknet.files import write_atomically
from brisknet.plot.style import new_figure, png_bytes
from brisknet.summary import format_table


def _mlps(*sizes: int) -> tuple[Any, Any]:
    return MLPClassifier(sizes, random_state=42), neural_network.MLPClassifier(
        sizes, random_state=42
    )


def _measure(model: Any, X: Any, X_test: Any, y: Any, y_test: Any) -> tuple[str, str]:
    """The faster of two fits, so that neither side pays for loading or compiling."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        model.fit(X, y)
        seconds.append(time.perf_counter() - start)
    return f"{model.score(X_test, y_test):.1%}", f"{1000 * min(seconds):.0f} ms"


def _draw(path: Path, models: list[Any], X: Any, y: Any) -> None:
    figure = new_figure(11, 4.2)
    titles = ("Logistic regression", "One hidden layer", "Two hidden layers")
    for ax, model, title in zip(figure.subplots(1, 3), models, titles, strict=True):
        plot.decision_boundary(model, X, y, ax=ax).set_title(f"{title}: {model.score(X, y):.0%}")
    write_atomically(path, png_bytes(figure))


def run_demo(out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    X, y = make_rings()
    rings = (X, X, y, y)
    digits = train_test_split(*load_digits(return_X_y=True), random_state=0)
    cases = [
        (
            "Rings, logistic regression",
            rings,
            (NetClassifier([], random_state=42), LogisticRegression()),
        ),
        ("Rings, MLP 100", rings, _mlps(100)),
        ("Rings, MLP 100-100", rings, _mlps(100, 100)),
        ("Digits, MLP 100", digits, _mlps(100)),
    ]
    tell("Training. The first run on a machine also compiles the kernels.")
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        # All of ours first: scikit-learn's BLAS threads keep spinning after its fits.
        ours, theirs = ([_measure(pair[side], *data) for _, data, pair in cases] for side in (0, 1))
    rows = [(case[0], *mine, *other) for case, mine, other in zip(cases, ours, theirs, strict=True)]
    click.echo(format_table([("", "brisknet", "time", "scikit-learn", "time"), *rows]))
    click.echo("\nAccuracy is on the 200 training points for the rings, and on 450 unseen digits.")
    _draw(out / "rings.png", [pair[0] for _, _, pair in cases[:3]], X, y)
    tell(f"Wrote {out / 'rings.png'}.")
