"""Array utilities: factorization, groups and ranges."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import count

import numpy as np
from numpy.typing import NDArray

type Vector = NDArray[np.float64]


def factorize_texts(texts: Sequence[str]) -> tuple[list[str], NDArray[np.int32]]:
    """Return the distinct `texts` in order of appearance, and each text's index among them."""
    id_of = defaultdict[str, int](count().__next__)
    ids = np.fromiter(map(id_of.__getitem__, texts), np.int32, len(texts))
    return list(id_of), ids


def factorize_rows(cells: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
    """Return the distinct rows of non-negative `cells` and their inverse, like `np.unique(axis=0)`.

    Packing several columns into each sort key is many times faster.
    """
    bit_count = int(cells.max(initial=1)).bit_length()
    keys = [
        reduce(lambda key, column: key << bit_count | column, cells.T[columns])
        for columns in iter_slices(cells.shape[1], 63 // bit_count)
    ]
    order = np.lexsort(keys[::-1])
    is_new = np.any([np.diff(key[order], prepend=-1) != 0 for key in keys], axis=0)
    ids = np.empty(len(cells), np.intp)
    ids[order] = np.cumsum(is_new) - 1
    return cells[order[is_new]], ids


def view_as_unsigned(values: NDArray[np.integer]) -> NDArray[np.uint32]:
    """Return `values` as uint32, so that numba skips its check for negative indices."""
    return values.astype(np.int32, copy=False).view(np.uint32)


def find_first_in_group(group_of: NDArray[np.integer]) -> NDArray[np.int64]:
    """Return, for each position, the smallest position with the same `group_of`."""
    group = group_of - group_of.min(initial=0)
    # Group ids are usually positions, which need no sorting to be made dense.
    if group.max(initial=0) > 4 * len(group):
        group = np.unique(group, return_inverse=True)[1]
    first_positions = np.full(group.max(initial=0) + 1, len(group))
    np.minimum.at(first_positions, group, np.arange(len(group)))
    return np.asarray(first_positions[group])


def enumerate_runs(lengths: NDArray[np.integer]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the run index and the offset of each item in consecutive runs of `lengths`."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - (np.cumsum(lengths) - lengths)[run]


def concatenate_ranges(starts: NDArray[np.integer], sizes: NDArray[np.integer]) -> NDArray[np.intp]:
    """Return the concatenation of `range(start, start + size)` for all `starts` and `sizes`."""
    values = np.arange(sizes.sum())
    values += np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
    return values


def iter_slices(length: int, size: int) -> Iterator[slice]:
    """Yield consecutive slices of at most `size` items that cover `length` items."""
    return (slice(start, start + size) for start in range(0, length, size))
