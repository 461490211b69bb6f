"""Commits changes of records: small ones as an edit overlay, others as new base tables."""

import logging
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from grpc import ServicerContext
from redis import RedisError

from battleship.linkage.pairs import deduplicate_pairs
from battleship.linkage.records import Labels, Pairs, remove_rows
from battleship.service.api.ingestion.change_plan import ChangePlan, RequestPlan
from battleship.service.api.ingestion.change_report import ChangeReport
from battleship.service.api.ingestion.update_effects import compute_update_effects
from battleship.service.api.request_streams import RequestStream, iter_until_last
from battleship.service.common import limits
from battleship.service.common.arrays import to_pair_array
from battleship.service.common.errors import InvalidArgumentError, TablesChangedError, quote_value
from battleship.service.common.retry import retry_until_result
from battleship.service.session.record_index import RecordKeys
from battleship.service.session.stored_session import StoredSession
from battleship.service.store import Store
from battleship.service.store.records import TableData, encode_base_tables, encode_keyed_fields
from battleship.service.store.revisions import IdempotencyKey, Revision, RevisionWrite
from battleship.v1.changes_pb2 import (
    ChangeRecordsRequest,
    ChangeRecordsResponse,
    SyncRecordsRequest,
)
from battleship.v1.records_pb2 import PairList
from battleship.v1.session_pb2 import Session

log = logging.getLogger(__name__)

# Each change reprocesses all edits since the last rebuild, and the corpus statistics grow stale.
MAX_CHANGED_SHARE = 0.02
_MAX_EDITED_CHARACTERS = 2_000_000
# A change that lost a race has priority for this multiple of its last attempt's duration.
_PRIORITY_FACTOR = 3
_MIN_PRIORITY_MS = 1000
_PRIORITY_POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Change:
    """A request that changes records. It is planned again whenever another one commits first."""

    session_id: str
    idempotency_key: IdempotencyKey
    build_plan: Callable[[StoredSession], ChangePlan]
    include_details: bool = True
    is_dry_run: bool = False


def change_records(
    store: Store,
    get_newest_session: Callable[[str], StoredSession],
    parts: Iterable[ChangeRecordsRequest],
    context: ServicerContext,
) -> ChangeRecordsResponse:
    stream = RequestStream(check_session_ids(iter_until_last(parts)), limits.CHANGE_BYTES)
    request = stream.merge_into(ChangeRecordsRequest())
    change = Change(
        request.session_id,
        create_idempotency_key(request.request_id, stream.digest),
        lambda session: RequestPlan(session, request),
        request.include_details,
    )
    return apply_change(store, get_newest_session, change, context)


def apply_change(
    store: Store,
    get_newest_session: Callable[[str], StoredSession],
    change: Change,
    context: ServicerContext,
) -> ChangeRecordsResponse:
    # Redis resolves races between replicas. Within one replica, the lock avoids wasted work.
    with get_newest_session(change.session_id).change_lock:
        response = _commit_with_retries(store, get_newest_session, change, context)
    if response.rebuilt and not change.is_dry_run:
        try:
            store.purge.rewrite_aof()
        except RedisError as error:
            # The change is stored, so the call succeeds. A background task finishes the purge.
            log.warning("Removed records are still on disk, for now: %s", error)
    return response


def create_idempotency_key(request_id: str, digest: bytes) -> IdempotencyKey:
    limits.NAME_LENGTH.check(len(request_id))
    # A request without an id needs one too, because the Redis client retries on its own.
    return IdempotencyKey(request_id or uuid.uuid4().hex, digest)


def check_session_ids[Part: (ChangeRecordsRequest, SyncRecordsRequest)](
    parts: Iterable[Part],
) -> Iterator[Part]:
    """Yield `parts`, and raise if two of them name different sessions."""
    session_id = ""
    for part in parts:
        session_id = session_id or part.session_id
        if part.session_id not in ("", session_id):
            raise InvalidArgumentError(
                f"The parts of a change name different sessions: {quote_value(session_id)} and "
                f"{quote_value(part.session_id)}."
            )
        yield part


