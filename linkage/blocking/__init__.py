"""Blocking: generate the candidate pairs that the matcher compares."""

import math
from itertools import combinations

import numpy as np

from battleship.linkage.blocking.base import BlockingMethod, CandidateLimit, CandidateSearch
from battleship.linkage.blocking.keys import create_key_search, create_sorted_neighbourhood_search
from battleship.linkage.blocking.shared_tokens import create_token_search
from battleship.linkage.blocking.tfidf import create_index_search, create_tfidf_search
from battleship.linkage.blocking.vectors import create_embedding_search
from battleship.linkage.corpus import Corpus
from battleship.linkage.corpus.duplicates import ExactDuplicates
from battleship.linkage.fields import get_comparable_field
from battleship.linkage.options.blocking import Blocker, BlockingOptions
from battleship.linkage.pairs import NO_PAIRS, deduplicate_pairs, make_ordered_pairs
from battleship.linkage.records import Pairs

BLOCKING_METHODS: dict[str, BlockingMethod] = {
    "tfidf": create_tfidf_search,
    "key": create_key_search,
    "sorted_neighbourhood": create_sorted_neighbourhood_search,
    "tokens": create_token_search,
    "embedding": create_embedding_search,
}
_DEFAULT_OPTIONS = BlockingOptions()


def block(
    corpus: Corpus,
    duplicates: ExactDuplicates,
    options: BlockingOptions = _DEFAULT_OPTIONS,
    *,
    is_partition: bool = False,
) -> Pairs:
    """Return the union of all blockers' candidate pairs, sorted.

    A single table is paired with itself. With several tables, every pair spans two of them.
    With `is_partition`, `corpus` is a part of larger tables, and is searched as those would be.
    """
    for column in sorted(options.columns - {""}):
        get_comparable_field(corpus.fields, column, named_by="a blocker")
    # The default blocker is linear in the record count, so it needs no limit.
    max_count = options.max_candidates if options.blockers else math.inf
    candidates = NO_PAIRS
    for blocker in options.blockers or [Blocker()]:
        limit = CandidateLimit(max_count, blocker.method)
        uses_index = is_partition and blocker == Blocker()
        create_search = create_index_search if uses_index else BLOCKING_METHODS[blocker.method]
        search = create_search(corpus, blocker, limit)
        candidates = _add_blocker_candidates(candidates, corpus, duplicates, blocker, search, limit)
    return candidates


def _add_blocker_candidates(
    candidates: Pairs,
    corpus: Corpus,
    duplicates: ExactDuplicates,
    blocker: Blocker,
    search: CandidateSearch,
    limit: CandidateLimit,
) -> Pairs:
    """Return `candidates` plus the pairs of `blocker`.

    Only representatives are searched. Their links are then expanded to their exact duplicates.
    """
    tables = [
        np.flatnonzero(duplicates.is_representative & (corpus.table_of == index))
        for index in np.unique(corpus.table_of)
    ]
    if len(tables) == 1:
        candidates = deduplicate_pairs(
            candidates,
            make_ordered_pairs(*search(tables[0], tables[0]).T),
            duplicates.pair_with_representatives(),
        )
    for smaller, larger in combinations(sorted(tables, key=len), 2):
        links = search(smaller, larger)
        # The default blocker has already searched in both directions.
        if blocker != Blocker():
            links = np.concatenate([links, duplicates.reverse_truncated_links(links)])
        limit.check_count(int(duplicates.count_expanded_pairs(links).sum()))
        candidates = deduplicate_pairs(candidates, duplicates.expand_links(links))
        limit.check_count(len(candidates))
    limit.check_count(len(candidates))
    return candidates
