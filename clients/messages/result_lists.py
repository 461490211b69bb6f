"""Decodes results in column-oriented form, which is used because there may be millions."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress, islice, repeat
from typing import Any

from battleship.clients.messages.decoding import BANDS, SOURCES
from battleship.clients.results import (
    Cluster,
    MergedRecord,
    Prediction,
    Record,
    RecordKey,
    ScoredPair,
    TableSummary,
    Values,
)
from battleship.clients.tables.naming import RecordNames
from battleship.clients.tabular.containers import Attributes
from battleship.v1.records_pb2 import RecordList
from battleship.v1.results_pb2 import ClusterList, PredictionList, ScoredPairList
from battleship.v1.selection_service_pb2 import ExportMergedRecordsResponse


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Disable the collector, which would repeatedly scan results that have no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def decode_prediction_list(message: PredictionList, model_version: int) -> Iterator[Prediction]:
    return map(Prediction, *_decode_prediction_columns(message), repeat(model_version))


def decode_scored_pair_list(message: ScoredPairList, tables: list[TableSummary]) -> Attributes:
    names = RecordNames(table.name for table in tables)
    left_tables, left_ids, left = _decode_records(message.left, tables)
    right_tables, right_ids, right = _decode_records(message.right, tables)
    ids = map(names.join, left_tables, left_ids), map(names.join, right_tables, right_ids)
    sides = *ids, left, right, left_tables, right_tables
    columns: Iterable[Iterable[Any]] = *sides, *_decode_prediction_columns(message.predictions)
    return dict(zip(ScoredPair.__match_args__, map(list, columns), strict=False))


def create_scored_pairs(page: Attributes) -> Iterator[ScoredPair]:
    return map(ScoredPair, *page.values(), repeat(""))


def decode_clusters(pages: Iterable[ClusterList], tables: list[TableSummary]) -> list[Cluster]:
    """Return the clusters, joining any that was split across messages."""
    clusters: list[Cluster] = []
    for page in pages:
        records = map(Record, *_decode_records(page.records, tables))
        parts = map(Cluster, page.ids, (islice(records, size) for size in page.sizes))
        if clusters and clusters[-1].id == page.ids[0]:
            clusters[-1] += next(parts)
        clusters += parts
    return clusters


def decode_merged_records(
    page: ExportMergedRecordsResponse, tables: list[TableSummary]
) -> Iterator[MergedRecord]:
    message, columns = page.record_list, page.columns[:]
    record_tables = (tables[index].name for index in message.sources.tables)
    sources = list(map(RecordKey, record_tables, message.sources.ids))
    cells, origins = message.values[:], [sources[index] for index in message.origins]
    starts = range(0, len(cells), width := len(columns))
    for cluster_id, size, start in zip(
        message.cluster_ids, message.record_counts, starts, strict=True
    ):
        row = cells[start : start + width]
        row_origins = compress(zip(columns, origins[start : start + width], strict=True), row)
        yield MergedRecord(
            cluster_id, size, dict(zip(columns, row, strict=True)), dict(row_origins)
        )


def _decode_prediction_columns(
    message: PredictionList,
) -> tuple[Iterable[float], Iterable[bool], Iterable[str], Iterable[str]]:
    enum_names = map(SOURCES.__getitem__, message.sources), map(BANDS.__getitem__, message.bands)
    return message.probabilities, message.is_match, *enum_names


def _decode_records(
    message: RecordList, tables: list[TableSummary]
) -> tuple[list[str], list[str], list[Values]]:
    """Return the table names, the ids and the values of the records."""
    if message.headers:  # another client's sync may have appended a column
        tables = [
            replace(table, columns=[column.name for column in header.columns])
            for table, header in zip(tables, message.headers, strict=True)
        ]
    record_tables, ids = [tables[index] for index in message.tables[:]], message.ids[:]
    cells = iter(message.values[:])

    def decode_values(table: TableSummary, record_id: str) -> Values:
        row = {table.id_column: record_id} if table.id_column else {}
        row.update(zip(table.columns, cells, strict=False))
        return row

    rows = list(map(decode_values, record_tables, ids)) if message.values else [{} for _ in ids]
    return [table.name for table in record_tables], ids, rows
