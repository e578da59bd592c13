"""Random shifts and flips of a grid."""

from brisknet.formulas.namespace import Array, Namespace
from brisknet.formulas.noise import draw

STREAM = 0  # the layers' streams start at 1
FLIP_DRAW = 3  # after one draw for each axis
CELLS_PER_SHIFT = 14


def reach(length: int) -> int:
    """The furthest shift along an axis: 2 cells of 28."""
    return round(length / CELLS_PER_SHIFT)


def shift_draw(key: Array, axis: Array, choices: Array) -> Array:
    """A number below `choices`, which is 2 reach + 1."""
    return (draw(key, axis) >> 8) % choices


def flip_draw(key: Array, counter: Array) -> Array:
    return draw(key, counter) >> 31


def source_index(
    xp: Namespace, index: Array, length: Array, shift: Array, is_flipped: Array
) -> Array:
    """Where a cell comes from. The edge is repeated, which suits a background of any colour."""
    moved = xp.minimum(xp.maximum(index + shift, 0), length - 1)
    return xp.where(is_flipped, length - 1 - moved, moved)
