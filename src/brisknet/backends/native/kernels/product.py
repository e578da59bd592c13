"""The one matrix product behind every forward pass and gradient.

It works through panels of b that fit the L1 cache. If a sample of a has many zeros (ReLU, dropout
and pooling leave those), it counts them in each block and skips them where that is the cheaper way.
"""

from typing import Any

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Flag, Int, Ints, Reals, kernel
from brisknet.backends.native.codegen.targets import Target
from brisknet.backends.native.codegen.values import INT, Pointer, Value
from brisknet.backends.native.kernels.endings import Ending
from brisknet.backends.native.kernels.panels import (
    LEAST_BLOCK_DEPTH,
    Block,
    blocking,
    even_part,
    in_pairs,
    lay_out_panel,
    reads_in_place,
)
from brisknet.backends.native.kernels.tiles import dense_tiles, sparse_rows
from brisknet.backends.native.kernels.wishes import take_wishes
from brisknet.backends.native.kernels.zeros import (
    BLOCK_DEPTH,
    BLOCK_ROWS,
    MASK_WORDS,
    cheapest_loop,
    find_nonzeros,
    low_bits,
    two_row_widths,
)

PAIRED_ROOM = BLOCK_ROWS + 32


def scratch_bytes(target: Target, depth: int, paired: bool = False) -> int:
    """A panel of b and the masks. For pairs, another panel and all of a block of a follow."""
    panel = BLOCK_DEPTH * target.widest_panel * target.vector_bytes
    masks = -(-depth // LEAST_BLOCK_DEPTH) * MASK_WORDS * 8
    return panel + masks + paired * (panel + 4 * (depth // 2 + BLOCK_DEPTH) * PAIRED_ROOM)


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
    sparse_height: Int,
    sparse_cost: Int,
    ending: Int,
    kept: Int,
    wishes: Ints,
    paired: bool,
) -> None:
    """By the sparse inner loop if `sparse_height` is not 0, which needs `masks`."""
    widest, suffix = len(k.target.tile_rows), "_paired" * paired
    common = {"a_row": a_row, "a_step": a_step, "b_step": b_step}
    common |= {"start_row": start_row, "c_row": c_row, "ending": ending, "kept": kept}
    all_steps = k.stack(INT)
    all_steps[0] = low_bits(k, k.minimum(depth, BLOCK_DEPTH))
    has_masks = sparse_height != 0
    tiled_rows = k.variable(k.where(has_masks, 0, rows))
    # A last row on its own is cheaper as a row than as a tile.
    tile_vectors = even_part(k, vectors, widest)
    for width, height in enumerate(k.target.tile_rows, start=1):
        with k.when((tile_vectors == width) & (rows % height == 1)):
            with k.when(~has_masks & (depth <= BLOCK_DEPTH)):
                tiled_rows.set(rows - 1)
    tiled = tiled_rows.get()

    with k.when(tiled > 0), k.shares(vectors, k.ceil_div(vectors, widest)) as (first, count):
        column = first * k.lanes
        for width, height in enumerate(k.target.tile_rows, start=1):
            with k.when(count == width):
                wished = take_wishes(
                    k, wishes, k.maximum(tiled // height, 1), depth * (width * height)
                )
                dense_tiles.variant(f"{width}{suffix}", vectors=width, paired=paired)(
                    k, a=a, b=b + column, start=start + column, c=c + column,
                    rows=tiled, depth=depth, **common, **wished,
                )  # fmt: skip

    def skip_zeros(first: Value, end: Value, height: int, widths: range) -> None:
        wished = take_wishes(k, wishes, (end - first) // height, sparse_cost * height // rows)
        row_masks = k.where(has_masks, (masks + first).address, all_steps.address)
        for width in widths:
            with k.when(vectors == width):
                label = f"{width}x{height}{suffix}"
                sparse_rows.variant(label, vectors=width, height=height, paired=paired)(
                    k, a=a + first * a_row, b=b, start=start + first * start_row,
                    c=c + first * c_row, rows=end - first, masks=row_masks, mask_row=has_masks,
                    **common, **wished,
                )  # fmt: skip

    done = k.where(sparse_height == 2, rows & -2, tiled)
    with k.when(done > tiled):
        skip_zeros(tiled, done, 2, two_row_widths(k.target, paired))
    with k.when(done < rows):
        skip_zeros(done, rows, 1, range(1, k.target.widest_panel + 1))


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
    ending: Int,
    kept: Reals,
    paired: bool,
) -> None:
    """c[i, j] = start[i, j] + sum over s of a[i, s] b[s, j], added in order of s.

    `start` is null for zero, a bias with `start_row` 0, or c itself. Either stride of b is 1, and
    with `skip_zeros` so is either stride of a. Rows of c are written in whole vectors.
    `wishes` is null, or the thread's queue of them. `paired` rounds a and b to bfloat16, and
    needs a stride of 1 in a. An `Ending` is applied last; for a gradient, the activations are
    `kept` in a matrix laid out like c.
    """
    panel_size = k.target.widest_panel * k.lanes
    all_masks = Pointer.at((scratch + BLOCK_DEPTH * panel_size).address, INT)
    per_word = 2 if paired else 1
    spare = Pointer.at(
        (all_masks + k.ceil_div(depth, LEAST_BLOCK_DEPTH) * MASK_WORDS).address, k.real
    )
    looks, n_panels, block_depth = blocking(
        k, Block(a, a_step, a_row), (rows, columns, depth), skip_zeros, paired
    )
    all_vectors = k.ceil_div(columns, k.lanes)
    zeros, has_start = k.stack(k.real, panel_size), start.address != 0
    with k.when(~has_start), k.loop(k.minimum(columns, panel_size), step=k.lanes) as column:
        zeros.store(column, 0.0)

    with k.blocks(rows, BLOCK_ROWS) as (row, n_rows):
        with k.shares(all_vectors, n_panels) as (first_vector, vectors):
            column = first_vector * k.lanes
            n_columns = k.minimum(columns - column, vectors * k.lanes)
            c_block = c + (row * c_row + column)
            first_start = (start + (row * start_row + column)).address
            so_far = k.variable(k.where(has_start, first_start, zeros.address))
            so_far_row = k.variable(k.where(has_start, start_row, 0))
            n_blocks = k.variable(0)
            with k.blocks(depth, block_depth * per_word) as (step, n_steps):
                a_block = Block(a + (row * a_row + step * a_step), a_step, a_row)
                b_block = Block(b + (step * b_step + column * b_column), b_step, b_column)
                if paired:
                    stride = k.ceil_div(n_rows, k.lanes) * k.lanes | k.lanes
                    room = Block(
                        spare + (BLOCK_DEPTH * panel_size + (step >> 1) * stride),
                        k.where(a_step == 1, 1, stride),
                        k.where(a_step == 1, block_depth, 1),
                    )
                    with k.when(column == 0):
                        in_pairs(k, a_block, room, n_steps, n_rows)
                    a_block = room
                masks = all_masks + n_blocks.get() * MASK_WORDS
                n_blocks.add(1)
                block: dict[str, Any] = {
                    "a": a_block.address,
                    "a_row": a_block.across,
                    "a_step": a_block.step,
                }
                block |= {"rows": n_rows, "depth": k.ceil_div(n_steps, per_word), "masks": masks}
                height, cost = k.variable(0), k.variable(0)
                with k.when(looks):
                    with k.when(column == 0):
                        find_nonzeros(k, **block)
                    found = cheapest_loop(k, masks, (n_rows, vectors, block["depth"]), paired)
                    height.set(found.height)
                    cost.set(found.cost)
                is_in_place = reads_in_place(
                    k, b_block, vectors * k.lanes, n_rows, height.get() != 0
                ) & int(not paired)
                with k.when(~is_in_place):
                    lay_out_panel(
                        k, b_block, scratch, n_steps, n_columns, spare if paired else None
                    )
                _multiply_block.variant(per_word, paired=paired)(
                    k, c=c_block, c_row=c_row, vectors=vectors,
                    b=k.where(is_in_place, b_block.address.address, scratch.address),
                    b_step=k.where(is_in_place, b_step, vectors * k.lanes),
                    start=so_far.get(), start_row=so_far_row.get(),
                    sparse_height=height.get(), sparse_cost=cost.get(), wishes=wishes,
                    ending=k.where(step + n_steps == depth, ending, Ending.NONE),
                    kept=kept.address - c.address, **block,
                )  # fmt: skip
                so_far.set(c_block.address)
                so_far_row.set(c_row)


product = _product.variant("exact", paired=False)
paired_product = _product.variant("paired", paired=True)
