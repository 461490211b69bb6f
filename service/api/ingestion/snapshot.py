"""Assembles and validates the parts of a SyncRecords request, as Arrow columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from battleship.service.api.ingestion.session_creation import check_header
from battleship.service.common import limits
from battleship.service.common.errors import InvalidArgumentError
from battleship.v1.changes_pb2 import SyncRecordsRequest
from battleship.v1.records_pb2 import Column, Table


@dataclass(frozen=True)
class TableSnapshot:
    # All parts merged. Its table has the name and the header, without values.
    request: SyncRecordsRequest
    columns: dict[str, pa.Array]


def assemble_snapshot(parts: Iterable[SyncRecordsRequest]) -> TableSnapshot:
    request = SyncRecordsRequest()
    batches: list[list[pa.Array]] = []
    record_counter, value_counter = limits.RECORDS.create_counter(), limits.VALUES.create_counter()
    candidate_counter = limits.CANDIDATES.create_counter()
    for part in parts:
        _merge_header(request.table, part.table)
        if part.table.columns or part.joined_values:
            batches.append(_convert_rows(part))
            record_counter.add(row_count := len(batches[-1][0]))
            value_counter.add(row_count * len(part.table.columns))
        candidate_counter.add(sum(len(pairs.left_ids) for pairs in part.candidates))
        part.ClearField("table")
        part.ClearField("joined_values")
        request.MergeFrom(part)
    if not record_counter.amount:
        raise InvalidArgumentError("The snapshot has no records, and a table cannot be empty.")
    names = [column.name for column in request.table.columns]
    columns = map(pa.concat_arrays, zip(*batches, strict=True))
    return TableSnapshot(request, dict(zip(names, columns, strict=True)))


def to_string_array(values: Sequence[str]) -> pa.Array:
    return pa.array(values, pa.large_string())


def _merge_header(header: Table, part: Table) -> None:
    if part.name and header.name not in ("", part.name):
        raise InvalidArgumentError("The parts of a snapshot name different tables.")
    header.name = header.name or part.name
    if not part.columns:
        return
    if not header.columns:
        limits.COLUMNS.check(len(part.columns))
        header.columns.extend(Column(name=column.name, role=column.role) for column in part.columns)
        check_header(header.name, header.columns, "The snapshot")
    if [column.name for column in part.columns] != [column.name for column in header.columns]:
        raise InvalidArgumentError("Two parts of the snapshot have different columns.")


def _convert_rows(part: SyncRecordsRequest) -> list[pa.Array]:
    columns = part.table.columns
    if not part.joined_values:
        arrays = [to_string_array(column.values[:]) for column in columns]
    elif len(part.joined_values) != len(columns) or any(column.values for column in columns):
        raise InvalidArgumentError("joined_values needs one item for each column, and no values.")
    else:
        lists = pc.split_pattern(to_string_array(part.joined_values[:]), "\0")
        arrays = [values.values for values in lists]
    if len(set(map(len, arrays))) > 1:
        raise InvalidArgumentError("The columns of the snapshot differ in length.")
    limits.RECORD_LENGTH.check(pc.max(reduce(pc.add, map(pc.utf8_length, arrays))).as_py() or 0)
    return arrays
