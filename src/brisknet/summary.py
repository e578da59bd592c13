"""A network as a table of layers, shapes and parameter counts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from brisknet.architecture import Architecture
from brisknet.layers.base import Bound
from brisknet.layers.window import Shape, format_shape


class Text(str):
    """A string that shows as itself at a prompt, without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


def format_table(rows: Sequence[Sequence[object]], n_left: int = 1) -> str:
    """Aligned columns: the first `n_left` to the left, and the rest to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = (
        "  ".join(
            cell.ljust(width) if column < n_left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in cells
    )
    return "\n".join(line.rstrip() for line in lines)


class LayerRow(NamedTuple):
    """The name is indented inside a residual block."""

    name: str
    shape: Shape
    n_parameters: int

    @property
    def shape_text(self) -> str:
        return format_shape(self.shape)


def _rows_of(stack: Sequence[Bound], indent: str) -> Iterator[LayerRow]:
    for bound in stack:
        name = type(bound.layer).__name__ if bound.inner else repr(bound.layer)
        yield LayerRow(indent + name, bound.shape, bound.parameters.size if bound.parameters else 0)
        yield from _rows_of(bound.inner, indent + "  ")


def layer_rows(architecture: Architecture) -> list[LayerRow]:
    return [LayerRow("Input", architecture.first_shape, 0), *_rows_of(architecture.stack, "")]


def summarise(architecture: Architecture) -> Text:
    rows = [(row.name, row.shape_text, f"{row.n_parameters:,}") for row in layer_rows(architecture)]
    total = ("Total", "", f"{architecture.size:,}")
    return Text(format_table([("Layer", "Output", "Parameters"), *rows, total]))
