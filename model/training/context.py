"""Context: corrects a pair's score by its margins over its records' other candidates.

This layer sees only log-odds, so it works with any matcher.
"""

from copy import copy
from typing import Self

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit

from battleship.linkage.arrays import Vector
from battleship.linkage.pairs import find_pair_rows
from battleship.linkage.parallel import SLICE_ROWS, map_slices
from battleship.linkage.records import Labels, Pairs
from battleship.model.features.record_pairs import RecordPairs
from battleship.model.matchers.base import (
    CERTAIN_LOG_ODDS,
    Examples,
    Matcher,
    stack_targets_and_weights,
)
from battleship.model.matchers.logistic import DesignMatrix, fit_logistic
from battleship.model.matchers.overrides import apply_vetoes
from battleship.model.training.candidate_set import CandidateSet
from battleship.model.training.evidence import NO_SHIFTS, PairShifts

# A floor on the competing score, so that the best of several poor candidates gets no margin.
MIN_COMPETING_LOG_ODDS = -3.0
MARGIN_SCALE = 1.5

# The prior means: the bias, the pair's log-odds, each record's margin over its best competing pair,
# and whether that margin is positive. A record tends to have one match in another table, but may
# have any number in its own.
LINK_PRIOR = np.array([-0.5, 0.7, 2.0, 2.0, 0.5, 0.5])
DEDUPLICATE_PRIOR = IDENTITY_WEIGHTS = np.array([0.0, 1.0, 0.0, 0.0, 0.0, 0.0])
# The matcher is fitted to the same labels and looks too accurate on them, so the weight of its
# log-odds has a narrow prior.
PRIOR_STD = np.array([0.7, 0.07, 0.5, 0.5, 0.5, 0.5])
# The minimum magnitude of a labeled pair's log-odds when it competes with other pairs.
LABELED_LOG_ODDS = 4.0
# LINK_PRIOR assumes that this share of the smaller table has a match. With a lower overlap, being a
# record's best candidate means less, so the bias drops. Labels fade that correction out.
TYPICAL_OVERLAP = 0.7
OVERLAP_WEIGHT = 3.0
OVERLAP_HALF_WEIGHT_LABELS = 20


class CompetingScores:
    """The two highest log-odds of each record against each table."""

    def __init__(self, pairs: Pairs, log_odds: NDArray[np.float64], table_of: NDArray[np.int64]):
        self._table_of = table_of
        self._best = np.full((len(table_of), int(table_of.max()) + 1), MIN_COMPETING_LOG_ODDS)
        self._ranks = self._best, self._best.copy(), np.full(self._best.shape, -1)
        _rank_partners(np.ascontiguousarray(pairs), log_odds, table_of, *self._ranks)

    def get_strongest(self, pairs: Pairs) -> NDArray[np.float64]:
        """Return a row for each side of `pairs`: the record's highest log-odds in another pair."""
        return np.asarray(
            _gather_competing_scores(np.ascontiguousarray(pairs), self._table_of, *self._ranks)
        )

    def estimate_overlap(self) -> float:
        """Return the highest share of a table's records that are expected to have a match."""
        probabilities = expit(np.maximum.reduce(list(self._best.T)))
        match_counts, sizes = (
            np.bincount(self._table_of, probabilities),
            np.bincount(self._table_of),
        )
        return float(((match_counts + 1) / (sizes + 2)).max())


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _rank_partners(
    pairs: Pairs,
    log_odds: NDArray[np.float64],
    table_of: NDArray[np.int64],
    best: NDArray[np.float64],
    runner_up: NDArray[np.float64],
    best_partner: NDArray[np.int64],
) -> None:
    """Fill the last three arrays. Pairs may repeat. A tie goes to the higher position."""
    for row, score in enumerate(log_odds):
        for side in range(2):
            partner = pairs[row, 1 - side]
            slot = pairs[row, side], table_of[partner]
            if partner == best_partner[slot]:
                best[slot] = max(best[slot], score)
            elif (score, partner) > (best[slot], best_partner[slot]):
                runner_up[slot], best[slot], best_partner[slot] = best[slot], score, partner
            else:
                runner_up[slot] = max(runner_up[slot], score)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _gather_competing_scores(
    pairs: Pairs,
    table_of: NDArray[np.int64],
    best: NDArray[np.float64],
    runner_up: NDArray[np.float64],
    best_partner: NDArray[np.int64],
) -> NDArray[np.float64]:
    scores = np.empty((2, len(pairs)))
    for row in range(len(pairs)):
        for side in range(2):
            partner = pairs[row, 1 - side]
            slot = pairs[row, side], table_of[partner] if best.shape[1] > 1 else 0
            scores[side, row] = runner_up[slot] if best_partner[slot] == partner else best[slot]
    return scores


