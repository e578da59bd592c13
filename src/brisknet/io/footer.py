"""Finding the totals, and any notes under them, at the end of a table."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from brisknet.io.cells import Row
from brisknet.io.header import LOOKS_NUMERIC, padded
from brisknet.tables.notation import read_numbers

MOST_ROWS = 6
ROUNDING = 0.01  # of a sum whose parts are shown with fewer digits
TOTAL = re.compile(
    r"(grand )?(totals?|sum)|gesamt(ergebnis|summe)?|summe|total g[eé]n[eé]ral|total geral"
    r"|totale( complessivo)?|(eind)?totaal|razem|(общий )?итого?|[合总総][计計]",
    re.IGNORECASE,
)
OTHER_SUMMARY = re.compile("average|mean|median|count|min(imum)?|max(imum)?", re.IGNORECASE)


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row[1] if cell.strip()]


def _label(row: Row) -> str:
    return _filled(row)[0].rstrip(": ")


def _adds_up(column: list[str]) -> bool:
    """Whether the last cell may be the sum of a column, of which the others may be only a part."""
    for *parts, total in read_numbers(pd.Series(column, dtype="string[pyarrow]")).values():
        known = np.array(parts)[np.isfinite(parts)]
        is_beyond = (known >= 0).all() and total > known.sum()
        if np.count_nonzero(known) > 1 and (is_beyond or np.isclose(total, known.sum(), ROUNDING)):
            return True
    return False


def _holds_totals(path: Path, row: Row, earlier: list[Row]) -> bool:
    """A company or a plan may be called Total too."""
    width = max(len(cells) for _, cells in (*earlier, row))
    rows = [[cell.strip() for cell in padded(cells, width)] for _, cells in (*earlier, row)]
    n_words = 0
    for *above, cell in zip(*rows, strict=True):
        is_word = bool(cell) and not LOOKS_NUMERIC.fullmatch(cell)
        is_among_numbers = any(above) and all(map(LOOKS_NUMERIC.fullmatch, filter(None, above)))
        if (all(above) and not cell) or (is_word and is_among_numbers) or _adds_up([*above, cell]):
            return True
        n_words += is_word
    if n_words > 1:
        return False
    raise ValueError(
        f"{path}, line {row[0]}: the row {_label(row)!r} is ambiguous, since it is not the sum of "
        "those above. If it is a summary, remove it; if it is data, move it up."
    )


def without_footer(path: Path, last: list[Row], first: list[Row]) -> list[Row]:
    """The `last` rows, up to one of totals. A word that the `first` rows have too is a value."""
    for index, row in enumerate(last):
        earlier = [each for each in dict((*first, *last)).items() if each[0] < row[0]]
        is_labelled = TOTAL.fullmatch(_label(row)) and _label(row) not in map(_label, earlier)
        ends_the_table = all(
            len(_filled(each)) == 1 or OTHER_SUMMARY.fullmatch(_label(each))
            for each in last[index + 1 :]
        )
        may_be_totals = earlier and is_labelled and len(_filled(row)) > 1 and ends_the_table
        if may_be_totals and _holds_totals(path, row, earlier):
            return last[:index]
    return last
