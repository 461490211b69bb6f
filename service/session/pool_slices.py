"""Encodes the selection pool as PoolSlice messages, for Redis and for the matcher's stream."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.pairs import find_pair_rows
from battleship.linkage.records import Pairs
from battleship.selection.pool import UNLABELED, Pool
from battleship.service.common.arrays import pack_array, unpack_array
from battleship.service.session.label_state import LabelState
from battleship.service.session.record_index import RecordKeys
from battleship.v1.matcher_service_pb2 import Array, PoolSlice

# The number of unanswered pairs that each model version publishes to Redis.
SNAPSHOT_PAIRS = 2_000
# A transformer's 768 dimensions would make each version write 4.6 MB.
SNAPSHOT_DIMENSIONS = 64


def reduce_dimensions(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Project `vectors` on their principal axes, uncentred, which nearly preserves cosines."""
    if vectors.shape[1] <= SNAPSHOT_DIMENSIONS:
        return vectors
    _, axes = np.linalg.eigh(vectors.T @ vectors)
    return np.asarray(vectors @ axes[:, -SNAPSHOT_DIMENSIONS:])


def build_pool_slice(
    pairs: Pairs,
    is_selectable: NDArray[np.bool_],
    probabilities: NDArray[np.floating],
    vectors: NDArray[np.float32],
    complete: bool,
) -> PoolSlice:
    return PoolSlice(
        pairs=pack_array(pairs),
        askable=pack_array(is_selectable),
        probabilities=pack_array(probabilities),
        # Half precision suffices for neighbour search, and halves the bytes per version.
        vectors=pack_array(vectors.astype(np.float16)),
        complete=complete,
    )


def convert_to_keys(snapshot: PoolSlice, keys: RecordKeys) -> PoolSlice:
    """Replace positions with record keys in place, so that the slice survives a change."""
    for pairs, *_ in _get_array_groups(snapshot):
        pairs.CopyFrom(pack_array(keys.to_keys(unpack_array(pairs))))
    return snapshot


def convert_to_positions(stored: PoolSlice, keys: RecordKeys) -> PoolSlice:
    """Replace record keys with positions in place, and drop pairs with a removed record."""
    for pairs, *row_arrays in _get_array_groups(stored):
        positions, is_present = keys.find_positions(unpack_array(pairs))
        pairs.CopyFrom(pack_array(positions))
        for array in () if is_present.all() else row_arrays:
            array.CopyFrom(pack_array(unpack_array(array)[is_present]))
    return stored


def _get_array_groups(part: PoolSlice) -> Iterator[tuple[Array, ...]]:
    """Yield each array of pairs, followed by the arrays that have a row for each pair."""
    yield part.pairs, part.askable, part.probabilities, part.vectors
    if part.HasField("audit_pairs"):
        yield part.audit_pairs, part.audit_probabilities
    if part.HasField("disagreement_pairs"):
        yield part.disagreement_pairs, part.disagreement_probabilities


@dataclass(frozen=True)
class ScoredPool:
    """The decoded pool of one model version."""

    model_version: int
    pairs: Pairs
    is_selectable: NDArray[np.bool_]
    probabilities: NDArray[np.floating]
    vectors: NDArray[np.float32]
    complete: bool

    @classmethod
    def from_slices(cls, slices: Sequence[PoolSlice], model_version: int) -> ScoredPool:
        return cls(
            model_version,
            pairs=np.concatenate([unpack_array(part.pairs) for part in slices]),
            is_selectable=np.concatenate([unpack_array(part.askable) for part in slices]),
            probabilities=np.concatenate([unpack_array(part.probabilities) for part in slices]),
            vectors=np.concatenate(
                [unpack_array(part.vectors) for part in slices], dtype=np.float32
            ),
            complete=slices[0].complete,
        )

    def to_selection_pool(self, label_state: LabelState, available: NDArray[np.bool_]) -> Pool:
        # The index of an unlabeled pair is -1, which selects UNLABELED.
        labels = np.r_[label_state.labels.is_match, UNLABELED][
            find_pair_rows(self.pairs, label_state.labels.pairs)
        ]
        return Pool(
            vectors=self.vectors,
            probabilities=self.probabilities,
            labels=labels.astype(np.int8),
            available=available,
            match_count=label_state.match_count,
            non_match_count=len(label_state.decided) - label_state.match_count,
        )
