"""Nearest-neighbour blocking by TF-IDF cosine. Over trigrams, this is the default blocker."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sparse_dot_topn import sp_matmul_topn

from battleship.linkage.arrays import enumerate_runs
from battleship.linkage.blocking.base import CandidateLimit, CandidateSearch, Positions
from battleship.linkage.blocking.index import search_index
from battleship.linkage.blocking.transliterated import TransliterationIndex
from battleship.linkage.corpus import Corpus
from battleship.linkage.options.blocking import Blocker
from battleship.linkage.parallel import THREAD_COUNT
from battleship.linkage.records import Pairs
from battleship.linkage.text.token_sets import TokenSets

# A record keeps MIN_NEIGHBOURS at any distance, and up to MAX_NEIGHBOURS that are close.
MIN_NEIGHBOURS = 10
MAX_NEIGHBOURS = 40
MIN_RATIO_TO_BEST_COSINE = 0.6
MIN_CLOSE_COSINE = 0.25
# The reverse search, from the larger table, recovers matches that many similar records displaced
# from the smaller table's neighbour lists.
REVERSE_NEIGHBOURS = 2
# The budget of one search, in multiplications.
BASE_WORK = 30_000_000
WORK_PER_RECORD = 1500
# The default blocker uses the inverted index if the budget covers less than this share of the
# weight.
MIN_AFFORDABLE_WEIGHT = 0.75


def create_tfidf_search(corpus: Corpus, blocker: Blocker, limit: CandidateLimit) -> CandidateSearch:
    """Return a search that links each record to its nearest neighbours by TF-IDF cosine."""
    token_sets = corpus.get_token_sets(
        3 if blocker.ngram is None else blocker.ngram, blocker.column
    )
    text_ids = corpus.get_text_ids(blocker.column)
    # Built once for all pairs of tables, and never if the inverted index is used.
    get_unit_vectors = cache(lambda: _build_unit_vectors(token_sets, text_ids))

    def search(left: Positions, right: Positions) -> Pairs:
        if blocker == Blocker() and _requires_index(token_sets, text_ids, left, right):
            return create_index_search(corpus, blocker, limit)(left, right)
        vectors = get_unit_vectors()
        if blocker.neighbours:
            neighbour_count = min(blocker.neighbours + (left is right), len(right))
            limit.check_count(len(left) * neighbour_count // (1 + (left is right)))
            links, _, _ = _find_top_neighbours(vectors, left, right, neighbour_count)
            return np.asarray(links[links[:, 0] != links[:, 1]])
        forward = _find_close_neighbours(vectors, left, right)
        if blocker == Blocker():
            transliterations, _ = TransliterationIndex(corpus, right).find_links(corpus, left)
            forward = np.concatenate([forward, transliterations])
        if left is right:
            return forward
        reverse, cosines, _ = _find_top_neighbours(vectors, right, left, REVERSE_NEIGHBOURS)
        return np.concatenate([forward, reverse[cosines >= MIN_CLOSE_COSINE]])

    return search


def create_index_search(corpus: Corpus, blocker: Blocker, limit: CandidateLimit) -> CandidateSearch:
    """Return the default blocker's search for large tables, which uses an inverted index."""

    def search(left: Positions, right: Positions) -> Pairs:
        forward = search_index(corpus, left, right, MAX_NEIGHBOURS)
        if left is right:
            return forward
        return np.concatenate([forward, search_index(corpus, right, left, REVERSE_NEIGHBOURS)])

    return search


def _find_close_neighbours(vectors: csr_matrix, queries: Positions, targets: Positions) -> Pairs:
    links, cosines, ranks = _find_top_neighbours(vectors, queries, targets, MAX_NEIGHBOURS)
    return np.asarray(links[is_close_neighbour(links, cosines, ranks)])


def is_close_neighbour(
    links: Pairs, cosines: NDArray[np.floating], ranks: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Return a mask of the neighbour `links` that become candidate pairs."""
    is_other = links[:, 0] != links[:, 1]
    best_cosines = np.zeros(links.max(initial=0) + 1, cosines.dtype)
    np.maximum.at(best_cosines, links[is_other, 0], cosines[is_other])
    is_close = cosines >= np.maximum(
        MIN_RATIO_TO_BEST_COSINE * best_cosines[links[:, 0]], MIN_CLOSE_COSINE
    )
    return np.asarray(is_other & ((ranks < MIN_NEIGHBOURS) | is_close))


def _find_top_neighbours(
    vectors: csr_matrix, queries: Positions, targets: Positions, count: int
) -> tuple[Pairs, NDArray[np.float32], NDArray[np.intp]]:
    """Return links from each query to its `count` nearest targets, their cosines and ranks."""
    query_vectors, target_vectors = vectors[queries], vectors[targets]
    token_ids = _select_affordable_tokens(
        query_vectors.getnnz(axis=0), target_vectors.getnnz(axis=0), len(queries), len(targets)
    )
    nearest = sp_matmul_topn(
        query_vectors[:, token_ids],
        target_vectors[:, token_ids].T.tocsr(),
        top_n=count,
        sort=True,
        n_threads=THREAD_COUNT,
    )
    rows, ranks = enumerate_runs(np.diff(nearest.indptr))
    link_count = len(rows)
    links = np.column_stack([queries[rows], targets[nearest.indices[:link_count]]])
    return links, nearest.data[:link_count], ranks


def _requires_index(
    token_sets: TokenSets, text_ids: NDArray[np.int64], left: Positions, right: Positions
) -> bool:
    """Return whether the multiplication budget covers too little of the TF-IDF weight."""

    def count_tokens(positions: Positions) -> NDArray[np.int64]:
        return np.asarray(
            np.bincount(text_ids[positions], minlength=token_sets.matrix.shape[0])
            @ token_sets.matrix
        )

    left_counts = count_tokens(left)
    right_counts = left_counts if left is right else count_tokens(right)
    weights = left_counts * token_sets.idf**2
    affordable = weights[
        _select_affordable_tokens(left_counts, right_counts, len(left), len(right))
    ]
    return bool(affordable.sum() < MIN_AFFORDABLE_WEIGHT * weights.sum())


def _select_affordable_tokens(
    left_counts: NDArray[np.integer], right_counts: NDArray[np.integer], *table_sizes: int
) -> NDArray[np.intp]:
    """Return the ids of the tokens that fit the multiplication budget.

    The most frequent tokens are dropped first: they cost most and discriminate least.
    """
    costs = left_counts.astype(np.int64) * right_counts
    cheapest = np.argsort(costs, kind="stable")
    budget = BASE_WORK + WORK_PER_RECORD * max(table_sizes)
    return np.sort(cheapest[np.cumsum(costs[cheapest]) <= budget])


def _build_unit_vectors(token_sets: TokenSets, text_ids: NDArray[np.int64]) -> csr_matrix:
    vectors = csr_matrix(token_sets.matrix[text_ids], dtype=np.float32)
    vectors.data = token_sets.idf.astype(np.float32)[vectors.indices]
    norms = np.sqrt(vectors.power(2) @ np.ones(vectors.shape[1], np.float32))
    vectors.data /= np.repeat(norms, np.diff(vectors.indptr))
    return vectors
