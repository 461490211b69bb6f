import numpy as np
import pytest

from battleship.offline.linking.signatures import (
    SIGNATURE_BYTES,
    compute_signatures,
    find_nearest_rows,
)
from tests.support.linkage import build_corpus


@pytest.mark.parametrize("seed", range(3))
def test_the_nearest_rows_equal_those_of_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    keys, tables = np.sort(rng.integers(25, size=200)), rng.integers(3, size=200)
    signatures = rng.integers(2**64, size=(200, SIGNATURE_BYTES // 8), dtype=np.uint64)

    queries, targets = np.flatnonzero(tables < 2), np.flatnonzero(tables > 0)

    nearest, distances = find_nearest_rows(keys, signatures, queries, targets, 4)

    for index, row in enumerate(queries):
        all_distances = np.bitwise_count(signatures ^ signatures[row]).sum(axis=1)
        others = targets[(keys[targets] == keys[row]) & (targets != row)]
        expected = others[np.argsort(all_distances[others], kind="stable")[:4]]
        assert nearest[index].tolist() == [*expected, *[-1] * (4 - len(expected))]
        assert distances[index, : len(expected)].tolist() == all_distances[expected].tolist()


def test_a_typo_moves_a_signature_less_than_another_record():
    names = ["maria olsen 14 alder road", "maria olson 14 alder road", "peter marsh 7 quay road"]
    first, *others = compute_signatures(build_corpus({"name": names}))
    typo_distance, other_distance = np.bitwise_count(first ^ others).sum(axis=1)
    assert typo_distance < 0.7 * other_distance
