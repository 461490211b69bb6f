"""Caches the blocked and featurized records of one data version of a session."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock, Thread
from typing import Self

import pyarrow as pa
from grpc import ServicerContext
from redis import RedisError

from battleship.linkage.corpus import TextEncoder
from battleship.linkage.parallel import map_in_threads
from battleship.linkage.records import Pairs, Table
from battleship.linkage.text.text_column import TextColumn
from battleship.model.linker import Linker
from battleship.model.scoring_model import ScoringModel
from battleship.service.common.errors import ServiceError
from battleship.service.common.retry import retry_until_result
from battleship.service.common.session_settings import build_pipeline_options
from battleship.service.matcher.unlabeled_pool import UnlabeledPool
from battleship.service.session.record_index import RecordKeys
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.base_tables import BaseTablesSnapshot

type StageCallback = Callable[[str], None]

_LOCK_TIMEOUT_SECONDS = 0.2
# For fewer records, the first look-up builds the indexes without a noticeable delay.
MIN_PREBUILT_RECORDS = 20_000


@dataclass
class _BaseLinker:
    """The linker of the base tables, which all data versions share until the next rebuild."""

    lock: Lock = field(default_factory=Lock)
    linker: Linker | None = None
    snapshot: BaseTablesSnapshot | None = None
    is_prebuild_started: bool = False


class LinkerCache:
    """Builds the `Linker` of `session` on first use, and keeps the latest `UnlabeledPool`."""

    def __init__(
        self, session: StoredSession, encode: TextEncoder, previous: Self | None = None
    ) -> None:
        self.session = session
        self._encode = encode
        self._base: _BaseLinker = _BaseLinker()
        if previous and previous.session.base_tables is session.base_tables:
            self._base = previous._base
        self._linker: Linker | None = None
        self._unlabeled_pool: UnlabeledPool | None = None

    @property
    def is_built(self) -> bool:
        return self._linker is not None

    def get_linker(self, on_stage: StageCallback = lambda stage: None) -> Linker:
        """Return the linker. If this call builds it, `on_stage` receives each stage's name."""
        if self._linker is None:
            with self._base.lock:
                self._linker = self._linker or self._build(on_stage)
        return self._linker

    def wait_for_linker(self, context: ServicerContext) -> Linker:
        """Return the linker, but stop waiting for another thread's build if the RPC terminates.

        Otherwise a client that times out and retries would leave a blocked thread each time.
        """
        if self._linker is None:
            lock = self._base.lock
            retry_until_result(lambda: lock.acquire(timeout=_LOCK_TIMEOUT_SECONDS) or None, context)
            lock.release()
        return self.get_linker()

    def prebuild_indexes(self) -> None:
        """Build what the first look-up needs, in the background and once for the base tables."""
        if not self._base.is_prebuild_started and self.session.record_count >= MIN_PREBUILT_RECORDS:
            self._base.is_prebuild_started = True
            Thread(target=self._search_blank_record, daemon=True).start()

    def get_unlabeled_pool(self, model: ScoringModel) -> UnlabeledPool:
        """Return the pool of `model`. Successive models mostly have the same candidates."""
        pool = self._unlabeled_pool
        if pool is None or pool.candidates is not model.candidates:
            pool = self._unlabeled_pool = UnlabeledPool(model.candidates, self.session)
        return pool

    def _search_blank_record(self) -> None:
        linker = self.get_linker()
        query = Table({name: [""] for name in linker.tables[0].columns})
        linker.retriever.find_candidates(query, 0, range(len(linker.tables)), 1, 1)
        # The session may have been changed or deleted meanwhile.
        with suppress(RedisError, ServiceError):
            _ = self.session.id_index

    def _build(self, on_stage: StageCallback) -> Linker:
        if self._base.linker is None:
            self._base.linker = self._build_base_linker(on_stage)
            # The C allocator would retain the temporary arrays of each thread's arena.
            pa.system_memory_pool().release_unused()
        return self._apply_edits(self._base.linker, on_stage)

    def _build_base_linker(self, on_stage: StageCallback) -> Linker:
        session = self.session
        base_tables, settings = session.base_tables, session.definition.settings
        # A later change replaces the base tables in Redis, and must not abort this job or a read.
        self._base.snapshot = base_tables.take_snapshot()
        return Linker(
            [_read_base_table(session, index) for index in range(len(base_tables.sizes))],
            seed=settings.seed,
            pairs=_read_uploaded_candidates(session),
            options=build_pipeline_options(settings),
            encode=self._encode,
            warm_start=session.store.records.read_warm_start(session.id),
            on_stage=on_stage,
        )

    def _apply_edits(self, base_linker: Linker, on_stage: StageCallback) -> Linker:
        session = self.session
        if not any(session.revision.edits):
            return base_linker
        on_stage("comparing")
        edits = [
            {
                row: [*session.select_compared(table, edit.values).values()]
                for row, edit in rows.items()
            }
            for table, rows in enumerate(session.revision.edits)
        ]
        return base_linker.apply_edits(edits)


def _read_base_table(session: StoredSession, index: int) -> Table:
    """Return the compared columns, without holding a string object for each cell."""
    arrays = defaultdict(list)
    for columns in session.base_tables.iter_column_batches(index):
        for name, values in session.select_compared(index, columns).items():
            arrays[name].append(pa.array(values, pa.large_string()))
    chunked = list(map(pa.chunked_array, arrays.values()))
    encoded = map_in_threads(TextColumn.from_arrow, chunked, len(chunked[0]))
    return Table(dict(zip(arrays, encoded, strict=True)))


def _read_uploaded_candidates(session: StoredSession) -> Pairs | None:
    """Return the candidate pairs that the client uploaded, as positions in the base tables."""
    if (pairs := session.base_tables.read_candidates()) is None:
        return None
    base_keys = RecordKeys(session.base_tables.sizes, session.record_keys.removed)
    return base_keys.find_positions(pairs)[0]
