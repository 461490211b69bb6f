"""Dense pair features: similarities of each field and of whole records, and their weighted sums."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numba
import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from battleship.linkage.arrays import Vector
from battleship.linkage.comparisons import similarities
from battleship.linkage.corpus import BLANK, NON_TEXT_KINDS, Corpus
from battleship.linkage.fields import FieldKind
from battleship.linkage.kernels import compile_without_allocation
from battleship.linkage.measures.defaults import (
    Measures,
    compute_code_measures,
    compute_edit_measures,
    compute_number_measures,
    compute_shareable_measures,
    compute_token_measures,
)
from battleship.linkage.options.comparison import Comparison
from battleship.linkage.pairs import make_ordered_pairs
from battleship.linkage.parallel import map_in_threads, map_per_thread, map_slices
from battleship.linkage.records import Pairs
from battleship.linkage.stored_names import DistinctionMeasure, ValueMeasure
from battleship.model.features.adjustments import adjust_groups
from battleship.model.features.groups import (
    FeatureGroup,
    StoredValues,
    build_identity_rows,
    get_scale,
)

# This many pairs are measured first, to determine the number of measures.
_PROBE_PAIR_COUNT = 256
_TILE_ROWS = 64
type Float32Array = NDArray[np.float32]


@dataclass(frozen=True)
class Features:
    groups: Sequence[FeatureGroup]
    is_identical: NDArray[np.bool_]
    has_blank_record: NDArray[np.bool_]

    def take(self, rows: NDArray[np.intp]) -> Features:
        groups = [group.take(rows) for group in self.groups]
        return Features(groups, self.is_identical[rows], self.has_blank_record[rows])

    def to_matrix(self) -> NDArray[np.float32]:
        return np.hstack([group.to_matrix() for group in self.groups])


def compute_features(corpus: Corpus, pairs: Pairs) -> Features:
    field_indices = [
        index
        for index, field in enumerate(corpus.fields)
        if field.is_comparable and field.kind not in NON_TEXT_KINDS
    ]
    is_equal = corpus.record_text_ids[pairs[:, 0]] == corpus.record_text_ids[pairs[:, 1]]
    record_group = _compute_record_group(corpus, pairs)
    field_groups = _compute_field_groups(corpus, pairs, field_indices)
    if corpus.version.aligns_words:
        field_groups = adjust_groups(corpus, pairs, record_group, field_groups)
    return Features(
        groups=[
            record_group,
            *field_groups,
            *(
                compute_comparison_group(corpus, pairs, comparison)
                for comparison in corpus.comparisons
            ),
        ],
        is_identical=is_equal & (corpus.filled_share[pairs[:, 0]] >= 0.5),
        has_blank_record=(corpus.filled_share[pairs] == 0).any(axis=1),
    )


def complete_features(
    cached: Features,
    rows: NDArray[np.intp],
    compute_missing: Callable[[NDArray[np.intp]], Features],
) -> Features:
    """Return `rows` of `cached`. Calls `compute_missing` with the indices where `rows` is -1."""
    is_new = rows < 0
    reused = cached.take(rows[~is_new])
    if not is_new.any():
        return reused
    order = np.argsort(np.argsort(is_new, kind="stable"))
    return concatenate_features([reused, compute_missing(np.flatnonzero(is_new))]).take(order)


def concatenate_features(parts: Sequence[Features]) -> Features:
    return Features(
        groups=[*map(_concatenate_groups, zip(*(part.groups for part in parts), strict=True))],
        is_identical=np.concatenate([part.is_identical for part in parts]),
        has_blank_record=np.concatenate([part.has_blank_record for part in parts]),
    )


def _concatenate_groups(parts: Sequence[FeatureGroup]) -> FeatureGroup:
    starts = np.cumsum([0, *(len(part.values) for part in parts)], dtype=np.uint32)
    rows = np.concatenate([start + part.rows for start, part in zip(starts, parts, strict=False)])
    return replace(parts[0], values=np.vstack([part.values for part in parts]), rows=rows)


def _compute_record_group(corpus: Corpus, pairs: Pairs) -> FeatureGroup:
    def compute_measures(batch: Pairs) -> Measures:
        measures = compute_token_measures(corpus, corpus.record_text_ids[batch])
        measures |= compute_code_measures(corpus, batch)
        if corpus.version.aligns_words:
            measures |= compute_shareable_measures(corpus, corpus.record_text_ids[batch])
            # No evidence, until `adjust_groups` fills them in.
            measures |= dict.fromkeys(DistinctionMeasure, np.full(len(batch), np.nan, np.float32))
        return measures

    names, values = _compute_centred_measures(
        compute_measures, pairs, np.ones(len(pairs), np.float32), _get_text_dtype(corpus)
    )
    return FeatureGroup(None, names, values, build_identity_rows(len(pairs)))


def _get_text_dtype(corpus: Corpus) -> DTypeLike:
    """Models of format 1 were trained on unrounded measures, and keep their exact scores."""
    return np.int8 if corpus.version.aligns_words else np.float32


def _compute_field_groups(
    corpus: Corpus, pairs: Pairs, fields: Sequence[int]
) -> list[FeatureGroup]:
    numeric_fields = [field for field in fields if corpus.fields[field].kind is FieldKind.NUMBER]
    other_fields = [field for field in fields if field not in numeric_fields]
    groups = _compute_groups_of_kind(
        corpus, pairs, numeric_fields, compute_number_measures, np.float32
    )
    groups |= _compute_groups_of_kind(
        corpus, pairs, other_fields, compute_token_measures, _get_text_dtype(corpus)
    )
    return [groups[field] for field in fields]


def _compute_groups_of_kind(
    corpus: Corpus,
    pairs: Pairs,
    fields: Sequence[int],
    compute_kind_measures: Callable[[Corpus, Pairs], Measures],
    dtype: DTypeLike,
) -> dict[int, FeatureGroup]:
    """Measure `fields` in one batch, since call overhead dominates for few pairs."""
    if not fields:
        return {}

    def find_distinct_values(field: int) -> tuple[Pairs, NDArray[np.uint32]]:
        values = make_ordered_pairs(*corpus.cells[:, field][pairs].T)
        values[values[:, 0] == BLANK] = BLANK
        # Hashing is faster than sorting. A pair of int32 is one int64 key.
        encoded = pa.array(values.astype(np.int32).view(np.int64).ravel()).dictionary_encode()
        distinct = encoded.dictionary.to_numpy().view(np.int32).reshape(-1, 2)
        return distinct.astype(np.int64), encoded.indices.to_numpy().astype(np.uint32)

    def compute_measures(batch: Pairs) -> Measures:
        present = np.ones(len(batch), dtype=np.float32)
        return (
            compute_edit_measures(corpus, batch)
            | compute_kind_measures(corpus, batch)
            | {ValueMeasure.PRESENT: present}
        )

    values_by_field, rows = zip(
        *map_in_threads(find_distinct_values, fields, len(pairs)), strict=True
    )
    values = np.concatenate(values_by_field)
    weights = np.where(values[:, 0] == values[:, 1], corpus.agreement_weights[values[:, 0]], 1)
    weights[values[:, 0] == BLANK] = 0
    names, centred = _compute_centred_measures(compute_measures, values, weights, dtype)
    bounds = pairwise(accumulate(map(len, values_by_field), initial=0))
    return {
        field: FeatureGroup(
            field,
            names,
            centred[start:stop],
            field_rows,
            is_date=corpus.fields[field].kind is FieldKind.DATE,
        )
        for field, field_rows, (start, stop) in zip(fields, rows, bounds, strict=True)
    }


def compute_comparison_group(corpus: Corpus, pairs: Pairs, comparison: Comparison) -> FeatureGroup:
    values = np.empty((len(pairs), 1), np.float32)
    measures = {comparison.name: similarities(corpus, comparison, pairs)}
    _store_measures(measures, np.ones(len(pairs), np.float32), values)
    field = corpus.get_field_index(comparison.column) if comparison.column else None
    return FeatureGroup(
        field, [comparison.name], values, build_identity_rows(len(pairs)), is_added=True
    )


def _compute_centred_measures(
    compute_measures: Callable[[Pairs], Measures],
    pairs: Pairs,
    weights: Float32Array,
    dtype: DTypeLike,
) -> tuple[list[str], StoredValues]:
    """Return the names of the measures, and a column for each, times the pairs' `weights`."""
    probe, rest = slice(_PROBE_PAIR_COUNT), slice(_PROBE_PAIR_COUNT, None)
    measures = compute_measures(pairs[probe])
    values = np.empty((len(pairs), len(measures)), dtype)
    _store_measures(measures, weights[probe], values[probe])

    def fill_rows(rows: slice) -> None:
        _store_measures(
            compute_measures(pairs[rest][rows]), weights[rest][rows], values[rest][rows]
        )

    if len(pairs[rest]):
        map_slices(fill_rows, len(pairs[rest]))
    return list(measures), values


