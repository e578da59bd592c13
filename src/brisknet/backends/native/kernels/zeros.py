"""Finding the zeros of a product's left factor, and judging whether skipping them pays."""

from collections.abc import Callable
from typing import TypeVar

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Ints, Reals, kernel
from brisknet.backends.native.codegen.values import INT, Pointer, Type, Value

BLOCK_DEPTH = 64  # one bit of a mask per step
BLOCK_ROWS = 256
MASK_WORDS = BLOCK_ROWS + 8  # a block's masks, then their number of set bits
SAMPLED_LINES = 4

# Costs in multiply-add slots. A lone row waits on its accumulators unless it has this many,
# and pays a mispredicted branch at its end.
LATENCY_SLOTS, PAIRED_LATENCY_SLOTS = 8, 12
ROW_OVERHEAD = 56

Count = TypeVar("Count", int, Value)


def low_bits(k: Builder, count: Value) -> Value:
    return (k.value(2) << (count - 1)) - 1


def _is_present(k: Builder, values: Pointer, offset: Value) -> Value:
    # By their bits, since a pair of bfloat16 may look like a subnormal number, which counts as 0.
    return Pointer.at(values.address, Type("i", k.real.bits)).load(offset) != 0


def _as_bits(k: Builder, lanes: Value) -> Value:
    return lanes.view(Type("u", k.lanes)).to(INT)


def step_slots(
    vectors: Count, maximum: Callable[[Count, int], Count], paired: bool = False
) -> Count:
    """What each value that is not skipped costs, for the planner and for kernels."""
    return maximum(vectors + 1, PAIRED_LATENCY_SLOTS if paired else LATENCY_SLOTS)


def sample_nonzeros(
    k: Builder, a: Pointer, stride: Value, lines: Value, length: Value
) -> tuple[Value, Value]:
    """How many values of a's first contiguous lines are not zero, and out of how many."""
    lines, count = k.minimum(lines, SAMPLED_LINES), k.variable(0)
    with k.loop(lines) as line, k.loop(length, step=k.lanes) as at:
        present = _is_present(k, a + line * stride, at) & k.first_lanes(length - at)
        count.add(k.count_ones(_as_bits(k, present)))
    return count.get(), lines * length


@kernel
def find_nonzeros(
    k: Builder, a: Reals, a_row: Int, a_step: Int, rows: Int, depth: Int, masks: Ints
) -> None:
    with k.when(a_step == 1):
        with k.loop(rows) as row:
            mask = k.variable(0)
            with k.loop(depth, step=k.lanes) as step:
                mask.set(mask.get() | (_as_bits(k, _is_present(k, a + row * a_row, step)) << step))
            masks[row] = mask.get() & low_bits(k, depth)
    with k.when(a_step != 1):
        # Here a is transposed: each lane gathers the bits of its own row.
        with k.loop(rows, step=k.lanes) as row:
            mask, bit = (k.variable(first, INT.times(k.lanes)) for first in (0, 1))
            with k.loop(depth) as step:
                present = _is_present(k, a + step * a_step, row)
                mask.set(k.where(present, mask.get() | bit.get(), mask.get()))
                bit.add(bit.get())
            masks.store(row, mask.get())
    count = k.variable(0)
    with k.loop(rows) as row:
        count.add(k.count_ones(masks[row]))
    masks[BLOCK_ROWS] = count.get()
