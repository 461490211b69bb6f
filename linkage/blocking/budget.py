"""Divide a budget of candidate pairs among retrievers, by the matches that each one yields."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import Vector
from battleship.linkage.blocking.base import Positions
from battleship.linkage.blocking.retrievers import Retriever
from battleship.linkage.pairs import PairIndex, factorize_pairs, make_ordered_pairs
from battleship.linkage.parallel import map_in_threads

# The depths that a retriever can get, and the share of the pilot's queries that reaches each.
DEPTHS = np.array([2, 4, 8, 16])
QUERY_SHARES = np.array([1, 1, 1 / 2, 1 / 4])
# The budget counts pairs. A query's time relative to that of a pair's features, at these query
# counts: in a large table it reads all the postings that it may, and misses the cache.
QUERY_COSTS, QUERY_COUNTS = (0.5, 1.5), (10_000, 40_000)
# In expected matches per unit of the budget.
MIN_YIELD = 0.005

# The depth of each retriever, or 0.
type RetrievalPlan = tuple[int, ...]


class PilotHits(NamedTuple):
    """One retriever's hits for the sampled queries."""

    # Rows of `Pilot.pairs`.
    pair_rows: NDArray[np.intp]
    # Indices into DEPTHS: the lowest depth that finds each hit.
    tiers: NDArray[np.intp]
    # How many hits of a search for all queries each one represents.
    weights: Vector


class Pilot:
    """The pairs that each retriever adds for one random sample of the queries."""

    def __init__(
        self,
        retrievers: Sequence[Retriever],
        sample: Positions,
        query_count: int,
        find_known: PairIndex,
    ) -> None:
        """`sample` is drawn from `query_count` queries. `find_known` has the pairs to leave out."""
        self._search_cost = float(np.interp(query_count, QUERY_COUNTS, QUERY_COSTS)) * query_count
        # With this much more budget, a large table affords one search whenever a small one does.
        self._extra_budget = self._search_cost - QUERY_COSTS[0] * query_count
        sample_sizes, sorter = np.ceil(QUERY_SHARES * len(sample)), np.argsort(sample)
        pair_sets, tier_sets = [], []
        searches = map_in_threads(
            lambda retriever: retriever.search(sample, int(DEPTHS[-1])), retrievers, query_count
        )
        for links, ranks in searches:
            pairs, tiers = make_ordered_pairs(*links.T), DEPTHS.searchsorted(ranks, side="right")
            sample_indices = sorter[sample.searchsorted(links[:, 0], sorter=sorter)]
            is_kept = (sample_indices < sample_sizes[tiers]) & (find_known(pairs) < 0)
            pair_sets.append(pairs[is_kept])
            tier_sets.append(tiers[is_kept])
        self.pairs, rows = factorize_pairs(np.concatenate(pair_sets))
        row_sets = np.split(rows, np.cumsum([len(tiers) for tiers in tier_sets])[:-1])
        self.hits = [
            PilotHits(pair_rows, tiers, query_count / sample_sizes[tiers])
            for pair_rows, tiers in zip(row_sets, tier_sets, strict=True)
        ]

    def allocate_budget(self, probabilities: Vector, budget: float) -> RetrievalPlan:
        """Deepen the retriever with the best marginal yield, until that or `budget` is too low.

        `probabilities` are those of `pairs`. A pair counts for the first retriever that adds it.
        """
        plan, is_added = np.zeros(len(self.hits), np.intp), np.zeros(len(self.pairs), np.bool_)
        budget += self._extra_budget
        while True:
            costs, gains = np.zeros((2, len(self.hits), len(DEPTHS)))
            for index, (rows, tiers, weights) in enumerate(self.hits):
                counts = weights * ~is_added[rows]
                costs[index] = np.bincount(tiers, counts, len(DEPTHS)).cumsum()
                gains[index] = np.bincount(
                    tiers, counts * probabilities[rows], len(DEPTHS)
                ).cumsum()
            costs[plan == 0] += self._search_cost
            yields = np.where(costs <= budget, gains / costs.clip(min=1), 0)
            # Deeper matches mostly join records that other matches already connect.
            priorities = (yields >= MIN_YIELD) * yields / np.sqrt(DEPTHS)
            if not priorities.any():
                return tuple(plan.tolist())
            best, tier = np.unravel_index(priorities.argmax(), priorities.shape)
            plan[best], budget = DEPTHS[tier], budget - costs[best, tier]
            rows, tiers, _ = self.hits[best]
            is_added[rows[tiers <= tier]] = True
