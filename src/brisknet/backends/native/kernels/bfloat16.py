"""Factors rounded to bfloat16, two steps of the depth to a 32-bit word, and their dot product.

The words travel as `real`s, so a product on them is the usual one of half the depth.
"""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Reals, kernel
from brisknet.backends.native.codegen.values import Type, Value


def _halves(k: Builder) -> Type:
    return Type("b", 16, 2 * k.lanes)


def dot_add(k: Builder, a: Value, b: Value, total: Value) -> Value:
    """Each lane gains the two products of its halves, in float32."""
    pairs = (each.view(_halves(k)) for each in (a, b))
    return k.intrinsic("x86.avx512bf16.dpbf16ps.512", k.vector, total, *pairs)


def _rounded(k: Builder, first: Value, second: Value) -> Value:
    """Both vectors' values, end to end."""
    halves = k.intrinsic("x86.avx512bf16.cvtne2ps2bf16.512", _halves(k), second, first)
    return halves.view(Type("u", 16, 2 * k.lanes))


@kernel
def pair_along(
    k: Builder, source: Reals, source_row: Int, out: Reals, out_row: Int, rows: Int, columns: Int
) -> None:
    """Pair neighbouring columns. An odd one out is paired with zero."""
    whole = columns & (-2 * k.lanes)
    masks = [k.first_lanes(columns - whole - start) for start in (0, k.lanes)]
    with k.loop(rows) as row:
        here, there = source + row * source_row, out + row * out_row
        with k.loop(whole, step=2 * k.lanes) as column:
            vectors = (here.load(column + start) for start in (0, k.lanes))
            there.store(column >> 1, _rounded(k, *vectors).view(k.vector))
        with k.when(whole < columns):
            vectors = (here.load(whole + i * k.lanes, mask) for i, mask in enumerate(masks))
            there.store(whole >> 1, _rounded(k, *vectors).view(k.vector))


@kernel
def pair_across(
    k: Builder, source: Reals, source_row: Int, out: Reals, out_row: Int, rows: Int, columns: Int
) -> None:
    """Pair neighbouring rows, likewise."""
    zipped = [lane // 2 + lane % 2 * k.lanes for lane in range(2 * k.lanes)]
    with k.loop(rows, step=2) as row:
        here, there = source + row * source_row, out + (row >> 1) * out_row
        for has_second in (True, False):
            with (
                k.when((row + 1 < rows) == int(has_second)),
                k.loop(columns, step=k.lanes) as column,
            ):
                second = here.load(source_row + column) if has_second else k.value(0.0, k.vector)
                halves = _rounded(k, here.load(column), second)
                there.store(column, halves.shuffle(halves, zipped).view(k.vector))
