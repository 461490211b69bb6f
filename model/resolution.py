"""Final results: a model's scores, overridden by labels and made consistent by clustering."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from battleship.linkage.arrays import Vector, find_first_in_group
from battleship.linkage.caching import cached_property
from battleship.linkage.closure import connected_clusters
from battleship.linkage.clustering.correlation import NON_CANDIDATE_PENALTY, correlation_clusters
from battleship.linkage.clustering.global_matching import GlobalMatching
from battleship.linkage.corpus.duplicates import ExactDuplicates
from battleship.linkage.doubts import ReviewCandidates, find_doubts
from battleship.linkage.labels.overrides import get_label_probabilities
from battleship.linkage.options.decision import (
    BELOW_THRESHOLD_FACTOR,
    Clustering,
    DecisionOptions,
    Matching,
)
from battleship.linkage.pairs import (
    GroupPairs,
    PairIndex,
    deduplicate_pairs,
    factorize_pairs,
    find_components,
    find_pair_rows,
    is_in_any_pair,
    is_true_for_both,
    make_ordered_pairs,
)
from battleship.linkage.records import Labels, Pairs
from battleship.linkage.rules.vetoes import Vetoes

# Most pairs in a large cluster are no candidates, so an export must score them. A cached one
# takes 26 bytes.
MAX_CACHED_MATCHES = 2_500_000


@dataclass(frozen=True)
class Decisions:
    pairs: Pairs
    probabilities: NDArray[np.float64]
    is_match: NDArray[np.bool_]
    from_label: NDArray[np.bool_]

    def select(self, mask: NDArray[np.bool_]) -> Decisions:
        return Decisions(*(column[mask] for column in vars(self).values()))


@dataclass(frozen=True)
class CandidateGraph:
    """The records and candidate pairs that a Resolution decides."""

    pairs: Pairs
    # Returns the row of each given pair in `pairs`, or -1.
    find_rows: PairIndex
    # For each record, the index of its table among `table_count`.
    table_of: NDArray[np.int64]
    table_count: int
    duplicates: ExactDuplicates
    vetoes: Vetoes
    # Returns the probability of any pairs without context, for samples between clusters.
    score_without_context: Callable[[Pairs], Vector]
    # Whether `pairs` come from the user instead of blocking.
    is_explicit: bool = False

    @property
    def is_deduplication(self) -> bool:
        return self.table_count == 1


class Resolution:
    """The matches and clusters that follow from `probabilities`, one for each of `graph.pairs`.

    `score` returns the probabilities of other pairs. Without it, only candidates, labeled pairs and
    their exact duplicates can be decided.
    """

    def __init__(
        self,
        graph: CandidateGraph,
        probabilities: NDArray[np.float64],
        labels: Labels,
        options: DecisionOptions,
        score: Callable[[Pairs], NDArray[np.float64]] | None = None,
    ) -> None:
        self._graph, self._probabilities, self._score = graph, probabilities, score
        self.labels, self._options = labels, options
        self._candidates = graph.pairs
        self._is_global = options.matching != Matching.MANY_TO_MANY
        self._global = GlobalMatching(options.matching, graph.table_of, graph.table_count)
        self.threshold = options.threshold
        # Whether the decision on a pair depends on other pairs.
        self.is_collective = graph.is_deduplication or self._is_global
        self.has_explicit_candidates = graph.is_explicit
        # Blocking pairs a record with only some duplicates of its partner. The others match too.
        self._expands_duplicates = not (graph.is_deduplication or self.has_explicit_candidates)
        self._voted_pairs = np.concatenate([labels.pairs, labels.tied_pairs])

    @cached_property
    def matches(self) -> Decisions:
        """All matching pairs, sorted. For one table, exactly the pairs within the clusters."""
        columns = zip(*(vars(chunk).values() for chunk in self._decide_matches()), strict=True)
        return Decisions(*map(np.concatenate, columns))

    def iter_matches(self) -> Iterator[Decisions]:
        """Yield `matches` in at least one chunk. Only up to MAX_CACHED_MATCHES stay in memory."""
        if self.max_match_count <= MAX_CACHED_MATCHES:
            return iter([self.matches])
        return self._decide_matches()

    def _decide_matches(self) -> Iterator[Decisions]:
        for pairs in self._match_groups.iter_chunks():
            decisions = self.decide(pairs)
            yield decisions.select(decisions.is_match)

    @property
    def max_match_count(self) -> int:
        """The number of `matches`, or an upper bound if labels on exact duplicates differ."""
        return self._match_groups.count_pairs()

    @cached_property
    def _match_groups(self) -> GroupPairs:
        if self._graph.is_deduplication:
            clusters = np.unique(self.cluster_of)
            return GroupPairs(self.cluster_of, np.column_stack([clusters, clusters]))
        decisions, duplicates = self._pairwise_decisions, self._graph.duplicates
        pairs = decisions.pairs[
            self._is_same_cluster(decisions.pairs) if self._is_global else decisions.is_match
        ]
        if self._expands_duplicates and not self._is_global:
            return GroupPairs(
                duplicates.representative_of,
                deduplicate_pairs(duplicates.map_to_representatives(pairs)),
            )
        return GroupPairs(np.arange(len(self._graph.table_of)), pairs)

    @cached_property
    def _has_local_match(self) -> NDArray[np.bool_]:
        """For each record, whether it is in a matching pair before clustering."""
        decisions, representative_of = (
            self._pairwise_decisions,
            self._graph.duplicates.representative_of,
        )
        has_match = is_in_any_pair(
            decisions.pairs.compress(decisions.is_match, axis=0), len(representative_of)
        )
        if self._expands_duplicates:
            predicted = decisions.pairs.compress(decisions.is_match & ~decisions.from_label, axis=0)
            has_match |= is_in_any_pair(representative_of[predicted], len(representative_of))[
                representative_of
            ]
        return has_match

    @cached_property
    def _is_constraint(self) -> NDArray[np.bool_]:
        """For each of `_pairwise_decisions`, whether its votes constrain the clusters.

        A tie keeps its records apart like a non-match, unless match labels join them.
        """
        decisions = self._pairwise_decisions
        is_constraint, ties = decisions.from_label.copy(), np.flatnonzero(_is_tie(decisions))
        if len(ties):
            labeled_matches = decisions.pairs[decisions.from_label & decisions.is_match]
            entity_of = find_components(labeled_matches, len(self._graph.table_of))
            is_constraint[ties] = np.not_equal(*entity_of[decisions.pairs[ties]].T)
        return is_constraint

    @cached_property
    def cluster_of(self) -> NDArray[np.int64]:
        """For each record, the smallest position in its cluster."""
        cluster_of = self._match_globally() if self._is_global else self._cluster_records()
        decisions, allowed = self._pairwise_decisions, self.labels.pairs[self.labels.is_match]
        links, strengths = (
            decisions.pairs[decisions.is_match],
            decisions.probabilities[decisions.is_match],
        )
        return self._graph.vetoes.split_clusters(cluster_of, links, strengths, allowed)

    @cached_property
    def is_matched(self) -> NDArray[np.bool_]:
        """For each record, whether it is in any of the `matches`."""
        if self._graph.is_deduplication:
            return np.bincount(self.cluster_of)[self.cluster_of] > 1
        if self._is_global:
            return is_in_any_pair(self.matches.pairs, len(self._graph.table_of))
        return self._has_local_match

    @cached_property
    def review_candidates(self) -> ReviewCandidates:
        decisions = self._pairwise_decisions
        pairs, probabilities = (
            decisions.pairs[~decisions.from_label],
            decisions.probabilities[~decisions.from_label],
        )
        return find_doubts(pairs, probabilities, self.cluster_of, self.labels, self._options)

    @cached_property
    def review_band_count(self) -> int:
        """The number of `predictions` in the review band."""
        (low, high), probabilities = self._options.review_band, self.predictions.probabilities
        return int(((probabilities >= low) & (probabilities < high)).sum())

    @property
    def predictions(self) -> Decisions:
        """The final decisions on the candidates, the labeled pairs and their duplicates."""
        return (
            self._apply_clusters(self._pairwise_decisions, False)
            if self.is_collective
            else self._pairwise_decisions
        )

    def decide_out_of_fold(self, rows: NDArray[np.intp], scores: NDArray[np.float64]) -> Decisions:
        """Decide the pairs of the labels in `rows` as if they were unlabeled and had `scores`."""
        pairs = self.labels.pairs[rows]
        candidate_rows, probabilities = self._graph.find_rows(pairs), self._probabilities.copy()
        probabilities[candidate_rows[candidate_rows >= 0]] = scores[candidate_rows >= 0]
        other_rows = np.delete(np.arange(len(self.labels.pairs)), rows)
        labels = replace(
            self.labels,
            pairs=self.labels.pairs[other_rows],
            is_match=self.labels.is_match[other_rows],
        )
        resolution = Resolution(self._graph, probabilities, labels, self._options, self._score)
        is_affected = np.isin(self._component_of, self._component_of[pairs], kind="table")
        resolution._candidates = self._candidates.compress(
            is_affected[self._candidates[:, 0]], axis=0
        )
        return resolution.decide(pairs)

    def drop_labels(self) -> Resolution:
        """Return the resolution of the same scores without any label."""
        no_labels = Labels(self.labels.pairs[:0], self.labels.is_match[:0])
        return Resolution(self._graph, self._probabilities, no_labels, self._options, self._score)

    def decide(self, pairs: Pairs) -> Decisions:
        """Decide any `pairs`.

        Agrees with `matches` on candidates and labeled pairs, and for one table on all pairs within
        a cluster.
        """
        pairwise = self._decide_pairwise(pairs)
        if not self.is_collective:
            return pairwise
        keeps_match = (self._find_decided(pairs) < 0) & ~pairwise.from_label
        if self._is_global:
            keeps_match &= self._global.can_merge(pairs, self.cluster_of)
        return self._apply_clusters(pairwise, keeps_match)

    def is_outside_results(self, pairs: Pairs) -> NDArray[np.bool_]:
        """Return whether each pair is neither a candidate, nor voted on, nor within a cluster."""
        is_outside = (self._graph.find_rows(pairs) < 0) & (
            find_pair_rows(pairs, self._graph.duplicates.map_to_representatives(self._voted_pairs))
            < 0
        )
        return is_outside & ~self._is_same_cluster(pairs) if self.is_collective else is_outside

    def _apply_clusters(
        self, pairwise: Decisions, keeps_match: NDArray[np.bool_] | bool
    ) -> Decisions:
        """Override `pairwise` by the clusters, except for its matches in `keeps_match`."""
        is_match = self._is_same_cluster(pairwise.pairs) | (pairwise.is_match & keeps_match)
        is_unchanged = is_match == pairwise.is_match
        overridden = self._options.threshold * np.where(is_match, 1, BELOW_THRESHOLD_FACTOR)
        probabilities = np.where(is_unchanged, pairwise.probabilities, overridden)
        # A tie that match labels imply keeps its source, so that it stays in the review band.
        from_label = pairwise.from_label & (is_unchanged | _is_tie(pairwise))
        return Decisions(pairwise.pairs, probabilities, is_match, from_label)

    def _match_globally(self) -> NDArray[np.int64]:
        decisions = self._pairwise_decisions
        # The duplicates of a labeled match are certain, but must compete like any other pair.
        is_labeled = find_pair_rows(decisions.pairs, self.labels.pairs) >= 0
        constraints = is_labeled | (self._is_constraint & ~decisions.is_match)
        labels = Labels(decisions.pairs[constraints], decisions.is_match[constraints])
        is_local_match = decisions.is_match & ~is_labeled
        return self._global.compute_clusters(
            decisions.pairs[is_local_match], decisions.probabilities[is_local_match], labels
        )

    def _cluster_records(self) -> NDArray[np.int64]:
        decisions, record_count = self._pairwise_decisions, len(self._graph.table_of)
        # Exact duplicates become one node, since many of them would outweigh all other edges.
        is_node = self._graph.duplicates.is_representative.copy()
        is_node[self._voted_pairs] = True
        is_merged = ~is_node & self._has_local_match
        node_of = np.where(
            is_merged, self._graph.duplicates.representative_of, np.arange(record_count)
        )
        constraints = np.flatnonzero(self._is_constraint)
        constraints = constraints[is_true_for_both(is_node, decisions.pairs[constraints])]
        # Most candidates lie between components that no cluster spans.
        is_link = decisions.from_label | is_attracting_pair(decisions.probabilities, self.threshold)
        component_of = find_components(node_of[decisions.pairs[is_link]], record_count)[node_of]
        inside = decisions.select(np.equal(*component_of[decisions.pairs.T]))
        pairs, rows = factorize_pairs(make_ordered_pairs(*node_of[inside.pairs].T))
        log_odds = logit(np.bincount(rows, inside.probabilities) / np.bincount(rows))
        log_odds -= logit(self._options.threshold)
        # The cost of a clustering round grows with the records, so unpaired ones are left out.
        is_paired = is_in_any_pair(pairs, record_count)
        paired, compact_index = np.flatnonzero(is_paired), np.cumsum(is_paired) - 1
        labels = Labels(
            compact_index[decisions.pairs[constraints]], decisions.is_match[constraints]
        )

        def score_sample(sample: Pairs) -> Vector:
            probabilities = self._graph.score_without_context(paired[sample])
            return np.asarray(logit(probabilities) - logit(self._options.threshold))

        # A model that links tables has never seen a pair within one table.
        is_sampled = self._graph.is_deduplication and not self.has_explicit_candidates
        problem = len(paired), compact_index[pairs], log_odds, labels
        cluster_of = np.arange(record_count)
        cluster_of[paired] = paired[
            correlation_clusters(*problem, score_sample if is_sampled else None)
            if self._options.clustering == Clustering.CORRELATION
            else connected_clusters(*problem)
        ]
        return find_first_in_group(cluster_of[node_of])

    @cached_property
    def _component_of(self) -> NDArray[np.int64]:
        """For each record, a component that contains its cluster under any subset of the labels."""
        is_attracting = is_attracting_pair(self._probabilities, self.threshold)
        links = (
            self._candidates[is_attracting],
            self._voted_pairs,
            self._graph.duplicates.pair_with_representatives(),
        )
        return find_components(np.concatenate(links), len(self._graph.table_of))

    @cached_property
    def _pairwise_decisions(self) -> Decisions:
        """The decisions before clustering, on candidates, labeled pairs and their duplicates."""
        voted, duplicates = self._voted_pairs, self._graph.duplicates
        pair_sets = [
            self._candidates,
            voted,
            duplicates.expand_links(np.concatenate([voted, voted[:, ::-1]])),
        ]
        if self._is_global and self._expands_duplicates:
            # One-to-one matching needs a distinct partner for every duplicate.
            between_representatives = is_true_for_both(
                duplicates.is_representative, self._candidates
            )
            pair_sets.append(
                duplicates.align_members(self._candidates.compress(between_representatives, axis=0))
            )
        return self._decide_pairwise(deduplicate_pairs(*pair_sets))

    @cached_property
    def _find_decided(self) -> PairIndex:
        return PairIndex(self._pairwise_decisions.pairs)

    @cached_property
    def _is_labeled(self) -> NDArray[np.bool_]:
        """For each record, whether it or an exact duplicate is in a labeled pair."""
        representative_of = self._graph.duplicates.representative_of
        return is_in_any_pair(representative_of[self._voted_pairs], len(representative_of))[
            representative_of
        ]

    def _decide_pairwise(self, pairs: Pairs) -> Decisions:
        probabilities = np.full(len(pairs), np.nan)
        labeled_rows = np.flatnonzero(is_true_for_both(self._is_labeled, pairs))
        probabilities[labeled_rows] = get_label_probabilities(
            self.labels,
            pairs[labeled_rows],
            self._graph.duplicates.representative_of,
            self._options.tie_probability,
            self._graph.vetoes.is_vetoed(pairs[labeled_rows]),
        )
        from_label = ~np.isnan(probabilities)
        rows = self._graph.find_rows(pairs)
        if self._expands_duplicates:
            rows[rows < 0] = self._graph.find_rows(
                self._graph.duplicates.map_to_representatives(pairs[rows < 0])
            )
        is_cached, is_new = ~from_label & (rows >= 0), ~from_label & (rows < 0)
        probabilities[is_cached] = self._probabilities[rows[is_cached]]
        if is_new.any():
            if self._score is None:
                raise ValueError(f"score is None, but {is_new.sum()} pairs are not candidates")
            probabilities[is_new] = self._score(pairs[is_new])
        return Decisions(pairs, probabilities, probabilities >= self._options.threshold, from_label)

    def _is_same_cluster(self, pairs: Pairs) -> NDArray[np.bool_]:
        return np.asarray(self.cluster_of[pairs[:, 0]] == self.cluster_of[pairs[:, 1]])


def is_attracting_pair(probabilities: Vector, threshold: float) -> NDArray[np.bool_]:
    """Return which candidates can join clusters. No cluster spans two of their components."""
    return np.asarray(probabilities >= expit(logit(threshold) - NON_CANDIDATE_PENALTY))


def _is_tie(decisions: Decisions) -> NDArray[np.bool_]:
    probabilities = decisions.probabilities
    return decisions.from_label & (probabilities > 0) & (probabilities < 1)
