"""Selects the pairs for review and for second opinions.

Review covers questionable labels, then the model's review candidates. It terminates, because each
answer removes its query: a conflicting or suspect label is asked once more, an undecided pair once
per labeler, and a review candidate only while it has no vote.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple

import grpc
import numpy as np
from scipy.special import logit

from battleship.linkage.doubts import ReviewReason
from battleship.linkage.labels.trust import HUMAN_PRIOR
from battleship.linkage.options.decision import DecisionOptions
from battleship.service.api.matcher_client import MatcherClient
from battleship.service.common.arrays import (
    PairKey,
    encode_canonical_pairs,
    to_pair_array,
    to_pair_keys,
    unpack_array,
)
from battleship.service.session.label_state import LabelState, is_labeler_in
from battleship.service.session.stored_session import StoredSession
from battleship.v1 import results_pb2
from battleship.v1.labels_pb2 import ANSWER_MATCH, ANSWER_UNSURE, LABELER_TYPE_HUMAN, LabelerSummary
from battleship.v1.matcher_service_pb2 import ScoreLabelsResponse
from battleship.v1.results_pb2 import PURPOSE_SECOND_OPINION, Purpose

# Labeled pairs were selected as hard, so a model that disagrees only mildly is often wrong.
MIN_REVIEW_SUSPICION = 0.8
REPEAT_PURPOSES = frozenset(
    Purpose.Value(f"PURPOSE_{name}")
    for name in ("SECOND_OPINION", "CONFLICT", "UNDECIDED", "SUSPECT")
)
_PURPOSES = {reason.value: Purpose.Value(f"PURPOSE_{reason.name}") for reason in ReviewReason}


class LabelQuery(NamedTuple):
    pair: PairKey
    probability: float
    purpose: Purpose.ValueType = results_pb2.PURPOSE_UNSPECIFIED


def build_repeat_query(
    pair: PairKey, label_state: LabelState, purpose: Purpose.ValueType, options: DecisionOptions
) -> LabelQuery:
    return LabelQuery(pair, float(label_state.decided.get(pair, options.tie_probability)), purpose)


def find_suspect_labels(
    label_state: LabelState, held_out: ScoreLabelsResponse
) -> dict[PairKey, float]:
    """Return unreviewed labels that the held-out model contradicts, most suspect first."""
    pairs = to_pair_keys(unpack_array(held_out.pairs))
    probabilities = unpack_array(held_out.probabilities).tolist()
    suspicions = {
        pair: abs(label_state.decided[pair] - probability)
        for pair, probability in zip(pairs, probabilities, strict=True)
        if pair in label_state.decided and pair not in label_state.reviews
    }
    ranked = sorted(suspicions.items(), key=lambda item: -item[1])
    return {pair: suspicion for pair, suspicion in ranked if suspicion > 0.5}


def rank_by_error_odds(
    suspicions: Mapping[PairKey, float],
    label_state: LabelState,
    summaries: Iterable[LabelerSummary],
) -> list[PairKey]:
    """Sort decided pairs by their suspicion and their labelers' accuracy, likeliest error first."""
    # A person's sensitivity and specificity are equal.
    accuracies = {
        summary.labeler: summary.sensitivity
        for summary in summaries
        if summary.labeler_type == LABELER_TYPE_HUMAN
    }

    def compute_support(pair: PairKey) -> float:
        """Return the log-odds that the decision on `pair` is right."""
        vote_log_odds = sum(
            logit(accuracies.get(vote.labeler, HUMAN_PRIOR.accuracy))
            * (1 if (vote.answer == ANSWER_MATCH) == label_state.decided[pair] else -1)
            for vote in label_state.active_votes[pair]
            if not vote.outdated and vote.answer != ANSWER_UNSURE
        )
        return float(vote_log_odds - logit(suspicions[pair]))

    return sorted(suspicions, key=compute_support)


