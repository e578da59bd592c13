"""Making one CUDA kernel of an element-wise formula, where PyTorch would launch one per operator.

The formula is traced, and PyTorch's jiterator compiles the result with NVRTC and caches it on disk.
Unlike `torch.compile`, that takes a fraction of a second, and needs no compiler on the machine.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.cuda import jiterator

# Comparisons with NaN are false, so the two limits pass it on.
FUNCTIONS = {
    **{name: f"::{name}({{0}})" for name in ("exp", "expm1", "floor", "log", "log1p", "sqrt")},
    "abs": "::fabs({0})",
    "tanh": "::tanh({0})",
    "normal_cdf": "::normcdf({0})",
    "maximum": "{0} < {1} ? {1} : {0}",
    "minimum": "{0} > {1} ? {1} : {0}",
    "where": "{0} ? {1} : {2}",
}


def _operator(pattern: str) -> Any:
    return lambda self, *others: self.trace.emit(pattern, self, *others)


class Symbol:
    """One element, as a variable of the kernel."""

    def __init__(self, trace: Trace, name: str) -> None:
        self.trace, self.name = trace, name

    __add__ = __radd__ = _operator("{0} + {1}")
    __mul__ = __rmul__ = _operator("{0} * {1}")
    __sub__, __rsub__ = _operator("{0} - {1}"), _operator("{1} - {0}")
    __truediv__, __rtruediv__ = _operator("{0} / {1}"), _operator("{1} / {0}")
    __lt__, __gt__, __eq__ = map(_operator, ("{0} < {1}", "{0} > {1}", "{0} == {1}"))
    __and__, __xor__, __rshift__ = map(_operator, ("{0} & {1}", "{0} ^ {1}", "{0} >> {1}"))
    __neg__ = _operator("-{0}")


class Trace:
    """A formula's namespace. Numbers become arguments, so that a new setting compiles nothing."""

    def __init__(self) -> None:
        self.tensors: list[torch.Tensor] = []
        self.numbers: dict[str, float] = {}
        self._statements: list[str] = []

    def __getattr__(self, function: str) -> Callable[..., Symbol]:
        return functools.partial(self.emit, FUNCTIONS[function])

    def input(self, tensor: torch.Tensor) -> Symbol:
        self.tensors.append(tensor)
        return Symbol(self, f"x{len(self.tensors) - 1}")

    def _name(self, operand: Symbol | float) -> str:
        if isinstance(operand, Symbol):
            return operand.name
        name = f"n{len(self.numbers)}"
        self.numbers[name] = operand
        return name

    def emit(self, pattern: str, *operands: Symbol | float) -> Symbol:
        name = f"v{len(self._statements)}"
        self._statements.append(f"auto {name} = {pattern.format(*map(self._name, operands))};")
        return Symbol(self, name)

    def source(self, results: Sequence[Symbol]) -> str:
        inputs = [*(f"x{index}" for index in range(len(self.tensors))), *self.numbers]
        outputs = {f"y{index}": result.name for index, result in enumerate(results)}
        parameters = [*(f"T {name}" for name in inputs), *(f"T& {name}" for name in outputs)]
        body = [*self._statements, *(f"{name} = {value};" for name, value in outputs.items())]
        return f"template <typename T> void formula({', '.join(parameters)}) {{{' '.join(body)}}}"

    def launch(self, results: Sequence[Symbol]) -> list[torch.Tensor]:
        """All of them have the inputs' common type and shape."""
        kernel = jiterator._create_multi_output_jit_fn(
            self.source(results), len(results), **self.numbers
        )
        with torch.cuda.device(self.tensors[0].device):
            found = kernel(*self.tensors)
        return [found] if len(results) == 1 else list(found)
