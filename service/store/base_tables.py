"""Reads the base tables from Redis, and encodes the fields that a removal changes."""

from collections.abc import Iterable, Iterator, Sequence
from compression import zstd
from contextlib import contextmanager, suppress
from itertools import chain, repeat
from threading import Lock
from typing import Any
from weakref import ref

import numpy as np
from cachetools import LRUCache
from google.protobuf.message import Message
from numpy.typing import NDArray
from redis import Redis

from battleship.linkage.arrays import find_first_in_group
from battleship.linkage.records import Labels, Pairs, make_keep_mask, remove_rows
from battleship.service.common.arrays import pack_array, unpack_array
from battleship.service.common.errors import TablesChangedError, UnknownSessionError
from battleship.service.store.keys import get_session_keys
from battleship.service.store.records import (
    BASE_VERSION_FIELD,
    CHUNK_ROWS,
    compress_fields,
    get_chunk_field,
)
from battleship.v1.matcher_service_pb2 import Array
from battleship.v1.records_pb2 import Column, Table

_CHUNK_CACHE_BYTES = 8 * 1024**2
_BATCH_ROWS = 16 * CHUNK_ROWS


class BaseTablesSnapshot(dict[bytes, bytes]):
    """All compressed fields of the base tables. Unlike a dict, it supports weak references."""


