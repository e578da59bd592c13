"""`brisknet train`."""

import contextlib
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from brisknet.cli.data import Data, read_data, read_test_data
from brisknet.cli.output import Report, check_destination, show, tell
from brisknet.cli.scores import score_classifier, score_regressor
from brisknet.cli.shorthand import parse_layers, uses_a_grid
from brisknet.estimators.grids import find_axes
from brisknet.estimators.net import NetClassifier, NetRegressor
from brisknet.layers.window import format_shape
from brisknet.training.splitting import hold_out

TEST_FRACTION = 0.2
MOST_NUMBERED_CLASSES = 20
ROWS_PER_NUMBERED_CLASS = 20


@dataclass(frozen=True)
class TrainOptions:
    data: Path
    output: Path | None
    test: Path | None
    layers: str | None
    epochs: int | None
    seed: int
    task: str | None
    class_weight: str | None
    image_size: int | None
    augment: tuple[str, ...]
    grid_rank: int | None
    channels_first: bool
    as_json: bool


def _infer_task(y: np.ndarray) -> str:
    """Whole numbers are classes if they are few, or count off large groups from 0 or 1."""
    if y.dtype.kind not in "iuf":
        return "classification"
    values = np.unique(y)
    if y.ndim > 1 or (values != np.round(values)).any():
        return "regression"
    is_count_off = values[0] in (0, 1) and (np.diff(values) == 1).all()
    is_well_filled = np.unique(y, return_counts=True)[1].min() >= ROWS_PER_NUMBERED_CLASS
    return (
        "classification"
        if len(values) <= MOST_NUMBERED_CLASSES or (is_count_off and is_well_filled)
        else "regression"
    )


def _labelled(data: Data, path: Path) -> tuple[np.ndarray, np.ndarray]:
    if data.y is None:
        advice = "Put each class's images in a sub-folder." if data.paths else "Add an array y."
        raise ValueError(f"{path} has no labels. {advice}")
    is_one_hot = (
        data.y.ndim == 2 and np.isin(data.y, (0, 1)).all() and (data.y.sum(axis=1) == 1).all()
    )
    return data.X, data.y.argmax(axis=1) if is_one_hot else data.y


def _estimator(
    options: TrainOptions, task: str, example_shape: tuple[int, ...], is_pictures: bool
) -> Any:
    grid_rank = options.grid_rank or (2 if is_pictures else None)
    layers = None
    if options.layers is not None:
        if uses_a_grid(options.layers):
            grid_rank = find_axes(example_shape, None, grid_rank, options.channels_first).rank or 1
        layers = parse_layers(options.layers, grid_rank or 0)
    settings: dict[str, Any] = {
        "max_iter": options.epochs or "auto",
        "augment": [each for each in options.augment if each != "none"]
        if options.augment
        else "auto",
        "grid_rank": grid_rank if layers is None or options.augment or options.grid_rank else None,
        "channels_first": options.channels_first,
        "random_state": options.seed,
        "verbose": True,
    }
    if task == "classification":
        return NetClassifier(layers, class_weight=options.class_weight, **settings)
    if options.class_weight:
        raise ValueError(
            "--class-weight is for classification, and this is regression. See --task."
        )
    return NetRegressor(layers, **settings)


def run_train(options: TrainOptions) -> None:
    check_destination(options.output, [options.data, options.test])
    data, test = read_data(options.data, (options.image_size,) * 2 if options.image_size else None)
    if options.image_size and not data.paths:
        raise ValueError("--image-size is for folders of PNG and JPEG images.")
    X, y = _labelled(data, options.data)
    task = options.task or _infer_task(y)
    if task == "classification" and (y.ndim > 1 or len(np.unique(y)) < 2):
        raise ValueError("Classification needs one label per example, and at least two classes.")
    if options.test:
        test = read_test_data(options.test, X.shape[1:])
    if test and (options.test or test.y is not None):
        X_test, y_test = _labelled(test, options.test or options.data)
    else:
        strata = np.unique(y, return_inverse=True)[1] if task == "classification" else None
        rows, held = hold_out(
            len(y), TEST_FRACTION, np.random.RandomState(options.seed), strata, None
        )
        X, y, X_test, y_test = X[rows], y[rows], X[held], y[held]
    if not len(y_test):
        raise ValueError("There are too few examples to hold any out. Give more, or --test.")
    if X_test.shape[1:] != X.shape[1:]:
        raise ValueError(
            f"The test examples have shape {X_test.shape[1:]}, but the others {X.shape[1:]}."
        )
    if task == "classification" and (unknown := set(y_test.tolist()) - set(y.tolist())):
        raise ValueError(
            f"The test labels {sorted(unknown)[:10]} are not among the training labels."
        )

    model = _estimator(options, task, X.shape[1:], is_pictures=options.data.is_dir() and X.ndim > 2)
    tell(f"{task.capitalize()} on {len(y):,} examples of {format_shape(X.shape[1:])}.")
    start = time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr):
        model.fit(X, y)
    seconds = time.perf_counter() - start
    if options.output:
        model.set_params(verbose=False).save(options.output)
    tell(
        f"Saved {options.output}."
        if options.output
        else "The model is not saved, since -o was not given."
    )

    scores = (score_classifier if task == "classification" else score_regressor)(
        model, X_test, y_test
    )
    text = (
        f"{model.summary()}\n\nTrained for {model.n_iter_} epochs in {seconds:.1f} s. "
        f"On {len(y_test):,} unseen examples:\n{scores.text}"
    )
    facts = {
        "task": task,
        "train_rows": len(y),
        "test_rows": len(y_test),
        "epochs": model.n_iter_,
        "seconds": seconds,
    }
    show(Report(text, facts | scores.fields), options.as_json)
