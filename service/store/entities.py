"""Stores the committed entity of each record, and the changes of each commit.

Entities are numbers and records are keys, so the only text is that of seeded entity ids.
"""

from collections.abc import Mapping, Sequence
from compression import zstd
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, FailFast, Field
from redis import Redis

from battleship.linkage.entity_tracking import NO_ENTITY, Membership, Numbers
from battleship.service.common.arrays import pack_array, unpack_array
from battleship.service.common.errors import UnknownSessionError
from battleship.service.store.keys import get_session_keys
from battleship.service.store.records import compress_fields
from battleship.service.store.scripts import LuaScript
from battleship.v1.matcher_service_pb2 import Array
from battleship.v1.records_pb2 import Column

_HEAD_FIELD, _MEMBERS_FIELD, _SEEDS_FIELD = "head", "members", "seeds"
# The key of a member that was absent when it was stored, by seeding or by an import.
_ABSENT_KEY = -1

# A number times the record count must fit in an int64.
type EntityNumber = Annotated[int, Field(ge=0, lt=2**39)]
type IdPrefix = Annotated[str, Field(pattern="^e[0-9a-f]{12}$")]


class EntityHead(BaseModel):
    """The description of the last commit. The field names are stored, in archives too."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    version: Annotated[int, Field(ge=0, lt=2**31)] = 0  # 0 before the first commit
    data_version: int = 0
    next_number: EntityNumber = 0
    # For each commit that created entities: its first number, and the prefix of its ids.
    prefixes: Annotated[list[tuple[EntityNumber, IdPrefix]], FailFast()] = []
    # The DecisionSettings that override the session's, in protobuf's JSON.
    decision: dict[str, Any] = {}
    seed_digest: str = ""


@dataclass(frozen=True)
class EntityState:
    head: EntityHead
    # The ascending key, and the entity number, of each record in the last commit.
    keys: Numbers
    numbers: Numbers
    # The ids of the lowest numbers.
    seeded_ids: Sequence[str]
    # The expected value for the next compare-and-set. Empty if nothing is stored.
    stored_head: bytes

    def get_membership(self, record_keys: Numbers) -> Membership:
        """Return the committed entities of the records with the ascending `record_keys`."""
        positions = record_keys.searchsorted(self.keys).clip(max=len(record_keys) - 1)
        is_present = record_keys[positions] == self.keys
        entity_of = np.full(len(record_keys), NO_ENTITY)
        entity_of[positions[is_present]] = self.numbers[is_present]
        return Membership(entity_of, self.numbers[~is_present])

    def format_ids(self, numbers: Numbers) -> list[str]:
        """Return the id of each entity number, or "" for NO_ENTITY."""
        prefixes, seeded_ids = self.head.prefixes, self.seeded_ids
        indices = np.searchsorted([first for first, _ in prefixes], numbers, "right") - 1
        return [
            f"{prefixes[index][1]}-{number}"
            if index >= 0
            else ("" if number == NO_ENTITY else seeded_ids[number])
            for number, index in zip(numbers.tolist(), indices.tolist(), strict=True)
        ]


def encode_entities(
    head: EntityHead,
    record_keys: Numbers,
    membership: Membership,
    changes_by_version: Mapping[int, Numbers],
    seeded_ids: Sequence[str] = (),
) -> dict[str, bytes]:
    """Return the hash fields to write. Stored changes and seeded ids need no rewriting."""
    has_entity = membership.entity_of != NO_ENTITY
    keys = np.r_[np.full(len(membership.removed), _ABSENT_KEY), record_keys[has_entity]]
    numbers = np.r_[membership.removed, membership.entity_of[has_entity]]
    arrays = {_MEMBERS_FIELD: np.stack([keys, numbers])} | {
        _get_changes_field(version): changes for version, changes in changes_by_version.items()
    }
    # The differences of consecutive values compress far better than the values.
    fields = compress_fields(
        (name, pack_array(np.diff(array, prepend=0))) for name, array in arrays.items()
    )
    if seeded_ids:
        fields |= compress_fields([(_SEEDS_FIELD, Column(values=seeded_ids))])
    return fields | {_HEAD_FIELD: head.model_dump_json().encode()}


class EntityStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._commit = LuaScript(redis, "commit_entities")

    def read_state(self, session_id: str) -> EntityState:
        values: Any = self._redis.hmget(
            get_session_keys(session_id).entities, [_HEAD_FIELD, _MEMBERS_FIELD, _SEEDS_FIELD]
        )
        head, members, seeds = values
        keys, numbers = _decode_array(members) if members else np.empty((2, 0), np.int64)
        seeded_ids = Column.FromString(zstd.decompress(seeds)).values if seeds else ()
        return EntityState(
            EntityHead.model_validate_json(head or "{}"), keys, numbers, seeded_ids, head or b""
        )

    def read_changes(self, session_id: str, version: int) -> Numbers:
        """Return the `Assignment.changes` of a committed `version`."""
        stored: Any = self._redis.hget(
            get_session_keys(session_id).entities, _get_changes_field(version)
        )
        if stored is None:
            raise UnknownSessionError(session_id)
        return _decode_array(stored)

    def commit(self, session_id: str, previous: EntityState, fields: Mapping[str, bytes]) -> bool:
        """Store `fields` atomically. Return False if `previous` is no longer the stored state."""
        arguments: list[Any] = [part for field in fields.items() for part in field]
        return bool(self._commit(session_id, previous.stored_head, *arguments))


def _get_changes_field(version: int) -> str:
    return f"changes:{version}"


def _decode_array(stored: bytes) -> Numbers:
    return np.cumsum(unpack_array(Array.FromString(zstd.decompress(stored))), axis=1)
