"""Reads data frames, lazy frames and Arrow streams. Their libraries are imported on first use."""

from collections.abc import Iterator, Mapping, Sequence, Set
from os import PathLike
from typing import Any, Protocol, TypeIs

from battleship.clients.errors import InvalidInput
from battleship.clients.tables import arrow
from battleship.clients.tables.columns import Columns, convert_rows


class _ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class _LazyFrame(Protocol):
    def collect(self) -> Any: ...


type Frame = _ArrowStream | _LazyFrame


def is_frame(source: object) -> TypeIs[Frame]:
    """Whether `source` is a table that narwhals supports, or an Arrow stream of records."""
    is_stream = hasattr(source, "__arrow_c_stream__")
    if not is_stream and isinstance(source, Sequence | Mapping | Set | Iterator | PathLike):
        return False
    from narwhals import dependencies

    if is_stream:
        return not dependencies.is_into_series(source)
    return dependencies.is_into_dataframe(source) or dependencies.is_into_lazyframe(source)


def read_frame(source: Frame) -> Columns:
    """Return the columns of `source` as text. It is evaluated once, so a retry needs no reread."""
    try:
        return _convert_frame(_collect_frame(source))
    except Exception as error:  # each library has its own exceptions for a failed query
        raise InvalidInput(f"The {type(source).__name__} cannot be read: {error}") from error


def _collect_frame(source: Any) -> Any:
    """Return `source` as an eager narwhals frame."""
    import narwhals
    import pyarrow

    frame = narwhals.from_native(source, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        return frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return narwhals.from_native(pyarrow.table(source))
    index = narwhals.maybe_get_index(frame)
    # After `set_index("id")`, a named level of a pandas index holds the ids.
    if names := [
        name for name in getattr(index, "names", ()) if name and name not in frame.columns
    ]:
        return narwhals.from_native(source.reset_index(names))
    return frame


def _convert_frame(frame: Any) -> Columns:
    import pyarrow

    if frame.implementation.is_pyarrow():
        return arrow.convert_table(frame.to_native())
    columns: Columns = {}
    for series in frame.iter_columns():
        name = str(series.name).strip()
        converted = (
            convert_rows({name: value} for value in series.to_list()) or {name: []}
            if _lacks_arrow_type(series)
            else arrow.convert_table(pyarrow.table({name: series.to_arrow()}))
        )
        if repeated := columns.keys() & converted.keys():
            raise InvalidInput(f"more than one column is named {min(repeated)!r}.")
        columns |= converted
    return columns


def _lacks_arrow_type(series: Any) -> bool:
    """Whether the column holds Python objects, which may be of mixed types, or a private type."""
    import narwhals

    if not series.implementation.is_pandas_like():
        return series.dtype in (narwhals.Object, narwhals.Int128, narwhals.UInt128)
    native = series.to_native()
    is_categorical = series.dtype in (narwhals.Categorical, narwhals.Enum)
    is_private = series.dtype == narwhals.Unknown and not hasattr(native.dtype, "pyarrow_dtype")
    return bool(native.dtype == object or is_categorical or is_private)
