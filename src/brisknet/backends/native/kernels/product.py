"""The one matrix product behind every forward pass and gradient.

It works through panels of b that fit the L1 cache. If a sample of a has many zeros (ReLU, dropout
and pooling leave those), it counts them in each block and skips them where that is the cheaper way.
"""

from typing import Any, NamedTuple

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Flag, Int, Ints, Reals, kernel
from brisknet.backends.native.codegen.targets import Target
from brisknet.backends.native.codegen.values import INT, Pointer, Value
from brisknet.backends.native.kernels.bfloat16 import pair_across, pair_along
from brisknet.backends.native.kernels.layout import copy, transpose
from brisknet.backends.native.kernels.tiles import dense_tiles, sparse_rows
from brisknet.backends.native.kernels.wishes import take_wishes
from brisknet.backends.native.kernels.zeros import (
    BLOCK_DEPTH,
    BLOCK_ROWS,
    MASK_WORDS,
    ROW_OVERHEAD,
    find_nonzeros,
    low_bits,
    sample_nonzeros,
    step_slots,
)

LEAST_BLOCK_DEPTH = 32
DENSE_BLOCK_DEPTH = 160
PANEL_BYTES = 24 * 1024  # of an L1 cache, which the two threads of a core may be sharing
PAIRED_ROOM = BLOCK_ROWS + 32
ROWS_WORTH_PACKING = 8
# Rows that lie about a multiple of this apart crowd into a few sets of the L1 cache.
CROWDING_BYTES, CROWDING_MARGIN = 1024, 16


