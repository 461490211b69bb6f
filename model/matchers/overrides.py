"""Rules that override a matcher's log-odds: identical or blank records, twins and vetoes."""

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import Vector
from battleship.linkage.records import Pairs
from battleship.linkage.rules.vetoes import Vetoes
from battleship.linkage.stored_names import DistinctionMeasure
from battleship.model.features.attribution import Attribution, AttributionSource, SourceKind
from battleship.model.features.dense import Features
from battleship.model.matchers.base import CERTAIN_LOG_ODDS


def apply_certainties(features: Features, log_odds: Vector) -> Vector:
    """Make identical records match and blank records not match. Modifies `log_odds` in place."""
    log_odds[features.is_identical] = log_odds[features.is_identical].clip(min=CERTAIN_LOG_ODDS)
    log_odds[features.has_blank_record] = -CERTAIN_LOG_ODDS
    return log_odds


def explain_certainties(features: Features, attribution: Attribution) -> Attribution:
    final_log_odds = apply_certainties(features, attribution.log_odds)
    attribution = attribution.add_adjustment(
        AttributionSource(SourceKind.RULE, "identical records"),
        final_log_odds,
        features.is_identical,
    )
    return attribution.add_adjustment(
        AttributionSource(SourceKind.RULE, "a blank record"),
        final_log_odds,
        features.has_blank_record,
    )


def limit_scores(log_odds: Vector, limits: NDArray[np.float32]) -> Vector:
    """Compress positive `log_odds` to below their `limits`, in place. Order and sign are kept."""
    rows = np.flatnonzero(np.isfinite(limits) & (log_odds > 0))
    log_odds[rows] = limits[rows] * np.tanh(log_odds[rows] / limits[rows])
    return log_odds


def explain_limits(
    features: Features, attribution: Attribution, limits: NDArray[np.float32]
) -> Attribution:
    log_odds = limit_scores(attribution.log_odds, limits)
    is_limited = log_odds != attribution.log_odds
    if not is_limited.any():
        return attribution
    has_omission = has_series_omission(features)
    for name, applies in (
        ("possibly relatives", ~has_omission),
        ("possibly another member of a series", has_omission),
    ):
        source = AttributionSource(SourceKind.RULE, name)
        attribution = attribution.add_adjustment(source, log_odds, is_limited & applies)
    return attribution


def has_series_omission(features: Features) -> NDArray[np.bool_]:
    """Return whether one record of each pair has a designator, as in `Fund II`, and one has not."""
    return get_distinction(features, DistinctionMeasure.OMISSION) > 0


def may_be_relatives(features: Features) -> NDArray[np.bool_]:
    """Return whether each pair has different given names, or dates a generation apart."""
    measures = DistinctionMeasure.GIVEN_NAME, DistinctionMeasure.RELATIVE
    return np.logical_or(*(get_distinction(features, measure) > 0 for measure in measures))


def get_distinction(features: Features, measure: DistinctionMeasure) -> NDArray[np.float32]:
    """Return `measure` for each pair."""
    record_group = features.groups[0]
    return record_group.get_column(measure)[record_group.rows]


def compute_distinction(features: Features) -> NDArray[np.float32]:
    """Return for each pair how certainly a small difference identifies another entity: 0 to 1."""
    measures = DistinctionMeasure.DESIGNATOR, DistinctionMeasure.WORD
    return np.maximum(*(get_distinction(features, measure) for measure in measures))


def apply_vetoes(vetoes: Vetoes, pairs: Pairs, log_odds: Vector) -> Vector:
    if vetoes.corpus is None:
        return log_odds
    return np.where(vetoes.is_vetoed(pairs), -2 * CERTAIN_LOG_ODDS, log_odds)


def explain_vetoes(vetoes: Vetoes, pairs: Pairs, attribution: Attribution) -> Attribution:
    """Attribute the change of a vetoed pair to the first veto that applies to it."""
    final_log_odds, is_unattributed = (
        apply_vetoes(vetoes, pairs, attribution.log_odds),
        np.ones(len(pairs), np.bool_),
    )
    for column, is_vetoed in vetoes.evaluate_by_column(pairs):
        attribution = attribution.add_adjustment(
            AttributionSource(SourceKind.VETO, column), final_log_odds, is_vetoed & is_unattributed
        )
        is_unattributed &= ~is_vetoed
    return attribution
