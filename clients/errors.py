"""The client's exceptions, for errors detected by the client or by the server."""

from collections.abc import Iterator
from contextlib import contextmanager

import grpc


class BattleshipError(grpc.RpcError):
    """Has the `code()` and `details()` of a failed gRPC call, so callers may catch either."""

    default_code = grpc.StatusCode.INTERNAL

    def __init__(self, message: str, code: grpc.StatusCode | None = None) -> None:
        super().__init__(message)
        self._code = code or self.default_code

    def code(self) -> grpc.StatusCode:
        return self._code

    def details(self) -> str:
        return str(self)


class InvalidInput(BattleshipError, ValueError):
    """A file, table, label or setting was rejected, and nothing changed."""

    default_code = grpc.StatusCode.INVALID_ARGUMENT


class NotFound(BattleshipError, LookupError):
    """There is no such session, record or lease."""

    default_code = grpc.StatusCode.NOT_FOUND


class Unavailable(BattleshipError):
    """The server could not be reached or started."""

    default_code = grpc.StatusCode.UNAVAILABLE


class Denied(BattleshipError):
    """The token is missing or unknown (UNAUTHENTICATED), or does not allow this call."""

    default_code = grpc.StatusCode.PERMISSION_DENIED


def convert_rpc_error(error: grpc.RpcError) -> BattleshipError:
    """Return the BattleshipError that corresponds to the status code of `error`."""
    error_types = {
        error_type.default_code: error_type
        for error_type in (InvalidInput, NotFound, Unavailable, Denied)
    }
    error_types[grpc.StatusCode.UNAUTHENTICATED] = Denied
    code = error.code()
    return error_types.get(code, BattleshipError)(error.details() or code.name, code)


@contextmanager
def require_extra(name: str) -> Iterator[None]:
    """Convert a failed import in the `with` block to an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BattleshipError(f"{error}. Install battleship-em's [{name}] extra.") from None
