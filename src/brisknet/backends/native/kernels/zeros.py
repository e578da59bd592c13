"""Finding the zeros of a product's left factor, and judging whether skipping them pays."""

from collections.abc import Callable
from typing import NamedTuple

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Ints, Reals, kernel
from brisknet.backends.native.codegen.targets import Target
from brisknet.backends.native.codegen.values import INT, Pointer, Type, Value

BLOCK_DEPTH = 64  # one bit of a mask per step
BLOCK_ROWS = 256
MASK_WORDS = BLOCK_ROWS + 8  # a block's masks, then the steps of single rows, and of twos
SAMPLED_LINES = 4
VECTORS_AT_ONCE = 2  # neighbouring cache lines come faster than distant ones

# Costs in multiply-add slots. A lone row waits on its accumulators unless it has this many,
# and pays a mispredicted branch at its end.
LATENCY_SLOTS, PAIRED_LATENCY_SLOTS = 8, 12
ROW_OVERHEAD = 56
TWO_ROW_SIXTEENTHS = 27  # for each vector: under two slots, since these wait on no loads


def low_bits(k: Builder, count: Value) -> Value:
    return (k.value(2) << (count - 1)) - 1


def _is_present(k: Builder, values: Pointer, offset: Value) -> Value:
    # By their bits, since a pair of bfloat16 may look like a subnormal number, which counts as 0.
    return Pointer.at(values.address, Type("i", k.real.bits)).load(offset) != 0


def _as_bits(k: Builder, lanes: Value) -> Value:
    return lanes.view(Type("u", k.lanes)).to(INT)


def step_slots[Count: (int, Value)](
    vectors: Count, maximum: Callable[[Count, int], Count], paired: bool = False
) -> Count:
    """What each value that is not skipped costs, for the planner and for kernels."""
    return maximum(vectors + 1, PAIRED_LATENCY_SLOTS if paired else LATENCY_SLOTS)


def two_row_widths(target: Target, paired: bool) -> range:
    """Narrower rows gain nothing on tiles, and pairs of bfloat16 leave too few zeros."""
    return range(LATENCY_SLOTS // 2 + 1, 0 if paired else target.widest_two_rows + 1)


class Loop(NamedTuple):
    """The rows that the sparse loop takes at once, or 0 where dense tiles are cheaper."""

    height: Value
    cost: Value


def cheapest_loop(
    k: Builder, masks: Pointer, sizes: tuple[Value, Value, Value], paired: bool
) -> Loop:
    """Two rows share their loads of b, but visit the steps of both. That pays where neighbours
    have their zeros in the same places, as pixels do.
    """
    rows, vectors, depth = sizes
    singly = masks[BLOCK_ROWS] * step_slots(vectors, k.maximum, paired)
    by_twos = masks[BLOCK_ROWS + 1] * vectors * TWO_ROW_SIXTEENTHS >> 4
    widths = two_row_widths(k.target, paired)
    takes_two = (by_twos < singly) & (vectors >= widths.start) & (vectors < widths.stop)
    cost = k.where(takes_two, by_twos, singly) + rows * ROW_OVERHEAD
    return Loop(k.where(cost < rows * depth * vectors, k.where(takes_two, 2, 1), 0), cost)


def sample_nonzeros(
    k: Builder, a: Pointer, stride: Value, lines: Value, length: Value
) -> tuple[Value, Value]:
    """How many values of a's first contiguous lines are not zero, and out of how many."""
    lines, count = k.minimum(lines, SAMPLED_LINES), k.variable(0)
    with k.loop(lines) as line, k.loop(length, step=k.lanes) as at:
        present = _is_present(k, a + line * stride, at) & k.first_lanes(length - at)
        count.add(k.count_ones(_as_bits(k, present)))
    return count.get(), lines * length


def _mask_rows(
    k: Builder, a: Pointer, a_row: Value, rows: Value, depth: Value, out: Pointer
) -> None:
    def bits_at(row: Value, step: Value) -> Value:
        return _as_bits(k, _is_present(k, a + row * a_row, step)) << step

    # Two halves that may overlap cover the row without a loop, and read nothing beyond it.
    half = BLOCK_DEPTH // 2
    with k.when(depth >= half), k.widened(half // k.lanes), k.loop(rows) as row:
        out[row] = bits_at(row, k.value(0)) | bits_at(row, depth - half)
    with k.when(depth < half), k.loop(rows) as row:
        mask = k.variable(0)
        with k.loop(depth, step=k.lanes) as step:
            mask.set(mask.get() | bits_at(row, step))
        out[row] = mask.get() & low_bits(k, depth)


def _mask_columns(
    k: Builder, a: Pointer, a_step: Value, rows: Value, depth: Value, out: Pointer
) -> None:
    """Each lane gathers the bits of its own row, as many at a time as it is wide."""

    def gather_bits(first: Value | int, end: Value) -> None:
        word = Type("u", k.real.bits, k.lanes)
        with k.loop(end, start=first, step=k.lanes) as row:
            mask = k.variable(0, INT.times(k.lanes))
            with k.blocks(depth, word.bits) as (start, count):
                part, bit = k.variable(0, word), k.variable(1, word)
                with k.loop(start + count, start=start) as step:
                    present = _is_present(k, a + step * a_step, row)
                    part.set(k.where(present, part.get() | bit.get(), part.get()))
                    bit.add(bit.get())
                mask.set(mask.get() | (part.get().to(INT) << start))
            out.store(row, mask.get())

    whole = rows & -VECTORS_AT_ONCE * k.lanes
    with k.widened(VECTORS_AT_ONCE):
        gather_bits(0, whole)
    gather_bits(whole, rows)


@kernel
def find_nonzeros(
    k: Builder, a: Reals, a_row: Int, a_step: Int, rows: Int, depth: Int, masks: Ints
) -> None:
    with k.when(a_step == 1):
        _mask_rows(k, a, a_row, rows, depth, masks)
    with k.when(a_step != 1):
        _mask_columns(k, a, a_step, rows, depth, masks)
    masks[rows] = 0
    count, either = k.variable(0), k.variable(0)
    with k.loop(rows, step=2) as row:
        one, other = masks[row], masks[row + 1]
        count.add(k.count_ones(one) + k.count_ones(other))
        either.add(k.count_ones(one | other))
    masks[BLOCK_ROWS], masks[BLOCK_ROWS + 1] = count.get(), either.get()
