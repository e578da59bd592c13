"""Telling what kind of data a path holds, and reading it for training or for a model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from brisknet.cli.output import tell
from brisknet.estimators.ensemble import Ensemble
from brisknet.estimators.inputs import rows_of
from brisknet.io.idx import find_idx_files, read_idx_folder, read_idx_test_set
from brisknet.io.npz import read_npz
from brisknet.io.spelling import Spelling
from brisknet.io.tables import TableFile, TableSource
from brisknet.tables.values import as_keys, find_columns, key_of, require_columns

IMAGES_AT_ONCE = 2048


class Data(NamedTuple):
    """`extra` holds columns that are not features: files' names, or cells as they were stored."""

    X: Any
    y: np.ndarray | None
    extra: pd.DataFrame | None = None

    def rows(self, rows: np.ndarray) -> Data:
        return Data(*(rows_of(part, rows) for part in self))

    def with_targets(self) -> Data:
        """The rows none of whose targets is missing."""
        assert self.y is not None
        is_labelled = ~pd.isna(self.y).reshape(len(self.y), -1).any(axis=1)
        return self if is_labelled.all() else self.rows(np.flatnonzero(is_labelled))


def is_table(path: Path) -> bool:
    return not path.is_dir() and path.suffix.lower() != ".npz"


def holds_images(path: Path) -> bool:
    return path.is_dir() and not find_idx_files(path)


def read_arrays(path: Path) -> tuple[Data, Data | None]:
    """The data of an archive or of IDX files, and any test set that comes with it."""
    train, test = read_idx_folder(path) if path.is_dir() else read_npz(path)
    return Data(*train), None if test is None else Data(*test)


def _image_chunks(folder: Path, shape: tuple[int, ...], channels_first: bool) -> Iterator[Data]:
    from brisknet.io.images import find_images, load_pixels

    height, width, channels = (*shape, 1, 1)[:3]
    if len(shape) not in (2, 3) or channels not in (1, 3):
        raise ValueError(f"The model takes examples of shape {shape}, which are not pictures.")
    paths, labels = find_images(folder, with_loose=True)
    for start in range(0, len(paths), IMAGES_AT_ONCE):
        rows = slice(start, start + IMAGES_AT_ONCE)
        X = load_pixels(paths[rows], (height, width), channels).reshape(-1, *shape)
        files = pd.DataFrame(
            {"file": [path.relative_to(folder).as_posix() for path in paths[rows]]}
        )
        yield Data(
            np.moveaxis(X, -1, 1) if channels_first else X,
            None if labels is None else np.array(labels[rows], object),
            files,
        )


def source_of(model: Any) -> TableSource:
    """For a model trained in Python, as much as it knows of its table."""
    if isinstance(model, Ensemble):
        names = [column.name for column in model._encoding.columns]
    else:
        names = list(getattr(model, "feature_names_in_", map(str, range(model.n_features_in_))))
    return getattr(
        model,
        "_table_source",
        TableSource(getattr(model, "_target_name", None), names, Spelling(), {}),
    )


def _open_like(path: Path, spelling: Spelling, source: TableSource) -> TableFile:
    """Training's marks for missing values still hold, and its notations settle any doubt."""
    spelling = replace(
        spelling,
        na=spelling.na or source.spelling.na,
        date_format=spelling.date_format or source.spelling.date_format,
    )
    table = TableFile(path, spelling, source.habits)
    if not table.has_header:
        without_target = [name for name in source.names if name != source.target]
        fitting = [
            names for names in (source.names, without_target) if len(names) == len(table.names)
        ]
        if not fitting:
            raise ValueError(
                f"{path} has no header, and {len(table.names)} columns where training "
                f"had {len(source.names)}."
            )
        if fitting[0] != table.names:
            tell(f"{path} has no header, so its columns are taken in the training table's order.")
        table.names = fitting[0]
    return table


def _targets(model: Any, table: TableFile, stored: pd.DataFrame) -> np.ndarray:
    def read(kind: str, is_strict: bool) -> pd.Series:
        return table.parse(stored, dict.fromkeys(stored, kind), is_strict).iloc[:, 0]

    if not hasattr(model, "classes_"):
        return np.asarray(read("number", is_strict=True).to_numpy(float, na_value=np.nan))
    # Labels are read as text, so that one which training lacked cannot pass for missing.
    labels = read("category", is_strict=True).astype(object)
    (codes, keys), known = as_keys(labels), {"", *map(key_of, model.classes_)}
    is_new = np.array([key not in known for key in keys])[codes]
    if is_new.any():  # training may have read them as numbers, such as +1 or 10%
        numbers = read("number", is_strict=False)
        labels = labels.mask(is_new & numbers.notna(), numbers)
    return np.asarray(labels.to_numpy())


def _table_chunks(
    model: Any, path: Path, spelling: Spelling, target: str | None, keep: Sequence[str]
) -> Iterator[Data]:
    source = source_of(model)
    table = _open_like(path, spelling, source)
    if isinstance(model, Ensemble):
        # A column that the model reads from text is handed over as text.
        kinds = {
            each.name: "category" if each.notation else each.kind for each in model._encoding.used
        }
    else:
        has_names = hasattr(model, "feature_names_in_")
        taken = set(find_columns((*keep, target or ""), table.names).values())
        others = [name for name in table.names if name not in taken]
        kinds = dict.fromkeys(source.names if has_names else others, "number")
    features, kept = require_columns(kinds, table.names), require_columns(keep, table.names)
    targets = require_columns([target] if target else [], table.names)
    wanted = dict(zip(features, kinds.values(), strict=True))
    for chunk in table.chunks():
        parsed = table.parse(chunk[list(wanted)], wanted, is_strict=not isinstance(model, Ensemble))
        X = parsed[features].set_axis(list(kinds), axis=1)
        if not hasattr(model, "feature_names_in_"):
            X = (
                X.reindex(columns=source.names)
                if isinstance(model, Ensemble)
                else X.to_numpy(float)
            )
        yield Data(X, _targets(model, table, chunk[targets]) if targets else None, chunk[kept])


def chunks_for(
    model: Any, path: Path, spelling: Spelling, target: str | None = None, keep: Sequence[str] = ()
) -> Iterator[Data]:
    """A path's test set, or else all of it, read as the model's training data was."""
    if is_table(path):
        return _table_chunks(model, path, spelling, target, keep)
    if keep:
        raise ValueError("--keep is for tables.")
    if holds_images(path):
        return _image_chunks(
            path, model.network_.input_shape, bool(getattr(model, "channels_first", False))
        )
    if path.is_dir():
        return iter([Data(*read_idx_test_set(path))])
    data, test = read_arrays(path)
    return iter([test or data])
