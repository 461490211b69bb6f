"""Writes and reads the `entities` lines of an archive: the last commit and the change log."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from google.protobuf.json_format import ParseDict, ParseError

from battleship.linkage.arrays import iter_slices
from battleship.linkage.entity_tracking import NO_ENTITY, ChangeKind, Membership, Numbers
from battleship.service.api.archive.format import EntityChunk
from battleship.service.common import limits
from battleship.service.common.errors import InvalidArgumentError
from battleship.service.session.paging import iter_batch_slices
from battleship.service.session.record_index import RecordKeys
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.entities import EntityHead, encode_entities
from battleship.v1.decision_pb2 import DecisionSettings

_ROWS_PER_LINE = 20_000
# An id has up to 1,000 characters, each of which takes up to 6 bytes in JSON.
_IDS_PER_LINE = 1_000
_CHANGE_WIDTH = 4


def iter_entity_chunks(session: StoredSession) -> Iterator[dict[str, Any]]:
    store = session.store.entities
    state = store.read_state(session.id)
    if not state.stored_head:
        return
    yield {"head": state.head.model_dump(exclude={"data_version"})}
    for rows in iter_slices(len(state.seeded_ids), _IDS_PER_LINE):
        yield {"seeded_ids": state.seeded_ids[rows]}
    membership = state.get_membership(session.record_keys.all_keys)
    for name, numbers in ("numbers", membership.entity_of), ("removed", membership.removed):
        for rows in iter_slices(len(numbers), _ROWS_PER_LINE):
            yield {name: numbers[rows].tolist()}
    for version in range(1, state.head.version + 1):
        changes = store.read_changes(session.id, version).T
        for rows in iter_batch_slices(len(changes), _ROWS_PER_LINE):
            yield {"version": version, "changes": changes[rows].tolist()}


class EntityCollector:
    """Collects an archive's `entities` lines, and validates them as a whole."""

    def __init__(self) -> None:
        self._head: EntityHead | None = None
        self._seeded_ids: list[str] = []
        self._numbers, self._removed = array("q"), array("q")
        self._changes = defaultdict[int, array[int]](partial(array, "q"))
        self._change_counter = limits.ENTITY_CHANGES.create_counter()

    def add(self, chunk: EntityChunk) -> None:
        self._head = chunk.head or self._head
        self._seeded_ids += chunk.seeded_ids
        self._numbers.extend(chunk.numbers)
        self._removed.extend(chunk.removed)
        if chunk.version or chunk.changes:
            self._changes[chunk.version].extend(cell for row in chunk.changes for cell in row)
            self._change_counter.add(len(chunk.changes) or 1)
        limits.NAME_LENGTH.check(max(map(len, chunk.seeded_ids), default=0))
        limits.RECORDS.check(max(len(self._seeded_ids), len(self._numbers), len(self._removed)))

    def encode_fields(self, record_keys: RecordKeys) -> dict[str, bytes]:
        """Return the fields of the session's `entities` hash."""
        if self._head is None:
            _require(not (self._seeded_ids or self._numbers or self._removed or self._changes))
            return {}
        head = self._head.model_copy(update={"data_version": 0})
        membership = Membership(np.asarray(self._numbers), np.asarray(self._removed))
        changes = {
            version: np.asarray(cells).reshape(-1, _CHANGE_WIDTH).T
            for version, cells in self._changes.items()
        }
        _require(len(membership.entity_of) == len(record_keys.all_keys))
        _check_head(head, self._seeded_ids)
        _check_numbers(head, membership, changes)
        return encode_entities(head, record_keys.all_keys, membership, changes, self._seeded_ids)


def _check_head(head: EntityHead, seeded_ids: list[str]) -> None:
    """Raise unless each number below `head.next_number` has an id of its own."""
    boundaries = [*(first for first, _ in head.prefixes), head.next_number]
    _require(boundaries[0] == len(seeded_ids) and boundaries == sorted(set(boundaries)))
    _require(len(set(seeded_ids)) == len(seeded_ids) and all(map(str.strip, seeded_ids)))
    try:
        ParseDict(head.decision, DecisionSettings())
    except ParseError:
        _require(False)


def _check_numbers(head: EntityHead, membership: Membership, changes: dict[int, Numbers]) -> None:
    def is_in_range(values: Numbers, start: int, stop: int = head.next_number) -> bool:
        return bool(((start <= values) & (values < stop)).all())

    _require(is_in_range(membership.entity_of, NO_ENTITY) and is_in_range(membership.removed, 0))
    _require(len(changes) == head.version and sorted(changes) == [*range(1, head.version + 1)])
    for kinds, entities, targets, counts in changes.values():
        _require(is_in_range(kinds, min(ChangeKind), max(ChangeKind) + 1))
        _require(is_in_range(entities, 0) and is_in_range(targets, NO_ENTITY))
        _require(is_in_range(counts, 1, limits.RECORDS.maximum + 1))


def _require(is_consistent: bool) -> None:
    if not is_consistent:
        raise InvalidArgumentError(
            "The archive is damaged: its `entities` lines contradict each other or its records."
        )
