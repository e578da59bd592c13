"""Rearranging grids as a batch is taken: channels last, shifted and flipped."""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Flag, Int, Ints, Reals, kernel
from brisknet.backends.native.codegen.values import INT, UINT32, Value
from brisknet.backends.native.codegen.vector_math import VectorMath
from brisknet.backends.native.kernels.gather import data_row
from brisknet.formulas import augmentation, noise

RANK = 3


@kernel
def arrange(
    k: Builder,
    x: Reals,
    out: Reals,
    stride: Int,
    rows: Int,
    axes: Ints,
    channels: Int,
    channel_stride: Int,
    flips: Flag,
    seed: Int,
    step: Int,
    places: Ints,
    first_row: Int,
) -> None:
    """For each of three axes, `axes` gives its length, stride in x, reach and number."""
    with k.loop(rows) as row:
        parts = (seed, k.value(augmentation.STREAM), step, data_row(k, places, first_row + row))
        key = noise.row_key(*(part.to(UINT32) for part in parts))
        is_flipped = flips & (
            augmentation.flip_draw(key, k.value(augmentation.FLIP_DRAW, UINT32)) > 0
        )
        lengths, strides, reaches, numbers = (
            [axes[4 * axis + i] for axis in range(RANK)] for i in range(4)
        )
        shifts = [
            augmentation.shift_draw(key, number.to(UINT32), (2 * reach + 1).to(UINT32)).to(INT)
            - reach
            for number, reach in zip(numbers, reaches, strict=True)
        ]

        def offset(axis: int, index: Value) -> Value:
            flip = is_flipped & int(axis == RANK - 1)
            source: Value = augmentation.source_index(
                VectorMath(k), index, lengths[axis], shifts[axis], flip
            )
            return source * strides[axis]

        with k.loop(lengths[0]) as plane, k.loop(lengths[1]) as line, k.loop(channels) as channel:
            here = x + (
                row * stride + offset(0, plane) + offset(1, line) + channel * channel_stride
            )
            there = out + (
                row * stride + (plane * lengths[1] + line) * lengths[2] * channels + channel
            )
            with k.loop(lengths[2]) as cell:
                there[cell * channels] = here[offset(2, cell)]
