"""Encodes tables, candidates and validation labels as the parts of an UploadSession call."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from battleship.clients.errors import InvalidInput
from battleship.clients.messages.chunking import PART_ROWS, compute_row_sizes, split_into_chunks
from battleship.clients.messages.encoding import (
    Answers,
    IdPairs,
    encode_labels,
    encode_pair_lists,
    iter_tuples,
)
from battleship.clients.results import Record, TableSummary
from battleship.clients.tables.columns import Columns, convert_columns, convert_rows
from battleship.clients.tables.formats.summary_rows import AmbiguousRowError, drop_totals_row
from battleship.clients.tables.frames import Frame, is_frame, read_frame
from battleship.clients.tables.naming import RecordNames
from battleship.clients.tables.pair_files import PairFile
from battleship.clients.tables.reader import read_table
from battleship.clients.tables.typed_numbers import (
    apply_decimal_comma,
    format_id,
    has_decimal_commas,
    has_number_text,
)
from battleship.column_names import find_column
from battleship.v1 import records_pb2
from battleship.v1.selection_service_pb2 import StartSessionRequest
from battleship.v1.session_pb2 import SessionSettings

type TableSource = str | PathLike[str] | Iterable[Mapping[str, object]] | Mapping[str, Any] | Frame
type IdColumns = str | Sequence[str | None] | None
type Roles = dict[str, records_pb2.ColumnRole.ValueType]


def load_table(source: TableSource, encoding: str | None) -> Columns:
    if isinstance(source, str | PathLike):
        return read_table(Path(source), encoding)
    if isinstance(source, Mapping):
        return convert_columns(source)
    if not is_frame(source):
        return convert_rows(source)
    try:
        return drop_totals_row(read_frame(source))
    except AmbiguousRowError as error:
        raise InvalidInput(f"The data frame's last row: {error}") from None


def resolve_column_roles(
    tables: list[Columns], shown: Collection[str], hidden: Collection[str]
) -> Roles:
    roles: Roles = {}
    for names, role in (
        (shown, records_pb2.COLUMN_ROLE_SHOWN),
        (hidden, records_pb2.COLUMN_ROLE_HIDDEN),
    ):
        for name in [names] if isinstance(names, str) else names:
            columns_with_name = [column for table in tables if (column := find_column(table, name))]
            if not columns_with_name:
                raise InvalidInput(f"No table has a column {name!r} to show or hide.")
            roles |= dict.fromkeys(columns_with_name, role)
    return roles


def build_table_parts(
    tables: list[Columns],
    names: list[str],
    id_column: IdColumns,
    roles: Roles,
    settings: SessionSettings,
) -> Iterator[StartSessionRequest]:
    id_columns = expand_id_columns(id_column, len(tables))
    for name, table, requested_name in zip(names, tables, id_columns, strict=True):
        id_name = find_column(table, requested_name) or requested_name
        table = format_numbers(table, id_name or find_column(table, "id"), settings)
        for rows in split_into_chunks(
            compute_row_sizes(table.values()), f"In table {name!r}, row", PART_ROWS
        ):
            part = StartSessionRequest()
            columns = part.tables.add(name=name, id_column=id_name).columns
            for column, values in table.items():
                columns.add(name=column, role=roles.get(column), values=values[rows])
            yield part


def format_numbers(table: Columns, id_column: str | None, settings: SessionSettings) -> Columns:
    """Write typed numbers as ids, or with the decimal separator that their column will have."""
    configured_commas = {
        options.column: options.decimal_comma
        for options in settings.preparation.columns
        if options.kind == "number" and options.HasField("decimal_comma")
    }
    formatted = dict(table)
    for name, values in table.items():
        if not has_number_text(values):
            continue
        if name == id_column:
            formatted[name] = list(map(format_id, values))
        elif configured_commas[name] if name in configured_commas else has_decimal_commas(values):
            formatted[name] = list(map(apply_decimal_comma, values))
    return formatted


def build_candidate_parts(
    pairs: IdPairs | None, names: RecordNames
) -> Iterator[StartSessionRequest]:
    if pairs is not None:
        lists = list(encode_pair_lists(iter_tuples(pairs, "left_id", "right_id"), names))
        # An empty list is sent too, or the server would run blocking.
        yield from (
            StartSessionRequest(candidates=[pair_list])
            for pair_list in lists or [records_pb2.PairList()]
        )


def build_validation_parts(
    answers: Answers | None, names: RecordNames
) -> Iterator[StartSessionRequest]:
    if labels := [] if answers is None else encode_labels(answers, names):
        for part in split_into_chunks((label.ByteSize() for label in labels), "Validation label"):
            yield StartSessionRequest(validation_labels=labels[part])


def expand_id_columns(id_column: IdColumns, table_count: int) -> list[str]:
    if id_column is None or isinstance(id_column, str):
        return [id_column or ""] * table_count
    if len(id_column) != table_count:
        raise InvalidInput(
            f"id_column must name one column, or one for each of the {table_count} tables, "
            f"got {len(id_column)}."
        )
    return [name or "" for name in id_column]


class LocalTables:
    """Tables that have not been uploaded, with the record ids that a session would assign."""

    def __init__(
        self,
        tables: list[Columns],
        names: Sequence[str],
        id_column: IdColumns,
        hidden: Collection[str],
    ) -> None:
        self._tables = tables
        self._summaries = []
        hidden_columns = frozenset(resolve_column_roles(tables, (), hidden))
        id_columns = expand_id_columns(id_column, len(tables))
        for name, table, requested in zip(names, tables, id_columns, strict=True):
            id_name = find_column(table, requested or "id") or ""
            columns = [column for column in table if column != id_name]
            row_count = len(next(iter(table.values()), ()))
            self._summaries.append(TableSummary(name, id_name, columns, hidden_columns, row_count))

    def _iter_records(self) -> Iterator[Record]:
        for summary, table in zip(self._summaries, self._tables, strict=True):
            columns = format_numbers(table, summary.id_column, SessionSettings())
            for index, row in enumerate(zip(*columns.values(), strict=True)):
                values = dict(zip(columns, row, strict=True))
                record_id = values[summary.id_column] if summary.id_column else str(index)
                yield Record(summary.name, record_id, values)

    def resolve_ids(self, file: PairFile) -> PairFile:
        if not file.needs_resolution(self._summaries, None):
            return file
        return file.resolve_ids(self._summaries, self._iter_records(), None)
