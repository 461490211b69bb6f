"""The public entry point, which validates the options and starts a run."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any

from anyio.from_thread import start_blocking_portal

from battleship.clients.errors import InvalidInput
from battleship.clients.llm.chat import ChatSettings
from battleship.clients.llm.endpoint import API_KEY_VARIABLE, LlmEndpoint
from battleship.clients.llm.run import LabelingRun, LlmReport, ReportCallback, RunSettings
from battleship.clients.session import AsyncSession, Session

DEFAULT_BUDGET = 100
MAX_CONCURRENCY = 256
MAX_EXAMPLES = 100
MAX_RETRIES = 100
_RESERVED_PARAMETERS = {"messages", "model", "stream"}


class LlmLabeler:
    """A language model on the OpenAI-compatible server at `url`, which votes as a machine.

    `definition` says in plain words what a match is. `api_key` defaults to BATTLESHIP_LLM_API_KEY,
    and `labeler` to the name that the client's token fixes, or else the model's. `parameters` are
    added to each request, and a value of None removes a default. `timeout` is in seconds, for each
    attempt.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        definition: str | None = None,
        api_key: str | None = None,
        labeler: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        max_examples: int = 6,
        concurrency: int = 4,
        timeout: float = 120.0,
        max_retries: int = 5,
        allow_plaintext: bool = False,
    ) -> None:
        if api_key is None:
            api_key = os.environ.get(API_KEY_VARIABLE, "")
        endpoint = LlmEndpoint(url, api_key.strip(), allow_plaintext)
        if not model.strip():
            raise InvalidInput("The model's name is empty.")
        if reserved := _RESERVED_PARAMETERS.intersection(parameters or ()):
            raise InvalidInput(f"parameters must not set {min(reserved)!r}.")
        try:
            json.dumps(dict(parameters or {}), allow_nan=False)
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"parameters must be valid JSON: {error}.") from None
        if not 0 < timeout < math.inf:
            raise InvalidInput(f"timeout must be a positive number of seconds, not {timeout}.")
        _check_range("concurrency", concurrency, 1, MAX_CONCURRENCY)
        _check_range("max_examples", max_examples, 0, MAX_EXAMPLES)
        _check_range("max_retries", max_retries, 0, MAX_RETRIES)
        self._settings = RunSettings(
            ChatSettings(endpoint, model, dict(parameters or {}), timeout, max_retries),
            labeler,
            definition,
            max_examples,
            concurrency,
        )

    def label_pairs(
        self,
        session: Session,
        budget: int = DEFAULT_BUDGET,
        on_progress: ReportCallback | None = None,
    ) -> LlmReport:
        """Ask about up to `budget` pairs. Answers are kept after an error or KeyboardInterrupt."""
        # The event loop gets its own thread, because a notebook already runs one in this thread.
        with start_blocking_portal() as portal:
            return portal.call(self.label_pairs_async, session, budget, on_progress)

    async def label_pairs_async(
        self,
        session: Session | AsyncSession,
        budget: int = DEFAULT_BUDGET,
        on_progress: ReportCallback | None = None,
    ) -> LlmReport:
        """Like `label_pairs`. Cancellation keeps the answers that have arrived."""
        if not isinstance(budget, int) or budget < 0:
            raise InvalidInput(f"budget must be a non-negative integer, not {budget!r}.")
        return await LabelingRun(session, self._settings, on_progress).label_pairs(budget)


def _check_range(name: str, value: int, minimum: int, maximum: int) -> None:
    if not (isinstance(value, int) and minimum <= value <= maximum):
        raise InvalidInput(f"{name} must be an integer from {minimum} to {maximum}, not {value!r}.")
