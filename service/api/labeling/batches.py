"""NextBatch: leases the selected pairs, and returns the same lease to a retry."""

import hashlib
import json
import uuid
from collections.abc import Callable
from dataclasses import replace
from threading import Lock

import grpc
from google.protobuf.duration_pb2 import Duration

from battleship.service.api.labeling.batch_clusters import build_batch_clusters
from battleship.service.api.labeling.batch_selector import BatchSelector
from battleship.service.api.labeling.labels import is_machine_type
from battleship.service.api.labeling.pair_keys import build_pair_keys
from battleship.service.api.labeling.review import REPEAT_PURPOSES
from battleship.service.api.matcher_client import MatcherClient
from battleship.service.common import limits
from battleship.service.common.arrays import PairKey
from battleship.service.common.decisions import build_prediction
from battleship.service.common.errors import (
    CallCancelledError,
    InvalidArgumentError,
)
from battleship.service.common.session_settings import get_default_batch_size
from battleship.service.session.label_state import LabelState
from battleship.service.session.leases import SessionLeases
from battleship.service.session.paging import paginate_messages
from battleship.service.session.pair_diff import PairDiffer
from battleship.service.session.record_reader import read_pairs_for_labelers
from battleship.service.session.stored_session import StoredSession
from battleship.service.session.waiting import wait_for_model
from battleship.service.store.leases import MACHINE_PREFIX, REVIEW_PREFIX, Batch, Lease
from battleship.v1 import selection_service_pb2 as api
from battleship.v1.labels_pb2 import LABELER_TYPE_MACHINE
from battleship.v1.records_pb2 import Pair
from battleship.v1.results_pb2 import SOURCE_CONTEXT, SOURCE_LABEL

DEFAULT_LEASE_MS = 30 * 60 * 1000

_SelectBatch = Callable[[int, str, LabelState, grpc.ServicerContext], Batch]


def parse_lease_duration_ms(duration: Duration) -> int:
    lifetime_ms = duration.seconds * 1000 + duration.nanos // 1_000_000
    if lifetime_ms < 0:
        raise InvalidArgumentError(f"lease_duration must not be negative, got {lifetime_ms} ms.")
    limits.LEASE_SECONDS.check(lifetime_ms / 1000)
    return max(lifetime_ms, 1) if duration.seconds or duration.nanos else DEFAULT_LEASE_MS


