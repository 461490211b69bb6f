"""A matching session. Reads wait for a model that covers all labels, unless `wait=False`."""

import time
from functools import partial
from pathlib import Path

from battleship.clients.batch import AsyncBatch, BaseBatch, Batch
from battleship.clients.errors import BattleshipError
from battleship.clients.messages import decoding
from battleship.clients.operations.entities import EntityOperations
from battleship.clients.operations.evaluation import EvaluationOperations
from battleship.clients.operations.labeling import LabelingOperations
from battleship.clients.operations.lookup import LookupOperations
from battleship.clients.operations.models import ModelOperations
from battleship.clients.operations.records import RecordOperations
from battleship.clients.results import Progress, ProgressCallback, Status
from battleship.clients.tables.overwrite_guard import check_overwrite
from battleship.clients.transport import file_transfer
from battleship.clients.transport.steps import Async, Blocking, Steps, operation
from battleship.v1 import selection_service_pb2 as api
from battleship.v1.archive_pb2 import ExportSessionRequest

POLL_SECONDS = 0.1
TRANSFORMER_POLL_SECONDS = 0.5


class BaseSession[BatchType: BaseBatch](
    LabelingOperations[BatchType],
    EntityOperations,
    EvaluationOperations,
    LookupOperations,
    RecordOperations,
    ModelOperations,
):
    @operation
    def status(self, *, estimate: bool = True, wait: bool = True) -> Steps[Status]:
        """Return the status. The estimate needs several refits, so `wait=False` omits it."""
        request = api.GetSessionRequest(
            session_id=self.id, allow_stale=not wait, skip_estimate=not estimate
        )
        response = yield from self._connection.call(self._connection.stub.GetSession, request)
        return decoding.decode_status(response.session)

    @operation
    def wait_until_ready(self, on_progress: ProgressCallback | None = None) -> Steps[Status]:
        """Return the status once the model covers all labels. Raise if its training failed."""
        deadline = time.monotonic() + self._connection.timeout
        while on_progress and time.monotonic() < deadline:
            status = yield from BaseSession.status(self, wait=False)
            if status.state in ("ready", "failed"):
                break
            yield partial(on_progress, Progress(status.stage or status.state))
            yield from self._connection.sleep(POLL_SECONDS)
        status = yield from BaseSession.status(self, estimate=False)
        if status.state == "failed":
            raise BattleshipError(f"Training failed: {status.error}")
        return status

    @operation
    def wait_for_transformer(self, on_progress: ProgressCallback | None = None) -> Steps[Status]:
        """Wait, with no deadline, until no transformer is training. Raise if it failed."""
        status = yield from BaseSession.status(self, wait=False)
        while (training := status.transformer) and training.state == "training":
            if on_progress:
                progress = Progress(training.stage, training.done, training.total or None)
                yield partial(on_progress, progress)
            yield from self._connection.sleep(TRANSFORMER_POLL_SECONDS)
            status = yield from BaseSession.status(self, wait=False)
        if training and training.state == "failed":
            raise BattleshipError(f"The transformer's training failed: {training.error}")
        return status

    @operation
    def cancel_training(self) -> Steps[Status]:
        """Cancel the transformer's training. The current model is kept until the next label."""
        request = api.CancelTrainingRequest(session_id=self.id)
        response = yield from self._connection.call(self._connection.stub.CancelTraining, request)
        return decoding.decode_status(response.session)

    @operation
    def export_archive(self, path: file_transfer.FilePath) -> Steps[None]:
        """Write the whole session to a file for `Client.import_archive`."""
        check_overwrite(Path(path), "session", self.tables)
        request = ExportSessionRequest(session_id=self.id)
        export = self._connection.stub.ExportSession
        yield from file_transfer.download_file(self._connection, export, request, Path(path))

    @operation
    def delete(self) -> Steps[None]:
        """Delete the session with its records, labels and models."""
        request = api.DeleteSessionRequest(session_id=self.id)
        yield from self._connection.call(self._connection.stub.DeleteSession, request)


class Session(BaseSession[Batch], Blocking):
    _batch_type = Batch


class AsyncSession(BaseSession[AsyncBatch], Async):
    _batch_type = AsyncBatch
