"""Looking up a position that may lie between two rows of a table."""

from brisknet.formulas.namespace import Array, Namespace


def neighbours(
    xp: Namespace, position: Array, last: Array, gain: Array
) -> tuple[Array, Array, Array]:
    """The row at or below `position` in rows 0 to `last`, and the weights of it and the next."""
    position = xp.minimum(xp.where(position > 0.0, position, 0.0), last)
    below = xp.minimum(xp.floor(position), last - 1.0)
    second = gain * (position - below)
    return below, gain - second, second
