"""Aggregates the votes of the label log into labels, ties, conflicts and agreement."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from battleship.linkage.caching import cached_property
from battleship.linkage.labels.conflicts import find_conflicts
from battleship.linkage.records import Labels, Pairs, Votes
from battleship.service.common.arrays import PairKey, to_pair_array, to_pair_keys
from battleship.service.store.label_log import RECORD_CHANGED, Vote
from battleship.v1.labels_pb2 import (
    ANSWER_MATCH,
    ANSWER_NON_MATCH,
    ANSWER_UNSURE,
    ANSWER_WITHDRAWN,
    Agreement,
    Answer,
)

# An answer in review is a deliberate second look.
REVIEWED_VOTE_WEIGHT = 2.0
FULL_WEIGHT_CONFIDENCE = 0.9


def compute_majority(votes: Iterable[Vote]) -> Answer.ValueType:
    """Return the majority answer of the current `votes`, or ANSWER_UNSURE without one."""
    answers = _get_current_answers(votes)
    margin = answers.count(ANSWER_MATCH) - answers.count(ANSWER_NON_MATCH)
    return ANSWER_UNSURE if margin == 0 else ANSWER_MATCH if margin > 0 else ANSWER_NON_MATCH


def is_labeler_in(labeler: str, names: Iterable[str]) -> bool:
    """Return whether `labeler` is in `names`. A trailing slash matches all users of a tool."""
    is_team = labeler.endswith("/")
    return any(name.startswith(labeler) if is_team else name == labeler for name in names)


def mark_outdated(votes: Iterable[Vote]) -> list[Vote]:
    return [vote._replace(outdated=True) for vote in votes]


def _get_current_answers(votes: Iterable[Vote]) -> list[Answer.ValueType]:
    return [vote.answer for vote in votes if not vote.outdated]


def _apply_entry(active_votes: Sequence[Vote], entry: Vote) -> list[Vote]:
    """Return a pair's active votes after the log entry `entry`."""
    if entry.answer == RECORD_CHANGED:
        return mark_outdated(active_votes)
    if entry.outdated and any(
        vote.labeler == entry.labeler and not vote.outdated for vote in active_votes
    ):
        return list(active_votes)  # an answer about the old values replaces none about the new
    kept = [vote for vote in active_votes if vote.labeler != entry.labeler]
    return kept if entry.answer == ANSWER_WITHDRAWN else [*kept, entry]


def _has_class(vote: Vote) -> bool:
    return vote.answer != ANSWER_UNSURE


def _is_abstention(vote: Vote) -> bool:
    """An unsure vote with a confidence of 0 records a failure to answer."""
    return vote.answer == ANSWER_UNSURE and vote.confidence != 0


def _pack_votes(
    votes_by_pair: Mapping[PairKey, Sequence[Vote]], is_included: Callable[[Vote], bool]
) -> Votes | None:
    """Return the current votes that satisfy `is_included` as arrays, or None without any."""
    rows = sorted(
        (pair, vote.labeler, vote.answer == ANSWER_MATCH, _compute_vote_weight(vote))
        for pair, votes in votes_by_pair.items()
        for vote in votes
        if not vote.outdated and is_included(vote)
    )
    if not rows:
        return None
    pairs, names, is_match, weights = zip(*rows, strict=True)
    index_of = {name: index for index, name in enumerate(sorted(set(names)))}
    indices = np.array([index_of[name] for name in names])
    return Votes(to_pair_array(pairs), np.array(is_match), np.array(weights), indices, [*index_of])


def _compute_vote_weight(vote: Vote) -> float:
    """A confidence can only lower a vote's weight, down to 0 at a confidence of 0.5."""
    weight = REVIEWED_VOTE_WEIGHT if vote.in_review else 1.0
    if vote.confidence is None:
        return weight
    return weight * min(max(vote.confidence - 0.5, 0) / (FULL_WEIGHT_CONFIDENCE - 0.5), 1)


class Review(NamedTuple):
    """The review history of a pair that had votes and was answered again in review."""

    votes_before: Sequence[Vote]
    reviewers: tuple[str, ...] = ()


