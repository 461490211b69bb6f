"""Adjust the string similarities of a pair for what the values mean.

Variants of one value count as similar, and coordinates are compared by distance. Differences that
identify another entity, such as Flat A against Flat B, become measures of the whole record.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.corpus import Corpus
from battleship.linkage.measures.variants import can_have_variants, compute_variant_similarities
from battleship.linkage.records import Pairs
from battleship.linkage.stored_names import (
    AlignmentMeasure,
    DistinctionMeasure,
    FuzzyMeasure,
    OverlapMeasure,
    TokenizerName,
    ValueMeasure,
)
from battleship.model.features.groups import FeatureGroup

# Lower variant similarities are ignored, so that few pairs need values of their own.
MIN_VARIANT_SIMILARITY = 0.05
# Coordinates are equal if they differ by this many powers of ten less than their field's spread.
COORDINATE_DECADES = 3.5
# The evidence in the other fields, in idf, from which a difference no longer decides. A person's
# name and birth date outweigh a mistyped house number, but a postcode does not.
DESIGNATOR_MAX_EVIDENCE, SUBSTITUTION_MAX_EVIDENCE = 2.6, 2.0
# Less evidence suffices against a first word: unlike `Flat 3`, a house number has no label.
FIRST_WORD_DISCOUNT = 0.6
# Given names with a higher edit similarity differ by typos.
MAX_CONFLICT_SIMILARITY = 0.6
# Dates with a lower edit similarity differ by more than a typo.
MIN_DATE_TYPO_SIMILARITY = 0.75
# Equal names with dates this far apart may be a parent and a child, or a wrong date.
GENERATION_YEARS, NAMESAKE_STRENGTH = 15, 0.125

_SIMILARITIES = {
    ValueMeasure.EDIT,
    ValueMeasure.JARO_WINKLER,
    FuzzyMeasure.MIN_COVERAGE,
    FuzzyMeasure.MAX_COVERAGE,
    AlignmentMeasure.MIN_LEADING_COVERAGE,
    AlignmentMeasure.MAX_LEADING_COVERAGE,
    *(
        measure.format_name(tokenizer)
        for tokenizer in (TokenizerName.RUN, TokenizerName.TRIGRAM)
        for measure in (OverlapMeasure.COSINE, OverlapMeasure.MAX_COVERAGE)
    ),
}
_CONFLICTS = {FuzzyMeasure.LOW_EVIDENCE_CONFLICT, AlignmentMeasure.FIRST_WORD_CONFLICT}

type Column = NDArray[np.float32]


def adjust_groups(
    corpus: Corpus, pairs: Pairs, record: FeatureGroup, field_groups: Sequence[FeatureGroup]
) -> list[FeatureGroup]:
    """Return the adjusted `field_groups`. `record` has a row per pair, and is changed in place."""
    adjusted = []
    for group in field_groups:
        assert group.field is not None
        field = corpus.fields[group.field]
        if can_have_variants(field):
            adjusted.append(_credit_variants(corpus, pairs, record, group, group.field))
        elif spread := field.traits.coordinate_spread:
            degrees = corpus.numbers[corpus.cells[:, group.field][pairs]]
            adjusted.append(_compare_coordinates(group, degrees, spread))
        else:
            adjusted.append(group)
    _fill_distinctions(corpus, record, adjusted)
    if has_given_names(corpus):
        _fill_relatives(corpus, pairs, record, adjusted)
    return adjusted


def _credit_variants(
    corpus: Corpus, pairs: Pairs, record: FeatureGroup, group: FeatureGroup, field_index: int
) -> FeatureGroup:
    """Raise the similarities of variants, in `record` by the field's share of the text."""
    similarities = compute_variant_similarities(corpus, field_index, pairs)
    rows = np.flatnonzero(similarities >= MIN_VARIANT_SIMILARITY)
    similarities, old_count = similarities[rows], len(group.values)
    values = np.zeros((old_count + len(rows), len(group.names) + 1), group.values.dtype)
    values[:old_count, :-1], values[old_count:, :-1] = group.values, group.values[group.rows[rows]]
    names, variants = [*group.names, ValueMeasure.VARIANT], slice(old_count, None)
    credited = replace(group, names=names, values=values, rows=group.rows.copy())
    credited.rows[rows] = np.arange(old_count, len(values))
    credited.set_column(ValueMeasure.VARIANT, variants, similarities)
    if not len(rows):
        return credited
    text_ids = corpus.cells[pairs[rows], field_index], corpus.record_text_ids[pairs[rows]]
    field_lengths, record_lengths = (corpus.text_lengths[ids].sum(axis=1) for ids in text_ids)
    shares = field_lengths / record_lengths
    conflicts = credited.get_column(FuzzyMeasure.CONFLICT, variants)
    is_main_conflict = conflicts >= record.get_column(FuzzyMeasure.CONFLICT, rows)
    for name in _SIMILARITIES.intersection(names):
        column = credited.get_column(name, variants)
        gains = (similarities - 0.5 - column).clip(min=0)
        credited.set_column(name, variants, column + gains)
        if name in record.names:
            raised = record.get_column(name, rows) + shares * gains
            record.set_column(name, rows, raised.clip(max=0.5))
    for name in _CONFLICTS.intersection(names):
        credited.set_column(
            name, variants, credited.get_column(name, variants) * (1 - similarities)
        )
        lowered = record.get_column(name, rows) * (1 - similarities * is_main_conflict)
        record.set_column(name, rows, lowered)
    return credited


