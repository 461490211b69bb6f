"""Connects to a running server, or starts a private one."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from battleship import server_registry
from battleship.channels import CredentialsError, Endpoint, Tls, read_token
from battleship.clients.cli import credentials
from battleship.clients.cli.console import print_message
from battleship.clients.cli.progress import show_progress
from battleship.clients.client import DEFAULT_ADDRESS, Client
from battleship.clients.errors import InvalidInput
from battleship.clients.local import get_default_data_dir, local_server
from battleship.clients.session import Session

CONNECT_TIMEOUT_SECONDS = 3


@contextmanager
def open_client(address: str | None) -> Iterator[Client]:
    with ExitStack() as stack:
        if not address and _should_use_default_address():
            address = DEFAULT_ADDRESS
        address = address or stack.enter_context(_share_private_server())
        yield stack.enter_context(_create_client(address))


@contextmanager
def open_private_client(data_dir: Path) -> Iterator[Client]:
    with ExitStack() as stack:
        yield stack.enter_context(Client(_start_server(stack, data_dir)))


@contextmanager
def open_session(address: str | None, id_or_name: str) -> Iterator[Session]:
    with open_client(address) as client:
        yield client.session(id_or_name)


def _create_client(address: str) -> Client:
    options = credentials.get_credentials()
    # A server that generated its token accepts no other, so the file is for another server.
    token_file = None if Endpoint(address).get_generated_token() else options.token_file
    try:
        token = read_token(token_file) if token_file else None
    except CredentialsError as error:
        raise InvalidInput(str(error)) from None
    tls = options.uses_tls and Tls(options.tls_ca, options.client_cert, options.client_key)
    return Client(address, token=token, tls=tls, allow_plaintext=options.allow_plaintext)


def _should_use_default_address() -> bool:
    """Decide without an RPC, so that the result does not depend on the server's load."""
    options = credentials.get_credentials()
    if options.uses_tls:
        return True
    if not _is_listening(DEFAULT_ADDRESS):
        return False
    has_token = options.token_file or os.environ.get("BATTLESHIP_TOKEN")
    if has_token or server_registry.find_server(DEFAULT_ADDRESS) or _owns_listener(DEFAULT_ADDRESS):
        return True
    print_message(
        f"The server at {DEFAULT_ADDRESS} belongs to another user and BATTLESHIP_TOKEN is not set, "
        "so this command uses a private server."
    )
    return False


def _is_listening(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host, int(port)), CONNECT_TIMEOUT_SECONDS).close()
    except OSError as error:
        return isinstance(error, TimeoutError)  # the listen backlog is full
    return True


def _owns_listener(address: str) -> bool:
    """Whether a process of this user listens on the port, such as a tunnel to a team's server."""
    import psutil

    port = int(address.rpartition(":")[2])
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.uids().real == os.getuid() and any(
                connection.status == psutil.CONN_LISTEN and connection.laddr.port == port
                for connection in process.net_connections("tcp")
            ):
                return True
    return False


@contextmanager
def _share_private_server() -> Iterator[str]:
    """Yield the address of the server on the default data directory, starting it if necessary.

    Each command holds a shared lock on the server's registry file. The command that started the
    server takes the exclusive lock before it stops the server.
    """
    data_dir = get_default_data_dir()
    with ExitStack() as stack:
        startup_lock = server_registry.create_registry_directory() / "startup.lock"
        startup_lock.touch(0o600)
        with _lock_path(startup_lock, fcntl.LOCK_EX):  # commands can start at the same time
            address = _attach_to_server(stack, data_dir)
            if address is None:
                lock_stack = stack.enter_context(ExitStack())  # released after the server stops
                address = _start_server(stack, data_dir)
                stack.callback(_wait_for_other_commands, lock_stack, address)
        yield address


def _attach_to_server(stack: ExitStack, data_dir: Path) -> str | None:
    if record := server_registry.find_server_by_data_dir(data_dir):
        path = server_registry.get_record_path(record.address)
        with suppress(FileNotFoundError):
            stack.enter_context(_lock_path(path, fcntl.LOCK_SH))
        # The server may have stopped while this command waited for the lock.
        if server_registry.find_server(record.address) and _is_listening(record.address):
            return record.address
    return None


def _start_server(stack: ExitStack, data_dir: Path) -> str:
    with show_progress("starting a local server"):
        return stack.enter_context(local_server(data_dir))


def _wait_for_other_commands(lock_stack: ExitStack, address: str) -> None:
    path = server_registry.get_record_path(address)
    with suppress(FileNotFoundError):
        try:
            lock_stack.enter_context(_lock_path(path, fcntl.LOCK_EX | fcntl.LOCK_NB))
        except BlockingIOError:
            print_message(
                "Waiting for another command that uses this command's server. Ctrl-C stops it."
            )
            lock_stack.enter_context(_lock_path(path, fcntl.LOCK_EX))


@contextmanager
def _lock_path(path: Path, operation: int) -> Iterator[None]:
    # On NFS, an exclusive lock needs a descriptor that is open for writing.
    with path.open("r+b") as file:
        fcntl.flock(file, operation)
        yield
