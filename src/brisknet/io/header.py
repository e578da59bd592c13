"""Finding where a table starts in a file, and what its columns are called."""

import itertools
import re
import unicodedata
from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from brisknet.io.cells import Row
from brisknet.tables.values import NOT_A_NUMBER

LOOKS_NUMERIC = re.compile(r"[-+\N{MINUS SIGN}($€£]*[.,]?\d[\d.,:/ '+-]*([eET][\d:.+-]+Z?)?[%)]?")
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,9}([.,][0-9]+)?")


class Start(NamedTuple):
    """`n_skipped` rows come before the data. Without a header, columns are named 0, 1 and so on."""

    names: list[str]
    n_skipped: int
    has_header: bool


def _width(sample: list[Row]) -> int:
    """Up to the last column that has anything in it, so that trailing separators do not count."""
    usual = max(Counter(len(cells) for _, cells in sample).items(), key=lambda item: item[::-1])[0]
    filled = (
        column for _, cells in sample for column, cell in enumerate(cells[:usual]) if cell.strip()
    )
    return 1 + max(filled, default=0)


def _is_title(cells: list[str], width: int) -> bool:
    filled = [bool(cell.strip()) for cell in cells]
    is_unnamed_index = filled[:width] == [False] + [True] * (width - 1)
    return not is_unnamed_index and (
        2 * sum(filled) <= width or (len(cells) < width and sum(filled) <= 2)
    )


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    """A header has text above numbers, or else names that do not come up again below."""
    is_numeric, recurs = [], []
    for cell, column in zip(first, zip(*body, strict=True), strict=True) if body else ():
        present = [each for each in column if each.lower() not in NOT_A_NUMBER]
        if cell.lower() in NOT_A_NUMBER or not present:
            continue
        if 2 * sum(bool(LOOKS_NUMERIC.fullmatch(each)) for each in present) > len(present):
            is_numeric.append(bool(LOOKS_NUMERIC.fullmatch(cell)))
        elif 4 * len(set(present)) <= len(present):
            recurs.append(cell in present)
    if not body:
        return not any(map(LOOKS_NUMERIC.fullmatch, first))
    if not is_numeric:
        return not (recurs and all(recurs))
    if not all(is_numeric):
        return True
    has_fractions = all(any("." in cell for cell in row) for row in body)
    is_like_pandas = has_fractions and first == list(map(str, range(max(len(first), 3))))
    return is_like_pandas or (
        _is_a_scale(first) and not any(recurs) and not any(map(_is_a_scale, body))
    )


def _is_a_scale(cells: list[str]) -> bool:
    """Like 2019, 2020 or 400, 410, 420, 430: numbers, but the names of columns."""
    texts = list(filter(LOOKS_NUMERIC.fullmatch, cells))
    if len(texts) < 2 or not all(map(PLAIN_NUMBER.fullmatch, texts)):
        return False
    numbers = [Decimal(text.replace(",", ".")) for text in texts]
    steps = {after - before for before, after in itertools.pairwise(numbers)}
    is_ordered = min(steps) > 0 or max(steps) < 0
    # Fewer would too often be so by chance.
    least = 2 if steps == {1} and numbers[0] > 1800 else 4 if len(steps) == 1 else 10
    return is_ordered and len(numbers) >= least


def _lacks_a_cell_for_row_names(header: list[str], body: list[Row]) -> bool:
    """As R writes a table, and as R and pandas read one."""
    is_short = all(len(cells) == len(header) + 1 and cells[-1].strip() for _, cells in body)
    return is_short and len({cells[0] for _, cells in body}) == len(body) > 0


def padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def find_start(path: Path, sample: list[Row], is_text: bool) -> Start:
    if not sample:
        raise ValueError(f"{path} is empty.")
    width = _width(sample)
    first = next(
        (index for index, (_, cells) in enumerate(sample) if not _is_title(cells, width)), 0
    )
    (line, cells), *rest = sample[first:]
    if is_text and _lacks_a_cell_for_row_names(cells, rest):
        cells = ["", *cells]
    # The header knows of last columns that happen to be empty, or that short rows lack.
    width = max(width, *(column + 1 for column, cell in enumerate(cells) if cell.strip()))
    top, *body = (
        [cell.strip() for cell in padded(each, width)] for _, each in [(line, cells), *rest]
    )
    if not _is_header(top, body):
        if first:
            raise ValueError(
                f"{path}, line {sample[first - 1][0]}: this is neither a header nor a full row of "
                f"{width} cells. Remove it, or name the separator with --sep."
            )
        return Start(list(map(str, range(width))), 0, has_header=False)
    names = [
        unicodedata.normalize("NFC", name) or f"Unnamed: {column}"
        for column, name in enumerate(top)
    ]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        places = [column + 1 for column, each in enumerate(names) if each == name]
        raise ValueError(f"{path}, line {line}: duplicate header {name!r}, in columns {places}.")
    return Start(names, first + 1, has_header=True)
