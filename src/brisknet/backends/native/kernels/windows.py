"""Moving the contents of windows. Tables of offsets hold the geometry, so rank does not matter."""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Ints, Reals, kernel

POSITIONS_AT_ONCE = 4


@kernel
def clear(k: Builder, out: Reals, count: Int) -> None:
    with k.loop(count, step=k.lanes) as at:
        out.store(at, 0.0)


@kernel
def move_runs(
    k: Builder, source: Reals, source_at: Ints, out: Reals, out_at: Ints, count: Int, lengths: Ints
) -> None:
    """Copy `count` runs of exactly the given `lengths`."""
    with k.loop(count) as run:
        here, there = source + source_at[run], out + out_at[run]
        k.each_vector(lengths[run], lambda at, mask: there.store(at, here.load(at), mask))


@kernel
def unfold(
    k: Builder,
    grid: Reals,
    positions: Ints,
    pieces: Ints,
    n_pieces: Int,
    patches: Reals,
    stride: Int,
    count: Int,
) -> None:
    """Write the window at each position as a row of `patches`, a vector at a time.

    `pieces` lists each vector's offset in the window and in the row, and how many lanes count.
    They ascend, so each overwrites the spare lanes of the one before.
    """
    with k.loop(count, step=POSITIONS_AT_ONCE) as first:
        chosen = [k.minimum(first + i, count - 1) for i in range(POSITIONS_AT_ONCE)]
        pairs = [(grid + positions[each], patches + each * stride) for each in chosen]
        with k.loop(3 * n_pieces, step=3) as piece:
            in_window, in_row = pieces[piece], pieces[piece + 1]
            for window, row in pairs:
                row.store(in_row, window.load(in_window))


@kernel
def fold(
    k: Builder,
    grid: Reals,
    positions: Ints,
    pieces: Ints,
    n_pieces: Int,
    patches: Reals,
    stride: Int,
    count: Int,
    spacing: Int,
) -> None:
    """The transpose of `unfold`: add each row onto its window.

    Positions are visited `spacing` apart, since a load that straddles a recent store must wait.
    """
    with k.loop(spacing) as phase, k.loop(count, start=phase, step=spacing) as position:
        window, row = grid + positions[position], patches + position * stride
        with k.loop(3 * n_pieces, step=3) as piece:
            values = k.where(k.first_lanes(pieces[piece + 2]), row.load(pieces[piece + 1]), 0.0)
            at = pieces[piece]
            window.store(at, window.load(at) + values)
