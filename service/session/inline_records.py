"""Converts records sent in a request to the compared columns of one of the session's tables."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain

from battleship.column_names import MissingColumnsError, match_record_columns
from battleship.service.common import limits
from battleship.service.common.errors import InvalidArgumentError, NotFoundError, quote_value
from battleship.service.session.record_index import LEFT, RIGHT
from battleship.service.session.record_reader import read_records
from battleship.service.session.stored_session import StoredSession
from battleship.v1.records_pb2 import COLUMN_ROLE_COMPARED, Column, Pair, Record, Table
from battleship.v1.session_pb2 import TableSummary


def convert_records(
    session: StoredSession,
    table_index: int,
    records: Sequence[Record],
    side: int,
    length_counter: limits.LimitCounter,
) -> Table:
    """Return the compared values of `records`. A record without values is read by its id."""
    summary = session.tables[table_index]
    compared = _get_compared_names(summary)
    positions = {
        index: session.id_index.get_record_position(record, side)
        for index, record in enumerate(records)
        if not record.values
    }
    stored = read_records(session, positions.values(), {COLUMN_ROLE_COMPARED})
    names = frozenset(compared)
    rows = []
    for index, record in enumerate(records):
        values = stored[positions[index]].values if index in positions else record.values
        if not names.issubset(values):
            rows.append(_get_compared_values(values, summary, blank=""))
        else:
            rows.append([values[name] for name in compared])
        limits.RECORD_LENGTH.check(character_count := sum(map(len, rows[-1])))
        # Counted per row, since a short id can refer to a long record. Blank values count as 1.
        length_counter.add(character_count + len(compared))
    return _build_table(summary, zip(*rows, strict=True))


def find_stored_pairs(session: StoredSession, pairs: Mapping[int, Pair]) -> set[int]:
    """Return the keys of the `pairs` whose ids name two records with just their compared values."""
    id_index, positions = session.id_index, {}
    for key, pair in pairs.items():
        if pair.left.id and pair.right.id:
            with suppress(NotFoundError):
                positions[key] = (
                    id_index.get_record_position(pair.left, LEFT),
                    id_index.get_record_position(pair.right, RIGHT),
                )
    stored = read_records(session, chain.from_iterable(positions.values()), {COLUMN_ROLE_COMPARED})
    names = {table.name: _get_compared_names(table) for table in session.tables}

    def is_stored(record: Record, position: int) -> bool:
        expected = stored[position]
        return not record.values or all(
            record.values.get(name, "") == expected.values.get(name, "")
            for name in names[expected.table]
        )

    return {
        key
        for key, (left, right) in positions.items()
        if left != right and is_stored(pairs[key].left, left) and is_stored(pairs[key].right, right)
    }


def convert_columns(
    session: StoredSession, table: Table, side: int, length_counter: limits.LimitCounter
) -> Table:
    """Like `convert_records`, for records that were sent column by column."""
    summary = session.tables[session.id_index.get_table_index(table.name, side)]
    limits.COLUMNS.check(len(table.columns))
    values_by_name: dict[str, Sequence[str]] = {
        column.name: column.values for column in table.columns
    }
    if len(values_by_name) < len(table.columns):
        raise InvalidArgumentError(
            f"Two columns for table {quote_value(summary.name)} have the same name."
        )
    names, row_count = _get_compared_names(summary), len(table.columns[0].values)
    length_counter.add(row_count * len(names))
    columns = _get_compared_values(values_by_name, summary, blank=[""] * row_count)
    character_counts = list(
        map(len, map("".join, zip(*(values[:] for values in columns), strict=True)))
    )
    limits.RECORD_LENGTH.check(max(character_counts))
    length_counter.add(sum(character_counts))
    return _build_table(summary, columns)


def _build_table(summary: TableSummary, compared: Iterable[Sequence[str]]) -> Table:
    columns = zip(_get_compared_names(summary), compared, strict=True)
    return Table(
        name=summary.name, columns=[Column(name=name, values=values) for name, values in columns]
    )


def _get_compared_names(table: TableSummary) -> list[str]:
    return [column.name for column in table.columns if column.role == COLUMN_ROLE_COMPARED]


def _get_compared_values[T](values: Mapping[str, T], table: TableSummary, blank: T) -> list[T]:
    """Return the value of each compared column, with `blank` for an omitted one."""
    try:
        names = match_record_columns(
            values,
            table_name=table.name,
            compared_names=_get_compared_names(table),
            other_names=(column.name for column in table.columns),
            id_column=table.id_column,
            optional_names=[column.name for column in table.columns if column.appended],
        )
    except MissingColumnsError as error:
        raise InvalidArgumentError(str(error)) from None
    return [blank if name is None else values[name] for name in names]
