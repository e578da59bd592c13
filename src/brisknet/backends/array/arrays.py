"""What the array back end asks of an array library, beyond operators and the formulas' own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from brisknet.backends.array.namespace import xp
from brisknet.layers.operations import Tensor

type Formula = Callable[..., Sequence[Tensor]]


class Arrays:
    """NumPy's answers. Types are always named as NumPy names them."""

    xp = xp

    def elementwise(self, formula: Formula, *operands: Tensor) -> Sequence[Tensor]:
        """`formula(xp, *operands)`, of which a GPU makes one kernel.

        There are at most eight operands, all real or all words. Anything else is a Python number.
        """
        return formula(self.xp, *operands)

    def constant(self, values: Any, dtype: Any) -> Tensor:
        """Numbers that are the same at every step."""
        return np.asarray(values, dtype)

    def place(self, values: Any) -> Tensor:
        """A dense or sparse array from the host. It may share that one's memory."""
        return values

    def to_host(self, x: Tensor) -> np.ndarray:
        return np.asarray(x)

    def cast(self, x: Tensor, dtype: Any) -> Tensor:
        return x.astype(dtype, copy=False)

    def words(self, numbers: Tensor) -> Tensor:
        """Whole numbers, as the unsigned 32-bit ones that `formulas.noise` wraps around."""
        # With an axis, since NumPy warns when scalars wrap around.
        return np.atleast_1d(numbers).astype(np.uint32)

    def log_softmax(self, z: Tensor) -> Tensor:
        return special.log_softmax(z, axis=1)

    def take_along_axis(self, x: Tensor, index: Tensor, axis: int) -> Tensor:
        return np.take_along_axis(x, index, axis)

    def add_at(self, totals: Tensor, rows: Tensor, values: Tensor) -> None:
        """`rows` may repeat."""
        np.add.at(totals, rows, values)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Tensor:
        return np.zeros(shape, dtype)


NUMPY = Arrays()
