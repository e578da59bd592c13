"""Batch normalisation.

Rows are walked in stretches of `period` values, which is a whole number of both cells and vectors
(or the whole row), so that few channels still fill the lanes. Values per channel are kept repeated
over that period, in the rows of a table of `Figure`s that lie `pitch` apart.
"""

from collections.abc import Callable
from enum import IntEnum

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Doubles, Flag, Int, Reals, kernel
from brisknet.backends.native.codegen.values import FLOAT64, Pointer, Value
from brisknet.backends.native.codegen.vector_math import VectorMath
from brisknet.formulas import normalisation


class Figure(IntEnum):
    MEAN = 0
    SCALE = 1
    BIAS = 2
    INVERSE = 3
    DRIFT = 4
    SPREAD = 5


def _walk(
    k: Builder,
    rows: Value,
    stride: Value,
    columns: Value,
    period: Value,
    body: Callable[[Value, Value, Value | None], None],
) -> None:
    """Run `body(offset, phase, mask)` on each vector."""
    with k.loop(rows) as row, k.blocks(columns, period) as (first, count):
        origin = row * stride + first
        k.each_vector(count, lambda phase, mask: body(origin + phase, phase, mask))


def _figures(table: Pointer, pitch: Value, phase: Value, *names: Figure) -> list[Value]:
    return [table.load(pitch * name + phase) for name in names]


@kernel
def sum_values(
    k: Builder,
    x: Reals,
    stride: Int,
    rows: Int,
    columns: Int,
    period: Int,
    pitch: Int,
    sums: Doubles,
) -> None:
    """Add x and x² onto two rows of `sums`. In double precision, the variance will not cancel."""

    def add(at: Value, phase: Value, mask: Value | None) -> None:
        values = x.load(at, mask).to(FLOAT64)
        sums.store(phase, sums.load(phase) + values)
        sums.store(pitch + phase, sums.load(pitch + phase) + values * values)

    _walk(k, rows, stride, columns, period, add)


@kernel
def sum_gradients(
    k: Builder,
    x: Reals,
    dq: Reals,
    stride: Int,
    rows: Int,
    columns: Int,
    period: Int,
    pitch: Int,
    table: Reals,
    sums: Reals,
) -> None:
    """Add dq and dq (x - mean) onto two rows of `sums`."""

    def add(at: Value, phase: Value, mask: Value | None) -> None:
        gradient, (mean,) = dq.load(at, mask), _figures(table, pitch, phase, Figure.MEAN)
        sums.store(phase, sums.load(phase) + gradient)
        sums.store(pitch + phase, sums.load(pitch + phase) + gradient * (x.load(at, mask) - mean))

    _walk(k, rows, stride, columns, period, add)


@kernel
def normalise(
    k: Builder,
    x: Reals,
    out: Reals,
    stride: Int,
    rows: Int,
    columns: Int,
    period: Int,
    pitch: Int,
    table: Reals,
) -> None:
    def apply(at: Value, phase: Value, _: Value | None) -> None:
        figures = _figures(table, pitch, phase, Figure.MEAN, Figure.SCALE, Figure.BIAS)
        out.store(at, normalisation.normalise(x.load(at), *figures))

    _walk(k, rows, stride, columns, period, apply)


@kernel
def normalise_gradient(
    k: Builder,
    x: Reals,
    dq: Reals,
    out: Reals,
    stride: Int,
    rows: Int,
    columns: Int,
    period: Int,
    pitch: Int,
    table: Reals,
) -> None:
    def apply(at: Value, phase: Value, _: Value | None) -> None:
        mean, *figures = _figures(
            table, pitch, phase, Figure.MEAN, Figure.SCALE, Figure.DRIFT, Figure.SPREAD
        )
        out.store(at, normalisation.normalise_backward(dq.load(at), x.load(at) - mean, *figures))

    _walk(k, rows, stride, columns, period, apply)


