"""What is stored about updated records, by record key, to decide which votes still count."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from redis import Redis
from redis.client import Pipeline

from battleship.service.store.keys import get_session_keys
from battleship.service.store.label_log import queue_record_changes


class UpdateEffects(NamedTuple):
    """The consequences of one change for the votes."""

    # The keys of the records whose votes lose their reasons.
    updated_or_removed: Sequence[int] = ()
    materially_changed: Sequence[int] = ()
    # The pairs whose votes this change outdates.
    outdated_pairs: Sequence[tuple[int, int]] = ()
    # The compared values of labeled records before their first update that was not material.
    baselines: Mapping[int, Sequence[str]] = {}

    def queue_writes(
        self, transaction: Pipeline, session_id: str, data_version: int, erases_data: bool
    ) -> None:
        keys = get_session_keys(session_id)
        if fields := list(map(str, self.materially_changed)):
            transaction.hset(keys.material_versions, mapping=dict.fromkeys(fields, data_version))
            transaction.hdel(keys.baselines, *fields)
        if erases_data:  # baselines are replaced values
            transaction.unlink(keys.baselines)
        elif self.baselines:
            encoded: Any = {key: json.dumps(values) for key, values in self.baselines.items()}
            transaction.hset(keys.baselines, mapping=encoded)
        queue_record_changes(transaction, session_id, self.outdated_pairs)


class RecordUpdateStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def read_material_versions(
        self, session_id: str, pairs: Sequence[tuple[int, int]]
    ) -> list[int]:
        """Return the data version of each pair's last material update, or 0 if it had none."""
        record_keys = {key for pair in pairs for key in pair}
        versions = self._read_fields(get_session_keys(session_id).material_versions, record_keys)
        return [max(versions.get(left, 0), versions.get(right, 0)) for left, right in pairs]

    def read_baselines(self, session_id: str, record_keys: Collection[int]) -> dict[int, list[str]]:
        return self._read_fields(get_session_keys(session_id).baselines, record_keys)

    def _read_fields(self, name: str, record_keys: Collection[int]) -> dict[int, Any]:
        values: Any = self._redis.hmget(name, list(map(str, record_keys))) if record_keys else []
        fields = zip(record_keys, values, strict=True)
        return {key: json.loads(value) for key, value in fields if value is not None}
