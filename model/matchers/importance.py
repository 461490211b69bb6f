"""The importance of each column to a matcher."""

import numpy as np

from battleship.linkage.arrays import Vector
from battleship.linkage.stored_names import TokenizerName
from battleship.model.features.attribution import AttributionSource, SourceKind
from battleship.model.features.record_pairs import RecordPairs
from battleship.model.matchers.base import Matcher

SAMPLE_PAIRS_PER_CLASS = 100
_WHOLE_RECORD_KINDS = (SourceKind.RECORD, SourceKind.SHARED_TOKEN, SourceKind.UNSHARED_TOKEN)


def compute_column_weights(
    matcher: Matcher, pairs: RecordPairs, probabilities: Vector
) -> dict[str, float]:
    """Return each column's share of the standard deviation of the contributions.

    The sample has both predicted matches and predicted non-matches.
    """
    class_rows = np.flatnonzero(probabilities >= 0.5), np.flatnonzero(probabilities < 0.5)
    rows = np.concatenate(
        [indices[:: len(indices) // SAMPLE_PAIRS_PER_CLASS + 1] for indices in class_rows]
    )
    if not len(rows):
        return {}
    sample = pairs.take(rows)
    attribution = matcher.explain(sample)
    record_contributions = attribution.contributions @ np.array(
        [source.kind in _WHOLE_RECORD_KINDS for source in attribution.sources]
    )
    deviations = {
        name: float(
            (
                attribution.get_contribution(AttributionSource(SourceKind.COLUMN, name))
                + share * record_contributions
            ).std()
        )
        for name, share in _compute_record_shares(sample.to_standalone()).items()
    }
    total = sum(deviations.values())
    return {name: deviation / total for name, deviation in deviations.items() if deviation}


def _compute_record_shares(sample: RecordPairs) -> dict[str, float]:
    """Return each column's share of the whole-record contributions.

    It is proportional to the standard deviation of the column's shared trigram weight, so a column
    that always agrees or never agrees gets 0.
    """
    corpus, pairs = sample.corpus, sample.pairs
    trigrams = corpus.tokens[TokenizerName.TRIGRAM]
    first, second = (trigrams.matrix[corpus.record_text_ids[side]] for side in pairs.T)
    shared = first.multiply(second)
    deviations = {}
    for field, cells in zip(corpus.fields, corpus.cells.T, strict=True):
        column_trigrams = trigrams.matrix[cells[pairs[:, 0]]] + trigrams.matrix[cells[pairs[:, 1]]]
        deviations[field.name] = float((shared.multiply(column_trigrams) @ trigrams.idf).std())
    total = sum(deviations.values()) or 1
    return {name: deviation / total for name, deviation in deviations.items()}
