"""The client's entry point: starts, imports, opens and lists sessions."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import grpc

from battleship.channels import CredentialsError, Endpoint, Tls
from battleship.clients.errors import BattleshipError, Denied, InvalidInput, NotFound
from battleship.clients.messages import decoding, upload
from battleship.clients.messages.encoding import Answers, IdPairs
from battleship.clients.messages.settings import encode_settings
from battleship.clients.messages.upload import LocalTables
from battleship.clients.operations.models import ModelOperations, build_model_parts
from battleship.clients.results import Progress, ProgressCallback, Status
from battleship.clients.session import AsyncSession, BaseSession, Session
from battleship.clients.tables.naming import RecordNames, get_display_names, name_tables
from battleship.clients.tables.pair_files import PairFile, PairSource, is_pair_source
from battleship.clients.tabular.containers import ResultList
from battleship.clients.tabular.layouts import flatten_attributes
from battleship.clients.transport import file_transfer
from battleship.clients.transport.connection import Connection
from battleship.clients.transport.drivers import AsyncDriver, BlockingDriver
from battleship.clients.transport.steps import Async, Blocking, Steps, operation
from battleship.v1 import selection_service_pb2 as api
from battleship.v1.archive_pb2 import ImportSessionRequest

DEFAULT_ADDRESS = "127.0.0.1:50051"
# After these errors, the server may still be preparing a valid session.
_TRANSIENT_STATUS_CODES = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
_MAX_LISTED_IDS = 20


class BaseClient[Driver: BlockingDriver | AsyncDriver, SessionType: BaseSession[Any]]:
    """The operations of `Client` and `AsyncClient`.

    `timeout` is each call's deadline in seconds, and `retry_seconds` is how long a call is retried
    while the server is unavailable. `token` defaults to the one that this user's server at
    `address` generated, or else to BATTLESHIP_TOKEN. It is sent to another machine only over `tls`,
    or with `allow_plaintext`.
    """

    _driver_type: type[Driver]
    _session_type: type[SessionType]

    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        token: str | None = None,
        tls: Tls | bool = False,
        allow_plaintext: bool = False,
        timeout: float = 900,
        retry_seconds: float = 30,
    ) -> None:
        use_generated_token = token is None
        token = os.environ.get("BATTLESHIP_TOKEN", "") if token is None else token
        tls_files = Tls() if tls is True else tls or None
        try:
            endpoint = Endpoint(
                address, token.strip(), tls_files, allow_plaintext, use_generated_token
            )
        except CredentialsError as error:
            raise InvalidInput(str(error)) from None
        self._driver = self._driver_type(endpoint)
        self._connection = Connection(self._driver, timeout, retry_seconds)

    @operation
    def start_session(
        self,
        left: upload.TableSource,
        right: upload.TableSource | None = None,
        *more: upload.TableSource,
        table_names: Sequence[str] | None = None,
        display_names: Sequence[str] | None = None,
        id_column: upload.IdColumns = None,
        seed: int = 0,
        pairs: IdPairs | None = None,
        labels: Answers | None = None,
        validation: Answers | None = None,
        name: str = "",
        shown: Collection[str] = (),
        hidden: Collection[str] = (),
        settings: Mapping[str, Any] | None = None,
        start_from: file_transfer.FilePath | ModelOperations | None = None,
        encoding: str | None = None,
        request_id: str | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Steps[SessionType]:
        """Link two or more tables, or deduplicate one, and return once the first model is ready.

        `start_from` is a model file or an earlier session that supplies initial weights and
        settings. A second call with the same `request_id` returns the session that the first one
        started.
        """
        sources = [source for source in (left, right, *more) if source is not None]
        if display_names is None:
            display_names = [""] * len(sources) if table_names else get_display_names(sources)
        elif len(display_names) != len(sources):
            raise InvalidInput(
                f"{len(display_names)} display_names were given for {len(sources)} tables."
            )
        table_names = name_tables(sources, table_names)
        tables = [upload.load_table(source, encoding) for source in sources]
        roles = upload.resolve_column_roles(tables, shown, hidden)
        encoded_settings = encode_settings(settings, seed)
        parts = list(
            upload.build_table_parts(tables, table_names, id_column, roles, encoded_settings)
        )
        for part in parts:
            part.tables[0].display_name = display_names[table_names.index(part.tables[0].name)]
        names = RecordNames(table_names)

        def read_pair_source(source: PairSource) -> PairFile:
            local = LocalTables(tables, table_names, id_column, hidden)
            return local.resolve_ids(PairFile(source, encoding))

        if is_pair_source(labels):
            labels = read_pair_source(labels).read_labels()
        if is_pair_source(validation):
            validation = read_pair_source(validation).read_labels()
        if is_pair_source(pairs):
            pairs = read_pair_source(pairs).read_ids()
        parts += [
            *upload.build_candidate_parts(pairs, names),
            *upload.build_validation_parts(validation, names),
            *(yield from build_model_parts(self._connection, start_from)),
        ]
        parts[0].request_id = request_id or uuid4().hex
        parts[0].display_name = name
        parts[0].settings.CopyFrom(encoded_settings)
        uploaded = yield from self._upload_parts(parts, on_progress)
        # A server on this machine needs the memory while the call waits for the first model.
        tables.clear()
        parts.clear()
        return (yield from self._finish_start(uploaded, labels, request_id, on_progress))

    @operation
    def import_archive(
        self,
        path: file_transfer.FilePath,
        *,
        name: str = "",
        request_id: str | None = None,
        on_progress: ProgressCallback | None = None,
    ) -> Steps[SessionType]:
        """Start a session from a file of `export_archive`, and return once it is ready."""
        first_request = ImportSessionRequest(
            request_id=request_id or uuid4().hex, display_name=name
        )
        imported = yield from file_transfer.upload_archive(
            self._connection, Path(path), first_request, on_progress
        )
        return (
            yield from self._finish_start(
                decoding.decode_status(imported), None, request_id, on_progress
            )
        )

    @operation
    def session(self, session_id: str) -> Steps[SessionType]:
        """Return the session whose id, or else whose name, is `session_id`."""
        request = api.GetSessionRequest(session_id=session_id, allow_stale=True)
        # A token that is limited to sessions is denied any other id, and so a name.
        try:
            response = yield from self._connection.call(self._connection.stub.GetSession, request)
            return self._create_session(decoding.decode_status(response.session))
        except (NotFound, InvalidInput, Denied) as error:
            id_error = error
        sessions = yield from BaseClient.sessions(self)
        named = [session for session in sessions if session_id and session.name == session_id]
        if len(named) > 1:
            ids = ", ".join(session.id for session in named[-_MAX_LISTED_IDS:])
            raise InvalidInput(
                f"{len(named)} sessions are named {session_id!r:.200}. Give an id. "
                f"The newest is last: {'…, ' * (len(named) > _MAX_LISTED_IDS)}{ids}."
            )
        if not named and isinstance(id_error, Denied):
            raise id_error
        if not named:
            raise NotFound(
                f"There is no session {session_id!r:.200}. `battleship sessions` lists them."
            )
        return named[0]

    @operation
    def sessions(self) -> Steps[ResultList[SessionType]]:
        """Return all sessions, oldest first."""
        sessions = ResultList[SessionType]((), partial(flatten_attributes, ["id", "name"]))
        request = api.ListSessionsRequest()
        while True:
            page = yield from self._connection.call(self._connection.stub.ListSessions, request)
            sessions += (
                self._create_session(decoding.decode_status(message)) for message in page.sessions
            )
            if not page.next_page_token:
                return sessions
            request.page_token = page.next_page_token

    def _create_session(self, status: Status) -> SessionType:
        return self._session_type(self._connection, status)

    def _upload_parts(
        self, parts: list[api.StartSessionRequest], on_progress: ProgressCallback | None
    ) -> Steps[Status]:
        def iter_requests() -> Iterator[api.UploadSessionRequest]:
            for index, part in enumerate(parts):
                if on_progress:
                    on_progress(Progress("uploading", index, len(parts)))
                yield api.UploadSessionRequest(part=part, last=index + 1 == len(parts))

        response = yield from self._connection.upload(
            self._connection.stub.UploadSession, iter_requests
        )
        return decoding.decode_status(response.session)

    def _finish_start(
        self,
        uploaded: Status,
        labels: Answers | None,
        request_id: str | None,
        on_progress: ProgressCallback | None,
    ) -> Steps[SessionType]:
        """Import `labels` and wait for the first model. Delete the session if that fails."""
        session = self._create_session(uploaded)
        try:
            if labels is not None:
                yield from BaseSession.import_labels(session, labels)
            yield from BaseSession.wait_until_ready(session, on_progress)
        except BattleshipError as error:
            # With the caller's `request_id`, an earlier or concurrent call may own the session.
            if not request_id and error.code() not in _TRANSIENT_STATUS_CODES:
                with suppress(BattleshipError):
                    yield from BaseSession.delete(session)
            raise
        return session


class Client(BaseClient[BlockingDriver, Session], Blocking):
    """The blocking client."""

    _driver_type = BlockingDriver
    _session_type = Session

    def close(self) -> None:
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncClient(BaseClient[AsyncDriver, AsyncSession], Async):
    """The asyncio client. It is bound to the event loop that first uses it."""

    _driver_type = AsyncDriver
    _session_type = AsyncSession

    async def close(self) -> None:
        await self._driver.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
