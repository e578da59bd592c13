"""The user's arrays: the calls that take a batch from them, and the variables those calls need."""

import numpy as np

from brisknet.backends.contract import Labels, Rows, padded_copy
from brisknet.backends.native.kernels import gather
from brisknet.backends.native.planning.dense import SparseInput
from brisknet.backends.native.planning.graph import POSITION, Buffer, Graph
from brisknet.backends.native.planning.program import BATCH, END, FIRST, Affine, Piece, Size

INPUT_DENSITY = 0.9  # inputs are often dense, but worth a look
GATHER_VARIABLES = ("source", "row_bytes", "column_bytes", "shift", "factor")

Bindings = dict[str, np.ndarray | float]


def kind_of(source: Rows | Labels) -> str:
    """All that a plan needs to know of a source."""
    if isinstance(source, Labels):
        return "labels"
    return "sparse" if source.is_sparse else str(source.values.dtype.char)


def take(graph: Graph, role: str, kind: str, width: int) -> Buffer | SparseInput:
    if kind == "sparse":
        return SparseInput()
    out, named = graph.buffer(width, INPUT_DENSITY), graph.named
    here = {"first": POSITION, "out_row": out.stride, "columns": width}
    if kind == "labels":
        labels, order = named(f"{role}.source"), named("order")
        return graph.add_call(gather.one_hot, out, labels=labels, order=order, **here)
    kernel = gather.GATHER[np.dtype(kind).name]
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

    out.retake = retake
    return graph.add_call(kernel, out, first_column=0, **source, **here)


def bindings(role: str, source: Rows | Labels, dtype: np.dtype) -> Bindings:
    values = source.values
    if isinstance(source, Labels):
        return {f"{role}.source": values}
    if source.is_sparse:
        data = values.data
        if source.scaling:
            data = data * source.scaling.factor[values.indices]
        with np.errstate(over="ignore"):
            return {
                "values": np.ascontiguousarray(data, dtype),
                "indices": np.ascontiguousarray(values.indices, np.int32),
                "starts": np.ascontiguousarray(values.indptr, np.int64),
            }
    wide = np.promote_types(values.dtype, dtype)
    scaling = [padded_copy(each, wide) for each in source.scaling] if source.scaling else [0, 0]
    words = (values, *values.strides, *scaling)
    return {f"{role}.{name}": word for name, word in zip(GATHER_VARIABLES, words, strict=True)}
