"""A first layer on CSR input, in time that follows the non-zeros. `gather` says which rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Int32s, Ints, Reals, kernel
from brisknet.backends.native.codegen.values import INT, Pointer, Value
from brisknet.backends.native.kernels.gather import data_row

ENTRIES_AHEAD = 6


@contextmanager
def _entries(k: Builder, starts: Pointer, row: Value) -> Iterator[tuple[Value, Value]]:
    """Loop over a row's entries, along with one a little further on."""
    stop = starts[row + 1]
    with k.loop(stop, start=starts[row]) as entry:
        yield entry, k.minimum(entry + ENTRIES_AHEAD, stop - 1)


def _add_multiple(k: Builder, out: Pointer, factor: Value, values: Pointer, column: Value) -> None:
    out.store(column, k.multiply_add(factor, values.load(column), out.load(column)))


@kernel
def spread(
    k: Builder,
    values: Reals,
    indices: Int32s,
    starts: Ints,
    order: Ints,
    first: Int,
    background: Reals,
    out: Reals,
    out_row: Int,
    rows: Int,
    columns: Int,
) -> None:
    """Make rows dense, for layers that need them so. `background` is what zeros are scaled to."""
    with k.loop(rows) as row:
        there = out + row * out_row
        with k.loop(columns, step=k.lanes) as column:
            there.store(column, background.load(column))
        with _entries(k, starts, data_row(k, order, first + row)) as (entry, _):
            cell = there + indices[entry].to(INT)
            cell[0] = cell[0] + values[entry]


@kernel
def sparse_linear(
    k: Builder,
    values: Reals,
    indices: Int32s,
    starts: Ints,
    order: Ints,
    first: Int,
    weights: Reals,
    biases: Reals,
    out: Reals,
    out_row: Int,
    rows: Int,
    columns: Int,
) -> None:
    with k.loop(rows) as row:
        sums = out + row * out_row
        with k.loop(columns, step=k.lanes) as column:
            sums.store(column, biases.load(column))
        with _entries(k, starts, data_row(k, order, first + row)) as (entry, coming):
            here, ahead = (weights + indices[each].to(INT) * columns for each in (entry, coming))
            value = values[entry]
            with k.loop(columns, step=k.lanes) as column:
                ahead.prefetch(column)
                _add_multiple(k, sums, value, here, column)


@kernel
def sparse_weight_gradient(
    k: Builder,
    values: Reals,
    indices: Int32s,
    starts: Ints,
    order: Ints,
    first: Int,
    dz: Reals,
    dz_row: Int,
    out: Reals,
    out_row: Int,
    first_input: Int,
    inputs: Int,
    rows: Int,
    columns: Int,
) -> None:
    """The gradient of `inputs` rows of the weights, from `first_input` on."""
    with k.loop(inputs * out_row, step=k.lanes) as at:
        out.store(at, 0.0)
    with k.loop(rows) as row:
        with _entries(k, starts, data_row(k, order, first + row)) as (entry, _):
            index, value = indices[entry].to(INT) - first_input, values[entry]
            with k.when((index >= 0) & (index < inputs)), k.loop(columns, step=k.lanes) as column:
                _add_multiple(k, out + index * out_row, value, dz + row * dz_row, column)