@dataclass(frozen=True)
class LabelState:
    """The labels after the first `vote_count` votes. Immutable, so threads can share it.

    Only `machine_votes` holds the votes of machines, so no other field treats one as a label.
    """

    vote_count: int = 0
    active_votes: Mapping[PairKey, Sequence[Vote]] = field(default_factory=dict)
    decided: Mapping[PairKey, bool] = field(default_factory=dict)
    reviews: Mapping[PairKey, Review] = field(default_factory=dict)
    machine_votes: Mapping[PairKey, Sequence[Vote]] = field(default_factory=dict)

    def apply_votes(self, votes: Sequence[Vote | None]) -> LabelState:
        """Return the state after `votes`. None is a vote on a removed record."""
        active_votes = dict(self.active_votes)
        decided = dict(self.decided)
        reviews = dict(self.reviews)
        machine_votes = dict(self.machine_votes)
        for vote in filter(None, votes):
            if vote.is_machine or vote.answer == RECORD_CHANGED:
                machine_votes[vote.pair] = _apply_entry(machine_votes.get(vote.pair, ()), vote)
                if not machine_votes[vote.pair]:
                    del machine_votes[vote.pair]
            if vote.is_machine:
                continue
            if vote.in_review and not vote.outdated and vote.pair in active_votes:
                before, reviewers = reviews.get(vote.pair, Review(active_votes[vote.pair]))
                reviews[vote.pair] = Review(before, (*reviewers, vote.labeler))
            active_votes[vote.pair] = _apply_entry(active_votes.get(vote.pair, ()), vote)
            if (decision := compute_majority(active_votes[vote.pair])) == ANSWER_UNSURE:
                decided.pop(vote.pair, None)
            else:
                decided[vote.pair] = decision == ANSWER_MATCH
            if not active_votes[vote.pair] or vote.answer == RECORD_CHANGED:
                reviews.pop(vote.pair, None)
            if not active_votes[vote.pair]:
                del active_votes[vote.pair]
        return LabelState(
            self.vote_count + len(votes), active_votes, decided, reviews, machine_votes
        )

    def has_current_vote(self, pair: PairKey) -> bool:
        """Return whether a person or a machine has a vote on `pair` that is not outdated."""
        votes = *self.active_votes.get(pair, ()), *self.machine_votes.get(pair, ())
        return bool(_get_current_answers(votes))

    def find_machine_answered(self, labeler: str | None = None) -> Pairs:
        """Return the pairs with a vote that is not outdated, by the machine `labeler` or by any."""
        return to_pair_array(
            [
                pair
                for pair, votes in self.machine_votes.items()
                if any(
                    not vote.outdated
                    and (labeler is None or is_labeler_in(labeler, [vote.labeler]))
                    for vote in votes
                )
            ]
        )

    @cached_property
    def labels(self) -> Labels:
        pairs, is_match = to_pair_array(self.decided), np.fromiter(self.decided.values(), np.bool_)
        order = np.lexsort(pairs.T[::-1])
        human_votes = {pair: self.active_votes[pair] for pair in self.ties.union(self.decided)}
        return Labels(
            pairs[order],
            is_match[order],
            to_pair_array(sorted(self.ties)),
            _pack_votes(human_votes, _has_class),
            _pack_votes(self.machine_votes, _has_class),
            _pack_votes(self.machine_votes, _is_abstention),
        )

    @cached_property
    def ties(self) -> frozenset[PairKey]:
        """The pairs on which labelers disagree, without a majority."""
        return frozenset(
            pair
            for pair in self.active_votes.keys() - self.decided.keys()
            if ANSWER_MATCH in _get_current_answers(self.active_votes[pair])
        )

    @cached_property
    def answered(self) -> Pairs:
        """The pairs that have a person's vote, decided or not."""
        return to_pair_array(self.active_votes)

    @cached_property
    def match_count(self) -> int:
        return sum(self.decided.values())

    @cached_property
    def conflicts(self) -> frozenset[PairKey]:
        """The tied pairs, and the likely wrong labels among those that violate transitivity."""
        return self.ties.union(to_pair_keys(self.labels.pairs[find_conflicts(self.labels)]))

    @cached_property
    def double_answers(self) -> list[tuple[bool, bool]]:
        """The first two answers of each pair, before review, which would inflate agreement."""
        unreviewed = {
            **self.active_votes,
            **{pair: review.votes_before for pair, review in self.reviews.items()},
        }
        answers = (
            [
                answer == ANSWER_MATCH
                for answer in _get_current_answers(votes)
                if answer != ANSWER_UNSURE
            ]
            for votes in unreviewed.values()
            if len(votes) > 1
        )
        return [
            (pair_answers[0], pair_answers[1]) for pair_answers in answers if len(pair_answers) > 1
        ]


def compute_agreement(label_state: LabelState) -> Agreement | None:
    """Return the agreement and kappa on the pairs with two answers, or None without any."""
    if not (answers := label_state.double_answers):
        return None
    agreed_count = sum(first == second for first, second in answers)
    match_share = sum(map(sum, answers)) / (2 * len(answers))
    chance_disagreement = 2 * match_share * (1 - match_share)
    kappa = (
        1 - (1 - agreed_count / len(answers)) / chance_disagreement if chance_disagreement else None
    )
    return Agreement(pair_count=len(answers), agreed_count=agreed_count, kappa=kappa)