class ReviewQueue:
    """The review queries for one batch. The matcher is called only if the batch needs it."""

    def __init__(
        self,
        session: StoredSession,
        matcher: MatcherClient,
        label_state: LabelState,
        context: grpc.ServicerContext,
    ) -> None:
        self._session = session
        self._matcher = matcher
        self._label_state = label_state
        self._context = context
        self.model_version = session.read_state().model_version
        # Whether a query was skipped because its pair is leased.
        self.has_leased = False

    def iter_queries(
        self, labeler: str, leased_pairs: Sequence[PairKey], max_count: int
    ) -> Iterator[LabelQuery]:
        leased, seen = set(leased_pairs), set()
        for pair, purpose in self._iter_questionable_labels(labeler):
            self.has_leased |= pair in leased
            if pair not in leased and pair not in seen:
                seen.add(pair)
                yield build_repeat_query(pair, self._label_state, purpose, self._session.decision)
        yield from self._iter_review_candidates(leased_pairs, max_count)

    def _iter_questionable_labels(
        self, labeler: str
    ) -> Iterator[tuple[PairKey, Purpose.ValueType]]:
        label_state = self._label_state
        summaries = self._session.read_state().summary.labelers
        conflicts = sorted(label_state.conflicts - label_state.ties - label_state.reviews.keys())
        for pair in rank_by_error_odds(dict.fromkeys(conflicts, 0.5), label_state, summaries):
            yield pair, results_pb2.PURPOSE_CONFLICT
        for pair in sorted(label_state.active_votes.keys() - label_state.decided.keys()):
            votes = label_state.active_votes[pair]
            reviewers = [vote.labeler for vote in votes if vote.in_review and not vote.outdated]
            reviewers += label_state.reviews[pair].reviewers if pair in label_state.reviews else ()
            if not is_labeler_in(labeler, reviewers):
                yield pair, results_pb2.PURPOSE_UNDECIDED
        held_out = self._matcher.score_labels(self._session, self._context)
        suspicions = find_suspect_labels(label_state, held_out)
        for pair in rank_by_error_odds(suspicions, label_state, summaries):
            # Some answers from review inevitably contradict the model, and are not asked again.
            is_from_review = any(vote.in_review for vote in label_state.active_votes[pair])
            if suspicions[pair] >= MIN_REVIEW_SUSPICION and not is_from_review:
                yield pair, results_pb2.PURPOSE_SUSPECT

    def _iter_review_candidates(
        self, leased_pairs: Sequence[PairKey], max_count: int
    ) -> Iterator[LabelQuery]:
        candidates = self._matcher.find_doubts(
            self._session, max_count + len(leased_pairs), self._context
        )
        pairs, probabilities, kinds = map(
            unpack_array, (candidates.pairs, candidates.probabilities, candidates.kinds)
        )
        representatives = self._session.representatives
        is_free = ~np.isin(
            encode_canonical_pairs(pairs, representatives),
            encode_canonical_pairs(to_pair_array(leased_pairs), representatives),
        )
        self.model_version = candidates.model_version
        self.has_leased |= not is_free.all()
        purposes = (_PURPOSES[kind] for kind in kinds[is_free].tolist())
        return map(
            LabelQuery, to_pair_keys(pairs[is_free]), probabilities[is_free].tolist(), purposes
        )


def select_second_opinions(
    session: StoredSession, label_state: LabelState, labeler: str, leased_pairs: Set[PairKey]
) -> list[LabelQuery]:
    """Return the unleased pairs in the sampled share that one other labeler has decided."""
    settings = session.settings
    if not settings.second_opinion_share:
        return []
    pairs = [
        pair
        for pair in label_state.decided
        if len(votes := label_state.active_votes[pair]) == 1
        and pair not in leased_pairs
        and not is_labeler_in(labeler, [votes[0].labeler])
    ]
    # Positions shift when records are added or removed, so the draw uses the record keys.
    return [
        build_repeat_query(pair, label_state, PURPOSE_SECOND_OPINION, session.decision)
        for pair, keys in zip(pairs, session.record_keys.to_key_pairs(pairs), strict=True)
        if _compute_random_key(keys, settings.seed) < settings.second_opinion_share
    ]


def _compute_random_key(pair: PairKey, seed: int) -> float:
    """Return a number in [0, 1) that depends only on `pair` and `seed`."""
    digest = hashlib.blake2b(repr((seed, pair)).encode(), digest_size=4).digest()
    return int.from_bytes(digest) / 2**32
