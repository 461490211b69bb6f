"""Operations that add, update, remove and sync records. Each call is atomic."""

import logging
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from os import PathLike
from typing import Any
from uuid import uuid4

from battleship.clients.errors import InvalidInput
from battleship.clients.messages import changes
from battleship.clients.messages.encoding import IdPairs, encode_pair_lists, iter_tuples
from battleship.clients.messages.upload import TableSource, load_table, resolve_column_roles
from battleship.clients.operations.base import SessionHandle
from battleship.clients.results import Change, TableSummary
from battleship.clients.tables.columns import format_value
from battleship.clients.tables.frames import Frame, is_frame, read_frame
from battleship.clients.tables.typed_numbers import format_id
from battleship.clients.transport.steps import Steps, operation
from battleship.column_names import find_column
from battleship.v1.changes_pb2 import ChangeRecordsRequest, SyncRecordsRequest
from battleship.v1.records_pb2 import PairList, Record

log = logging.getLogger(__name__)


class RecordOperations(SessionHandle):
    @operation
    def add_records(
        self,
        records: TableSource,
        table: str | None = None,
        *,
        update_existing: bool = False,
        pairs: IdPairs = (),
        encoding: str | None = None,
    ) -> Steps[Change]:
        """Add records. `pairs` adds candidates to a session that was started with `pairs`."""
        added = yield from self._encode_records(records, table, encoding)
        parts = [
            *changes.build_change_requests("add", added),
            *(ChangeRecordsRequest(candidates=[part]) for part in self._encode_pairs(pairs)),
        ]
        return (yield from self._send_change(*parts, update_existing=update_existing))

    @operation
    def update_records(
        self, records: TableSource, table: str | None = None, *, encoding: str | None = None
    ) -> Steps[Change]:
        """Update records by id. Omitted columns keep their values, and labels are kept."""
        updated = yield from self._encode_records(records, table, encoding)
        return (yield from self._send_change(*changes.build_change_requests("update", updated)))

    @operation
    def remove_records(
        self, ids: Iterable[str | int] | Frame, table: str | None = None
    ) -> Steps[Change]:
        """Remove records and their labels. On return, Redis's files no longer contain them."""
        summary = changes.get_named_table(self.tables, table)
        removed = [
            Record(table=summary.name, id=record_id)
            for record_id in _get_distinct_ids(ids, summary)
        ]
        return (yield from self._send_change(*changes.build_change_requests("remove", removed)))

    @operation
    def sync_records(
        self,
        source: TableSource,
        table: str | None = None,
        *,
        confirm_removal: bool = False,
        dry_run: bool = False,
        shown: Collection[str] = (),
        hidden: Collection[str] = (),
        pairs: IdPairs = (),
        encoding: str | None = None,
    ) -> Steps[Change]:
        """Make `table` equal to the snapshot `source`, by adding, updating and removing records.

        Removing more than half of the records needs `confirm_removal`. With `dry_run`, the change
        is reported and not stored. `shown` and `hidden` set the roles of new columns.
        """
        summary = changes.get_named_table(self.tables, table)
        columns = load_table(source, encoding)
        roles = resolve_column_roles([columns], shown, hidden)
        comma_columns = yield from self._fetch_comma_columns()
        requests = list(changes.build_snapshot_requests(columns, summary, roles, comma_columns))
        requests[0].MergeFrom(
            SyncRecordsRequest(
                session_id=self.id,
                request_id=uuid4().hex,
                confirm_removal=confirm_removal,
                dry_run=dry_run,
            )
        )
        requests += (SyncRecordsRequest(candidates=[part]) for part in self._encode_pairs(pairs))
        requests[-1].last = True
        method = self._connection.stub.SyncRecords
        response = yield from self._connection.upload(method, lambda: iter(requests))
        change = changes.decode_change(response.change, self._names)
        if not dry_run:
            _warn_about_labels(change)
            if change.added_columns:
                yield from self._refresh_tables()
        return change

    @operation
    def rebuild(self) -> Steps[Change]:
        """Rebuild the index and statistics as for a new session, erasing all old values."""
        return (yield from self._send_change(rebuild=True))

    def _encode_records(
        self, records: TableSource, table: str | None, encoding: str | None
    ) -> Steps[list[Record]]:
        summary = changes.get_named_table(self.tables, table)
        rows = changes.load_rows(records, encoding)
        return (yield from self._encode_values(partial(changes.encode_records, rows, summary)))

    def _encode_pairs(self, pairs: IdPairs) -> Iterable[PairList]:
        return encode_pair_lists(iter_tuples(pairs, "left_id", "right_id"), self._names)

    def _send_change(self, *parts: ChangeRecordsRequest, **flags: Any) -> Steps[Change]:
        first_request = ChangeRecordsRequest(
            session_id=self.id, request_id=uuid4().hex, include_details=True, **flags
        )
        requests = [first_request, *parts, ChangeRecordsRequest(last=True)]
        method = self._connection.stub.ChangeRecords
        response = yield from self._connection.upload(method, lambda: iter(requests))
        change = changes.decode_change(response, self._names)
        _warn_about_labels(change)
        return change


def _warn_about_labels(change: Change) -> None:
    """Log the lost labels, for a caller that ignores the result."""
    for count, description in (
        (change.removed_label_count, "Labels removed with their records"),
        (change.removed_validation_label_count, "Validation labels removed with their records"),
        (change.outdated_label_count, "Labels outdated by updates, which review asks again"),
    ):
        if count:
            log.warning("%s: %d", description, count)


def _get_distinct_ids(ids: object, table: TableSummary) -> Iterable[str]:
    # Iterating over a table yields its column names, such as 0, which may equal a record's id.
    id_column = table.id_column or "id"
    if is_frame(ids):
        columns = read_frame(ids)
        ids = columns[name] if (name := find_column(columns, id_column)) else columns
    if isinstance(ids, Mapping | PathLike):
        raise InvalidInput(
            "Give the ids of the records to remove as a list, as one column, or as a data frame "
            f"with the column {id_column!r}."
        )
    if hasattr(ids, "to_pylist"):  # an Arrow array yields scalars of its own
        ids = ids.to_pylist()
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        return [format_id(format_value(ids))]
    return dict.fromkeys(format_id(format_value(record_id)) for record_id in ids)
