"""Choosing the rows to hold out."""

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
            raise ValueError("Holding out groups needs at least two different ones.")
        splitter = GroupShuffleSplit(1, test_size=fraction, random_state=random)
        train, held = next(splitter.split(rows, groups=groups))
    elif classes is None:
        train, held = train_test_split(rows, test_size=fraction, random_state=random)
    else:
        train, held = _stratified(classes, fraction, random)
    return _keeping_every_class(train, held, classes, rows if groups is None else groups)


def _keeping_every_class(
    train: np.ndarray, held: np.ndarray, classes: np.ndarray | None, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move a row, or its whole group, back for each class that training lacks."""
    if classes is None:
        return train, held
    lacking = held[~np.isin(classes[held], classes[train])]
    one_of_each = lacking[np.unique(classes[lacking], return_index=True)[1]]
    goes_back = np.isin(units[held], units[one_of_each])
    return np.concatenate([train, held[goes_back]]), held[~goes_back]


def folds(
    n_rows: int,
    count: int,
    random: np.random.RandomState,
    classes: np.ndarray | None,
    groups: np.ndarray | None,
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Up to `count` splits like those of `hold_out`, which hold out different rows.

    Rows, or groups from the largest down, are dealt out class by class. If no row can be spared,
    there is one split that holds out nothing.
    """
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(units)
    if groups is not None and len(sizes) < 2:
        raise ValueError("Folds need at least two different groups.")
    class_of, fold_of = np.zeros((2, len(sizes)), int)
    class_of[units] = 0 if classes is None else classes
    fold_of[np.lexsort((random.permutation(len(sizes)), -sizes, class_of))] = (
        np.arange(len(sizes)) % count
    )
    is_held = (fold_of[units] == fold for fold in range(min(count, len(sizes))))
    splits = [
        _keeping_every_class(np.flatnonzero(~each), np.flatnonzero(each), classes, units)
        for each in is_held
    ]
    usable = [(train, held) for train, held in splits if len(train) and len(held)]
    return usable or [(np.arange(n_rows), np.arange(0))]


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
