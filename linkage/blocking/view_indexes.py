"""The indexes of a corpus: one for each table and record view."""

from threading import Lock

import numpy as np

from battleship.linkage.arrays import enumerate_runs
from battleship.linkage.blocking.base import Positions
from battleship.linkage.blocking.index import (
    DEFAULT_BUDGET,
    InvertedIndex,
    Neighbours,
    SearchBudget,
    rank_links,
)
from battleship.linkage.blocking.transliterated import TransliterationIndex
from battleship.linkage.blocking.views import TRANSLITERATION_VIEW, RecordView
from battleship.linkage.corpus import Corpus
from battleship.linkage.corpus.duplicates import ExactDuplicates


class ColumnIndex:
    """An index of one column's distinct values, whose hits expand to the records with them."""

    def __init__(self, corpus: Corpus, positions: Positions, view: RecordView) -> None:
        self._value_of = view.get_text_ids(corpus)
        order = np.lexsort((corpus.record_text_ids[positions], self._value_of[positions]))
        self._members = positions[order]
        self._value_ids, self._starts, self._member_counts = np.unique(
            self._value_of[self._members], return_index=True, return_counts=True
        )
        self._values = InvertedIndex(corpus, self._members[self._starts], view)

    def find_neighbours(
        self,
        queries: Corpus,
        positions: Positions,
        count: int,
        budget: SearchBudget = DEFAULT_BUDGET,
    ) -> Neighbours:
        """Return up to `count` records with the values nearest to those at `positions`.

        The nth nearest value gets a share of 1/n, so a frequent value does not hide similar ones.
        Each query starts at another member of a value, so no record is the neighbour of all.
        """
        links, cosines, value_ranks = self._values.find_neighbours(
            queries, positions, count, budget
        )
        values = self._value_ids.searchsorted(self._value_of[links[:, 1]])
        sizes = self._member_counts[values]
        rows, steps = enumerate_runs(np.minimum(sizes, count // (value_ranks + 1)))
        query = (np.cumsum(value_ranks == 0) - 1)[rows]
        order = np.lexsort(((value_ranks[rows] + 1) * (steps + 1), query))
        _, ranks = enumerate_runs(np.bincount(query))
        kept = order[ranks < count]
        rows, steps = rows[kept], steps[kept]
        offsets = queries.fingerprints[links[rows, 0]].astype(np.int64)
        members = self._members[self._starts[values[rows]] + (offsets + steps) % sizes[rows]]
        return Neighbours(
            np.column_stack([links[rows, 0], members]), cosines[rows], ranks[ranks < count]
        )


class LearnedIndex(TransliterationIndex):
    """Ranks records by the probability that they are transliterations of the query."""

    def find_neighbours(
        self,
        queries: Corpus,
        positions: Positions,
        count: int,
        budget: SearchBudget = DEFAULT_BUDGET,
    ) -> Neighbours:
        links, probabilities = self.find_links(queries, positions, count)
        return rank_links(links, probabilities.astype(np.float32), count)


type ViewIndex = InvertedIndex | ColumnIndex | LearnedIndex


class ViewIndexes:
    """Builds each index on first use, with one representative for exact duplicates."""

    def __init__(self, corpus: Corpus, duplicates: ExactDuplicates) -> None:
        self.corpus, self.duplicates = corpus, duplicates
        self._indexes: dict[tuple[int, RecordView], ViewIndex] = {}
        self._locks: dict[tuple[int, RecordView], Lock] = {}

    def get_index(self, table: int, view: RecordView) -> ViewIndex:
        with self._locks.setdefault((table, view), Lock()):
            if (table, view) not in self._indexes:
                is_indexed = self.duplicates.is_representative & (self.corpus.table_of == table)
                self._indexes[table, view] = self._build_index(np.flatnonzero(is_indexed), view)
            return self._indexes[table, view]

    def _build_index(self, positions: Positions, view: RecordView) -> ViewIndex:
        if view == TRANSLITERATION_VIEW:
            return LearnedIndex(self.corpus, positions)
        index_type = InvertedIndex if view.field_index is None else ColumnIndex
        return index_type(self.corpus, positions, view)
