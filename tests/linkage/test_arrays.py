import numpy as np
import pytest

from battleship.linkage.arrays import factorize_rows, find_first_in_group


@pytest.mark.parametrize("scale", [1, 2**19, 2**40])
def test_factorize_rows_equals_np_unique(scale):
    cells = scale * np.random.default_rng(0).integers(3, size=(200, 4))
    for actual, expected in zip(
        factorize_rows(cells), np.unique(cells, axis=0, return_inverse=True), strict=True
    ):
        assert np.array_equal(actual, expected)


@pytest.mark.parametrize("spacing", [1, 2**40])
@pytest.mark.parametrize("count", [0, 1, 50])
def test_each_position_gets_the_first_of_its_group(spacing, count):
    groups = np.random.default_rng(0).integers(-10, 10, count) * spacing
    assert find_first_in_group(groups).tolist() == [
        groups.tolist().index(group) for group in groups
    ]
