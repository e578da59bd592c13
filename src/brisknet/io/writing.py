"""Writing a table chunk by chunk, as CSV, TSV, Parquet or xlsx."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import pandas as pd

# Signed numbers, in any notation, and lone signs are not formulas.
FORMULA = re.compile(r"(?![-+][\d.,'% ]*([eE][-+]?\d+)?\Z|[=@]\Z)\s*[-+=@]|[\t\r]")
MOST_SHEET_ROWS = 1_048_576
SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".pq")


def _rows(chunks: Iterable[pd.DataFrame]) -> Iterator[Iterable[Any]]:
    for number, chunk in enumerate(chunks):
        if not number:
            yield list(chunk.columns)
        yield from chunk.astype(object).where(chunk.notna(), None).to_numpy().tolist()


def _write_text(chunks: Iterable[pd.DataFrame], file: IO[bytes], separator: str) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    try:
        csv.writer(text, delimiter=separator, lineterminator="\n").writerows(
            [f"'{cell}" if type(cell) is str and FORMULA.match(cell) else cell for cell in row]
            for row in _rows(chunks)
        )
    finally:
        text.detach()


def _write_sheet(chunks: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def as_cell(value: Any) -> Any:
        if (
            value is None
            or isinstance(value, bool | float)
            or (isinstance(value, int) and abs(value) < 10**15)
        ):
            return value
        cell = openpyxl.cell.WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value)))
        cell.data_type = "s"  # or text that starts with = becomes a formula
        return cell

    try:
        for number, row in enumerate(_rows(chunks)):
            if number == MOST_SHEET_ROWS:
                raise ValueError(f"A sheet holds {MOST_SHEET_ROWS:,} rows. Write CSV or Parquet.")
            sheet.append(list(map(as_cell, row)))
    finally:
        book.save(file)  # which also removes the library's temporary files


def _write_parquet(chunks: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    writer = None
    try:
        for chunk in chunks:
            # As text, since a chunk of missing values would otherwise have a type of its own.
            texts = dict.fromkeys(chunk.columns[chunk.dtypes == "O"], "string")
            table = pa.Table.from_pandas(chunk.astype(texts), preserve_index=False)
            writer = writer or parquet.ParquetWriter(file, table.schema)
            writer.write_table(table.cast(writer.schema))
    finally:
        if writer:
            writer.close()


def write_table(chunks: Iterable[pd.DataFrame], file: IO[bytes], suffix: str) -> None:
    """Text that a spreadsheet would run as a formula stays text."""
    match suffix.lower():
        case ".xlsx":
            _write_sheet(chunks, file)
        case ".parquet" | ".pq":
            _write_parquet(chunks, file)
        case other:
            _write_text(chunks, file, "\t" if other == ".tsv" else ",")
