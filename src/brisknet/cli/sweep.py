"""`brisknet sweep`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline

from brisknet import plot
from brisknet.cli.baselines import linear_design
from brisknet.cli.output import Report, check_destination, tell
from brisknet.cli.problem import TrainOptions, read_labelled
from brisknet.estimators.net import NetClassifier, NetRegressor
from brisknet.files import write_atomically
from brisknet.lab import sweep
from brisknet.plot.curves import sweep_inches
from brisknet.plot.style import new_figure, png_bytes
from brisknet.summary import format_table
from brisknet.tables.encoding import Encoding

FORMS = {"score": ".4f", "score_std": ".4f", "parameters": ",", "seconds": ".2f"}


class _TableEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A step of the pipeline, so that it is fitted on the training rows only."""

    def __init__(self, column_types: dict[str, str]) -> None:
        self.column_types = column_types

    def fit(self, X: Any, y: Any = None) -> _TableEncoder:
        self.encoding_ = Encoding.of(X, self.column_types, has_names=True)
        return self

    def transform(self, X: Any) -> Any:
        return linear_design(self.encoding_, X)


def run_sweep(
    options: TrainOptions,
    depths: Sequence[int],
    widths: Sequence[int],
    n_seeds: int,
    out: Path | None,
) -> Report:
    if out:
        out.mkdir(parents=True, exist_ok=True)
        check_destination(out / "sweep.csv", [options.data], [".csv"])
    problem = read_labelled(options)
    kind = NetClassifier if problem.task == "classification" else NetRegressor
    model = kind(max_iter=options.epochs or "auto", scale=True, random_state=options.seed)
    if problem.source:
        model = make_pipeline(_TableEncoder(problem.column_types), model)
    tell(
        f"Task: {problem.task}. "
        f"Scores are {'accuracy' if kind is NetClassifier else 'R2'} on a held-out fifth."
    )
    results = sweep(
        model,
        problem.train.X,
        problem.train.y,
        depths,
        widths,
        n_seeds=n_seeds,
        groups=problem.groups,
        verbose=True,
    )
    if out:
        figure = new_figure(*sweep_inches(len(depths), len(widths)))
        plot.sweep(results, ax=figure.add_subplot())
        write_atomically(out / "sweep.png", png_bytes(figure))
        write_atomically(out / "sweep.csv", results.to_csv(index=False).encode())
        tell(f"Wrote sweep.csv and sweep.png in {out}.")
    cells = results.astype(object).where(results.notna(), None).to_dict("records")
    rows = [
        (
            cell["depth"], cell["width"] or "-",
            *("-" if cell[key] is None else format(cell[key], form) for key, form in FORMS.items()),
        )
        for cell in cells
    ]  # fmt: skip
    return Report(
        format_table([("Depth", "Width", "Score", "Spread", "Parameters", "Seconds"), *rows], 0),
        {"task": problem.task, "cells": cells},
    )
