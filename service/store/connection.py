"""Connects to the Redis primary, and checks at start-up that the server is supported."""

import logging
from itertools import batched
from typing import Any
from urllib.parse import urlsplit

from redis import AuthenticationError, ReadOnlyError, Redis, RedisError, ResponseError
from redis.backoff import ConstantBackoff
from redis.connection import AbstractConnection
from redis.exceptions import MasterDownError, NoPermissionError
from redis.retry import Retry

from battleship.service.common.errors import StartupError
from battleship.service.common.log_redaction import redact_error
from battleship.service.store.keys import FORMAT_KEY, FORMAT_VERSION

log = logging.getLogger(__name__)

_UPGRADE_FORMAT_SCRIPT = """
local stored = tonumber(redis.call('GET', KEYS[1]) or 0)
if stored and stored < tonumber(ARGV[1]) then
  -- A full Redis allows DEL, and then any write in the same script.
  redis.call('DEL', KEYS[1])
  redis.call('SET', KEYS[1], ARGV[1])
end
return redis.call('GET', KEYS[1])
"""

TIMEOUT_SECONDS = 30
_CONNECT_TIMEOUT_SECONDS = 5
# Lua script flags need Redis 7.0.
MINIMUM_MAJOR_VERSION = 7
_UPGRADE_REMEDY = f"Upgrade to Redis {MINIMUM_MAJOR_VERSION}.0 or newer, or to Valkey."


def connect(url: str) -> Redis:
    try:
        # Otherwise part of the password would be parsed as the host, and appear in errors.
        if "@" in url and not url.startswith("unix:") and "@" not in urlsplit(url).netloc:
            raise ValueError
        return Redis.from_url(
            url,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=_CONNECT_TIMEOUT_SECONDS,
            # Every write is idempotent, so one retry on a fresh connection is safe.
            retry=Retry(ConstantBackoff(0.05), retries=1),
            # A failover leaves open connections on the demoted server. The retry closes them.
            retry_on_error=[ReadOnlyError, MasterDownError],
            redis_connect_func=_connect_to_primary,
            max_connections=1024,
        )
    except ValueError:
        raise StartupError(
            "--redis-url must have the form redis://USER:PASSWORD@HOST:PORT, or rediss:// for "
            "TLS, with the password percent-encoded."
        ) from None


def _connect_to_primary(connection: AbstractConnection) -> None:
    connection.on_connect()  # type: ignore[no-untyped-call]
    connection.send_command("HELLO")  # type: ignore[no-untyped-call]
    check_is_primary(connection.read_response())


def check_is_primary(hello_reply: Any) -> None:
    """Raises ReadOnlyError for a replica, which refuses writes and can return stale data."""
    if _parse_hello(hello_reply).get(b"role") == b"replica":
        raise ReadOnlyError("Redis is a read-only replica.")


def _parse_hello(reply: Any) -> dict[bytes, Any]:
    """Parse a HELLO reply, which is a flat list over RESP2. HELLO needs no ACL permission."""
    return reply if isinstance(reply, dict) else dict(batched(reply, 2, strict=True))


def check_redis(redis: Redis, *, accept_volatile: bool) -> None:
    """Raises a StartupError with the cause and the remedy if this Redis cannot be used."""
    try:
        _check_version_and_mode(redis)
        redis.eval("return redis.call('EXISTS', KEYS[1])", 1, FORMAT_KEY)
        if not accept_volatile:
            _check_durability(redis)
    except RedisError as error:
        raise StartupError(_explain_error(error)) from None


def _check_version_and_mode(redis: Redis) -> None:
    hello = _parse_hello(redis.execute_command("HELLO"))  # type: ignore[no-untyped-call]
    version, mode = hello[b"version"].decode(), hello[b"mode"].decode()
    if int(version.partition(".")[0]) < MINIMUM_MAJOR_VERSION:
        raise StartupError(f"Redis {version} is not supported. {_UPGRADE_REMEDY}")
    if mode != "standalone":
        raise StartupError(
            f"Redis runs in {mode} mode, which is not supported. Set --redis-url to the primary "
            "of a Redis with cluster mode disabled."
        )


def _check_durability(redis: Redis) -> None:
    try:
        info: dict[str, Any] = redis.info()
    except ResponseError as error:
        if not is_command_forbidden(error):
            raise
        log.warning(
            "Redis forbids INFO, so appendonly and maxmemory-policy were not checked. "
            "Add +info to the ACL."
        )
        return
    if risk := _find_risk_of_loss(info):
        raise StartupError(
            f"This Redis could lose labels: {risk}. Change that, or pass --accept-volatile-redis."
        )


def _find_risk_of_loss(info: dict[str, Any]) -> str | None:
    # No key has an expiry, so the volatile-* policies never evict one.
    if info.get("maxmemory") and info.get("maxmemory_policy", "").startswith("allkeys"):
        return "it evicts keys when full (set maxmemory-policy noeviction)"
    if not info.get("aof_enabled"):
        return "it keeps no append-only file (set appendonly yes and appendfsync always)"
    return None


def is_command_forbidden(error: ResponseError) -> bool:
    """Whether an ACL denies the command, or it is disabled, as on a managed Redis."""
    return isinstance(error, NoPermissionError) or "unknown command" in str(error)


def _explain_error(error: RedisError) -> str:
    cause = redact_error(error).rstrip(".")
    match error:
        case AuthenticationError():
            return "Redis requires another user or password in BATTLESHIP_REDIS_URL."
        case ReadOnlyError():
            return "Redis is a read-only replica. Set --redis-url to the primary's address."
        case NoPermissionError():
            return f"The Redis ACL is too narrow: {cause}. Grant ~battleship:* +@all -@dangerous."
        case ResponseError() if "hello" in cause.lower():
            return f"Redis is older than 6.2, and is not supported. {_UPGRADE_REMEDY}"
        case ResponseError():
            return f"Redis refused a command: {cause}. See docs/guides/deployment.md."
    return f"Redis does not answer: {cause}. Check that it runs at --redis-url."


def check_format(redis: Redis) -> None:
    """Refuse data of a newer format version. Mark older data, so that older releases refuse it."""
    stored: Any = redis.eval(_UPGRADE_FORMAT_SCRIPT, 1, FORMAT_KEY, FORMAT_VERSION)
    if stored != str(FORMAT_VERSION).encode():
        raise StartupError(
            f"The stored data has format version {stored.decode(errors='replace')}, and this "
            f"release reads up to version {FORMAT_VERSION}. Run a newer release."
        )
