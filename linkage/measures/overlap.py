"""Idf-weighted overlap measures of token sets, computed for many pairs at once."""

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import view_as_unsigned
from battleship.linkage.kernels import compile_without_allocation, prefetch, prefetch_pairs
from battleship.linkage.records import Pairs
from battleship.linkage.stored_names import OverlapMeasure
from battleship.linkage.text.token_sets import TokenSets

_HAS_DIGIT, _IN_LEFT = 1, 2
# A look-up, because the compiler would turn a multiplication by a bit into a branch.
_AS_FLOAT = np.array([0.0, 1.0])


def compute_overlap(token_sets: TokenSets, pairs: Pairs) -> NDArray[np.float32]:
    """Return a column per OverlapMeasure: from 0 to 1, or NaN where it is undefined."""
    measures = np.full((len(pairs), len(OverlapMeasure)), np.nan, dtype=np.float32)
    starts, tokens = token_sets.matrix.indptr, view_as_unsigned(token_sets.matrix.indices)
    flags, pairs = token_sets.has_digit.astype(np.uint8), np.ascontiguousarray(pairs)
    _fill_overlap(starts, tokens, token_sets.idf, flags, pairs, measures)
    return measures


@compile_without_allocation  # type: ignore[untyped-decorator]
def _fill_overlap(
    starts: NDArray[np.int32],
    tokens: NDArray[np.uint32],
    idf: NDArray[np.float64],
    flags: NDArray[np.uint8],
    pairs: Pairs,
    out: NDArray[np.float32],
) -> None:
    """`flags` has _HAS_DIGIT for each token. Marking tokens there is faster than a merge."""
    for pair in range(len(pairs)):
        prefetch_pairs(starts, tokens, pairs, pair)
        left = tokens[starts[pairs[pair, 0]] : starts[pairs[pair, 0] + 1]]
        right = tokens[starts[pairs[pair, 1]] : starts[pairs[pair, 1] + 1]]
        if len(left) == 0 or len(right) == 0:
            continue
        for token in left:
            flags[token] |= _IN_LEFT
            prefetch(idf, token)
        squares = weights = digits = shared_squares = shared_weights = shared_digits = 0.0
        rarest_shared = rarest_unshared = 0.0
        for token in right:
            weight, flag = idf[token], flags[token]
            flags[token] = flag & _HAS_DIGIT
            shared, has_digit = weight * _AS_FLOAT[flag >> 1], _AS_FLOAT[flag & _HAS_DIGIT]
            squares, shared_squares = squares + weight * weight, shared_squares + shared * shared
            weights, shared_weights = weights + weight, shared_weights + shared
            digits, shared_digits = digits + weight * has_digit, shared_digits + shared * has_digit
            rarest_shared = max(rarest_shared, shared)
            rarest_unshared = max(rarest_unshared, weight - shared)
        # Only the unshared tokens are still marked.
        left_squares = left_weights = left_digits = left_rarest_unshared = 0.0
        for token in left:
            weight, flag = idf[token], flags[token]
            flags[token] = flag & _HAS_DIGIT
            left_squares, left_weights = left_squares + weight * weight, left_weights + weight
            left_digits += weight * _AS_FLOAT[flag & _HAS_DIGIT]
            left_rarest_unshared = max(left_rarest_unshared, weight * _AS_FLOAT[flag >> 1])
        out[pair, 0] = np.sqrt(shared_squares / left_squares * (shared_squares / squares))
        out[pair, 1] = shared_weights / max(left_weights, weights)
        out[pair, 2] = shared_weights / min(left_weights, weights)
        out[pair, 3] = rarest_shared
        out[pair, 4] = min(left_rarest_unshared, rarest_unshared)
        out[pair, 5] = max(left_rarest_unshared, rarest_unshared)
        if left_digits and digits:
            out[pair, 6] = (shared_digits / left_digits + shared_digits / digits) / 2
            out[pair, 7] = shared_digits < min(left_digits, digits)
