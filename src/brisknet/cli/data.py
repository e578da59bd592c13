"""Telling what kind of data a path holds, and reading it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from brisknet.io.idx import find_idx_files, read_idx_folder
from brisknet.io.npz import read_npz


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray | None
    paths: list[Path] | None = None


def read_data(
    path: Path, image_size: tuple[int, int] | None = None, channels: int | None = None
) -> tuple[Data, Data | None]:
    """The data, and any test set that comes with it. The other arguments are for image files."""
    if path.is_dir() and not find_idx_files(path):
        from brisknet.io.images import read_images

        return Data(*read_images(path, image_size, channels)), None
    if not path.is_dir() and path.suffix.lower() != ".npz":
        raise ValueError(
            f"{path} is not an .npz file, a folder of IDX files or a folder of images."
        )
    train, test = read_idx_folder(path) if path.is_dir() else read_npz(path)
    return Data(*train), None if test is None else Data(*test)


def read_test_data(path: Path, like: tuple[int, ...]) -> Data:
    """A path's test set, or all of it. Image files are fitted to examples of the shape `like`."""
    is_image = len(like) == 2 or like[2:] in ((1,), (3,))
    data, test = read_data(
        path, (like[0], like[1]) if is_image else None, (*like, 1)[2] if is_image else None
    )
    return test or data
