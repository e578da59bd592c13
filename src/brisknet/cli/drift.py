"""Noticing that a column has far more gaps than it had in training."""

from collections import Counter
from typing import Any

import pandas as pd

from brisknet.cli.output import tell

GAPS = {
    "category": "missing or unseen",
    "number": "missing or unreadable",
    "date": "missing or unreadable",
}


class Drift:
    def __init__(self, model: Any) -> None:
        self._encoding = getattr(model, "_encoding", None)
        self._gaps: Counter[str] = Counter()
        self._n_rows = 0

    def observe(self, X: Any) -> None:
        if self._encoding and isinstance(X, pd.DataFrame):
            self._n_rows += len(X)
            for column, values in self._encoding.pair_with(X):
                self._gaps[column.name] += column.count_gaps(values)

    def report(self, is_strict: bool) -> None:
        findings = []
        for column in self._encoding.used if self._encoding and self._n_rows else ():
            share, usual = self._gaps[column.name] / self._n_rows, column.usual_gaps
            if column.are_unusual(self._gaps[column.name], self._n_rows):
                findings.append(
                    f"Column {column.name!r} is {share:.0%} {GAPS[column.kind]}, "
                    f"against {usual:.0%} in training."
                )
        if findings and is_strict:
            raise ValueError(" ".join(findings))
        for finding in findings:
            tell(f"Warning: {finding}")
