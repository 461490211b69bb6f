"""Encodes the parts of ChangeRecords and SyncRecords calls, and decodes their responses."""

from collections.abc import Container, Iterable, Iterator, Mapping
from os import PathLike

from battleship.clients.errors import InvalidInput, NotFound
from battleship.clients.messages.chunking import MAX_ITEM_BYTES, PART_ROWS, split_into_chunks
from battleship.clients.messages.decoding import DECISIONS
from battleship.clients.messages.upload import Roles, TableSource, load_table
from battleship.clients.results import Change, TableSummary, Values
from battleship.clients.tables.columns import (
    Columns,
    TypedColumn,
    flatten_record,
    list_rows,
    split_into_rows,
)
from battleship.clients.tables.frames import is_frame
from battleship.clients.tables.naming import RecordNames
from battleship.clients.tables.typed_numbers import (
    NumberFormatter,
    apply_decimal_comma,
    format_id,
    has_number_text,
)
from battleship.column_names import find_column
from battleship.v1.changes_pb2 import (
    ChangeRecordsRequest,
    ChangeRecordsResponse,
    SyncRecordsRequest,
)
from battleship.v1.labels_pb2 import Label
from battleship.v1.records_pb2 import Record, Table


def decode_change(response: ChangeRecordsResponse, names: RecordNames) -> Change:
    details = response.details

    def decode_labels(labels: Iterable[Label]) -> list[tuple[str, str, bool | None]]:
        return [
            (*names.format_pair_ids(label.pair), DECISIONS.get(label.answer)) for label in labels
        ]

    return Change(
        data_version=response.data_version,
        added=response.added_count,
        updated=response.updated_count,
        removed=response.removed_count,
        rebuilt=response.rebuilt,
        new_ids=[
            str(first_id + offset)
            for first_id in response.first_ids.values()
            for offset in range(response.added_count)
        ],
        added_columns=response.added_columns[:],
        removed_label_count=response.removed_label_count,
        outdated_label_count=response.outdated_label_count,
        removed_validation_label_count=response.removed_validation_label_count,
        lost_machine_answer_count=response.lost_machine_answer_count,
        added_ids=details.added.ids[:],
        updated_ids=details.updated.ids[:],
        removed_ids=details.removed.ids[:],
        removed_labels=decode_labels(details.removed_labels),
        outdated_labels=decode_labels(details.outdated_labels),
    )


def build_snapshot_requests(
    columns: Columns, table: TableSummary, roles: Roles, comma_columns: Container[tuple[str, str]]
) -> Iterator[SyncRecordsRequest]:
    typed_columns = [name for name, values in columns.items() if isinstance(values, TypedColumn)]
    yield SyncRecordsRequest(table=Table(name=table.name), typed_columns=typed_columns)
    id_name, formatted = find_column(columns, table.id_column), dict(columns)
    for name, values in columns.items():
        if name == id_name and has_number_text(values):
            formatted[name] = list(map(format_id, values))
        elif (table.name, find_column(table.columns, name)) in comma_columns:
            formatted[name] = list(map(apply_decimal_comma, values))
    row_count = len(next(iter(columns.values()), ()))
    for start in range(0, row_count, PART_ROWS):
        yield from _encode_rows(formatted, roles, start, min(start + PART_ROWS, row_count))


def _encode_rows(
    columns: Columns, roles: Roles, start: int, stop: int
) -> Iterator[SyncRecordsRequest]:
    """Yield the rows from `start` to `stop`, halved until each part fits in a message."""
    request = SyncRecordsRequest()
    joined = ["\0".join(values[start:stop]) for values in columns.values()]
    has_nul = any(text.count("\0") >= stop - start for text in joined)
    for name, values in columns.items():
        cells = values[start:stop] if has_nul else ()
        request.table.columns.add(name=name, role=roles.get(name), values=cells)
    request.joined_values.extend(() if has_nul else joined)
    if (size := request.ByteSize()) <= MAX_ITEM_BYTES:
        yield request
    elif stop - start == 1:
        raise InvalidInput(f"Row {stop} has {size:,} bytes, over the limit of 4 MB.")
    else:
        yield from _encode_rows(columns, roles, start, middle := (start + stop) // 2)
        yield from _encode_rows(columns, roles, middle, stop)


def get_named_table(tables: list[TableSummary], name: str | None) -> TableSummary:
    """Return the table `name`. With several there is no default, since tables may share ids."""
    names = [table.name for table in tables]
    if not name and len(tables) > 1:
        raise InvalidInput(f"Name the table, one of: {', '.join(names)}.")
    if name and name not in names:
        raise NotFound(f"There is no table {name!r:.200}, only: {', '.join(names)}.")
    return tables[names.index(name) if name else 0]


def encode_records(
    rows: list[Values], table: TableSummary, numbers: NumberFormatter
) -> list[Record]:
    return [_encode_record(row, table, numbers) for row in rows]


def build_change_requests(field: str, records: list[Record]) -> Iterator[ChangeRecordsRequest]:
    for part in split_into_chunks((record.ByteSize() for record in records), "Record"):
        request = ChangeRecordsRequest()
        getattr(request, field).extend(records[part])
        yield request


def load_rows(source: TableSource, encoding: str | None) -> list[Values]:
    """Return the records. Each dict of a list keeps its own keys, so an update blanks no others."""
    if isinstance(source, str | PathLike | Mapping) or is_frame(source):
        return split_into_rows(load_table(source, encoding))
    return [dict(flatten_record(row)) for row in list_rows(source)]


def _encode_record(row: Values, table: TableSummary, numbers: NumberFormatter) -> Record:
    id_column = table.id_column or "id"
    values: dict[str, str] = {}
    for requested_name, value in row.items():
        name = find_column([*table.columns, id_column], requested_name)
        if name in values:
            raise InvalidInput(f"A record has the column {name!r} twice.")
        # A blank `address` stands for the nested columns, such as `address.city`.
        nested = (
            []
            if name or value
            else [column for column in table.columns if column.startswith(f"{requested_name}.")]
        )
        values |= dict.fromkeys(nested or [name or requested_name], value)
    record_id = format_id(values.pop(id_column, ""))
    return Record(table=table.name, id=record_id, values=numbers.format_record(table.name, values))
