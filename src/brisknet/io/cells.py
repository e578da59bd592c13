"""The rows of a CSV or xlsx file as lists of text, each with its line number."""

import csv
import datetime
import itertools
import re
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

from brisknet.io.spelling import Spelling

type Row = tuple[int, list[str]]
SEPARATORS = "\t;|,"  # a tie goes to the earlier, since commas also occur inside numbers
SAMPLE_LINES = 200
XML_BYTES = 2**20
MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


class StoredNumber(str):
    """A cell that holds a number as such, so that its point is a decimal point in any file."""


def _consistency(lines: list[str], separator: str) -> float:
    """The share of lines that split into the usual number of cells, if that is more than one."""
    rows = csv.reader(filter(str.strip, lines), delimiter=separator, skipinitialspace=True)
    widths = Counter(map(len, rows))
    width, count = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return count / widths.total() if width > 1 else 0.0


def _text_lines(path: Path, encoding: str | None) -> Iterator[str]:
    with path.open(encoding=encoding or "utf-8", newline="") as file:
        try:
            first = file.readline().removeprefix("\ufeff")
            if "\0" in first:
                raise UnicodeError
            yield from itertools.chain([first], file)
        except UnicodeError:
            raise ValueError(
                f"{path} is not {encoding or 'UTF-8'} text. Name it with --encoding, such "
                "as cp1252 (Western Windows) or utf-16."
            ) from None


def separator_of(path: Path, spelling: Spelling) -> str:
    if spelling.sep:
        return spelling.sep
    sample = list(itertools.islice(_text_lines(path, spelling.encoding), SAMPLE_LINES))
    try:
        best = max(SEPARATORS, key=lambda separator: _consistency(sample, separator))
    except csv.Error as error:
        raise ValueError(f"Cannot read the start of {path} as a table: {error}.") from None
    # In a file of one column, no separator splits anything.
    return best if _consistency(sample, best) else "\t"


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def _is_well_quoted(lines: Iterable[str], separator: str) -> bool:
    """Whether each closing quote ends its cell, but for spaces."""
    padding = re.compile(rf'(?<=") +(?={re.escape(separator)}|\s*$)')
    lines = [padding.sub("", line) for line in lines]
    try:
        return bool(
            next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
        )
    except csv.Error:
        return False


def text_rows(path: Path, separator: str, encoding: str | None) -> Iterator[Row]:
    # The reader takes a last line without its line end, so a quote that is still open is caught by
    # following the file with a line that must come back as a row of its own.
    end = "\x04"
    lines, again = itertools.tee(itertools.chain(_text_lines(path, encoding), [end]))
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            if cells == [end]:
                return
            if cells and cells[-1].endswith(end):
                raise csv.Error("a quote is never closed, so the file may be truncated")
            if reader.line_num == line:
                next(again)
            elif not _is_well_quoted(
                itertools.islice(again, reader.line_num + 1 - line), separator
            ):
                raise csv.Error(
                    f"a quote that opens here takes in the rows up to line {reader.line_num}. "
                    "Remove it, or put the whole cell in quotes"
                )
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: {error}.") from None


def _cell_text(value: Any) -> str:
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, float):
        return StoredNumber(value)
    return "" if value is None else str(value)


def _merged_cells(sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By first row, the column and last row of each. openpyxl skips them when it streams."""
    from openpyxl.utils import range_boundaries

    merged, rest = defaultdict(list), b""
    with sheet._get_source() as xml:
        while piece := xml.read(XML_BYTES):
            tags, _, rest = (rest + piece).rpartition(b">")
            for reference in MERGED.findall(tags):
                column, first, _, last = range_boundaries(reference.decode())
                merged[first].append((column - 1, last))
    return merged


def _unmerged(rows: Iterable[Row], merged: dict[int, list[tuple[int, int]]]) -> Iterator[Row]:
    """A cell that is merged with those below it holds the value of all their rows."""
    spans: dict[int, tuple[str, int]] = {}
    for line, cells in rows:
        spans = {column: span for column, span in spans.items() if span[1] >= line}
        for column, (text, _) in spans.items():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = text
        for column, last in merged.get(line, ()):
            if column < len(cells):
                spans[column] = (cells[column], last)
        yield line, cells


def sheet_rows(path: Path) -> Iterator[Row]:
    """The first visible sheet that holds a table."""
    import openpyxl

    def rows_of(sheet: Any) -> Iterator[Row]:
        rows = sheet.iter_rows(values_only=True)
        return _filled(enumerate(([*map(_cell_text, row)] for row in rows), start=1))

    def is_table(sheet: Any) -> bool:
        return (
            sum(
                sum(map(bool, cells)) > 1
                for _, cells in itertools.islice(rows_of(sheet), SAMPLE_LINES)
            )
            > 1
        )

    with path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs record them wrongly
            first, *others = [sheet for sheet in sheets if is_table(sheet)] or sheets[:1]
            if others:
                warnings.warn(
                    f"{path} has several tables; reading the sheet {first.title!r}.", stacklevel=2
                )
            yield from _unmerged(rows_of(first), _merged_cells(first))
        except (zipfile.BadZipFile, KeyError, ParseError, EOFError) as error:
            raise ValueError(f"{path} is not an xlsx workbook, or is truncated: {error}.") from None
