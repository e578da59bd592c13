"""Cutting a product into panels of b that fit the L1 cache, and laying them out for its loops."""

from collections.abc import Callable
from typing import Any, NamedTuple

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.targets import PAGE_BYTES, Target
from brisknet.backends.native.codegen.values import Pointer, Value
from brisknet.backends.native.kernels.bfloat16 import pair_across, pair_along
from brisknet.backends.native.kernels.layout import copy, transpose
from brisknet.backends.native.kernels.zeros import (
    BLOCK_DEPTH,
    sample_nonzeros,
    step_slots,
)

LEAST_BLOCK_DEPTH = 32
DENSE_BLOCK_DEPTH = 160  # of one tile's width, which takes no more room than the widest panel
GRAIN = 4  # a panel's depth is a multiple of this
PANEL_BYTES = 30 * 1024  # of an L1 cache; where two threads share one, less is no faster
ROWS_WORTH_PACKING = 8
# Rows that lie about a multiple of this apart crowd into a few sets of the L1 cache.
CROWDING_BYTES, CROWDING_MARGIN = 1024, 16
# Rows that each lie in a page of their own overflow the TLB, which slows every row of a.
ROWS_WORTH_FEWER_PAGES = 64


class Block(NamedTuple):
    """Part of a matrix: its address, and the strides along the depth and across it."""

    address: Pointer
    step: Value
    across: Value


def even_part(k: Builder, total: Value, most: Value | int) -> Value:
    """The size of the fewest even parts. By a branch, so small products wait for no division."""
    part = k.variable(total)
    with k.when(total > most):
        part.set(k.ceil_div(total, k.ceil_div(total, most)))
    return part.get()


def panels_across[Count: (int, Value)](
    vectors: Count, target: Target, maximum: Callable[[Count, Count], Count]
) -> Count:
    """Rather too wide than too narrow, since the sums of a narrow row wait on each other."""
    fewest = (vectors + target.widest_panel - 1) // target.widest_panel
    return maximum((vectors + 1) // target.panel_vectors, fewest)


def blocking(
    k: Builder, a: Block, sizes: tuple[Value, Value, Value], skip_zeros: Value, paired: bool
) -> tuple[Value, Value, Value]:
    """Whether to look for zeros, the number of panels across b, and the words along each."""
    rows, columns, depth = sizes
    vectors, target = k.ceil_div(columns, k.lanes), k.target
    looks, words = k.variable(skip_zeros), k.variable(0)
    n_panels, width = k.variable(1), k.variable(vectors)
    with k.when(vectors > target.widest_panel):
        n_panels.set(panels_across(vectors, target, k.maximum))
        width.set(k.ceil_div(vectors, n_panels.get()))
    with k.when(skip_zeros):
        stride, lines, length = (
            k.where(a.step == 1, *pair)
            for pair in ((a.across, a.step), (rows, depth), (depth, rows))
        )
        present, seen = sample_nonzeros(k, a.address, stride, lines, length)
        looks.set(present * step_slots(width.get(), k.maximum, paired) < seen * width.get())
    # With no masks to fit, a panel is one tile wide and deeper, so c is loaded less often.
    is_deep = ~looks.get() & (rows >= ROWS_WORTH_PACKING) & int(not paired)
    with k.when(is_deep):
        n_panels.set(k.ceil_div(vectors, len(target.tile_rows)))
        words.set(even_part(k, k.ceil_div(depth, k.lanes), DENSE_BLOCK_DEPTH // k.lanes) * k.lanes)
    with k.when(~is_deep):
        fitting = k.value(PANEL_BYTES // target.vector_bytes) // width.get() & -GRAIN
        most = k.minimum(k.maximum(fitting, LEAST_BLOCK_DEPTH), BLOCK_DEPTH)
        words.set(k.ceil_div(even_part(k, k.ceil_div(depth, 1 + paired), most), GRAIN) * GRAIN)
    return looks.get(), n_panels.get(), words.get()


def reads_in_place(
    k: Builder, b: Block, panel_columns: Value, rows: Value, is_sparse: Value
) -> Value:
    """Skipping zeros is bound by its loads, so it needs b aligned. Tiles only need it in cache."""
    is_aligned = (b.address.address % k.target.vector_bytes == 0) & (b.step % k.lanes == 0)
    widest = k.maximum(panel_columns, k.target.panel_vectors * k.lanes) + k.lanes
    step_bytes = b.step * (k.real.bits // 8)
    drift = (step_bytes + CROWDING_MARGIN) % CROWDING_BYTES
    is_cached = (drift >= 2 * CROWDING_MARGIN) | (b.step <= widest)
    is_near = (step_bytes < PAGE_BYTES) | (rows < ROWS_WORTH_FEWER_PAGES)
    is_good = is_cached & is_near & (is_aligned | ~is_sparse)
    return (b.across == 1) & (is_good | (rows < ROWS_WORTH_PACKING))


def lay_out_panel(
    k: Builder, b: Block, panel: Pointer, steps: Value, columns: Value, spare: Pointer | None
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


def in_pairs(k: Builder, a: Block, room: Block, steps: Value, rows: Value) -> None:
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
