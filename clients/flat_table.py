"""A result in column-oriented form, from which CSV, Parquet, JSON and data frames are made."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from datetime import datetime
from types import UnionType
from typing import Any, Literal, NamedTuple, get_args

type ColumnType = Literal[
    "string", "boolean", "integer", "float", "date", "timestamp", "utc_timestamp", "vector"
]

_SCALAR_TYPES: dict[object, ColumnType] = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "float",
    datetime: "utc_timestamp",
}


class Column(NamedTuple):
    """With `is_text`, the values are the text of their type. The empty string is null."""

    name: str
    values: Sequence[Any]
    type: ColumnType = "string"
    is_text: bool = False


# All columns are equally long, and names may repeat. A table with no rows has its columns.
type FlatTable = list[Column]


class Tabular:
    __slots__ = ()

    def iter_flat_tables(self) -> Iterator[FlatTable]:
        """Yield the rows in one or more parts with equal columns."""
        raise NotImplementedError

    def to_arrow(self) -> Any:
        """Return a flat `pyarrow.Table`, in which blank values are null."""
        return convert_to_arrow(self.iter_flat_tables())

    def to_pandas(self) -> Any:
        """Return a flat pandas data frame. Integer columns stay integers where they have nulls."""
        import pandas
        import pyarrow

        return self.to_arrow().to_pandas(types_mapper={pyarrow.int64(): pandas.Int64Dtype()}.get)

    def to_polars(self) -> Any:
        """Return a flat polars data frame."""
        import polars

        return polars.from_arrow(self.to_arrow())


def iter_field_columns(result_type: Any, result: object, prefix: str = "") -> Iterator[Column]:
    """Yield one row with the scalar fields of a dataclass, and of those nested in it."""
    for field in fields(result_type):
        name, value = prefix + field.name, getattr(result, field.name, None)
        field_type = get_args(field.type)[0] if isinstance(field.type, UnionType) else field.type
        if is_dataclass(field_type):
            yield from iter_field_columns(field_type, value, f"{name}_")
        elif field_type in _SCALAR_TYPES:
            yield Column(name, [value], _SCALAR_TYPES[field_type])


def get_header(table: FlatTable) -> list[str]:
    """Append underscores to repeated names, since a table may have its own `id` or `table`."""
    header: dict[str, None] = {}
    for name, *_ in table:
        while name in header:
            name += "_"
        header[name] = None
    return list(header)


def count_rows(table: FlatTable) -> int:
    return len(table[0].values)


def convert_to_arrow(parts: Iterable[FlatTable]) -> Any:
    """Return one pyarrow.Table of `parts`, of which there is at least one."""
    import pyarrow

    return pyarrow.concat_tables(
        pyarrow.table(list(map(_convert_column, part)), get_header(part)) for part in parts
    )


def get_column_types(schema: Any) -> dict[str, ColumnType]:
    """Return the nearest type for each column of a `pyarrow.Schema`. The default is string."""
    from pyarrow import types

    def get_column_type(arrow_type: Any) -> ColumnType:
        if types.is_timestamp(arrow_type):
            return "utc_timestamp" if arrow_type.tz else "timestamp"
        if types.is_floating(arrow_type) or types.is_decimal(arrow_type):
            return "float"
        if getattr(arrow_type, "type_name", "") == "numeric":  # PostgreSQL's, through ADBC
            return "float"
        if types.is_integer(arrow_type):
            return "integer"
        return "date" if types.is_date(arrow_type) else "string"

    return {field.name: get_column_type(field.type) for field in schema}


def _convert_column(column: Column) -> Any:
    import pyarrow

    arrow_type = {
        "string": pyarrow.string(),
        "boolean": pyarrow.bool_(),
        "integer": pyarrow.int64(),
        "float": pyarrow.float64(),
        "date": pyarrow.date32(),
        "timestamp": pyarrow.timestamp("us"),
        "utc_timestamp": pyarrow.timestamp("us", "UTC"),
        "vector": pyarrow.list_(pyarrow.float32()),
    }[column.type]
    if column.is_text or column.type == "string":
        texts = [value or None for value in column.values]
        return pyarrow.array(texts, pyarrow.string()).cast(arrow_type)
    return pyarrow.array(column.values, arrow_type)
