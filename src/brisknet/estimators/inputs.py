"""Checking the arrays that `fit` is given."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from brisknet.backends.contract import Rows

# Batches of a column-major table cost a cache miss per value; up to here a copy is the better deal.
MOST_BYTES_REORDERED = 2**28
ALL_ZERO = "Sample weights must contain at least one non-zero number among the training rows."


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` or `partial_fit`, as given."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None
    X_val: Any = None
    y_val: Any = None
    callback: Callable[[Any], object] | None = None
    is_partial: bool = False
    classes: Any = None


@dataclass(frozen=True)
class Data:
    """Checked arrays. `weights` are the sample weights times any class weights."""

    X: Any
    y: np.ndarray
    sample_weights: np.ndarray | None = None
    weights: np.ndarray | None = None

    def __getitem__(self, rows: np.ndarray) -> "Data":
        parts: tuple[Any, ...] = (self.X, self.y, self.sample_weights, self.weights)
        return Data(*(rows_of(part, rows) for part in parts))


def for_training(X: Any) -> Any:
    """The checked matrix, laid out for taking shuffled rows."""
    X = Rows(X).values
    if sparse.issparse(X) or X.strides[1] == X.itemsize or X.nbytes > MOST_BYTES_REORDERED:
        return X
    return np.ascontiguousarray(X)


def require_rows(name: str, values: np.ndarray, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {n_rows} rows, but {name} has {len(values)}."
        )


def require_finite(name: str, X: Any) -> None:
    """scikit-learn's check can be switched off, and would then let NaN into the weights."""
    values = X.data if sparse.issparse(X) else X
    if values.size and not (np.isfinite(values.min()) and np.isfinite(values.max())):
        raise ValueError(f"Input {name} contains NaN or infinity.")


def require_target(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def checked_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights: np.ndarray = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},); got {weights.shape}.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight cannot be negative; got {weights.min():g}.")
    return weights


def checked_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    if groups is None:
        return None
    checked: np.ndarray = check_array(groups, ensure_2d=False, dtype=None, input_name="groups")
    if checked.ndim != 1:
        raise ValueError(f"groups must have one value per row; got shape {checked.shape}.")
    require_rows("groups", checked, n_rows)
    return checked


def rows_of(values: Any, rows: np.ndarray | slice) -> Any:
    """By position, from an array or a frame, or None from None."""
    return None if values is None else getattr(values, "iloc", values)[rows]


def rows_as_given(given: Any, checked: Any, rows: np.ndarray) -> Any:
    """Some rows in the user's own form, for a scorer: a frame stays a frame."""
    can_be_indexed = hasattr(given, "shape") and not sparse.issparse(given)
    return rows_of(given if can_be_indexed else checked, rows)


def asks_to_stop(callback: Callable[[Any], object] | None, estimator: Any) -> bool:
    """Only True counts, so that a callback may return a score without stopping anything."""
    answer = callback(estimator) if callback else None
    return answer is True or answer is np.True_


def last_step(model: Any) -> Any:
    """A pipeline's final estimator, or the model itself."""
    return model.steps[-1][1] if hasattr(model, "steps") else model
