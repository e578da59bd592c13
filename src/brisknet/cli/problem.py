"""From the options of `brisknet train` to a task, its training rows and its test rows."""

import datetime
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from brisknet.cli.data import Data, holds_images, is_table, read_arrays
from brisknet.cli.output import tell
from brisknet.cli.scores import as_labels, as_targets
from brisknet.io.spelling import Spelling
from brisknet.io.tables import TableFile, TableSource
from brisknet.tables.kinds import KINDS
from brisknet.tables.values import are_whole, as_keys, key_of, require_columns
from brisknet.training.splitting import hold_out

TEST_FRACTION = 0.2
MOST_NUMBERED_CLASSES = 20
ROWS_PER_NUMBERED_CLASS = 20
LEAST_DISTINCT_ROWS, MOST_COPIES = 100, 10


@dataclass(frozen=True)
class TrainOptions:
    data: Path
    spelling: Spelling
    as_json: bool
    seed: int
    output: Path | None = None
    report: Path | None = None
    test: Path | None = None
    target: str | None = None
    drop: Sequence[str] = ()
    types: Sequence[str] = ()
    group: str | None = None
    split_by: str | None = None
    layers: str | None = None
    epochs: int | None = None
    task: str | None = None
    class_weight: str | None = None
    scoring: str | None = None
    image_size: int | None = None
    augment: Sequence[str] = ()
    grid_rank: int | None = None
    channels_first: bool = False
    checkpoint: Path | None = None

    def refuse(self, names: Sequence[str], reason: str) -> None:
        for name in names:
            if getattr(self, name) not in (None, False, ()):
                raise ValueError(f"--{name.replace('_', '-').replace('types', 'type')} {reason}.")


@dataclass
class Problem:
    """`train.extra` has the column "group" or "order", if the options ask for them."""

    task: str
    train: Data
    test: Data | None = None
    source: TableSource | None = None
    column_types: dict[str, str] = field(default_factory=dict)
    n_unlabelled: int = 0

    @property
    def groups(self) -> Any:
        return None if self.train.extra is None else self.train.extra.get("group")