def _commit_with_retries(
    store: Store,
    get_newest_session: Callable[[str], StoredSession],
    change: Change,
    context: ServicerContext,
) -> ChangeRecordsResponse:
    """After a lost race, make other changes wait, or small ones would starve a large one."""
    session_id, request_id, priority_ms = change.session_id, change.idempotency_key.request_id, 0

    def attempt_commit() -> ChangeRecordsResponse | None:
        nonlocal priority_ms
        if not store.revisions.acquire_turn(session_id, request_id, priority_ms):
            time.sleep(_PRIORITY_POLL_SECONDS)
            return None
        start = time.monotonic()
        response = _try_commit(store, get_newest_session(session_id), change)
        if response is None:
            duration_ms = round(1000 * (time.monotonic() - start))
            priority_ms = _MIN_PRIORITY_MS + _PRIORITY_FACTOR * duration_ms
        return response

    try:
        return retry_until_result(attempt_commit, context)
    finally:
        if priority_ms:
            store.revisions.release_priority(session_id, request_id)


def _try_commit(
    store: Store, session: StoredSession, change: Change
) -> ChangeRecordsResponse | None:
    """Commit the change and return its response, or None if another change was committed first."""
    key = change.idempotency_key
    if previous_response := store.revisions.find_committed_version(session.id, key):
        return previous_response
    try:
        plan = change.build_plan(session)
        plan.check_limits()
        write = _build_write(session, plan)
        report = ChangeReport(session, plan, write.update_effects.outdated_pairs if write else ())
    except TablesChangedError:
        return None
    response = plan.response
    response.MergeFrom(report.count_labels())
    response.data_version = session.data_version + (write is not None and not change.is_dry_run)
    response.rebuilt = write is not None and bool(write.data)
    if not (change.is_dry_run or store.revisions.commit(session.definition, key, response, write)):
        return None
    # Only after the commit, which stores the response: Redis must keep no id of a removed record.
    if change.include_details:
        response.details.CopyFrom(report.build_details())
    return response


def _build_write(session: StoredSession, plan: ChangePlan) -> RevisionWrite | None:
    """Return the write that applies `plan`, or None if it changes nothing."""
    erases_data = any(plan.removed) or plan.rebuild
    has_edits = plan.response.added_count or plan.response.updated_count
    extends_base = any(plan.new_columns) or _has_new_candidates(session, plan)
    if not (erases_data or has_edits or extends_base):
        return None
    definition = Session()
    definition.CopyFrom(session.definition)
    definition.data_version += 1
    for table, summary, size in zip(definition.tables, plan.tables, plan.sizes_after, strict=True):
        table.CopyFrom(summary)
        table.record_count = size
    only_removes = any(plan.removed) and not (has_edits or extends_base or plan.rebuild)
    removal_only_count = session.revision.removal_only_count + 1 if only_removes else 0
    revision = replace(session.revision, edits=plan.edits)
    data: dict[str, bytes] = {}
    is_partial = only_removes and _can_use_tombstones(session, plan)
    if is_partial:
        revision, data = tombstone_removed_rows(session, plan)
    elif erases_data or extends_base or _needs_rebuild(definition, revision):
        revision = Revision.create_unedited(definition)
        data = rebuild_base_tables(session, plan, plan.candidates)
    revision = replace(revision, removal_only_count=removal_only_count)
    return RevisionWrite(
        definition, revision, data, erases_data, is_partial, compute_update_effects(session, plan)
    )


def _has_new_candidates(session: StoredSession, plan: ChangePlan) -> bool:
    if not plan.candidates:
        return False
    stored = session.base_tables.read_candidates()
    if stored is None or plan.response.added_count:
        return True
    requested = to_pair_array(session.id_index.resolve_pair_lists(plan.candidates))
    known = session.record_keys.find_positions(stored)[0]
    return len(deduplicate_pairs(np.concatenate([known, requested]))) > len(known)


