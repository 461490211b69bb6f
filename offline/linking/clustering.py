"""Turns scored candidates into matches and clusters.

No cluster extends beyond a connected component of the attracting pairs, so groups of whole
components are resolved independently.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from battleship.linkage.arrays import Vector
from battleship.linkage.pairs import NO_PAIRS, PairIndex, find_components
from battleship.linkage.records import Labels, Pairs
from battleship.model.resolution import CandidateGraph, Resolution
from battleship.offline.linking.candidate_scoring import PAIR_COLUMNS, score_pairs
from battleship.offline.linking.job import LinkJob
from battleship.offline.linking.records import prepare_records
from battleship.offline.linking.shuffle import stack_columns
from battleship.offline.scoring import compute_bands

_NO_COMPONENT = -1
_COMPONENTS_FILE = "components.npy"
_NO_LABELS = Labels(NO_PAIRS, np.empty(0, np.bool_))


def compute_components(job: LinkJob, _: int) -> None:
    """Store each record's component. This is the only task that sees all records' positions."""
    store = job.get_split_store("links")
    links = np.concatenate(
        [stack_columns(store.read(split), *PAIR_COLUMNS) for split in range(len(job.splits))]
    )
    roots = find_components(links, job.record_count)
    component_of = np.full(job.record_count, _NO_COMPONENT)
    # Consecutive numbers distribute the components evenly over the groups.
    component_numbers = np.cumsum(np.bincount(roots[links[:, 0]], minlength=len(roots)) > 0)
    for side in links.T:
        component_of[side] = component_numbers[roots[side]]
    with (
        job.staging.write_file(_COMPONENTS_FILE) as temporary_path,
        temporary_path.open("wb") as file,
    ):
        np.save(file, component_of)


def group_components(job: LinkJob, split: int) -> None:
    """Send each component's records and internal candidates to its group."""
    component_of = np.load(job.staging.path / _COMPONENTS_FILE, mmap_mode="r")
    candidates, split_components = (
        job.get_split_store("probabilities").read(split),
        component_of[job.get_positions(split)],
    )
    first, second = component_of[stack_columns(candidates, *PAIR_COLUMNS)].T
    for name, rows, component in (
        ("members", job.get_split_store("records").read(split), split_components),
        ("candidates", candidates, np.where(first == second, first, _NO_COMPONENT)),
    ):
        is_sent = component != _NO_COMPONENT
        job.get_split_shuffle(name).write(
            split, rows.filter(is_sent), component[is_sent] % len(job.splits)
        )


def resolve_group(job: LinkJob, group: int) -> tuple[int, int]:
    """Write the group's results, and return its match count and cluster count."""
    records = job.get_split_shuffle("members").read(group)
    positions, ids = records["position"].to_numpy(), records["id"].cast(pa.string())
    names = pa.array([table.name for table in job.staging.get_model().portable.tables])
    tables = names.take(job.get_table_indices(positions))
    pairs, probabilities, cluster_of = _resolve_records(job, records, group)

    matches = {
        f"{side}_{suffix}": column.take(rows)
        for side, rows in zip(("left", "right"), pairs.T, strict=True)
        for suffix, column in (("table", tables), ("id", ids))
    }
    matches |= {"probability": probabilities, "band": compute_bands(job.decision, probabilities)}
    job.staging.write_result(pa.table(matches), group, "matches")

    sizes = np.bincount(cluster_of)
    members = pa.table({"cluster_id": positions[cluster_of], "table": tables, "id": ids})
    clusters = members.filter(sizes[cluster_of] > 1).sort_by("cluster_id")
    job.staging.write_result(clusters, group, "clusters")
    return len(pairs), int((sizes > 1).sum())


def _resolve_records(
    job: LinkJob, records: pa.Table, group: int
) -> tuple[Pairs, Vector, NDArray[np.int64]]:
    if not len(records):
        return NO_PAIRS, np.empty(0), np.empty(0, np.int64)
    candidates = (
        job.get_split_shuffle("candidates")
        .read(group)
        .sort_by([(name, "ascending") for name in PAIR_COLUMNS])
    )
    pairs = np.searchsorted(
        records["position"].to_numpy(), stack_columns(candidates, *PAIR_COLUMNS)
    )
    corpus, duplicates, vetoes = prepare_records(job, records)
    scorer = job.staging.get_model().portable.scorer

    def score_sample(sample: Pairs) -> Vector:
        return scorer.to_probabilities(score_pairs(scorer.matcher, corpus, vetoes, sample)[0])

    graph = CandidateGraph(
        pairs, PairIndex(pairs), corpus.table_of, len(job.inputs), duplicates, vetoes, score_sample
    )
    resolution = Resolution(graph, candidates["probability"].to_numpy(), _NO_LABELS, job.decision)
    predictions = resolution.predictions
    is_match = predictions.is_match
    return predictions.pairs[is_match], predictions.probabilities[is_match], resolution.cluster_of