class BatchLeaser:
    """Selects and leases the batches of one session."""

    def __init__(self, session: StoredSession, matcher: MatcherClient) -> None:
        self._session = session
        self._matcher = matcher
        self._selector = BatchSelector(session, matcher)
        self._leases = SessionLeases(session)
        # Redis resolves races between replicas. Within one replica, the lock avoids wasted work.
        self._lock = Lock()

    def lease_next_batch(
        self, request: api.NextBatchRequest, context: grpc.ServicerContext
    ) -> api.NextBatchResponse:
        size = _get_batch_size(request, get_default_batch_size(self._session.settings))
        lifetime_ms = parse_lease_duration_ms(request.lease_duration)
        limits.NAME_LENGTH.check(len(request.labeler))
        pair_messages: dict[PairKey, Pair] = {}
        lease_id, select_batch = _derive_lease_id(request), self._get_select_method(request)
        machine_tag = ["machine"] if request.labeler_type == LABELER_TYPE_MACHINE else []
        owner = json.dumps([request.labeler, request.review, request.audit, *machine_tag])
        lease = self._leases.find_lease(lease_id)
        if lease is None:
            wait_for_model(
                self._session, context, request.allow_stale, needs_matcher=request.review
            )
            if not request.allow_stale:
                self._session.check_is_newest()
        while lease is None:
            if not context.is_active():
                raise CallCancelledError("The call ended before a batch was chosen.")
            with self._lock:
                label_state = self._session.read_label_state()
                resumed_batch = self._resume_batch(owner, size) if request.resume else None
                batch, pair_messages = self._truncate_to_one_message(
                    resumed_batch or select_batch(size, request.labeler, label_state, context),
                    request.include_diffs,
                )
                if not batch.pairs:
                    # A concurrent retry of this request may have just leased the last pairs.
                    lease = self._leases.find_lease(lease_id) or Lease(batch, 0)
                    break
                lease = self._leases.grant_lease(
                    lease_id, replace(batch, owner=owner), lifetime_ms, label_state.vote_count
                )
        response = self._build_response(lease_id, lease, pair_messages, request.include_diffs)
        if request.include_clusters and (pairs := lease.batch.pairs):
            cluster_of, _ = self._matcher.fetch_clusters(self._session, context)
            response.clusters.extend(build_batch_clusters(self._session, pairs, cluster_of))
        return response

    def _resume_batch(self, owner: str, size: int) -> Batch | None:
        """End the leases of `owner`, and return the first `size` of their unanswered pairs."""
        batches = self._leases.release_open_batches(owner)
        if not any(batch.pairs for batch in batches):
            return None
        return Batch(
            [pair for batch in batches for pair in batch.pairs][:size],
            [probability for batch in batches for probability in batch.probabilities][:size],
            [purpose for batch in batches for purpose in batch.purposes][:size],
            batches[0].model_version,
            api.POOL_STATE_OPEN,
        )

    def _get_select_method(self, request: api.NextBatchRequest) -> _SelectBatch:
        if request.review and request.audit:
            raise InvalidArgumentError(
                "`review` and `audit` are exclusive: set one of them, not both."
            )
        if is_machine_type(request.labeler_type):
            if request.review or request.audit:
                raise InvalidArgumentError(
                    "`review` and `audit` need people's answers: a machine cannot set them."
                )
            return self._selector.select_for_machine
        if request.audit:
            return self._selector.select_for_audit
        return (
            self._selector.select_for_review
            if request.review
            else self._selector.select_for_learning
        )

    def _truncate_to_one_message(
        self, batch: Batch, include_diffs: bool
    ) -> tuple[Batch, dict[PairKey, Pair]]:
        """Return the prefix of `batch` that fits in a response, and its Pair messages."""
        pair_messages = self._read_first_page(batch.pairs, include_diffs)
        if (count := len(pair_messages)) < len(batch.pairs):
            columns = batch.pairs[:count], batch.probabilities[:count], batch.purposes[:count]
            batch = Batch(*columns, batch.model_version, api.POOL_STATE_OPEN)
        return batch, dict(zip(batch.pairs, pair_messages, strict=False))

    def _read_first_page(self, pairs: list[PairKey], include_diffs: bool) -> list[Pair]:
        """Return the messages for the prefix of `pairs` that fits in a response."""
        page = next(paginate_messages(read_pairs_for_labelers(self._session, pairs)))
        if include_diffs:
            return next(paginate_messages(map(PairDiffer(self._session).fill_diff, page)))
        return page

    def _build_response(
        self, lease_id: str, lease: Lease, selected_pairs: dict[PairKey, Pair], include_diffs: bool
    ) -> api.NextBatchResponse:
        batch = lease.batch
        response = api.NextBatchResponse(
            model_version=batch.model_version, pool_state=batch.pool_state
        )
        # The lease of an earlier attempt holds pairs that this call did not select.
        is_same_batch = list(selected_pairs) == batch.pairs
        pair_messages = (
            selected_pairs.values()
            if is_same_batch
            else self._read_first_page(batch.pairs, include_diffs)
        )
        keys = build_pair_keys(self._session, batch.pairs)
        rows = zip(pair_messages, batch.probabilities, batch.purposes, keys, strict=False)
        for pair, probability, purpose, key in rows:
            source = SOURCE_LABEL if purpose in REPEAT_PURPOSES else SOURCE_CONTEXT
            prediction = build_prediction(probability, source, self._session.decision)
            response.pairs.add(pair=pair, prediction=prediction, purpose=purpose, pair_key=key)
        if batch.pairs:
            response.lease_id = lease_id
            response.expire_time.FromMilliseconds(lease.ends_ms)
        return response


def _get_batch_size(request: api.NextBatchRequest, default: int) -> int:
    size = request.size if request.HasField("size") else default
    if size < 1:
        raise InvalidArgumentError(f"size must be at least 1, not {size}.")
    limits.BATCH_SIZE.check(size)
    return size


def _derive_lease_id(request: api.NextBatchRequest) -> str:
    # Including the labeler prevents collisions between tools that use the same request ids.
    identity = json.dumps([request.labeler, request.request_id or uuid.uuid4().hex])
    digest = hashlib.blake2b(identity.encode(), digest_size=12).hexdigest()
    if request.labeler_type == LABELER_TYPE_MACHINE:
        return MACHINE_PREFIX + digest
    return REVIEW_PREFIX + digest if request.review else digest