def infer_task(y: np.ndarray) -> str:
    """Whole numbers are classes if a few recur, or they count off large groups from 0 or 1."""
    if y.dtype.kind not in "iuf":
        return "classification"
    values, counts = np.unique(y, return_counts=True)
    if y.ndim > 1 or (values != np.round(values)).any():
        return "regression"
    are_few = len(values) <= min(MOST_NUMBERED_CLASSES, max(len(y) // 3, 2))
    count_off = (
        values[0] in (0, 1)
        and (np.diff(values) == 1).all()
        and counts.min() >= ROWS_PER_NUMBERED_CLASS
    )
    return "classification" if are_few or count_off else "regression"


def _array_problem(options: TrainOptions) -> Problem:
    options.refuse(("target", "drop", "types", "group", "split_by"), "is for a table in one file")
    if holds_images(options.data):
        from brisknet.io.images import read_images

        options.refuse(["channels_first"], "is for arrays, and not for PNG and JPEG images")
        size = options.image_size
        data, test = Data(*read_images(options.data, (size, size) if size else None)[:2]), None
    else:
        options.refuse(["image_size"], "is for folders of PNG and JPEG images")
        data, test = read_arrays(options.data)
    if data.y is None:
        advice = (
            "Put each class's images in a sub-folder."
            if options.data.is_dir()
            else "Add an array y."
        )
        raise ValueError(f"{options.data} has no labels. {advice}")
    y = as_targets(data.y) if options.task == "regression" else as_labels(data.y)
    return Problem(
        options.task or infer_task(y),
        Data(data.X, y),
        test if test and test.y is not None else None,
    )


def _column_types(settings: Sequence[str], names: list[str]) -> dict[str, str]:
    pairs = [setting.rpartition("=")[::2] for setting in settings]
    for name, kind in pairs:
        if kind not in KINDS:
            raise ValueError(
                f"--type takes COLUMN=KIND, with a kind from {KINDS}; got {name}={kind}."
            )
    return {require_columns([name], names)[0]: kind for name, kind in pairs}


def _table_problem(options: TrainOptions) -> Problem:
    options.refuse(
        ("layers", "image_size", "augment", "grid_rank", "channels_first"),
        "is not for tables, which need no tuning",
    )
    table = TableFile(options.data, options.spelling)
    if not options.target:
        raise ValueError(
            f"Name the column to predict with --target. The columns are {table.names[:40]}."
        )
    (target,) = require_columns([options.target], table.names)
    group, order = (
        each and require_columns([each], table.names)[0]
        for each in (options.group, options.split_by)
    )
    unused = {target, group, *require_columns(options.drop, table.names)}
    features = [name for name in table.names if name not in unused]
    types, stored = _column_types(options.types, table.names), table.stored()
    kinds = types | ({target: "number"} if options.task == "regression" else {})
    frame = table.parse(
        stored[list(dict.fromkeys(filter(None, (*features, target, order))))], kinds, is_strict=True
    )

    is_labelled = frame[target].notna().to_numpy()
    frame, stored = frame[is_labelled], stored[is_labelled]
    if frame.empty or not features:
        raise ValueError(f"{options.data} has no row with a target, or no other column.")
    y = frame[target].infer_objects().to_numpy()
    if frame[target].dtype.kind == "b":
        y = y.astype(bool)
    elif y.dtype.kind == "M" or isinstance(y[0], datetime.datetime):
        y = np.array(list(map(key_of, stored[target])))
    elif y.dtype.kind == "f" and are_whole(y):
        y = y.astype(np.int64)
    extra = {}
    if group:
        codes, keys = as_keys(stored[group])
        extra["group"] = np.unique(keys, return_inverse=True)[1][codes]
    if order:
        if frame[order].dtype.kind not in "iufM" or frame[order].isna().any():
            raise ValueError(f"--split-by needs a number or a date in every row of {order!r}.")
        extra["order"] = frame[order].to_numpy()
    return Problem(
        options.task or infer_task(y),
        Data(frame[features], y, pd.DataFrame(extra, frame.index)),
        source=TableSource(target, table.names, options.spelling, table.parser.habits),
        column_types={name: kind for name, kind in types.items() if name in features},
        n_unlabelled=int((~is_labelled).sum()),
    )


def _later_rows(
    order: np.ndarray, groups: Any, y: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Earlier rows train and the latest fifth tests. `y` is given for classes."""
    values = np.sort(order)
    is_late = order > values[int((1 - TEST_FRACTION) * (len(values) - 1))]
    is_late = is_late if is_late.any() else (order == values[-1]) & (values[0] < values[-1])
    is_early = ~is_late if groups is None else ~np.isin(groups, groups[is_late])
    if not is_early.any():
        raise ValueError(
            "Every group has rows in the latest fifth. Use only one of --group and --split-by."
        )
    if y is not None and (n_new := int((is_late & ~np.isin(y, y[is_early])).sum())):
        tell(f"Warning: {n_new:,} later row(s) are not scored: earlier rows lack their classes.")
        is_late &= np.isin(y, y[is_early])
    return np.flatnonzero(is_early), np.flatnonzero(is_late)


def _copies(features: pd.DataFrame, y: np.ndarray) -> np.ndarray | None:
    """A number that the copies of a row share, unless they are few, or chance explains them."""
    rows = pd.concat([features, pd.Series(y, features.index)], axis=1, ignore_index=True)
    codes, distinct = pd.factorize(pd.util.hash_pandas_object(rows, index=False))
    # A row that keeps coming up is a common case, which new data will have too.
    is_common = np.bincount(codes)[codes] > MOST_COPIES
    codes = np.where(is_common, len(distinct) + np.arange(len(y)), codes)
    n_copies = len(y) - len(np.unique(codes))
    # Groups cost a split its even classes, which a stray copy is not worth.
    if len(distinct) < LEAST_DISTINCT_ROWS or n_copies < len(y) / 100:
        return None
    if math.prod(map(int, features.nunique())) < len(y) ** 2:
        return None
    tell(f"{n_copies:,} row(s) are copies of others, and stay on their side of the split.")
    return codes


def read_labelled(options: TrainOptions) -> Problem:
    """With all the labelled rows as `train`."""
    problem = _table_problem(options) if is_table(options.data) else _array_problem(options)
    data, y = problem.train, problem.train.y
    assert y is not None
    if problem.task == "classification":
        classes = np.unique(y)
        if y.ndim > 1 or len(classes) < 2:
            raise ValueError(
                "Classification needs one label per example, and at least two classes."
            )
        if len(classes) > max(len(y) / 2, MOST_NUMBERED_CLASSES):
            raise ValueError(
                f"{len(classes):,} different targets in {len(y):,} rows are too many for classes."
            )
        if y.dtype.kind == "f" and (classes != np.round(classes)).any():
            problem.train = data._replace(y=y.astype(str))
    return problem


def read_problem(options: TrainOptions) -> Problem:
    """Its `test` is None if the options name a test set, which is read once there is a model."""
    if is_table(options.data):
        options.refuse(["epochs"], "is not for tables, which need no tuning")
    problem = read_labelled(options)
    data, y = problem.train, problem.train.y
    assert y is not None
    strata = np.unique(y, return_inverse=True)[1] if problem.task == "classification" else None
    if options.test:
        options.refuse(["split_by"], "chooses the test rows, so it cannot go with --test")
        problem.test = None
    elif problem.test is None:
        groups = None if problem.groups is None else problem.groups.to_numpy()
        if options.split_by and data.extra is not None:
            rows, held = _later_rows(data.extra["order"].to_numpy(), groups, strata)
        else:
            groups = _copies(data.X, y) if problem.source and groups is None else groups
            rows, held = hold_out(
                len(y), TEST_FRACTION, np.random.RandomState(options.seed), strata, groups
            )
        if not len(held):
            raise ValueError("There are too few examples to hold any out. Give more, or --test.")
        problem.train, problem.test = data.rows(rows), data.rows(held)
    return problem
