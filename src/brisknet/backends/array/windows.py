"""Between flat rows and the contents of each window."""

from collections.abc import Iterator

import numpy as np

from brisknet.layers.window import Window


def _padded(window: Window, like: np.ndarray, fill: float) -> tuple[np.ndarray, np.ndarray]:
    """A padded grid for each row, and a view of its inside."""
    padded = np.full((len(like), *window.padded, window.channels), fill, like.dtype)
    inside = (
        slice(start, start + size) for start, size in zip(window.before, window.grid, strict=True)
    )
    return padded, padded[:, *inside]


def _taps(window: Window, padded: np.ndarray) -> Iterator[np.ndarray]:
    """For each cell of the window, a view of what it covers at every position."""
    for tap in np.ndindex(window.size):
        axes = zip(tap, window.dilation, window.stride, window.out, strict=True)
        yield padded[:, *(slice(i * gap, i * gap + n * step, step) for i, gap, step, n in axes)]


def unfold(x: np.ndarray, window: Window, fill: float = 0.0) -> np.ndarray:
    """From flat rows to (rows, positions, taps, channels)."""
    padded, inside = _padded(window, x, fill)
    inside[:] = x.reshape(inside.shape)
    patches = np.stack(list(_taps(window, padded)), axis=-2)
    return patches.reshape(len(x), window.n_positions, window.n_taps, window.channels)


def fold(patches: np.ndarray, window: Window) -> np.ndarray:
    """The transpose of `unfold`: each cell adds up the entries that were taken from it."""
    padded, inside = _padded(window, patches, 0.0)
    for tap, covered in enumerate(_taps(window, padded)):
        covered += patches[:, :, tap].reshape(covered.shape)
    return inside.reshape(len(patches), -1)


def shares(window: Window, dtype: np.dtype) -> np.ndarray:
    """Each tap's part in its window's mean, shaped to multiply what `unfold` gives."""
    is_inside = unfold(np.ones((1, window.n_cells * window.channels), dtype), window)
    return np.asarray(is_inside / is_inside.sum(axis=2, keepdims=True))
