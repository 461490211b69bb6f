"""Sparse pair features: the tokens that both records contain, and those that only one does.

Each word and run in the session's vocabulary has two indicator columns, shared and unshared. Other
tokens are ignored.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from battleship.linkage.arrays import Vector
from battleship.linkage.corpus import Corpus
from battleship.linkage.kernels import prefetch_pairs, prefetch_range
from battleship.linkage.pairs import make_aligned_pairs
from battleship.linkage.parallel import map_in_threads, map_per_thread, map_slices
from battleship.linkage.records import Pairs
from battleship.linkage.stored_names import TokenizerName
from battleship.linkage.text.token_sets import TokenSets
from battleship.model.features.attribution import AttributionSource, SourceKind

INDICATOR_TOKENIZERS = (TokenizerName.WORD, TokenizerName.RUN)
# This many texts are summed in the time that one row of dense features takes.
_TEXTS_PER_FEATURE_ROW = 16


class RaggedRows(NamedTuple):
    """Row i is `ids[starts[i] : starts[i + 1]]`."""

    starts: NDArray[np.integer]
    ids: NDArray[np.int32]


def build_indicators(corpus: Corpus, pairs: Pairs) -> csr_array:
    """Return the boolean indicator matrix, with a row for each of `pairs`."""
    parts = []
    for name in INDICATOR_TOKENIZERS:
        tokens, token_count = _get_vocabulary_tokens(corpus, name)
        starts, ids = find_indicator_columns(
            tokens, corpus.record_text_ids[pairs], token_count, False
        )
        parts.append(
            csr_array((np.ones(len(ids), bool), ids, starts), (len(pairs), 2 * token_count))
        )
    return hstack(parts, format="csr")


def get_indicator_sources(corpus: Corpus, columns: NDArray[np.int32]) -> list[AttributionSource]:
    """Return the attribution source of each of `columns`, which must be ascending."""
    sources: list[AttributionSource] = []
    for tokenizer in INDICATOR_TOKENIZERS:
        tokens = corpus.reference_corpus.tokens[tokenizer].vocabulary
        for kind in (SourceKind.SHARED_TOKEN, SourceKind.UNSHARED_TOKEN):
            sources += [
                AttributionSource(kind, tokens[token_id])
                for token_id in columns[columns < len(tokens)].tolist()
            ]
            columns = columns[columns >= len(tokens)] - len(tokens)
    return sources


def _get_vocabulary_tokens(corpus: Corpus, name: str) -> tuple[RaggedRows, int]:
    """Return each text's token ids in the session's vocabulary, and the vocabulary size.

    The ids are ascending, except that an unknown token is -1.
    """
    token_sets, token_count = (
        corpus.tokens[name],
        len(corpus.reference_corpus.tokens[name].vocabulary),
    )
    ids = token_sets.matrix.indices
    return RaggedRows(
        token_sets.matrix.indptr,
        ids if token_sets.reference_ids is None else token_sets.reference_ids[ids],
    ), token_count


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def find_indicator_columns(
    tokens: RaggedRows, texts: Pairs, token_count: int, only_shared: bool
) -> RaggedRows:
    """Return each pair's columns: shared token ids, then unshared ids plus `token_count`."""
    starts, ids = tokens
    columns = np.empty((starts[texts.ravel() + 1] - starts[texts.ravel()]).sum() + 1, np.int32)
    ends, count = np.zeros(len(texts) + 1, np.int32), 0
    for pair in range(len(texts)):
        prefetch_pairs(starts, ids, texts, pair)
        first_end, second_end = starts[texts[pair, 0] + 1], starts[texts[pair, 1] + 1]
        for is_unshared in range(1 if only_shared else 2):
            i, j = starts[texts[pair, 0]], starts[texts[pair, 1]]
            while i < first_end or j < second_end:
                first_id = ids[i] if i < first_end else token_count
                second_id = ids[j] if j < second_end else token_count
                # Branchless: the slot is always written, and kept only if `count` advances.
                columns[count] = min(first_id, second_id) + token_count * is_unshared
                count += (min(first_id, second_id) >= 0) & ((first_id != second_id) == is_unshared)
                i, j = i + (first_id <= second_id), j + (second_id <= first_id)
        ends[pair + 1] = count
    return RaggedRows(ends, columns[:count].copy())


