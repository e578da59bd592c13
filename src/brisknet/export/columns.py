"""A table's encoding as ONNX nodes: one input of shape (rows, 1) for each column that is used."""

import numpy as np

from brisknet.export.graph import Graph, Value
from brisknet.tables.encoding import Encoding
from brisknet.tables.features import Curve, Levels
from brisknet.tables.values import TRUTH


def _of_curve(graph: Graph, curve: Curve, x: Value) -> list[Value]:
    is_missing = graph.add("IsNaN", x - x)
    if curve.period:
        x = x - graph.floor(x / curve.period) * curve.period
    x = graph.where(is_missing, curve.usual, x)
    # A position is the number of spans passed, and a fraction of the one that x is in.
    passed = (
        graph.add("Clip", (x - knots[:-1]) / np.diff(knots), 0.0, 1.0) for knots in curve.knots
    )
    positions = [each.along("ReduceSum", 1).reshape(1) for each in passed]
    return positions + [is_missing.astype(np.float64)] * curve.marks_missing


def _of_levels(graph: Graph, levels: Levels, x: Value) -> list[Value]:
    rows = {key: row for row, key in enumerate(levels.keys, start=1)}
    rows |= {
        spelling: rows[key]
        for key in TRUTH.keys() & rows
        for spelling in (key.title(), key.upper())
    }
    rows.setdefault("", 0)
    found = graph.add(
        "LabelEncoder", x, dtype=np.int64, domain="ai.onnx.ml",
        keys_strings=list(rows), values_int64s=list(rows.values()), default_int64=0,
    )  # fmt: skip
    return [found.astype(np.float64)]


def positions(graph: Graph, encoding: Encoding) -> Value:
    found = []
    for column in encoding.used:
        x = graph.input(column.name, object if column.kind == "category" else np.float64, (1,))
        for feature in column.features:
            found += (
                _of_curve(graph, feature, x)
                if isinstance(feature, Curve)
                else _of_levels(graph, feature, x)
            )
    return graph.add("Concat", *found, axis=1)