def _compare_coordinates(
    group: FeatureGroup, degrees: NDArray[np.float64], spread: float
) -> FeatureGroup:
    """Replace the similarities of the digits by one that falls with the log of the distance."""
    distances = np.abs(degrees[:, 0] - degrees[:, 1]) / spread + 10**-COORDINATE_DECADES
    closeness = (-np.log10(distances) / COORDINATE_DECADES).clip(0, 1) - 0.5
    for name in (ValueMeasure.EDIT, ValueMeasure.NEARNESS):
        group.set_column(name, group.rows, closeness)
    # Geocoders return 0 for an address that they cannot find.
    group.values[group.rows[np.isnan(closeness) | (degrees == 0).any(axis=1)]] = 0
    return replace(group, is_coordinate=True)


def _fill_distinctions(
    corpus: Corpus, record: FeatureGroup, field_groups: Sequence[FeatureGroup]
) -> None:
    """Write each DistinctionMeasure of `record`: the strongest difference in any field."""
    groups = [group for group in field_groups if FuzzyMeasure.EVIDENCE in group.names]
    get_evidence = cache(lambda index: _compute_evidence(groups[index]))
    decisive, substitution, given_name, omission = np.zeros((4, len(record.values)), np.float32)
    for index, group in enumerate(groups):
        if group.field is not None and corpus.fields[group.field].traits.starts_with_given_name:
            # Without a conflict in the whole record, the names are only in other columns.
            has_conflict = record.get_column(FuzzyMeasure.CONFLICT) > -0.5
            given_name[_has_other_given_name(group)[group.rows] & has_conflict] = 1
        if (omissions := group.get_column(AlignmentMeasure.SERIES_OMISSION)).any():
            np.maximum(omission, omissions[group.rows], out=omission)
        designators, series, words = (
            group.get_column(name)
            for name in (
                AlignmentMeasure.DESIGNATOR_CONFLICT,
                AlignmentMeasure.SERIES_CONFLICT,
                AlignmentMeasure.WORD_SUBSTITUTION,
            )
        )
        rows = np.flatnonzero((np.maximum(designators, words) > 0)[group.rows])
        if not len(rows):
            continue
        value_rows, others = group.rows[rows], np.zeros(len(rows), np.float32)
        for other in set(range(len(groups))) - {index}:
            others += get_evidence(other)[groups[other].rows[rows]]
        is_first_word = group.get_column(AlignmentMeasure.FIRST_WORD_CONFLICT, value_rows)
        max_evidence = DESIGNATOR_MAX_EVIDENCE - FIRST_WORD_DISCOUNT * is_first_word
        conflicts = designators[value_rows] * (max_evidence - others).clip(0, 1)
        decisive[rows] = np.max([decisive[rows], conflicts, series[value_rows]], axis=0)
        conflicts = words[value_rows] * (SUBSTITUTION_MAX_EVIDENCE - others).clip(0, 1)
        substitution[rows] = np.maximum(substitution[rows], conflicts)
    record.set_column(DistinctionMeasure.DESIGNATOR, slice(None), decisive)
    record.set_column(DistinctionMeasure.WORD, slice(None), substitution)
    record.set_column(DistinctionMeasure.GIVEN_NAME, slice(None), given_name)
    record.set_column(DistinctionMeasure.OMISSION, slice(None), omission)


def _fill_relatives(
    corpus: Corpus, pairs: Pairs, record: FeatureGroup, field_groups: Sequence[FeatureGroup]
) -> None:
    """Write RELATIVE of `record`: a date differs together with the given name, or by decades."""
    given_name = record.get_column(DistinctionMeasure.GIVEN_NAME)
    for group in (group for group in field_groups if group.is_date):
        is_different = group.get_column(ValueMeasure.EDIT) < MIN_DATE_TYPO_SIMILARITY - 0.5
        is_different &= group.get_column(ValueMeasure.PRESENT) > 0
        rows = np.flatnonzero(is_different[group.rows])
        years = corpus.date_numbers[corpus.cells[pairs[rows].T, group.field]] // 10_000
        is_generation = (np.abs(years[0] - years[1]) >= GENERATION_YEARS) & (years > 0).all(axis=0)
        strengths = np.maximum(given_name[rows], NAMESAKE_STRENGTH * is_generation)
        strengths = np.maximum(record.get_column(DistinctionMeasure.RELATIVE, rows), strengths)
        record.set_column(DistinctionMeasure.RELATIVE, rows, strengths)


def has_given_names(corpus: Corpus) -> bool:
    return any(field.traits.starts_with_given_name for field in corpus.fields)


def _compute_evidence(group: FeatureGroup) -> Column:
    """Return the idf of the words that each two values share.

    A code counts once however it is spaced, and so does an address. A name counts twice at most.
    """
    idf = -2 * np.log((0.5 - group.get_column(FuzzyMeasure.EVIDENCE)).clip(min=1e-3), dtype=float)
    has_digits = (
        group.get_column(OverlapMeasure.DIGITS_CONFLICT.format_name(TokenizerName.WORD)) != 0
    )
    idf = np.minimum(idf, np.where(has_digits, np.float32(1), np.float32(2)))
    return np.asarray(idf * (2 * group.get_column(ValueMeasure.PRESENT)), np.float32)


def _has_other_given_name(group: FeatureGroup) -> NDArray[np.bool_]:
    has_shared_word = group.get_column(FuzzyMeasure.MAX_COVERAGE) > -0.5
    is_dissimilar = group.get_column(ValueMeasure.EDIT) < MAX_CONFLICT_SIMILARITY - 0.5
    has_other_first_word = group.get_column(AlignmentMeasure.FIRST_WORD_CONFLICT) > 0.5
    return np.asarray(has_other_first_word & (is_dissimilar | has_shared_word))
