"""Finding where a table starts in a file, and what its columns are called."""

import re
import unicodedata
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from brisknet.io.cells import Row
from brisknet.tables.values import NOT_A_NUMBER

LOOKS_NUMERIC = re.compile(r"[-+\N{MINUS SIGN}($€£]*[.,]?\d[\d.,:/ '+-]*([eET][\d:.+-]+Z?)?[%)]?")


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
    return not all(is_numeric) or (
        _counts_up(first) and not any(recurs) and not any(map(_counts_up, body))
    )


def _counts_up(cells: list[str]) -> bool:
    """Like 0, 1, 2 or 2019, 2020, 2021: numbers, but the names of columns."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    n_numeric = sum(bool(LOOKS_NUMERIC.fullmatch(cell)) for cell in cells)
    is_long_enough = len(numbers) == n_numeric and len(numbers) >= (
        2 if min(numbers, default=0) > 1800 else 4
    )
    return is_long_enough and numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def find_start(path: Path, sample: list[Row]) -> Start:
    if not sample:
        raise ValueError(f"{path} is empty.")
    width = _width(sample)
    first = next(
        (index for index, (_, cells) in enumerate(sample) if not _is_title(cells, width)), 0
    )
    line, cells = sample[first]
    # The header knows of last columns that happen to be empty, or that short rows lack.
    width = max(width, *(column + 1 for column, cell in enumerate(cells) if cell.strip()))
    top, *body = ([cell.strip() for cell in padded(each, width)] for _, each in sample[first:])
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
