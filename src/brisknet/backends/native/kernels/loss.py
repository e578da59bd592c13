"""Softmax and the losses."""

import math

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Doubles, Int, Ints, Real, Reals, kernel
from brisknet.backends.native.codegen.values import FLOAT64, Value
from brisknet.backends.native.codegen.vector_math import VectorMath
from brisknet.backends.native.kernels.gather import data_row
from brisknet.formulas.losses import LOSSES, Loss


@kernel
def log_softmax(k: Builder, z: Reals, out: Reals, stride: Int, rows: Int, columns: Int) -> None:
    """A vector's worth of rows at a time, so that they share one logarithm and wait together."""
    xp = VectorMath(k)
    totals = k.stack(k.real, k.lanes)
    totals.store(0, 1.0)
    with k.blocks(rows, k.lanes) as (first, count):
        with k.loop(count) as row:
            here, there = z + (first + row) * stride, out + (first + row) * stride
            highest = k.variable(-math.inf, k.vector)
            with k.loop(columns, step=k.lanes) as column:
                values = k.where(k.first_lanes(columns - column), here.load(column), -math.inf)
                highest.set(k.maximum(highest.get(), values))
            peak = k.across_lanes(highest.get(), k.maximum)
            with k.loop(columns, step=k.lanes) as column:
                there.store(column, here.load(column) - peak)
        with k.loop(count) as row:
            total = k.variable(0.0, k.vector)
            with k.loop(columns, step=k.lanes) as column:
                powers = xp.exp(out.load((first + row) * stride + column))
                total.add(k.where(k.first_lanes(columns - column), powers, 0.0))
            totals[row] = k.sum_lanes(total.get()).lane(0)
        totals.store(0, xp.log(totals.load()))
        with k.loop(count) as row, k.loop(columns, step=k.lanes) as column:
            at = (first + row) * stride + column
            out.store(at, out.load(at) - totals[row])


@kernel
def _loss(
    k: Builder,
    z: Reals,
    y: Reals,
    out: Reals,
    stride: Int,
    rows: Int,
    columns: Int,
    settings: Reals,
    gains: Reals,
    kept: Real,
    spread: Real,
    weights: Doubles,
    order: Ints,
    first: Int,
    batch: Int,
    losses: Doubles,
    formula: Loss,
) -> None:
    """Write each row's weighted loss, and to `out` the gradient of the batch's mean loss."""
    per_row = 1.0 / batch.to(k.real)

    def weight_of(row: Value) -> Value:
        weight = k.variable(1.0, k.real)
        with k.when(weights.address != 0):
            weight.set(weights[data_row(k, order, first + row)].to(k.real))
        return weight.get()

    def terms(z: Value, y: Value, setting: Value, gain: Value) -> tuple[Value, Value]:
        cost, dz = formula(VectorMath(k), z, y * kept + spread, setting)
        return gain * cost, gain * per_row * dz

    with k.when(columns > 1), k.loop(rows) as row:
        weight, total = weight_of(row), k.variable(0.0, k.vector)
        with k.loop(columns, step=k.lanes) as column:
            at, inside = row * stride + column, k.first_lanes(columns - column)
            cost, dz = terms(
                z.load(at), y.load(at), settings.load(column), gains.load(column) * weight
            )
            total.add(k.where(inside, cost, 0.0))
            out.store(at, k.where(inside, dz, 0.0))
        losses[row] = k.sum_lanes(total.get()).lane(0).to(FLOAT64)

    # A single output would leave the other lanes empty, so they take other rows.
    zs, ys, row_gains, costs, dzs = (k.stack(k.real, k.lanes) for _ in range(5))
    with k.when(columns == 1), k.blocks(rows, k.lanes) as (start, count):
        with k.loop(k.lanes) as lane:
            row = start + k.minimum(lane, count - 1)
            zs[lane], ys[lane], row_gains[lane] = (
                z[row * stride],
                y[row * stride],
                gains[0] * weight_of(row),
            )
        cost, dz = terms(zs.load(), ys.load(), k.value(settings[0], k.vector), row_gains.load())
        costs.store(0, cost)
        dzs.store(0, dz)
        with k.loop(count) as lane:
            out.store(
                (start + lane) * stride,
                k.where(k.first_lanes(columns), k.value(dzs[lane], k.vector), 0.0),
            )
            losses[start + lane] = costs[lane].to(FLOAT64)


LOSS = {name: _loss.variant(name, formula=formula) for name, formula in LOSSES.items()}


@kernel
def add_up(k: Builder, values: Doubles, count: Int, total: Doubles) -> None:
    sums = k.variable(0.0, FLOAT64.times(k.lanes))
    k.each_vector(count, lambda at, mask: sums.add(values.load(at, mask)))
    total[0] = total[0] + k.sum_lanes(sums.get()).lane(0)
