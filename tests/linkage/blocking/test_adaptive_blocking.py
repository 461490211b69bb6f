from dataclasses import dataclass

import numpy as np
import pytest

from battleship.linkage.blocking.budget import Pilot
from battleship.linkage.blocking.retrievers import Hits
from battleship.linkage.blocking.view_indexes import ViewIndexes
from battleship.linkage.blocking.views import PHONETIC_VIEW, TRANSLITERATION_VIEW, RecordView
from battleship.linkage.corpus import Corpus
from battleship.linkage.corpus.duplicates import ExactDuplicates
from battleship.linkage.fields import align_fields
from battleship.linkage.pairs import NO_PAIRS, PairIndex
from battleship.linkage.records import Table
from battleship.model.linker import Linker
from tests.support.names import generate_names, write_in_hebrew

QUERY_COUNT = 1000


@dataclass
class OffsetRetriever:
    """Finds the records `QUERY_COUNT * (first_block + rank)` positions after each query."""

    first_block: int

    def search(self, queries, depth):
        queries, ranks = np.repeat(queries, depth), np.tile(np.arange(depth), len(queries))
        targets = queries + QUERY_COUNT * (self.first_block + ranks)
        return Hits(np.column_stack([queries, targets]), ranks)


@pytest.mark.parametrize(
    ("matching_blocks", "budget", "expected"),
    [
        ([], 100_000, (0, 0, 0)),
        ([1], 100_000, (2, 0, 0)),
        ([1, 105], 100_000, (2, 0, 8)),
        ([1, 105], 9000, (2, 0, 0)),
        (range(200), 9000, (4, 0, 4)),
    ],
)
def test_the_budget_goes_to_the_retrievers_that_add_matches(matching_blocks, budget, expected):
    # The second retriever finds only what the first one does.
    retrievers = [OffsetRetriever(1), OffsetRetriever(1), OffsetRetriever(100)]
    pilot = Pilot(retrievers, np.arange(0, QUERY_COUNT, 10), QUERY_COUNT, PairIndex(NO_PAIRS))
    probabilities = np.isin(pilot.pairs[:, 1] // QUERY_COUNT, matching_blocks).astype(float)
    assert pilot.allocate_budget(probabilities, budget) == expected


@pytest.mark.parametrize(
    ("query_count", "probability", "expected_depth"),
    [(1000, 0.015, 2), (100_000, 0.015, 0), (100_000, 1.0, 2)],
)
def test_a_search_of_a_large_table_needs_a_higher_yield(query_count, probability, expected_depth):
    sample = np.arange(0, QUERY_COUNT, 10)
    pilot = Pilot([OffsetRetriever(1)], sample, query_count, PairIndex(NO_PAIRS))
    probabilities = probability * (pilot.pairs[:, 1] // QUERY_COUNT == 1)
    assert pilot.allocate_budget(probabilities, budget=2.6 * query_count) == (expected_depth,)


def build_corpus(**columns):
    table = Table(columns)
    return Corpus(align_fields([table]), [(0, table)])


def find_neighbours(corpus, view, count):
    index = ViewIndexes(corpus, ExactDuplicates(corpus)).get_index(0, view)
    return index.find_neighbours(corpus, np.arange(len(corpus)), count).links


def test_a_frequent_value_neither_hides_similar_values_nor_makes_a_hub():
    names = ["acme tools"] * 200 + ["acme tooling"] + [""] * 5
    corpus = build_corpus(name=names, note=[f"note {row * row}" for row in range(206)])
    links = find_neighbours(corpus, RecordView(field_index=0), 4)
    assert np.bincount(links[:, 0]).tolist() == [4] * 200 + [3]
    assert set(links[links[:, 1] == 200, 0]) == set(range(201))
    assert np.bincount(links[:, 1])[:200].max() < 20


def test_the_phonetic_view_finds_other_spellings():
    corpus = build_corpus(name=["jon smyth", "jon smart", "john schmidt", "ann lee"])
    assert [0, 2] in find_neighbours(corpus, PHONETIC_VIEW, 2).tolist()


def test_the_learned_retriever_ranks_transliterations_at_any_depth():
    names = generate_names(100)
    tables = [Table({"name": names}), Table({"name": list(map(write_in_hebrew, names))})]
    retriever = Linker(tables).retriever
    assert TRANSLITERATION_VIEW in retriever.views
    assert TRANSLITERATION_VIEW not in Linker(tables[:1]).retriever.views

    corpus = retriever._corpus
    queries = Corpus(corpus.fields, [(0, tables[0])], corpus)
    best, deep = (retriever.find_neighbours(queries, 1, n, TRANSLITERATION_VIEW) for n in (1, 8))
    assert (best.links[:, 1] == best.links[:, 0] + 100).sum() >= 95
    assert deep.ranks.max() == 7
    assert deep.links[deep.ranks == 0].tolist() == best.links.tolist()
