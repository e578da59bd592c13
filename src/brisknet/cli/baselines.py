"""What a model has to beat, and the single columns that would beat it too easily."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from brisknet.cli.data import Data
from brisknet.cli.scores import class_numbers, outputs_of
from brisknet.estimators.net import NetClassifier, NetRegressor
from brisknet.tables.encoding import Encoding
from brisknet.tables.features import Levels

LINEAR_ROWS_SEEN = 600_000
MOST_ROWS_FOR_A_TREE = 20_000
GIVES_AWAY = 0.03  # of the constant guess's error


def linear_design(encoding: Encoding, frame: Any) -> Any:
    """Numbers as they are, but for outliers, and one column for each level of a category."""
    positions, parts, first = encoding.positions(frame), [], 0
    for feature in encoding.features:
        if isinstance(feature, Levels):
            parts.append(
                sparse.eye_array(feature.tables[0][0], format="csr")[
                    positions[:, first].astype(int)
                ]
            )
        else:
            parts.append(sparse.csr_array(4 * positions[:, [first]] - 2))
        first += len(feature.tables)
    return sparse.hstack(parts, "csr")


def baselines(model: Any, train: Data, test: Data, seed: int) -> dict[str, np.ndarray]:
    """The outputs of a linear model and of a constant guess, on the test rows."""
    assert train.y is not None
    if encoding := getattr(model, "_encoding", None):
        X, X_test = linear_design(encoding, train.X), linear_design(encoding, test.X)
    else:
        X, X_test = (each.reshape(len(each), -1) for each in (train.X, test.X))
    is_classification = hasattr(model, "classes_")
    linear = (NetClassifier if is_classification else NetRegressor)(
        [], max_iter=min(max(LINEAR_ROWS_SEEN // len(train.y), 2), 300),
        alpha=0.01, random_state=seed,
        learning_rate_init=min(0.05, 5 / X.shape[1]) if encoding is None else 0.05,
    )  # fmt: skip
    outputs = outputs_of(linear.fit(X, train.y), X_test)
    if is_classification:
        constant = np.bincount(class_numbers(model.classes_, train.y)) / len(train.y)
    else:
        constant = train.y.mean(axis=0)
    return {"linear": outputs, "constant": np.broadcast_to(constant, outputs.shape)}


def columns_that_give_away(model: Any, train: Data, test: Data) -> list[str]:
    """Those from which a decision tree predicts the test rows almost perfectly."""
    assert train.y is not None and test.y is not None
    is_classification, found = hasattr(model, "classes_"), []
    y, y_test = (
        class_numbers(model.classes_, each) if is_classification else each
        for each in (train.y, test.y)
    )

    def error(guess: Any) -> float:
        return float(
            np.mean(guess != y_test) if is_classification else np.mean((guess - y_test) ** 2)
        )

    constant_error = error(np.bincount(y).argmax() if is_classification else y.mean())
    # One row may fall on the wrong side of a threshold that the tree could only place roughly.
    spare_row = min(1 / len(y_test), constant_error / 8) if is_classification else 0
    bar = GIVES_AWAY * constant_error + spare_row
    some = slice(None, None, 1 + len(y) // MOST_ROWS_FOR_A_TREE)
    for column in model._encoding.used if len(model._encoding.used) > 1 else ():
        x, x_test = (
            np.column_stack(column.features[0].positions(column.read(each.X[column.name])))
            for each in (train, test)
        )
        tree = (DecisionTreeClassifier if is_classification else DecisionTreeRegressor)(
            random_state=0
        )
        if error(tree.fit(x[some], y[some]).predict(x_test)) < bar:
            found.append(column.name)
    return found
