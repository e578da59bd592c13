"""Weighted column statistics that neither overflow nor cancel, and never copy the data."""

import copy
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from brisknet.backends import Platform
from brisknet.backends.array import ArrayBackend
from brisknet.backends.contract import Backend, ColumnSums
from brisknet.backends.rows import Rows, Scaling, least_precision
from brisknet.training.shards import Shards

FEW_VALUES = 2**12  # NumPy has these done before a kernel could start


class Moments(NamedTuple):
    mean: np.ndarray
    deviation: np.ndarray

    @property
    def root_mean_square(self) -> np.ndarray:
        return np.asarray(np.hypot(self.mean, self.deviation))


class Survey:
    """One pass gives ranges and sizes, and raises NotFiniteError for NaN or infinity."""

    def __init__(
        self, X: Any, weights: np.ndarray | None, platform: Platform, shards: Shards | None = None
    ) -> None:
        """X is this rank's shard, and `weights` are those of all rows."""
        shards = shards or Shards.of(X.shape[0])
        self.X, self.dtype, self.shards = X, least_precision(X.dtype), shards
        self._weights, self._total_weight = None, float(shards.ends[-1])
        if weights is not None:
            weights = weights / weights.max()
            self._weights, self._total_weight = weights[shards.ours], weights.sum()
        self._backend: Backend = ArrayBackend()
        if not sparse.issparse(X) and X.size > FEW_VALUES:
            self._backend = platform.on_host().select(self.dtype)
        self._channels, self._channels_first = X.shape[1], False
        self._first_pass = self._sums(None)
        self.lowest, self.highest, _, self.mean_squares = self._means(self._first_pass)

    def _sums(self, scaling: Scaling | None) -> ColumnSums:
        ours = self._backend.column_sums(Rows(self.X, scaling), self._weights)
        if self.shards.ranks.count == 1:
            return ours
        return ColumnSums.combined(np.array(self.shards.ranks.gather(ours)))

    def by_channel(self, channels: int, channels_first: bool) -> Survey:
        """The same, with all the columns of each channel taken as one."""
        twin = copy.copy(self)
        twin._channels, twin._channels_first = channels, channels_first
        twin.lowest, twin.highest, _, twin.mean_squares = twin._means(self._first_pass)
        return twin

    def _means(self, sums: ColumnSums) -> ColumnSums:
        parts = np.reshape(
            sums, (4, self._channels, -1) if self._channels_first else (4, -1, self._channels)
        )
        parts = np.moveaxis(parts, 2 if self._channels_first else 1, 0)
        sums, count = ColumnSums.combined(parts), len(parts) * self._total_weight
        return sums._replace(total=sums.total / count, squares=sums.squares / count)

    def _scaled_means(self, shift: np.ndarray, factor: np.ndarray) -> ColumnSums:
        scaling = Scaling(shift, factor).over(self.X.shape[1], self._channels_first)
        return self._means(self._sums(scaling))

    def exactly(self, values: np.ndarray) -> np.ndarray:
        """Rounded to the type in which this data's batches are scaled."""
        return values.astype(self.dtype).astype(np.float64)

    def inverse(self, spread: np.ndarray) -> np.ndarray:
        """1 / spread, kept clear of overflow and of subnormal numbers; or 1 where there is none."""
        spread = np.where(spread > 0, spread, 1.0)
        smallest = 2 * float(np.finfo(self.dtype).tiny)
        return self.exactly(np.maximum(1 / np.maximum(spread, smallest), smallest))

    def moments(self) -> Moments:
        """Two more passes, on columns brought into [-1, 1]: for the mean, then around it."""
        reach = self.highest / 2 - self.lowest / 2
        factor, mean = self.inverse(reach), self.exactly(self.lowest + reach)
        sums = self._scaled_means(mean, factor)
        is_narrow = self.highest - mean < np.finfo(self.dtype).max / 2
        centre = self.exactly(mean + is_narrow * sums.total / factor)
        sums = self._scaled_means(centre, factor)
        deviation = np.sqrt(np.maximum(sums.squares - sums.total**2, 0)) / factor
        return Moments(centre + sums.total / factor, np.where(reach > 0, deviation, 0.0))
