"""`brisknet train`."""

import contextlib
import functools
import sys
import time
from typing import Any

import numpy as np
import pandas as pd

from brisknet.cli import scores
from brisknet.cli.baselines import baselines, columns_that_give_away
from brisknet.cli.data import Data, chunks_for
from brisknet.cli.drift import Drift
from brisknet.cli.output import Report, check_destination, show, tell
from brisknet.cli.problem import Problem, TrainOptions, read_problem
from brisknet.cli.shorthand import parse_layers, uses_a_grid
from brisknet.estimators.grids import find_axes
from brisknet.estimators.net import NetClassifier, NetRegressor
from brisknet.estimators.tabular import TabularClassifier, TabularRegressor


def _net_settings(options: TrainOptions, shape: tuple[int, ...]) -> dict[str, Any]:
    is_pictures = options.data.is_dir() and len(shape) > 1
    grid_rank, layers = options.grid_rank or (2 if is_pictures else None), None
    if options.layers is not None:
        if uses_a_grid(options.layers):
            grid_rank = find_axes(shape, None, grid_rank, options.channels_first).rank or 1
        elif not (options.augment or options.grid_rank):
            grid_rank = None
        layers = parse_layers(options.layers, grid_rank or 0)
    return {
        "layers": layers,
        "max_iter": options.epochs or "auto",
        "augment": [each for each in options.augment if each != "none"]
        if options.augment
        else "auto",
        "grid_rank": grid_rank,
        "channels_first": options.channels_first,
        "early_stopping": bool(options.scoring),
    }


def _estimator(options: TrainOptions, problem: Problem) -> Any:
    kinds: tuple[Any, Any] = (
        (TabularClassifier, TabularRegressor) if problem.source else (NetClassifier, NetRegressor)
    )
    settings = (
        {"column_types": problem.column_types}
        if problem.source
        else _net_settings(options, problem.train.X.shape[1:])
    )
    common: dict[str, Any] = {
        "scoring": options.scoring,
        "random_state": options.seed,
        "verbose": True,
        "checkpoint": options.checkpoint,
    }
    if problem.task == "classification":
        return kinds[0](class_weight=options.class_weight, **common, **settings)
    options.refuse(["class_weight"], "is for classification, and this is regression (see --task)")
    return kinds[1](**common, **settings)


def _given_test_rows(model: Any, options: TrainOptions, problem: Problem) -> Data:
    assert options.test
    chunks = list(
        chunks_for(
            model, options.test, options.spelling, problem.source.target if problem.source else None
        )
    )
    if chunks[0].y is None:
        raise ValueError(f"{options.test} has no labels.")
    X = (pd.concat if problem.source else np.concatenate)([chunk.X for chunk in chunks])
    y = np.concatenate([chunk.y for chunk in chunks if chunk.y is not None])
    return Data(X, y)


def _test_rows(model: Any, options: TrainOptions, problem: Problem) -> Data:
    """Once they are known to suit the model."""
    if problem.source:
        model._table_source = problem.source
    test = (problem.test or _given_test_rows(model, options, problem)).with_targets()
    if not len(test.X):
        raise ValueError("No row of the test set has a target.")
    scores.outputs_of(model, test.rows(np.arange(1)).X)
    if hasattr(model, "classes_"):
        scores.class_numbers(model.classes_, np.asarray(test.y))
    return test


def run_train(options: TrainOptions) -> None:
    for destination, suffix in ((options.output, ".brisk"), (options.report, ".html")):
        check_destination(destination, [options.data, options.test], [suffix])
    if options.output and options.report and options.output.resolve() == options.report.resolve():
        raise ValueError("The report would overwrite the model. Give it another name.")
    problem = read_problem(options)
    train, model = problem.train, _estimator(options, problem)
    n_rows = len(train.X)
    tell(
        f"Task: {problem.task}{'' if options.task else ' (inferred; --task overrides)'}, "
        f"on {n_rows:,} rows."
    )
    if problem.n_unlabelled:
        tell(f"{problem.n_unlabelled:,} row(s) without a target are left out.")
    test_rows = functools.cache(lambda: _test_rows(model, options, problem))

    def after_epoch(_: Any) -> None:
        """A fault in the test rows then costs one epoch, and not all of them."""
        test_rows()

    start = time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr):
        model.fit(train.X, train.y, groups=problem.groups, callback=after_epoch)
    seconds, test = time.perf_counter() - start, test_rows()
    if options.output:
        model.set_params(verbose=False).save(options.output)
    tell(
        f"Saved {options.output}."
        if options.output
        else "The model is not saved, since -o was not given."
    )

    assert test.y is not None
    if options.test:
        drift = Drift(model)
        drift.observe(test.X)
        drift.report(is_strict=False)
    outputs = scores.outputs_of(model, test.X)
    report = scores.score(model, test.y, outputs, baselines(model, train, test, options.seed))
    facts = {
        "task": problem.task,
        "train_rows": n_rows,
        "test_rows": len(test.y),
        "epochs": model.n_iter_,
        "seconds": seconds,
    }
    leaks = columns_that_give_away(model, train, test) if problem.source else []
    if problem.source:
        facts |= {"rows_without_target": problem.n_unlabelled, "leaking_columns": leaks}
    cautions = [
        f"Column {name!r} alone gives the target away. If it is not known in advance, --drop it."
        for name in leaks
    ]
    for caution in cautions:
        tell(f"Warning: {caution}")
    text = (
        f"{model.summary()}\n\n"
        f"{problem.task.capitalize()}: {model.n_iter_} epochs in {seconds:.1f} s. "
        f"On {len(test.y):,} held-out rows:\n{report.text}"
    )
    show(Report(text, facts | report.fields), options.as_json)
    if options.report:
        from brisknet.cli.report import write_report

        write_report(options.report, options.data, model, test, facts | report.fields, cautions)
        tell(f"Wrote {options.report}.")
