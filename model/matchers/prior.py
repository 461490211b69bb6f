"""The fast matcher's Gaussian prior: fixed means and standard deviations, in log-odds.

The tables list every dense feature of `linkage.stored_names`, including those with a mean of 0.
"""

from collections.abc import Mapping

import numpy as np

from battleship.linkage.arrays import Vector
from battleship.linkage.stored_names import (
    SHAREABLE_WORDS,
    AlignmentMeasure,
    CodeMeasure,
    DistinctionMeasure,
    FuzzyMeasure,
    OverlapMeasure,
    TokenizerName,
    ValueMeasure,
)
from battleship.model.features.dense import Features
from battleship.model.features.groups import FeatureGroup

_TOKEN_FEATURES = [
    *(measure.format_name(tokenizer) for tokenizer in TokenizerName for measure in OverlapMeasure),
    *FuzzyMeasure,
    *AlignmentMeasure,
]
_CODE_FEATURES = [*CodeMeasure, *(measure.exact_name for measure in CodeMeasure)]

BIAS = -0.7
RECORD_WEIGHTS: dict[str, float] = {
    **dict.fromkeys([*_TOKEN_FEATURES, *_CODE_FEATURES], 0.0),
    **{measure.format_name(SHAREABLE_WORDS): 0.0 for measure in OverlapMeasure},
    OverlapMeasure.COSINE.format_name(TokenizerName.TRIGRAM): 3.0,
    OverlapMeasure.MAX_COVERAGE.format_name(TokenizerName.TRIGRAM): 2.0,
    FuzzyMeasure.MAX_COVERAGE: 2.0,
    AlignmentMeasure.MAX_LEADING_COVERAGE: 2.0,
    # Two short records that each have a word that the other lacks, such as Ann Lee and Bob Lee.
    FuzzyMeasure.LOW_EVIDENCE_CONFLICT: -9.0,
    OverlapMeasure.COSINE.format_name(TokenizerName.RUN): 2.0,
    OverlapMeasure.DIGITS_CONFLICT.format_name(TokenizerName.RUN): -0.5,
    CodeMeasure.BEST.exact_name: 1.0,
    CodeMeasure.RAREST.exact_name: 1.5,
    DistinctionMeasure.DESIGNATOR: -15.0,
    DistinctionMeasure.WORD: -8.0,
    DistinctionMeasure.GIVEN_NAME: -1.0,
    DistinctionMeasure.RELATIVE: -8.0,
    DistinctionMeasure.OMISSION: -1.0,
}
# Divided by the number of fields.
FIELD_WEIGHTS: dict[str, float] = {
    **dict.fromkeys([*_TOKEN_FEATURES, *ValueMeasure], 0.0),
    ValueMeasure.EDIT: 5.0,
    OverlapMeasure.MAX_COVERAGE.format_name(TokenizerName.TRIGRAM): 2.0,
    ValueMeasure.NEARNESS: 1.0,
}
# Added for a date field. Unrelated dates share half of their characters, and a date is often the
# only difference between relatives.
DATE_WEIGHTS: dict[str, float] = {
    **dict.fromkeys(FIELD_WEIGHTS, 0.0),
    ValueMeasure.EDIT: 8.0,
    ValueMeasure.PRESENT: -4.0,
}
# Added for a latitude or longitude, which is often the only difference between namesakes.
COORDINATE_WEIGHTS: dict[str, float] = {
    **dict.fromkeys(FIELD_WEIGHTS, 0.0),
    ValueMeasure.NEARNESS: 6.0,
    ValueMeasure.PRESENT: -2.5,
}
# For each comparison that the user adds.
COMPARISON_WEIGHT = 2.0

BIAS_STD = 2.5
RECORD_STD = 2.0
FIELD_STD = 1.3
# Only for linked tables do pseudo-labels come from context, which makes them worth more for words.
LINK_WORD_STD, DEDUPLICATION_WORD_STD = 0.5, 0.4
# RECORD_STD and FIELD_STD apply at this label count, and scale with its square root within the
# range. Few labels then move the threshold, and cannot overfit hundreds of weights.
FULL_STD_LABEL_COUNT = 500
STD_SCALE_RANGE = (0.4, 2.0)


def build_prior(
    features: Features, label_count: int = FULL_STD_LABEL_COUNT
) -> tuple[Vector, Vector]:
    """Return the means and standard deviations: first the bias, then each dense feature."""
    record_group, *field_groups = (group for group in features.groups if not group.is_added)
    rows = [(BIAS, BIAS_STD)]
    rows += [(_get_weight(RECORD_WEIGHTS, name), RECORD_STD) for name in record_group.names]
    rows += [
        (_get_field_weight(group, name, len(field_groups)), FIELD_STD)
        for group in field_groups
        for name in group.names
    ]
    rows += [(COMPARISON_WEIGHT, RECORD_STD) for group in features.groups if group.is_added]
    means, stds = np.array(rows).T
    is_scaled = [
        not group.is_added and name not in DistinctionMeasure
        for group in features.groups
        for name in group.names
    ]
    stds[1:][is_scaled] *= np.clip(np.sqrt(label_count / FULL_STD_LABEL_COUNT), *STD_SCALE_RANGE)
    return means, stds


def _get_field_weight(group: FeatureGroup, name: str, field_count: int) -> float:
    date_weight = _get_weight(DATE_WEIGHTS, name) if group.is_date else 0
    coordinate_weight = _get_weight(COORDINATE_WEIGHTS, name) if group.is_coordinate else 0
    return _get_weight(FIELD_WEIGHTS, name) / field_count + date_weight + coordinate_weight


def _get_weight(weights: Mapping[str, float], name: str) -> float:
    if name not in weights:
        raise KeyError(f"The feature {name!r} has no prior weight in {__name__}.")
    return weights[name]
