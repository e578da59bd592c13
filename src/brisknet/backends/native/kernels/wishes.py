"""Memory that a thread will soon write, fetched a few lines at a time while it multiplies.

Writing to a line that another core has read takes up to 10 ns when the cores share no cache, and
such writes do not overlap with each other. They do overlap with arithmetic.
"""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Flag, Int, Ints, kernel
from brisknet.backends.native.codegen.values import UINT8, Pointer, Value

LINE_BYTES = 64
MOST_WISHES = 30
# A queue holds its length, the position of its head, then a start and an end for each wish.
QUEUE_BYTES = 8 * (2 + 2 * MOST_WISHES)
SLOTS_PER_LINE = 40


@kernel
def wish(k: Builder, queue: Ints, start: Int, n_bytes: Int, is_first: Flag) -> None:
    with k.when(is_first):
        queue[0] = queue[1] = 0
    length = queue[0]
    with k.when((length < MOST_WISHES) & (n_bytes > 0)):
        queue[2 + 2 * length], queue[3 + 2 * length] = start, start + n_bytes
        queue[0] = length + 1


def take_wishes(k: Builder, queue: Pointer, turns: Value, slots: Value) -> dict[str, Value]:
    """The arguments for `grant` in a loop of `turns`, each of which costs `slots`."""
    start, last, pace = (k.variable(0) for _ in range(3))
    with k.when(queue.address != 0), k.when(queue[1] < queue[0]):
        head = queue + (2 + 2 * queue[1])
        first, end = head[0], head[1]
        needed = k.ceil_div(end - first, turns * LINE_BYTES)
        pace.set(k.minimum(slots // SLOTS_PER_LINE + 1, needed) * LINE_BYTES)
        start.set(first)
        last.set(end - 1)
        head[0] = first + turns * pace.get()
        queue[1] = queue[1] + (head[0] >= end).to(first.type)
    return {"wished": start.get(), "last_wished": last.get(), "wish_pace": pace.get()}


def grant(k: Builder, turn: Value, wished: Value, last_wished: Value, wish_pace: Value) -> None:
    with k.when(wish_pace != 0):
        first = wished + turn * wish_pace
        end = k.minimum(first + wish_pace, last_wished)
        with k.loop(end, start=first, step=LINE_BYTES) as address:
            Pointer.at(address, UINT8).prefetch(for_writing=True)
