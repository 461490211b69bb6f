"""The numba kernels of the inverted index: shortlist by rare tokens, then rank by all trigrams.

A large index exceeds the processor's caches, so each step prefetches what the next one reads.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.kernels import (
    RaggedArray,
    compile_without_allocation,
    prefetch,
    prefetch_range,
)

# Hash table slots per posting. At this load, collisions are too rare to cost mispredictions.
_SLOTS_PER_POSTING = 8
_HASH_MULTIPLIER = 0x9E3779B1
# Sums count as tied if they differ by less than the highest one over two to this power.
_BISECTION_STEPS = 10
_PREFETCH_DISTANCE = 4


class Postings(NamedTuple):
    """Token t occurs in `rows[starts[t] : starts[t + 1]]`. A long list may be truncated."""

    starts: NDArray[np.int64]
    rows: NDArray[np.uint32]
    # For each of `rows`, its inverse norm, scaled to at most 255.
    impacts: NDArray[np.uint8]
    # By token. A query reads its posting lists in ascending order of their priority.
    priorities: NDArray[np.uint32]
    weights: NDArray[np.uint8]


class RankingTokens(NamedTuple):
    """Row r has `items[spans[r, 0] : spans[r, 1]]`, which are counted from `first_token`."""

    spans: NDArray[np.int64]
    items: NDArray[np.uint32]
    norms: NDArray[np.float32]
    first_token: int
    weights: NDArray[np.float32]


class _Buffers(NamedTuple):
    # The query's tokens, each with its priority in the upper half.
    keys: NDArray[np.uint64]
    # By posting that the query has read.
    rows: NDArray[np.uint32]
    sums: NDArray[np.int32]
    slots: NDArray[np.uint32]
    # A hash table from a row to its first index in `rows` plus 1, or 0 for an empty slot.
    first_indices: NDArray[np.uint32]
    # By ranking token: its weight if the query has it, and else 0.
    query_weights: NDArray[np.float32]
    scores: NDArray[np.float32]


@compile_without_allocation  # type: ignore[untyped-decorator]
def count_postings(
    spans: NDArray[np.int64], items: NDArray[np.uint32], counts: NDArray[np.int64]
) -> None:
    """Add to `counts` how often each token occurs in the `spans` of `items`."""
    for row in range(len(spans)):
        _prefetch_span(items, spans, row + _PREFETCH_DISTANCE)
        for token in items[spans[row, 0] : spans[row, 1]]:
            counts[token] += 1


@compile_without_allocation  # type: ignore[untyped-decorator]
def append_tokens(
    spans: NDArray[np.int64],
    items: NDArray[np.uint32],
    first_token: int,
    ends: NDArray[np.int64],
    tokens: NDArray[np.uint32],
) -> None:
    """Write each row's span of `items`, plus `first_token`, to `tokens`, and advance its end."""
    for row in range(len(spans)):
        _prefetch_span(items, spans, row + _PREFETCH_DISTANCE)
        end = ends[row]
        for token in items[spans[row, 0] : spans[row, 1]]:
            tokens[end] = first_token + token
            end += 1
        ends[row] = end


@compile_without_allocation  # type: ignore[untyped-decorator]
def fill_postings(
    spans: NDArray[np.int64],
    items: NDArray[np.uint32],
    row_impacts: NDArray[np.uint8],
    free_ranges: NDArray[np.int64],
    rows: NDArray[np.uint32],
    impacts: NDArray[np.uint8],
) -> None:
    """Append each row to the lists of its tokens, as long as their `free_ranges` of `rows` last."""
    for row in range(len(spans)):
        _prefetch_span(items, spans, row + _PREFETCH_DISTANCE)
        for token in items[spans[row, 0] : spans[row, 1]]:
            entry = free_ranges[token, 0]
            if entry < free_ranges[token, 1]:
                rows[entry], impacts[entry] = row, row_impacts[row]
                free_ranges[token, 0] = entry + 1


