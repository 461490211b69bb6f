"""Calls the Chat Completions API through the `openai` library, which also does the retries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any

import openai
from openai.types.chat import ChatCompletionMessageParam

from battleship.clients.errors import BattleshipError, Denied, NotFound, Unavailable
from battleship.clients.llm.endpoint import API_KEY_VARIABLE, LlmEndpoint
from battleship.clients.llm.prompt import truncate_text
from battleship.clients.llm.replies import RESPONSE_FORMAT, Reply, parse_reply

# No temperature: reasoning models reject it. Their reasoning counts towards the token limit.
DEFAULT_PARAMETERS = {"response_format": RESPONSE_FORMAT, "max_completion_tokens": 2_000}
CONNECT_TIMEOUT_SECONDS = 10.0
MAX_REASON_CHARACTERS = 500
# One pair's text can cause these, through a content filter or the context length.
_REJECTION_STATUSES = {
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.CONTENT_TOO_LARGE,
    HTTPStatus.UNPROCESSABLE_CONTENT,
}


@dataclass(frozen=True)
class ChatSettings:
    endpoint: LlmEndpoint
    model: str
    parameters: Mapping[str, Any]
    timeout: float
    max_retries: int


class _IsolatedOpenAI(openai.AsyncOpenAI):
    """Omits the headers from OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS."""

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        json_type = "application/json"
        return {"Accept": json_type, "Content-Type": json_type, "User-Agent": self.user_agent}


class ChatClient:
    def __init__(self, settings: ChatSettings, on_retry: Callable[[], None]) -> None:
        self._settings = settings
        self._endpoint = endpoint = settings.endpoint
        self._client = _IsolatedOpenAI(
            base_url=endpoint.url,
            # Empty, because the library replaces None with a key from its environment variables.
            api_key=endpoint.api_key,
            admin_api_key="",
            timeout=openai.Timeout(settings.timeout, connect=CONNECT_TIMEOUT_SECONDS),
            max_retries=settings.max_retries,
            on_retry=lambda _: on_retry(),
            # A proxy from the environment could read plain HTTP, but it only tunnels TLS.
            http_client=openai.DefaultAsyncHttpxClient(
                follow_redirects=False, trust_env=endpoint.uses_tls
            ),
        )

    async def aclose(self) -> None:
        await self._client.close()

    async def request_reply(self, messages: list[ChatCompletionMessageParam]) -> Reply:
        """Raise a BattleshipError for a failure that would recur for every pair."""
        parameters = {**DEFAULT_PARAMETERS, **self._settings.parameters}
        try:
            response = await self._client.chat.completions.with_raw_response.create(
                model=self._settings.model,
                messages=messages,
                extra_body={name: value for name, value in parameters.items() if value is not None},
                extra_headers={} if self._endpoint.api_key else {"Authorization": openai.omit},
            )
            reply = parse_reply(response.text)
        except openai.APIStatusError as error:
            if error.status_code not in _REJECTION_STATUSES:
                raise self._convert_status_error(error) from None
            reply = Reply(f"The server rejected the request with {_describe_status(error)}")
        except openai.APIConnectionError as error:
            raise self._convert_connection_error(error) from None
        return replace(reply, reason=self._sanitize_text(reply.reason))

    def _convert_status_error(self, error: openai.APIStatusError) -> BattleshipError:
        error_type: type[BattleshipError] = Unavailable
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            error_type = Denied
            cause = (
                "rejected the API key"
                if self._endpoint.api_key
                else f"needs an API key, in {API_KEY_VARIABLE} or --llm-key-file"
            )
        elif isinstance(error, openai.NotFoundError):
            error_type = NotFound
            cause = f"has no model {self._settings.model!r}, or its URL differs (most end in /v1)"
        elif isinstance(error, openai.RateLimitError):
            cause = "is over its rate limit or quota"
        elif location := error.response.is_redirect and error.response.headers.get("location"):
            cause = f"redirects to {self._sanitize_text(location)}, and redirects are not followed"
        else:
            cause = "failed"
        details = self._sanitize_text(_describe_status(error))
        return error_type(f"The model server at {self._endpoint.url} {cause}. {details}")

    def _convert_connection_error(self, error: openai.APIConnectionError) -> Unavailable:
        timeouts = (
            f"{CONNECT_TIMEOUT_SECONDS:g} s to connect, {self._settings.timeout:g} s to respond"
        )
        cause = (
            f"timed out ({timeouts})."
            if isinstance(error, openai.APITimeoutError)
            else f"is unavailable: {self._sanitize_text(repr(error.__cause__ or error))}"
        )
        return Unavailable(f"The model server at {self._endpoint.url} {cause}")

    def _sanitize_text(self, text: str) -> str:
        """Return the server's `text` as one short line without the API key."""
        prefix = text[: 4 * MAX_REASON_CHARACTERS].encode(errors="replace").decode()
        line = " ".join(self._endpoint.redact_key(prefix).split())
        return truncate_text(line, MAX_REASON_CHARACTERS)


def _describe_status(error: openai.APIStatusError) -> str:
    message = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
    return f"HTTP {error.status_code}: {message}" if message else f"HTTP {error.status_code}."
