"""Exact duplicates: rows of one table that are equal after normalization."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import enumerate_runs, find_first_in_group
from battleship.linkage.corpus import Corpus
from battleship.linkage.pairs import deduplicate_pairs, make_ordered_pairs
from battleship.linkage.records import Pairs

# The product of two groups is quadratic, so a record is paired with at most this many of a group.
MAX_PARTNER_DUPLICATES = 10


class ExactDuplicates:
    """Groups of exact duplicates, each represented by its first record.

    A blank record is a group of its own.
    """

    def __init__(self, corpus: Corpus) -> None:
        positions = np.arange(len(corpus))
        content = corpus.table_of * len(corpus) + corpus.record_text_ids
        content = np.where(corpus.filled_share == 0, -1 - positions, content)
        self._index_groups(content)

    @classmethod
    def from_groups(cls, group_of: NDArray[np.int64]) -> Self:
        """Return the duplicates for known groups: records with the same `group_of` are equal."""
        duplicates = cls.__new__(cls)
        duplicates._index_groups(group_of)
        return duplicates

    def _index_groups(self, group_of: NDArray[np.int64]) -> None:
        self.representative_of = find_first_in_group(group_of)
        self.is_representative: NDArray[np.bool_] = self.representative_of == np.arange(
            len(group_of)
        )
        self._members = np.argsort(self.representative_of, kind="stable")
        self._counts = np.bincount(self.representative_of, minlength=len(group_of))
        self._partner_counts = self._counts.clip(max=MAX_PARTNER_DUPLICATES)
        self._starts = np.cumsum(self._counts) - self._counts

    def map_to_representatives(self, pairs: Pairs) -> Pairs:
        """Return `pairs` with each record replaced by its representative."""
        return make_ordered_pairs(*self.representative_of[pairs].T)

    def pair_with_representatives(self) -> Pairs:
        """Return a pair of each non-representative record and its representative."""
        duplicates = np.flatnonzero(~self.is_representative)
        return make_ordered_pairs(self.representative_of[duplicates], duplicates)

    def get_members(
        self, representatives: NDArray[np.int64], max_count: int
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """List the first `max_count` records of each group.

        Return their indices in `representatives`, and their positions.
        """
        row, offset = enumerate_runs(self._counts[representatives].clip(max=max_count))
        return row, self._members[self._starts[representatives[row]] + offset]

    def count_expanded_pairs(self, links: Pairs) -> NDArray[np.intp]:
        """Return the number of pairs that `expand_links` generates for each link."""
        sources, targets = self.representative_of[links].T
        return np.asarray(self._counts[sources] * self._partner_counts[targets])

    def reverse_truncated_links(self, links: Pairs) -> Pairs:
        """Return the reverse of each link whose target group `expand_links` would truncate."""
        return np.asarray(links[self._counts[links[:, 1]] > MAX_PARTNER_DUPLICATES, ::-1])

    def align_members(self, pairs: Pairs) -> Pairs:
        """For `pairs` of representatives, pair the nth records of the two groups.

        Only pairs of two groups above MAX_PARTNER_DUPLICATES are returned, since `expand_links`
        covers the others.
        """
        counts = self._counts[pairs].min(axis=1)
        row, index = enumerate_runs(np.where(counts > MAX_PARTNER_DUPLICATES, counts, 0))
        return make_ordered_pairs(*self._members[self._starts[pairs[row]] + index[:, None]].T)

    def expand_links(self, links: Pairs) -> Pairs:
        """Pair each source's whole group with up to MAX_PARTNER_DUPLICATES of the target's."""
        sources, targets = self.representative_of[links].T
        link, offset = enumerate_runs(self.count_expanded_pairs(links))
        source, target = np.divmod(offset, self._partner_counts[targets[link]])
        first = self._members[self._starts[sources[link]] + source]
        second = self._members[self._starts[targets[link]] + target]
        return deduplicate_pairs(make_ordered_pairs(first, second)[first != second])
