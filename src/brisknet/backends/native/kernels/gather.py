"""Taking a batch from the user's arrays into scratch.

Batch row r is row `order[first + r]` of the data, or row `first + r` where `order` is null.
"""

from dataclasses import replace

import numpy as np

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Int32s, Ints, Reals, kernel
from brisknet.backends.native.codegen.values import (
    FLOAT32,
    FLOAT64,
    INT32,
    Pointer,
    Type,
    Value,
)
from brisknet.backends.rows import least_precision

CACHE_LINE = 64
BYTES_AHEAD = 4096
MOST_ROWS_AHEAD = 16


def data_row(k: Builder, order: Pointer, position: Value) -> Value:
    row = k.variable(position)
    with k.when(order.address != 0):
        row.set(order[position])
    return row.get()


def _numbers(k: Builder, bits: Value, dtype: np.dtype) -> Value:
    if not dtype.isnative:
        bits = k.intrinsic(f"bswap.{bits.type.suffix}", bits.type, bits)
    numbers = bits.view(replace(bits.type, kind=dtype.kind.replace("b", "u")))
    return numbers.to(FLOAT32) if (dtype.kind, dtype.itemsize) == ("f", 2) else numbers


@kernel
def _gather(
    k: Builder,
    source: Int,
    row_bytes: Int,
    column_bytes: Int,
    shift: Int,
    factor: Int,
    order: Ints,
    first: Int,
    n_ordered: Int,
    out: Reals,
    out_row: Int,
    rows: Int,
    first_column: Int,
    columns: Int,
    not_finite: Ints,
    dtype: np.dtype,
) -> None:
    """Scale in the wider of the two types, so that large offsets go before any rounding."""
    stored = Type("u", 8 * dtype.itemsize)
    wide = FLOAT64 if least_precision(dtype) == np.float64 else k.real
    shifts, factors = (Pointer.at(each, wide) + first_column for each in (shift, factor))
    source = source + first_column * column_bytes
    item_bytes = stored.bits // 8
    is_contiguous = (column_bytes == item_bytes) | (columns == 1)  # a lone column has any stride
    rows_ahead = k.minimum(k.ceil_div(BYTES_AHEAD, columns * item_bytes), MOST_ROWS_AHEAD)
    # x - x has no bit set unless x is NaN or infinite.
    bits = Type("i", k.real.bits, k.lanes)
    probe = k.variable(0, bits)

    def convert(values: Value, column: Value, mask: Value | None) -> Value:
        scaled = k.variable(_numbers(k, values, dtype).to(wide))
        with k.when(shift != 0):
            scaled.set((scaled.get() - shifts.load(column, mask)) * factors.load(column, mask))
        converted = scaled.get().to(k.real)
        probe.set(probe.get() | (converted - converted).view(bits))
        return converted

    with k.loop(rows) as row:
        address = source + data_row(k, order, first + row) * row_bytes
        there = out + row * out_row
        with k.when(is_contiguous):
            here = Pointer.at(address, stored)
            # Shuffled rows defeat the hardware's prefetching.
            coming = data_row(k, order, k.minimum(first + row + rows_ahead, n_ordered - 1))
            ahead = Pointer.at(source + coming * row_bytes, stored)

            def move(column: Value, mask: Value | None) -> None:
                for line in range(0, k.lanes * item_bytes, CACHE_LINE):
                    ahead.prefetch(column + line // item_bytes)
                there.store(column, convert(here.load(column, mask), column, mask))

            k.each_vector(columns, move)
            ahead.prefetch(columns - 1)
        with k.when(~is_contiguous), k.blocks(columns, k.lanes) as (column, count):
            values = k.value(0, stored.times(k.lanes))
            for lane in range(k.lanes):
                at = address + (column + k.minimum(lane, count - 1)) * column_bytes
                values = values.with_lane(lane, Pointer.at(at, stored)[0])
            there.store(column, convert(values, column, k.first_lanes(count)))
    with k.when(k.across_lanes(probe.get(), lambda a, b: a | b).lane(0) != 0):
        not_finite[0] = 1


_CODES = ("b1", "i1", "u1", "i2", "u2", "f2", "i4", "u4", "f4", "i8", "u8", "f8")
GATHER = {
    dtype: _gather.variant(dtype.name + "_swapped" * (not dtype.isnative), dtype=dtype)
    for dtype in (np.dtype(order + code) for order in "<>" for code in _CODES)
}


@kernel
def one_hot(
    k: Builder,
    labels: Int32s,
    order: Ints,
    first: Int,
    out: Reals,
    out_row: Int,
    rows: Int,
    columns: Int,
) -> None:
    # In a loop of their own, many of these cache misses are waited for at once.
    with k.loop(rows) as row:
        labels.prefetch(data_row(k, order, first + row))
    with k.loop(rows) as row:
        label = labels[data_row(k, order, first + row)]
        with k.loop(columns, step=k.lanes) as column:
            is_label = k.lane_numbers(INT32) == label - column.to(INT32)
            out.store(row * out_row + column, k.where(is_label, 1.0, 0.0))
