"""Converts Arrow tables to columns of text. pyarrow is imported on first use."""

from collections.abc import Callable, Container
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any

from battleship.clients.errors import InvalidInput
from battleship.clients.tables.columns import Columns, TypedColumn, format_timestamps, format_value

_UNNAMED_INDEX = "__index_level_"


def convert_table(table: Any, requested_names: Container[str] | None = None) -> Columns:
    """Return the columns of an Arrow table as text: all, or those in `requested_names`."""
    import pyarrow

    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    columns: Columns = {}
    for name, column in zip(map(str.strip, table.column_names), table.columns, strict=True):
        if name in columns:
            raise InvalidInput(f"more than one column is named {name!r}.")
        if not name.startswith(_UNNAMED_INDEX) and (
            requested_names is None or name in requested_names
        ):
            try:
                columns[name] = _convert_column(column)
            except (pyarrow.ArrowException, ValueError, OverflowError) as error:
                raise InvalidInput(f"in the column {name!r}, {error}") from None
    return columns


def _convert_column(column: Any) -> list[str]:
    import pyarrow
    from pyarrow import types

    if types.is_dictionary(column.type):
        plain_type = column.type.value_type
        if types.is_string_view(plain_type):  # Arrow cannot decode a dictionary of views
            plain_type = pyarrow.large_string()
            column = column.cast(pyarrow.dictionary(column.type.index_type, plain_type))
        column = column.cast(plain_type)
    if column.type in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view()):
        return _cast_to_text(column)
    if types.is_integer(column.type):
        return TypedColumn(_cast_to_text(column))
    # ADBC sends PostgreSQL's numbers of unlimited precision as text.
    if column.type == pyarrow.opaque(pyarrow.string(), "numeric", "PostgreSQL"):
        return TypedColumn(format_value(text and Decimal(text)) for text in column.to_pylist())
    if types.is_timestamp(column.type):
        return TypedColumn(format_timestamps(_convert_to_objects(column)))
    texts = map(format_value, _convert_to_objects(column))
    is_typed = types.is_primitive(column.type) or types.is_decimal(column.type)
    return TypedColumn(texts) if is_typed else list(texts)


def _cast_to_text(column: Any) -> list[str]:
    import pyarrow

    texts: list[str] = column.cast(pyarrow.large_string()).fill_null("").to_pylist()
    return texts


def _convert_to_objects(column: Any) -> list[object]:
    import pyarrow

    if pyarrow.types.is_fixed_size_binary(column.type):
        return [value and value.hex() for value in column.to_pylist()]
    if pyarrow.types.is_interval(column.type):
        return [value and _format_interval(*value) for value in column.to_pylist()]
    # Widened directly, the float32 19.99 is 19.989999771118164, so it goes through its text.
    text_type, python_type = (
        _map_leaf_types(column.type, partial(_get_python_type, float32_type=float_type))
        for float_type in (pyarrow.string(), pyarrow.float64())
    )
    if python_type != column.type:
        column = column.cast(options=_get_cast_options(text_type)).cast(python_type)
    return list(column.to_pylist())


def _format_interval(months: int, days: int, nanoseconds: int) -> str:
    """Write an SQL interval as a duration is written, after any months."""
    duration = timedelta(days, microseconds=nanoseconds // 1000)
    return f"{months} months, {duration}" if months else str(duration)


def _get_cast_options(target_type: Any) -> Any:
    from pyarrow.compute import CastOptions

    return CastOptions(target_type, allow_time_truncate=True)


def _get_python_type(leaf_type: Any, float32_type: Any) -> Any:
    """Return a type that Python can represent: it has neither nanoseconds nor float32."""
    import pyarrow
    from pyarrow import types

    if types.is_float32(leaf_type):
        return float32_type
    if getattr(leaf_type, "unit", None) != "ns":
        return leaf_type
    if types.is_timestamp(leaf_type):
        return pyarrow.timestamp("us", leaf_type.tz)
    return pyarrow.duration("us") if types.is_duration(leaf_type) else pyarrow.time64("us")


def _map_leaf_types(data_type: Any, convert: Callable[[Any], Any]) -> Any:
    """Apply `convert` to the type, or to the types nested in a list, a map or a struct."""
    import pyarrow
    from pyarrow import types

    def convert_field(field: Any) -> Any:
        return field.with_type(_map_leaf_types(field.type, convert))

    if types.is_struct(data_type):
        return pyarrow.struct(map(convert_field, data_type))
    if types.is_map(data_type):
        return pyarrow.map_(convert_field(data_type.key_field), convert_field(data_type.item_field))
    if types.is_list(data_type):
        return pyarrow.list_(convert_field(data_type.value_field))
    if types.is_large_list(data_type):
        return pyarrow.large_list(convert_field(data_type.value_field))
    if types.is_fixed_size_list(data_type):
        return pyarrow.list_(convert_field(data_type.value_field), data_type.list_size)
    return convert(data_type)
