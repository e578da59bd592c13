"""Random bits as a hash of where they are used, on unsigned 32-bit integers.

With no generator state, every back end and thread count draws the same bits, and the backward
pass draws them again instead of storing them.
"""

from brisknet.formulas.namespace import Array, Namespace

GOLDEN_RATIO = 0x9E3779B9


def draw(key: Array, counter: Array) -> Array:
    """The `counter`-th number of the stream `key`, mixed with MurmurHash3's final constants."""
    bits = key + counter * GOLDEN_RATIO
    bits = (bits ^ (bits >> 16)) * 0x85EBCA6B
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35
    return bits ^ (bits >> 16)


def row_key(seed: Array, stream: Array, step: Array, row: Array) -> Array:
    """The key of one batch row at one step. Each layer that draws has a `stream` of its own."""
    return draw(draw(draw(seed, stream), step), row)


def dropout_threshold(rate: float) -> int:
    return int(rate * 2**32)


def dropout(xp: Namespace, x: Array, bits: Array, threshold: Array, boost: Array) -> Array:
    """`boost` is 1 / (1 - rate), which keeps the expected value."""
    return xp.where(bits < threshold, 0.0, x * boost)
