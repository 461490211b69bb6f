"""One labeling run: leases batches, calls the model concurrently, and stores each answer."""

from collections.abc import Callable, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import anyio
import anyio.to_thread

from battleship.clients.batch import AsyncBatch, Batch
from battleship.clients.diffs import BatchPair
from battleship.clients.errors import BattleshipError, Denied
from battleship.clients.llm.chat import ChatClient, ChatSettings
from battleship.clients.llm.prompt import PromptBuilder, select_examples
from battleship.clients.llm.replies import Reply
from battleship.clients.results import Label
from battleship.clients.session import AsyncSession, Session

MIN_BATCH_SIZE = 20
MAX_CONSECUTIVE_UNREADABLE = 10
# Short and renewed, so that the pairs of a killed process soon become available.
LEASE_SECONDS = 120.0
RENEWALS_PER_LEASE = 4


@dataclass(frozen=True)
class RunSettings:
    chat: ChatSettings
    labeler: str | None
    definition: str | None
    max_examples: int
    concurrency: int


@dataclass(frozen=True)
class LlmReport:
    """The counts of a run so far."""

    call_count: int = 0  # completed calls, one for each pair
    retry_count: int = 0
    answer_count: int = 0  # stored votes
    match_count: int = 0
    unsure_count: int = 0  # includes the unreadable answers
    unreadable_count: int = 0
    example_count: int = 0  # in each prompt
    input_tokens: int = 0  # as reported by the server
    output_tokens: int = 0


type ReportCallback = Callable[[LlmReport], None]


class LabelingRun:
    def __init__(
        self,
        session: Session | AsyncSession,
        settings: RunSettings,
        on_progress: ReportCallback | None,
    ) -> None:
        self._session = session
        self._settings = settings
        self._on_progress = on_progress
        self._chat = ChatClient(settings.chat, partial(self._add_counts, retry_count=1))
        # A trailing "/" would denote a group of labelers.
        self._labeler: str | None = settings.labeler or settings.chat.model.rstrip("/")
        self._report = LlmReport()
        self._error: Exception | None = None
        self._has_completion = False
        self._consecutive_unreadable = 0
        # Unreadable replies are stored at the end of their batch, unless the run has failed.
        self._unreadable: list[tuple[BatchPair, Reply]] = []

    async def label_pairs(self, budget: int) -> LlmReport:
        batch_size = max(MIN_BATCH_SIZE, 2 * self._settings.concurrency)
        async with aclosing(self._chat):
            examples = await self._fetch_examples()
            self._add_counts(example_count=len(examples))
            prompts = PromptBuilder(self._session.tables, self._settings.definition, examples)
            while (remaining := budget - self._report.call_count) > 0:
                if not (batch := await self._lease_batch(min(batch_size, remaining))):
                    break
                await self._label_batch(batch, prompts)
                if self._error:
                    raise self._error
        return self._report

    async def _fetch_examples(self) -> list[Label]:
        if self._settings.max_examples:
            with suppress(Denied):  # a labeler token may not read the values of labeled pairs
                labels = await self._call_api(self._session.labels, values=True)
                machine_labels = await self._call_api(self._session.labels, labeler_type="machine")
                return select_examples(labels, machine_labels, self._settings.max_examples)
        return []

    async def _lease_batch(self, size: int) -> Batch | AsyncBatch:
        lease = partial(self._session.next_batch, size, labeler_type="machine", lease=LEASE_SECONDS)
        try:
            batch: Batch | AsyncBatch = await self._call_api(lease, self._labeler)
        except Denied:
            if self._settings.labeler:
                raise
            # A token may fix the labeler's name, which the server uses if the request has none.
            self._labeler = None
            batch = await self._call_api(lease)
        return batch

    async def _label_batch(self, batch: Batch | AsyncBatch, prompts: PromptBuilder) -> None:
        pending = iter(batch)
        try:
            async with anyio.create_task_group() as heartbeat:
                heartbeat.start_soon(self._renew_lease, batch)
                async with anyio.create_task_group() as workers:
                    for _ in range(self._settings.concurrency):
                        workers.start_soon(self._label_pending_pairs, pending, prompts)
                heartbeat.cancel_scope.cancel()
            if not (self._has_completion or self._error):
                self._error = self._build_unreadable_error()
        finally:
            unreadable, self._unreadable = self._unreadable, []
            with anyio.CancelScope(shield=True):
                if unreadable and self._has_completion and not self._error:
                    await self._store_replies(unreadable)
                with suppress(BattleshipError):  # the lease then expires
                    await self._call_api(batch.release)

    async def _renew_lease(self, batch: Batch | AsyncBatch) -> None:
        while True:
            await anyio.sleep(LEASE_SECONDS / RENEWALS_PER_LEASE)
            with suppress(BattleshipError):  # answers are accepted without a lease too
                await self._call_api(batch.renew, LEASE_SECONDS)

    async def _label_pending_pairs(
        self, pending: Iterator[BatchPair], prompts: PromptBuilder
    ) -> None:
        """Record an error instead of raising it, so that the other workers' calls complete."""
        try:
            while not self._error and (pair := next(pending, None)):
                reply = await self._chat.request_reply(prompts.build_messages(pair))
                with anyio.CancelScope(shield=True):
                    await self._handle_reply(pair, reply)
        except Exception as error:
            self._error = self._error or error

    async def _handle_reply(self, pair: BatchPair, reply: Reply) -> None:
        self._has_completion |= reply.has_completion
        self._consecutive_unreadable = 0 if reply.is_readable else self._consecutive_unreadable + 1
        try:
            if reply.is_readable:
                await self._store_replies([(pair, reply)])
            else:
                self._unreadable.append((pair, reply))
        finally:
            self._add_counts(
                call_count=1, input_tokens=reply.input_tokens, output_tokens=reply.output_tokens
            )
        if self._consecutive_unreadable >= MAX_CONSECUTIVE_UNREADABLE and not reply.is_readable:
            raise self._build_unreadable_error()

    def _build_unreadable_error(self) -> BattleshipError:
        chat = self._settings.chat
        return BattleshipError(
            f"The last {self._consecutive_unreadable} of the calls to {chat.model!r} at "
            f"{chat.endpoint.url} returned no readable answer. {self._unreadable[-1][1].reason}"
        )

    async def _store_replies(self, replies: list[tuple[BatchPair, Reply]]) -> None:
        await self._call_api(
            self._session.submit_labels,
            [(pair.left_id, pair.right_id, reply.is_match) for pair, reply in replies],
            self._labeler,
            labeler_type="machine",
            pair_keys=[pair.pair_key for pair, _ in replies],
            confidences=[reply.confidence if reply.is_readable else 0.0 for _, reply in replies],
            reasons=[reply.reason for _, reply in replies],
        )
        self._add_counts(
            answer_count=len(replies),
            match_count=sum(reply.is_match is True for _, reply in replies),
            unsure_count=sum(reply.is_match is None for _, reply in replies),
            unreadable_count=sum(not reply.is_readable for _, reply in replies),
        )

    def _add_counts(self, **increments: int) -> None:
        counts = {name: getattr(self._report, name) + count for name, count in increments.items()}
        self._report = replace(self._report, **counts)
        if self._on_progress:
            self._on_progress(self._report)

    async def _call_api(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a method of the session or a batch without blocking the event loop."""
        call = partial(method, *args, **kwargs)
        if isinstance(self._session, AsyncSession):
            return await call()
        return await anyio.to_thread.run_sync(call, abandon_on_cancel=True)
