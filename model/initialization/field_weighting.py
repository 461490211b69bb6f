"""Moves the prior's whole-record weights to individual fields if some fields mislead.

A description or a list of co-authors decides the similarity of whole records by its length alone,
although it often differs between duplicates. So does the date of an event, such as a signup.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import Vector
from battleship.linkage.pairs import find_components, make_ordered_pairs
from battleship.linkage.stored_names import DistinctionMeasure, FuzzyMeasure
from battleship.model.features.dense import Features
from battleship.model.initialization.agreement import (
    Level,
    compute_levels,
    compute_similarities,
    get_field_groups,
    has_word_measures,
)
from battleship.model.matchers import prior
from battleship.model.matchers.fast_matcher import FastMatcher
from battleship.model.training.candidate_set import CandidateSet

# Mean lengths in characters. A field's share grows up to the first and falls beyond the second.
IDENTIFYING_LENGTH = 20
LONG_TEXT_LENGTH = 100
# The share of the text that remains after discounting: at which all weight moves, and none.
REMAINING_TEXT_RANGE = (0.4, 0.7)
# A field's mean similarity within entities: at which it is least reliable, and fully reliable.
SIMILARITY_RANGE = (0.3, 0.7)
MIN_RELIABILITY = 0.05
SAMPLE_SIZE = 400
# Dates whose interdecile range spans this many years may be birth dates, and keep their weight.
MIN_BIRTH_YEAR_SPAN = 25
# An event's date is equal in less than this share of at least this many otherwise similar pairs.
MIN_EQUAL_SHARE, MIN_PAIR_COUNT = 0.05, 8
# Similar pairs must be too specific and too many to be namesakes. An idf of 1 identifies a record.
MIN_SHARED_IDF, MIN_PAIRS_PER_RECORD = 1.8, 0.01


def discount_long_fields(candidate_set: CandidateSet, seed: int) -> FastMatcher:
    """Return `candidate_set.prior_matcher`, reweighted if long fields hold most of the text."""
    features, default = candidate_set.blocked.features, candidate_set.prior_matcher
    shares, remaining_share = _compute_text_shares(candidate_set, seed)
    moved_share = np.interp(remaining_share, REMAINING_TEXT_RANGE, (1, 0))
    if not shares.any() or not moved_share:
        return default

    def build_matcher(field_shares: Vector) -> FastMatcher:
        moved = _build_field_weights(features, field_shares / field_shares.sum())
        return replace(default, weights=default.weights + moved_share * (moved - default.weights))

    reliability = _estimate_reliability(candidate_set, build_matcher(shares), seed)
    return build_matcher(shares * reliability**2)


def discount_event_dates(
    candidate_set: CandidateSet, matcher: FastMatcher, seed: int
) -> FastMatcher:
    """Return `matcher` without the dates that differ between all records that agree otherwise."""
    blocked, corpus = candidate_set.blocked, candidate_set.corpus
    groups = get_field_groups(blocked.features)
    cells = corpus.cells[candidate_set.sample_records(SAMPLE_SIZE, seed)]
    dates = [
        field
        for field, group in groups.items()
        if group.is_date and _has_short_span(corpus.date_numbers[cells[:, field]] // 10_000)
    ]
    if not dates or not (shares := _compute_text_shares(candidate_set, seed)[0]).any():
        return matcher
    text_weights = _build_field_weights(blocked.features, shares / shares.sum())
    is_similar = replace(matcher, weights=text_weights).score(blocked) > 0
    record = blocked.features.groups[0]
    min_evidence = 0.5 - np.exp(-MIN_SHARED_IDF / 2)
    is_similar &= record.get_column(FuzzyMeasure.EVIDENCE)[record.rows] >= min_evidence
    pairs = blocked.pairs[is_similar & candidate_set.is_between_representatives]
    if len(pairs) < MIN_PAIRS_PER_RECORD * len(corpus):
        return matcher
    sample = blocked.select_pairs(pairs[candidate_set.sample_rows(pairs, SAMPLE_SIZE, seed)])
    levels = dict(zip(groups, compute_levels(sample).T, strict=True))
    event_dates = [field for field in dates if _never_agrees(levels[field])]
    if not event_dates:
        return matcher
    kept_fields = set(np.flatnonzero(shares == 0).tolist()) - set(event_dates)
    is_kept = [group.field in kept_fields for group in blocked.features.groups for _ in group.names]
    return replace(matcher, weights=np.where(is_kept, matcher.weights, text_weights))


def _has_short_span(years: NDArray[np.int32]) -> bool:
    years = years[years > 0]
    return bool(len(years) and np.subtract(*np.quantile(years, [0.9, 0.1])) < MIN_BIRTH_YEAR_SPAN)


def _never_agrees(levels: NDArray[np.intp]) -> bool:
    levels = levels[levels != Level.MISSING]
    return bool(len(levels) >= MIN_PAIR_COUNT and (levels == Level.EQUAL).mean() < MIN_EQUAL_SHARE)


def _compute_text_shares(candidate_set: CandidateSet, seed: int) -> tuple[Vector, float]:
    """Return each text field's unnormalized share, and the share of all text that is not long."""
    corpus = candidate_set.corpus
    is_text = np.zeros(len(corpus.fields), np.bool_)
    for field, group in get_field_groups(candidate_set.blocked.features).items():
        is_text[field] = has_word_measures(group)
    cells = corpus.cells[candidate_set.sample_records(SAMPLE_SIZE, seed)]
    lengths = np.vectorize(len)(corpus.values[cells]).mean(axis=0)
    discounts = (LONG_TEXT_LENGTH / lengths.clip(min=LONG_TEXT_LENGTH)) ** 2
    shares = is_text * discounts * lengths.clip(max=IDENTIFYING_LENGTH) ** 2
    return shares, lengths @ discounts / max(lengths.sum(), 1e-9)


