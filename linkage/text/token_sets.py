"""Texts as sparse sets of tokens, weighted by inverse document frequency (idf)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, repeat

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from battleship.linkage.arrays import view_as_unsigned
from battleship.linkage.caching import cached_property
from battleship.linkage.kernels import (
    RaggedArray,
    compile_without_allocation,
    count_trailing_zeros,
    prefetch,
    prefetch_list,
)
from battleship.linkage.text.designators import WordClasses, classify_words
from battleship.linkage.text.tokenizers import (
    TokenizedTexts,
    Tokenizer,
    encode_code_points,
    narrow_to_bytes,
    tokenize_texts,
)

# Added to the record count, so that the tokens of a tiny table do not all have a low idf.
_IDF_SMOOTHING_COUNT = 100
_MAX_PREFIX_LENGTH = 16
_NO_RECORDS = np.empty((0, 0), np.int64)

# About the weight of a word that one record has.
_UNSEEN_SHAREABLE_WEIGHT = 0.1

CODES_PER_RECORD = 5
MIN_CODE_LENGTH, MAX_CODE_LENGTH = 4, 32


@dataclass(frozen=True)
class TokenSets:
    """A boolean `matrix` with a row per text and a column per token of `vocabulary`."""

    matrix: csr_array
    # Sorted, so that a text's tokens are summed in the same order in any corpus.
    vocabulary: Sequence[str]
    # Inverse document frequency, scaled so that a token that no record has gets 1.
    idf: NDArray[np.float64]
    # If the idf comes from reference sets: each token's id in those, or -1.
    reference_ids: NDArray[np.int32] | None = None
    # Each text's tokens in their written order.
    sequences: RaggedArray[np.uint32] | None = None

    @cached_property
    def ids(self) -> Mapping[str, int]:
        return dict(zip(self.vocabulary, count()))

    @cached_property
    def squared_idf(self) -> NDArray[np.float32]:
        return self.idf.astype(np.float32) ** 2

    @cached_property
    def vocabulary_bytes(self) -> RaggedArray[np.uint8]:
        return narrow_to_bytes(*encode_code_points(self.vocabulary))

    @cached_property
    def has_digit(self) -> NDArray[np.bool_]:
        bounds, characters = self.vocabulary_bytes
        digits = np.flatnonzero((characters >= ord("0")) & (characters <= ord("9")))
        return np.diff(digits.searchsorted(bounds)) > 0

    @cached_property
    def prefix_code_points(self) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
        """The first code points of each token, and their count."""
        prefixes = np.array(self.vocabulary, dtype=f"U{_MAX_PREFIX_LENGTH}")
        return prefixes.view(np.uint32).reshape(-1, _MAX_PREFIX_LENGTH), np.strings.str_len(
            prefixes
        )

    @cached_property
    def word_classes(self) -> WordClasses:
        return classify_words(self.vocabulary, self.has_digit)

    def get_ids(self, tokens: Sequence[str]) -> NDArray[np.int32]:
        """Return the id of each of `tokens`, or -1 if it is not in the vocabulary."""
        return np.fromiter(map(self.ids.get, tokens, repeat(-1)), np.int32, len(tokens))


def build_corpus_token_sets(
    values: Sequence[str],
    records: NDArray[np.int64],
    tokenizer: Tokenizer,
    reference: TokenSets | None,
    *,
    keep_sequences: bool = False,
) -> TokenSets:
    """Return a row per value, then a row per record: the union of its values' tokens.

    `records` holds indices into `values`. The idf is computed over the records, or taken from
    `reference`.
    """
    tokenized = tokenize_texts(values, tokenizer)
    tokens, matrix = _build_matrix(tokenized, records)
    sequences = _build_sequences(tokenized, records) if keep_sequences else None
    if reference is None:
        # `np.bincount` would first copy the ids as int64.
        counts = np.zeros(len(tokens), np.intp)
        np.add.at(counts, matrix.indices[matrix.indptr[len(values)] :], 1)
        return TokenSets(matrix, tokens, compute_idf(counts, len(records)), None, sequences)
    reference_ids = reference.get_ids(tokens)
    idf = np.ones(len(tokens))
    idf[reference_ids >= 0] = reference.idf[reference_ids[reference_ids >= 0]]
    return TokenSets(matrix, tokens, idf, reference_ids, sequences)


def build_token_sets(texts: Sequence[str], tokenizer: Tokenizer) -> TokenSets:
    """Return a row per text, with the idf computed over `texts`."""
    tokens, matrix = _build_matrix(tokenize_texts(texts, tokenizer), _NO_RECORDS)
    counts = np.bincount(matrix.indices, minlength=len(tokens))
    return TokenSets(matrix, tokens, compute_idf(counts, len(texts)))


def weight_shareable_words(
    words: TokenSets, text_ids_by_table: Sequence[NDArray[np.int64]], reference: TokenSets | None
) -> TokenSets:
    """Return `words` with a lower idf for those that a matching record is unlikely to have.

    These occur in one record only, or mostly in one table, as stock codes and boilerplate do.
    """
    if reference is not None:
        assert words.reference_ids is not None
        weights, is_known = (
            np.full(len(words.idf), _UNSEEN_SHAREABLE_WEIGHT),
            words.reference_ids >= 0,
        )
        weights[is_known] = reference.idf[words.reference_ids[is_known]]
        return replace(words, idf=weights)
    tables = [words.matrix[text_ids] for text_ids in text_ids_by_table]
    counts = np.array([np.bincount(rows.indices, minlength=len(words.idf)) for rows in tables])
    if len(tables) == 1:
        shares = (counts[0] - 0.5).clip(min=0.5) / (counts[0] + 1)
    else:
        sizes = np.array([[len(text_ids)] for text_ids in text_ids_by_table])
        lesser, greater = np.sort(counts * sizes.min() / sizes, axis=0)[-2:]
        shares = (2 * lesser + 1) / (lesser + greater + 2)
    return replace(words, idf=words.idf * shares**2)


def compute_idf(frequency: NDArray[np.intp], record_count: int) -> NDArray[np.float64]:
    """Return the smoothed idf of each document `frequency`, scaled to 1 for frequency 0."""
    return np.asarray(1 - np.log1p(frequency) / np.log(record_count + _IDF_SMOOTHING_COUNT))


def _build_matrix(
    tokenized: TokenizedTexts, records: NDArray[np.int64]
) -> tuple[list[str], csr_array]:
    lists = RaggedArray(tokenized.offsets, tokenized.ids)
    starts, ids = append_unions(lists, records, len(tokenized.vocabulary))
    shape = len(starts) - 1, len(tokenized.vocabulary)
    return tokenized.vocabulary, csr_array((np.ones(len(ids), bool), ids, starts), shape=shape)


def _build_sequences(
    tokenized: TokenizedTexts, records: NDArray[np.int64]
) -> RaggedArray[np.uint32]:
    """Return the tokens of each value, then those of each record's values, concatenated."""
    values = RaggedArray(np.array(tokenized.offsets), view_as_unsigned(tokenized.ids))
    starts, ids = values.concatenate_groups(records)
    return RaggedArray(
        np.concatenate([values.starts[:-1], values.starts[-1] + starts]),
        np.concatenate([values.items, ids]),
    )


