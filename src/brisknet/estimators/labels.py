"""A classifier's labels, and the targets that stand for them."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.multiclass import type_of_target

from brisknet.backends.rows import Labels, Rows
from brisknet.estimators.inputs import require_target

BLOCK_ROWS = 2**16


def checked_labels(y: Any) -> np.ndarray:
    """A vector of labels, or a matrix of zeros and ones for multilabel data."""
    require_target(y)
    dtype = getattr(y, "dtype", None)  # of an array, or a series that wraps one
    if (
        isinstance(dtype, np.dtype)
        and dtype.kind in "biuU"
        and y.ndim == 1
        and not sparse.issparse(y)
    ):
        return np.asarray(y)
    if hasattr(y, "isna"):  # pandas, whose nullable types scikit-learn fails on or makes floats
        if np.any(y.isna()):
            raise ValueError("Input y contains NaN, or other missing labels.")
        y = y.to_numpy() if y.ndim == 1 else y
    if type(y) is np.ndarray and y.dtype == object and y.ndim == 1 and {*map(type, y)} == {str}:
        return y
    labels = check_array(y, accept_sparse="csr", ensure_2d=False, dtype=None, input_name="y")
    labels = labels.toarray() if sparse.issparse(labels) else labels
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype == object:
        labels = _of_one_type(labels)
    kind = type_of_target(labels, input_name="y")
    if kind == "multilabel-indicator" and np.isin(labels, (-1, 0, 1)).all():
        return np.asarray(labels > 0)
    if kind not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. A classifier needs one label per row, or a column of "
            "zeros and ones per label. For continuous targets, use a regressor."
        )
    return np.asarray(labels)


def _of_one_type(labels: np.ndarray) -> np.ndarray:
    is_text = {isinstance(label, str) for label in labels.flat}
    if len(is_text) > 1:
        raise ValueError("y mixes text with other labels, or has missing ones.")
    return labels


@dataclass(frozen=True)
class LabelCoding:
    """Up to two classes share one logistic output. Multilabel data has one for each column."""

    classes: np.ndarray
    is_multilabel: bool = False

    @classmethod
    def of(cls, labels: np.ndarray, classes: Any = None) -> LabelCoding:
        if labels.ndim == 2:
            return cls(np.arange(labels.shape[1]), is_multilabel=True)
        found = labels if classes is None else checked_labels(classes)
        if found.dtype == object:  # text is slow to sort, so only distinct labels are
            return cls(np.array(sorted(set(found)), object))
        starts = range(0, len(found) or 1, BLOCK_ROWS)
        parts = [np.unique(found[start : start + BLOCK_ROWS]) for start in starts]
        return cls(np.unique(np.concatenate(parts)) if parts[1:] else parts[0])

    @property
    def is_softmax(self) -> bool:
        return len(self.classes) > 2 and not self.is_multilabel

    @property
    def n_outputs(self) -> int:
        return len(self.classes) if self.is_softmax or self.is_multilabel else 1

    def numbers(self, labels: np.ndarray) -> np.ndarray:
        """Each label's position among the classes."""
        if len(labels) > BLOCK_ROWS:
            numbers: np.ndarray = np.empty(len(labels), np.int32)
            for start in range(0, len(labels), BLOCK_ROWS):
                numbers[start : start + BLOCK_ROWS] = self.numbers(
                    labels[start : start + BLOCK_ROWS]
                )
            return numbers
        is_comparable = labels.ndim == 1 and _is_text(labels) == _is_text(self.classes)
        if is_comparable:
            numbers = self._likely_numbers(labels)
            if not np.count_nonzero(self.classes.take(numbers, mode="clip") != labels):
                return np.asarray(numbers)
        found = np.unique(labels) if labels.ndim == 1 else f"{labels.shape[1]} label columns"
        raise ValueError(
            f"`y` has classes not in `self.classes_`, which are {self.classes}; y has {found}."
        )

    def _likely_numbers(self, labels: np.ndarray) -> np.ndarray:
        if labels.dtype != object or len(labels) < len(self.classes):
            return np.asarray(self.classes.searchsorted(labels))
        places = {label: number for number, label in enumerate(self.classes)}
        return np.fromiter(map(places.get, labels, itertools.repeat(0)), np.intp, len(labels))

    def encode(self, labels: np.ndarray) -> Rows | Labels:
        if self.is_multilabel:
            if labels.shape[1:] != (self.n_outputs,):
                raise ValueError(
                    f"The model has {self.n_outputs} label columns, but y has shape {labels.shape}."
                )
            return Rows(labels)
        numbers = self.numbers(labels)
        if self.is_softmax:
            return Labels(numbers, self.n_outputs)
        return Rows(numbers.astype(np.uint8)[:, None])

    def decode(self, logits: np.ndarray) -> np.ndarray:
        if self.is_multilabel:
            return (logits > 0).astype(int)
        if self.is_softmax:
            return np.asarray(self.classes[logits.argmax(axis=1)])
        return np.asarray(self.classes[(logits[:, 0] > 0) * (len(self.classes) - 1)])

    def class_weights(
        self, setting: Any, labels: np.ndarray, weights: np.ndarray | None
    ) -> np.ndarray:
        """One weight per class. "balanced" counts the rows of `labels` by their `weights`."""
        if isinstance(setting, dict):
            known = self.classes.tolist()
            unknown = [label for label in setting if label not in known]
            # A fold may lack a class that the weights name; then every class that it has is named.
            if unknown and not all(label in setting for label in known):
                raise ValueError(f"class_weight names {unknown}, but the classes are {known}.")
            return np.array([setting.get(label, 1.0) for label in known], float)
        numbers = self.numbers(labels)
        is_counted = np.ones(len(numbers), bool) if weights is None else weights > 0
        present, per_class = np.unique(numbers[is_counted]), np.ones(len(self.classes))
        per_class[present] = compute_class_weight(
            "balanced", classes=present, y=numbers[is_counted],
            sample_weight=None if weights is None else weights[is_counted],
        )  # fmt: skip
        return per_class

    def multilabel_weights(self, setting: Any, labels: np.ndarray) -> np.ndarray:
        """Each row's weight is the product of the weights of its zeros and ones."""
        if isinstance(setting, dict):
            setting = [setting] * self.n_outputs
        return np.asarray(compute_sample_weight(setting, labels.astype(int)))


def _is_text(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "US" or (labels.dtype == object and isinstance(labels.flat[0], str))
