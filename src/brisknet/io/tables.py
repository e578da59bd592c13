"""Tables from CSV, TSV, Parquet and xlsx files, whole or in chunks."""

import collections
import itertools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from brisknet.io import cells, footer
from brisknet.io.header import find_start, padded
from brisknet.io.parsing import Parser
from brisknet.io.spelling import Spelling
from brisknet.tables.kinds import KINDS
from brisknet.tables.values import require_columns

CHUNK_CELLS = 500_000
NOT_TABLES = (".xls", ".ods", ".gz", ".zip", ".json", ".npy", ".png", ".jpg", ".jpeg")


@dataclass(frozen=True)
class TableSource:
    """How the command line read a model's training table, so that it reads others alike."""

    target: str | None
    names: list[str]
    spelling: Spelling
    habits: dict[str, str]


class TableFile:
    """An open table. `chunks` gives its cells as they are stored, and `parse` gives them types."""

    def __init__(self, path: Path, spelling: Spelling, habits: Mapping[str, str] = {}) -> None:
        self.path, self.has_header, suffix = path, True, path.suffix.lower()
        self._parquet, self._is_sheet = None, suffix in (".xlsx", ".xlsm")
        if suffix in NOT_TABLES:
            raise ValueError(
                f"{path}: tables are read from CSV, TSV, Parquet and xlsx files, arrays from .npz "
                "files, and images from folders."
            )
        if suffix in (".parquet", ".pq"):
            from brisknet.io.parquet import ParquetTable

            self._parquet = ParquetTable(path, spelling)
            self.names = self._parquet.names
        else:
            if self._is_sheet:
                rows = cells.sheet_rows(path)
            else:
                spelling = replace(spelling, sep=cells.separator_of(path, spelling))
                rows = cells.text_rows(path, spelling.sep or ",", spelling.encoding)
            sample = list(itertools.islice(rows, cells.SAMPLE_LINES))
            self.names, n_skipped, self.has_header = find_start(path, sample, not self._is_sheet)
            self._rows = self._before_any_footer(sample[n_skipped:], rows)
        self.parser = Parser(path, spelling, habits)

    def _before_any_footer(
        self, first: list[cells.Row], rest: Iterator[cells.Row]
    ) -> Iterator[cells.Row]:
        last = collections.deque[cells.Row]()
        for row in itertools.chain(first, rest):
            last.append(row)
            if len(last) > footer.MOST_ROWS:
                yield last.popleft()
        kept = footer.without_footer(self.path, list(last), first)
        if len(kept) < len(last):
            message = f"{self.path}, line {last[len(kept)][0]}: left out from here on, as totals."
            warnings.warn(message, stacklevel=2)
        yield from kept

    def _full_rows(self) -> Iterator[cells.Row]:
        width = len(self.names)
        for line, row in self._rows:
            if len(row) != width:
                if any(map(str.strip, row[width:])) or (len(row) < width and not self._is_sheet):
                    cause = (
                        "The file may be truncated."
                        if len(row) < width
                        else "Is a quote missing, or --sep wrong?"
                    )
                    raise ValueError(
                        f"{self.path}, line {line}: {len(row)} cells where the table has "
                        f"{width} columns. {cause}"
                    )
                row = padded(row, width)
            yield line, row

    def _stored_chunks(self, size: int) -> Iterator[pd.DataFrame]:
        if self._parquet:
            yield from self._parquet.chunks(size)
            return
        for batch in itertools.batched(self._full_rows(), size, strict=False):
            lines, values = zip(*batch, strict=True)
            yield pd.DataFrame(list(values), list(lines), range(len(self.names)), dtype=object)

    def chunks(self) -> Iterator[pd.DataFrame]:
        """Indexed by line, or else by row."""
        is_empty = True
        for chunk in self._stored_chunks(max(CHUNK_CELLS // max(len(self.names), 1), 1)):
            is_empty = False
            yield chunk.set_axis(self.names, axis=1)
        if is_empty:
            raise ValueError(f"{self.path} has a header, but no rows.")

    def parse(self, chunk: pd.DataFrame, kinds: Mapping[str, str], is_strict: bool) -> pd.DataFrame:
        """`kinds` are any of a column's `KINDS`, by its name here."""
        as_written = {
            name: kind if kind in ("number", "date") else "text" for name, kind in kinds.items()
        }
        if self._parquet:
            return self._parquet.parse(chunk, as_written, is_strict, self.parser)
        return self.parser.parse(chunk, as_written, is_strict)

    def stored(self) -> pd.DataFrame:
        return pd.concat(self.chunks())


def read_table(
    path: str | os.PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    na: str | Sequence[str] = (),
    column_types: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """A CSV, TSV, Parquet or xlsx file as a DataFrame, read as the command line reads it.

    What the file leaves ambiguous raises a ValueError that names the line and the option that
    settles it. The options are the command line's; `column_types` is its `--type`.
    """
    table = TableFile(Path(path).expanduser(), Spelling(sep, decimal, date_format, encoding, na))  # type: ignore[arg-type]
    types = column_types or {}
    if not all(kind in KINDS for kind in types.values()):
        raise ValueError(f"column_types must give each column one of {KINDS}; got {types}.")
    kinds = dict(zip(require_columns(types, table.names), types.values(), strict=True))
    return table.parse(table.stored(), kinds, is_strict=True).reset_index(drop=True)
