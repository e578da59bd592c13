"""The keys of a step's random numbers."""

from typing import Any

import numpy as np

from brisknet.backends.array.arrays import Arrays
from brisknet.backends.contract import Share
from brisknet.formulas import noise
from brisknet.layers.operations import Tensor


class Draws:
    """`step` counts the steps before this one, and is changed in place."""

    def __init__(self, arrays: Arrays, seed: int = 0, share: Share | None = None) -> None:
        self._arrays, self._seed, self._share = arrays, seed, share
        self.step = arrays.zeros((), np.int64)

    def words(self, numbers: Any) -> Tensor:
        return self._arrays.words(self._arrays.constant(numbers, np.int64))

    def row_keys(self, stream: int, n_rows: int) -> Tensor:
        """A column, with a key for each row of the batch."""
        if self._share:
            rows = self._arrays.words(self._arrays.place(self._share.places[:n_rows, None]))
        else:
            rows = self.words(np.arange(n_rows)[:, None])
        step = self._arrays.words(self.step)
        return noise.row_key(self.words(self._seed), self.words(stream), step, rows)
