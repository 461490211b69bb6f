"""Routes records from splits to partitions, by the rarest keys that they share with others.

A copy of a record costs nearly as much as the record. With the default blocker, it therefore goes
only to the partitions of the keys under which it has one of its nearest neighbours, or is one.
"""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from battleship.linkage.arrays import enumerate_runs
from battleship.linkage.corpus import Corpus
from battleship.model.serialization.portable import PortableModel
from battleship.offline.linking.job import LinkJob
from battleship.offline.linking.keys import compute_keys, get_key_sources, select_rarest_keys
from battleship.offline.linking.records import build_tables, ingest_split, validate_unique_ids
from battleship.offline.linking.shuffle import stack_columns
from battleship.offline.linking.signatures import (
    SIGNATURE_BYTES,
    compute_signatures,
    find_nearest_rows,
)

# The largest share of a partition's records that one key may contribute.
MAX_KEY_SHARE = 0.1
NEIGHBOUR_COUNT = 4
# The partitions of a record after pruning.
TYPICAL_COPY_COUNT = 2.5
_SIGNATURE_COLUMNS = [f"signature {word}" for word in range(SIGNATURE_BYTES // 8)]


def count_partitions(model: PortableModel, record_count: int, part_size: int) -> int:
    """Return the number of partitions that gives each about `part_size` records."""
    if record_count <= part_size:
        return 1
    key_count = sum(source.max_key_count for source in get_key_sources(model.options.blocking))
    copy_count = TYPICAL_COPY_COUNT if _supports_signatures(model) else key_count
    return math.ceil(copy_count * record_count / part_size)


def find_keys(job: LinkJob, split: int) -> None:
    model, records = job.staging.get_model().portable, ingest_split(job, split)
    if job.partition_count == 1:
        return
    model_corpus = model.scorer.corpus
    corpus = Corpus(model_corpus.fields, build_tables(job, records), model_corpus)
    slots, keys = compute_keys(corpus, get_key_sources(model.options.blocking))
    job.get_split_store("keys").write(split, pa.table({"slot": slots, "key": keys}))
    if prunes_routes(job):
        signatures = pa.table(list(compute_signatures(corpus).T), _SIGNATURE_COLUMNS)
        job.get_split_store("signatures").write(split, signatures)
    keys, counts = np.unique(keys, return_counts=True)
    counted = pa.table({"key": keys, "count": counts, "split": np.full(len(keys), split)})
    job.get_split_shuffle("counts").write(split, counted, keys % len(job.splits))


def count_keys(job: LinkJob, bucket: int) -> None:
    """Send each split the total counts of those of its keys that could lead to a match."""
    validate_unique_ids(job, bucket)
    if job.partition_count == 1:
        return
    rows = job.get_split_shuffle("counts").read(bucket)
    keys, counts, splits = (rows[name].to_numpy() for name in ("key", "count", "split"))
    _, first_rows, key_of = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(key_of, counts).astype(np.int64)[key_of]
    is_shared = totals > 1
    if len(job.inputs) > 1:
        tables = np.array([split.table for split in job.splits])[splits]
        is_shared = np.isin(key_of, key_of[tables != tables[first_rows[key_of]]])
    shared = pa.table({"key": keys, "count": totals}).filter(is_shared)
    job.get_split_shuffle("totals").write(bucket, shared, splits[is_shared])


def select_keys(job: LinkJob, split: int) -> None:
    """Send each record's rarest shared keys to their buckets, or directly request their routes."""
    positions = job.get_positions(split)
    if job.partition_count == 1:
        return _request_routes(job, split, positions, np.zeros_like(positions))
    sources = get_key_sources(job.staging.get_model().portable.options.blocking)
    totals = job.get_split_shuffle("totals").read(split)
    split_keys = job.get_split_store("keys").read(split)
    shared = split_keys.join(totals, "key", join_type="inner", use_threads=False)
    slots, keys, counts = stack_columns(shared, "slot", "key", "count").T
    slots, keys = select_rarest_keys(slots, keys, counts, int(MAX_KEY_SHARE * job.part_size))
    rows = slots // len(sources)
    if not prunes_routes(job):
        return _request_routes(job, split, positions[rows], keys)
    postings = job.get_split_store("signatures").read(split).take(rows)
    postings = postings.append_column("position", pa.array(positions[rows]))
    job.get_split_shuffle("postings").write(
        split, postings.append_column("key", pa.array(keys)), keys % len(job.splits)
    )


def find_neighbours(job: LinkJob, bucket: int) -> None:
    """Send each record its nearest neighbours in each table, under each key of `bucket`."""
    order = [(name, "ascending") for name in ("key", _SIGNATURE_COLUMNS[0], "position")]
    postings = job.get_split_shuffle("postings").read(bucket).sort_by(order)
    keys, positions = (postings[name].to_numpy() for name in ("key", "position"))
    tables = job.get_table_indices(positions)
    signatures = stack_columns(postings, *_SIGNATURE_COLUMNS)
    # Only the first of equal records is a target. Otherwise they would be all of its neighbours.
    is_target = _starts_run(np.column_stack([keys, tables, signatures.view(np.int64)]))
    key_sizes = np.unique(keys, return_counts=True)[1].astype(np.int32)
    key_sizes = np.repeat(key_sizes, key_sizes)

    def search_table(table: int) -> pa.Table:
        queries = np.flatnonzero((tables != table) | (len(job.inputs) == 1))
        targets = np.flatnonzero(is_target & (tables == table))
        nearest, distances = find_nearest_rows(keys, signatures, queries, targets, NEIGHBOUR_COUNT)
        indices, ranks = np.nonzero(nearest >= 0)
        rows = queries[indices]
        return pa.table(
            {
                "position": positions[rows],
                "table": np.full(len(rows), table, np.int16),
                "distance": distances[indices, ranks],
                "neighbour": positions[nearest[indices, ranks]],
                "key_size": key_sizes[rows],
                "key": keys[rows],
            }
        )

    neighbours = pa.concat_tables(map(search_table, range(len(job.inputs))))
    job.get_split_shuffle("neighbours").write(
        bucket, neighbours, job.get_split_indices(neighbours["position"].to_numpy())
    )


def select_neighbours(job: LinkJob, split: int) -> None:
    """Request the routes that join each record with its nearest neighbours under any key."""
    rows = job.get_split_shuffle("neighbours").read(split)
    # The most frequent of a pair's keys is the one that most of its other pairs use too.
    order = [
        (name, "descending" if name == "key_size" else "ascending") for name in rows.schema.names
    ]
    rows = rows.sort_by(order)
    rows = rows.filter(_starts_run(stack_columns(rows, "position", "neighbour")))
    queries = np.cumsum(_starts_run(stack_columns(rows, "position", "table"))) - 1
    rows = rows.filter(enumerate_runs(np.bincount(queries))[1] < NEIGHBOUR_COUNT)
    pairs = stack_columns(rows, "position", "neighbour")
    _request_routes(job, split, pairs.ravel(), np.repeat(rows["key"].to_numpy(), 2))


def route_records(job: LinkJob, split: int) -> None:
    records = job.get_split_store("records").read(split).drop_columns("id")
    routes = np.unique(job.get_split_shuffle("routes").read(split)["route"].to_numpy())
    positions, partitions = np.divmod(routes, job.partition_count)
    rows = np.searchsorted(job.get_positions(split), positions)
    job.get_shuffle_to_partitions("partitions").write(split, records.take(rows), partitions)


def prunes_routes(job: LinkJob) -> bool:
    return job.partition_count > 1 and _supports_signatures(job.staging.get_model().portable)


def _supports_signatures(model: PortableModel) -> bool:
    """Signatures approximate only the default blocker, and only within one script."""
    has_two_scripts = any(field.traits.transliteration for field in model.scorer.corpus.fields)
    return not (model.options.blocking.blockers or has_two_scripts)


def _starts_run(rows: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return whether each row differs from the one before it."""
    return np.asarray(np.diff(rows, axis=0, prepend=~rows[:1]).any(axis=1))


def _request_routes(
    job: LinkJob, writer: int, positions: NDArray[np.int64], keys: NDArray[np.int64]
) -> None:
    """Have each of `positions` sent to the partition of its key."""
    routes = np.unique(positions * job.partition_count + keys % job.partition_count)
    job.get_split_shuffle("routes").write(
        writer, pa.table({"route": routes}), job.get_split_indices(routes // job.partition_count)
    )
