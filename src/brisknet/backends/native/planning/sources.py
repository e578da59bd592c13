"""The user's arrays: the calls that take a batch from them, and the variables those calls need."""

import math
from typing import Any, NamedTuple

import numpy as np

from brisknet.backends.contract import padded_copy
from brisknet.backends.native.codegen.kernel import Kernel
from brisknet.backends.native.kernels import augment, gather, sparse
from brisknet.backends.native.planning.dense import SparseInput, csr_arguments
from brisknet.backends.native.planning.geometry import strides_of
from brisknet.backends.native.planning.graph import BATCH_ROW, POSITION, Argument, Buffer, Graph
from brisknet.backends.native.planning.program import BATCH, END, FIRST, STEP, Affine, Piece, Size
from brisknet.backends.rows import Arrangement, Labels, Rows, least_precision

UNKNOWN_DENSITY = 0.9  # inputs are often dense, but worth a look
SAMPLED_ROWS, DENSITY_LEVELS = 32, 10
GATHER_VARIABLES = ("source", "row_bytes", "column_bytes", "shift", "factor")

type Bindings = dict[str, np.ndarray | float]


class Kind(NamedTuple):
    """What a plan must know of a source. `storage` is its dtype, or "labels", "sparse" or
    "spread", which is CSR that is made dense a few rows at a time.
    """

    storage: str
    arrangement: Arrangement | None = None
    density: float = UNKNOWN_DENSITY


def kind_of(source: Rows | Labels) -> Kind:
    if isinstance(source, Labels):
        return Kind("labels")
    storage = "spread" if source.is_csr else source.values.dtype.str
    return Kind("sparse" if source.is_sparse else storage, source.arrangement)


def sampled_kind_of(source: Rows) -> Kind:
    """With the share of values that are not zero, rounded so that few plans serve all data."""
    values = source.values
    if source.scaling and source.scaling.shift.any():
        share = 1.0
    elif source.is_csr:
        share = values.nnz / (source.n_rows * source.width)
    else:
        sample = values[:: -(-source.n_rows // SAMPLED_ROWS)]
        share = np.count_nonzero(sample != 0) / sample.size
    return kind_of(source)._replace(density=round(share * DENSITY_LEVELS) / DENSITY_LEVELS)


def _arranged(graph: Graph, x: Buffer, arrangement: Arrangement) -> Buffer:
    grid, named = arrangement.grid, graph.named
    cells = math.prod(grid)
    channels = x.width // cells
    strides = strides_of(grid, 1 if arrangement.channels_first else channels)
    axes = [(1, 0, 0, 0)] * (augment.RANK - len(grid))
    axes += zip(grid, strides, arrangement.reaches, range(len(grid)), strict=True)
    arguments: dict[str, Argument] = {
        "x": x,
        "stride": x.stride,
        "axes": graph.writer.constant(np.array(axes, np.int64)),
        "channels": channels,
        "channel_stride": cells if arrangement.channels_first else 1,
        "flips": arrangement.flips,
        "seed": named("seed"),
        "step": named("first_step") + STEP,
        "places": named("places"),
        "first_row": BATCH_ROW,
    }
    return graph.add_call(augment.arrange, graph.buffer(x.width, x.density, x.group), arguments)


def take(
    graph: Graph, role: str, kind: Kind, width: int, group: int | None = None
) -> Buffer | SparseInput:
    if kind.storage == "sparse":
        return SparseInput()
    out, named = graph.buffer(width, kind.density, group), graph.named
    here: dict[str, Argument] = {"first": POSITION, "out_row": out.stride, "columns": width}
    if kind.storage == "labels":
        return graph.add_call(
            gather.one_hot,
            out,
            {"labels": named(f"{role}.source"), "order": named("order"), **here},
        )
    if kind.storage == "spread":
        arguments = {"background": named("background"), **csr_arguments(graph), **here}
        graph.add_call(sparse.spread, out, arguments)
    else:
        _gather(graph, role, gather.GATHER[np.dtype(kind.storage)], out, here)
    return _arranged(graph, out, kind.arrangement) if kind.arrangement else out


def _gather(
    graph: Graph, role: str, kernel: Kernel, out: Buffer, here: dict[str, Argument]
) -> None:
    named = graph.named
    source = {name: named(f"{role}.{name}") for name in GATHER_VARIABLES}
    source |= {"order": named("order"), "n_ordered": END, "not_finite": named("not_finite")}

    # Threads can share the user's array freely, whereas a shared copy is rewritten at each step.
    def retake(
        out: Affine, out_row: int, first: Size, columns: Size, rows: Piece | None = None
    ) -> None:
        graph.writer.call(
            kernel, out=out, out_row=out_row, first=FIRST + (rows.start if rows else 0),
            rows=rows.size if rows else BATCH, first_column=first, columns=columns, **source,
        )  # fmt: skip

    out.is_input, out.retake = True, retake if graph.threads > 1 else None
    graph.add_call(kernel, out, {"first_column": 0, **source, **here})


def _csr_bindings(source: Rows, dtype: np.dtype) -> Bindings:
    matrix, scaling = source.values, source.scaling
    with np.errstate(over="ignore"):
        data = matrix.data * scaling.factor[matrix.indices] if scaling else matrix.data
        found: Bindings = {
            "values": np.ascontiguousarray(data, dtype),
            "indices": np.ascontiguousarray(matrix.indices, np.int32),
            "starts": np.ascontiguousarray(matrix.indptr, np.int64),
        }
        if not source.is_sparse:
            zeros = -scaling.shift * scaling.factor if scaling else np.zeros(source.width)
            found["background"] = padded_copy(zeros, dtype)
    return found


def bindings(role: str, source: Rows | Labels, dtype: np.dtype) -> Bindings:
    values: Any = source.values
    if isinstance(source, Labels):
        return {f"{role}.source": values}
    if source.is_csr:
        return _csr_bindings(source, dtype)
    wide = np.promote_types(least_precision(values.dtype), dtype)
    scaling = (
        [np.ascontiguousarray(each, wide) for each in source.scaling] if source.scaling else [0, 0]
    )
    words = (values, *values.strides, *scaling)
    return {f"{role}.{name}": word for name, word in zip(GATHER_VARIABLES, words, strict=True)}
