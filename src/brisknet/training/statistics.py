"""Weighted column statistics, a block of rows at a time so that the data is never copied whole."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

BLOCK_VALUES = 2**13
VIEW_BLOCK_ROWS = 2**12  # few enough for float32 to add up


class Columns(NamedTuple):
    lowest: np.ndarray
    highest: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    @property
    def root_mean_square(self) -> np.ndarray:
        return np.asarray(np.hypot(self.mean, self.deviation))


def _blocks(X: np.ndarray, n_rows: int) -> Iterator[slice]:
    return (slice(start, start + n_rows) for start in range(0, len(X), n_rows))


def mean_squares(X: Any, weights: np.ndarray | None) -> np.ndarray:
    """One quick pass. A column with NaN, infinity or an overflow gives no finite answer."""
    n_rows, width = X.shape
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(X):
            squares = np.square(X.data, dtype=np.float64)
            if weights is not None:
                squares *= np.repeat(weights, np.diff(X.indptr))
            total = np.bincount(X.indices, squares, width)
        else:
            total, dtype = np.zeros(width), np.promote_types(X.dtype, np.float32)
            for rows in _blocks(X, VIEW_BLOCK_ROWS):
                factors = [X[rows], X[rows]] + ([] if weights is None else [weights[rows]])
                subscripts = ",".join(("ij", "ij", "i")[: len(factors)]) + "->j"
                total += np.einsum(subscripts, *factors, dtype=dtype, casting="same_kind")
        return np.asarray(total / (n_rows if weights is None else weights.sum()))


def _counted_blocks(X: np.ndarray, shares: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for rows in _blocks(X, max(BLOCK_VALUES // X.shape[1], 64)):
        counts = shares[rows] > 0
        if counts.any():
            yield (X[rows], shares[rows]) if counts.all() else (X[rows][counts], shares[rows][counts])


def _shares(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    return np.broadcast_to(1 / n_rows, n_rows) if weights is None else weights / weights.sum()


def column_ranges(X: Any, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The lowest and highest value of each column, among the rows that have any weight."""
    if sparse.issparse(X):
        X = X if weights is None else X[weights > 0]
        lowest, highest = (each.toarray().ravel().astype(float) for each in (X.min(0), X.max(0)))
        return lowest, highest
    lowest, highest = np.full(X.shape[1], np.inf), np.full(X.shape[1], -np.inf)
    for block, _ in _counted_blocks(X, _shares(weights, len(X))):
        lowest, highest = np.minimum(lowest, block.min(0)), np.maximum(highest, block.max(0))
    return lowest, highest


def column_statistics(
    X: Any, weights: np.ndarray | None, ranges: tuple[np.ndarray, np.ndarray] | None = None
) -> Columns:
    """Sums are taken on columns brought into [-1, 1], so they neither overflow nor cancel."""
    lowest, highest = ranges or column_ranges(X, weights)
    shares = _shares(weights, X.shape[0])
    is_sparse = sparse.issparse(X)
    middle = np.zeros_like(lowest) if is_sparse else lowest / 2 + highest / 2
    reach = np.maximum(np.maximum(highest - middle, middle - lowest), np.finfo(float).tiny)
    if is_sparse:
        unit = X[shares > 0] @ sparse.diags_array(1 / reach)
        mean, square = (each.T @ shares[shares > 0] for each in (unit, unit.multiply(unit)))
    else:
        mean, square = np.zeros((2, X.shape[1]))
        for block, block_shares in _counted_blocks(X, shares):
            unit = (block - middle) / reach
            mean += np.einsum("i,ij->j", block_shares, unit)
            square += np.einsum("i,ij,ij->j", block_shares, unit, unit)
    deviation = np.where(lowest < highest, np.sqrt(np.maximum(square - mean**2, 0)) * reach, 0.0)
    return Columns(lowest, highest, middle + mean * reach, deviation)
