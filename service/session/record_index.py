"""Maps a record's (table, id) to its position, and its position to its stable key.

Positions number the records of all tables consecutively, and shift when the tables change. Keys
never change. Redis stores pairs by key, so a change leaves votes and leases untouched, and those of
a removed record no longer resolve.
"""

import re
from bisect import bisect_right
from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence
from itertools import accumulate, count

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.caching import cached_property
from battleship.linkage.pairs import make_ordered_pairs
from battleship.linkage.records import Pairs
from battleship.service.common.arrays import PairKey, to_pair_array, to_pair_keys
from battleship.service.common.errors import InvalidArgumentError, NotFoundError, quote_value
from battleship.v1.records_pb2 import Pair, PairList, Record

# The indices of the default tables for the two sides of a pair.
LEFT, RIGHT = 0, -1

_INTEGER_ID = re.compile(r"(-?(?:0|[1-9]\d*))(?:\.0+)?", re.ASCII)
# How programs write an integer from a float column, or from a decimal column of scale 2 to 18.
_ZERO_FRACTIONS = ["", *(f".{'0' * scale}" for scale in range(1, 19))]
# key = table index * TABLE_KEY_STRIDE + the number of records ever added to the table before it.
TABLE_KEY_STRIDE = 2**32


class RecordIdIndex:
    """Maps (table name, record id) to record positions and back."""

    def __init__(self, table_names: Sequence[str], ids: Sequence[Sequence[str]]) -> None:
        self.table_names = list(table_names)
        self.ids = ids
        self.starts = list(accumulate(map(len, ids), initial=0))

    @cached_property
    def _row_by_id(self) -> Sequence[MutableMapping[str, int]]:
        return [dict(zip(ids, count())) for ids in self.ids]

    def extend_ids(self, added: Sequence[Sequence[str]]) -> RecordIdIndex:
        """Return an index with `added` ids appended to each table, reusing the existing maps."""
        if not any(added):
            return self
        tables = list(zip(self.ids, added, self._row_by_id, strict=True))
        index = RecordIdIndex(self.table_names, [[*old, *new] for old, new, _ in tables])
        index._row_by_id = [
            ChainMap(rows, dict(zip(new, count(len(old))))) for old, new, rows in tables
        ]
        return index

    def has_record(self, table: int, record_id: str) -> bool:
        return record_id in self._row_by_id[table]

    def check_id_format(self, table: int, record_id: str) -> None:
        """Reject a new id such as `101.0` if the table has `101`, and the reverse."""
        if stored_id := self._find_equal_number(table, record_id):
            raise InvalidArgumentError(self._describe_id_format(table, record_id, stored_id))

    def get_table_index(self, name: str, side: int) -> int:
        """Return the index of table `name`, or of the default table of `side` if it is empty."""
        if not name:
            return side % len(self.table_names)
        if name not in self.table_names:
            raise NotFoundError(
                f"There is no table {quote_value(name)}, only {quote_value(self.table_names)}."
            )
        return self.table_names.index(name)

    def get_position(self, table: int, record_id: str) -> int:
        try:
            return self.starts[table] + self._row_by_id[table][record_id]
        except KeyError:
            raise self._build_unknown_id_error(table, record_id) from None

    def get_record_position(self, record: Record, side: int) -> int:
        if not record.id:
            raise InvalidArgumentError(
                f"A pair's {'left' if side == LEFT else 'right'} record has no id."
            )
        return self.get_position(self.get_table_index(record.table, side), record.id)

    def resolve_pair(self, pair: Pair) -> PairKey:
        return self.make_pair_key(
            self.get_record_position(pair.left, LEFT), self.get_record_position(pair.right, RIGHT)
        )

    def resolve_pair_lists(self, pair_lists: Iterable[PairList]) -> set[PairKey]:
        return {
            key
            for pair_list in pair_lists
            for key in to_pair_keys(self.resolve_pair_list(pair_list))
        }

    def resolve_pair_list(self, pair_list: PairList) -> Pairs:
        if len(pair_list.left_ids) != len(pair_list.right_ids):
            raise InvalidArgumentError(
                f"left_ids and right_ids differ in length: "
                f"{len(pair_list.left_ids)} and {len(pair_list.right_ids)}."
            )
        first = self._get_positions(
            self.get_table_index(pair_list.left_table, LEFT), pair_list.left_ids
        )
        second = self._get_positions(
            self.get_table_index(pair_list.right_table, RIGHT), pair_list.right_ids
        )
        if (is_same := first == second).any():
            raise self._build_self_pair_error(int(first[is_same][0]))
        return make_ordered_pairs(first, second)

    def make_pair_key(self, first: int, second: int) -> PairKey:
        if first == second:
            raise self._build_self_pair_error(first)
        return (first, second) if first < second else (second, first)

    def get_table_and_row(self, position: int) -> tuple[int, int]:
        """Return the table index and the row index of the record at `position`."""
        table = bisect_right(self.starts, position) - 1
        return table, position - self.starts[table]

    def get_table_name_and_id(self, position: int) -> tuple[str, str]:
        """Return the table name and the id of the record at `position`."""
        table, row = self.get_table_and_row(position)
        return self.table_names[table], self.ids[table][row]

    def _get_positions(self, table: int, ids: Iterable[str]) -> NDArray[np.int64]:
        try:
            rows = np.fromiter(map(self._row_by_id[table].__getitem__, ids), np.int64)
        except KeyError as error:
            raise self._build_unknown_id_error(table, *error.args) from None
        return rows + self.starts[table]

    def _find_equal_number(self, table: int, record_id: str) -> str | None:
        if not (integer := _INTEGER_ID.fullmatch(record_id)):
            return None
        candidates = (integer[1] + fraction for fraction in _ZERO_FRACTIONS)
        return next(filter(self._row_by_id[table].__contains__, candidates), None)

    def _describe_id_format(self, table: int, record_id: str, stored_id: str) -> str:
        return (
            f"Table {quote_value(self.table_names[table])} has no record with id "
            f"{quote_value(record_id)}, but has {quote_value(stored_id)}. Ids are compared as "
            "text, and one of these was saved as a float or a decimal. Write the ids in the "
            "table's format."
        )

    def _build_unknown_id_error(self, table: int, record_id: str) -> NotFoundError:
        if stored_id := self._find_equal_number(table, record_id):
            return NotFoundError(self._describe_id_format(table, record_id, stored_id))
        name = quote_value(self.table_names[table])
        return NotFoundError(f"Table {name} has no record with id {quote_value(record_id)}.")

    def _build_self_pair_error(self, position: int) -> InvalidArgumentError:
        return InvalidArgumentError(
            f"Record {quote_value(self.get_table_name_and_id(position)[1])} is paired with itself."
        )


