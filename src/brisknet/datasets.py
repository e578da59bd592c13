"""Data to learn on."""

import os
from pathlib import Path

import numpy as np

from brisknet.checks import COUNT, NONE, sequence_of
from brisknet.io.idx import read_idx_folder

__all__ = ["load_fashion_mnist", "load_images", "load_mnist", "make_rings"]

type Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
N_TRAINING_IMAGES = 60_000


def make_rings() -> tuple[np.ndarray, np.ndarray]:
    """X, y: 100 points in the unit disc (class 0), and 100 in a ring around it (class 1)."""
    random = np.random.RandomState(42)
    radii = np.concatenate([random.uniform(0, 1, 100), random.uniform(1.5, 3, 100)])
    angles = random.uniform(0, 2 * np.pi, 200)
    return np.column_stack([radii * np.sin(angles), radii * np.cos(angles)]), np.repeat([0, 1], 100)


def load_images(
    folder: str | os.PathLike[str], size: int | tuple[int, int] | None = None
) -> tuple[np.ndarray, np.ndarray | None, list[Path]]:
    """X, y, paths of the PNG and JPEG files in a folder.

    y holds the names of the sub-folders, or is None if there are none. X is uint8, of shape
    (n, height, width, 3), or (n, height, width) if all are grey. Pictures are turned upright, put
    on white if transparent, and stretched to `size`: a side, or (height, width). By default that
    is their usual size, shrunk to at most 96 x 96 pixels' worth. Dim 16-bit pictures make X
    float32, on the same scale.
    """
    from brisknet.io.images import read_images

    (NONE | COUNT | sequence_of(COUNT)).check("size", size)
    if size is None:
        return read_images(Path(folder).expanduser(), None)
    if np.shape(size) not in ((), (2,)):
        raise ValueError(f"size must be a side, or (height, width); got {size}.")
    height, width = np.broadcast_to(size, 2).tolist()
    return read_images(Path(folder).expanduser(), (height, width))


def load_mnist(path: str | os.PathLike[str] | None = None) -> Split:
    """X_train, y_train, X_test, y_test of LeCun, Cortes and Burges's digits, as uint8 images.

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
