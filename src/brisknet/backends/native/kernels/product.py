"""The one matrix product behind every forward pass and gradient.

It works through panels of b that fit the L1 cache. For each block of a it counts the zeros (ReLU,
dropout and pooling leave many) and skips them where that is the cheaper way.
"""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Flag, Int, Ints, Reals, kernel
from brisknet.backends.native.codegen.targets import Target
from brisknet.backends.native.codegen.values import INT, Pointer, Type, Value
from brisknet.backends.native.kernels.layout import copy, transpose
from brisknet.backends.native.kernels.tiles import dense_tiles, sparse_rows
from brisknet.backends.native.kernels.wishes import take_wishes

BLOCK_DEPTH = 64  # one bit of a mask per step
PANEL_ROOM = 80  # how deep a panel of the usual width could be, and still fit the cache
BLOCK_ROWS = 256
MASK_WORDS = BLOCK_ROWS + 8  # a block's masks, then their number of set bits

# Costs in multiply-add slots. A lone row waits on its accumulators unless it has this many,
# and pays a mispredicted branch at its end.
LATENCY_SLOTS = 8
ROW_OVERHEAD = 56
ROWS_WORTH_PACKING = 8


def scratch_bytes(target: Target, depth: int) -> int:
    panel = BLOCK_DEPTH * target.widest_panel * target.vector_bytes
    return panel + -(-depth // (BLOCK_DEPTH // 2)) * MASK_WORDS * 8


def _low_bits(k: Builder, count: Value) -> Value:
    return (k.value(2) << (count - 1)) - 1


@kernel
def _find_nonzeros(
    k: Builder, a: Reals, a_row: Int, a_step: Int, rows: Int, depth: Int, masks: Ints
) -> None:
    with k.when(a_step == 1):
        with k.loop(rows) as row:
            mask = k.variable(0)
            with k.loop(depth, step=k.lanes) as step:
                present = (a + row * a_row).load(step) != 0.0
                mask.set(mask.get() | (present.view(Type("u", k.lanes)).to(INT) << step))
            masks[row] = mask.get() & _low_bits(k, depth)
    with k.when(a_step != 1):
        # Here a is transposed: each lane gathers the bits of its own row.
        with k.loop(rows, step=k.lanes) as row:
            mask, bit = (k.variable(first, INT.times(k.lanes)) for first in (0, 1))
            with k.loop(depth) as step:
                present = (a + step * a_step).load(row) != 0.0
                mask.set(k.where(present, mask.get() | bit.get(), mask.get()))
                bit.add(bit.get())
            masks.store(row, mask.get())
    count = k.variable(0)
    with k.loop(rows) as row:
        count.add(k.count_ones(masks[row]))
    masks[BLOCK_ROWS] = count.get()


@kernel
def _multiply_block(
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
    vectors: Int,
    masks: Ints,
    has_masks: Flag,
    wishes: Ints,
) -> None:
    """Share one block's rows between the dense and the sparse inner loop."""
    widest = len(k.target.tile_rows)
    strides = {"a_row": a_row, "a_step": a_step, "b_step": b_step}
    strides |= {"start_row": start_row, "c_row": c_row}
    all_steps = k.stack(INT)
    all_steps[0] = _low_bits(k, depth)
    step_cost = k.maximum(vectors + 1, LATENCY_SLOTS)

    tiled_rows, sparse_cost = k.variable(rows), k.variable(0)
    with k.when(has_masks):
        sparse_cost.set(masks[BLOCK_ROWS] * step_cost + rows * ROW_OVERHEAD)
        with k.when(sparse_cost.get() < rows * depth * vectors):
            tiled_rows.set(0)
    # A last row on its own is cheaper as a row than as a tile.
    tile_vectors = k.ceil_div(vectors, k.ceil_div(vectors, widest))
    for width, height in enumerate(k.target.tile_rows, start=1):
        with k.when((tile_vectors == width) & (tiled_rows.get() % height == 1)):
            tiled_rows.add(-1)
    tiled = tiled_rows.get()

    with k.when(tiled > 0), k.blocks(vectors, tile_vectors) as (first, count):
        column = first * k.lanes
        for width, height in enumerate(k.target.tile_rows, start=1):
            with k.when(count == width):
                wished = take_wishes(
                    k, wishes, k.maximum(tiled // height, 1), depth * (width * height)
                )
                dense_tiles.variant(width, vectors=width)(
                    k, a=a, b=b + column, start=start + column, c=c + column,
                    rows=tiled, depth=depth, **strides, **wished,
                )  # fmt: skip
    with k.when(tiled < rows):
        wished = take_wishes(k, wishes, rows - tiled, sparse_cost.get() // rows)
        row_masks = k.where(has_masks, (masks + tiled).address, all_steps.address)
        for width in range(1, k.target.widest_panel + 1):
            with k.when(vectors == width):
                sparse_rows.variant(width, vectors=width)(
                    k, a=a + tiled * a_row, b=b, start=start + tiled * start_row,
                    c=c + tiled * c_row, rows=rows - tiled, masks=row_masks, mask_row=has_masks,
                    **strides, **wished,
                )  # fmt: skip


@kernel
def product(
    k: Builder,
    a: Reals,
    a_row: Int,
    a_step: Int,
    b: Reals,
    b_step: Int,
    b_column: Int,
    start: Reals,
    start_row: Int,
    c: Reals,
    c_row: Int,
    rows: Int,
    columns: Int,
    depth: Int,
    skip_zeros: Flag,
    scratch: Reals,
    wishes: Ints,
) -> None:
    """c[i, j] = start[i, j] + sum over s of a[i, s] b[s, j], added in order of s.

    `start` is null for zero, a bias with `start_row` 0, or c itself. Either stride of b is 1, and
    with `skip_zeros` so is either stride of a. Rows of c are written in whole vectors.
    `wishes` is null, or the thread's queue of them.
    """
    panel_size = k.target.widest_panel * k.lanes
    all_masks = Pointer.at((scratch + BLOCK_DEPTH * panel_size).address, INT)
    zeros = k.stack(k.real, panel_size)
    for column_offset in range(0, panel_size, k.lanes):
        zeros.store(column_offset, 0.0)
    has_start = start.address != 0
    usual_columns = k.target.panel_vectors * k.lanes
    n_panels = k.where(columns <= panel_size, 1, k.ceil_div(columns, usual_columns))
    panel_columns = k.ceil_div(k.ceil_div(columns, k.lanes), n_panels) * k.lanes
    block_depth = k.minimum(
        k.value(PANEL_ROOM * usual_columns) // panel_columns & -k.lanes, BLOCK_DEPTH
    )
    is_aligned = (b.address % k.target.vector_bytes == 0) & (b_step % k.lanes == 0)
    is_packed = is_aligned & (b_step <= k.maximum(panel_columns, usual_columns) + k.lanes)

    with k.blocks(rows, BLOCK_ROWS) as (row, n_rows):
        reads_in_place = (b_column == 1) & (is_packed | (n_rows < ROWS_WORTH_PACKING))
        with k.blocks(columns, panel_columns) as (column, n_columns):
            vectors = k.ceil_div(n_columns, k.lanes)
            c_block = c + (row * c_row + column)
            first_start = (start + (row * start_row + column)).address
            so_far = k.variable(k.where(has_start, first_start, zeros.address))
            so_far_row = k.variable(k.where(has_start, start_row, 0))
            with k.blocks(depth, block_depth) as (step, n_steps):
                a_block = a + (row * a_row + step * a_step)
                b_block = b + (step * b_step + column * b_column)
                masks = all_masks + step // block_depth * MASK_WORDS
                block = {"a_row": a_row, "a_step": a_step, "rows": n_rows, "depth": n_steps}
                with k.when(skip_zeros & (column == 0)):
                    _find_nonzeros(k, a=a_block, masks=masks, **block)
                with k.when((b_column == 1) & ~reads_in_place):
                    copy(
                        k, source=b_block, source_row=b_step, out=scratch,
                        out_row=vectors * k.lanes, rows=n_steps, columns=n_columns,
                    )  # fmt: skip
                with k.when(b_column != 1):
                    transpose(
                        k, source=b_block, source_row=b_column, out=scratch,
                        out_row=vectors * k.lanes, rows=n_columns, columns=n_steps,
                    )  # fmt: skip
                _multiply_block(
                    k, a=a_block, c=c_block, c_row=c_row, vectors=vectors,
                    b=k.where(reads_in_place, b_block.address, scratch.address),
                    b_step=k.where(reads_in_place, b_step, vectors * k.lanes),
                    start=so_far.get(), start_row=so_far_row.get(),
                    masks=masks, has_masks=skip_zeros, wishes=wishes, **block,
                )  # fmt: skip
                so_far.set(c_block.address)
                so_far_row.set(c_row)
