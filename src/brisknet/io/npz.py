"""NumPy's `.npz` archives of examples and targets."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

type Pair = tuple[np.ndarray, np.ndarray | None]
NAMES = {"x": ("x", "images", "data"), "y": ("y", "labels", "target", "targets")}


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return {name.lower(): np.asarray(archive[name]) for name in archive.files}
        except (EOFError, OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            advice = " Save text as an array of str, not of objects." * ("pickle" in str(error))
            raise ValueError(f"Cannot read {path} as an .npz archive: {error}.{advice}") from None


def _pair(arrays: dict[str, np.ndarray], part: str) -> Pair | None:
    def find(role: str) -> np.ndarray | None:
        spellings = (
            each.strip("_") for name in NAMES[role] for each in (f"{name}_{part}", f"{part}_{name}")
        )
        return next((arrays[name] for name in spellings if name in arrays), None)

    X, y = find("x"), find("y")
    if y is not None and y.ndim == 2 and y.shape[1] == 1:
        y = y[:, 0]
    return None if X is None else (X, y.astype(str) if y is not None and y.dtype.kind == "S" else y)


def read_npz(path: Path) -> tuple[Pair, Pair | None]:
    """The arrays X and y, or X_train and y_train; and X_test and y_test if they are there too."""
    arrays = _read_arrays(path)
    if arrays.keys() in ({"arr_0"}, {"arr_0", "arr_1"}):
        arrays = dict(zip("xy", arrays.values(), strict=False))
    train, test = _pair(arrays, "train") or _pair(arrays, ""), _pair(arrays, "test")
    if train is None and test is not None:
        train, test = test, None
    if train is None:
        raise ValueError(
            f"{path} should hold X and y, or X_train and y_train; it has {sorted(arrays)}."
        )
    for X, y in filter(None, (train, test)):
        if X.ndim < 2 or (y is not None and y.shape[:1] != X.shape[:1]):
            raise ValueError(
                f"In {path}, X needs a row for each example and y an entry for each row; their "
                f"shapes are {X.shape} and {np.shape(y)}."  # type: ignore[arg-type]
            )
    return train, test
