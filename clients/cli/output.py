"""Writes output files atomically, and never over an input."""

import csv
import gzip
import io
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from operator import methodcaller
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from battleship.clients.cli.console import escape_control_characters
from battleship.clients.errors import InvalidInput
from battleship.clients.flat_table import (
    Column,
    FlatTable,
    convert_to_arrow,
    count_rows,
    get_header,
)
from battleship.clients.tables.file_io import write_atomically
from battleship.clients.tables.formulas import escape_formula, may_contain_formula
from battleship.clients.tables.reader import (
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    get_format_suffix,
    split_sheet_name,
)

UNSUPPORTED_COMPRESSION = {".zip", ".bz2", ".xz", ".zst"}
_JSON_BATCH_SIZE = 10_000
_CELL_FORMATS: dict[str, Callable[[Any], str]] = {
    "float": "{:.4f}".format,
    "boolean": lambda value: str(value).lower(),
}


def validate_output_path(path: Path | None, inputs: Iterable[Path | None] = ()) -> None:
    """Raise InvalidInput unless `path` can be written. Call it before any labeling or work."""
    if path is None:
        return
    files = [split_sheet_name(source)[0] for source in inputs if source]
    if path.exists() and any(file.exists() and path.samefile(file) for file in files):
        raise InvalidInput(f"{path} is an input. Choose another file for the output.")
    if get_format_suffix(path) in WORKBOOK_SUFFIXES:
        raise InvalidInput(
            f"{path}: workbooks are only read. Write a .csv, .parquet or .jsonl file."
        )
    if path.suffix.lower() in UNSUPPORTED_COMPRESSION:
        raise InvalidInput(f"{path}: {path.suffix} compression is not supported. Use .gz.")
    if path.is_dir():
        raise InvalidInput(f"{path} is a directory. Name a file for the output.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InvalidInput(f"{path} cannot be written: it is read-only or has no directory.")


def write_table(path: Path | None, parts: Iterable[FlatTable]) -> int:
    """Write `parts`, one at a time, in the format that `path` names. Return the row count."""
    suffix = get_format_suffix(path) if path else ""
    if path and suffix in PARQUET_SUFFIXES:
        with _open_binary_output(path) as stream:
            return _write_parquet(stream, parts)
    with _open_output(path) as file:
        if suffix in JSON_SUFFIXES:
            return _write_json(file, parts, as_list=suffix == ".json")
        return _write_csv(file, parts)


def _write_parquet(stream: BinaryIO, parts: Iterable[FlatTable]) -> int:
    from pyarrow.parquet import ParquetWriter

    tables = (convert_to_arrow([part]) for part in parts)
    first_table, row_count = next(tables), 0
    with ParquetWriter(stream, first_table.schema) as writer:
        for table in filter(len, chain([first_table], tables)):
            writer.write_table(table)
            row_count += len(table)
    return row_count


def _write_json(file: TextIO, parts: Iterable[FlatTable], as_list: bool) -> int:
    """Write one object on each line: as JSON Lines, or `as_list`."""
    encode = json.JSONEncoder(ensure_ascii=False, default=methodcaller("isoformat")).encode
    batches = (
        batch for part in parts for batch in convert_to_arrow([part]).to_batches(_JSON_BATCH_SIZE)
    )
    start, separator, end = ("[", ",", "]\n") if as_list else ("", "", "")
    file.write(start)
    row_count = 0
    for batch in batches:
        for row in batch.to_pylist():
            file.write(f"{separator if row_count else ''}{encode(row)}\n")
            row_count += 1
    file.write(end)
    return row_count


def _write_csv(file: TextIO, parts: Iterable[FlatTable]) -> int:
    writer, is_terminal, row_count = csv.writer(file), file.isatty(), 0

    def write_row(row: Sequence[str]) -> None:
        cells = map(escape_formula, row) if may_contain_formula(row) else row
        writer.writerow(map(escape_control_characters, cells) if is_terminal else cells)

    for index, part in enumerate(parts):
        if index == 0:
            write_row(get_header(part))
        for row in zip(*map(_format_cells, part), strict=True):
            write_row(row)
        row_count += count_rows(part)
    return row_count


def _format_cells(column: Column) -> Iterable[str]:
    if column.is_text or column.type == "string":
        return (value or "" for value in column.values)
    format_cell = _CELL_FORMATS.get(column.type, str)
    return ("" if value is None else format_cell(value) for value in column.values)


def write_text(path: Path, text: str) -> None:
    with _open_output(path) as file:
        file.write(text)


@contextmanager
def _open_output(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with (
        _open_binary_output(path) as stream,
        io.TextIOWrapper(stream, encoding="utf-8", newline="") as text,
    ):
        yield text


@contextmanager
def _open_binary_output(path: Path) -> Iterator[Any]:
    is_special = path.exists() and not path.is_file()  # a pipe or a device cannot be replaced
    with (
        nullcontext(path) if is_special else write_atomically(path.resolve()) as target,
        target.open("wb") as file,
        # An empty file name keeps the temporary file's name out of the gzip header.
        gzip.GzipFile("", "wb", fileobj=file) if path.suffix.lower() == ".gz" else file as stream,
    ):
        yield stream
