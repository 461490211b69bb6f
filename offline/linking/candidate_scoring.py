"""Blocks and scores each partition, then applies context across partitions.

A pair's competitors may come from other partitions. So the pair is shuffled to the split of its
first record and then to that of its second, which have received all competing pairs of their
records. As in a session, competitors are pairs of representatives. Exact duplicates have the same
keys, so all partitions agree on the representatives.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from battleship.linkage.arrays import Vector, iter_slices
from battleship.linkage.blocking import block
from battleship.linkage.blocking.planner import RetrievalPlanner
from battleship.linkage.blocking.view_indexes import ViewIndexes
from battleship.linkage.corpus import Corpus
from battleship.linkage.pairs import NO_PAIRS, deduplicate_pairs, factorize_pairs
from battleship.linkage.records import Pairs
from battleship.linkage.rules.vetoes import Vetoes
from battleship.model.features.record_pairs import RecordPairs
from battleship.model.matchers.base import Matcher
from battleship.model.matchers.overrides import apply_vetoes
from battleship.model.resolution import is_attracting_pair
from battleship.model.training.context import (
    MIN_COMPETING_LOG_ODDS,
    CompetingScores,
    apply_context_weights,
    compute_margin_features,
)
from battleship.offline.linking.job import LinkJob
from battleship.offline.linking.records import prepare_records
from battleship.offline.linking.shuffle import stack_columns

PAIR_COLUMNS, REPRESENTATIVE_COLUMNS = (
    ("first", "second"),
    ("first_representative", "second_representative"),
)
_SCORING_BATCH_SIZE = 200_000


def block_and_score(job: LinkJob, partition: int) -> None:
    records = job.get_shuffle_to_partitions("partitions").read(partition)
    positions = records["position"].to_numpy()
    pairs, representatives = NO_PAIRS, NO_PAIRS
    log_odds, limits = np.empty(0), np.empty(0, np.float32)
    # With one table, blocking would deduplicate it.
    if len(np.unique(job.get_table_indices(positions))) >= min(len(job.inputs), 2):
        pairs, representatives, log_odds, limits = _score_partition(job, records)
    pairs, representatives = positions[pairs], positions[representatives]
    columns = dict(
        zip(PAIR_COLUMNS + REPRESENTATIVE_COLUMNS, (*pairs.T, *representatives.T), strict=True)
    )
    scored, split_indices = (
        pa.table({**columns, "log_odds": log_odds, "limit": limits}),
        job.get_split_indices(representatives),
    )
    job.get_shuffle_from_partitions("scored").write(partition, scored, split_indices[:, 0])

    rows = np.flatnonzero(
        (log_odds > MIN_COMPETING_LOG_ODDS) & (representatives[:, 0] != representatives[:, 1])
    )
    competitors = scored.drop_columns([*PAIR_COLUMNS, "limit"]).take(np.repeat(rows, 2))
    job.get_shuffle_from_partitions("competitors").write(
        partition, competitors, split_indices[rows].ravel()
    )


def join_first_competitors(job: LinkJob, split: int) -> int:
    """Add the first record's competing score, and return the number of distinct candidates."""
    scored = job.get_shuffle_from_partitions("scored").read(split)
    _, pair_of = factorize_pairs(stack_columns(scored, *PAIR_COLUMNS))
    scored = scored.take(np.unique(pair_of, return_index=True)[1])
    representatives = stack_columns(scored, *REPRESENTATIVE_COLUMNS)
    scored = scored.append_column(
        "first_competing_score", pa.array(_get_competing_scores(job, split, representatives)[0])
    )
    job.get_split_shuffle("first_side_joined").write(
        split, scored, job.get_split_indices(representatives[:, 1])
    )
    return len(scored)


def apply_context(job: LinkJob, split: int) -> None:
    """Add the second record's competing score, and store the final probabilities."""
    model, scored = (
        job.staging.get_model().portable,
        job.get_split_shuffle("first_side_joined").read(split),
    )
    competing_scores = _get_competing_scores(
        job, split, stack_columns(scored, *REPRESENTATIVE_COLUMNS)
    )
    competing_scores[0] = scored["first_competing_score"].to_numpy()
    features = compute_margin_features(
        scored["log_odds"].to_numpy(), competing_scores, len(job.inputs) == 1
    )
    probabilities = model.scorer.to_probabilities(
        apply_context_weights(features, model.context_weights, scored["limit"].to_numpy())
    )
    candidates = scored.select(PAIR_COLUMNS).append_column("probability", pa.array(probabilities))
    job.get_split_store("probabilities").write(split, candidates)
    job.get_split_store("links").write(
        split,
        scored.select(PAIR_COLUMNS).filter(
            is_attracting_pair(probabilities, job.decision.threshold)
        ),
    )


def _score_partition(
    job: LinkJob, records: pa.Table
) -> tuple[Pairs, Pairs, Vector, NDArray[np.float32]]:
    """Return the blocked pairs of `records`, their representatives, and their `score_pairs`."""
    model = job.staging.get_model().portable
    corpus, duplicates, vetoes = prepare_records(job, records)
    pairs = block(corpus, duplicates, model.options.blocking, is_partition=job.partition_count > 1)
    if not model.options.blocking.blockers:
        planner = RetrievalPlanner(ViewIndexes(corpus, duplicates), pairs)
        plan = planner.create_plan(
            model.scorer.matcher.score(RecordPairs(corpus, planner.pilot.pairs))
        )
        pairs = deduplicate_pairs(planner.initial_pairs, planner.find_pairs(plan))
    scores = score_pairs(model.scorer.matcher, corpus, vetoes, pairs)
    return pairs, duplicates.map_to_representatives(pairs), *scores


def score_pairs(
    matcher: Matcher, corpus: Corpus, vetoes: Vetoes, pairs: Pairs
) -> tuple[Vector, NDArray[np.float32]]:
    """Return the log-odds without context, and their limits, holding one batch's features."""
    log_odds, limits = [np.empty(0)], [np.empty(0, np.float32)]
    for rows in iter_slices(len(pairs), _SCORING_BATCH_SIZE):
        batch = RecordPairs(corpus, pairs[rows])
        log_odds.append(apply_vetoes(vetoes, batch.pairs, matcher.score(batch)))
        limits.append(matcher.compute_limits(batch))
    return np.concatenate(log_odds), np.concatenate(limits)


def _get_competing_scores(job: LinkJob, split: int, representatives: Pairs) -> NDArray[np.float64]:
    """Return a row for each side. A value is valid only if that side's record is in `split`."""
    if not len(representatives):
        return np.empty((2, 0))
    competitors = job.get_shuffle_from_partitions("competitors").read(split)
    all_pairs = np.concatenate(
        [stack_columns(competitors, *REPRESENTATIVE_COLUMNS), representatives]
    )
    positions, local_pairs = np.unique(all_pairs, return_inverse=True)
    competing_pairs, queried_pairs = np.split(local_pairs.reshape(-1, 2), [len(competitors)])
    competing_scores = CompetingScores(
        competing_pairs, competitors["log_odds"].to_numpy(), job.get_table_indices(positions)
    )
    return competing_scores.get_strongest(queried_pairs)
