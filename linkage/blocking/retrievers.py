"""Retrievers: ranked sources of candidates beyond the whole-record neighbours."""

from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.blocking.base import Positions
from battleship.linkage.blocking.index import BLOCKING_BUDGET
from battleship.linkage.blocking.view_indexes import ViewIndexes
from battleship.linkage.blocking.views import RecordView
from battleship.linkage.parallel import map_slices
from battleship.linkage.records import Pairs


class Hits(NamedTuple):
    """Links from queries to the records that a retriever found for them."""

    links: Pairs
    ranks: NDArray[np.intp]


class Retriever(Protocol):
    def search(self, queries: Positions, depth: int) -> Hits:
        """Return the hits with a rank below `depth`. A hit's rank must not depend on `depth`."""


@dataclass(frozen=True)
class ViewRetriever:
    """Finds the nearest records in `view`: in the only table, or else in each larger table."""

    indexes: ViewIndexes
    view: RecordView
    # Table indices, by ascending size.
    tables: list[int]

    def search(self, queries: Positions, depth: int) -> Hits:
        table_of, hits = self.indexes.corpus.table_of[queries], []
        for source, target in list(combinations(self.tables, 2)) or [(self.tables[0],) * 2]:
            hits += self._search_table(queries[table_of == source], target, depth)
        return Hits(*map(np.concatenate, zip(*hits, strict=True)))

    def _search_table(self, queries: Positions, table: int, depth: int) -> list[Hits]:
        corpus, index = self.indexes.corpus, self.indexes.get_index(table, self.view)

        def search_slice(rows: slice) -> Hits:
            links, _, ranks = index.find_neighbours(corpus, queries[rows], depth, BLOCKING_BUDGET)
            is_other = links[:, 0] != links[:, 1]
            return Hits(links[is_other], ranks[is_other])

        return map_slices(search_slice, len(queries))
