"""Parquet files, whose columns come with types of their own."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from brisknet.io.parsing import Parser
from brisknet.io.spelling import Spelling


class ParquetTable:
    def __init__(self, path: Path, spelling: Spelling) -> None:
        self._spelling = spelling
        try:
            self._file = parquet.ParquetFile(path)
        except pa.ArrowInvalid as error:
            raise ValueError(f"{path} is not a Parquet file, or is truncated: {error}") from None
        schema = self._file.schema_arrow
        self._types = dict(zip(schema.names, schema.types, strict=True))
        self.names = [name for name in schema.names if not name.startswith("__index_level_")]

    def chunks(self, size: int) -> Iterator[pd.DataFrame]:
        first = 1
        for batch in self._file.iter_batches(size, columns=self.names):
            # Whole numbers stay whole beside missing ones, so that kept identifiers are exact.
            chunk = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
            yield chunk.set_axis(range(first, first + len(chunk)))
            first += len(chunk)

    def parse(
        self, chunk: pd.DataFrame, kinds: Mapping[str, str], is_strict: bool, parser: Parser
    ) -> pd.DataFrame:
        """Text stays as it was stored, unless its kind or an option says to read it."""
        spelling = self._spelling
        typed = pd.DataFrame({name: self._plain(chunk[name]) for name in chunk})
        has_options = spelling.na or spelling.decimal or spelling.date_format
        texts = [
            name
            for name in chunk
            if self._is_text(name) and (has_options or kinds.get(name, "text") != "text")
        ]
        typed[texts] = parser.parse(typed[texts].astype(object).fillna(""), kinds, is_strict)
        if marks := spelling.missing_numbers:
            for name in typed.select_dtypes(exclude=bool):
                typed[name] = typed[name].mask(typed[name].isin(marks))
        return typed

    def _is_text(self, name: str) -> bool:
        kind = self._types[name]
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))

    def _plain(self, values: pd.Series) -> pd.Series:
        """A column in the type that it would get from a CSV file, with durations as seconds."""
        kind = self._types[str(values.name)]
        if pa.types.is_decimal(kind) and kind.scale > 0:
            return values.astype(float)
        if pa.types.is_decimal(kind):
            return values.map(int, na_action="ignore")
        if pa.types.is_date(kind):
            return values.astype("datetime64[us]")
        if pa.types.is_duration(kind):
            return values.dt.total_seconds()
        return values.map(str, na_action="ignore") if pa.types.is_nested(kind) else values