def _can_use_tombstones(session: StoredSession, plan: ChangePlan) -> bool:
    """Return whether a removal can leave tombstones instead of rewriting all chunks."""
    tombstone_count = sum(map(len, session.revision.tombstones)) + sum(map(len, plan.removed))
    return not any(plan.edits) and tombstone_count <= MAX_CHANGED_SHARE * sum(plan.sizes_after)


def _needs_rebuild(definition: Session, revision: Revision) -> bool:
    edits = [edit for table in revision.edits for edit in table.values()]
    return (
        # Only the default blocking has an index, in which an edited record finds its neighbours.
        bool(edits and definition.settings.blocking.blockers)
        or len(edits) > MAX_CHANGED_SHARE * sum(revision.sizes)
        or len(edits) > limits.EDITS.maximum
        or sum(len(value) for edit in edits for value in edit.values) > _MAX_EDITED_CHARACTERS
    )


def tombstone_removed_rows(
    session: StoredSession, plan: ChangePlan
) -> tuple[Revision, dict[str, bytes]]:
    """Return the next revision and only the fields that change. `plan` must have no edits."""
    base_tables, removed_rows = session.base_tables, [sorted(rows) for rows in plan.removed]
    tombstones = [
        sorted([*base_tables.tombstones[table], *base_tables.get_slots(table, rows)])
        for table, rows in enumerate(removed_rows)
    ]
    revision = Revision(session.data_version + 1, plan.sizes_after, plan.edits, tombstones)
    data = base_tables.encode_without(removed_rows) | _encode_keyed_data(session, plan, ())
    return revision, data


def rebuild_base_tables(
    session: StoredSession, plan: ChangePlan, new_candidates: Sequence[PairList]
) -> dict[str, bytes]:
    """Return all stored fields of new base tables that include the edits and removals."""
    revision = replace(session.revision, edits=plan.edits)
    id_index, tables = session.base_tables.build_id_index(revision), []
    for table_index, rows in enumerate(plan.removed):
        columns = session.base_tables.read_edited_columns(revision, table_index)
        columns += plan.new_columns[table_index]
        ids, *columns = remove_rows([id_index.ids[table_index], *columns], rows)
        tables.append(TableData(ids, columns))
    data = encode_base_tables(plan.tables, tables) | _encode_keyed_data(
        session, plan, new_candidates
    )
    limits.STORED_BYTES.check(sum(map(len, data.values())))
    return data


def _encode_keyed_data(
    session: StoredSession, plan: ChangePlan, new_candidates: Sequence[PairList]
) -> dict[str, bytes]:
    """Encode the candidates, validation labels and removed keys that hold after `plan`."""
    id_index = session.base_tables.build_id_index(replace(session.revision, edits=plan.edits))
    old_keys = RecordKeys(plan.sizes, session.record_keys.removed)
    removed_positions = [
        id_index.starts[table_index] + row
        for table_index, rows in enumerate(plan.removed)
        for row in rows
    ]
    removed = np.union1d(old_keys.removed, old_keys.to_keys(np.array(removed_positions, np.int64)))
    new_keys = RecordKeys(plan.sizes_after, removed)
    validation = session.base_tables.read_validation_labels()
    is_valid = new_keys.find_positions(validation.pairs)[1]
    return encode_keyed_fields(
        _merge_candidates(
            session,
            old_keys.to_keys(to_pair_array(id_index.resolve_pair_lists(new_candidates))),
            new_keys,
        ),
        Labels(validation.pairs[is_valid], validation.is_match[is_valid]),
        removed,
    )


def _merge_candidates(
    session: StoredSession, new_candidates: Pairs, keys: RecordKeys
) -> Pairs | None:
    stored = session.base_tables.read_candidates()
    if stored is None:
        if len(new_candidates):
            raise InvalidArgumentError(
                "This session finds its candidates by blocking, and takes no list."
            )
        return None
    candidates = deduplicate_pairs(keys.find_positions(np.concatenate([stored, new_candidates]))[0])
    limits.CANDIDATES.check(len(candidates))
    if not len(candidates):
        raise InvalidArgumentError(
            "This would leave no candidates. Add some, or delete the session."
        )
    return keys.to_keys(candidates)
