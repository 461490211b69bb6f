"""Implements LookUp: an index retrieves each record's neighbours, and the model scores them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from grpc import ServicerContext

from battleship.linkage.records import Table
from battleship.model.matchers.pair_scorer import PairScorer
from battleship.model.scoring_model import ScoringModel
from battleship.service.common import limits
from battleship.service.common.decisions import build_prediction
from battleship.service.common.errors import InvalidArgumentError
from battleship.service.matcher.linker_cache import LinkerCache
from battleship.service.matcher.matcher_session import MatcherSession
from battleship.service.matcher.position_map import PositionMap
from battleship.service.session.inline_records import convert_records
from battleship.service.session.record_index import LEFT
from battleship.service.session.record_reader import ALL_ROLES, read_records
from battleship.v1.lookup_pb2 import LookUpRequest, LookUpResponse
from battleship.v1.results_pb2 import SOURCE_PAIR_SCORE

DEFAULT_LIMIT = 5
# The model may prefer a record that is not among the very nearest.
EXTRA_NEIGHBOUR_COUNT = 15


class _Hit(NamedTuple):
    score: float
    position: int


def look_up_records(
    matcher_session: MatcherSession,
    position_map: PositionMap,
    request: LookUpRequest,
    context: ServicerContext,
) -> LookUpResponse:
    session, limit = matcher_session.session, request.limit or DEFAULT_LIMIT
    options = session.get_decision_options(request.decision)
    model, version = matcher_session.model_versions.get_scorer(request.model_version, context)
    hits_by_record: list[list[_Hit]] = [[] for _ in request.records]
    for index, hit in _iter_hits(matcher_session.linkers, position_map, model, request, limit):
        hits_by_record[index].append(hit)

    best_hits = [
        sorted(hits, key=lambda hit: (-hit.score, hit.position))[:limit] for hits in hits_by_record
    ]
    positions = (hit.position for hits in best_hits for hit in hits)
    records = read_records(session, positions, ALL_ROLES if request.include_values else ())
    response = LookUpResponse(model_version=version)
    for hits in best_hits:
        result_hits = response.results.add().hits
        for score, position in hits:
            prediction = build_prediction(score, SOURCE_PAIR_SCORE, options)
            result_hits.add(record=records[position], prediction=prediction)
    if response.ByteSize() > limits.RESPONSE_BYTES:
        raise InvalidArgumentError(
            "The matches do not fit a message. Ask for fewer, or without values."
        )
    return response


def _iter_hits(
    linkers: LinkerCache,
    position_map: PositionMap,
    model: ScoringModel | PairScorer,
    request: LookUpRequest,
    limit: int,
) -> Iterator[tuple[int, _Hit]]:
    """Yield each hit with the index of its query record in `request.records`."""
    session, linker = linkers.session, linkers.get_linker()
    id_index, length_counter = session.id_index, limits.PREDICTED_LENGTH.create_counter()
    searched_tables = {
        id_index.get_table_index(name, LEFT) for name in request.tables or id_index.table_names
    }
    indices_by_table: dict[int, list[int]] = defaultdict(list)
    for index, record in enumerate(request.records):
        if not record.values:
            raise InvalidArgumentError(f"Record {index + 1} to look up has no values.")
        indices_by_table[id_index.get_table_index(record.table, LEFT)].append(index)

    for query_table, indices in indices_by_table.items():
        records = [request.records[index] for index in indices]
        columns = convert_records(session, query_table, records, LEFT, length_counter).columns
        queries = Table({column.name: list(column.values) for column in columns})
        neighbours = linker.retriever.find_candidates(
            queries, query_table, searched_tables, limit + EXTRA_NEIGHBOUR_COUNT, limit
        )
        for table, all_links in neighbours.items():
            links = all_links[position_map.is_visible(all_links[:, 1])]
            if not len(links):
                continue
            rows, positions = links.T.tolist()
            stored = linker.tables[table].take((links[:, 1] - id_index.starts[table]).tolist())
            length_counter.add(sum(sum(map(len, cells)) for cells in stored.columns.values()))
            pairs = queries.take(rows), stored, (query_table, table)
            scores = model.score_records(*pairs).tolist()
            for n in np.flatnonzero(~linker.is_vetoed(*pairs)).tolist():
                yield indices[rows[n]], _Hit(scores[n], positions[n])
