"""`brisknet evaluate`."""

from pathlib import Path
from typing import Any

import numpy as np

from brisknet.cli import scores
from brisknet.cli.data import chunks_for, is_table, source_of
from brisknet.cli.drift import Drift
from brisknet.cli.output import Report, tell
from brisknet.io.spelling import Spelling


def evaluate(model: Any, path: Path, spelling: Spelling, target: str | None) -> Report:
    target = target or source_of(model).target
    if is_table(path) and not target:
        raise ValueError("The model does not know its target's name. Pass --target.")
    drift, truths, outputs, n_unlabelled = Drift(model), list[Any](), [], 0
    for data in chunks_for(model, path, spelling, target):
        if data.y is None:
            raise ValueError(f"{path} has no labels to evaluate against.")
        labelled = data.with_targets()
        n_unlabelled += len(data.X) - len(labelled.X)
        if len(labelled.X):
            drift.observe(labelled.X)
            truths.append(labelled.y)
            outputs.append(scores.outputs_of(model, labelled.X))
    if not truths:
        raise ValueError(f"No row of {path} has a target.")
    if n_unlabelled:
        tell(f"{n_unlabelled:,} row(s) without a target are left out.")
    drift.report(is_strict=False)
    y = np.concatenate(truths)
    report = scores.score(model, y, np.concatenate(outputs))
    return Report(f"On {len(y):,} rows:\n{report.text}", {"rows": len(y), **report.fields})
