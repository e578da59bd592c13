"""A network as a table of layers, shapes and parameter counts."""

from collections.abc import Iterator, Sequence

from brisknet.architecture import Architecture
from brisknet.layers.base import Bound
from brisknet.layers.window import format_shape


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


def _layer_rows(stack: Sequence[Bound], indent: str) -> Iterator[tuple[str, str, str]]:
    for bound in stack:
        name = type(bound.layer).__name__ if bound.inner else repr(bound.layer)
        yield (
            indent + name,
            format_shape(bound.shape),
            f"{bound.parameters.size if bound.parameters else 0:,}",
        )
        yield from _layer_rows(bound.inner, indent + "  ")


def summarise(architecture: Architecture) -> Text:
    rows = [
        ("Layer", "Output", "Parameters"),
        ("Input", format_shape(architecture.first_shape), ""),
        *_layer_rows(architecture.stack, ""),
        ("Total", "", f"{architecture.size:,}"),
    ]
    return Text(format_table(rows))
