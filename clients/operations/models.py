"""Operations that list, pin, roll back and export model versions."""

from collections.abc import Iterator, Sequence
from datetime import UTC
from functools import partial
from pathlib import Path

from battleship.clients.errors import BattleshipError, InvalidInput
from battleship.clients.messages.encoding import encode_model_version
from battleship.clients.operations.base import SessionHandle
from battleship.clients.results import ModelVersion
from battleship.clients.tables.overwrite_guard import check_overwrite
from battleship.clients.tabular.containers import ResultList
from battleship.clients.tabular.layouts import flatten_attributes
from battleship.clients.transport import file_transfer
from battleship.clients.transport.connection import Connection
from battleship.clients.transport.steps import Steps, operation
from battleship.v1 import models_pb2 as messages
from battleship.v1.selection_service_pb2 import StartSessionRequest


class ModelOperations(SessionHandle):
    @operation
    def model_versions(self) -> Steps[ResultList[ModelVersion]]:
        """Return the most recent versions and the pinned ones, oldest first."""
        request = messages.ListModelVersionsRequest(session_id=self.id)
        response = yield from self._connection.call(
            self._connection.stub.ListModelVersions, request
        )
        versions = (
            ModelVersion(
                message.model_version,
                message.create_time.ToDatetime(UTC),
                message.vote_count,
                message.pinned,
                message.serving,
            )
            for message in response.versions
        )
        return ResultList(versions, partial(flatten_attributes, ModelVersion.__match_args__))

    @operation
    def pin_model(self, version: int | None = None, *, serve: bool = True) -> Steps[int]:
        """Pin `version` (default: the newest) for `predict` to serve, and return its number."""
        request = messages.PinModelRequest(
            session_id=self.id, model_version=encode_model_version(version), keep_only=not serve
        )
        pinned = yield from self._connection.call(self._connection.stub.PinModel, request)
        return pinned.model_version

    @operation
    def unpin_model(self, version: int | None = None) -> Steps[None]:
        """Unpin `version`. By default it is the serving one, and `predict` then uses the newest."""
        request = messages.UnpinModelRequest(
            session_id=self.id, model_version=encode_model_version(version)
        )
        yield from self._connection.call(self._connection.stub.UnpinModel, request)

    @operation
    def roll_back_model(self) -> Steps[int]:
        """Serve the latest earlier pinned version, or else the preceding version."""
        versions = yield from ModelOperations.model_versions(self)
        return (yield from ModelOperations.pin_model(self, _find_previous_version(versions)))

    @operation
    def export_model(self, path: file_transfer.FilePath, version: int | None = None) -> Steps[None]:
        """Write the model that `predict` would use, for `load_model` or for `start_from`."""
        check_overwrite(Path(path), "model", self.tables)
        request = messages.ExportModelRequest(
            session_id=self.id, model_version=encode_model_version(version)
        )
        export = self._connection.stub.ExportModel
        yield from file_transfer.download_file(self._connection, export, request, Path(path))


def build_model_parts(
    connection: Connection, source: file_transfer.FilePath | ModelOperations | None
) -> Steps[list[StartSessionRequest]]:
    """Return the upload parts for a model file, or for the model of a session on this server."""
    if isinstance(source, ModelOperations):
        request = messages.ExportModelRequest(session_id=source.id)
        chunks = yield from connection.collect(connection.stub.ExportModel, request)
        return [StartSessionRequest(start_from_model=chunk.data) for chunk in chunks]
    return [] if source is None else list(_iter_model_file_parts(Path(source)))


def _iter_model_file_parts(path: Path) -> Iterator[StartSessionRequest]:
    if not path.is_file() or not path.stat().st_size:
        raise InvalidInput(f"{path}: there is no such file, or it is empty.")
    with path.open("rb") as file:
        while chunk := file.read(file_transfer.CHUNK_BYTES):
            yield StartSessionRequest(start_from_model=chunk)


def _find_previous_version(versions: Sequence[ModelVersion]) -> int:
    serving = max((model.version for model in versions if model.serving), default=0)
    earlier = [(model.pinned, model.version) for model in versions if model.version < serving]
    if not earlier:
        raise BattleshipError(f"The session keeps no model version before {serving}.")
    return max(earlier)[1]