def _build_field_weights(features: Features, field_shares: Vector) -> Vector:
    """Return weights that score each field like a whole record, in proportion to its share."""
    weights: list[float] = []
    for group in features.groups:
        for name in group.names:
            if group.is_added:
                weights.append(prior.COMPARISON_WEIGHT)
            elif group.field is None:
                weights.append(prior.RECORD_WEIGHTS[name] if name in DistinctionMeasure else 0)
            else:
                weight = prior.RECORD_WEIGHTS.get(name, 0) + prior.FIELD_WEIGHTS[name]
                weights.append(field_shares[group.field] * weight)
    return np.array(weights)


def _estimate_reliability(candidate_set: CandidateSet, matcher: FastMatcher, seed: int) -> Vector:
    """Return how well each field agrees within the connected components of the predicted matches.

    Random members of a component are compared, since the predicted matches themselves were
    selected for agreeing.
    """
    blocked, table_of = candidate_set.blocked, candidate_set.table_of
    component_of = find_components(blocked.pairs[matcher.score(blocked) > 0], len(table_of))
    records = np.lexsort((candidate_set.corpus.fingerprints, component_of))
    pairs = make_ordered_pairs(records[:-1], records[1:])
    pairs = pairs[np.equal(*component_of[pairs.T])]
    if not candidate_set.is_deduplication:
        pairs = pairs[np.not_equal(*table_of[pairs.T])]
    sample = blocked.select_pairs(pairs[candidate_set.sample_rows(pairs, SAMPLE_SIZE, seed)])
    means = np.zeros(len(candidate_set.corpus.fields))
    for field, group in get_field_groups(sample.features).items():
        similarities = compute_similarities(sample, group)
        means[field] = (np.nansum(similarities) + 1) / (np.isfinite(similarities).sum() + 2)
    return np.interp(means, SIMILARITY_RANGE, (MIN_RELIABILITY, 1))
