"""Validates an upload and stores it as a new session."""

import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from battleship.column_names import find_columns
from battleship.linkage.records import Labels, Pairs, apply_row_edits
from battleship.service.api.ingestion.upload import TableDelta, Upload, UploadedTable
from battleship.service.common import limits
from battleship.service.common.arrays import to_pair_array
from battleship.service.common.decisions import build_decision_options
from battleship.service.common.errors import InvalidArgumentError, quote_value
from battleship.service.common.session_settings import check_columns
from battleship.service.session.record_index import TABLE_KEY_STRIDE, RecordIdIndex, RecordKeys
from battleship.service.store import Store
from battleship.service.store.label_log import NO_HISTORY, History
from battleship.service.store.records import (
    TableData,
    encode_base_tables,
    encode_keyed_fields,
    encode_warm_start,
)
from battleship.service.store.revisions import Edit, Revision
from battleship.v1.labels_pb2 import ANSWER_MATCH, ANSWER_NON_MATCH, Label
from battleship.v1.records_pb2 import (
    COLUMN_ROLE_COMPARED,
    Column,
    ColumnRole,
    PairList,
)
from battleship.v1.session_pb2 import Session, TableSummary


def start_session(
    store: Store,
    upload: Upload,
    build_history: Callable[[RecordIdIndex, RecordKeys], History] = lambda *_: NO_HISTORY,
) -> str:
    """Store `upload` and return the session's id. `build_history` supplies archived votes."""
    if not upload.tables:
        raise InvalidArgumentError("A session needs a table.")
    limits.NAME_LENGTH.check(max(len(upload.request_id), len(upload.display_name)))
    summaries, tables = zip(*map(_validate_table, upload.tables.values()), strict=True)
    check_columns(upload.settings, summaries)
    id_index = RecordIdIndex(list(upload.tables), [table.ids for table in tables])
    candidates = _resolve_candidates(upload.candidates, id_index) if upload.candidates else None
    validation = _resolve_validation_labels(upload.validation, id_index)
    definition = Session(
        id=secrets.token_hex(8),
        display_name=upload.display_name,
        tables=summaries,
        settings=upload.settings,
        data_version=1,
    )
    build_decision_options(definition)
    definition.create_time.FromDatetime(datetime.now(UTC))
    deltas = [table.delta for table in upload.tables.values()]
    removed = [
        index * TABLE_KEY_STRIDE + number
        for index, delta in enumerate(deltas)
        for number in delta.removed
    ]
    keys = RecordKeys([len(table.ids) for table in tables], np.array(sorted(removed), np.int64))
    base_tables, edits = zip(*map(_split_base_and_edits, tables, deltas), strict=True)
    data = encode_base_tables(summaries, base_tables) | encode_keyed_fields(
        None if candidates is None else keys.to_keys(candidates),
        Labels(keys.to_keys(validation.pairs), validation.is_match),
        keys.removed,
    )
    sizes = [len(base_table.ids) for base_table in base_tables]
    data |= replace(Revision.create_unedited(definition), sizes=sizes, edits=edits).encode()
    data |= encode_warm_start(upload.warm_start_weights)
    limits.STORED_BYTES.check(sum(map(len, data.values())))
    return store.sessions.create(
        definition, data, upload.request_id, upload.digest, build_history(id_index, keys)
    )


