"""An inverted index for approximate nearest-neighbour search, which blocks large tables."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import enumerate_runs, view_as_unsigned
from battleship.linkage.blocking.base import Positions
from battleship.linkage.blocking.index_kernel import (
    Postings,
    RankingTokens,
    append_tokens,
    count_postings,
    fill_norms,
    fill_postings,
    search_postings,
)
from battleship.linkage.blocking.transliterated import TransliterationIndex
from battleship.linkage.blocking.views import RECORD_VIEW, RecordView
from battleship.linkage.corpus import Corpus
from battleship.linkage.kernels import RaggedArray
from battleship.linkage.parallel import map_in_threads, map_slices
from battleship.linkage.records import Pairs
from battleship.linkage.stored_names import TokenizerName
from battleship.linkage.text.token_sets import TokenSets

# A neighbour is kept if its rank is below MIN_NEIGHBOURS, or if its cosine exceeds CLOSE_COSINE or
# clearly exceeds that of the neighbour at BACKGROUND_RANK, which is taken for a non-match.
MIN_NEIGHBOURS = 2
CLOSE_COSINE = 0.55
BACKGROUND_RANK, MIN_MARGIN_OVER_BACKGROUND = 20, 0.1
# Below this cosine, the shared words must also have the total idf that identifies one record.
DISTANT_COSINE, MIN_SHARED_IDF = 0.3, 1.0
# A word's trigrams mostly repeat its evidence. If a view has both, a trigram's posting list is read
# like that of a word that is this many times more frequent, and has this share of its weight.
TRIGRAM_FREQUENCY_FACTOR, TRIGRAM_WEIGHT = 16, 0.5
_MIN_NORM = 1e-9


class SearchBudget(NamedTuple):
    """The cost limits of one query."""

    # A query reads the posting lists of its rarest tokens, up to this many entries in total.
    max_postings: int
    # This many records from those lists are then scored by all their ranking tokens.
    shortlist_size: int


DEFAULT_BUDGET = SearchBudget(max_postings=30_000, shortlist_size=200)


class Neighbours(NamedTuple):
    """Search results, grouped by query and sorted by descending cosine."""

    links: Pairs  # the query's position in its own corpus, and the neighbour's in the indexed one
    cosines: NDArray[np.float32]
    ranks: NDArray[np.intp]


class InvertedIndex:
    """An index of the records at `positions` of `corpus`, by the tokens of `view`."""

    def __init__(
        self,
        corpus: Corpus,
        positions: NDArray[np.intp],
        view: RecordView = RECORD_VIEW,
        max_list_size: int = DEFAULT_BUDGET.max_postings,
    ) -> None:
        """Posting lists are truncated to `max_list_size`, the most that one query will read."""
        self._corpus, self._positions, self._view = corpus, positions, view
        self._token_sets = token_sets = view.build_token_sets(corpus)
        text_ids = view.get_text_ids(corpus)[positions]
        self._ranking = RankingTokens(
            *_get_spans(token_sets[-1], text_ids),
            norms=_compute_norms(token_sets[-1], text_ids) ** np.float32(view.norm_exponent),
            first_token=sum(len(sets.idf) for sets in token_sets[:-1]),
            weights=token_sets[-1].squared_idf,
        )
        self._postings = _build_postings(token_sets, text_ids, self._ranking.norms, max_list_size)
        self._transliterations = TransliterationIndex(
            corpus, positions if view == RECORD_VIEW else positions[:0]
        )

    def find_neighbours(
        self,
        queries: Corpus,
        positions: NDArray[np.intp],
        count: int,
        budget: SearchBudget = DEFAULT_BUDGET,
        *,
        only_close: bool = False,
    ) -> Neighbours:
        """Return up to `count` neighbours of each of `positions`, by TF-IDF cosine.

        A transliteration's probability counts as its cosine.
        `queries` must use the token statistics of the indexed corpus.
        `only_close` leaves out the neighbours that are not worth computing features for.
        """
        is_indexed_corpus = queries is self._corpus
        token_sets = self._token_sets if is_indexed_corpus else self._view.build_token_sets(queries)
        text_ids = self._view.get_text_ids(queries)[positions]
        tokens = self._gather_tokens(token_sets, text_ids)
        rows, cosines = search_postings(self._postings, self._ranking, tokens, *budget, count)
        cosines /= _compute_norms(token_sets[-1], text_ids)[:, None].clip(min=_MIN_NORM)
        query, ranks = np.nonzero((rows >= 0) & (_is_close(cosines) if only_close else True))
        links = np.column_stack([positions[query], self._positions[rows[query, ranks]]])
        cosines = cosines[query, ranks]
        other_links, probabilities = self._transliterations.find_links(queries, positions)
        if not len(other_links):
            return Neighbours(links, cosines, ranks)
        scores = np.concatenate([cosines, probabilities], dtype=np.float32)
        return rank_links(np.concatenate([links, other_links]), scores, count)

    def _gather_tokens(
        self, token_sets: list[TokenSets], text_ids: NDArray[np.int64]
    ) -> RaggedArray[np.uint32]:
        """Return the indexed tokens of each text, numbered through all the token sets."""
        parts, first_token = [], 0
        for query_sets, indexed_sets in zip(token_sets, self._token_sets, strict=True):
            spans, items = _get_spans(query_sets, text_ids)
            if query_sets is not indexed_sets:
                ids = indexed_sets.get_ids(query_sets.vocabulary)[items]
                known = np.flatnonzero(ids >= 0)
                spans, items = known.searchsorted(spans), view_as_unsigned(ids[known])
            parts.append((spans, items, first_token))
            first_token += len(indexed_sets.idf)
        starts = np.zeros(len(text_ids) + 1, np.int64)
        starts[1:] = np.cumsum(sum(spans[:, 1] - spans[:, 0] for spans, _, _ in parts))
        tokens, ends = np.empty(starts[-1], np.uint32), starts[:-1].copy()
        for part in parts:
            append_tokens(*part, ends, tokens)
        return RaggedArray(starts, tokens)


def rank_links(links: Pairs, cosines: NDArray[np.float32], count: int) -> Neighbours:
    """Return the `count` distinct `links` of each query that have the highest `cosines`."""
    order = np.lexsort((-cosines, links[:, 0]))
    order = order[np.sort(np.unique(links[order], axis=0, return_index=True)[1])]
    _, ranks = enumerate_runs(np.unique(links[order, 0], return_counts=True)[1])
    kept = order[ranks < count]
    return Neighbours(links[kept], cosines[kept], ranks[ranks < count])


def _is_close(cosines: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Return which neighbours to keep, for a matrix with a row per query and a column per rank."""
    background = cosines[:, BACKGROUND_RANK : BACKGROUND_RANK + 1].sum(axis=1, keepdims=True)
    is_close = cosines > np.minimum(background + MIN_MARGIN_OVER_BACKGROUND, CLOSE_COSINE)
    is_close[:, :MIN_NEIGHBOURS] = True
    return np.asarray(is_close)


