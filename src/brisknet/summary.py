"""A network as a table of layers, shapes and parameter counts."""

from collections.abc import Sequence

from brisknet.architecture import Architecture
from brisknet.layers.operations import Shape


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


def format_shape(shape: Shape) -> str:
    return " x ".join(map(str, shape))


def summarise(architecture: Architecture) -> Text:
    rows = [
        ("Layer", "Output", "Parameters"),
        ("Input", format_shape(architecture.input_shape), ""),
    ]
    for bound in architecture.stack:
        count = bound.parameters.size if bound.parameters else 0
        rows.append((repr(bound.layer), format_shape(bound.shape), f"{count:,}"))
    rows.append(("Total", "", f"{architecture.size:,}"))
    return Text(format_table(rows))