class Context:
    """One matcher's scores on all blocked pairs, against which any pair is compared."""

    def __init__(
        self,
        candidate_set: CandidateSet,
        matcher: Matcher,
        labels: Labels,
        evidence: PairShifts = NO_SHIFTS,
    ) -> None:
        """`evidence` is added to a pair's log-odds where it competes with other pairs."""
        self.candidate_set, self.matcher, self.labels = candidate_set, matcher, labels
        self.evidence = evidence
        self._blocked_log_odds = self.score_without_context(candidate_set.blocked)
        self._competing_scores = CompetingScores(
            *self._collect_competing_pairs(), candidate_set.table_of
        )

    def with_matcher(self, matcher: Matcher) -> Self:
        """Return a copy that scores pairs other than `candidate_set.blocked` with `matcher`.

        The competing scores stay the same.
        """
        context = copy(self)
        context.matcher = matcher
        return context

    def score_without_context(self, pairs: RecordPairs) -> NDArray[np.float64]:
        """Return the matcher's log-odds with the vetoes applied."""
        log_odds = pairs.map_parts(self.matcher.score)
        return apply_vetoes(self.candidate_set.vetoes, pairs.pairs, log_odds)

    def fit(self, *examples: Examples) -> NDArray[np.float64]:
        """Return the context weights that `score` takes."""
        if self.candidate_set.options.rules.has_manual_rules:
            return IDENTITY_WEIGHTS
        features = np.vstack(
            [
                self._compute_margin_features(
                    self._get_representatives(group.pairs), self._get_pair_log_odds(group.pairs)
                ).T
                for group in examples
            ]
        )
        return fit_logistic(
            DesignMatrix(features, csr_array((len(features), 0))),
            *stack_targets_and_weights(examples),
            prior_mean=self.build_prior_mean(),
            prior_std=PRIOR_STD,
        )

    def score(self, pairs: RecordPairs, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the log-odds of a match, corrected by context."""
        pair_log_odds, representatives = (
            self._get_pair_log_odds(pairs),
            self._get_representatives(pairs),
        )
        log_odds = np.empty(len(pair_log_odds))
        limits = pairs.map_parts(self.matcher.compute_limits)

        def fill_rows(rows: slice) -> None:
            features = self._compute_margin_features(representatives[rows], pair_log_odds[rows])
            log_odds[rows] = apply_context_weights(features, weights, limits[rows])

        map_slices(fill_rows, len(pair_log_odds), min_slice_rows=SLICE_ROWS)
        return log_odds

    def _collect_competing_pairs(self) -> tuple[Pairs, NDArray[np.float64]]:
        """Return the labeled pairs and the blocked pairs above the floor, with their log-odds."""
        pairs, log_odds = self.candidate_set.blocked_representatives, self._blocked_log_odds
        if len(self.evidence.pairs):
            log_odds = log_odds + self.evidence.get_log_odds(pairs)
        strong_rows = np.flatnonzero(log_odds > MIN_COMPETING_LOG_ODDS)
        return self.apply_labels(pairs.take(strong_rows, axis=0), log_odds[strong_rows])

    def apply_labels(self, pairs: Pairs, log_odds: Vector) -> tuple[Pairs, NDArray[np.float64]]:
        """Add the labeled pairs to `pairs` of representatives, with their labels' log-odds."""
        labeled = self.candidate_set.duplicates.map_to_representatives(self.labels.pairs)
        pairs = np.concatenate([pairs, labeled])
        log_odds = np.concatenate([log_odds, np.zeros(len(labeled))])
        rows = find_pair_rows(pairs, labeled)
        sign = np.where(self.labels.is_match[rows[rows >= 0]], 1, -1)
        log_odds[rows >= 0] = sign * np.maximum(sign * log_odds[rows >= 0], LABELED_LOG_ODDS)
        return pairs, np.where(pairs[:, 0] == pairs[:, 1], -np.inf, log_odds)

    def build_prior_mean(self) -> NDArray[np.float64]:
        """Return the context weights before any example is fitted."""
        if self.candidate_set.is_deduplication:
            return DEDUPLICATE_PRIOR
        log_overlap_ratio = min(
            np.log(self._competing_scores.estimate_overlap() / TYPICAL_OVERLAP), 0
        )
        decay = 1 + len(self.labels.pairs) / OVERLAP_HALF_WEIGHT_LABELS
        return np.array(
            [LINK_PRIOR[0] + OVERLAP_WEIGHT * log_overlap_ratio / decay, *LINK_PRIOR[1:]]
        )

    def _get_pair_log_odds(self, pairs: RecordPairs) -> Vector:
        return (
            self._blocked_log_odds
            if pairs is self.candidate_set.blocked
            else self.score_without_context(pairs)
        )

    def _get_representatives(self, pairs: RecordPairs) -> Pairs:
        """Map `pairs` to representatives, so that a pair does not compete with its duplicates."""
        if pairs is self.candidate_set.blocked:
            return self.candidate_set.blocked_representatives
        return self.candidate_set.duplicates.map_to_representatives(pairs.pairs)

    def _compute_margin_features(
        self, representatives: Pairs, log_odds: Vector
    ) -> NDArray[np.float64]:
        return compute_margin_features(
            log_odds,
            self._competing_scores.get_strongest(representatives),
            self.candidate_set.is_deduplication,
        )


def compute_margin_features(
    log_odds: Vector, competing_log_odds: NDArray[np.float64], is_deduplication: bool
) -> NDArray[np.float64]:
    """Return five rows: `log_odds`, then a soft and a sharp margin for each side."""
    features = np.empty((5, len(log_odds)))
    features[0], soft, sharp = log_odds, features[1:3], features[3:]
    # Within one table, the order of the two records must not matter.
    margins = log_odds - (
        [np.minimum(*competing_log_odds), np.maximum(*competing_log_odds)]
        if is_deduplication
        else competing_log_odds
    )
    np.tanh(margins / MARGIN_SCALE, out=soft)
    np.tanh(2 * margins, out=sharp)
    sharp /= 2
    return features


def apply_context_weights(
    features: NDArray[np.float64], weights: Vector, limits: NDArray[np.float32]
) -> Vector:
    """Return the corrected log-odds, up to `limits`. Those beyond CERTAIN_LOG_ODDS are kept."""
    pair_log_odds, corrected = features[0], np.full(features.shape[1], weights[0])
    for weight, feature in zip(weights[1:], features, strict=True):
        corrected += weight * feature
    corrected = np.where(np.abs(pair_log_odds) >= CERTAIN_LOG_ODDS, pair_log_odds, corrected)
    return np.asarray(np.minimum(corrected, limits))