def _build_postings(
    token_sets: list[TokenSets],
    text_ids: NDArray[np.int64],
    norms: NDArray[np.float32],
    max_list_size: int,
) -> Postings:
    """Return the posting lists of all tokens of `token_sets`, over the rows `text_ids`."""
    # A few very short records must not use up the range.
    low_norm = np.quantile(norms[norms > 0], 0.02) if norms.any() else 1
    row_impacts = _quantize(low_norm / norms.clip(min=_MIN_NORM))
    spans = [_get_spans(sets, text_ids) for sets in token_sets]
    bounds = list(accumulate((len(sets.idf) for sets in token_sets), initial=0))
    counts = np.zeros(bounds[-1], np.int64)
    for set_spans, first_token in zip(spans, bounds, strict=False):
        count_postings(*set_spans, counts[first_token:])
    starts = np.cumulative_sum(counts.clip(max=max_list_size), include_initial=True)
    free_ranges = np.column_stack([starts[:-1], starts[1:]])
    rows, impacts = np.empty(starts[-1], np.uint32), np.empty(starts[-1], np.uint8)

    def fill_lists(index: int) -> None:
        fill_postings(*spans[index], row_impacts, free_ranges[bounds[index] :], rows, impacts)

    map_in_threads(fill_lists, range(len(spans)), len(text_ids))
    priorities = counts.astype(np.uint32)
    weights = np.concatenate([sets.squared_idf for sets in token_sets])
    if len(token_sets) > 1:
        trigrams = slice(bounds[1], None)
        priorities[trigrams] *= TRIGRAM_FREQUENCY_FACTOR
        weights[trigrams] *= TRIGRAM_WEIGHT
    return Postings(starts, rows, impacts, priorities, _quantize(weights))


def _quantize(weights: NDArray[np.floating]) -> NDArray[np.uint8]:
    return np.asarray(np.ceil(255 * weights).clip(1, 255), np.uint8)


def _get_spans(
    token_sets: TokenSets, text_ids: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
    """Return the start and stop of each of `text_ids` in the tokens of all texts, and those."""
    starts = token_sets.matrix.indptr
    spans = starts[text_ids[:, None] + [0, 1]].astype(np.int64)
    return spans, view_as_unsigned(token_sets.matrix.indices)


def _compute_norms(token_sets: TokenSets, text_ids: NDArray[np.int64]) -> NDArray[np.float32]:
    norms = np.empty(len(text_ids), np.float32)
    fill_norms(*_get_spans(token_sets, text_ids), token_sets.squared_idf, norms)
    return norms


BLOCKING_BUDGET = SearchBudget(max_postings=1000, shortlist_size=40)


def search_index(corpus: Corpus, queries: Positions, targets: Positions, count: int) -> Pairs:
    """Return links from each query to at most `count` targets.

    This is the default blocking of tables so large that most trigrams are too frequent for a sparse
    product.
    """
    index = InvertedIndex(corpus, targets, max_list_size=BLOCKING_BUDGET.max_postings)
    words = corpus.tokens[TokenizerName.WORD]

    def search_slice(rows: slice) -> Pairs:
        links, cosines, ranks = index.find_neighbours(
            corpus, queries[rows], count, BLOCKING_BUDGET, only_close=True
        )
        is_kept = links[:, 0] != links[:, 1]
        distant = np.flatnonzero(is_kept & (ranks >= MIN_NEIGHBOURS) & (cosines < DISTANT_COSINE))
        left, right = (words.matrix[ids] for ids in corpus.record_text_ids[links[distant].T])
        is_kept[distant] = left.multiply(right) @ words.idf >= MIN_SHARED_IDF
        return np.asarray(links.compress(is_kept, axis=0))

    return np.concatenate(map_slices(search_slice, len(queries)))
