"""Commits the clusters as entities with persistent ids, and streams the ids and their changes."""

import hashlib
import json
import secrets
from collections.abc import Iterator

import numpy as np
from google.protobuf.json_format import MessageToDict, ParseDict
from grpc import ServicerContext

from battleship.linkage.arrays import iter_slices
from battleship.linkage.entity_tracking import (
    NO_ENTITY,
    Membership,
    Numbers,
    assign_entities,
    has_changed,
)
from battleship.service.api.matcher_client import MatcherClient
from battleship.service.common.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    StaleDataVersionError,
)
from battleship.service.common.retry import retry_until_result
from battleship.service.session.paging import iter_batch_slices, iter_page_slices
from battleship.service.session.record_index import RecordIdIndex
from battleship.service.session.record_reader import RecordReader, estimate_max_bytes
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.entities import EntityState, encode_entities
from battleship.v1 import entities_pb2 as messages
from battleship.v1.decision_pb2 import DecisionSettings

_BATCH_SIZE = 100_000
_PREFIX_BYTES = 6
# An upper bound on the kind and the record count of a change.
_CHANGE_BYTES = 6


def commit_entities(
    session: StoredSession,
    matcher: MatcherClient,
    request: messages.CommitEntitiesRequest,
    context: ServicerContext,
) -> messages.CommitEntitiesResponse:
    version = retry_until_result(lambda: _try_commit(session, matcher, request, context), context)
    return messages.CommitEntitiesResponse(entity_version=version)


def export_entities(session: StoredSession) -> Iterator[messages.ExportEntitiesResponse]:
    state = _read_state(session)
    _check_is_committed(state)
    entity_of = state.get_membership(session.record_keys.all_keys).entity_of
    positions = np.flatnonzero(entity_of != NO_ENTITY)
    for batch in iter_batch_slices(len(positions), _BATCH_SIZE):
        records = RecordReader(session, positions[batch])
        ids = state.format_ids(entity_of[positions[batch]])
        for page in iter_page_slices(records.max_bytes + estimate_max_bytes(ids)):
            yield messages.ExportEntitiesResponse(
                records=records.to_record_list(page),
                entity_ids=ids[page],
                entity_version=state.head.version,
            )


def export_entity_changes(
    session: StoredSession, since_version: int
) -> Iterator[messages.ExportEntityChangesResponse]:
    state = session.store.entities.read_state(session.id)
    _check_is_committed(state)
    if since_version > state.head.version:
        raise InvalidArgumentError(
            f"The session has no entity version {since_version}. Its latest is "
            f"{state.head.version}."
        )
    for version in range(since_version + 1, state.head.version + 1):
        changes = session.store.entities.read_changes(session.id, version)
        for batch in iter_slices(changes.shape[1], _BATCH_SIZE):
            kinds, entities, targets, counts = changes[:, batch]
            ids, target_ids = state.format_ids(entities), state.format_ids(targets)
            max_bytes = estimate_max_bytes(ids) + estimate_max_bytes(target_ids) + _CHANGE_BYTES
            for page in iter_page_slices(max_bytes):
                yield messages.ExportEntityChangesResponse(
                    entity_version=version,
                    kinds=kinds[page].tolist(),
                    entity_ids=ids[page],
                    target_ids=target_ids[page],
                    record_counts=counts[page].tolist(),
                )


def _try_commit(
    session: StoredSession,
    matcher: MatcherClient,
    request: messages.CommitEntitiesRequest,
    context: ServicerContext,
) -> int | None:
    """Return the entity version of the current clusters, or None if another commit came first."""
    # Read before the clusters, so that a commit never replaces newer clusters with older ones.
    state = _read_state(session)
    head = state.head
    decision = (
        request.decision
        if request.HasField("decision")
        else ParseDict(head.decision, DecisionSettings())
    )
    decision.ClearField("survivorship")  # it does not affect the clusters
    decision_fields = MessageToDict(decision, preserving_proto_field_name=True)
    cluster_of, _ = matcher.fetch_clusters(session, context, decision)
    record_keys = session.record_keys.all_keys
    previous = state.get_membership(record_keys)
    if head.version and head.decision == decision_fields and not has_changed(previous, cluster_of):
        return head.version

    ranks = _rank_records(session.id_index)
    entity_of, next_number, changes = assign_entities(previous, cluster_of, ranks, head.next_number)
    prefixes = head.prefixes
    if next_number > head.next_number:
        prefixes = [*prefixes, (head.next_number, _create_id_prefix(session, state))]
    head = head.model_copy(
        update={
            "version": head.version + 1,
            "data_version": session.data_version,
            "next_number": next_number,
            "prefixes": prefixes,
            "decision": decision_fields,
        }
    )
    membership = Membership(entity_of, removed=np.empty(0, np.int64))
    fields = encode_entities(head, record_keys, membership, {head.version: changes})
    return head.version if session.store.entities.commit(session.id, state, fields) else None


def _read_state(session: StoredSession) -> EntityState:
    state = session.store.entities.read_state(session.id)
    # The records that were added after `session` would count as removed.
    if state.head.data_version > session.data_version:
        raise StaleDataVersionError
    return state


def _check_is_committed(state: EntityState) -> None:
    if not state.head.version:
        raise FailedPreconditionError("The session has no entity ids yet. Commit them first.")


def _rank_records(id_index: RecordIdIndex) -> Numbers:
    """Return the rank of each record in the order of (table name, id)."""
    by_table = {
        name: start + np.array(sorted(range(len(ids)), key=ids.__getitem__))
        for name, ids, start in zip(
            id_index.table_names, id_index.ids, id_index.starts, strict=False
        )
    }
    return np.argsort(np.concatenate([by_table[name] for name in sorted(by_table)]))


def _create_id_prefix(session: StoredSession, state: EntityState) -> str:
    """Return the prefix of the ids that the commit after `state` creates.

    It is random, because a copy of the session, restored or seeded, may have issued the same
    numbers. Only the first ids are a function of all record ids, so that they are reproducible.
    """
    if state.stored_head or not all(table.id_column for table in session.tables):
        return f"e{secrets.token_hex(_PREFIX_BYTES)}"
    tables = sorted(
        (table.name, sorted(column.name for column in table.columns), sorted(ids))
        for table, ids in zip(session.tables, session.id_index.ids, strict=True)
    )
    digest = hashlib.blake2b(json.dumps(tables).encode(), digest_size=_PREFIX_BYTES)
    return f"e{digest.hexdigest()}"
