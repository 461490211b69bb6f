"""Starts the components of a server role in order, and stops them in reverse order.

The matcher process takes longest to load. What is not needed to start it is imported afterwards.
"""

import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib.abc import MetaPathFinder
from pathlib import Path
from threading import Thread

from redis import Redis

from battleship.channels import Endpoint
from battleship.service.common.errors import StartupError
from battleship.service.common.log_redaction import install_log_redaction
from battleship.service.common.settings import AccessSettings, Role, ServerSettings
from battleship.service.server.access.listener import (
    ListenerConfig,
    build_listener_config,
    build_matcher_endpoint,
    format_address,
)
from battleship.service.server.child_process import ChildProcess
from battleship.service.server.embedded_redis import monitor_disk, run_embedded_redis
from battleship.service.store import Store
from battleship.service.store.connection import check_format, check_redis, connect

_MATCHER_POLL_SECONDS = 0.005


@contextmanager
def run_server(settings: ServerSettings, on_loaded: Callable[[], None]) -> Iterator[list[str]]:
    """Start the server, and yield its gRPC address and any HTTP URL once it is ready.

    `on_loaded` is called after the imports, and before any RPC or job is accepted.
    """
    install_log_redaction()
    listener = build_listener_config(settings)
    with ExitStack() as stack:
        http_urls = []
        if settings.http_port is not None:
            # Started first, so that it forwards responses until the gRPC server has drained.
            gateway_address, url = _start_http_api(stack, settings, settings.http_port)
            listener, http_urls = replace(listener, gateway_address=gateway_address), [url]
        elif settings.http_origins or settings.http_hosts:
            raise StartupError("--http-origins and --http-hosts need --http-port.")
        stack.callback(listener.close)
        if settings.role is Role.ALL:
            port = _start_all_roles(stack, settings, listener, on_loaded)
        elif settings.redis_url is None:
            raise StartupError(f"--role {settings.role} needs --redis-url.")
        else:
            store = Store(_connect_to_redis(settings.redis_url, settings))
            port = _start_one_role(stack, settings, store, listener, on_loaded)
        yield [format_address(settings, port), *http_urls]


def _start_http_api(stack: ExitStack, settings: ServerSettings, port: int) -> tuple[str, str]:
    """Return the gRPC address that it forwards calls to, and its URL."""
    from battleship.service.server.http_api import run_http_api

    if settings.role is Role.MATCHER or settings.socket:
        raise StartupError("--http-port cannot be combined with --role matcher or --socket.")
    socket_directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="battleship-"))
    address = f"unix:{socket_directory}/selection"
    return address, stack.enter_context(run_http_api(settings, port, address))


def _start_one_role(
    stack: ExitStack,
    settings: ServerSettings,
    store: Store,
    listener: ListenerConfig,
    on_loaded: Callable[[], None],
) -> int:
    from battleship.service.server.grpc_servers import run_matcher_server, run_selection_server
    from battleship.service.server.monitoring.exporter import export_metrics

    stack.enter_context(export_metrics(settings, store))
    if settings.role is not Role.MATCHER:
        matcher = build_matcher_endpoint(settings)
        return stack.enter_context(
            run_selection_server(store, listener, matcher, settings.cache_mb, on_loaded)
        )
    from battleship.model.linker import compile_kernels

    _disable_pandas_in_arrow()
    port = stack.enter_context(
        run_matcher_server(store, listener, settings.transformer, settings.cache_mb, on_loaded)
    )
    Thread(target=compile_kernels, daemon=True).start()
    return port


class _PandasBlocker(MetaPathFinder):
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _disable_pandas_in_arrow() -> None:
    """Save 0.3 s and 40 MB: Arrow tries once to import pandas, when it builds its first array."""
    import pyarrow as pa

    sys.meta_path.insert(0, blocker := _PandasBlocker())
    pa.array([])
    sys.meta_path.remove(blocker)


def _start_all_roles(
    stack: ExitStack,
    settings: ServerSettings,
    listener: ListenerConfig,
    on_loaded: Callable[[], None],
) -> int:
    # Not in the data directory: a socket path is limited to about 100 bytes.
    socket_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="battleship-")))
    redis_url = settings.redis_url or stack.enter_context(
        run_embedded_redis(settings.data_dir, socket_directory / "redis")
    )
    redis = _connect_to_redis(redis_url, settings)
    has_metrics = settings.metrics_port or settings.metrics_file
    metrics_file = socket_directory / "metrics" if has_metrics else None
    matcher_socket = socket_directory / "matcher"
    matcher = stack.enter_context(
        _start_matcher_process(settings, redis_url, matcher_socket, metrics_file)
    )
    from battleship.service.server.grpc_servers import run_selection_server
    from battleship.service.server.monitoring.exporter import export_metrics

    store = Store(redis)
    if not settings.redis_url:
        store.purge.data_directory = settings.data_dir
        stack.enter_context(monitor_disk(redis, settings.data_dir))

    def wait_until_loaded() -> None:
        on_loaded()
        # Waiting comes after the selection service's imports, so that the two load side by side.
        _wait_for_matcher(matcher, matcher_socket)

    port = stack.enter_context(
        run_selection_server(
            store,
            listener,
            Endpoint(f"unix:{matcher_socket}"),
            settings.cache_mb,
            wait_until_loaded,
        )
    )
    stack.enter_context(matcher.supervise())
    stack.enter_context(export_metrics(settings, store, metrics_file))
    return port


def _connect_to_redis(redis_url: str, settings: ServerSettings) -> Redis:
    redis = connect(redis_url)
    check_redis(redis, accept_volatile=settings.accept_volatile_redis)
    check_format(redis)
    return redis


def _start_matcher_process(
    settings: ServerSettings, redis_url: str, socket_path: Path, metrics_file: Path | None
) -> ChildProcess:
    """Start a matcher that passes its metrics to this process in `metrics_file`."""
    # Only this user can open its socket, so it needs neither tokens nor TLS.
    without_auth = replace(settings, **vars(AccessSettings()))
    flags, environment = replace(
        without_auth,
        role=Role.MATCHER,
        redis_url=redis_url,
        socket=socket_path,
        stop_with_stdin=True,
        metrics_port=None,
        metrics_file=metrics_file,
    ).encode_for_child()
    command = [sys.executable, "-P", "-m", "battleship.service", *flags]
    return ChildProcess("The matcher", command, environment)


def _wait_for_matcher(matcher: ChildProcess, socket_path: Path) -> None:
    # A gRPC channel waits at least 100 ms between two attempts.
    while matcher.process.poll() is None:
        with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
            return probe.connect(str(socket_path))
        time.sleep(_MATCHER_POLL_SECONDS)
    raise StartupError("The matcher service did not start.")
