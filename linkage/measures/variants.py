"""Variants: two spellings of one value that string similarity does not recognize."""

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.corpus import BLANK, Corpus
from battleship.linkage.fields import Field, FieldKind
from battleship.linkage.records import Pairs
from battleship.linkage.text.given_names import is_nickname_pair
from battleship.linkage.text.transliteration import encode_texts

TRANSPOSED_DATE_SIMILARITY = 0.95
NICKNAME_SIMILARITY = 0.8
TRANSLITERATION_SIMILARITY = 0.95

type Similarities = NDArray[np.float32]


def can_have_variants(field: Field) -> bool:
    has_names = field.traits.starts_with_given_name or field.traits.transliteration is not None
    return has_names or field.kind is FieldKind.DATE


def compute_variant_similarities(corpus: Corpus, field_index: int, pairs: Pairs) -> Similarities:
    """Return a similarity for each of the record `pairs`, which is 0 unless they are variants."""
    field, similarities = corpus.fields[field_index], np.zeros(len(pairs), np.float32)
    values = corpus.cells[:, field_index][pairs]
    if field.kind is FieldKind.DATE:
        similarities[_is_transposed_date(corpus, values)] = TRANSPOSED_DATE_SIMILARITY
    if field.traits.starts_with_given_name:
        rows = np.flatnonzero(is_nickname_pair(*corpus.given_name_ids[values.T]))
        # The rest of a full name must be equal.
        rests = [
            [text.partition(" ")[2] for text in side] for side in corpus.values[values[rows].T]
        ]
        similarities[rows[np.equal(*np.array(rests, object))]] = NICKNAME_SIMILARITY
    if model := field.traits.transliteration:
        is_target = corpus.is_target_script[field_index][pairs]
        rows = np.flatnonzero((is_target[:, 0] != is_target[:, 1]) & (values != BLANK).all(axis=1))
        source_first = np.where(is_target[rows, :1], values[rows, ::-1], values[rows])
        value_ids, local_pairs = np.unique(source_first, return_inverse=True)
        texts = encode_texts(corpus.values[value_ids].tolist())
        probabilities = model.compute_probabilities(texts, texts, local_pairs.reshape(-1, 2))
        similarities[rows] = TRANSLITERATION_SIMILARITY * probabilities
    return similarities


def _is_transposed_date(corpus: Corpus, values: Pairs) -> NDArray[np.bool_]:
    left, right = corpus.date_numbers[values.T]
    transposed = left // 10_000 * 10_000 + left % 100 * 100 + left // 100 % 100
    return np.asarray((transposed == right) & (left != right))