class StoredBaseTables:
    """Reads one version of the base tables.

    Reads raise TablesChangedError once a newer version has replaced it, unless a snapshot is held.
    A record's *slot* is its index in the chunks. A removal leaves a tombstone in the slot, and
    moves no other record.
    """

    def __init__(
        self,
        redis: Redis,
        session_id: str,
        version: int,
        sizes: Sequence[int],
        tombstones: Sequence[Sequence[int]],
    ) -> None:
        self._redis, self._session_id = redis, session_id
        self._key = get_session_keys(session_id).data
        self.version, self.sizes, self.tombstones = version, sizes, tombstones
        self._chunk_cache = LRUCache[tuple[int, int], Table](_CHUNK_CACHE_BYTES, Table.ByteSize)
        self._chunk_cache_lock = Lock()
        self._snapshot: ref[BaseTablesSnapshot] | None = None
        self._snapshot_lock = Lock()

    def take_snapshot(self) -> BaseTablesSnapshot:
        """Return a snapshot, which reads use instead of Redis while the caller references it."""
        with self._snapshot_lock:
            if (snapshot := self._get_snapshot()) is None:
                fields: Any = self._redis.hgetall(self._key)
                self._check_version(fields.get(BASE_VERSION_FIELD.encode()))
                snapshot = BaseTablesSnapshot(fields)
                self._snapshot = ref(snapshot)
            return snapshot

    @contextmanager
    def hold_snapshot(self) -> Iterator[BaseTablesSnapshot]:
        snapshot = self.take_snapshot()
        yield snapshot

    def is_stored(self) -> bool:
        return bool(self._redis.hget(self._key, BASE_VERSION_FIELD) == b"%d" % self.version)

    def read_ids(self, table: int) -> list[str]:
        return Column.FromString(*self._read_fields([f"ids:{table}"])).values[:]

    def read_representatives(self) -> NDArray[np.int64]:
        return self._read_array("originals")

    def read_removed_numbers(self) -> NDArray[np.int64]:
        return self._read_array("removed")

    def read_candidates(self) -> Pairs | None:
        [encoded] = self._read_fields(["candidates"])
        return unpack_array(Array.FromString(encoded)) if encoded else None

    def read_validation_labels(self) -> Labels:
        rows = self._read_array("validation")
        return Labels(rows[:, :2], rows[:, 2] == 1)

    def read_columns(self, table: int) -> list[list[str]]:
        tombstones = self.tombstones[table]
        columns = self._read_slots(table, 0, self.sizes[table] + len(tombstones))
        return remove_rows(columns, tombstones) if tombstones else columns

    def iter_column_batches(self, table: int) -> Iterator[list[list[str]]]:
        """Yield the columns of consecutive rows, for a scan that does not hold the whole table."""
        tombstones = np.array(self.tombstones[table], np.int64)
        slot_count = self.sizes[table] + len(tombstones)
        for start in range(0, slot_count, _BATCH_ROWS):
            stop = min(start + _BATCH_ROWS, slot_count)
            columns = self._read_slots(table, start, stop)
            removed = tombstones[(start <= tombstones) & (tombstones < stop)] - start
            yield remove_rows(columns, removed.tolist()) if len(removed) else columns

    def read_rows(self, table: int, rows: Sequence[int]) -> list[list[str]]:
        cells = self.read_cells(table, rows)
        width = len(cells) // max(len(rows), 1)
        return [cells[n * width : (n + 1) * width] for n in range(len(rows))]

    def read_cells(self, table: int, rows: Sequence[int]) -> list[str]:
        """Return the values of `rows` in row-major order."""
        slots = self.get_slots(table, rows)
        chunks = self._get_cached_chunks(table, slots)
        locations = map(divmod, slots, repeat(CHUNK_ROWS))
        return [
            column[offset] for chunk_index, offset in locations for column in chunks[chunk_index]
        ]

    def get_slots(self, table: int, rows: Sequence[int]) -> list[int]:
        tombstones = np.array(self.tombstones[table], np.int64)
        rows_before = tombstones - np.arange(len(tombstones))
        slots: list[int] = (rows_before.searchsorted(rows, "right") + rows).tolist()
        return slots

    def encode_without(self, rows: Sequence[Sequence[int]]) -> dict[str, bytes]:
        """Return the fields that change when `rows`, a list for each table, are removed."""
        is_kept = np.concatenate(list(map(make_keep_mask, self.sizes, rows)))
        parts: dict[str, Message] = {
            "originals": pack_array(find_first_in_group(self.read_representatives()[is_kept]))
        }
        for table, removed_rows in enumerate(rows):
            if not removed_rows:
                continue
            parts[f"ids:{table}"] = Column(
                values=remove_rows([self.read_ids(table)], removed_rows)[0]
            )
            slots = self.get_slots(table, removed_rows)
            chunks = self._read_chunks(table, slots)
            for slot in slots:
                for column in chunks[slot // CHUNK_ROWS].columns:
                    column.values[slot % CHUNK_ROWS] = ""
            parts |= {
                get_chunk_field(table, chunk_index): chunk for chunk_index, chunk in chunks.items()
            }
        return compress_fields(parts.items())

    def _read_slots(self, table: int, start: int, stop: int) -> list[list[str]]:
        """Return the columns of the chunks from slot `start` to `stop`, with their tombstones."""
        chunks = self._read_chunks(table, range(start, stop, CHUNK_ROWS))
        slices = zip(*(chunk.columns for chunk in chunks.values()), strict=True)
        return [list(chain.from_iterable(part.values[:] for part in parts)) for parts in slices]

    def _read_array(self, name: str) -> NDArray[np.int64]:
        return unpack_array(Array.FromString(*self._read_fields([name])))

    def _get_cached_chunks(
        self, table: int, slots: Sequence[int]
    ) -> dict[int, list[Sequence[str]]]:
        """Return the columns of the chunks that contain `slots`, using an LRU cache."""
        with self._chunk_cache_lock:
            cached = {
                n: self._chunk_cache.get((table, n)) for n in {slot // CHUNK_ROWS for slot in slots}
            }
        missing = [
            chunk_index * CHUNK_ROWS for chunk_index, chunk in cached.items() if chunk is None
        ]
        loaded = self._read_chunks(table, missing)
        # The cache refuses a chunk that is larger than itself.
        with self._chunk_cache_lock, suppress(ValueError):
            self._chunk_cache.update(
                {(table, chunk_index): chunk for chunk_index, chunk in loaded.items()}
            )
        return {n: [column.values for column in (cached[n] or loaded[n]).columns] for n in cached}

    def _read_chunks(self, table: int, slots: Iterable[int]) -> dict[int, Table]:
        """Return the chunks that contain `slots`, by chunk index."""
        chunk_indices = sorted({slot // CHUNK_ROWS for slot in slots})
        stored = self._read_fields(
            [get_chunk_field(table, chunk_index) for chunk_index in chunk_indices]
        )
        return dict(zip(chunk_indices, map(Table.FromString, stored), strict=True))

    def _read_fields(self, names: Sequence[str]) -> list[bytes]:
        parts: Any
        if (snapshot := self._get_snapshot()) is not None:
            parts = [snapshot.get(name.encode()) for name in names]
        else:
            stored: Any = self._redis.hmget(self._key, [BASE_VERSION_FIELD, *names])
            version, *parts = stored
            self._check_version(version)
        return [zstd.decompress(part) if part else b"" for part in parts]

    def _get_snapshot(self) -> BaseTablesSnapshot | None:
        return self._snapshot() if self._snapshot else None

    def _check_version(self, stored_version: bytes | None) -> None:
        if stored_version is None:
            raise UnknownSessionError(self._session_id)
        if int(stored_version) != self.version:
            raise TablesChangedError
