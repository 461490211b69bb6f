"""Fuzzy overlap of word sets, which tolerates typos, initials and abbreviations.

`compute_fuzzy_overlap` scores models of format 1. Later formats use word_alignment.py.
"""

import numba
import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import view_as_unsigned
from battleship.linkage.records import Pairs
from battleship.linkage.stored_names import FuzzyMeasure
from battleship.linkage.text.token_sets import TokenSets

ABBREVIATION_SIMILARITY = 0.8
# Comparing all unshared words is quadratic. Only long texts exceed this limit.
MAX_UNSHARED_WORDS = 48


def compute_fuzzy_overlap(words: TokenSets, pairs: Pairs) -> dict[str, NDArray[np.float32]]:
    """Return the measures by name: from 0 to 1, or NaN where a side has no words."""
    sums = np.full((len(pairs), 2, 3), np.nan, dtype=np.float32)
    starts, tokens = words.matrix.indptr, view_as_unsigned(words.matrix.indices)
    _sum_word_weights(
        starts, tokens, words.idf, *words.prefix_code_points, np.ascontiguousarray(pairs), sums
    )
    return summarize_coverage(*sums.T)


def summarize_coverage(
    covered: NDArray[np.float32],
    uncovered: NDArray[np.float32],
    max_uncovered_idf: NDArray[np.float32],
) -> dict[str, NDArray[np.float32]]:
    """Return each FuzzyMeasure. The arguments have a row per side, and a column per pair."""
    coverage = covered / (covered + uncovered)
    # Idf is additive: words with a total of 1 identify one record of the corpus.
    evidence, conflict = np.minimum(*covered), np.minimum(*max_uncovered_idf)
    return {
        FuzzyMeasure.MIN_COVERAGE: np.minimum(*coverage),
        FuzzyMeasure.MAX_COVERAGE: np.maximum(*coverage),
        FuzzyMeasure.MIN_UNCOVERED: saturate(np.minimum(*uncovered)),
        FuzzyMeasure.MAX_UNCOVERED: saturate(np.maximum(*uncovered) / 2),
        FuzzyMeasure.CONFLICT: conflict,
        FuzzyMeasure.EVIDENCE: saturate(evidence / 2),
        FuzzyMeasure.LOW_EVIDENCE_CONFLICT: 0.5 + conflict * (2 - evidence).clip(0, 1),
    }


def saturate(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return 1 - exp(-values).

    In single precision the last bit depends on the processor, and could flip a rounded feature.
    """
    return np.asarray(1 - np.exp(-values, dtype=np.float64), np.float32)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _sum_word_weights(
    starts: NDArray[np.int32],
    tokens: NDArray[np.uint32],
    idf: NDArray[np.float64],
    letters: NDArray[np.uint32],
    lengths: NDArray[np.int64],
    pairs: Pairs,
    out: NDArray[np.float32],
) -> None:
    """Write three values per pair and side to `out`.

    They are the covered idf, the uncovered idf, and the highest idf of a word with no similar word.
    """
    token_marks = np.full(len(idf), -1, np.int64)
    unshared, similarities = (
        np.empty((2, MAX_UNSHARED_WORDS), np.uint32),
        np.empty((2, MAX_UNSHARED_WORDS)),
    )
    # The first and last letter of each side's unshared words.
    ends = np.empty((2, 2, MAX_UNSHARED_WORDS), np.uint32)
    for pair in range(len(pairs)):
        left = tokens[starts[pairs[pair, 0]] : starts[pairs[pair, 0] + 1]]
        right = tokens[starts[pairs[pair, 1]] : starts[pairs[pair, 1] + 1]]
        if len(left) == 0 or len(right) == 0:
            continue
        out[pair] = similarities[:] = 0
        counts = (
            _collect_unshared_words(
                left, right, idf, token_marks, 2 * pair, unshared[0], out[pair, 0]
            ),
            _collect_unshared_words(
                right, left, idf, token_marks, 2 * pair + 1, unshared[1], out[pair, 1]
            ),
        )
        for side in range(2):
            for i, word in enumerate(unshared[side, : counts[side]]):
                first, last = letters[word, 0], letters[word, max(lengths[word], 1) - 1]
                ends[0, side, i], ends[1, side, i] = first, last
        for i in range(counts[0]):
            for j in range(counts[1]):
                # Similar words share their first or last letter, unless those two are transposed.
                if (
                    (ends[0, 0, i] != ends[0, 1, j])
                    & (ends[1, 0, i] != ends[1, 1, j])
                    & ((ends[0, 0, i] != ends[1, 1, j]) | (ends[1, 0, i] != ends[0, 1, j]))
                ):
                    continue
                similarity = compute_word_similarity(
                    letters, lengths, unshared[0, i], unshared[1, j]
                )
                similarities[0, i] = max(similarities[0, i], similarity)
                similarities[1, j] = max(similarities[1, j], similarity)
        for side in range(2):
            for i in range(counts[side]):
                weight, similarity = idf[unshared[side, i]], similarities[side, i]
                out[pair, side, 0] += weight * similarity
                out[pair, side, 1] += weight * (1 - similarity)
                out[pair, side, 2] = max(out[pair, side, 2], weight * (similarity == 0))


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _collect_unshared_words(
    tokens: NDArray[np.uint32],
    other_tokens: NDArray[np.uint32],
    idf: NDArray[np.float64],
    token_marks: NDArray[np.int64],
    mark: int,
    unshared: NDArray[np.uint32],
    sums: NDArray[np.float32],
) -> int:
    """Add the shared tokens' idf to `sums`. Write the others to `unshared`, and count them."""
    for token in other_tokens:
        token_marks[token] = mark
    count = 0
    for token in tokens:
        if token_marks[token] == mark:
            sums[0] += idf[token]
        elif count < MAX_UNSHARED_WORDS:
            unshared[count] = token
            count += 1
        else:
            sums[1] += idf[token]
    return count


@numba.njit(cache=True, nogil=True, inline="always")  # type: ignore[untyped-decorator]
def compute_word_similarity(
    letters: NDArray[np.uint32], lengths: NDArray[np.int64], left: int, right: int
) -> float:
    """Return a similarity above 0 if the words differ by a typo or one abbreviates the other."""
    shorter, longer = min(lengths[left], lengths[right]), max(lengths[left], lengths[right])
    prefix = suffix = 0
    while prefix < shorter and letters[left, prefix] == letters[right, prefix]:
        prefix += 1
    while (
        prefix + suffix < shorter
        and letters[left, lengths[left] - 1 - suffix] == letters[right, lengths[right] - 1 - suffix]
    ):
        suffix += 1
    if prefix == shorter or suffix == shorter > 3:
        return ABBREVIATION_SIMILARITY
    common_length = prefix + suffix
    is_transposition = (
        common_length + 2 == shorter == longer
        and letters[left, prefix] == letters[right, prefix + 1]
        and letters[left, prefix + 1] == letters[right, prefix]
    )
    if is_transposition or (common_length >= 3 and common_length + 1 + longer // 8 >= longer):
        return float((common_length + is_transposition) / longer)
    return 0.0
