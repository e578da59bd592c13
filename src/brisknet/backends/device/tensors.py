"""PyTorch's answers to what the array back end asks of a library."""

import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch
from scipy import sparse

from brisknet.backends.array.arrays import Arrays, Formula
from brisknet.backends.device.fusion import Trace
from brisknet.formulas.namespace import Namespace
from brisknet.layers.operations import Tensor

# The types that every operation takes. Others are converted on the way in.
TYPES = {
    np.dtype(name): getattr(torch, name)
    for name in ("float64", "float32", "uint8", "int32", "int64")
}
WORD_MASK = 2**32 - 1

_SHARED_NAMES = ("abs", "exp", "expm1", "floor", "log", "log1p", "sqrt", "tanh", "where")
_NAMESPACE = SimpleNamespace(
    **{name: getattr(torch, name) for name in _SHARED_NAMES},
    normal_cdf=torch.special.ndtr,
    maximum=torch.clamp_min,
    minimum=torch.clamp_max,
)


def _wrapping(operation: Callable[[Any, Any], Any], may_overflow: bool = False) -> Any:
    def apply(self: Words, other: Words | int) -> Words:
        result = operation(self.values, other.values if isinstance(other, Words) else other)
        return Words(result & WORD_MASK if may_overflow else result)

    return apply


class Words:
    """Unsigned 32-bit integers, on which PyTorch has almost no arithmetic, held in int64."""

    def __init__(self, values: Tensor) -> None:
        self.values = values

    __add__ = _wrapping(operator.add, may_overflow=True)
    __mul__ = _wrapping(operator.mul, may_overflow=True)
    __xor__ = _wrapping(operator.xor)
    __rshift__ = _wrapping(operator.rshift)
    __mod__ = _wrapping(operator.mod)

    def __lt__(self, other: int) -> Tensor:
        return self.values < other

    def __gt__(self, other: int) -> Tensor:
        return self.values > other


class Tensors(Arrays):
    xp = cast(Namespace, _NAMESPACE)

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._constants: dict[tuple[Any, ...], torch.Tensor] = {}

    def elementwise(self, formula: Formula, *operands: Tensor) -> Sequence[Tensor]:
        if self.device.type != "cuda":
            return super().elementwise(formula, *operands)
        trace = Trace()
        if not isinstance(operands[0], Words):
            return trace.launch(formula(trace, *map(trace.input, operands)))
        results = formula(trace, *(Words(trace.input(each.values)) for each in operands))
        return [Words(each) for each in trace.launch([each.values for each in results])]

    def constant(self, values: Any, dtype: Any) -> Tensor:
        """Kept from its first use, since nothing can be uploaded while a step is recorded."""
        array = np.array(values, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._constants:
            self._constants[key] = self.place(array)
        return self._constants[key]

    def place(self, values: Any) -> Tensor:
        if sparse.issparse(values):
            entries = values.tocoo()
            return torch.sparse_coo_tensor(
                self.place(np.array(entries.coords, np.int64)), self.place(entries.data),
                entries.shape, check_invariants=False,
            )  # fmt: skip
        dtype = values.dtype if values.dtype in TYPES else np.float64
        # Flat, since a contiguous array may still have a negative stride on an axis of length 1.
        host = torch.from_numpy(np.require(values, dtype, ("C", "A", "W")).ravel())
        return host.view(values.shape).to(self.device)

    def to_host(self, x: Tensor) -> np.ndarray:
        return np.asarray(x.cpu().numpy())

    def cast(self, x: Tensor, dtype: Any) -> Tensor:
        return (x.values if isinstance(x, Words) else x).to(TYPES[np.dtype(dtype)])

    def words(self, numbers: Tensor) -> Tensor:
        return Words(numbers & WORD_MASK)

    def log_softmax(self, z: Tensor) -> Tensor:
        return torch.log_softmax(z, 1)

    def take_along_axis(self, x: Tensor, index: Tensor, axis: int) -> Tensor:
        return torch.gather(x, axis, index.expand(x.shape))

    def add_at(self, totals: Tensor, rows: Tensor, values: Tensor) -> None:
        totals.index_add_(0, rows, values)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Tensor:
        return torch.zeros(shape, dtype=TYPES[np.dtype(dtype)], device=self.device)