@kernel
def fold_into_weights(
    k: Builder, weights: Reals, out: Reals, fan_in: Int, channels: Int, pitch: Int, table: Reals
) -> None:
    """Write weights and biases that give at once what these would give once normalised."""
    with k.loop(fan_in + 1) as row, k.loop(channels, step=k.lanes) as channel:
        at = row * channels + channel
        mean, scale, bias = _figures(table, pitch, channel, Figure.MEAN, Figure.SCALE, Figure.BIAS)
        out.store(at, weights.load(at) * scale)
        with k.when(row == fan_in):
            out.store(at, normalisation.normalise(weights.load(at), mean, scale, bias))


def _channel_totals(
    k: Builder,
    sums: Pointer,
    chunks: Value,
    chunk_stride: Value,
    channel: Value,
    channels: Value,
    period: Value,
    pitch: Value,
) -> list[Value]:
    totals = [k.variable(0.0, FLOAT64) for _ in range(2)]
    with k.loop(chunks) as chunk, k.loop(period, start=channel, step=channels) as phase:
        for row, total in enumerate(totals):
            total.add(sums[chunk * chunk_stride + row * pitch + phase].to(FLOAT64))
    return [total.get() for total in totals]


def _post(
    k: Builder,
    table: Pointer,
    channel: Value,
    channels: Value,
    period: Value,
    pitch: Value,
    figures: dict[Figure, Value],
) -> None:
    with k.loop(period, start=channel, step=channels) as phase:
        for name, value in figures.items():
            table[pitch * name + phase] = value


@kernel
def settle_statistics(
    k: Builder,
    sums: Doubles,
    chunks: Int,
    chunk_stride: Int,
    channels: Int,
    period: Int,
    pitch: Int,
    table: Reals,
    parameters: Reals,
    running: Reals,
    cells: Int,
    batch: Int,
    full_batch: Int,
    step_number: Int,
) -> None:
    """Fill the table for the forward pass: from `sums`, or from `running` if `sums` is null."""
    xp = VectorMath(k)
    with k.loop(channels) as channel:
        old = (running[channel], running[channels + channel])
        mean, variance = map(k.variable, old)
        with k.when(sums.address != 0):
            count = (cells * batch).to(FLOAT64)
            total, squares = _channel_totals(
                k, sums, chunks, chunk_stride, channel, channels, period, pitch
            )
            exact_mean = total / count
            mean.set(exact_mean.to(k.real))
            variance.set(k.maximum(squares / count - exact_mean * exact_mean, 0.0).to(k.real))
            running[channel], running[channels + channel] = normalisation.running_averages(
                xp, old, mean.get(), variance.get(), count.to(k.real), step_number.to(k.real),
                batch.to(k.real) / full_batch.to(k.real),
            )  # fmt: skip
        inverse = normalisation.inverse_deviation(xp, variance.get())
        figures = {Figure.MEAN: mean.get(), Figure.SCALE: parameters[channel] * inverse}
        figures |= {Figure.BIAS: parameters[channels + channel], Figure.INVERSE: inverse}
        _post(k, table, channel, channels, period, pitch, figures)


@kernel
def settle_gradients(
    k: Builder,
    sums: Reals,
    chunks: Int,
    chunk_stride: Int,
    channels: Int,
    period: Int,
    pitch: Int,
    table: Reals,
    gradient: Reals,
    count: Int,
    training: Flag,
) -> None:
    """Write the gradient of the weights and biases, and fill the table for the backward pass."""
    with k.loop(channels) as channel:
        totals = _channel_totals(k, sums, chunks, chunk_stride, channel, channels, period, pitch)
        inverse = table[pitch * Figure.INVERSE + channel]
        of_bias, of_weight = totals[0].to(k.real), totals[1].to(k.real) * inverse
        gradient[channel], gradient[channels + channel] = of_weight, of_bias
        flows = normalisation.through_statistics(of_bias, of_weight, inverse, count.to(k.real))
        drift, spread = (k.where(training, flow, 0.0) for flow in flows)
        _post(
            k, table, channel, channels, period, pitch, {Figure.DRIFT: drift, Figure.SPREAD: spread}
        )
