"""The append-only log of votes, and their reasons, which are stored apart so they can be erased."""

import hashlib
import json
import time
import uuid
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import batched
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json
from redis import Redis
from redis.client import Pipeline

from battleship.service.common.errors import ReusedRequestIdError, StaleDataVersionError
from battleship.service.common.metrics import LABELS_STORED
from battleship.service.store.keys import decode_pair, encode_pair, get_session_keys
from battleship.service.store.models import PinnedModels
from battleship.service.store.scripts import LuaScript
from battleship.v1.labels_pb2 import ANSWER_UNSPECIFIED, Answer

# The answer of a log entry that is no vote: a record of the pair has changed materially, so the
# pair's earlier votes are outdated. The entry has no values of the record.
RECORD_CHANGED = ANSWER_UNSPECIFIED
# Redis serves no other client during a command, so a long log is read in pages.
PAGE_SIZE = 20_000


class Vote(NamedTuple):
    pair: tuple[int, int]
    answer: Answer.ValueType
    labeler: str
    time_ms: int
    # Set by Redis, where the pair was leased for review.
    in_review: bool = False
    imported: bool = False
    # Derived from a later RECORD_CHANGED entry, or stored if the vote arrived after the update.
    outdated: bool = False
    is_machine: bool = False
    confidence: float | None = None
    # The field of the vote's reason in `SessionKeys.vote_reasons`, or empty without a reason.
    reason_key: str = ""


class VoteDetails(NamedTuple):
    """What a labeler may add to an answer."""

    confidence: float | None = None
    reason: str = ""


class History(NamedTuple):
    """The votes, audited pairs, pinned models and entity ids of an imported session."""

    votes: Sequence[Vote] = ()
    audited: Sequence[tuple[int, int]] = ()
    pins: PinnedModels = PinnedModels()
    # By index in `votes`.
    details: Mapping[int, VoteDetails] = {}
    # The fields of the `entities` hash.
    entities: Mapping[Any, bytes] = {}

    def queue_writes(self, transaction: Pipeline, session_id: str) -> None:
        keys = get_session_keys(session_id)
        entries, reasons = _encode_votes(self.votes, self.details)
        if entries:
            transaction.rpush(keys.label_log, *entries)
        if reasons:
            transaction.hset(keys.vote_reasons, mapping=reasons)
        if self.audited:
            transaction.sadd(keys.audited_pairs, *map(encode_pair, self.audited))
        if self.entities:
            transaction.hset(keys.entities, mapping=self.entities)
        self.pins.queue_writes(transaction, session_id)


NO_HISTORY = History()


class LabelLog:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._append = LuaScript(redis, "append_votes")

    def append_votes(
        self,
        session_id: str,
        request_id: str,
        labeler: str,
        answers: Sequence[tuple[tuple[int, int], Answer.ValueType]],
        imported: bool = False,
        outdated_indices: Container[int] = (),
        *,
        is_machine: bool = False,
        details: Mapping[int, VoteDetails] = {},
        data_version: int = 0,
    ) -> None:
        """Raise StaleDataVersionError if `details` has a reason and `data_version` is stale."""
        content = [labeler, answers, *([is_machine, details] if is_machine or details else [])]
        digest = hashlib.blake2b(json.dumps(content).encode(), digest_size=16).digest()
        now_ms = time.time_ns() // 1_000_000
        votes = [
            Vote(
                pair,
                answer,
                labeler,
                now_ms,
                imported=imported,
                outdated=index in outdated_indices,
                is_machine=is_machine,
            )
            for index, (pair, answer) in enumerate(answers)
        ]
        entries, reasons = _encode_votes(votes, details)
        # The Redis client retries too, so a request without an id also needs one.
        outcome = self._append(
            session_id,
            request_id or uuid.uuid4().hex,
            digest,
            data_version,
            to_json(reasons),
            *entries,
        )
        if outcome == b"stale":
            raise StaleDataVersionError
        if outcome == b"reused":
            raise ReusedRequestIdError(request_id)
        if outcome == b"stored":
            LABELS_STORED.inc(len(entries))

    def read_votes(self, session_id: str, start: int = 0) -> list[Vote]:
        votes: list[Vote] = []
        while True:
            offset = start + len(votes)
            page: Any = self._redis.lrange(
                get_session_keys(session_id).label_log, offset, offset + PAGE_SIZE - 1
            )
            votes += map(_decode_vote, page)
            if len(page) < PAGE_SIZE:
                return votes

    def read_reasons(self, session_id: str, votes: Iterable[Vote]) -> dict[str, str]:
        """Return the reasons of `votes` by `reason_key`, without the erased ones."""
        reasons: dict[str, str] = {}
        reason_keys = (vote.reason_key for vote in votes if vote.reason_key)
        for page in batched(reason_keys, PAGE_SIZE, strict=False):
            values: Any = self._redis.hmget(get_session_keys(session_id).vote_reasons, page)
            reasons |= {
                key: value.decode() for key, value in zip(page, values, strict=True) if value
            }
        return reasons


def queue_record_changes(
    transaction: Pipeline, session_id: str, pairs: Sequence[tuple[int, int]]
) -> None:
    """Adds a RECORD_CHANGED entry for each of `pairs` to the log, in `transaction`."""
    now_ms = time.time_ns() // 1_000_000
    if entries := [_encode_vote(Vote(pair, RECORD_CHANGED, "", now_ms)) for pair in pairs]:
        transaction.rpush(get_session_keys(session_id).label_log, *entries)


def _encode_votes(
    votes: Sequence[Vote], details: Mapping[int, VoteDetails]
) -> tuple[list[bytes], dict[Any, str]]:
    """Return the log entries, and the reasons by `reason_key`."""
    votes, reasons = list(votes), {}
    for index, (confidence, reason) in details.items():
        vote = votes[index]
        # An outdated vote's reason quotes values that have been replaced.
        has_reason = reason and not vote.outdated
        reason_key = f"{encode_pair(vote.pair)}:{uuid.uuid4().hex[:12]}" if has_reason else ""
        votes[index] = vote._replace(confidence=confidence, reason_key=reason_key)
        if has_reason:
            reasons[reason_key] = reason
    return list(map(_encode_vote, votes)), reasons


def _encode_vote(vote: Vote) -> bytes:
    return to_json(
        {
            "pair": encode_pair(vote.pair),
            "answer": vote.answer,
            "labeler": vote.labeler,
            "time_ms": vote.time_ms,
            "in_review": vote.in_review,
            "imported": vote.imported,
        }
        | ({"outdated": True} if vote.outdated else {})
        | ({"machine": True} if vote.is_machine else {})
        | ({} if vote.confidence is None else {"confidence": vote.confidence})
        | ({"reason_key": vote.reason_key} if vote.reason_key else {})
    )


def _decode_vote(entry: bytes) -> Vote:
    fields = from_json(entry)
    return Vote(
        decode_pair(fields["pair"]),
        fields["answer"],
        fields["labeler"],
        fields["time_ms"],
        fields.get("in_review", False),
        fields.get("imported", False),
        fields.get("outdated", False),
        fields.get("machine", False),
        fields.get("confidence"),
        fields.get("reason_key", ""),
    )
