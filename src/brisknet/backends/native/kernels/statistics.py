"""Running statistics of a matrix's columns."""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Doubles, Int, Reals, kernel
from brisknet.backends.native.codegen.values import FLOAT64


@kernel
def column_sums(
    k: Builder, x: Reals, stride: Int, rows: Int, columns: Int, weights: Doubles, out: Doubles
) -> None:
    """Update four rows of `out`: the lowest, the highest, and the weighted sums of x and x².

    `weights` may be null. Rows without weight are passed over.
    """
    lowest, highest, total, squares = (out + row * stride for row in range(4))
    with k.loop(columns, step=k.lanes) as column:
        low, high = (k.variable(each.load(column).to(k.real)) for each in (lowest, highest))
        first, second = (k.variable(0.0, k.vector) for _ in range(2))
        with k.loop(rows) as row:
            weight = k.variable(1.0, k.real)
            with k.when(weights.address != 0):
                weight.set(weights[row].to(k.real))
            with k.when(weight.get() > 0.0):
                values = x.load(row * stride + column)
                low.set(k.minimum(low.get(), values))
                high.set(k.maximum(high.get(), values))
                first.add(weight.get() * values)
                second.add(weight.get() * values * values)
        lowest.store(column, low.get().to(FLOAT64))
        highest.store(column, high.get().to(FLOAT64))
        total.store(column, total.load(column) + first.get().to(FLOAT64))
        squares.store(column, squares.load(column) + second.get().to(FLOAT64))
