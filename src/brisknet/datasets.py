"""Data to learn on."""

import os
from pathlib import Path

import numpy as np

from brisknet.io.idx import read_idx_folder

__all__ = ["load_fashion_mnist", "load_mnist", "make_rings"]

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
N_TRAINING_IMAGES = 60_000


def make_rings() -> tuple[np.ndarray, np.ndarray]:
    """X, y: 100 points in the unit disc (class 0), and 100 in a ring around it (class 1)."""
    random = np.random.RandomState(42)
    radii = np.concatenate([random.uniform(0, 1, 100), random.uniform(1.5, 3, 100)])
    angles = random.uniform(0, 2 * np.pi, 200)
    return np.column_stack([radii * np.sin(angles), radii * np.cos(angles)]), np.repeat([0, 1], 100)


def load_mnist(path: str | os.PathLike[str] | None = None) -> Split:
    """X_train, y_train, X_test, y_test of LeCun, Cortes and Burges's digits; X is uint8 (n, 28, 28).

    `path` is a folder with the four IDX files. Without it, scikit-learn fetches the data from
    OpenML and keeps it in its own cache.
    """
    return _load(path, "mnist_784")


def load_fashion_mnist(path: str | os.PathLike[str] | None = None) -> Split:
    """Zalando Research's pictures of clothes, as `load_mnist` gives the digits."""
    return _load(path, "Fashion-MNIST")


def _load(path: str | os.PathLike[str] | None, openml_name: str) -> Split:
    if path is not None:
        train, test = read_idx_folder(Path(path).expanduser())
        if test is None:
            raise ValueError(f"{path} has one pair of IDX files; both train and t10k are needed.")
        return (*train, *test)
    from sklearn import datasets

    X, y = datasets.fetch_openml(openml_name, version=1, return_X_y=True, as_frame=False)
    X, y, n = X.astype(np.uint8).reshape(-1, 28, 28), y.astype(np.int64), N_TRAINING_IMAGES
    return X[:n], y[:n], X[n:], y[n:]
