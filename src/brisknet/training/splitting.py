"""Choosing the rows that early stopping holds out."""

import math

import numpy as np
from sklearn.model_selection import GroupShuffleSplit, train_test_split


def hold_out(
    n_rows: int,
    fraction: float,
    random: np.random.RandomState,
    classes: np.ndarray | None,
    groups: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation rows. Groups stay whole, and every class stays in training."""
    if fraction == 0:
        raise ValueError("early_stopping needs a validation_fraction above 0, or X_val and y_val.")
    rows = np.arange(n_rows)
    if groups is not None:
        groups = np.unique(groups, return_inverse=True)[1]
        if groups.max() == 0:
            raise ValueError("early_stopping needs at least two different groups.")
        splitter = GroupShuffleSplit(1, test_size=fraction, random_state=random)
        train, held = next(splitter.split(rows, groups=groups))
    elif classes is None:
        train, held = train_test_split(rows, test_size=fraction, random_state=random)
    else:
        train, held = _stratified(classes, fraction, random)
    if classes is not None:
        units = rows if groups is None else groups
        lacking = held[~np.isin(classes[held], classes[train])]
        one_of_each = lacking[np.unique(classes[lacking], return_index=True)[1]]
        goes_back = np.isin(units[held], units[one_of_each])
        train, held = np.concatenate([train, held[goes_back]]), held[~goes_back]
    return train, held


def _stratified(
    classes: np.ndarray, fraction: float, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    counts = np.bincount(classes)
    shared, alone = np.flatnonzero(counts[classes] > 1), np.flatnonzero(counts[classes] == 1)
    if not len(shared):
        return alone, shared
    n_held, n_classes = math.ceil(fraction * len(shared)), (counts > 1).sum()
    has_room = n_classes <= n_held <= len(shared) - n_classes
    train, held = train_test_split(
        shared,
        test_size=fraction,
        random_state=random,
        stratify=classes[shared] if has_room else None,
    )
    return np.concatenate([train, alone]), held
