"""Operations that read predictions, matches, clusters and merged records."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, zip_longest
from typing import Any

from battleship.clients.messages import decoding, encoding, result_lists, scoring
from battleship.clients.messages.encoding import encode_model_version
from battleship.clients.messages.settings import Decision, encode_decision
from battleship.clients.operations.base import SessionHandle
from battleship.clients.results import (
    Cluster,
    MergedRecord,
    Pair,
    PairVector,
    Prediction,
    ProgressCallback,
    Record,
    RecordKey,
    ScoredPair,
)
from battleship.clients.tables.naming import Side
from battleship.clients.tables.pair_files import PairFile, PairSource, is_pair_source
from battleship.clients.tabular import layouts
from battleship.clients.tabular.containers import ResultDict, ResultIterator, ResultList
from battleship.clients.tabular.layouts import RecordLayout
from battleship.clients.transport.connection import spool_responses
from battleship.clients.transport.steps import Steps, operation
from battleship.v1 import selection_service_pb2 as api


class ResultOperations(SessionHandle):
    @operation
    def predict(
        self,
        pairs: Iterable[tuple[Side, Side] | Pair] | PairSource,
        *,
        explain: bool = False,
        model_version: int | None = None,
        threshold: float | None = None,
        decision: Decision = None,
        wait: bool = True,
        on_progress: ProgressCallback | None = None,
    ) -> Steps[ResultList[Prediction]]:
        """Return one prediction for each pair, in order. A side is an id or a dict of values.

        A pair of a batch or of another result denotes its stored records.
        """
        if is_pair_source(pairs):
            pairs = (yield from self._read_pair_source(pairs)).read_sides(False, self.tables)
        pair_rows = list(encoding.iter_tuples(pairs, "left", "right"))
        requests = yield from self._encode_values(
            partial(scoring.build_predict_requests, self.tables, pair_rows, explain)
        )
        for request in requests:
            request.session_id, request.allow_stale = self.id, not wait
            request.model_version = encode_model_version(model_version)
            request.decision.CopyFrom(encode_decision(threshold, decision))
        predictions = yield from scoring.fetch_predictions(self._connection, requests, on_progress)
        return ResultList(predictions, partial(layouts.flatten_predictions, explain))

    @operation
    def matches(
        self,
        *,
        values: bool = False,
        candidates: bool = False,
        threshold: float | None = None,
        decision: Decision = None,
        wait: bool = True,
    ) -> Steps[ResultList[ScoredPair]]:
        """Return the matching pairs, or with `candidates`, every candidate pair.

        Here and in other reads, `threshold` and `decision` override the session's settings.
        """
        pairs = yield from ResultOperations.iter_matches(
            self,
            values=values,
            candidates=candidates,
            threshold=threshold,
            decision=decision,
            wait=wait,
        )
        with result_lists.pause_garbage_collection():
            return ResultList(pairs, RecordLayout(self.tables, values).flatten_scored_pairs)

    @operation
    def iter_matches(
        self,
        *,
        values: bool = False,
        candidates: bool = False,
        threshold: float | None = None,
        decision: Decision = None,
        wait: bool = True,
    ) -> Steps[ResultIterator[ScoredPair]]:
        """Return `matches` as an iterator over a private temporary file, in bounded memory."""
        request = api.ExportMatchesRequest(
            session_id=self.id,
            candidates=candidates,
            as_lists=True,
            include_values=values,
            allow_stale=not wait,
            decision=encode_decision(threshold, decision),
        )
        export = self._connection.stub.ExportMatches
        pages = yield from spool_responses(
            self._connection, export, request, api.ExportMatchesResponse
        )
        if values:
            yield from self._refresh_tables()
        return ResultIterator(
            (result_lists.decode_scored_pair_list(page.match_list, self.tables) for page in pages),
            result_lists.create_scored_pairs,
            RecordLayout(self.tables, values).flatten_scored_page,
        )

    @operation
    def resolve_ids(self, file: PairFile) -> Steps[PairFile]:
        """Return `file` with the ids that its records have in this session."""
        if not file.needs_resolution(self.tables, self.id):
            return file
        clusters = yield from ResultOperations.clusters(self, values=True)
        return file.resolve_ids(self.tables, chain.from_iterable(clusters), self.id)

    @operation
    def clusters(
        self,
        *,
        min_size: int = 1,
        values: bool = False,
        threshold: float | None = None,
        decision: Decision = None,
        wait: bool = True,
    ) -> Steps[ResultList[Cluster]]:
        """Return the clusters that have at least `min_size` records."""
        request = api.ExportClustersRequest(
            session_id=self.id, include_values=values, allow_stale=not wait, min_size=min_size
        )
        clusters = yield from self._fetch_clusters(request, threshold, decision)
        return ResultList(clusters, RecordLayout(self.tables, values).flatten_clusters)

    @operation
    def unmatched(
        self,
        *,
        values: bool = False,
        threshold: float | None = None,
        decision: Decision = None,
        wait: bool = True,
    ) -> Steps[ResultList[Record]]:
        """Return the records that are in no match."""
        request = api.ExportClustersRequest(
            session_id=self.id, include_values=values, allow_stale=not wait, only_unmatched=True
        )
        clusters = yield from self._fetch_clusters(request, threshold, decision)
        layout = RecordLayout(self.tables, values)
        return ResultList(chain.from_iterable(clusters), layout.flatten_records)

    @operation
    def master_ids(
        self,
        *,
        threshold: float | None = None,
        decision: Decision = None,
        wait: bool = True,
    ) -> Steps[ResultDict[RecordKey, RecordKey]]:
        """Map each record's (table, id) to that of the first record in its cluster."""
        request = api.ExportClustersRequest(session_id=self.id, allow_stale=not wait)
        clusters = yield from self._fetch_clusters(request, threshold, decision)
        with result_lists.pause_garbage_collection():
            return ResultDict(decoding.assign_master_ids(clusters), layouts.flatten_master_ids)

    @operation
    def merged_records(
        self,
        *,
        min_size: int = 1,
        threshold: float | None = None,
        decision: Decision = None,
        wait: bool = True,
        schema: Any = None,
    ) -> Steps[ResultList[MergedRecord]]:
        """Return one record for each cluster, by the `survivorship` rules of the settings.

        `schema`, a `pyarrow.Schema` such as an earlier export's, fixes its columns' types.
        """
        request = api.ExportMergedRecordsRequest(
            session_id=self.id,
            allow_stale=not wait,
            min_size=min_size,
            as_lists=True,
            decision=encode_decision(threshold, decision),
            column_types=None if schema is None else layouts.get_merged_types(schema),
        )
        export = self._connection.stub.ExportMergedRecords
        pages = yield from self._connection.collect(export, request)
        lists = (result_lists.decode_merged_records(page, self.tables) for page in pages)
        with result_lists.pause_garbage_collection():
            column_types: dict[str, Any] = dict(
                zip_longest(pages[0].columns, pages[0].column_types, fillvalue="string")
            )
            layout = partial(layouts.flatten_merged_records, column_types)
            return ResultList(chain.from_iterable(lists), layout)

    @operation
    def vectors(self, *, wait: bool = True) -> Steps[ResultList[PairVector]]:
        """Return the vectors that selection uses, for the decided and the unanswered pairs."""
        request = api.ExportVectorsRequest(session_id=self.id, allow_stale=not wait)
        pages = yield from self._connection.collect(self._connection.stub.ExportVectors, request)
        pairs = (message for page in pages for message in page.pairs)
        vectors = (
            PairVector(*self._names.format_pair_ids(message.pair), list(message.vector))
            for message in pairs
        )
        return ResultList(vectors, partial(layouts.flatten_attributes, PairVector.__match_args__))

    def _read_pair_source(self, source: PairSource) -> Steps[PairFile]:
        return (yield from ResultOperations.resolve_ids(self, PairFile(source, None)))

    def _fetch_clusters(
        self,
        request: api.ExportClustersRequest,
        threshold: float | None,
        decision: Decision,
    ) -> Steps[list[Cluster]]:
        request.decision.CopyFrom(encode_decision(threshold, decision))
        request.as_lists = True
        pages = yield from self._connection.collect(self._connection.stub.ExportClusters, request)
        if request.include_values:
            yield from self._refresh_tables()
        with result_lists.pause_garbage_collection():
            return result_lists.decode_clusters((page.cluster_list for page in pages), self.tables)
