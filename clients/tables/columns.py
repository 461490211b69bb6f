"""Converts lists of dicts and dicts of lists to columns of text."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, time
from decimal import Decimal
from numbers import Real
from typing import Any

from battleship.clients.errors import InvalidInput
from battleship.clients.tables.typed_numbers import mark_number

type Columns = dict[str, list[str]]

# Control characters other than tab and line ends, and the surrogates of invalid UTF-8 bytes.
_NOT_TEXT = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\udc80-\udcff]")


class TypedColumn(list[str]):
    """The text of a column whose source held numbers, booleans, dates or times, and no text."""


def format_value(value: object) -> str:
    """Return a cell of any type as text. A missing value is the empty string."""
    if isinstance(value, str):
        return value
    if value is None or type(value) in (int, bool):  # common, and the tests below are slow
        return "" if value is None else str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return _format_bytes(bytes(value))
    if isinstance(value, list | tuple | set | frozenset | Mapping) or getattr(value, "ndim", None):
        return _format_list(value)
    if _is_missing(value):
        return ""
    if isinstance(value, datetime) and value.time() == time.min:
        return value.date().isoformat()
    if isinstance(value, Decimal):  # str() writes a zero with eight places as 0E-8
        return mark_number(f"{value:f}")
    if isinstance(value, Real):  # a single NaN turns a column of integers into floats
        return mark_number(str(value).removesuffix(".0"))
    return str(value)


def format_timestamps(cells: Sequence[Any]) -> list[str]:
    """Among times of day, a zoned midnight keeps its offset: a date would be another instant."""
    texts = list(map(format_value, cells))
    if not any(":" in text for text in texts):
        return texts
    return [
        str(cell) if text and isinstance(cell, datetime) and cell.utcoffset() else text
        for cell, text in zip(cells, texts, strict=True)
    ]


def format_column(cells: Sequence[object]) -> list[str]:
    cell_types = set(map(type, cells))
    has_timestamps = any(issubclass(cell_type, datetime) for cell_type in cell_types)
    texts = format_timestamps(cells) if has_timestamps else list(map(format_value, cells))
    has_text = any(issubclass(cell_type, str | bytes) for cell_type in cell_types)
    return texts if has_text or not any(texts) else TypedColumn(texts)


def convert_columns(columns: Mapping[str, object]) -> Columns:
    lists = {name: cells for name, cells in columns.items() if isinstance(cells, list | tuple)}
    if len(lists) < len(columns) or len(set(map(len, lists.values()))) > 1:
        raise InvalidInput("A table given as a dict has one list for each column, all as long.")
    return {str(name): format_column(cells) for name, cells in lists.items()}


def convert_rows(rows: Iterable[Mapping[str, object]]) -> Columns:
    rows = list_rows(rows)
    if uniform_columns := convert_uniform_rows(rows):
        return _drop_empty_parent_columns(uniform_columns)
    flat = [dict(flatten_record(row)) for row in rows]
    names = dict.fromkeys(name for row in flat for name in row)
    return _drop_empty_parent_columns({name: [row.get(name, "") for row in flat] for name in names})


def list_rows(source: object) -> list[Mapping[str, object]]:
    rows = list(source) if isinstance(source, Iterable) else [None]
    if not all(isinstance(row, Mapping) for row in rows):
        raise InvalidInput(
            "A table is a file path, a list of dicts, a data frame or an Arrow stream, "
            f"which this {type(source).__name__} is not."
        )
    return rows  # type: ignore[return-value]


def split_into_rows(columns: Columns) -> list[dict[str, str]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _drop_empty_parent_columns(columns: Columns) -> Columns:
    """Drop an all-blank column `address` if there is a column `address.city`."""
    parents = {
        name[:index] for name in columns for index, character in enumerate(name) if character == "."
    }
    return {name: cells for name, cells in columns.items() if name not in parents or any(cells)}


def convert_uniform_rows(rows: Sequence[Any]) -> Columns | None:
    """Convert flat dicts with identical keys on a fast path, or return None for other rows."""
    if set(map(type, rows)) != {dict} or any(row.keys() != rows[0].keys() for row in rows):
        return None
    columns = {}
    for name in rows[0]:
        cells = [row[name] for row in rows]
        cell_types = set(map(type, cells))
        if any(issubclass(cell_type, dict) for cell_type in cell_types):
            return None
        columns[f"{name}"] = cells if cell_types == {str} else format_column(cells)
    return columns


def flatten_record(record: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield each name and value. Nested values get names such as `address.city`."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from flatten_record(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", format_value(value)


def _format_bytes(value: bytes) -> str:
    """Some Parquet writers store text as binary. Other bytes, such as a UUID, are hexadecimal."""
    text = value.decode(errors="surrogateescape")
    return value.hex() if _NOT_TEXT.search(text) else text


def _format_list(value: Any) -> str:
    """Return a JSON list of strings, whose members may contain any separator."""
    members = list(filter(None, map(_format_member, _get_members(value))))
    return json.dumps(members, ensure_ascii=False) if members else ""


def _format_member(value: object) -> str:
    """Join the values of a nested record, such as one of a film's actors, into one string."""
    if isinstance(value, list | tuple | Mapping):
        return " ".join(filter(None, map(_format_member, _get_members(value))))
    return format_value(value)


def _get_members(value: Any) -> Iterable[object]:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.values() if isinstance(value, Mapping) else list(value)


def _is_missing(value: object) -> bool:
    try:
        return bool(value != value)  # NaN and NaT differ from themselves
    except TypeError:  # pandas.NA has no truth value
        return True