def search_postings(
    postings: Postings,
    ranking: RankingTokens,
    queries: RaggedArray[np.uint32],
    max_postings: int,
    shortlist_size: int,
    count: int,
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return each query's nearest rows, padded with -1, and their cosines times its own norm."""
    nearest = np.full((len(queries.starts) - 1, count), -1, np.int32)
    products = np.zeros(nearest.shape, np.float32)
    buffers = _Buffers(
        keys=np.empty(np.diff(queries.starts).max(initial=0), np.uint64),
        rows=np.empty(max_postings, np.uint32),
        sums=np.empty(max_postings, np.int32),
        slots=np.empty(max_postings, np.uint32),
        first_indices=np.zeros(1 << (_SLOTS_PER_POSTING * max_postings).bit_length(), np.uint32),
        query_weights=np.zeros(len(ranking.weights), np.float32),
        scores=np.empty(shortlist_size, np.float32),
    )
    _search(postings, ranking, queries, buffers, nearest, products)
    return nearest, products


@compile_without_allocation  # type: ignore[untyped-decorator]
def _search(
    postings: Postings,
    ranking: RankingTokens,
    queries: RaggedArray[np.uint32],
    buffers: _Buffers,
    nearest: NDArray[np.int32],
    products: NDArray[np.float32],
) -> None:
    starts, items = queries
    for query in range(len(nearest)):
        for token in items[starts[query + 1] : starts[min(query + 2, len(nearest))]]:
            prefetch(postings.priorities, token)
        tokens = items[starts[query] : starts[query + 1]]
        key_count = _select_tokens(postings, tokens, len(buffers.rows), buffers.keys)
        count = _read_postings(postings, buffers.keys[:key_count], buffers.rows, buffers.sums)
        rows, sums = buffers.rows[:count], buffers.sums[:count]
        _merge_repetitions(rows, sums, buffers.slots, buffers.first_indices)
        count = _keep_top_rows(rows, sums, len(buffers.scores))
        scores = buffers.scores[:count]
        _score_rows(ranking, tokens, rows[:count], buffers.query_weights, scores)
        for i in range(count):
            # For a list this short, counting the higher scores is faster than sorting.
            rank = _count_above(scores, scores[i])
            while rank < nearest.shape[1] and nearest[query, rank] >= 0:
                rank += 1
            if rank < nearest.shape[1]:
                nearest[query, rank], products[query, rank] = rows[i], scores[i]


@compile_without_allocation  # type: ignore[untyped-decorator]
def _select_tokens(
    postings: Postings, tokens: NDArray[np.uint32], max_postings: int, keys: NDArray[np.uint64]
) -> int:
    """Write the sorted keys of the first `tokens` that have `max_postings`. Return their count."""
    starts, key_count, posting_count = postings.starts, 0, 0
    for token in tokens:
        priority = postings.priorities[token]
        key = np.uint64(priority) << np.uint64(32) | np.uint64(token)
        if not priority or (posting_count >= max_postings and key > keys[key_count - 1]):
            continue
        index = key_count
        while index > 0 and keys[index - 1] > key:
            keys[index], index = keys[index - 1], index - 1
        keys[index], key_count = key, key_count + 1
        posting_count += starts[token + 1] - starts[token]
        while True:
            last = np.uint32(keys[key_count - 1])
            remaining_count = posting_count - (starts[last + 1] - starts[last])
            if remaining_count < max_postings:
                break
            key_count, posting_count = key_count - 1, remaining_count
    for key in keys[:key_count]:
        prefetch(postings.rows, starts[np.uint32(key)])
        prefetch(postings.impacts, starts[np.uint32(key)])
        prefetch(postings.weights, np.uint32(key))
    return key_count


@compile_without_allocation  # type: ignore[untyped-decorator]
def _read_postings(
    postings: Postings, keys: NDArray[np.uint64], rows: NDArray[np.uint32], sums: NDArray[np.int32]
) -> int:
    """Write the posting lists of `keys` to `rows`, and their weights to `sums`. Return the count.

    The last list is read in part, so that even frequent tokens yield some rows.
    """
    count = 0
    for key in keys:
        token = np.uint32(key)
        start, weight = postings.starts[token], np.int32(postings.weights[token])
        size = min(postings.starts[token + 1] - start, len(rows) - count)
        listed_rows, impacts = postings.rows[start:], postings.impacts[start:]
        free_rows, free_sums = rows[count:], sums[count:]
        for i in range(size):
            free_rows[i], free_sums[i] = listed_rows[i], weight * impacts[i]
        count += size
    return count


@compile_without_allocation  # type: ignore[untyped-decorator]
def _merge_repetitions(
    rows: NDArray[np.uint32],
    sums: NDArray[np.int32],
    slots: NDArray[np.uint32],
    first_indices: NDArray[np.uint32],
) -> None:
    """Move the `sums` of each of `rows` to its first occurrence, which leaves 0 at the others."""
    mask, one = np.uint32(len(first_indices) - 1), np.uint32(1)
    for i in range(len(rows)):
        slots[i] = np.uint32(np.uint32(rows[i] * np.uint32(_HASH_MULTIPLIER)) >> 12) & mask
    for i in range(len(rows)):
        slot = slots[i]
        first = first_indices[slot]
        while first and rows[first - one] != rows[i]:
            slot = slots[i] = np.uint32(slot + 1) & mask
            first = first_indices[slot]
        if first:
            sums[first - one] += sums[i]
            sums[i] = 0
        else:
            first_indices[slot] = i + 1
    for i in range(len(rows)):
        first_indices[slots[i]] = 0


@compile_without_allocation  # type: ignore[untyped-decorator]
def _keep_top_rows(rows: NDArray[np.uint32], sums: NDArray[np.int32], max_count: int) -> int:
    """Move up to `max_count` rows with the highest positive `sums` to the front, and count them."""
    low, high, tie_capacity = 0, int(np.int64(_find_maximum(sums))), max_count
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) // 2
        count = _count_above(sums, np.int32(middle))
        if count > max_count:
            low = middle
        else:
            high, tie_capacity = middle, max_count - count
    kept_count = 0
    for i in range(len(sums)):
        if sums[i] > high or (sums[i] > low and tie_capacity > 0):
            rows[kept_count] = rows[i]
            kept_count, tie_capacity = kept_count + 1, tie_capacity - (sums[i] <= high)
    return kept_count


