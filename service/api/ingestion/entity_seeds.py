"""SeedEntities: stores existing entity ids as version 0, which the first commit continues."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from grpc import ServicerContext

from battleship.linkage.entity_tracking import NO_ENTITY, Membership
from battleship.service.api.request_streams import RequestStream, iter_until_last
from battleship.service.common import limits
from battleship.service.common.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    quote_value,
)
from battleship.service.common.retry import retry_until_result
from battleship.service.session.record_index import LEFT
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.entities import EntityHead, encode_entities
from battleship.v1.entities_pb2 import SeedEntitiesRequest, SeedEntitiesResponse
from battleship.v1.evaluation_pb2 import EntityList

# Table index -> record id -> entity id.
type _Seeds = dict[int, dict[str, str]]


def seed_entities(
    get_newest_session: Callable[[str], StoredSession],
    parts: Iterable[SeedEntitiesRequest],
    context: ServicerContext,
) -> SeedEntitiesResponse:
    stream = RequestStream(iter_until_last(parts), limits.SEED_BYTES)
    request = stream.merge_into(SeedEntitiesRequest())
    session = get_newest_session(request.session_id)
    seeds = _collect_seeds(session, request.entities)
    # Sorted, so that ties between seeded entities are independent of the order of the request.
    entity_ids = sorted({entity_id for table in seeds.values() for entity_id in table.values()})
    limits.NAME_LENGTH.check(max(map(len, entity_ids)))
    membership = _build_membership(session, seeds, entity_ids)
    head = EntityHead(next_number=len(entity_ids), seed_digest=stream.digest.hex())
    fields = encode_entities(head, session.record_keys.all_keys, membership, {}, entity_ids)

    def try_store() -> bool | None:
        state = session.store.entities.read_state(session.id)
        if not state.head.version:
            return session.store.entities.commit(session.id, state, fields) or None
        if state.head.seed_digest != head.seed_digest:  # otherwise this is a retry
            raise FailedPreconditionError(
                f"The session has committed entity ids, at version {state.head.version}. Seed a "
                "new session before its first export of entities."
            )
        return True

    retry_until_result(try_store, context)
    return SeedEntitiesResponse(
        entity_count=len(entity_ids),
        record_count=int(np.count_nonzero(membership.entity_of != NO_ENTITY)),
        unknown_record_count=len(membership.removed),
    )


def _collect_seeds(session: StoredSession, entity_lists: Sequence[EntityList]) -> _Seeds:
    limits.RECORDS.check(sum(len(entity_list.ids) for entity_list in entity_lists))
    seeds: _Seeds = defaultdict(dict)
    for entity_list in entity_lists:
        record_ids, entity_ids = entity_list.ids[:], entity_list.entities[:]
        if len(record_ids) != len(entity_ids) or not all(map(str.strip, record_ids + entity_ids)):
            raise InvalidArgumentError("Each seed needs one record id and one entity id.")
        table = _get_table_index(session, entity_list.table)
        for record_id, entity_id in zip(record_ids, entity_ids, strict=True):
            if (first_id := seeds[table].setdefault(record_id, entity_id)) != entity_id:
                raise InvalidArgumentError(
                    f"The seeds give the record {quote_value(record_id)} two entity ids: "
                    f"{quote_value(first_id)} and {quote_value(entity_id)}."
                )
    if not seeds:
        raise InvalidArgumentError("The seeds have no entity ids.")
    return seeds


def _get_table_index(session: StoredSession, name: str) -> int:
    if not name and len(session.tables) > 1:
        raise InvalidArgumentError(
            f"Name each seed's table, one of {quote_value(session.id_index.table_names)}."
        )
    table = session.id_index.get_table_index(name, LEFT)
    if not session.tables[table].id_column:
        raise InvalidArgumentError(
            f"Table {quote_value(session.tables[table].name)} has no id column, and a row number "
            "may denote another record than in the seeds. Start a session with an id column."
        )
    return table


def _build_membership(session: StoredSession, seeds: _Seeds, entity_ids: list[str]) -> Membership:
    id_index = session.id_index
    number_of = {entity_id: number for number, entity_id in enumerate(entity_ids)}
    entity_of, removed = np.full(session.record_count, NO_ENTITY), []
    for table, entity_by_record in seeds.items():
        if not any(id_index.has_record(table, record_id) for record_id in entity_by_record):
            raise InvalidArgumentError(
                f"Table {quote_value(id_index.table_names[table])} has none of the seeds' records. "
                f"They have ids such as {quote_value(next(iter(entity_by_record)))}, and it has "
                f"ids such as {quote_value(id_index.ids[table][0])}."
            )
        for record_id, entity_id in entity_by_record.items():
            if id_index.has_record(table, record_id):
                entity_of[id_index.get_position(table, record_id)] = number_of[entity_id]
            else:
                removed.append(number_of[entity_id])
    return Membership(entity_of, np.array(removed, np.int64))