def _validate_table(table: UploadedTable) -> tuple[TableSummary, TableData]:
    table_description = f"Table {quote_value(table.name)}"
    if table.row_count == 0:
        raise InvalidArgumentError(f"{table_description} is empty.")
    check_header(table.name, table.header, table_description)
    values = {
        column.name: column_values
        for column, column_values in zip(table.header, table.columns, strict=True)
    }
    id_column = _find_id_column(table, table_description)
    skipped = table.delta.removed
    numbers = (
        str(index) for index in range(table.row_count + len(skipped)) if index not in skipped
    )
    ids = values.pop(id_column) if id_column else list(numbers)
    check_ids(ids, f"{table_description}, column {quote_value(id_column)}")
    columns = [
        Column(name=column.name, role=column.role or COLUMN_ROLE_COMPARED, appended=column.appended)
        for column in table.header
        if column.name != id_column
    ]
    if not any(column.role == COLUMN_ROLE_COMPARED for column in columns):
        raise InvalidArgumentError(f"{table_description} has no column to compare.")
    summary = TableSummary(
        name=table.name,
        id_column=id_column,
        columns=columns,
        record_count=len(ids),
        display_name=table.display_name,
    )
    return summary, TableData(ids, list(values.values()))


def _split_base_and_edits(table: TableData, delta: TableDelta) -> tuple[TableData, dict[int, Edit]]:
    """Undo `delta`: return the base table, and the edits that turn it into `table`."""
    size = len(table.ids) - delta.added
    rows = [*delta.replaced, *range(size, len(table.ids))]
    if not rows:
        return table, {}
    edits = {row: Edit(table.ids[row], [cells[row] for cells in table.columns]) for row in rows}
    columns = apply_row_edits((cells[:size] for cells in table.columns), delta.replaced)
    return TableData(table.ids[:size], columns), edits


def check_header(table_name: str, header: Sequence[Column], table_description: str) -> None:
    names = [column.name for column in header]
    limits.NAME_LENGTH.check(max(map(len, [table_name, *names])))
    if "" in names:
        raise InvalidArgumentError(
            f"{table_description}: column {names.index('') + 1} has no name."
        )
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InvalidArgumentError(
            f"{table_description} has {count} columns named {quote_value(name)}."
        )
    if any(column.role not in ColumnRole.values() for column in header):
        raise InvalidArgumentError(f"{table_description} has a column with an unknown role.")


def _find_id_column(table: UploadedTable, table_description: str) -> str:
    """Return the name of the id column, or "" if the rows are identified by number."""
    names, requested_name = [column.name for column in table.header], table.id_column or "id"
    matching_names = find_columns(names, requested_name)
    if len(matching_names) == 1:
        return matching_names[0]
    if table.id_column or matching_names:
        raise InvalidArgumentError(
            f"{table_description} has no id column {quote_value(requested_name)}, "
            f"only {quote_value(names)}."
        )
    return ""


def check_ids(ids: Sequence[str], column_description: str) -> None:
    limits.NAME_LENGTH.check(max(map(len, ids)))
    if len(set(ids)) == len(ids) and all(map(str.strip, ids)):
        return
    first_row: dict[str, int] = {}
    for row, record_id in enumerate(ids, start=1):
        if not record_id.strip():
            raise InvalidArgumentError(f"{column_description}: record {row} has a blank id.")
        if first_row.setdefault(record_id, row) != row:
            raise InvalidArgumentError(
                f"{column_description}: duplicate id {quote_value(record_id)}, "
                f"in records {first_row[record_id]} and {row}."
            )


def _resolve_candidates(pair_lists: Sequence[PairList], id_index: RecordIdIndex) -> Pairs:
    keys = id_index.resolve_pair_lists(pair_lists)
    if not keys:
        raise InvalidArgumentError(
            "The list of candidate pairs is empty. Leave it out to use blocking."
        )
    return to_pair_array(sorted(keys))


def _resolve_validation_labels(labels: Sequence[Label], id_index: RecordIdIndex) -> Labels:
    if any(label.answer not in (ANSWER_MATCH, ANSWER_NON_MATCH) for label in labels):
        raise InvalidArgumentError("Each validation label must be a match or a non-match.")
    answers = {id_index.resolve_pair(label.pair): label.answer == ANSWER_MATCH for label in labels}
    pairs = sorted(answers)
    return Labels(to_pair_array(pairs), np.array([answers[pair] for pair in pairs], dtype=np.bool_))
