"""`brisknet predict`."""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import brisknet
from brisknet.cli.data import chunks_for
from brisknet.cli.drift import Drift
from brisknet.cli.output import check_destination
from brisknet.files import replacing
from brisknet.io.spelling import Spelling
from brisknet.io.writing import SUFFIXES, write_table


@dataclass(frozen=True)
class PredictOptions:
    model: Path
    data: Path
    output: Path | None
    proba: bool
    threshold: float | None
    keep: Sequence[str]
    strict: bool
    spelling: Spelling


def _named(stem: str, values: np.ndarray, suffixes: Sequence[Any]) -> dict[str, np.ndarray]:
    if values.ndim == 1:
        return {stem: values}
    return {f"{stem}_{suffix}": column for suffix, column in zip(suffixes, values.T, strict=False)}


def _predictions(model: Any, X: Any, options: PredictOptions) -> dict[str, np.ndarray]:
    if not hasattr(model, "classes_"):
        return _named("prediction", model.predict(X), range(model.n_outputs_))
    probabilities, classes = model.predict_proba(X), model.classes_
    threshold = 0.5 if options.threshold is None else options.threshold
    if model._labels.is_multilabel:
        chosen = (probabilities >= threshold).astype(int)
    elif options.threshold is None:
        chosen = classes[probabilities[:, : len(classes)].argmax(axis=1)]
    else:
        chosen = classes[(probabilities[:, 1] >= threshold).astype(int)]
    return _named("prediction", chosen, classes) | (
        _named("proba", probabilities, classes) if options.proba else {}
    )


def _results(model: Any, options: PredictOptions) -> Iterator[pd.DataFrame]:
    drift = Drift(model)
    for data in chunks_for(
        model, options.data, options.spelling, keep=list(dict.fromkeys(options.keep))
    ):
        drift.observe(data.X)
        columns = _predictions(model, data.X, options)
        kept = pd.DataFrame() if data.extra is None else data.extra.reset_index(drop=True)
        if clashes := [name for name in kept if name in columns]:
            raise ValueError(f"Cannot keep {clashes[0]!r}: the output has a column of that name.")
        yield pd.concat([kept, pd.DataFrame(columns)], axis=1)
    drift.report(options.strict)


def run_predict(options: PredictOptions) -> None:
    check_destination(options.output, [options.model, options.data], SUFFIXES)
    model = brisknet.load(options.model)
    if not hasattr(model, "classes_") and (options.proba or options.threshold is not None):
        raise ValueError(
            "--proba and --threshold are for classifiers, and this model is a regressor."
        )
    if (
        options.threshold is not None
        and len(model.classes_) != 2
        and not model._labels.is_multilabel
    ):
        raise ValueError(
            f"--threshold needs two classes, and this model has {len(model.classes_)}."
        )
    if options.output:
        with replacing(options.output) as file:
            write_table(_results(model, options), file, options.output.suffix)
        return
    # By way of a file, so that an error late in the input leaves no half of an answer in a pipe.
    with tempfile.TemporaryFile() as file:
        write_table(_results(model, options), file, ".csv")
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.buffer.flush()