def scratch_bytes(target: Target, depth: int, paired: bool = False) -> int:
    """A panel of b and the masks. For pairs, another panel and all of a block of a follow."""
    panel = BLOCK_DEPTH * target.widest_panel * target.vector_bytes
    masks = -(-depth // LEAST_BLOCK_DEPTH) * MASK_WORDS * 8
    return panel + masks + paired * (panel + 4 * (depth // 2 + BLOCK_DEPTH) * PAIRED_ROOM)


def _even_part(k: Builder, total: Value, most: Value | int) -> Value:
    return k.ceil_div(total, k.ceil_div(total, most))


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
    sparse_cost: Int,
    wishes: Ints,
    paired: bool,
) -> None:
    """By the sparse inner loop if `sparse_cost` is not 0, which needs `masks`."""
    widest, suffix = len(k.target.tile_rows), "_paired" * paired
    strides = {"a_row": a_row, "a_step": a_step, "b_step": b_step}
    strides |= {"start_row": start_row, "c_row": c_row}
    all_steps = k.stack(INT)
    all_steps[0] = low_bits(k, k.minimum(depth, BLOCK_DEPTH))
    has_masks = sparse_cost != 0
    tiled_rows = k.variable(k.where(has_masks, 0, rows))
    # A last row on its own is cheaper as a row than as a tile.
    tile_vectors = _even_part(k, vectors, widest)
    for width, height in enumerate(k.target.tile_rows, start=1):
        is_lone = (tiled_rows.get() % height == 1) & (depth <= BLOCK_DEPTH)
        with k.when((tile_vectors == width) & is_lone):
            tiled_rows.add(-1)
    tiled = tiled_rows.get()

    with k.when(tiled > 0), k.blocks(vectors, tile_vectors) as (first, count):
        column = first * k.lanes
        for width, height in enumerate(k.target.tile_rows, start=1):
            with k.when(count == width):
                wished = take_wishes(
                    k, wishes, k.maximum(tiled // height, 1), depth * (width * height)
                )
                dense_tiles.variant(f"{width}{suffix}", vectors=width, paired=paired)(
                    k, a=a, b=b + column, start=start + column, c=c + column,
                    rows=tiled, depth=depth, **strides, **wished,
                )  # fmt: skip
    with k.when(tiled < rows):
        wished = take_wishes(k, wishes, rows - tiled, sparse_cost // rows)
        row_masks = k.where(has_masks, (masks + tiled).address, all_steps.address)
        for width in range(1, k.target.widest_panel + 1):
            with k.when(vectors == width):
                sparse_rows.variant(f"{width}{suffix}", vectors=width, paired=paired)(
                    k, a=a + tiled * a_row, b=b, start=start + tiled * start_row,
                    c=c + tiled * c_row, rows=rows - tiled, masks=row_masks, mask_row=has_masks,
                    **strides, **wished,
                )  # fmt: skip


class _Block(NamedTuple):
    """Part of a matrix: its address, and the strides along the depth and across it."""

    address: Pointer
    step: Value
    across: Value


def _lay_out_panel(
    k: Builder, b: _Block, panel: Pointer, steps: Value, columns: Value, spare: Pointer | None
) -> None:
    """Rows of whole vectors, one for each step. Given `spare` room, one for each two steps."""
    out: dict[str, Any] = {"out": panel, "out_row": k.ceil_div(columns, k.lanes) * k.lanes}
    with k.when(b.across == 1):
        move = copy if spare is None else pair_across
        move(k, source=b.address, source_row=b.step, rows=steps, columns=columns, **out)
    with k.when(b.across != 1):
        source: dict[str, Any] = {"source": b.address, "source_row": b.across, "columns": steps}
        if spare is not None:
            pair_along(k, out=spare, out_row=BLOCK_DEPTH, rows=columns, **source)
            source = {"source": spare, "source_row": BLOCK_DEPTH, "columns": k.ceil_div(steps, 2)}
        transpose(k, rows=columns, **source, **out)


def _in_pairs(k: Builder, a: _Block, room: _Block, steps: Value, rows: Value) -> None:
    with k.when(a.step == 1):
        pair_along(
            k, source=a.address, source_row=a.across, out=room.address, out_row=room.across,
            rows=rows, columns=steps,
        )  # fmt: skip
    with k.when(a.step != 1):
        pair_across(
            k, source=a.address, source_row=a.step, out=room.address, out_row=room.step,
            rows=steps, columns=rows,
        )  # fmt: skip


def _reads_in_place(
    k: Builder, b: _Block, panel_columns: Value, rows: Value, is_sparse: Value
) -> Value:
    """Skipping zeros is bound by its loads, so it needs b aligned. Tiles only need it in cache."""
    is_aligned = (b.address.address % k.target.vector_bytes == 0) & (b.step % k.lanes == 0)
    widest = k.maximum(panel_columns, k.target.panel_vectors * k.lanes) + k.lanes
    drift = (b.step * (k.real.bits // 8) + CROWDING_MARGIN) % CROWDING_BYTES
    is_cached = (drift >= 2 * CROWDING_MARGIN) | (b.step <= widest)
    is_good = (is_aligned & (b.step <= widest)) | (is_cached & ~is_sparse)
    return (b.across == 1) & (is_good | (rows < ROWS_WORTH_PACKING))


@kernel
def _product(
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
    paired: bool,
) -> None:
    """c[i, j] = start[i, j] + sum over s of a[i, s] b[s, j], added in order of s.

    `start` is null for zero, a bias with `start_row` 0, or c itself. Either stride of b is 1, and
    with `skip_zeros` so is either stride of a. Rows of c are written in whole vectors.
    `wishes` is null, or the thread's queue of them. `paired` rounds a and b to bfloat16, and
    needs a stride of 1 in a.
    """
    panel_size = k.target.widest_panel * k.lanes
    all_masks = Pointer.at((scratch + BLOCK_DEPTH * panel_size).address, INT)
    per_word = 2 if paired else 1
    spare = Pointer.at(
        (all_masks + k.ceil_div(depth, LEAST_BLOCK_DEPTH) * MASK_WORDS).address, k.real
    )
    zeros = k.stack(k.real, panel_size)
    for column_offset in range(0, panel_size, k.lanes):
        zeros.store(column_offset, 0.0)
    has_start = start.address != 0
    all_vectors = k.ceil_div(columns, k.lanes)
    is_one_panel = all_vectors <= k.target.widest_panel
    panel_vectors = k.where(
        is_one_panel, all_vectors, _even_part(k, all_vectors, k.target.panel_vectors)
    )
    looks = k.variable(skip_zeros)
    with k.when(skip_zeros):
        present, seen = sample_nonzeros(
            k,
            a,
            *(
                k.where(a_step == 1, *pair)
                for pair in ((a_row, a_step), (rows, depth), (depth, rows))
            ),
        )
        looks.set(present * step_slots(k, panel_vectors, paired) < seen * panel_vectors)
    fitting_depth = k.value(PANEL_BYTES // k.target.vector_bytes) // panel_vectors & -k.lanes
    block_depth = k.minimum(k.maximum(fitting_depth, LEAST_BLOCK_DEPTH), BLOCK_DEPTH)
    if not paired:
        # With no masks to fit, a panel is one tile wide and deeper, so c is loaded less often.
        is_deep = ~looks.get() & (rows >= ROWS_WORTH_PACKING)
        tile_vectors = _even_part(k, all_vectors, len(k.target.tile_rows))
        deep = _even_part(k, k.ceil_div(depth, k.lanes), DENSE_BLOCK_DEPTH // k.lanes) * k.lanes
        panel_vectors = k.where(is_deep, tile_vectors, panel_vectors)
        block_depth = k.where(is_deep, deep, block_depth)
    panel_columns = panel_vectors * k.lanes

    with k.blocks(rows, BLOCK_ROWS) as (row, n_rows):
        with k.blocks(columns, panel_columns) as (column, n_columns):
            vectors = k.ceil_div(n_columns, k.lanes)
            c_block = c + (row * c_row + column)
            first_start = (start + (row * start_row + column)).address
            so_far = k.variable(k.where(has_start, first_start, zeros.address))
            so_far_row = k.variable(k.where(has_start, start_row, 0))
            with k.blocks(depth, block_depth * per_word) as (step, n_steps):
                a_block = _Block(a + (row * a_row + step * a_step), a_step, a_row)
                b_block = _Block(b + (step * b_step + column * b_column), b_step, b_column)
                if paired:
                    stride = k.ceil_div(n_rows, k.lanes) * k.lanes | k.lanes
                    room = _Block(
                        spare + (BLOCK_DEPTH * panel_size + (step >> 1) * stride),
                        k.where(a_step == 1, 1, stride),
                        k.where(a_step == 1, block_depth, 1),
                    )
                    with k.when(column == 0):
                        _in_pairs(k, a_block, room, n_steps, n_rows)
                    a_block = room
                masks = all_masks + step // (block_depth * per_word) * MASK_WORDS
                block: dict[str, Any] = {
                    "a": a_block.address,
                    "a_row": a_block.across,
                    "a_step": a_block.step,
                }
                block |= {"rows": n_rows, "depth": k.ceil_div(n_steps, per_word), "masks": masks}
                sparse_cost = k.variable(0)
                with k.when(looks.get()):
                    with k.when(column == 0):
                        find_nonzeros(k, **block)
                    cost = (
                        masks[BLOCK_ROWS] * step_slots(k, vectors, paired) + n_rows * ROW_OVERHEAD
                    )
                    sparse_cost.set(k.where(cost < n_rows * block["depth"] * vectors, cost, 0))
                reads_in_place = _reads_in_place(
                    k, b_block, panel_columns, n_rows, sparse_cost.get() != 0
                ) & int(not paired)
                with k.when(~reads_in_place):
                    _lay_out_panel(
                        k, b_block, scratch, n_steps, n_columns, spare if paired else None
                    )
                _multiply_block.variant(per_word, paired=paired)(
                    k, c=c_block, c_row=c_row, vectors=vectors,
                    b=k.where(reads_in_place, b_block.address.address, scratch.address),
                    b_step=k.where(reads_in_place, b_step, vectors * k.lanes),
                    start=so_far.get(), start_row=so_far_row.get(),
                    sparse_cost=sparse_cost.get(), wishes=wishes, **block,
                )  # fmt: skip
                so_far.set(c_block.address)
                so_far_row.set(c_row)


product = _product.variant("exact", paired=False)
paired_product = _product.variant("paired", paired=True)
