"""Reads stored records by position, as Record messages or as flat lists."""

from collections.abc import Collection, Iterable, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import concatenate_ranges
from battleship.service.common.arrays import PairKey, to_pair_array
from battleship.service.session.stored_session import StoredSession
from battleship.v1.records_pb2 import (
    COLUMN_ROLE_COMPARED,
    COLUMN_ROLE_SHOWN,
    Column,
    ColumnRole,
    Pair,
    Record,
    RecordList,
)

type Roles = Collection[ColumnRole.ValueType]

ALL_ROLES = frozenset(ColumnRole.values())
LABELER_ROLES = frozenset({COLUMN_ROLE_COMPARED, COLUMN_ROLE_SHOWN})
# Upper bounds on a character in UTF-8, and on the framing of a string or a prediction.
_CHARACTER_BYTES, _FRAMING_BYTES = 4, 12
_MIN_BATCH_SIZE, _MAX_BATCH_COUNT = 100_000, 4


class RecordReader:
    """The records at `positions`, with the values of the columns that have one of `roles`.

    A repeated position is read once. `max_bytes` bounds the encoded size of each record.
    """

    def __init__(
        self, session: StoredSession, positions: NDArray[np.int64], roles: Roles = ()
    ) -> None:
        id_index = session.id_index
        self._table_names = id_index.table_names
        self._column_names = [
            [column.name for column in table.columns if column.role in roles]
            for table in session.tables
        ]
        starts, ids = np.array(id_index.starts), id_index.ids
        tables = starts.searchsorted(positions, "right") - 1
        rows = (positions - starts[tables]).tolist()
        self._tables: list[int] = tables.tolist()
        self._ids = [ids[table][row] for table, row in zip(self._tables, rows, strict=True)]

        distinct_positions, inverse = np.unique(positions, return_inverse=True)
        by_table = np.split(distinct_positions, distinct_positions.searchsorted(starts[1:-1]))
        cells: list[str] = []
        for table, table_positions in enumerate(by_table if roles else ()):
            cells += _read_cells(session, table, (table_positions - starts[table]).tolist(), roles)
        # The values of record `i` are the `_widths[i]` items of `_cells` from `_starts[i]`.
        widths = np.repeat(list(map(len, self._column_names)), list(map(len, by_table)))
        self._cells = np.fromiter(cells, object, len(cells))
        self._widths, self._starts = widths[inverse], (np.cumsum(widths) - widths)[inverse]

        # A Record message repeats the names of its table and its columns.
        headers = zip(self._table_names, self._column_names, strict=True)
        header_bytes = np.array([estimate_max_bytes([name, *rest]).sum() for name, rest in headers])
        offsets = np.r_[0, np.cumsum(np.fromiter(map(len, cells), np.int64, len(cells)))]
        character_counts = offsets[self._starts + self._widths] - offsets[self._starts]
        self.max_bytes: NDArray[np.int64] = (
            estimate_max_bytes(self._ids)
            + header_bytes[tables]
            + _CHARACTER_BYTES * character_counts
        )

    def to_record_list(self, page: slice) -> RecordList:
        values = self._cells[concatenate_ranges(self._starts[page], self._widths[page])].tolist()
        record_list = RecordList(tables=self._tables[page], ids=self._ids[page], values=values)
        for names in self._column_names if values else ():
            record_list.headers.add(columns=[Column(name=name) for name in names])
        return record_list

    def fill_record(self, record: Record, index: int) -> None:
        """Fill `record` in place, because adding a message to another one copies it."""
        table = self._tables[index]
        record.table, record.id = self._table_names[table], self._ids[index]
        if names := self._column_names[table]:
            values, start = record.values, int(self._starts[index])
            cells = self._cells[start : start + len(names)].tolist()
            for name, value in zip(names, cells, strict=True):
                values[name] = value

    def format_cluster_ids(self) -> list[str]:
        """Return the id of the cluster that each record is the first member of."""
        records = zip(self._tables, self._ids, strict=True)
        return [f"{self._table_names[table]}:{record_id}" for table, record_id in records]


class PairReader(RecordReader):
    """The records of `pairs`, with left and right records alternating."""

    def __init__(self, session: StoredSession, pairs: NDArray[np.int64], roles: Roles = ()) -> None:
        super().__init__(session, pairs.ravel(), roles)
        self.max_pair_bytes: NDArray[np.int64] = self.max_bytes.reshape(-1, 2).sum(axis=1)

    def fill_pair(self, pair: Pair, index: int) -> None:
        self.fill_record(pair.left, 2 * index)
        self.fill_record(pair.right, 2 * index + 1)

    def to_record_lists(self, page: slice) -> tuple[RecordList, RecordList]:
        """Return the left and the right records of the pairs in `page`."""
        start, stop = 2 * page.start, 2 * page.stop
        return (
            self.to_record_list(slice(start, stop, 2)),
            self.to_record_list(slice(start + 1, stop, 2)),
        )


def read_records(
    session: StoredSession, positions: Iterable[int], roles: Roles
) -> dict[int, Record]:
    """Return a Record message for each distinct position."""
    records = {position: Record() for position in positions}
    if records:
        reader = RecordReader(session, np.fromiter(records, np.int64), roles)
        for index, record in enumerate(records.values()):
            reader.fill_record(record, index)
    return records


def read_pairs_for_labelers(session: StoredSession, pairs: Sequence[PairKey]) -> list[Pair]:
    """Return a Pair message for each of `pairs`, without the hidden columns."""
    reader = PairReader(session, to_pair_array(pairs), LABELER_ROLES)
    messages = [Pair() for _ in pairs]
    for index, message in enumerate(messages):
        reader.fill_pair(message, index)
    return messages


def get_read_batch_size(session: StoredSession) -> int:
    """Return the number of results whose records an export reads at once.

    Those records are spread over all stored chunks, so each batch reads most of the chunks.
    """
    return max(_MIN_BATCH_SIZE, -(-session.record_count // _MAX_BATCH_COUNT))


def estimate_max_bytes(texts: Sequence[str]) -> NDArray[np.int64]:
    """Return an upper bound on the encoded size of each string field."""
    return _CHARACTER_BYTES * np.fromiter(map(len, texts), np.int64, len(texts)) + _FRAMING_BYTES


def _read_cells(session: StoredSession, table: int, rows: list[int], roles: Roles) -> list[str]:
    """Return the row-major values of `rows` in the columns that have one of `roles`."""
    cells = session.read_cells(table, rows) if rows else []
    is_selected = [column.role in roles for column in session.tables[table].columns]
    return cells if all(is_selected) else list(compress(cells, is_selected * len(rows)))
