"""Reads a file of any supported format as a table. Values keep their original text."""

from collections.abc import Callable
from pathlib import Path

from battleship.clients.errors import InvalidInput
from battleship.clients.tables.columns import Columns
from battleship.clients.tables.file_io import read_text, strip_gzip_suffix
from battleship.clients.tables.formats import delimited, ditto, json_lines, parquet, workbooks
from battleship.clients.tables.formats.grid import SAMPLE_ROWS

WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET_SUFFIXES = {".parquet", ".pq"}
JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
ARCHIVE_SUFFIXES = {".tar", ".tgz", ".gz", ".zip", ".bz2", ".xz", ".zst"}


def read_table(
    path: Path,
    encoding: str | None = None,
    parse_ditto: Callable[[str, Path], Columns] = ditto.parse_table,
    *,
    header_only: bool = False,
) -> Columns:
    """Return the file's columns. `book.xlsx#Sheet` selects one sheet of a workbook.

    With `header_only`, rows may be omitted.
    """
    path, sheet = split_sheet_name(path)
    suffix = get_format_suffix(path)
    if suffix in ARCHIVE_SUFFIXES:
        raise InvalidInput(f"{path} is an archive or compressed. Unpack it first, or use gzip.")
    if suffix in WORKBOOK_SUFFIXES:
        return workbooks.read_table(path, sheet)
    if suffix in PARQUET_SUFFIXES:
        return parquet.read_table(path)
    text = read_text(path, encoding)
    if suffix in JSON_SUFFIXES or json_lines.is_json(text):
        return json_lines.parse_table(text, path)
    if ditto.is_ditto(text):
        return parse_ditto(text, path)
    return delimited.parse_table(text, path, SAMPLE_ROWS if header_only else None)


def get_format_suffix(path: Path) -> str:
    return strip_gzip_suffix(path).suffix.lower()


def split_sheet_name(path: Path) -> tuple[Path, str | None]:
    """Split `book.xlsx#Sheet` into the file and the sheet name, which is None if there is none."""
    name, _, sheet = path.name.rpartition("#")
    if get_format_suffix(Path(name)) in WORKBOOK_SUFFIXES and not path.exists():
        return path.with_name(name), sheet
    return path, None
