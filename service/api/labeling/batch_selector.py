"""Selects the pairs of a batch: for active learning, for the audit or for review."""

from collections.abc import Iterator, Sequence
from itertools import islice

import grpc
import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from battleship.linkage.labels.trust import CONFIDENT_LOG_ODDS
from battleship.selection.audit import draw_audit_count
from battleship.selection.batch import choose_batch
from battleship.selection.machine_labeling import (
    DISAGREEMENT_SHARE,
    compute_machine_sample_share,
    select_near_threshold,
)
from battleship.selection.pool import Pool
from battleship.service.api.labeling.review import LabelQuery, ReviewQueue, select_second_opinions
from battleship.service.api.matcher_client import MatcherClient
from battleship.service.common.arrays import (
    PairKey,
    encode_canonical_pairs,
    is_in_sorted,
    to_pair_array,
    to_pair_keys,
    unpack_array,
)
from battleship.service.common.session_settings import build_selection_settings
from battleship.service.session.label_state import LabelState
from battleship.service.session.leases import SessionLeases
from battleship.service.session.pool_slices import SNAPSHOT_PAIRS, ScoredPool, convert_to_positions
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.leases import Batch
from battleship.v1 import selection_service_pb2 as api
from battleship.v1.matcher_service_pb2 import Array, PoolSlice
from battleship.v1.results_pb2 import PURPOSE_AUDIT, PURPOSE_DISAGREEMENT, Purpose