def _store_measures(measures: Measures, weights: Float32Array, values: StoredValues) -> None:
    columns = np.array(list(measures.values()), np.float32)
    _centre_and_transpose(columns, weights, get_scale(values), values)


@compile_without_allocation  # type: ignore[untyped-decorator]
def _centre_and_transpose(
    columns: Float32Array, weights: Float32Array, scale: np.float32, values: StoredValues
) -> None:
    """Works in tiles: the columns of a slice are a power of two apart, and share cache sets."""
    for start in range(0, len(values), _TILE_ROWS):
        tile = slice(start, start + _TILE_ROWS)
        tile_weights, tile_values = weights[tile], values[tile]
        for column in range(len(columns)):
            measures = columns[column][tile]
            for row in range(len(measures)):
                centred = (measures[row] - np.float32(0.5)) * tile_weights[row]
                centred = np.float32(0) if np.isnan(centred) else centred
                measures[row] = centred if scale == 1 else np.rint(centred * scale)
            for row in range(len(measures)):
                tile_values[row, column] = measures[row]


def add_weighted_features(
    groups: Sequence[FeatureGroup], weights: Sequence[Vector], sums: Vector
) -> None:
    """Add the dot product of each pair's features and `weights` to `sums`, in place."""
    products = [np.empty(len(group.values), np.float32) for group in groups]

    def multiply_slice(pair_slice: slice) -> None:
        for group, group_weights, group_products in zip(groups, weights, products, strict=True):
            # Each thread takes the same fraction of every group's distinct values.
            rows = slice(
                *(
                    end * len(group_products) // (len(sums) or 1)
                    for end in (pair_slice.start, pair_slice.stop)
                )
            )
            _multiply_rows(
                group.values[rows],
                (group_weights / group.scale).astype(np.float32),
                group_products[rows],
            )

    def add_slice(pair_slice: slice) -> None:
        for group, group_products in zip(groups, products, strict=True):
            _add_gathered(group_products, group.rows[pair_slice], sums[pair_slice])

    map_per_thread(multiply_slice, len(sums))
    map_per_thread(add_slice, len(sums))


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})  # type: ignore[untyped-decorator]
def _multiply_rows(values: StoredValues, weights: Float32Array, products: Float32Array) -> None:
    """Write each row's dot product. Unlike in BLAS, the sum order is independent of the batch."""
    for row in range(len(values)):
        total = np.float32(0)
        for column in range(len(weights)):
            total += np.float32(values[row, column]) * weights[column]
        products[row] = total


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _add_gathered(products: Float32Array, rows: NDArray[np.uint32], sums: Vector) -> None:
    for pair in range(len(sums)):
        sums[pair] += products[rows[pair]]
