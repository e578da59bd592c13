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
        place = (self.words(self._seed), self.words(stream), self._arrays.words(self.step), rows)
        return self._arrays.elementwise(lambda _, *x: [noise.row_key(*x)], *place)[0]

    def bits(self, stream: int, n_rows: int, n_columns: int) -> Tensor:
        keys, counters = self.row_keys(stream, n_rows), self.words(np.arange(n_columns))
        return self._arrays.elementwise(lambda _, *x: [noise.draw(*x)], keys, counters)[0]