class RecordKeys:
    """Maps record positions to stable keys and back. The mapping preserves order."""

    def __init__(self, sizes: Sequence[int], removed: NDArray[np.int64]) -> None:
        self.removed = removed
        tables = [
            # Removed numbers may lie beyond the base tables, among the records added since.
            np.setdiff1d(
                np.arange(self.get_next_number(table, size)), self.get_removed_numbers(table), True
            )[:size]
            + table * TABLE_KEY_STRIDE
            for table, size in enumerate(sizes)
        ]
        self.all_keys = np.concatenate([np.empty(0, np.int64), *tables])
        self._starts = np.cumsum([0, *sizes])
        self._removed_offsets = removed.searchsorted(np.arange(len(sizes)) * TABLE_KEY_STRIDE)

    def get_removed_numbers(self, table: int) -> NDArray[np.int64]:
        """Return the numbers, within `table`, of the records that were removed from it."""
        return np.asarray(
            self.removed[self.removed // TABLE_KEY_STRIDE == table] % TABLE_KEY_STRIDE
        )

    def get_next_number(self, table: int, size: int) -> int:
        return size + len(self.get_removed_numbers(table))

    def to_keys(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.all_keys[positions]

    def to_key_pairs(self, pairs: Iterable[PairKey]) -> list[PairKey]:
        return to_pair_keys(self.to_keys(to_pair_array(pairs)))

    def find_positions(self, keys: Pairs) -> tuple[Pairs, NDArray[np.bool_]]:
        """Return the positions of the pairs with two present records, and a mask of those pairs."""
        # Far fewer keys are removed than present, so searching the removed ones is faster.
        tables, numbers = np.divmod(keys, TABLE_KEY_STRIDE)
        removed_counts = self.removed.searchsorted(keys) - self._removed_offsets[tables]
        positions = (self._starts[tables] + numbers - removed_counts).clip(
            0, len(self.all_keys) - 1
        )
        is_present = np.logical_and(*(self.all_keys[positions] == keys).T)
        return positions.compress(is_present, axis=0), is_present

    def find_position_pairs(self, keys: Iterable[PairKey]) -> list[PairKey | None]:
        """Return the positions of each pair in `keys`, or None if a record is missing."""
        positions, is_present = self.find_positions(to_pair_array(keys))
        remaining_pairs = iter(to_pair_keys(positions))
        return [
            next(remaining_pairs) if has_records else None for has_records in is_present.tolist()
        ]
