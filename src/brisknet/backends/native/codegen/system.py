"""Instructions for sharing work between threads, and for the floating-point mode."""

from collections.abc import Iterator
from contextlib import contextmanager

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.values import INT, INT32, Operand, Pointer, Type, Value

X86_FLUSH_BITS = 0x8040  # MXCSR: flush results to zero, and read subnormal inputs as zero
ARM_FLUSH_BITS = 1 << 24  # FPCR.FZ
ARM_YIELD_HINT = 1


def acquire(word: Pointer) -> Value:
    return word.code.emit(INT, f"load atomic i64, {word} acquire, align 8")


def release(word: Pointer, value: Operand) -> None:
    word.code.lines.append(f"store atomic {word.code.value(value)}, {word} release, align 8")


def exchange(word: Pointer, operation: str, value: Value) -> Value:
    """Apply "add" or "max" atomically, and give the word's earlier value."""
    return word.code.emit(INT, f"atomicrmw {operation} {word}, {value} acq_rel")


def call_address(address: Value, *arguments: Pointer) -> None:
    function = Pointer.at(address, INT)
    address.code.lines.append(f"call void {function.name}({', '.join(map(str, arguments))})")


def call_for_result(address: Value, result: Type, argument: Pointer) -> Value:
    return address.code.emit(result, f"call {result} {Pointer.at(address, INT).name}({argument})")


def pause(k: Builder) -> None:
    if k.target.architecture == "x86_64":
        k.intrinsic("x86.sse2.pause", None)
    else:
        k.intrinsic("aarch64.hint", None, k.value(ARM_YIELD_HINT, INT32))


@contextmanager
def subnormals_flushed(k: Builder, enabled: Value) -> Iterator[None]:
    """Subnormal numbers can cost a hundred cycles each. The thread's mode is put back after."""
    if k.target.architecture == "x86_64":
        saved, changed = k.stack(INT32), k.stack(INT32)
        k.intrinsic("x86.sse.stmxcsr", None, saved)
        changed[0] = saved[0] | k.where(enabled, X86_FLUSH_BITS, 0).to(INT32)
        k.intrinsic("x86.sse.ldmxcsr", None, changed)
        yield
        k.intrinsic("x86.sse.ldmxcsr", None, saved)
    else:
        mode = k.intrinsic("aarch64.get.fpcr", INT)
        k.intrinsic("aarch64.set.fpcr", None, mode | k.where(enabled, ARM_FLUSH_BITS, 0))
        yield
        k.intrinsic("aarch64.set.fpcr", None, mode)