def append_unions(
    lists: RaggedArray[np.int32], groups: NDArray[np.int64], item_count: int
) -> tuple[NDArray[np.integer], NDArray[np.int32]]:
    """Return the starts and items of sorted sets: each of `lists`, then the union of each group.

    Items are below `item_count`. A sparse product gives the same sets, but would have to sort them.
    """
    starts, items = np.array(lists.starts), view_as_unsigned(lists.items)
    set_items = np.empty(len(items) + np.diff(starts)[groups].sum(), np.int32)
    set_starts = np.zeros(len(starts) + len(groups), np.int32 if len(set_items) < 2**31 else int)
    bits, blocks = (np.zeros((item_count >> shift) + 1, np.uint64) for shift in (6, 12))
    for first, members in enumerate([np.arange(len(starts) - 1)[:, None], groups]):
        free_starts, members = (
            set_starts[first * (len(starts) - 1) :],
            np.ascontiguousarray(members),
        )
        _fill_unions(starts, items, members, bits, blocks, free_starts, set_items)
    return set_starts, set_items[: set_starts[-1]]


@compile_without_allocation  # type: ignore[untyped-decorator]
def _fill_unions(
    starts: NDArray[np.int64],
    items: NDArray[np.uint32],
    groups: NDArray[np.int64],
    bits: NDArray[np.uint64],
    blocks: NDArray[np.uint64],
    set_starts: NDArray[np.int32],
    set_items: NDArray[np.int32],
) -> None:
    """Sort by a bit set. `blocks` has a bit for each word of `bits` that is not 0."""
    one, shift, mask, end = np.uint64(1), np.uint64(6), np.uint64(63), np.uint64(set_starts[0])
    for row in range(len(groups)):
        for member in groups[min(row + 2, len(groups) - 1)]:
            prefetch(starts, member)
        for member in groups[min(row + 1, len(groups) - 1)]:
            prefetch_list(starts, items, member)
        low, high = np.uint64(len(blocks)), np.uint64(0)
        for member in groups[row]:
            for item in items[starts[member] : starts[member + 1]]:
                word, block = item >> shift, item >> shift >> shift
                bits[word] |= one << (item & mask)
                blocks[block] |= one << (word & mask)
                low, high = min(low, block), max(high, block + one)
        for block in range(low, high):
            words, blocks[block] = blocks[block], 0
            while words:
                word, words = block << shift | count_trailing_zeros(words), words & words - one
                remaining, bits[word] = bits[word], 0
                while remaining:
                    set_items[end] = word << shift | count_trailing_zeros(remaining)
                    end, remaining = end + one, remaining & remaining - one
        set_starts[row + 1] = end


def find_rarest_codes(words: TokenSets, text_ids: NDArray[np.int64]) -> NDArray[np.int32]:
    """Return, per text, the ids of the words that look like model numbers.

    Each row is sorted by descending idf, and padded with -1.
    """
    lengths = np.diff(words.vocabulary_bytes.starts)
    is_code = words.has_digit & (lengths >= MIN_CODE_LENGTH) & (lengths <= MAX_CODE_LENGTH)
    codes = np.full((len(text_ids), CODES_PER_RECORD), -1, np.int32)
    starts, ids = words.matrix.indptr, words.matrix.indices
    _fill_rarest_codes(starts, ids, np.where(is_code, words.idf, -1), text_ids, codes)
    return codes


@compile_without_allocation  # type: ignore[untyped-decorator]
def _fill_rarest_codes(
    starts: NDArray[np.int32],
    ids: NDArray[np.int32],
    idf: NDArray[np.float64],
    text_ids: NDArray[np.int64],
    codes: NDArray[np.int32],
) -> None:
    """Insert each text's words into its sorted row of `codes`, unless their `idf` is negative."""
    for row, text in enumerate(text_ids):
        for word in ids[starts[text] : starts[text + 1]]:
            slot = CODES_PER_RECORD if idf[word] >= 0 else 0
            while slot > 0 and (codes[row, slot - 1] < 0 or idf[codes[row, slot - 1]] < idf[word]):
                if slot < CODES_PER_RECORD:
                    codes[row, slot] = codes[row, slot - 1]
                slot -= 1
                codes[row, slot] = word
