"""Self-training: pseudo-labels from scores with context, which are more accurate than pair scores.

They let the matcher learn word weights that a few hundred labels do not cover.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit

from battleship.linkage.pairs import find_pair_rows, is_in_any_pair
from battleship.linkage.records import Pairs
from battleship.model.matchers.base import Examples, Matcher
from battleship.model.matchers.overrides import compute_distinction
from battleship.model.training.candidate_set import CandidateSet
from battleship.model.training.context import Context

MAX_PSEUDO_LABELS = 2500
PSEUDO_LABEL_WEIGHT = 0.15
# The top-scoring pairs are taken, this many per predicted match, so the negatives are hard ones.
PSEUDO_LABELS_PER_MATCH = 3
# A learner without a prior also needs easy negatives.
MAX_EASY_NEGATIVES = 500
# Multiplies the teacher's log-odds. Otherwise the student would only reproduce its uncertainty.
SHARPENING = 2.0
# The log-odds from which two records count as partners.
PARTNER_LOG_ODDS = 1.0
# Common partners that do not count for a pair with a distinction: Fund II and III resemble Fund.
DISTINCTION_PARTNER_COUNT = 2


def fit_teacher(candidate_set: CandidateSet, *examples: Examples) -> Matcher:
    """The teacher is always the default matcher, since it needs the fewest labels."""
    unlimited = replace(candidate_set.prior_matcher, relative_limit=np.inf, series_limit=np.inf)
    return unlimited.fit(*examples)


def generate_pseudo_labels(teacher: Context, seed: int, *examples: Examples) -> Examples:
    """Return soft targets for the blocked pairs outside `examples[0]`.

    The matcher of `teacher` is that of `fit_teacher` for `examples`.
    """
    candidate_set = teacher.candidate_set
    log_odds, pairs = (
        teacher.score(candidate_set.blocked, teacher.fit(*examples)),
        candidate_set.blocked.pairs,
    )
    # Exact duplicates would only repeat their representatives.
    log_odds[~candidate_set.is_between_representatives] = -np.inf
    rows = _select_training_rows(candidate_set, log_odds, seed)
    voted_pairs = candidate_set.duplicates.map_to_representatives(examples[0].pairs.pairs)
    rows = rows[find_pair_rows(pairs[rows], voted_pairs) < 0]
    sample = candidate_set.blocked.take(rows)
    targets = expit(SHARPENING * log_odds[rows])
    if candidate_set.is_deduplication:
        # Records that share half of their partners match, however dissimilar they are.
        partners = pairs.take(np.flatnonzero(log_odds > PARTNER_LOG_ODDS), axis=0)
        discounts = DISTINCTION_PARTNER_COUNT * compute_distinction(sample.features)
        shared = _compute_partner_overlap(
            pairs[rows], partners, discounts, len(candidate_set.table_of)
        )
        targets = np.maximum(targets, (2 * shared).clip(max=1))
    return Examples(sample, targets, PSEUDO_LABEL_WEIGHT)


def _select_training_rows(
    candidate_set: CandidateSet, log_odds: NDArray[np.float64], seed: int
) -> NDArray[np.intp]:
    pair_count = int(np.count_nonzero(candidate_set.is_between_representatives))
    top_count = min(PSEUDO_LABELS_PER_MATCH * int(np.count_nonzero(log_odds > 0)), pair_count)
    top_rows = candidate_set.sample_top_rows(log_odds, top_count, MAX_PSEUDO_LABELS, seed)
    if candidate_set.options.rules.learner:
        easy_rows = np.argsort(-log_odds, kind="stable")[top_count:pair_count]
        return np.concatenate([top_rows, easy_rows[:: len(easy_rows) // MAX_EASY_NEGATIVES + 1]])
    return top_rows


def _compute_partner_overlap(
    pairs: Pairs, partners: Pairs, discounts: NDArray[np.float32], record_count: int
) -> NDArray[np.float64]:
    """Return each pair's common partners less its discount, over the smaller partner count."""
    is_queried = is_in_any_pair(pairs, record_count)
    edges = np.concatenate(
        [directed[is_queried[directed[:, 0]]] for directed in (partners, partners[:, ::-1])]
    )
    graph = csr_array((np.ones(len(edges)), tuple(edges.T)), shape=(record_count, record_count))
    shared = graph[pairs[:, 0]].multiply(graph[pairs[:, 1]]).sum(axis=1) - discounts
    return np.asarray(shared / np.diff(graph.indptr)[pairs].min(axis=1).clip(min=1))