class BatchSelector:
    """Each `select_` method returns a batch of unleased pairs, without leasing them."""

    def __init__(self, session: StoredSession, matcher: MatcherClient) -> None:
        self._session = session
        self._matcher = matcher
        self._leases = SessionLeases(session)
        self._settings = build_selection_settings(session.settings)
        self._snapshot: tuple[ScoredPool, PoolSlice] | None = None

    def select_for_learning(
        self, size: int, labeler: str, label_state: LabelState, context: grpc.ServicerContext
    ) -> Batch:
        leased_pairs = self._leases.read_leased_pairs()
        seed = [self._session.settings.seed, len(label_state.active_votes), len(leased_pairs)]
        rng = np.random.default_rng(seed)
        second_opinions = select_second_opinions(
            self._session, label_state, labeler, set(leased_pairs)
        )
        queries = second_opinions[:size]
        snapshot, published = self._read_snapshot()
        audits = self._select_audits(size - len(queries), published, label_state, leased_pairs, rng)
        excluded_pairs = [*leased_pairs, *(query.pair for query in audits)]
        disagreements = self._select_disagreements(
            size - len(queries) - len(audits), published, label_state, excluded_pairs, rng
        )
        excluded_pairs += (query.pair for query in disagreements)
        scored, pool = self._get_pool(size, snapshot, label_state, excluded_pairs, context)
        if remaining_count := size - len(queries) - len(audits) - len(disagreements):
            has_votes = label_state.labels.machine_votes is not None
            queries += self._select_from_pool(scored, pool, remaining_count, has_votes, rng)
        has_more = (
            len(second_opinions) + int(pool.available.sum()) > len(queries) or not scored.complete
        )
        queries = [*disagreements, *queries]
        for audit in audits:
            queries.insert(int(rng.integers(len(queries) + 1)), audit)
        return self._build_batch(queries, scored.model_version, has_more, bool(leased_pairs))

    def select_for_machine(
        self, size: int, labeler: str, label_state: LabelState, context: grpc.ServicerContext
    ) -> Batch:
        leased_pairs = self._leases.read_leased_pairs()
        answered_pairs = to_pair_keys(label_state.find_machine_answered(labeler))
        excluded_pairs = [*leased_pairs, *answered_pairs]
        rng = np.random.default_rng([self._session.settings.seed, len(excluded_pairs)])
        snapshot, published = self._read_snapshot()
        audits = iter_open_audits(
            published,
            self._encode_unavailable_pairs(label_state, excluded_pairs),
            self._session.representatives,
        )
        sample_count = draw_audit_count(
            size, compute_machine_sample_share(len(answered_pairs), size), rng
        )
        # Without the purpose, the sample does not enter the audit, which is people's alone.
        confident = (
            LabelQuery(pair, probability)
            for pair, probability, _ in audits
            if abs(logit(probability)) >= CONFIDENT_LOG_ODDS
        )
        sample = list(islice(confident, sample_count))
        excluded_pairs += (query.pair for query in sample)
        scored, pool = self._get_pool(size, snapshot, label_state, excluded_pairs, context)
        queries = self._select_from_pool(scored, pool, size - len(sample), True, rng)
        has_more = int(pool.available.sum()) > len(queries) or not scored.complete
        return self._build_batch(
            sample + queries, scored.model_version, has_more, bool(leased_pairs)
        )

    def select_for_audit(
        self, size: int, labeler: str, label_state: LabelState, context: grpc.ServicerContext
    ) -> Batch:
        leased_pairs = self._leases.read_leased_pairs()
        snapshot, published = self._read_snapshot()
        sample = iter_open_audits(
            published,
            self._encode_unavailable_pairs(label_state, leased_pairs),
            self._session.representatives,
        )
        threshold = self._session.decision.threshold
        matches = [query for query in sample if query.probability >= threshold]
        # Each model version draws a new sample, so only an empty one proves that none are left.
        return self._build_batch(
            matches[:size], snapshot.model_version, bool(matches), bool(leased_pairs)
        )

    def select_for_review(
        self, size: int, labeler: str, label_state: LabelState, context: grpc.ServicerContext
    ) -> Batch:
        leased_pairs = self._leases.read_leased_pairs()
        review_queue = ReviewQueue(self._session, self._matcher, label_state, context)
        queries = list(islice(review_queue.iter_queries(labeler, leased_pairs, size + 1), size + 1))
        return self._build_batch(
            queries[:size], review_queue.model_version, len(queries) > size, review_queue.has_leased
        )

    def _select_from_pool(
        self,
        scored: ScoredPool,
        pool: Pool,
        size: int,
        with_machine: bool,
        rng: np.random.Generator,
    ) -> list[LabelQuery]:
        """With a machine, its votes cover the pair space, so only a pair's uncertainty counts."""
        if with_machine and not self._settings.needs_whole_pool:
            rows, threshold = np.flatnonzero(pool.available), self._session.decision.threshold
            rows = rows[select_near_threshold(pool.probabilities[rows], threshold, size)]
        else:
            rows = choose_batch(pool, size, self._settings, rng) if size else np.arange(0)
        pairs, probabilities = to_pair_keys(scored.pairs[rows]), scored.probabilities[rows].tolist()
        return list(map(LabelQuery, pairs, probabilities))

    def _select_disagreements(
        self,
        size: int,
        published: PoolSlice,
        label_state: LabelState,
        excluded_pairs: Sequence[PairKey],
        rng: np.random.Generator,
    ) -> list[LabelQuery]:
        if not published.HasField("disagreement_pairs"):
            return []
        queries = _iter_open_queries(
            (published.disagreement_pairs, published.disagreement_probabilities),
            PURPOSE_DISAGREEMENT,
            self._encode_unavailable_pairs(label_state, excluded_pairs),
            self._session.representatives,
        )
        return list(islice(queries, draw_audit_count(size, DISAGREEMENT_SHARE, rng)))

    def _select_audits(
        self,
        size: int,
        published: PoolSlice,
        label_state: LabelState,
        leased_pairs: Sequence[PairKey],
        rng: np.random.Generator,
    ) -> list[LabelQuery]:
        share = self._settings.effective_audit_share
        # Until both classes have a label, every query is needed to find them.
        is_class_missing = label_state.match_count in (0, len(label_state.decided))
        if not share or (is_class_missing and not label_state.labels.machine_votes):
            return []
        audits = iter_open_audits(
            published,
            self._encode_unavailable_pairs(label_state, leased_pairs),
            self._session.representatives,
        )
        return list(islice(audits, draw_audit_count(size, share, rng)))

    def _build_batch(
        self, queries: list[LabelQuery], version: int, has_more: bool, has_leased: bool
    ) -> Batch:
        pairs = [query.pair for query in queries]
        if has_more:
            state = api.POOL_STATE_OPEN
        else:
            state = api.POOL_STATE_ALL_LEASED if pairs or has_leased else api.POOL_STATE_SPENT
        probabilities = [query.probability for query in queries]
        purposes = [query.purpose for query in queries]
        return Batch(pairs, probabilities, purposes, version, state)

    def _get_pool(
        self,
        size: int,
        snapshot: ScoredPool,
        label_state: LabelState,
        leased_pairs: Sequence[PairKey],
        context: grpc.ServicerContext,
    ) -> tuple[ScoredPool, Pool]:
        """Return the snapshot's pool, or a larger one from the matcher if that is too small."""
        needs_whole_pool = self._settings.needs_whole_pool
        pool = self._build_pool(snapshot, label_state, leased_pairs)
        if snapshot.complete or (int(pool.available.sum()) >= size and not needs_whole_pool):
            return snapshot, pool
        limit = 0 if needs_whole_pool else SNAPSHOT_PAIRS + len(leased_pairs) + size
        try:
            larger_pool = self._matcher.fetch_pool(self._session, limit, context)
        except grpc.RpcError as error:
            is_snapshot_usable = pool.available.any() and not self._settings.is_baseline
            if error.code() == grpc.StatusCode.UNAVAILABLE and is_snapshot_usable:
                return snapshot, pool
            raise
        return larger_pool, self._build_pool(larger_pool, label_state, leased_pairs)

    def _read_snapshot(self) -> tuple[ScoredPool, PoolSlice]:
        version = self._session.read_state().model_version
        if self._snapshot is None or self._snapshot[0].model_version != version:
            version, encoded = self._session.read_pool_snapshot()
            published = convert_to_positions(
                PoolSlice.FromString(encoded), self._session.record_keys
            )
            self._snapshot = ScoredPool.from_slices([published], version), published
        return self._snapshot

    def _build_pool(
        self, scored: ScoredPool, label_state: LabelState, leased_pairs: Sequence[PairKey]
    ) -> Pool:
        is_unavailable = is_in_sorted(
            encode_canonical_pairs(scored.pairs, self._session.representatives),
            self._encode_unavailable_pairs(label_state, leased_pairs),
        )
        return scored.to_selection_pool(
            label_state, available=scored.is_selectable & ~is_unavailable
        )

    def _encode_unavailable_pairs(
        self, label_state: LabelState, leased_pairs: Sequence[PairKey]
    ) -> NDArray[np.int64]:
        """Return the sorted canonical codes of the answered and the leased pairs."""
        pairs = np.concatenate([label_state.answered, to_pair_array(leased_pairs)])
        return np.sort(encode_canonical_pairs(pairs, self._session.representatives))


def iter_open_audits(
    snapshot: PoolSlice, unavailable_codes: NDArray[np.int64], representatives: NDArray[np.int64]
) -> Iterator[LabelQuery]:
    """Yield the audit sample in draw order, except for the pairs in `unavailable_codes`."""
    arrays = snapshot.audit_pairs, snapshot.audit_probabilities
    return _iter_open_queries(arrays, PURPOSE_AUDIT, unavailable_codes, representatives)


def _iter_open_queries(
    pairs_and_probabilities: tuple[Array, Array],
    purpose: Purpose.ValueType,
    unavailable_codes: NDArray[np.int64],
    representatives: NDArray[np.int64],
) -> Iterator[LabelQuery]:
    pairs, probabilities = map(unpack_array, pairs_and_probabilities)
    is_open = ~is_in_sorted(encode_canonical_pairs(pairs, representatives), unavailable_codes)
    open_pairs = zip(to_pair_keys(pairs[is_open]), probabilities[is_open].tolist(), strict=True)
    return (LabelQuery(pair, probability, purpose) for pair, probability in open_pairs)
