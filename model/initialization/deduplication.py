"""Pseudo-labels for one table, from a latent-class mixture and a model of chance agreement.

The prior's scores rank pairs well, but their threshold depends on the table. The mixture groups
pairs by which fields agree, and a class is accepted or rejected as a whole by its mean score. Pairs
are rejected only if the table has a class of clear matches to compare them with.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from battleship.linkage.arrays import Vector
from battleship.linkage.pairs import deduplicate_pairs, make_ordered_pairs
from battleship.linkage.stored_names import DistinctionMeasure
from battleship.model.features.record_pairs import RecordPairs
from battleship.model.initialization.agreement import Level, compute_levels, get_field_groups
from battleship.model.initialization.fitting import fit_dense_weights
from battleship.model.initialization.mixture import estimate_level_probabilities, fit_mixture
from battleship.model.matchers.base import Examples
from battleship.model.matchers.fast_matcher import FastMatcher
from battleship.model.matchers.overrides import get_distinction
from battleship.model.training.candidate_set import CandidateSet
from battleship.model.training.self_training import SHARPENING

# Candidates are sampled separately between these log-odds, so that rare matches are represented.
STRATUM_BOUNDS = (3.0, 0.0, -3.0)
STRATUM_SIZE = 1200
RANDOM_PAIR_COUNT = 1000
# A smaller class is too noisy to serve as the reference for the others.
MIN_REFERENCE_CLASS_SIZE = 10
# The best class's mean log-odds: up to which no pair is rejected, and from which it is clear.
REFERENCE_LOG_ODDS_RANGE = (3.5, 5.0)
# Log-odds within this margin of the best class's are those of clear matches.
REFERENCE_MARGIN = 1.0
# Lower log-odds are clipped, so that a few outliers cannot decide a class's mean.
MIN_LOG_ODDS = -3.0
# Given clear matches, the log-odds that a pair needs if chance explains its agreement.
CHANCE_THRESHOLD = 5.5
# Likewise for a class's mean. It grows with the prevalence of the class's disagreement, relative to
# the matches: a rare one, such as a new address, may be noise, but a common one separates entities.
CLASS_THRESHOLD_RANGE = (-0.25, 1.5)
PREVALENCE_RANGE = (0.3, 0.8)
CLASS_SHARPENING = 4.0
# If chance explains this share of even the best pairs, frequent values are probably large entities.
# The chance model is ignored in full from the second share.
CHANCE_SHARE_RANGE = (0.25, 0.5)


def fit_deduplication_matcher(
    candidate_set: CandidateSet, matcher: FastMatcher, seed: int
) -> FastMatcher:
    """Return `matcher` fitted to the mixture's pseudo-labels."""
    blocked = candidate_set.blocked
    log_odds = matcher.score(blocked)
    rows, weights = _sample_strata(candidate_set, log_odds, seed)
    sample = blocked.take(rows)
    levels = compute_levels(sample)
    log_chance_counts = _compute_log_chance_counts(candidate_set, sample, levels, seed)
    memberships = fit_mixture(levels, weights, log_chance_counts)
    targets = _compute_targets(memberships, levels, weights, log_odds[rows])
    # In a small table, relatives are too few to form a class, and would join that of the matches.
    is_relative = get_distinction(sample.features, DistinctionMeasure.RELATIVE) == 1
    targets = np.minimum(targets, np.where(is_relative, expit(SHARPENING * log_odds[rows]), 1))
    return fit_dense_weights(matcher, Examples(sample, targets))


def _sample_strata(
    candidate_set: CandidateSet, log_odds: Vector, seed: int
) -> tuple[NDArray[np.intp], Vector]:
    """Return sampled rows of the blocked pairs, and the number of pairs that each represents."""
    stratum_of = np.digitize(log_odds, STRATUM_BOUNDS)
    sampled_rows, weights = [], []
    for stratum in range(len(STRATUM_BOUNDS) + 1):
        rows = np.flatnonzero((stratum_of == stratum) & candidate_set.is_between_representatives)
        pairs = candidate_set.blocked.pairs.take(rows, axis=0)
        sample = rows[candidate_set.sample_rows(pairs, STRATUM_SIZE, seed)]
        sampled_rows.append(sample)
        weights.append(np.full(len(sample), max(len(rows) / STRATUM_SIZE, 1.0)))
    return np.concatenate(sampled_rows), np.concatenate(weights)


