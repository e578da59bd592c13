"""A dense layer with so few outputs that they would leave most lanes of a vector empty."""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Reals, kernel
from brisknet.backends.native.codegen.values import Value
from brisknet.backends.native.kernels.layout import copy, transpose

ROWS_AT_ONCE = 8  # enough to hide the latency of a multiply-add


def _sum_of_each(k: Builder, vectors: list[Value]) -> Value:
    """Lane i gets the sum of vector i, added in the same order whatever i is."""
    evens, odds = (range(first, 2 * k.lanes, 2) for first in (0, 1))
    while len(vectors) > 1:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [one.shuffle(other, evens) + one.shuffle(other, odds) for one, other in pairs]
    return vectors[0]


@kernel
def thin_linear(
    k: Builder,
    x: Reals,
    x_row: Int,
    weights: Reals,
    biases: Reals,
    out: Reals,
    out_row: Int,
    rows: Int,
    inputs: Int,
    outputs: Int,
    scratch: Reals,
) -> None:
    """out = x W + b, with the inputs in the lanes. `outputs` are at most a vector's.

    `scratch` holds W transposed: a vector's worth of rows, each of whole vectors.
    """
    stride = k.ceil_div(inputs, k.lanes) * k.lanes
    with k.when(outputs == 1):
        copy(k, source=weights, source_row=0, out=scratch, out_row=0, rows=1, columns=inputs)
    with k.when(outputs > 1):
        transpose(
            k, source=weights, source_row=outputs, out=scratch, out_row=stride,
            rows=inputs, columns=outputs,
        )  # fmt: skip
    by_output, by_row = (k.stack(k.real, k.lanes * k.lanes) for _ in range(2))

    def products(column: Value, some_rows: list[Value]) -> list[Value]:
        sums, starts = (
            [k.variable(0.0, k.vector) for _ in some_rows],
            [x + row * x_row for row in some_rows],
        )

        def add(at: Value, mask: Value | None) -> None:
            factor = scratch.load(column * stride + at, mask)
            for total, values in zip(sums, starts, strict=True):
                total.set(k.multiply_add(values.load(at, mask), factor, total.get()))

        k.each_vector(inputs, add)
        return [total.get() for total in sums]

    with k.blocks(rows, k.lanes) as (first, count):
        block = [k.minimum(first + i, rows - 1) for i in range(k.lanes)]
        with k.loop(outputs) as column:
            groups = (block[i : i + ROWS_AT_ONCE] for i in range(0, k.lanes, ROWS_AT_ONCE))
            sums = [each for group in groups for each in products(column, group)]
            by_output.store(column * k.lanes, _sum_of_each(k, sums) + biases[column])
        transpose(
            k, source=by_output, source_row=k.lanes, out=by_row, out_row=k.lanes,
            rows=outputs, columns=count,
        )  # fmt: skip
        copy(
            k, source=by_row, source_row=k.lanes, out=out + first * out_row, out_row=out_row,
            rows=count, columns=outputs,
        )  # fmt: skip
