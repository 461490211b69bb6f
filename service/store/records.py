"""How a session's data is stored: ids, records in compressed chunks, and candidates."""

from collections.abc import Iterable, Iterator, Sequence
from compression import zstd
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray
from redis import Redis

from battleship.linkage.parallel import map_in_threads
from battleship.linkage.records import Labels, Pairs
from battleship.model.serialization.model_file import WarmStartWeights
from battleship.service.common.arrays import pack_array
from battleship.service.store.keys import get_session_keys
from battleship.v1.records_pb2 import COLUMN_ROLE_HIDDEN, Column, Table
from battleship.v1.session_pb2 import TableSummary

# Small enough that a batch reads little beyond its own records, large enough to compress well.
CHUNK_ROWS = 256
# Fields of the `data` hash: the version of the base tables, and the weights that outlive them.
BASE_VERSION_FIELD, WARM_START_FIELD = "basis", "lessons"


@dataclass(frozen=True)
class TableData:
    ids: list[str]
    columns: list[list[str]]


def encode_base_tables(
    summaries: Sequence[TableSummary], tables: Sequence[TableData]
) -> dict[str, bytes]:
    """Return the `data` fields that hold the ids and the records."""

    def iter_fields() -> Iterator[tuple[str, Message]]:
        yield "originals", pack_array(_compute_representatives(summaries, tables))
        for index, table in enumerate(tables):
            yield f"ids:{index}", Column(values=table.ids)
            for start in range(0, len(table.ids), CHUNK_ROWS):
                chunk = Table()
                for values in table.columns:
                    chunk.columns.add(values=values[start : start + CHUNK_ROWS])
                yield get_chunk_field(index, start // CHUNK_ROWS), chunk

    return compress_fields(iter_fields())


def encode_keyed_fields(
    candidates: Pairs | None, validation: Labels, removed: NDArray[np.int64]
) -> dict[str, bytes]:
    """Return the `data` fields that hold record keys."""
    labels = np.column_stack([validation.pairs, validation.is_match])
    arrays = {"removed": removed, "candidates": candidates, "validation": labels}
    return compress_fields(
        (name, pack_array(array)) for name, array in arrays.items() if array is not None
    )


def compress_fields(parts: Iterable[tuple[str, Message]]) -> dict[str, bytes]:
    encoded = {name: part.SerializeToString() for name, part in parts}
    compressed = map_in_threads(zstd.compress, list(encoded.values()), CHUNK_ROWS * len(encoded))
    return dict(zip(encoded, compressed, strict=True))


def get_chunk_field(table: int, index: int) -> str:
    return f"records:{table}:{index}"


def _compute_representatives(
    summaries: Sequence[TableSummary], tables: Sequence[TableData]
) -> NDArray[np.int64]:
    """Return, for each record, the first record of its table with the same visible values."""
    representatives = np.arange(sum(len(table.ids) for table in tables))
    by_table = np.split(representatives, np.cumsum([len(table.ids) for table in tables])[:-1])
    for summary, table, table_representatives in zip(summaries, tables, by_table, strict=True):
        visible_columns = [
            *compress(table.columns, (c.role != COLUMN_ROLE_HIDDEN for c in summary.columns))
        ]
        # Only the rows that share a hash are kept and compared.
        hashes = np.fromiter(map(hash, zip(*visible_columns, strict=True)), np.int64)
        _, group, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        rows = np.flatnonzero(counts[group] > 1).tolist()
        first_row_by_values: dict[tuple[str, ...], int] = {}
        row_values = zip(
            *([values[row] for row in rows] for values in visible_columns), strict=True
        )
        table_representatives[rows] = table_representatives[
            list(map(first_row_by_values.setdefault, row_values, rows))
        ]
    return representatives


def encode_warm_start(weights: WarmStartWeights | None) -> dict[str, bytes]:
    return {WARM_START_FIELD: zstd.compress(weights.model_dump_json().encode())} if weights else {}


class RecordStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def read_warm_start(self, session_id: str) -> WarmStartWeights | None:
        """Return the weights of the model that the session was started from, if any."""
        stored: Any = self._redis.hget(get_session_keys(session_id).data, WARM_START_FIELD)
        return WarmStartWeights.model_validate_json(zstd.decompress(stored)) if stored else None