def _compute_log_chance_counts(
    candidate_set: CandidateSet, sample: RecordPairs, levels: NDArray[np.intp], seed: int
) -> Vector:
    """Return the log of how many pairs would show each row of `levels` if fields were independent.

    Equality has the probability of the specific value, so a common surname is weak evidence.
    """
    cells, is_representative = sample.corpus.cells, candidate_set.duplicates.is_representative
    probabilities = estimate_level_probabilities(compute_levels(_sample_pairs(candidate_set, seed)))
    log_counts = np.full(len(levels), np.log(is_representative.sum() ** 2 / 2))
    for field, field_levels, level_probabilities in zip(
        get_field_groups(sample.features), levels.T, probabilities, strict=True
    ):
        counts = np.bincount(cells[is_representative, field])
        other_counts = (counts[cells[sample.pairs[:, 0], field]] - 1).clip(min=0.5)
        frequencies = other_counts / max(counts[1:].sum(), 2)
        chance_probabilities = np.where(
            field_levels == Level.EQUAL, frequencies, level_probabilities[field_levels]
        )
        log_counts += np.log(chance_probabilities) * (field_levels != Level.MISSING)
    return log_counts


def _sample_pairs(candidate_set: CandidateSet, seed: int) -> RecordPairs:
    """Return random pairs of records, regardless of blocking."""
    records = candidate_set.sample_records(RANDOM_PAIR_COUNT, seed)
    offsets = range(1, min(RANDOM_PAIR_COUNT // len(records) + 1, len(records)))
    pair_sets = (make_ordered_pairs(records, np.roll(records, offset)) for offset in offsets)
    return candidate_set.blocked.select_pairs(deduplicate_pairs(*pair_sets))


def _compute_targets(
    memberships: NDArray[np.float64], levels: NDArray[np.intp], weights: Vector, log_odds: Vector
) -> Vector:
    """Return each pair's match probability, from its classes and the prior's `log_odds`."""
    class_sizes = weights @ memberships
    class_log_odds = (
        (weights * log_odds.clip(min=MIN_LOG_ODDS)) @ memberships / class_sizes.clip(min=1e-9)
    )
    reference = class_log_odds[class_sizes >= MIN_REFERENCE_CLASS_SIZE].max(initial=0)
    confidence = np.interp(reference, REFERENCE_LOG_ODDS_RANGE, (0, 1))

    chance = 1 - memberships.sum(axis=1)
    best_weights = weights * (log_odds >= reference - REFERENCE_MARGIN)
    chance_share = best_weights @ chance / max(best_weights.sum(), 1)
    chance_confidence = confidence * np.interp(chance_share, CHANCE_SHARE_RANGE, (1, 0))

    match_count = class_sizes[class_log_odds >= reference - REFERENCE_MARGIN].sum()
    prevalence = _count_similar_disagreements(memberships, levels, weights) / max(match_count, 1)
    thresholds = confidence * np.interp(prevalence, PREVALENCE_RANGE, CLASS_THRESHOLD_RANGE)
    targets = memberships @ expit(CLASS_SHARPENING * (class_log_odds - thresholds))
    targets += chance * expit(SHARPENING * (log_odds - chance_confidence * CHANCE_THRESHOLD))
    shortfall = (expit(SHARPENING * log_odds) - targets).clip(min=0)
    return np.asarray(targets + (1 - confidence) * shortfall)


def _count_similar_disagreements(
    memberships: NDArray[np.float64], levels: NDArray[np.intp], weights: Vector
) -> Vector:
    """Return for each class how many pairs of all classes differ in a field that it differs in."""
    counts = (memberships.T * weights) @ (levels == Level.DIFFERENT)
    return np.asarray(counts @ counts.sum(axis=0) / counts.sum(axis=1).clip(min=1e-9))
