"""The handlers of the public gRPC API. All durable state is in Redis."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Protocol

from grpc import RpcError, ServicerContext, StatusCode

from battleship.service.api import model_versions
from battleship.service.api.archive.reader import import_session
from battleship.service.api.archive.writer import export_session
from battleship.service.api.deletion import delete_session
from battleship.service.api.ingestion.changes import change_records
from battleship.service.api.ingestion.entity_seeds import seed_entities
from battleship.service.api.ingestion.session_creation import start_session
from battleship.service.api.ingestion.upload import assemble_upload
from battleship.service.api.labeling.batches import BatchLeaser, parse_lease_duration_ms
from battleship.service.api.labeling.labels import submit_labels
from battleship.service.api.matcher_client import MatcherClient
from battleship.service.api.request_streams import RequestStream, iter_until_last
from battleship.service.api.results import entities, exports
from battleship.service.api.results.exports import export_clusters, export_matches
from battleship.service.api.results.predictions import predict
from battleship.service.common import limits
from battleship.service.common.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    TablesChangedError,
    UnknownSessionError,
    is_stale_version_error,
    quote_value,
)
from battleship.service.common.limits import ConcurrencyLimiter
from battleship.service.common.retry import retry_until_result
from battleship.service.session.cache import VersionedSessionCache
from battleship.service.session.status import build_session_status
from battleship.service.session.stored_session import StoredSession
from battleship.service.session.waiting import wait_for_model, wait_for_rebuild, wait_for_training
from battleship.service.store import Store
from battleship.v1 import (
    archive_pb2,
    changes_pb2,
    entities_pb2,
    evaluation_pb2,
    lookup_pb2,
    models_pb2,
)
from battleship.v1 import selection_service_pb2 as api
from battleship.v1.selection_service_pb2_grpc import SelectionServiceServicer
from battleship.v1.session_pb2 import Session

MAX_SESSIONS_PER_PAGE = 100


class _ReadRequest(Protocol):
    session_id: str
    allow_stale: bool


@dataclass
class _Read:
    """The `_ReadRequest` of an RPC whose request has no `allow_stale`."""

    session_id: str
    allow_stale: bool = False


type _ExportFunction[Read: _ReadRequest, T] = Callable[
    [StoredSession, MatcherClient, Read, ServicerContext], Iterator[T]
]


@dataclass(frozen=True)
class _CachedSession:
    session: StoredSession
    leaser: BatchLeaser


class SelectionService(SelectionServiceServicer):
    def __init__(self, store: Store, matcher: MatcherClient, cache_mb: int | None) -> None:
        self._store = store
        self._matcher = matcher
        self.sessions = VersionedSessionCache[_CachedSession](
            store,
            cache_mb,
            lambda session, _: _CachedSession(session, BatchLeaser(session, matcher)),
        )
        self._upload_limiter = ConcurrencyLimiter(limits.UPLOADS)

    def StartSession(
        self, request: api.StartSessionRequest, context: ServicerContext
    ) -> api.StartSessionResponse:
        session_id = start_session(self._store, assemble_upload([request]))
        return api.StartSessionResponse(session=self._get_status(session_id))

    def UploadSession(
        self, request_iterator: Iterator[api.UploadSessionRequest], context: ServicerContext
    ) -> api.UploadSessionResponse:
        self._upload_limiter.acquire_slot(context)
        parts = (request.part for request in iter_until_last(request_iterator))
        session_id = start_session(self._store, assemble_upload(parts))
        return api.UploadSessionResponse(session=self._get_status(session_id))

    def GetSession(
        self, request: api.GetSessionRequest, context: ServicerContext
    ) -> api.GetSessionResponse:
        session = self._get_session(request.session_id)
        if request.allow_stale:
            return api.GetSessionResponse(session=build_session_status(session))
        state = wait_for_training(session, context, allow_stale=False)
        status = self._get_status(session.id)
        if state.model_version and state.is_matcher_alive and not request.skip_estimate:
            _add_estimate(status, self._matcher, context)
        return api.GetSessionResponse(session=status)

    def CertifyPrecision(
        self, request: api.CertifyPrecisionRequest, context: ServicerContext
    ) -> api.CertifyPrecisionResponse:
        session = self._get_session(request.session_id)
        if not 0 < request.precision < 1:
            raise InvalidArgumentError(
                f"precision must be between 0 and 1, not {request.precision:g}."
            )
        wait_for_model(session, context, allow_stale=False)
        quality = self._matcher.estimate_quality(session.id, context, request.precision)
        if not quality.HasField("estimate"):
            raise FailedPreconditionError(
                "There is no estimate while a transformer gives the scores."
            )
        certificate = quality.certificate if quality.HasField("certificate") else None
        return api.CertifyPrecisionResponse(certificate=certificate)

    def ListSessions(
        self, request: api.ListSessionsRequest, context: ServicerContext
    ) -> api.ListSessionsResponse:
        size = min(request.page_size or MAX_SESSIONS_PER_PAGE, MAX_SESSIONS_PER_PAGE)
        page, next_token = self._store.sessions.list_sessions(request.page_token, size)
        response = api.ListSessionsResponse(next_page_token=next_token)
        for session_id in page:
            with suppress(UnknownSessionError):
                session = self._get_session(session_id)
                response.sessions.append(build_session_status(session, is_listed=True))
        if response.ByteSize() > limits.RESPONSE_BYTES and len(page) > 1:
            request.page_size = len(page) // 2
            return self.ListSessions(request, context)
        return response

    def DeleteSession(
        self, request: api.DeleteSessionRequest, context: ServicerContext
    ) -> api.DeleteSessionResponse:
        delete_session(self._store, request.session_id)
        return api.DeleteSessionResponse()

    def ExportSession(
        self, request: archive_pb2.ExportSessionRequest, context: ServicerContext
    ) -> Iterator[archive_pb2.ExportSessionResponse]:
        session = self._get_session(request.session_id)
        session.read_limiter.acquire_slot(context)
        for chunk in _stream_from_snapshot(session, partial(export_session, self._store)):
            yield archive_pb2.ExportSessionResponse(data=chunk)

    def ImportSession(
        self, request_iterator: Iterator[archive_pb2.ImportSessionRequest], context: ServicerContext
    ) -> archive_pb2.ImportSessionResponse:
        self._upload_limiter.acquire_slot(context)
        session_id = import_session(self._store, request_iterator)
        return archive_pb2.ImportSessionResponse(session=self._get_status(session_id))

    def NextBatch(
        self, request: api.NextBatchRequest, context: ServicerContext
    ) -> api.NextBatchResponse:
        def lease_batch(cached: _CachedSession) -> api.NextBatchResponse:
            return cached.leaser.lease_next_batch(request, context)

        return self._run_on_newest_version(request, context, lease_batch)

    def RenewLease(
        self, request: api.RenewLeaseRequest, context: ServicerContext
    ) -> api.RenewLeaseResponse:
        lifetime_ms = parse_lease_duration_ms(request.lease_duration)
        lease = self._store.leases.renew_lease(request.session_id, request.lease_id, lifetime_ms)
        if lease is None:
            raise NotFoundError(
                f"The lease {quote_value(request.lease_id)} has ended or does not exist."
            )
        response = api.RenewLeaseResponse()
        response.expire_time.FromMilliseconds(lease.ends_ms)
        return response

    def ReleaseLease(
        self, request: api.ReleaseLeaseRequest, context: ServicerContext
    ) -> api.ReleaseLeaseResponse:
        self._store.leases.release_lease(request.session_id, request.lease_id)
        return api.ReleaseLeaseResponse()

    def SubmitLabels(
        self, request: api.SubmitLabelsRequest, context: ServicerContext
    ) -> api.SubmitLabelsResponse:
        def attempt() -> api.SubmitLabelsResponse | None:
            return submit_labels(self._get_session(request.session_id), self._store.labels, request)

        return retry_until_result(attempt, context)

    def CancelTraining(
        self, request: api.CancelTrainingRequest, context: ServicerContext
    ) -> api.CancelTrainingResponse:
        session = self._get_session(request.session_id)
        self._store.transformer_jobs.cancel_job(session.id)
        return api.CancelTrainingResponse(session=build_session_status(session))

    def Predict(self, request: api.PredictRequest, context: ServicerContext) -> api.PredictResponse:
        return self._run_on_newest_version(
            request,
            context,
            lambda cached: predict(cached.session, self._matcher, request, context),
        )

    def StreamPredict(
        self, request_iterator: Iterator[api.StreamPredictRequest], context: ServicerContext
    ) -> Iterator[api.StreamPredictResponse]:
        for request in request_iterator:
            yield api.StreamPredictResponse(part=self.Predict(request.part, context))

    def LookUp(
        self, request: lookup_pb2.LookUpRequest, context: ServicerContext
    ) -> lookup_pb2.LookUpResponse:
        limits.LOOKED_UP_RECORDS.check(len(request.records))
        limits.HITS.check(request.limit)
        request.model_version = model_versions.resolve_model_version(
            self._get_session(request.session_id),
            request.model_version,
            context,
            request.allow_stale,
        )
        return self._matcher.look_up(request, context)

    def ChangeRecords(
        self, request_iterator: Iterator[changes_pb2.ChangeRecordsRequest], context: ServicerContext
    ) -> changes_pb2.ChangeRecordsResponse:
        self._upload_limiter.acquire_slot(context)
        return change_records(self._store, self._get_session, request_iterator, context)

    def SyncRecords(
        self, request_iterator: Iterator[changes_pb2.SyncRecordsRequest], context: ServicerContext
    ) -> changes_pb2.SyncRecordsResponse:
        # Imported late: it loads pyarrow, which would delay the service's start.
        from battleship.service.api.ingestion.sync import sync_records

        self._upload_limiter.acquire_slot(context)
        return sync_records(self._store, self._get_session, request_iterator, context)

    def ListModelVersions(
        self, request: models_pb2.ListModelVersionsRequest, context: ServicerContext
    ) -> models_pb2.ListModelVersionsResponse:
        return model_versions.list_versions(
            self._get_session(request.session_id), self._store.models
        )

    def PinModel(
        self, request: models_pb2.PinModelRequest, context: ServicerContext
    ) -> models_pb2.PinModelResponse:
        session = self._get_session(request.session_id)
        return model_versions.pin_model(
            session, self._store.models, self._matcher, request, context
        )

    def UnpinModel(
        self, request: models_pb2.UnpinModelRequest, context: ServicerContext
    ) -> models_pb2.UnpinModelResponse:
        self._store.models.unpin_version(request.session_id, request.model_version)
        return models_pb2.UnpinModelResponse()

    def ExportModel(
        self, request: models_pb2.ExportModelRequest, context: ServicerContext
    ) -> Iterator[models_pb2.ExportModelResponse]:
        session = self._get_session(request.session_id)
        yield from model_versions.export_model(
            session, self._store.models, self._matcher, request, context
        )

    def ExportLabels(
        self, request: api.ExportLabelsRequest, context: ServicerContext
    ) -> Iterator[api.ExportLabelsResponse]:
        session = self._get_session(request.session_id)
        session.read_limiter.acquire_slot(context)
        export = partial(exports.export_labels, request=request)
        # Without values, an export reads nothing from the base tables after its first page.
        yield from (
            _stream_from_snapshot(session, export) if request.include_values else export(session)
        )

    def ExportMatches(
        self, request: api.ExportMatchesRequest, context: ServicerContext
    ) -> Iterator[api.ExportMatchesResponse]:
        yield from self._stream_export(request, context, export_matches)

    def ExportClusters(
        self, request: api.ExportClustersRequest, context: ServicerContext
    ) -> Iterator[api.ExportClustersResponse]:
        yield from self._stream_export(request, context, export_clusters)

    def ExportMergedRecords(
        self, request: api.ExportMergedRecordsRequest, context: ServicerContext
    ) -> Iterator[api.ExportMergedRecordsResponse]:
        # Imported late: it loads numba and the parsers, which nothing else in this service needs.
        from battleship.service.api.results.merged_records import export_merged_records

        yield from self._stream_export(request, context, export_merged_records)

    def ExportSuspectLabels(
        self, request: api.ExportSuspectLabelsRequest, context: ServicerContext
    ) -> Iterator[api.ExportSuspectLabelsResponse]:
        yield from self._stream_export(request, context, exports.export_suspect_labels)

    def ExportVectors(
        self, request: api.ExportVectorsRequest, context: ServicerContext
    ) -> Iterator[api.ExportVectorsResponse]:
        yield from self._stream_export(request, context, exports.export_vectors)

    def CommitEntities(
        self, request: entities_pb2.CommitEntitiesRequest, context: ServicerContext
    ) -> entities_pb2.CommitEntitiesResponse:
        wait_for_model(self._get_session(request.session_id), context, allow_stale=False)
        return self._run_on_newest_version(
            _Read(request.session_id),
            context,
            lambda cached: entities.commit_entities(
                cached.session, self._matcher, request, context
            ),
        )

    def ExportEntities(
        self, request: entities_pb2.ExportEntitiesRequest, context: ServicerContext
    ) -> Iterator[entities_pb2.ExportEntitiesResponse]:
        self._get_session(request.session_id).read_limiter.acquire_slot(context)
        yield from self._stream_newest_version(
            _Read(request.session_id), context, entities.export_entities
        )

    def ExportEntityChanges(
        self, request: entities_pb2.ExportEntityChangesRequest, context: ServicerContext
    ) -> Iterator[entities_pb2.ExportEntityChangesResponse]:
        session = self._get_session(request.session_id)
        session.read_limiter.acquire_slot(context)
        yield from entities.export_entity_changes(session, request.since_version)

    def SeedEntities(
        self, request_iterator: Iterator[entities_pb2.SeedEntitiesRequest], context: ServicerContext
    ) -> entities_pb2.SeedEntitiesResponse:
        self._upload_limiter.acquire_slot(context)
        return seed_entities(self._get_session, request_iterator, context)

    def Evaluate(
        self, request_iterator: Iterator[evaluation_pb2.EvaluateRequest], context: ServicerContext
    ) -> evaluation_pb2.EvaluateResponse:
        self._upload_limiter.acquire_slot(context)
        request = RequestStream(request_iterator, limits.GOLD_BYTES).merge_into(
            evaluation_pb2.EvaluateRequest()
        )
        limits.MISTAKES.check(request.mistake_count)
        self._wait_for_rebuilt_model(request, context)
        return self._matcher.evaluate(request, context)

    def SamplePairs(
        self, request: evaluation_pb2.SamplePairsRequest, context: ServicerContext
    ) -> Iterator[evaluation_pb2.SamplePairsResponse]:
        limits.SAMPLE_SIZE.check(request.size)
        self._wait_for_rebuilt_model(request, context)
        yield from self._matcher.draw_sample(request, context)

    def CreateReport(
        self,
        request_iterator: Iterator[evaluation_pb2.CreateReportRequest],
        context: ServicerContext,
    ) -> evaluation_pb2.CreateReportResponse:
        self._upload_limiter.acquire_slot(context)
        request = RequestStream(request_iterator, limits.GOLD_BYTES).merge_into(
            evaluation_pb2.CreateReportRequest()
        )
        self._wait_for_rebuilt_model(request, context)
        return self._matcher.render_report(request, context)

    def _wait_for_rebuilt_model(self, request: _ReadRequest, context: ServicerContext) -> None:
        """Wait for the rebuild even with `allow_stale`, for an RPC that cannot hide removals."""
        session = self._get_session(request.session_id)
        wait_for_model(session, context, request.allow_stale)
        wait_for_rebuild(session, context)

    def _run_on_newest_version[T](
        self, request: _ReadRequest, context: ServicerContext, handle: Callable[[_CachedSession], T]
    ) -> T:
        """Call `handle`, and retry if the data version changes. Waits for training only once."""
        is_retry = False

        def attempt() -> T | None:
            nonlocal is_retry
            cached = self.sessions[request.session_id]
            try:
                # A snapshot reads all records, which a first attempt mostly does not need.
                with cached.session.hold_snapshot() if is_retry else nullcontext():
                    return handle(cached)
            except (TablesChangedError, RpcError) as error:
                if is_stale_version_error(error):
                    request.allow_stale = True
                elif isinstance(error, RpcError):
                    raise
            is_retry = True
            return None

        return retry_until_result(attempt, context)

    def _stream_export[Read: _ReadRequest, T](
        self, request: Read, context: ServicerContext, export: _ExportFunction[Read, T]
    ) -> Iterator[T]:
        wait_for_model(self._get_session(request.session_id), context, request.allow_stale)
        return self._stream_newest_version(
            request, context, lambda session: export(session, self._matcher, request, context)
        )

    def _stream_newest_version[T](
        self,
        request: _ReadRequest,
        context: ServicerContext,
        export: Callable[[StoredSession], Iterator[T]],
    ) -> Iterator[T]:
        """Return the pages of `export`. Only the first page is subject to retries."""

        def start_export(cached: _CachedSession) -> Iterator[T]:
            pages = _stream_from_snapshot(cached.session, export)
            return chain(list(islice(pages, 1)), pages)

        return self._run_on_newest_version(request, context, start_export)

    def _get_session(self, session_id: str) -> StoredSession:
        return self.sessions[session_id].session

    def _get_status(self, session_id: str) -> Session:
        return build_session_status(self._get_session(session_id))


def _stream_from_snapshot[T](
    session: StoredSession, export: Callable[[StoredSession], Iterator[T]]
) -> Iterator[T]:
    """Run `export` on a snapshot, so that concurrent changes neither abort nor alter it."""
    with session.hold_snapshot():
        yield from export(session)


def _add_estimate(status: Session, matcher: MatcherClient, context: ServicerContext) -> None:
    try:
        quality = matcher.estimate_quality(status.id, context)
    except RpcError as error:
        # The rest of the status is most useful just when the matcher is down.
        if error.code() != StatusCode.UNAVAILABLE:
            raise
    else:
        if quality.HasField("estimate"):
            status.estimate.CopyFrom(quality.estimate)
