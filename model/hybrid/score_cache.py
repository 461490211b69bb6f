"""A transformer's input texts, and its cached predictions for a session's pairs."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from hashlib import blake2b
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.caching import cached_property
from battleship.linkage.fields import Field, FieldKind
from battleship.linkage.pairs import PairIndex
from battleship.linkage.records import Labels, Pairs, Table
from battleship.model.transformer.datatypes import LabeledTexts, Predictions, TextPairs

type RecordHashes = NDArray[np.uint64]

# Row numbers would leak the order of the tables into the scores.
_EXCLUDED_KINDS = (FieldKind.VECTOR, FieldKind.ROW_NUMBER)


class RecordSerializer:
    """Formats records as Ditto does: `COL name VAL value ...`.

    All tables use the fields' names and order. Values are unnormalized, but placeholders are blank.
    """

    def __init__(self, fields: Sequence[Field], tables: Sequence[Table]) -> None:
        self._fields = [field for field in fields if field.kind not in _EXCLUDED_KINDS]
        self._tables = tables
        self._table_offsets = list(accumulate(map(len, tables), initial=0))

    @cached_property
    def record_hashes(self) -> RecordHashes:
        """A hash of each record's table index and values, by position."""
        digests = (
            blake2b(ascii((index, values)).encode(), digest_size=8).digest()
            for index, table in enumerate(self._tables)
            for values in zip(*table.columns.values(), strict=True)
        )
        return np.frombuffer(b"".join(digests), "<u8")

    def serialize_pairs(self, pairs: Pairs) -> TextPairs:
        return [
            _sort_record_texts(self._serialize_position(first), self._serialize_position(second))
            for first, second in pairs.tolist()
        ]

    def serialize_labels(self, labels: Labels) -> LabeledTexts:
        return LabeledTexts(self.serialize_pairs(labels.pairs), labels.is_match)

    def serialize_records(
        self, first: Table, second: Table, table_indices: tuple[int, int]
    ) -> TextPairs:
        first_index, second_index = table_indices
        return [
            _sort_record_texts(
                self._serialize_row(first, first_index, row),
                self._serialize_row(second, second_index, row),
            )
            for row in range(len(first))
        ]

    def _serialize_position(self, position: int) -> tuple[int, str]:
        index = bisect_right(self._table_offsets, position) - 1
        return self._serialize_row(
            self._tables[index], index, position - self._table_offsets[index]
        )

    def _serialize_row(self, table: Table, index: int, row: int) -> tuple[int, str]:
        cells = (
            f"COL {field.name} VAL {field.blank_placeholders([table.columns[column][row]])[0]}"
            for field in self._fields
            if (column := field.columns[index])
        )
        return index, " ".join(cells)


def _sort_record_texts(left: tuple[int, str], right: tuple[int, str]) -> tuple[str, str]:
    """Order by table, then by text, so that a score does not depend on the order of the pair."""
    (_, first), (_, second) = sorted([left, right])
    return first, second


class CachedPredictions(NamedTuple):
    """The `predictions` for `pairs`, whose positions index `record_hashes`."""

    pairs: Pairs
    predictions: Predictions
    record_hashes: RecordHashes


class TransformerScoreCache:
    """Finds cached predictions by the records' contents, so they survive changes of other records.

    Any other pair needs a call of `predict_texts`.
    """

    def __init__(
        self,
        cached: CachedPredictions,
        serializer: RecordSerializer,
        predict_texts: Callable[[TextPairs], Predictions],
    ) -> None:
        self._predictions, self.serializer, self.predict_texts = (
            cached.predictions,
            serializer,
            predict_texts,
        )
        _, content_ids = np.unique(
            np.r_[cached.record_hashes, serializer.record_hashes], return_inverse=True
        )
        cached_ids, self._content_ids = np.split(content_ids, [len(cached.record_hashes)])
        self._index = PairIndex(np.sort(cached_ids[cached.pairs]))

    def is_cached(self, pairs: Pairs) -> NDArray[np.bool_]:
        return self._find_rows(pairs) >= 0

    def get_log_odds(self, pairs: Pairs) -> NDArray[np.float64]:
        return self._look_up_or_predict(pairs, lambda predictions: predictions.log_odds)

    def get_vectors(self, pairs: Pairs) -> NDArray[np.float64]:
        return self._look_up_or_predict(pairs, lambda predictions: predictions.vectors)

    def approximate_vectors(self, log_odds: NDArray[np.float64]) -> NDArray[np.float16]:
        """Return the vectors of the cached pairs whose log-odds are next above `log_odds`."""
        order = np.argsort(self._predictions.log_odds)
        ranks = np.searchsorted(self._predictions.log_odds, log_odds, sorter=order)
        return self._predictions.vectors[order.take(ranks, mode="clip")]

    def _find_rows(self, pairs: Pairs) -> NDArray[np.intp]:
        return self._index(np.sort(self._content_ids[pairs]))

    def _look_up_or_predict(
        self, pairs: Pairs, get_array: Callable[[Predictions], NDArray[np.floating]]
    ) -> NDArray[np.float64]:
        rows, cached = self._find_rows(pairs), get_array(self._predictions)
        values = np.empty((len(pairs), *cached.shape[1:]))
        values[rows >= 0] = cached[rows[rows >= 0]]
        if (rows < 0).any():
            values[rows < 0] = get_array(
                self.predict_texts(self.serializer.serialize_pairs(pairs[rows < 0]))
            )
        return values
