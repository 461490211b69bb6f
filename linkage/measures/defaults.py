"""The measures of the default matcher. Each ranges from 0 to 1, and is NaN for no evidence."""

from itertools import chain

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA

from battleship.linkage.corpus import Corpus
from battleship.linkage.measures.distances import compute_percentage_similarity
from battleship.linkage.measures.fuzzy_overlap import compute_fuzzy_overlap
from battleship.linkage.measures.overlap import compute_overlap
from battleship.linkage.measures.partial_match import compute_partial_matches
from battleship.linkage.measures.spelling import apply_scorer, jaro_winkler
from battleship.linkage.measures.word_alignment import compute_alignment_measures
from battleship.linkage.records import Pairs
from battleship.linkage.stored_names import (
    SHAREABLE_WORDS,
    CodeMeasure,
    OverlapMeasure,
    TokenizerName,
    ValueMeasure,
)

type Measures = dict[str, NDArray[np.float32]]


def compute_token_measures(corpus: Corpus, text_pairs: Pairs) -> Measures:
    """Return the overlap measures of each tokenizer, and the fuzzy word overlap."""
    compare_words = (
        compute_alignment_measures if corpus.version.aligns_words else compute_fuzzy_overlap
    )
    return {
        measure.format_name(tokenizer): column
        for tokenizer in TokenizerName
        for measure, column in zip(
            OverlapMeasure, compute_overlap(corpus.tokens[tokenizer], text_pairs).T, strict=True
        )
    } | compare_words(corpus.tokens[TokenizerName.WORD], text_pairs)


def compute_shareable_measures(corpus: Corpus, text_pairs: Pairs) -> Measures:
    """Return the overlap of the words that a matching record is likely to have."""
    columns = compute_overlap(corpus.tokens[SHAREABLE_WORDS], text_pairs).T
    names = (measure.format_name(SHAREABLE_WORDS) for measure in OverlapMeasure)
    return dict(zip(names, columns, strict=True))


def compute_edit_measures(corpus: Corpus, value_pairs: Pairs) -> Measures:
    """Return the equality and the edit similarities of the values' prefixes."""
    return {
        ValueMeasure.EQUAL: (value_pairs[:, 0] == value_pairs[:, 1]).astype(np.float32),
        ValueMeasure.EDIT: apply_scorer(
            OSA.normalized_similarity, *corpus.value_prefixes[value_pairs.T]
        ),
        ValueMeasure.JARO_WINKLER: jaro_winkler(corpus.value_prefixes, value_pairs),
    }


def compute_number_measures(corpus: Corpus, value_pairs: Pairs) -> Measures:
    """Return the ratio of the two numbers, and a steeper function of it."""
    ratio = compute_percentage_similarity(corpus.numbers, value_pairs, tolerance=100)
    return {ValueMeasure.RATIO: ratio, ValueMeasure.NEARNESS: np.exp(5 * (ratio - 1))}


def compute_code_measures(corpus: Corpus, record_pairs: Pairs) -> Measures:
    """Return how well each record's codes occur in the other record, ignoring punctuation."""
    scores = _score_codes(corpus, record_pairs.T.ravel(), record_pairs.T[::-1].ravel())
    scores = scores.reshape(len(scores), 2, len(record_pairs))
    best, worst = np.fmax.reduce(scores), np.fmin.reduce(scores)
    measures = {
        CodeMeasure.BEST: np.fmax(*best),
        CodeMeasure.BEST_OF_BOTH: np.minimum(*best),
        CodeMeasure.RAREST: np.fmax(*scores[0]),
        CodeMeasure.ALL: np.fmax(*worst),
    }
    exact = {measure.exact_name: np.floor(value) for measure, value in measures.items()}
    return dict(chain(measures.items(), exact.items()))


def _score_codes(
    corpus: Corpus, sources: NDArray[np.int64], targets: NDArray[np.int64]
) -> NDArray[np.float32]:
    """Return a row per code of `sources`, rarest first: its best partial match in `targets`."""
    source_codes, target_codes = (
        corpus.code_token_ids.take(side, axis=0).T.copy() for side in (sources, targets)
    )
    is_shared = (source_codes[:, None] == target_codes).any(axis=1)
    scores = np.where(source_codes < 0, np.float32("nan"), np.float32(1))
    slot, pair = np.nonzero((source_codes >= 0) & ~is_shared)
    scores[slot, pair] = compute_partial_matches(
        corpus.tokens[TokenizerName.WORD].vocabulary_bytes,
        source_codes[slot, pair],
        corpus.compact_texts,
        targets[pair],
    )
    return scores
