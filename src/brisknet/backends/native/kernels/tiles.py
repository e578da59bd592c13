"""The two inner loops of the product. Both compute c = start + a b for at most 64 steps of depth.

They add in the same order with the same rounding, so choosing one never changes a result.
"""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Ints, Reals, kernel
from brisknet.backends.native.kernels.wishes import grant


@kernel
def dense_tiles(
    k: Builder,
    a: Reals,
    a_row: Int,
    a_step: Int,
    b: Reals,
    b_step: Int,
    start: Reals,
    start_row: Int,
    c: Reals,
    c_row: Int,
    rows: Int,
    depth: Int,
    wished: Int,
    last_wished: Int,
    wish_pace: Int,
    vectors: int,
) -> None:
    """Hold a tile of c in registers, so that each load feeds several multiply-adds."""
    columns = range(0, vectors * k.lanes, k.lanes)
    height = k.target.tile_rows[vectors - 1]
    with k.loop(rows, step=height) as first:
        grant(k, first // height, wished, last_wished, wish_pace)
        # A ragged tile computes its last row several times over.
        tile = [k.minimum(first + i, rows - 1) for i in range(height)]
        sums = [[k.variable((start + row * start_row).load(j)) for j in columns] for row in tile]
        a_rows = [a + row * a_row for row in tile]
        with k.loop(depth) as step:
            b_vectors = [(b + step * b_step).load(j) for j in columns]
            for a_values, row_sums in zip(a_rows, sums, strict=True):
                factor = k.value(a_values[step * a_step], k.vector)
                for total, b_vector in zip(row_sums, b_vectors, strict=True):
                    total.set(k.multiply_add(factor, b_vector, total.get()))
        for row, row_sums in zip(tile, sums, strict=True):
            for j, total in zip(columns, row_sums, strict=True):
                (c + row * c_row).store(j, total.get())


@kernel
def sparse_rows(
    k: Builder,
    a: Reals,
    a_row: Int,
    a_step: Int,
    b: Reals,
    b_step: Int,
    start: Reals,
    start_row: Int,
    c: Reals,
    c_row: Int,
    rows: Int,
    masks: Ints,
    mask_row: Int,
    wished: Int,
    last_wished: Int,
    wish_pace: Int,
    vectors: int,
) -> None:
    """One row at a time, visiting only the steps whose bit is set in the row's mask."""
    columns = range(0, vectors * k.lanes, k.lanes)
    with k.loop(rows) as row:
        sums = [k.variable((start + row * start_row).load(j)) for j in columns]
        a_values = a + row * a_row
        grant(k, row, wished, last_wished, wish_pace)
        left = k.variable(masks[row * mask_row])
        with k.while_(lambda: left.get() != 0):
            step = k.lowest_one(left.get())
            left.set(left.get() & (left.get() - 1))
            factor, b_values = k.value(a_values[step * a_step], k.vector), b + step * b_step
            for j, total in zip(columns, sums, strict=True):
                total.set(k.multiply_add(factor, b_values.load(j), total.get()))
        for j, total in zip(columns, sums, strict=True):
            (c + row * c_row).store(j, total.get())
