"""Kernels: generator functions whose annotated parameters become a native function's arguments.

Every kernel has the C signature `void (int64 *arguments)`, so one loop can call any of them.
"""

from annotationlib import get_annotations
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeAliasType, get_origin

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.targets import Target
from brisknet.backends.native.codegen.values import FLOAT64, INT, INT32, Pointer, Type, Value

type Reader = Callable[[Builder, Value], Value | Pointer]

type Int = Annotated[Value, lambda k, word: word]
type Flag = Annotated[Value, lambda k, word: word != 0]
type Real = Annotated[Value, lambda k, word: word.view(FLOAT64).to(k.real)]
type Reals = Annotated[Pointer, lambda k, word: Pointer.at(word, k.real)]
type Doubles = Annotated[Pointer, lambda k, word: Pointer.at(word, FLOAT64)]
type Ints = Annotated[Pointer, lambda k, word: Pointer.at(word, INT)]
type Int32s = Annotated[Pointer, lambda k, word: Pointer.at(word, INT32)]

# Without these, LLVM turns loops into calls of memset, probes the stack through a Windows
# helper, and splits 512-bit vectors in two.
ATTRIBUTES = (
    'noinline nounwind "no-builtins" "probe-stack"="inline-asm" "min-legal-vector-width"="512" '
    '"prefer-vector-width"="512"'
)


@dataclass(frozen=True, eq=False)
class Kernel:
    """`fixed` holds the generator's unannotated choices, such as which activation to trace."""

    name: str
    generator: Callable[..., None]
    readers: dict[str, Reader]
    fixed: dict[str, Any] = field(default_factory=dict)

    def variant(self, label: object, **fixed: Any) -> Kernel:
        return Kernel(f"{self.name}_{label}", self.generator, self.readers, fixed)

    def __call__(self, k: Builder, **arguments: Value | Pointer | int) -> None:
        """Emit a call of this kernel from another one."""
        words = k.stack(INT, len(self.readers))
        for position, name in enumerate(self.readers):
            argument = arguments[name]
            if isinstance(argument, Pointer):
                argument = argument.address
            words[position] = argument.to(INT) if isinstance(argument, Value) else argument
        k.lines.append(f"call void @{self.name}({words})")
        assert isinstance(k, _KernelBuilder)
        k.callees.append(self)


class _KernelBuilder(Builder):
    def __init__(self, target: Target, real: Type) -> None:
        super().__init__(target, real)
        self.callees: list[Kernel] = []


def kernel(generator: Callable[..., None]) -> Kernel:
    readers = {
        name: kind.__value__.__metadata__[0]
        for name, kind in get_annotations(generator).items()
        if isinstance(kind, TypeAliasType) and get_origin(kind.__value__) is Annotated
    }
    return Kernel(f"brisknet_{generator.__name__.lstrip('_')}", generator, readers)


def render(kernels: Iterable[Kernel], target: Target, real: Type) -> str:
    """The LLVM module of these kernels and of those that they call."""
    pending = list(kernels)
    functions: dict[str, str] = {}
    declarations: set[str] = set()
    while pending:
        current = pending.pop()
        if current.name in functions:
            continue
        k = _KernelBuilder(target, real)
        words = Pointer(k, INT, "%arguments")
        arguments = {
            name: read(k, words[position])
            for position, (name, read) in enumerate(current.readers.items())
        }
        current.generator(k, **arguments, **current.fixed)
        header = f"define void @{current.name}({words}) {ATTRIBUTES} {{"
        functions[current.name] = "\n".join([header, *k.allocations, *k.lines, "ret void", "}"])
        declarations |= k.declarations
        pending += k.callees
    return "\n".join([*sorted(declarations), *functions.values()])