class SharedWords:
    """A compact form of the indicator matrix that supports only weighted sums.

    It stores the shared tokens of each pair. The weight of the unshared ones is derived from the
    totals of the two records.
    """

    def __init__(self, corpus: Corpus, pairs: Pairs) -> None:
        texts, sides = corpus.record_text_ids, pairs
        if 2 * len(pairs) < len(corpus):
            texts, sides = corpus.record_text_ids[pairs.T].ravel(), make_aligned_pairs(len(pairs))
        # `_sides` holds each pair's two indices into `_texts`.
        self._corpus, self._texts, self._sides = corpus, texts, np.ascontiguousarray(sides)
        self._shared_tokens = [
            _find_shared_tokens(corpus, pairs, corpus.tokens[name]) for name in INDICATOR_TOKENIZERS
        ]

    def sum_weights(self, columns: NDArray[np.int32], weights: NDArray[np.float16]) -> Vector:
        """Return each pair's sum of `weights` over its indicators among `columns`.

        Sums of half-precision weights are exact, so token order does not affect the result.
        """
        token_counts = [
            len(self._corpus.reference_corpus.tokens[name].vocabulary)
            for name in INDICATOR_TOKENIZERS
        ]

        def sum_for_tokenizer(index: int) -> tuple[Vector, Vector]:
            token_sets, token_count = (
                self._corpus.tokens[INDICATOR_TOKENIZERS[index]],
                token_counts[index],
            )
            ids = columns - 2 * sum(token_counts[:index])
            shared, unshared = (
                _map_token_weights(token_sets, ids - start, weights, token_count)
                for start in (0, token_count)
            )
            starts, sums = token_sets.matrix.indptr, np.zeros(len(self._texts))
            _add_rows(
                starts[self._texts],
                starts[self._texts + 1],
                token_sets.matrix.indices,
                unshared,
                sums,
            )
            # The text sums count a shared token as unshared, once for each side.
            return sums, shared - 2 * unshared

        results = map_in_threads(
            sum_for_tokenizer, range(len(token_counts)), len(self._texts) // _TEXTS_PER_FEATURE_ROW
        )
        tokenizer_sums, corrections = zip(*results, strict=True)
        text_sums, sums = sum(tokenizer_sums), np.empty(len(self._sides))

        def fill_rows(rows: slice) -> None:
            _sum_sides(text_sums, self._sides[rows], sums[rows])
            for (starts, ids), correction in zip(self._shared_tokens, corrections, strict=True):
                _add_rows(starts[:-1][rows], starts[1:][rows], ids, correction, sums[rows])

        map_per_thread(fill_rows, len(sums))
        return sums


def _find_shared_tokens(corpus: Corpus, pairs: Pairs, token_sets: TokenSets) -> RaggedRows:
    tokens, token_count = (
        RaggedRows(token_sets.matrix.indptr, token_sets.matrix.indices),
        len(token_sets.vocabulary),
    )

    def find_in_slice(rows: slice) -> tuple[NDArray[np.integer], NDArray[np.int32]]:
        starts, ids = find_indicator_columns(
            tokens, corpus.record_text_ids[pairs[rows]], token_count, True
        )
        return np.diff(starts), ids

    counts, ids = map(np.concatenate, zip(*map_slices(find_in_slice, len(pairs)), strict=True))
    return RaggedRows(np.cumulative_sum(counts, dtype=np.int64, include_initial=True), ids)


def _map_token_weights(
    token_sets: TokenSets, ids: NDArray[np.int32], weights: NDArray[np.float16], token_count: int
) -> Vector:
    """Return a weight for each token of `token_sets`.

    `ids` refer to the session's vocabulary. Those outside 0 to `token_count` are ignored.
    """
    in_range, token_weights = (
        slice(*ids.searchsorted([0, token_count])),
        np.zeros(len(token_sets.vocabulary)),
    )
    ids, weights = ids[in_range], weights[in_range]
    if token_sets.reference_ids is None:
        token_weights[ids] = weights
    elif len(ids):
        indices = ids.searchsorted(token_sets.reference_ids).clip(max=len(ids) - 1)
        token_weights[:] = np.where(ids[indices] == token_sets.reference_ids, weights[indices], 0)
    return token_weights


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _sum_sides(text_sums: Vector, sides: Pairs, sums: Vector) -> None:
    for pair in range(len(sums)):
        sums[pair] = text_sums[sides[pair, 0]] + text_sums[sides[pair, 1]]


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _add_rows(
    starts: NDArray[np.integer],
    stops: NDArray[np.integer],
    ids: NDArray[np.int32],
    weights: Vector,
    sums: Vector,
) -> None:
    for row in range(len(sums)):
        ahead = min(row + 8, len(sums) - 1)
        prefetch_range(ids, np.int64(starts[ahead]), np.int64(stops[ahead]))
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(stops[row])):
            total += weights[np.uint32(ids[entry])]
        sums[row] += total
