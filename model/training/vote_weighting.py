"""Weighs votes by the trust in their labelers, for training and for the results."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from battleship.linkage.arrays import Vector
from battleship.linkage.labels.conflicts import find_conflicts
from battleship.linkage.labels.trust import (
    MACHINE_PRIOR,
    LabelerTrust,
    add_one_sided_abstentions,
    fit_human_trust,
    fit_machine_trust,
)
from battleship.linkage.pairs import factorize_pairs, find_pair_rows, sum_pair_weights
from battleship.linkage.records import Labels, Pairs, Votes
from battleship.model.training.context import CompetingScores, Context
from battleship.model.training.evidence import PairShifts

# A teacher is overconfident on the labeled pairs, which were selected as hard.
TEACHER_SCALE = 0.7
# The log-odds of being wrong from which a label is left out of training.
DOUBT_LOG_ODDS = 1.0
# The log-odds against a label that is in a violation of transitivity.
CONFLICT_LOG_ODDS = 3.0
# The share of a vote's evidence that is added to its pair's score. The model, which is trained on
# the vote, already has the rest.
RESULT_EVIDENCE_SHARE = 0.5
MAX_VOTE_SHIFT = RESULT_EVIDENCE_SHARE * MACHINE_PRIOR.max_evidence
# See `compute_result_shifts`.
DOMINATED_LOG_ODDS = 1.0
MIN_PLAUSIBLE_LOG_ODDS = -2.0


class ScreenedLabels(NamedTuple):
    # For each label, whether training uses it.
    is_trusted: NDArray[np.bool_]
    labelers: list[LabelerTrust]


class WeightedVotes(NamedTuple):
    # The log-likelihood ratio of the machines' votes on each pair.
    evidence: PairShifts
    # The pairs with evidence that no person has decided, and their posterior match probabilities.
    open_pairs: Pairs
    targets: Vector
    labelers: list[LabelerTrust]


def screen_labels(labels: Labels, votes: Votes, out_of_fold_log_odds: Vector) -> ScreenedLabels:
    """Find the labels that are likely wrong, given people's `votes` and the other labels."""
    signs = np.where(labels.is_match, 1, -1)
    log_odds = TEACHER_SCALE * out_of_fold_log_odds - CONFLICT_LOG_ODDS * signs * find_conflicts(
        labels
    )
    pair_rows = find_pair_rows(votes.pairs, np.concatenate([labels.pairs, labels.tied_pairs]))
    fit = fit_human_trust(votes, pair_rows, np.pad(log_odds, (0, len(labels.tied_pairs))))
    return ScreenedLabels(signs * fit.log_odds[: len(signs)] > -DOUBT_LOG_ODDS, fit.labelers)


def weigh_machine_votes(
    labels: Labels,
    votes: Votes,
    map_to_representatives: Callable[[Pairs], Pairs],
    score_reference: Callable[[Pairs], Vector],
) -> WeightedVotes:
    """`score_reference` returns the log-odds of a model that was trained without `votes`."""
    if abstentions := labels.machine_abstentions:
        votes = add_one_sided_abstentions(
            votes, abstentions, lambda pairs: score_reference(map_to_representatives(pairs))
        )
    pairs, pair_rows = factorize_pairs(map_to_representatives(votes.pairs))
    label_rows = find_pair_rows(pairs, map_to_representatives(labels.pairs))
    decisions = np.append(labels.is_match, np.nan)[label_rows]
    fit = fit_machine_trust(votes, pair_rows, score_reference(pairs), decisions)
    # A vote on two exact duplicates maps to a record and itself, which is no training pair.
    is_open = (label_rows < 0) & (fit.evidence != 0) & (pairs[:, 0] != pairs[:, 1])
    evidence = PairShifts(pairs, fit.evidence)
    return WeightedVotes(evidence, pairs[is_open], expit(fit.log_odds[is_open]), fit.labelers)


def compute_result_shifts(
    context: Context, log_odds: Vector, score_reference: Callable[[Pairs], Vector]
) -> PairShifts:
    """Return what the machines' votes add to the calibrated `log_odds` of the blocked pairs.

    A match between two linked records that each have a better match would, by transitivity, merge
    two entities. Language models accept such look-alikes, so only the reference model, which has
    seen people's labels alone, can support one.
    """
    candidate_set = context.candidate_set
    shifts = replace(context.evidence, log_odds=RESULT_EVIDENCE_SHARE * context.evidence.log_odds)
    if candidate_set.is_deduplication:
        return shifts
    log_odds = log_odds + shifts.get_log_odds(candidate_set.blocked_representatives)
    is_plausible = log_odds > MIN_PLAUSIBLE_LOG_ODDS
    pairs, pair_rows = factorize_pairs(candidate_set.blocked_representatives[is_plausible])
    match_log_odds = np.zeros(len(pairs))
    match_log_odds[pair_rows] = log_odds[is_plausible]
    competing = CompetingScores(
        *context.apply_labels(pairs, match_log_odds), candidate_set.table_of
    ).get_strongest(pairs)
    is_dominated = (competing > match_log_odds.clip(min=0)).all(axis=0)
    limits = score_reference(pairs[is_dominated]) - DOMINATED_LOG_ODDS
    return PairShifts(
        *sum_pair_weights(
            np.concatenate([shifts.pairs, pairs[is_dominated]]),
            np.append(shifts.log_odds, np.minimum(limits - match_log_odds[is_dominated], 0)),
            len(candidate_set.table_of),
        )
    )
