"""Reads Parquet files. pyarrow is slow to import, so it is imported on first use."""

from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from battleship.clients.errors import InvalidInput
from battleship.clients.tables import arrow
from battleship.clients.tables.columns import Columns
from battleship.clients.tables.file_io import read_bytes, strip_gzip_suffix

# In the default unit, nanoseconds, Spark's INT96 timestamps wrap around after the year 2262.
INT96_UNIT = "us"


def read_table(path: Path) -> Columns:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    content = pyarrow.BufferReader(read_bytes(path))
    try:
        table = ParquetFile(content, coerce_int96_timestamp_unit=INT96_UNIT).read()
        table = add_index_columns(table, find_named_indexes(table.schema, len(table)))
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise build_unreadable_error(path, error) from None
    return convert_arrow_table(table, path)


def read_schema(path: Path) -> Any:
    import pyarrow
    from pyarrow import parquet

    is_compressed = strip_gzip_suffix(path) != path
    try:
        return parquet.read_schema(
            pyarrow.BufferReader(read_bytes(path)) if is_compressed else path
        )
    except (pyarrow.ArrowException, OSError) as error:
        raise build_unreadable_error(path, error) from None


def build_unreadable_error(path: Path, error: Exception) -> InvalidInput:
    return InvalidInput(f"{path} cannot be read as Parquet: {error}")


def find_named_indexes(schema: Any, row_count: int) -> dict[str, range]:
    """pandas saves an index of evenly spaced ids as a range in the metadata, not as a column."""
    indexes = {}
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in (None, *schema.names):
            ids = range(index["start"], index["stop"], index["step"])
            if len(ids) == row_count:  # other programs keep the metadata when they drop rows
                indexes[str(index["name"])] = ids
    return indexes


def add_index_columns(table: Any, indexes: Mapping[str, range]) -> Any:
    import pyarrow

    for name, ids in indexes.items():
        table = table.add_column(0, name, pyarrow.array(ids, pyarrow.int64()))
    return table


def convert_arrow_table(
    table: Any, path: Path, requested_names: Container[str] | None = None
) -> Columns:
    try:
        return arrow.convert_table(table, requested_names)
    except InvalidInput as error:
        raise build_unreadable_error(path, error) from None
