"""A batch of pairs that are leased to one labeler."""

from collections.abc import Iterable
from datetime import UTC

from battleship.clients.diffs import BatchPair
from battleship.clients.messages import encoding
from battleship.clients.results import TableSummary
from battleship.clients.tabular.containers import ResultList
from battleship.clients.tabular.layouts import RecordLayout
from battleship.clients.transport.connection import Connection
from battleship.clients.transport.steps import Async, Blocking, Steps, operation
from battleship.v1 import selection_service_pb2 as api


class BaseBatch(ResultList[BatchPair]):
    def __init__(
        self,
        pairs: Iterable[BatchPair],
        tables: list[TableSummary],
        response: api.NextBatchResponse,
        session_id: str,
        connection: Connection,
    ) -> None:
        super().__init__(pairs, RecordLayout(tables, True, hidden=False).flatten_batch)
        self.lease_id = response.lease_id
        self.expire_time = response.expire_time.ToDatetime(UTC) if self.lease_id else None
        self.model_version = response.model_version
        self.pool_spent = response.pool_state == api.POOL_STATE_SPENT
        self._session_id = session_id
        self._connection = connection

    @operation
    def renew(self, lease: encoding.LeaseDuration = None) -> Steps[None]:
        """Extend the lease to end `lease` from now."""
        if self.lease_id:
            request = encoding.build_renew_request(self._session_id, self.lease_id, lease)
            response = yield from self._connection.call(self._connection.stub.RenewLease, request)
            self.expire_time = response.expire_time.ToDatetime(UTC)

    @operation
    def release(self) -> Steps[None]:
        """End the lease, so that other labelers can get the unanswered pairs."""
        if self.lease_id:
            request = api.ReleaseLeaseRequest(session_id=self._session_id, lease_id=self.lease_id)
            yield from self._connection.call(self._connection.stub.ReleaseLease, request)


class Batch(BaseBatch, Blocking):
    """A list of leased pairs, from a `Session`."""


class AsyncBatch(BaseBatch, Async):
    """A list of leased pairs, from an `AsyncSession`."""
