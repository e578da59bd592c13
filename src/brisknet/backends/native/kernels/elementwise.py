"""Kernels that trace an element-wise formula over rows of scratch. `out` may be an input."""

from brisknet.backends.native.codegen.builder import Builder
from brisknet.backends.native.codegen.kernel import Int, Ints, Real, Reals, kernel
from brisknet.backends.native.codegen.values import UINT32
from brisknet.backends.native.codegen.vector_math import VectorMath
from brisknet.backends.native.kernels.gather import data_row
from brisknet.formulas import noise
from brisknet.formulas.activations import NONLINEARITIES, Nonlinearity


@kernel
def _activate(
    k: Builder, z: Reals, out: Reals, stride: Int, rows: Int, columns: Int, h: Nonlinearity
) -> None:
    with k.loop(rows) as row, k.loop(columns, step=k.lanes) as column:
        at = row * stride + column
        out.store(at, h.forward(VectorMath(k), z.load(at)))


@kernel
def _activation_gradient(
    k: Builder,
    kept: Reals,
    dq: Reals,
    out: Reals,
    stride: Int,
    rows: Int,
    columns: Int,
    h: Nonlinearity,
) -> None:
    with k.loop(rows) as row, k.loop(columns, step=k.lanes) as column:
        at = row * stride + column
        out.store(at, h.backward(VectorMath(k), kept.load(at), dq.load(at)))


ACTIVATE = {name: _activate.variant(name, h=h) for name, h in NONLINEARITIES.items()}
ACTIVATION_GRADIENT = {
    name: _activation_gradient.variant(name, h=h) for name, h in NONLINEARITIES.items()
}


@kernel
def add(k: Builder, a: Reals, b: Reals, out: Reals, stride: Int, rows: Int, columns: Int) -> None:
    with k.loop(rows) as row, k.loop(columns, step=k.lanes) as column:
        at = row * stride + column
        out.store(at, a.load(at) + b.load(at))


@kernel
def dropout(
    k: Builder,
    x: Reals,
    out: Reals,
    stride: Int,
    rows: Int,
    columns: Int,
    seed: Int,
    stream: Int,
    step: Int,
    places: Ints,
    first_row: Int,
    threshold: Int,
    boost: Real,
) -> None:
    with k.loop(rows) as row:
        place = data_row(k, places, first_row + row)
        key = noise.row_key(*(part.to(UINT32) for part in (seed, stream, step, place)))
        with k.loop(columns, step=k.lanes) as column:
            bits = noise.draw(key, k.lane_numbers(UINT32) + column.to(UINT32))
            at = row * stride + column
            out.store(
                at, noise.dropout(VectorMath(k), x.load(at), bits, threshold.to(UINT32), boost)
            )
