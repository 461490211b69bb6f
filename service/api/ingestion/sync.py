"""SyncRecords: compares a table with a snapshot, and commits the difference as one change."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from grpc import ServicerContext
from numpy.typing import NDArray

from battleship.column_names import find_column, resolve_names
from battleship.linkage.text.typed_values import is_same_value
from battleship.service.api.ingestion.change_plan import ChangePlan, get_changed_table
from battleship.service.api.ingestion.changes import (
    Change,
    apply_change,
    check_session_ids,
    create_idempotency_key,
)
from battleship.service.api.ingestion.session_creation import check_ids
from battleship.service.api.ingestion.snapshot import (
    TableSnapshot,
    assemble_snapshot,
    to_string_array,
)
from battleship.service.api.request_streams import RequestStream, iter_until_last
from battleship.service.common import limits
from battleship.service.common.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    quote_value,
)
from battleship.service.common.session_settings import check_columns
from battleship.service.session.stored_session import StoredSession
from battleship.service.store import Store
from battleship.v1.changes_pb2 import SyncRecordsRequest, SyncRecordsResponse
from battleship.v1.records_pb2 import COLUMN_ROLE_COMPARED, Column, ColumnRole

# A larger removal is more often a truncated or wrong snapshot than intended.
MAX_UNCONFIRMED_REMOVAL_SHARE = 0.5
_ABSENT = -1


def sync_records(
    store: Store,
    get_newest_session: Callable[[str], StoredSession],
    parts: Iterable[SyncRecordsRequest],
    context: ServicerContext,
) -> SyncRecordsResponse:
    stream = RequestStream(check_session_ids(iter_until_last(parts)), limits.UPLOAD_BYTES)
    snapshot = assemble_snapshot(stream)
    change = Change(
        snapshot.request.session_id,
        create_idempotency_key(snapshot.request.request_id, stream.digest),
        lambda session: SnapshotPlan(session, snapshot),
        is_dry_run=snapshot.request.dry_run,
    )
    return SyncRecordsResponse(change=apply_change(store, get_newest_session, change, context))


class SnapshotPlan(ChangePlan):
    """The plan that makes one table equal to `snapshot`. Records are matched by id."""

    def __init__(self, session: StoredSession, snapshot: TableSnapshot) -> None:
        super().__init__(session, snapshot.request.candidates)
        self._snapshot, self._request = snapshot, snapshot.request
        self._table = get_changed_table(session, self._request.table.name)
        self._summary = session.tables[self._table]
        self._id_name, *self._column_names = self._match_columns()

        ids = self._validate_ids()
        stored_ids = to_string_array(session.id_index.ids[self._table])
        # For each stored row, the row of the snapshot with the same id.
        source_rows = pc.index_in(stored_ids, value_set=ids).fill_null(_ABSENT).to_numpy()
        is_added = np.ones(len(ids), np.bool_)
        is_added[source_rows[source_rows != _ABSENT]] = False
        added_rows, removed_rows = np.flatnonzero(is_added), np.flatnonzero(source_rows == _ABSENT)
        self._check_leading_zeros(stored_ids.take(removed_rows), ids.take(added_rows))
        self._plan_additions(added_rows)
        self._plan_removals(removed_rows.tolist())
        self._plan_updates(source_rows)
        self._plan_new_columns(np.concatenate([source_rows, added_rows]))

    def _match_columns(self) -> list[str]:
        """Return the snapshot's names for the table's id column and its other columns."""
        table_name = quote_value(self._summary.name)
        if not self._summary.id_column:
            raise InvalidArgumentError(
                f"Table {table_name} has no id column. Its records are identified by row number, "
                "so they cannot be matched with a snapshot's. Start a session with an id column."
            )
        names = [self._summary.id_column, *(column.name for column in self._summary.columns)]
        snapshot_names = list(self._snapshot.columns)
        matches: dict[str, str] = {}
        for snapshot_name, name in zip(
            snapshot_names, resolve_names(names, snapshot_names), strict=True
        ):
            if name and matches.setdefault(name, snapshot_name) != snapshot_name:
                raise InvalidArgumentError(
                    f"The snapshot has the column {quote_value(name)} twice: as "
                    f"{quote_value(matches[name])} and as {quote_value(snapshot_name)}."
                )
        if missing := [name for name in names if name not in matches]:
            raise InvalidArgumentError(
                f"The snapshot lacks the columns {quote_value(missing)} of table {table_name}, "
                f"and has {quote_value(snapshot_names)}. A column cannot be dropped or renamed. "
                "To clear one, send it blank."
            )
        return [matches[name] for name in names]

    def _validate_ids(self) -> pa.Array:
        ids = self._snapshot.columns[self._id_name]
        has_blank = pc.any(pc.equal(pc.utf8_trim_whitespace(ids), "")).as_py()
        if has_blank or len(ids.unique()) < len(ids):
            check_ids(ids.to_pylist(), f"The snapshot, column {quote_value(self._id_name)}")
        return ids

    def _check_leading_zeros(self, removed_ids: pa.Array, added_ids: pa.Array) -> None:
        """Reject ids that were parsed as numbers, which would replace record `007` with `7`."""
        if self._id_name not in self._request.typed_columns:
            return
        is_replaced = pc.is_in(pc.utf8_ltrim(removed_ids, "0"), value_set=added_ids)
        if len(replaced_ids := removed_ids.filter(is_replaced)):
            raise InvalidArgumentError(
                f"The snapshot's column {quote_value(self._id_name)} holds numbers, so the id "
                f"{quote_value(replaced_ids[0].as_py())} has lost its leading zeros. "
                "Read the column as text."
            )

    def _plan_additions(self, snapshot_rows: NDArray[np.intp]) -> None:
        names = [self._id_name, *self._column_names]
        columns = (self._snapshot.columns[name].take(snapshot_rows).to_pylist() for name in names)
        for record_id, *values in zip(*columns, strict=True):
            self.add_record(self._table, record_id, values)

    def _plan_removals(self, rows: list[int]) -> None:
        record_count = self._summary.record_count
        is_allowed = self._request.confirm_removal or self._request.dry_run
        if len(rows) > MAX_UNCONFIRMED_REMOVAL_SHARE * record_count and not is_allowed:
            first_id = self._session.id_index.ids[self._table][rows[0]]
            raise FailedPreconditionError(
                f"The snapshot would remove {len(rows):,} of the {record_count:,} records of "
                f"table {quote_value(self._summary.name)}, such as {quote_value(first_id)}. "
                "Nothing was changed. If this is intended, set confirm_removal (--confirm-removal)."
            )
        for row in rows:
            self.remove_record(self._table, row)

    def _plan_updates(self, source_rows: NDArray[np.int32]) -> None:
        columns = [self._snapshot.columns[name] for name in self._column_names]
        is_typed = [name in self._request.typed_columns for name in self._column_names]
        for rows, stored_columns in self._iter_stored_batches():
            sources = pa.array(source_rows[rows], mask=source_rows[rows] == _ABSENT)
            new_rows: dict[int, list[str]] = {}
            for index, (stored, column) in enumerate(zip(stored_columns, columns, strict=True)):
                changes = _find_changed_cells(stored, column.take(sources), is_typed[index])
                for offset, value in changes:
                    if offset not in new_rows:
                        new_rows[offset] = [values[offset] for values in stored_columns]
                    new_rows[offset][index] = value
            for offset, new_values in new_rows.items():
                old_values = [values[offset] for values in stored_columns]
                self.update_record(self._table, int(rows[offset]), old_values, new_values)

    def _iter_stored_batches(self) -> Iterator[tuple[NDArray[np.intp], list[list[str]]]]:
        """Yield row numbers and their columns, so that one batch at a time is in memory."""
        edits = self._session.revision.edits[self._table]
        edited_rows, start = np.fromiter(edits, np.intp), 0
        with self._session.hold_snapshot():
            for columns in self._session.base_tables.iter_column_batches(self._table):
                rows = np.arange(start, start + len(columns[0]))
                for row in np.intersect1d(edited_rows, rows, assume_unique=True).tolist():
                    for values, value in zip(columns, edits[row].values, strict=True):
                        values[row - start] = value
                start += len(rows)
                yield rows, columns
        if len(rows := np.arange(start, self._summary.record_count)):
            added = (edits[row].values for row in rows.tolist())
            yield rows, list(map(list, zip(*added, strict=True)))

    def _plan_new_columns(self, source_rows: NDArray[np.intp]) -> None:
        stored = dict(zip(self._column_names, self._summary.columns, strict=True))
        for header in self._request.table.columns:
            if header.name in stored:
                if header.role and header.role != stored[header.name].role:
                    raise InvalidArgumentError(
                        f"The role of the existing column {quote_value(header.name)} cannot change."
                    )
            elif header.name != self._id_name:
                # A removed row gets an arbitrary value, which is never stored.
                values = self._snapshot.columns[header.name].take(source_rows.clip(0))
                role = header.role or self._infer_role(header.name)
                column = Column(name=header.name, role=role, appended=True)
                self.add_column(self._table, column, values.to_pylist())
        if any(self.new_columns):
            check_columns(self._session.settings, self.tables)

    def _infer_role(self, name: str) -> ColumnRole.ValueType:
        """Return the role of column `name` in another table, so that a hidden one stays hidden."""
        roles = {
            column.name: column.role for table in self._session.tables for column in table.columns
        }
        return roles.get(find_column(roles, name) or "", COLUMN_ROLE_COMPARED)


def _find_changed_cells(
    stored: list[str], snapshot_values: pa.Array, is_typed: bool
) -> Iterator[tuple[int, str]]:
    """Yield the index and the new value of each cell that differs. Null is a removed record."""
    indices = pc.indices_nonzero(pc.not_equal(to_string_array(stored), snapshot_values))
    for index, value in zip(
        indices.to_pylist(), snapshot_values.take(indices).to_pylist(), strict=True
    ):
        if not (is_typed and is_same_value(stored[index], value)):
            yield index, value
