"""The base class of the operations, with the session's id, tables and connection."""

from collections.abc import Callable

from battleship.channels import Endpoint
from battleship.clients.messages.decoding import decode_status
from battleship.clients.results import Status
from battleship.clients.tables.naming import RecordNames
from battleship.clients.tables.typed_numbers import NumberFormatter
from battleship.clients.transport.connection import Connection
from battleship.clients.transport.steps import Steps
from battleship.v1.selection_service_pb2 import GetSessionRequest
from battleship.v1.session_pb2 import Session


class SessionHandle:
    def __init__(self, connection: Connection, status: Status) -> None:
        self.id = status.id
        self.name = status.name
        self.tables = status.tables
        self._names = RecordNames(table.name for table in self.tables)
        self._connection = connection

    @property
    def endpoint(self) -> Endpoint:
        """The server's address and the credentials for it."""
        return self._connection.driver.server

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, name={self.name!r})"

    def _fetch_definition(self) -> Steps[Session]:
        request = GetSessionRequest(session_id=self.id, allow_stale=True)
        response = yield from self._connection.call(self._connection.stub.GetSession, request)
        return response.session

    def _refresh_tables(self) -> Steps[None]:
        """Read the tables' columns again, since a sync by any client may have appended some."""
        self.tables = decode_status((yield from self._fetch_definition())).tables

    def _encode_values[T](self, encode: Callable[[NumberFormatter], T]) -> Steps[T]:
        """Run `encode`, and again if it met a typed number and a column has decimal commas."""
        encoded = encode(formatter := NumberFormatter())
        if not formatter.has_seen_number:
            return encoded
        comma_columns = yield from self._fetch_comma_columns()
        return encode(NumberFormatter(comma_columns)) if comma_columns else encoded

    def _fetch_comma_columns(self) -> Steps[set[tuple[str, str]]]:
        """Return each (table, column) with decimal commas. A rebuild infers them again."""
        definition = yield from self._fetch_definition()
        return {
            (table.name, field.columns[index])
            for field in definition.fields
            for index, table in enumerate(self.tables)
            if field.decimal_comma and field.decimal_comma[index]
        }