@compile_without_allocation  # type: ignore[untyped-decorator]
def _score_rows(
    ranking: RankingTokens,
    tokens: NDArray[np.uint32],
    rows: NDArray[np.uint32],
    query_weights: NDArray[np.float32],
    scores: NDArray[np.float32],
) -> None:
    """Write the score of each of `rows`, over all its ranking tokens, to `scores`."""
    spans, items, norms, first_token, weights = ranking
    for row in rows:
        prefetch(spans, 2 * np.int64(row))
        prefetch(norms, row)
    for token in tokens:
        if token >= first_token:
            query_weights[token - first_token] = weights[token - first_token]
    for row in rows:
        _prefetch_span(items, spans, row)
    for i, row in enumerate(rows):
        scores[i] = _sum_weights(items[spans[row, 0] : spans[row, 1]], query_weights) / norms[row]
    for token in tokens:
        if token >= first_token:
            query_weights[token - first_token] = 0


@compile_without_allocation  # type: ignore[untyped-decorator]
def _sum_weights(tokens: NDArray[np.uint32], weights: NDArray[np.float32]) -> np.float32:
    """Sum in groups of four, so that each addition does not wait for the previous one."""
    total, grouped_count = np.float32(0), len(tokens) // 4 * 4
    for group in range(len(tokens) // 4):
        first_half = weights[tokens[4 * group]] + weights[tokens[4 * group + 1]]
        total += first_half + (weights[tokens[4 * group + 2]] + weights[tokens[4 * group + 3]])
    for token in tokens[grouped_count:]:
        total += weights[token]
    return total


@compile_without_allocation  # type: ignore[untyped-decorator]
def fill_norms(
    spans: NDArray[np.int64],
    items: NDArray[np.uint32],
    weights: NDArray[np.float32],
    norms: NDArray[np.float32],
) -> None:
    for row in range(len(spans)):
        _prefetch_span(items, spans, row + _PREFETCH_DISTANCE)
        norms[row] = np.sqrt(_sum_weights(items[spans[row, 0] : spans[row, 1]], weights))


@compile_without_allocation  # type: ignore[untyped-decorator]
def _find_maximum(sums: NDArray[np.int32]) -> np.int32:
    """Unlike the method `max`, this loop is vectorized."""
    maximum = np.int32(0)
    for i in range(len(sums)):
        maximum = max(maximum, sums[i])
    return maximum


@compile_without_allocation  # type: ignore[untyped-decorator]
def _count_above(scores: NDArray[np.float32 | np.int32], threshold: float) -> int:
    count = np.int32(0)
    for i in range(len(scores)):
        count = np.int32(count + (scores[i] > threshold))
    return int(np.int64(count))


@compile_without_allocation  # type: ignore[untyped-decorator]
def _prefetch_span(items: NDArray[np.uint32], spans: NDArray[np.int64], row: int) -> None:
    if row < len(spans):
        prefetch_range(items, spans[row, 0], spans[row, 1])
