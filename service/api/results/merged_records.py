"""ExportMergedRecords: one record for each cluster, by the survivorship rules."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import cast, get_args

import grpc
import numpy as np
from numpy.typing import NDArray

from battleship.linkage.errors import DataError
from battleship.linkage.merging import merge_records
from battleship.linkage.merging.column_names import map_merged_names
from battleship.linkage.merging.typed_columns import ColumnType
from battleship.linkage.options.decision import Survivorship
from battleship.linkage.preparation.fields import add_extracted_columns
from battleship.linkage.records import Table
from battleship.service.api.matcher_client import MatcherClient
from battleship.service.common.errors import InvalidArgumentError, quote_value
from battleship.service.common.session_settings import build_pipeline_options
from battleship.service.session.paging import iter_page_slices
from battleship.service.session.record_reader import RecordReader, estimate_max_bytes
from battleship.service.session.stored_session import StoredSession
from battleship.v1 import selection_service_pb2 as api
from battleship.v1.results_pb2 import MergedRecordList


def export_merged_records(
    session: StoredSession,
    matcher: MatcherClient,
    request: api.ExportMergedRecordsRequest,
    context: grpc.ServicerContext,
) -> Iterator[api.ExportMergedRecordsResponse]:
    rules = session.get_decision_options(request.decision).survivorship
    column_types = _parse_column_types(request.column_types)
    cluster_of, model_version = matcher.fetch_clusters(session, context, request.decision)
    summaries, fields = session.tables, session.read_state().summary.fields
    stored = [
        Table(
            dict(
                zip(
                    [column.name for column in table.columns],
                    session.read_columns(index),
                    strict=True,
                )
            )
        )
        for index, table in enumerate(summaries)
    ]
    names = map_merged_names(stored, [field.columns for field in fields])
    merged_names = {column: name for table in reversed(names) for column, name in table.items()}
    preparation = build_pipeline_options(session.settings).preparation
    tables = {}
    for summary, table, table_names in zip(summaries, stored, names, strict=True):
        renamed = Table({table_names[name]: values for name, values in table.columns.items()})
        tables[summary.name] = add_extracted_columns(renamed, preparation, merged_names)
    options = {merged_names.get(entry.column, entry.column): entry for entry in preparation.columns}
    try:
        columns = merge_records(
            tables, cluster_of, _rename_rules(rules, merged_names), options, column_types
        )
    except DataError as error:
        raise InvalidArgumentError(str(error)) from error

    first_positions, sizes = np.unique(cluster_of, return_counts=True)
    is_included = sizes >= request.min_size
    origins = np.column_stack([column.origins[is_included] for column in columns])
    cells = np.column_stack([column.values[is_included] for column in columns])
    ids = RecordReader(session, first_positions[is_included]).format_cluster_ids()
    for record_list in _iter_record_lists(session, ids, sizes[is_included], cells, origins):
        response = api.ExportMergedRecordsResponse(
            columns=[column.name for column in columns],
            column_types=[column.type for column in columns],
            model_version=model_version,
        )
        if request.as_lists:
            response.record_list.CopyFrom(record_list)
        else:
            _add_record_messages(response, record_list, session.id_index.table_names)
        yield response


def _parse_column_types(column_types: Mapping[str, str]) -> Mapping[str, ColumnType]:
    known = get_args(ColumnType.__value__)
    if unknown := set(column_types.values()).difference(known):
        raise InvalidArgumentError(
            f"column_types has {quote_value(min(unknown))}, which is none of {', '.join(known)}."
        )
    return cast(Mapping[str, ColumnType], column_types)


def _rename_rules(
    rules: Mapping[str, Survivorship], merged_names: Mapping[str, str]
) -> dict[str, Survivorship]:
    """Return `rules` with merged names, since a rule may use a column's name in any table."""
    return {
        merged_names.get(column, column): replace(rule, by=merged_names.get(rule.by, rule.by))
        for column, rule in sorted(rules.items())
    }


def _iter_record_lists(
    session: StoredSession,
    ids: list[str],
    sizes: NDArray[np.intp],
    cells: NDArray[np.object_],
    origins: NDArray[np.int64],
) -> Iterator[MergedRecordList]:
    """Yield pages that fit in either response form. `cells` and `origins` are per cluster."""
    name_bytes = RecordReader(session, np.arange(session.record_count)).max_bytes
    cell_bytes = (
        estimate_max_bytes(cells.ravel().tolist()).reshape(cells.shape) + name_bytes[origins]
    )
    for page in iter_page_slices(estimate_max_bytes(ids) + cell_bytes.sum(axis=1)):
        sources, source_indices = np.unique(origins[page].ravel(), return_inverse=True)
        yield MergedRecordList(
            cluster_ids=ids[page],
            record_counts=sizes[page].tolist(),
            values=cells[page].ravel().tolist(),
            origins=source_indices.tolist(),
            sources=RecordReader(session, sources).to_record_list(slice(None)),
        )


def _add_record_messages(
    response: api.ExportMergedRecordsResponse, record_list: MergedRecordList, tables: list[str]
) -> None:
    sources = [
        *zip(
            [tables[index] for index in record_list.sources.tables],
            record_list.sources.ids,
            strict=True,
        )
    ]
    cells, width = zip(record_list.values, record_list.origins, strict=True), len(response.columns)
    for cluster_id, size in zip(record_list.cluster_ids, record_list.record_counts, strict=True):
        add_value = response.records.add(cluster_id=cluster_id, record_count=size).values.add
        for value, origin in islice(cells, width):
            table, record_id = sources[origin] if value else ("", "")
            add_value(value=value, table=table, id=record_id)
