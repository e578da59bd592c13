"""Calling the product kernel on strided matrices, and judging what a product costs."""

import operator
from typing import NamedTuple

from brisknet.backends.native.kernels import panels, product, zeros
from brisknet.backends.native.kernels.endings import Ending
from brisknet.backends.native.planning.graph import Graph, ceil_div
from brisknet.backends.native.planning.program import Affine, Size
from brisknet.layers.operations import Parameters


class Matrix(NamedTuple):
    """An address and strides. `density` is the share of values expected not to be zero."""

    address: Affine
    row: int
    column: int = 1
    density: float = 1.0

    @property
    def T(self) -> Matrix:
        return Matrix(self.address, self.column, self.row, self.density)


NARROWEST_TILE_SLOTS = 1.3  # a tile of one vector is bound by its loads
LEAST_PAIRED_SIZES = (16, 16, 32)  # rows, inputs and outputs
ZERO = Matrix(Affine(), 0)


def scratch_for(graph: Graph, depth: int) -> int:
    return product.scratch_bytes(graph.target, depth, graph.uses_bfloat16)


def is_paired(graph: Graph, parameters: Parameters) -> bool:
    """Whether a layer's products are in bfloat16. Rounding would slow a thin one down."""
    sizes = (graph.batch, parameters.fan_in, parameters.outputs)
    return graph.uses_bfloat16 and all(map(operator.ge, sizes, LEAST_PAIRED_SIZES, strict=True))


def _sparse_slots(vectors: int, density: float) -> float:
    return density * zeros.step_slots(vectors, max) + zeros.ROW_OVERHEAD / zeros.BLOCK_DEPTH


def dense_slots(graph: Graph, columns: int) -> float:
    """Multiply-add slots spent on each value of a, when b has so many columns."""
    return max(ceil_div(columns, graph.lanes), NARROWEST_TILE_SLOTS)


def slots(graph: Graph, columns: int, density: float) -> float:
    """The same, where zeros are skipped if that pays."""
    vectors = ceil_div(columns, graph.lanes)
    n_panels = panels.panels_across(vectors, graph.target, max)
    return min(
        dense_slots(graph, columns), n_panels * _sparse_slots(ceil_div(vectors, n_panels), density)
    )


def multiply(
    graph: Graph,
    a: Matrix,
    b: Matrix,
    c: Matrix,
    sizes: tuple[Size, Size, Size],
    scratch: Affine,
    start: Matrix = ZERO,
    paired: bool = False,
    ending: Ending = Ending.NONE,
    kept: Size = 0,
) -> None:
    """Emit c = start + a b. `sizes` are the rows and columns of c, and the depth of the sum."""
    rows, columns, depth = sizes
    # Looking for zeros costs a pass over a, which a narrow product cannot win back.
    is_wide = isinstance(columns, Affine) or columns > 2 * graph.lanes
    graph.writer.call(
        product.paired_product if paired else product.product,
        a=a.address, a_row=a.row, a_step=a.column,
        b=b.address, b_step=b.row, b_column=b.column,
        start=start.address, start_row=start.row, c=c.address, c_row=c.row,
        rows=rows, columns=columns, depth=depth,
        skip_zeros=a.density < 1 and is_wide, scratch=scratch, wishes=graph.wishes,
        ending=ending, kept=kept,
    )  # fmt: skip
