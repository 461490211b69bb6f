"""Stores data versions: the base tables, which matchers prepare as a whole, and later edits."""

import json
from collections.abc import Mapping, Sequence
from compression import zstd
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from redis import Redis
from redis.client import Pipeline

from battleship.service.common.errors import ReusedRequestIdError, UnknownSessionError
from battleship.service.store.keys import get_session_keys
from battleship.service.store.record_updates import UpdateEffects
from battleship.service.store.records import BASE_VERSION_FIELD, WARM_START_FIELD
from battleship.service.store.scripts import LuaScript
from battleship.v1.changes_pb2 import ChangeRecordsResponse
from battleship.v1.session_pb2 import Session

_REVISION_FIELD = "revision"


class Edit(NamedTuple):
    id: str
    values: list[str]


@dataclass(frozen=True)
class Revision:
    # The data version at which the base tables were stored, and their sizes.
    base_version: int
    sizes: Sequence[int]
    # For each table, by row. Rows beyond the base table's size are added records.
    edits: Sequence[Mapping[int, Edit]]
    # For each table, the slots of the records removed since its chunks were last written.
    tombstones: Sequence[Sequence[int]]
    # How many of the latest data versions, up to this one, have only removed records.
    removal_only_count: int = 0

    @classmethod
    def create_unedited(cls, definition: Session) -> Self:
        sizes, version = [t.record_count for t in definition.tables], definition.data_version
        return cls(version, sizes, [{} for _ in sizes], [[] for _ in sizes])

    def get_added_ids(self, table: int) -> list[str]:
        edits = self.edits[table]
        return [edits[row].id for row in sorted(edits) if row >= self.sizes[table]]

    def encode(self) -> dict[str, bytes]:
        fields = {
            "basis": self.base_version,
            "sizes": self.sizes,
            "edits": [sorted(edits.items()) for edits in self.edits],
            "blanked": self.tombstones,
            "removal_only_count": self.removal_only_count,
        }
        compressed = zstd.compress(json.dumps(fields, ensure_ascii=False).encode())
        return {_REVISION_FIELD: compressed, BASE_VERSION_FIELD: b"%d" % self.base_version}

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        fields = json.loads(zstd.decompress(stored))
        edits = [{row: Edit(*edit) for row, edit in table} for table in fields.pop("edits")]
        return cls(
            fields["basis"],
            fields["sizes"],
            edits,
            fields["blanked"],
            fields.get("removal_only_count", 0),
        )


class IdempotencyKey(NamedTuple):
    """Identifies a request, so that a retry gets the response of the first attempt."""

    request_id: str
    digest: bytes


class RevisionWrite(NamedTuple):
    definition: Session
    revision: Revision
    # The fields of new base tables. Empty if only the edits change.
    data: Mapping[str, bytes] = {}
    requires_purge: bool = False
    # Whether `data` has only the fields that change.
    is_partial: bool = False
    update_effects: UpdateEffects = UpdateEffects()

    @property
    def replaces_data(self) -> bool:
        return bool(self.data) and not self.is_partial


class RevisionStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._change_records = LuaScript(redis, "change_records")
        self._read_revision = LuaScript(redis, "read_revision")

    def read_latest(self, session_id: str) -> tuple[Session, Revision]:
        stored, revision = self._read_revision(session_id, _REVISION_FIELD)
        if stored is None:
            raise UnknownSessionError(session_id)
        definition = Session.FromString(stored)
        if revision:
            return definition, Revision.decode(revision)
        return definition, Revision.create_unedited(definition)

    def find_committed_version(
        self, session_id: str, idempotency_key: IdempotencyKey
    ) -> ChangeRecordsResponse | None:
        stored: Any = self._redis.hget(
            get_session_keys(session_id).requests, idempotency_key.request_id
        )
        if stored is None:
            return None
        if not stored.startswith(idempotency_key.digest):
            raise ReusedRequestIdError(idempotency_key.request_id)
        return ChangeRecordsResponse.FromString(stored.removeprefix(idempotency_key.digest))

    def acquire_turn(self, session_id: str, request_id: str, priority_ms: int) -> bool:
        """Return False while another change has priority. Else take it for `priority_ms`, if any.

        Priority only prevents starvation, so a race here is harmless: `commit` decides.
        """
        key = get_session_keys(session_id).change_priority
        if self._redis.get(key) not in (None, request_id.encode()):
            return False
        if priority_ms:
            self._redis.set(key, request_id, px=priority_ms)
        return True

    def release_priority(self, session_id: str, request_id: str) -> None:
        key = get_session_keys(session_id).change_priority
        if self._redis.get(key) == request_id.encode():
            self._redis.delete(key)

    def commit(
        self,
        definition: Session,
        idempotency_key: IdempotencyKey,
        response: ChangeRecordsResponse,
        write: RevisionWrite | None,
    ) -> bool:
        """Store `write` and `response` atomically. Return False if `definition` is stale."""
        keys = get_session_keys(definition.id)

        def try_commit(transaction: Pipeline) -> Any:
            if self._redis.hget(keys.state, "data_version") != b"%d" % definition.data_version:
                return False
            fields: Any = self._redis.hkeys(keys.data) if write and write.replaces_data else []
            transaction.multi()
            stored_response = idempotency_key.digest + response.SerializeToString()
            transaction.hsetnx(keys.requests, idempotency_key.request_id, stored_response)
            if write:
                self._queue_writes(
                    transaction, write, [f for f in fields if f != WARM_START_FIELD.encode()]
                )
            return True

        return bool(self._redis.transaction(try_commit, keys.data, value_from_callable=True))

    def _queue_writes(
        self, transaction: Pipeline, write: RevisionWrite, stale_fields: Sequence[Any]
    ) -> None:
        definition, keys = write.definition, get_session_keys(write.definition.id)
        state: Any = {
            "definition": definition.SerializeToString(),
            "data_version": definition.data_version,
        }
        if write.replaces_data:
            transaction.hdel(keys.data, *stale_fields)
            state["data_bytes"] = sum(map(len, write.data.values()))
        data: Any = {**write.data, **write.revision.encode()}
        transaction.hset(keys.data, mapping=data)
        transaction.hset(keys.state, mapping=state)
        write.update_effects.queue_writes(
            transaction, definition.id, definition.data_version, write.requires_purge
        )
        changed_keys = json.dumps(write.update_effects.updated_or_removed)
        self._change_records.queue_call(
            transaction, definition.id, int(write.requires_purge), changed_keys
        )
