"""Refuses an output path that contains one of a session's inputs.

A session does not store the paths of its inputs, and any machine may export it, so the existing
file is classified by its content. An earlier output can be replaced.
"""

import codecs
import csv
import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from battleship.clients.errors import InvalidInput
from battleship.clients.results import TableSummary
from battleship.clients.tables.formats import json_lines, parquet
from battleship.clients.tables.formulas import unescape_formula
from battleship.clients.tables.pair_files import ID_COLUMNS, LABEL_COLUMNS, LABEL_EXPORT_COLUMNS
from battleship.clients.tables.reader import (
    PARQUET_SUFFIXES,
    WORKBOOK_SUFFIXES,
    get_format_suffix,
    read_table,
)
from battleship.column_names import normalize_name

type OutputKind = Literal["results", "labels", "report", "session", "model"]

_PREFIX_BYTES = 1024**2
_PACKAGE_HEADER = re.compile(r'\{"format": ?"battleship-(session|model)"')
_PREDICTION_COLUMNS = {"probability", "is_match", "source", "band"}
# The leading columns of each other kind of results.
_RESULT_HEADERS = [
    ["left_id", "right_id", "probability", "source", "band"],
    ["left_id", "right_id", "machine_vote"],
    ["cluster_id", "table", "id"],
    ["cluster_id", "record_count"],
    ["row", "probability", "is_match", "band"],
    ["entity_version", "kind", "entity_id", "target_id", "record_count"],
    ["table", "id"],
]


def check_overwrite(path: Path | None, kind: OutputKind, tables: Sequence[TableSummary]) -> None:
    if path and path.is_file() and (content := _describe_input(path, kind, tables)):
        raise InvalidInput(f"{path} {content}. Choose another file for the output.")


def _describe_input(path: Path, kind: OutputKind, tables: Sequence[TableSummary]) -> str | None:
    """Return why `path` may be an input, or None if an output of `kind` may replace it."""
    if get_format_suffix(path) in PARQUET_SUFFIXES:
        try:
            return _describe_columns(parquet.read_schema(path).names, (), kind, tables)
        except InvalidInput:
            return "is not a Parquet file, so it is not an earlier output and may be an input"
    prefix = None if get_format_suffix(path) in WORKBOOK_SUFFIXES else _read_prefix(path)
    if prefix is None:
        return "is not UTF-8 text, so it is not an earlier output and may be an input"
    if package := _PACKAGE_HEADER.match(prefix):
        return None if package[1] == kind else f"contains an exported {package[1]}"
    if path.suffix.lower() == ".toml":
        return "is a settings file"
    if not prefix or prefix.lstrip().lower().startswith("<!doctype html"):
        return None
    return _describe_columns(_parse_header(prefix), _iter_column_names(path), kind, tables)


def _parse_header(prefix: str) -> list[str]:
    """Return the column names, if `prefix` is the start of an output."""
    if json_lines.is_json(prefix):
        with suppress(ValueError, RecursionError):
            return list(json.JSONDecoder().raw_decode(prefix, prefix.index("{"))[0])
    return list(map(unescape_formula, next(csv.reader([prefix.splitlines()[0][:100_000]]))))


def _iter_column_names(path: Path) -> Iterator[str]:
    """Yield the column names of a file with any delimiter or format. It is read on first use."""
    with suppress(InvalidInput):
        yield from read_table(path, header_only=True)


def _describe_columns(
    header: list[str], other_names: Iterable[str], kind: OutputKind, tables: Sequence[TableSummary]
) -> str | None:
    table_columns = [
        {*map(normalize_name, [table.id_column, *table.columns])} - {""} for table in tables
    ]
    if _is_result_header(header, table_columns):
        return None
    if kind == "labels" and header[:2] == [*ID_COLUMNS[0]] and {*header} >= LABEL_EXPORT_COLUMNS:
        return None
    names = set(map(normalize_name, [*header, *other_names]))
    if any(names.issuperset(pair) for pair in ID_COLUMNS):
        return "contains labels or pairs"
    if any(names & columns for columns in table_columns):
        return "has columns of one of the session's tables"
    return None


def _is_result_header(header: list[str], table_columns: list[set[str]]) -> bool:
    names = set(map(normalize_name, header))
    if names in table_columns:
        return False
    if names >= _PREDICTION_COLUMNS:
        return True
    leading = next((prefix for prefix in _RESULT_HEADERS if header[: len(prefix)] == prefix), None)
    if leading is None or (leading[0] == "left_id" and names.intersection(LABEL_COLUMNS)):
        return False
    # If a table has these columns itself, only an export has their renamed duplicates.
    is_ambiguous = any(names >= columns >= set(leading) for columns in table_columns)
    return not is_ambiguous or f"{leading[0]}_" in names


def _read_prefix(path: Path) -> str | None:
    """Return the start of the file, decompressed if it is gzip, or None if it is not UTF-8."""
    with path.open("rb") as file:
        try:
            is_gzip = file.peek(2).startswith(b"\x1f\x8b")
            content = (gzip.GzipFile(fileobj=file) if is_gzip else file).read(_PREFIX_BYTES)
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(content)
        except UnicodeDecodeError, gzip.BadGzipFile, EOFError, zlib.error:
            return None
    return None if "\0" in text[:2] else text
