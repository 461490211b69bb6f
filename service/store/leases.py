"""Leases, which keep two labelers from getting the same pair."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from redis import Redis

from battleship.service.store.keys import decode_pair, encode_pair, get_session_keys
from battleship.service.store.scripts import LuaScript
from battleship.v1.results_pb2 import PURPOSE_AUDIT, Purpose
from battleship.v1.selection_service_pb2 import PoolState

# The id prefix of a review lease. append_votes.lua marks the votes on its pairs as `in_review`.
REVIEW_PREFIX = "review-"
# The id prefix of a machine's lease. A machine's vote releases its pair only from such a lease.
MACHINE_PREFIX = "machine-"


@dataclass(frozen=True)
class Batch:
    pairs: list[tuple[int, int]]
    probabilities: list[float]
    purposes: list[Purpose.ValueType]
    model_version: int
    pool_state: PoolState.ValueType
    owner: str = ""  # identifies the labeler and the kind of batch, so that it can be resumed
    data_version: int = 0  # of the values that the batch showed

    def select_pairs(self, is_selected: Sequence[bool]) -> Batch:
        return replace(
            self,
            pairs=list(compress(self.pairs, is_selected)),
            probabilities=list(compress(self.probabilities, is_selected)),
            purposes=list(compress(self.purposes, is_selected)),
        )


@dataclass(frozen=True)
class Lease:
    batch: Batch
    ends_ms: int


class LeaseStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._read_leased_pairs = LuaScript(redis, "read_leased_pairs")
        self._find = LuaScript(redis, "find_lease")
        self._read_open = LuaScript(redis, "read_open_leases")
        self._grant = LuaScript(redis, "grant_lease")
        self._renew = LuaScript(redis, "renew_lease")
        self._release = LuaScript(redis, "release_lease")

    def read_leased_pairs(self, session_id: str) -> list[tuple[int, int]]:
        return [decode_pair(encoded.decode()) for encoded in self._read_leased_pairs(session_id)]

    def find_lease(self, session_id: str, lease_id: str) -> Lease | None:
        return _decode_lease(self._find(session_id, lease_id))

    def read_open_batches(self, session_id: str, owner: str) -> dict[str, Batch]:
        """Return the unanswered pairs of each lease of `owner`, by lease id."""
        batches = {}
        for lease_id, encoded_batch, encoded_pairs in self._read_open(session_id, owner):
            batch = _decode_batch(encoded_batch)
            open_pairs = {decode_pair(encoded.decode()) for encoded in encoded_pairs}
            batches[lease_id.decode()] = batch.select_pairs(
                [pair in open_pairs for pair in batch.pairs]
            )
        return batches

    def find_asked_version(self, session_id: str, pair: tuple[int, int]) -> int | None:
        """Return the data version of the pair's last lease, open or ended, if it is unanswered."""
        keys, field = get_session_keys(session_id), encode_pair(pair)
        lease_id: Any = self._redis.hget(keys.leased_pairs, field)
        if lease_id and (lease := self.find_lease(session_id, lease_id.decode())):
            return lease.batch.data_version
        data_version: Any = self._redis.hget(keys.unanswered_pairs, field)
        return None if data_version is None else int(data_version)

    def grant_lease(
        self, session_id: str, lease_id: str, batch: Batch, lifetime_ms: int, vote_count: int
    ) -> Lease | None:
        """Return None if a pair is leased, or has a vote beyond the first `vote_count`."""
        is_audit = (purpose == PURPOSE_AUDIT for purpose in batch.purposes)
        audited = map(encode_pair, compress(batch.pairs, is_audit))
        arguments = _encode_batch(batch), lifetime_ms, vote_count
        return _decode_lease(self._grant(session_id, lease_id, *arguments, *audited))

    def read_audited_pairs(self, session_id: str) -> list[tuple[int, int]]:
        members: Any = self._redis.smembers(get_session_keys(session_id).audited_pairs)
        return [decode_pair(encoded.decode()) for encoded in members]

    def renew_lease(self, session_id: str, lease_id: str, lifetime_ms: int) -> Lease | None:
        return _decode_lease(self._renew(session_id, lease_id, lifetime_ms))

    def release_lease(self, session_id: str, lease_id: str) -> None:
        self._release(session_id, lease_id)


def _encode_batch(batch: Batch) -> str:
    return json.dumps(
        {
            "pairs": [encode_pair(pair) for pair in batch.pairs],
            "probabilities": batch.probabilities,
            "purposes": batch.purposes,
            "model_version": batch.model_version,
            "pool_state": batch.pool_state,
            "owner": batch.owner,
            "data_version": batch.data_version,
        }
    )


def _decode_lease(reply: Any) -> Lease | None:
    return Lease(_decode_batch(reply[0]), ends_ms=int(float(reply[1]))) if reply else None


def _decode_batch(encoded_batch: bytes) -> Batch:
    fields = json.loads(encoded_batch)
    return Batch(
        [decode_pair(encoded) for encoded in fields["pairs"]],
        fields["probabilities"],
        fields["purposes"],
        fields["model_version"],
        fields["pool_state"],
        fields.get("owner", ""),
        fields.get("data_version", 0),
    )
