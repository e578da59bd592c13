"""The shuffle of NumPy's RandomState, draw for draw, without its unpredictable branches."""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Int32s, Ints, kernel
from brisknet.backends.native.codegen.system import call_for_result
from brisknet.backends.native.codegen.values import BOOL, INT, UINT32, UINT64


@kernel
def shuffle(k: Builder, order: Int32s, count: Int, generator: Ints, next_uint32: Int) -> None:
    """Each place, from the last, swaps with the first masked draw that is not beyond it."""
    place = k.variable(count - 1)
    with k.while_(lambda: place.get() > 0):
        here = place.get()
        unused_bits = k.intrinsic("ctlz.i64", INT, here, k.value(1, BOOL)).to(UINT64)
        mask = (k.value(-1, UINT64) >> unused_bits).to(INT)
        drawn = call_for_result(next_uint32, UINT32, generator).to(INT) & mask
        there = k.minimum(drawn, here)
        order[here], order[there] = order[there], order[here]
        place.set(here - (drawn <= here).to(INT))
