"""Tables from CSV, TSV, Parquet and xlsx files, whole or in chunks."""

import itertools
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from brisknet.io import cells
from brisknet.io.header import find_start, padded
from brisknet.io.parsing import Parser
from brisknet.io.spelling import Spelling
from brisknet.tables.kinds import KINDS
from brisknet.tables.values import require_columns

CHUNK_CELLS = 500_000
TOTAL = re.compile(r"\s*(grand )?(totals?|sum)\b:?\s*", re.IGNORECASE)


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
        self.path, self.has_header, self._suffix = path, True, path.suffix.lower()
        self._is_parquet = self._suffix in (".parquet", ".pq")
        if self._suffix in (".xls", ".ods", ".gz", ".zip", ".json"):
            raise ValueError(f"{path}: tables are read from CSV, TSV, Parquet and xlsx files.")
        if self._is_parquet:
            self.names = self._open_parquet()
        else:
            if self._suffix in (".xlsx", ".xlsm"):
                rows = cells.sheet_rows(path)
            else:
                spelling = replace(spelling, sep=cells.separator_of(path, spelling))
                rows = cells.text_rows(path, spelling.sep or ",", spelling.encoding)
            sample = list(itertools.islice(rows, cells.SAMPLE_LINES))
            self.names, n_skipped, self.has_header = find_start(path, sample)
            self._rows = itertools.chain(sample[n_skipped:], rows)
        self.parser = Parser(path, spelling, habits)

    def _open_parquet(self) -> list[str]:
        from pyarrow import parquet

        try:
            self._parquet = parquet.ParquetFile(self.path)
        except pa.ArrowInvalid as error:
            raise ValueError(
                f"{self.path} is not a Parquet file, or is truncated: {error}"
            ) from None
        return [
            name
            for name in self._parquet.schema_arrow.names
            if not name.startswith("__index_level_")
        ]

    def _full_rows(self) -> Iterator[cells.Row]:
        width, is_sheet = len(self.names), self._suffix.startswith(".xls")
        for (line, row), following in itertools.pairwise(itertools.chain(self._rows, [None])):  # type: ignore[misc]
            if len(row) != width:
                if any(map(str.strip, row[width:])) or (len(row) < width and not is_sheet):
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
            if following is None and TOTAL.fullmatch(next(filter(str.strip, row))) and line > 2:
                warnings.warn(
                    f"{self.path}, line {line}: left out, as a row of totals.", stacklevel=2
                )
            else:
                yield line, row

    def _stored_chunks(self, size: int) -> Iterator[pd.DataFrame]:
        if self._is_parquet:
            for batch in self._parquet.iter_batches(size, columns=self.names):
                # Whole numbers stay whole beside missing ones, so that kept identifiers are exact.
                yield batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
            return
        rows = self._full_rows()
        while batch := list(itertools.islice(rows, size)):
            lines, values = zip(*batch, strict=True)
            yield pd.DataFrame(list(values), list(lines), range(len(self.names)), dtype=object)

    def chunks(self) -> Iterator[pd.DataFrame]:
        """Indexed by line, where there are lines."""
        is_empty = True
        for chunk in self._stored_chunks(max(CHUNK_CELLS // max(len(self.names), 1), 1)):
            is_empty = False
            yield chunk.set_axis(self.names, axis=1)
        if is_empty:
            raise ValueError(f"{self.path} has a header, but no rows.")

    def parse(self, chunk: pd.DataFrame, kinds: Mapping[str, str], is_strict: bool) -> pd.DataFrame:
        """`kinds` are any of a column's `KINDS`, by its name here."""
        if self._is_parquet:
            return chunk
        as_written = {
            name: kind if kind in ("number", "date") else "text" for name, kind in kinds.items()
        }
        return self.parser.parse(chunk, as_written, is_strict)

    def stored(self) -> pd.DataFrame:
        return pd.concat(self.chunks(), ignore_index=self._is_parquet)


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
