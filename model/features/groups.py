"""The feature group: the measures of one field, stored once for each distinct pair of values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.corpus import Corpus
from battleship.model.features.attribution import AttributionSource, SourceKind

# An int8 value is a measure times this. Centred measures range from -0.5 to 1.
INT8_SCALE = 120

type StoredValues = NDArray[Any]  # int8 or float32
type Rows = NDArray[np.integer] | NDArray[np.bool_] | slice


@dataclass(frozen=True)
class FeatureGroup:
    """The measures of one field, or of whole records if `field` is None.

    `values` has a row for each distinct pair of values, and `rows` maps each record pair to one.
    Values are centred, so a missing value is 0 and contributes nothing. Measures of text are
    most of a session's memory, so they are stored as int8. Read them through the methods.
    """

    field: int | None
    names: Sequence[str]
    values: StoredValues
    rows: NDArray[np.uint32]
    # Whether this is one of `corpus.comparisons`. Those groups come last, and may repeat a field.
    is_added: bool = False
    is_date: bool = False
    is_coordinate: bool = False

    @property
    def scale(self) -> np.float32:
        """The ratio of `values` to the measures."""
        return get_scale(self.values)

    def get_column(self, name: str, value_rows: Rows = slice(None)) -> NDArray[np.float32]:
        """Return the measure `name` for `value_rows` of `values`, as a read-only copy."""
        column = self._decode_values(self.values[:, self.names.index(name)][value_rows])
        column.flags.writeable = False
        return column

    def set_column(self, name: str, value_rows: Rows, measures: NDArray[np.floating] | int) -> None:
        stored = measures if self.scale == 1 else np.rint(self.scale * measures)
        self.values[:, self.names.index(name)][value_rows] = stored

    def to_matrix(self, pair_rows: slice = slice(None)) -> NDArray[np.float32]:
        """Return the measures with a row for each pair."""
        return self._decode_values(self.values.take(self.rows[pair_rows], axis=0))

    def get_source(self, corpus: Corpus) -> AttributionSource:
        if self.field is None:
            return AttributionSource(SourceKind.RECORD)
        return AttributionSource(SourceKind.COLUMN, corpus.fields[self.field].name)

    def take(self, rows: NDArray[np.intp]) -> FeatureGroup:
        """Return the group for `rows`. A small selection copies its values, to score faster."""
        if 2 * len(rows) < len(self.values):
            return replace(
                self,
                values=self.values.take(self.rows[rows], axis=0),
                rows=build_identity_rows(len(rows)),
            )
        return replace(self, rows=self.rows[rows])

    def _decode_values(self, values: StoredValues) -> NDArray[np.float32]:
        return np.asarray(values / self.scale, np.float32)


def get_scale(values: StoredValues) -> np.float32:
    return np.float32(INT8_SCALE if values.dtype == np.int8 else 1)


def build_identity_rows(count: int) -> NDArray[np.uint32]:
    return np.arange(count, dtype=np.uint32)
