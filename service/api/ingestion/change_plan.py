"""The effect of a change on one data version, and how a ChangeRecords request produces it."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import compress

from battleship.column_names import resolve_names
from battleship.service.common import limits
from battleship.service.common.errors import InvalidArgumentError, quote_value
from battleship.service.session.record_index import LEFT
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.revisions import Edit
from battleship.v1.changes_pb2 import ChangeRecordsRequest, ChangeRecordsResponse
from battleship.v1.records_pb2 import COLUMN_ROLE_COMPARED, Column, PairList, Record


class ChangePlan:
    """The edits, removals and new columns of a change. Rows are numbered before any removal."""

    def __init__(
        self, session: StoredSession, candidates: Sequence[PairList], rebuild: bool = False
    ) -> None:
        self._session = session
        self.candidates, self.rebuild = candidates, rebuild
        self.tables = [deepcopy(table) for table in session.tables]
        self._is_compared = [
            [column.role == COLUMN_ROLE_COMPARED for column in table.columns]
            for table in self.tables
        ]
        # The existing and the new edits, by row, without the values of new columns.
        self.edits = [dict(edits) for edits in session.revision.edits]
        self.sizes = list(session.sizes)
        self.removed: list[set[int]] = [set() for _ in self.tables]
        self.new_columns: list[list[list[str]]] = [[] for _ in self.tables]
        # By record position: the compared values before and after each update.
        self.updates: dict[int, tuple[list[str], list[str]]] = {}
        self.response = ChangeRecordsResponse()

    @property
    def sizes_after(self) -> list[int]:
        return [size - len(rows) for size, rows in zip(self.sizes, self.removed, strict=True)]

    @property
    def removed_positions(self) -> list[int]:
        """The positions of the removed records in the data version before the change."""
        starts = self._session.id_index.starts
        return sorted(
            starts[table] + row for table, rows in enumerate(self.removed) for row in rows
        )

    def add_record(self, table: int, record_id: str, values: list[str]) -> None:
        limits.NAME_LENGTH.check(len(record_id))
        if self.tables[table].id_column:
            self._session.id_index.check_id_format(table, record_id)
        self.edits[table][self.sizes[table]] = Edit(record_id, values)
        self.sizes[table] += 1
        self.response.added_count += 1

    def update_record(
        self, table: int, row: int, old_values: list[str], new_values: list[str]
    ) -> None:
        if new_values == old_values:
            return
        id_index = self._session.id_index
        self.edits[table][row] = Edit(id_index.ids[table][row], new_values)
        self.response.updated_count += 1
        old_compared, new_compared = (
            list(compress(values, self._is_compared[table])) for values in (old_values, new_values)
        )
        self.updates[id_index.starts[table] + row] = old_compared, new_compared

    def remove_record(self, table: int, row: int) -> None:
        self.removed[table].add(row)
        self.response.removed_count += 1

    def add_column(self, table: int, header: Column, values: list[str]) -> None:
        """Append a column. `values` has an item for each row, added and removed ones included."""
        self.tables[table].columns.append(header)
        self.new_columns[table].append(values)
        self.response.added_columns.append(header.name)

    def check_limits(self) -> None:
        record_counter = limits.RECORDS.create_counter()
        value_counter = limits.VALUES.create_counter()
        header_counter = limits.HEADER_LENGTH.create_counter()
        for summary, count in zip(self.tables, self.sizes_after, strict=True):
            if not count:
                raise InvalidArgumentError(
                    f"This would leave table {quote_value(summary.name)} empty. "
                    "Add the new records first, or delete the session."
                )
            record_counter.add(count)
            value_counter.add(count * (len(summary.columns) + bool(summary.id_column)))
            header_counter.add(sum(len(column.name) for column in summary.columns))


def get_changed_table(session: StoredSession, name: str) -> int:
    """Return the index of table `name`, which may be empty only if the session has one table."""
    # A default table could overwrite or remove the record with the same id in another table.
    if not name and len(session.tables) > 1:
        raise InvalidArgumentError(
            f"Name each record's table, one of {quote_value(session.id_index.table_names)}."
        )
    return session.id_index.get_table_index(name, LEFT)


class RequestPlan(ChangePlan):
    """The plan of a ChangeRecords request, which it validates."""

    def __init__(self, session: StoredSession, request: ChangeRecordsRequest) -> None:
        super().__init__(session, request.candidates, request.rebuild)
        self._id_index = session.id_index
        self._seen_records: set[tuple[int, str]] = set()

        updates: list[dict[int, Record]] = [{} for _ in self.tables]
        for record in request.add:
            table = get_changed_table(session, record.table)
            if request.update_existing and self._id_index.has_record(table, record.id):
                updates[table][self._get_row(table, record)] = record
            else:
                self._plan_addition(table, record)
        for record in request.update:
            table = get_changed_table(session, record.table)
            updates[table][self._get_row(table, record)] = record
        for record in request.remove:
            table = get_changed_table(session, record.table)
            self.remove_record(table, self._get_row(table, record))
        for table, records_by_row in enumerate(updates):
            stored = session.read_rows(table, list(records_by_row))
            for (row, record), values in zip(records_by_row.items(), stored, strict=True):
                self.update_record(table, row, values, self._merge_values(table, record, values))

    def _get_row(self, table: int, record: Record) -> int:
        if not record.id:
            raise InvalidArgumentError("A record to update or remove has no id.")
        self._check_not_repeated(table, record.id)
        return self._id_index.get_table_and_row(self._id_index.get_position(table, record.id))[1]

    def _check_not_repeated(self, table: int, record_id: str) -> None:
        if (table, record_id) in self._seen_records:
            raise InvalidArgumentError(
                f"The change names the record {quote_value(record_id)} twice."
            )
        self._seen_records.add((table, record_id))

    def _plan_addition(self, table: int, record: Record) -> None:
        summary, record_id = self.tables[table], record.id
        table_description = f"Table {quote_value(summary.name)}"
        if not summary.id_column:
            if record_id:
                raise InvalidArgumentError(
                    f"{table_description} numbers its records, so a new one takes no id."
                )
            if summary.name not in self.response.first_ids:
                first_id = self._session.record_keys.get_next_number(table, summary.record_count)
                self.response.first_ids[summary.name] = first_id
            added_count = self.sizes[table] - summary.record_count
            record_id = str(self.response.first_ids[summary.name] + added_count)
        elif not record_id.strip():
            raise InvalidArgumentError(
                f"{table_description}: a new record has no {quote_value(summary.id_column)}."
            )
        elif self._id_index.has_record(table, record_id):
            raise InvalidArgumentError(
                f"{table_description} has a record with id {quote_value(record_id)} already."
            )
        self._check_not_repeated(table, record_id)
        values = self._merge_values(table, record, [""] * len(summary.columns))
        self.add_record(table, record_id, values)

    def _merge_values(self, table: int, record: Record, default_values: Sequence[str]) -> list[str]:
        """Return the row of `record`, with `default_values` in the columns that it omits."""
        summary = self.tables[table]
        names = [column.name for column in summary.columns]
        request_values = dict(record.values)
        resolved = zip(resolve_names(names, request_values), request_values.items(), strict=True)
        values_by_column = {column or name: value for column, (name, value) in resolved}
        if len(values_by_column) < len(request_values):
            raise InvalidArgumentError(
                f"A record names a column twice: {quote_value(sorted(request_values))}."
            )
        if unknown := sorted(values_by_column.keys() - names):
            raise InvalidArgumentError(
                f"Table {quote_value(summary.name)} has no columns {quote_value(unknown)}, "
                f"only {quote_value(names)}."
            )
        values = [
            values_by_column.get(name, old_values)
            for name, old_values in zip(names, default_values, strict=True)
        ]
        limits.RECORD_LENGTH.check(sum(map(len, values)))
        return values
