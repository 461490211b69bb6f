"""Groups a matcher's caches by session and data version, and selects the version for each RPC."""

from dataclasses import dataclass, field
from functools import partial
from typing import Protocol, Self, override
from weakref import WeakValueDictionary

from grpc import ServicerContext

from battleship.model.matchers.pair_scorer import PairScorer
from battleship.model.scoring_model import ScoringModel
from battleship.service.common.errors import TablesChangedError, UnknownSessionError
from battleship.service.matcher.current_model_cache import CurrentModelCache, PublishedModel
from battleship.service.matcher.linker_cache import LinkerCache
from battleship.service.matcher.model_version_cache import ModelVersionCache
from battleship.service.matcher.position_map import PositionMap
from battleship.service.matcher.result_cache import ResultCache
from battleship.service.matcher.transformer.attachment import TransformerAttachment
from battleship.service.matcher.transformer.runtime import TransformerRuntime
from battleship.service.session.cache import VersionedSessionCache
from battleship.service.session.stored_session import StoredSession
from battleship.service.session.waiting import is_idle
from battleship.service.store import Store
from battleship.v1.matcher_service_pb2 import ScoreRecordsRequest


class MatcherSession:
    """The caches of one data version of a session. `previous` is an earlier data version.

    No cache refers to this object, so reference counting frees a replaced version's features.
    """

    def __init__(
        self, session: StoredSession, runtime: TransformerRuntime, previous: Self | None = None
    ) -> None:
        self.session = session
        self.data_versions: DataVersions = previous.data_versions if previous else DataVersions()
        self.linkers: LinkerCache = LinkerCache(
            session, runtime.embed_texts, previous.linkers if previous else None
        )
        self.transformer = TransformerAttachment(session, runtime, self.linkers.get_linker)
        mark_trained = partial(self.data_versions.mark_trained, session.data_version)
        self.current_model = CurrentModelCache(self.linkers, self.transformer, mark_trained)
        self.model_versions: ModelVersionCache = ModelVersionCache(
            self.linkers, self.current_model, previous.model_versions if previous else None
        )
        self.results = ResultCache(self.linkers, self.current_model)

    def get_data_version(self, data_version: int) -> MatcherSession:
        """Return the caches of `data_version`, or raise TablesChangedError if they are freed."""
        if (requested := self.data_versions.referenced.get(data_version)) is None:
            raise TablesChangedError
        self.data_versions.last_requested = requested
        return requested

    def get_trained_version(self, min_data_version: int = 0) -> MatcherSession:
        """Return the caches of the published model's data version, or else `self`.

        That version must be built, and between `min_data_version` and the version of `self`.
        """
        if self is self.data_versions.last_trained:
            return self
        data_version = self.session.read_state().trained_data_version
        trained = self.data_versions.referenced.get(data_version)
        is_in_range = min_data_version <= data_version <= self.session.data_version
        return trained if is_in_range and trained and trained.linkers.is_built else self

    def find_cached_model(self, version: int) -> PublishedModel | None:
        """Return model `version` if it is cached and was trained on this data version."""
        published = self.current_model.cached
        is_trained = self is self.data_versions.last_trained
        return published if is_trained and published and published.version == version else None

    def is_needed(self) -> bool:
        """Return whether the base tables are current, or their rebuild is still running.

        Replaced base tables may contain removed records, so they are kept no longer than that.
        """
        if self.session.base_tables.is_stored():
            return True
        try:
            state = self.session.read_state()
        except UnknownSessionError:
            return False
        return not is_idle(state) and state.trained_data_version <= self.session.data_version


@dataclass
class DataVersions:
    """The data versions of one session that are in memory. All of them share this object."""

    # Those that a job, an RPC or one of the next fields still references.
    referenced: WeakValueDictionary[int, MatcherSession] = field(
        default_factory=WeakValueDictionary
    )
    # A review batch makes two RPCs, and continuous changes would always fall between them.
    last_requested: MatcherSession | None = None
    # Serves RPCs while a job prepares a later data version.
    last_trained: MatcherSession | None = None

    def mark_trained(self, data_version: int) -> None:
        self.last_trained = self.referenced.get(data_version)

    def release_replaced(self) -> None:
        if (requested := self.last_requested) and not requested.is_needed():
            self.last_requested = None
        if (trained := self.last_trained) and not trained.is_needed():
            self.last_trained = None


class _PositionalRequest(Protocol):
    """A request whose record positions refer to `data_version`."""

    session_id: str
    data_version: int


class MatcherSessionCache(VersionedSessionCache[MatcherSession]):
    """Indexing returns the latest data version. The getters may return an older, trained one."""

    def __init__(
        self, store: Store, runtime: TransformerRuntime, cache_mb: int | None = None
    ) -> None:
        super().__init__(
            store, cache_mb, lambda session, previous: MatcherSession(session, runtime, previous)
        )

    @override
    def __getitem__(self, session_id: str) -> MatcherSession:
        latest = super().__getitem__(session_id)
        # Not in the constructor: concurrent threads each construct one, and the cache keeps one.
        latest.data_versions.referenced[latest.session.data_version] = latest
        return latest

    @override
    def evict(self) -> None:
        for matcher_session in self.cache.items():
            matcher_session.model_versions.evict_unpinned()
            matcher_session.data_versions.release_replaced()
        super().evict()

    @override
    def _is_current(self, item: MatcherSession) -> bool:
        return item.is_needed()

    def get_scorer(
        self, request: ScoreRecordsRequest, context: ServicerContext
    ) -> tuple[StoredSession, ScoringModel | PairScorer, int]:
        """Return the session, its pair scorer and the model version.

        If `request.newest_version` is cached, this makes no round trip to Redis.
        """
        cached = None if request.model_version else self.cache.touch(request.session_id)
        if cached and (published := cached.find_cached_model(request.newest_version)):
            return cached.session, published.model, published.version
        trained = self[request.session_id].get_trained_version()
        return trained.session, *trained.model_versions.get_scorer(request.model_version, context)

    def get_trained(self, session_id: str, context: ServicerContext) -> MatcherSession:
        """Return built caches for an RPC that has no positions and has waited for removals."""
        return self.get_for_lookup(session_id, context)[0]

    def get_for_lookup(
        self, session_id: str, context: ServicerContext
    ) -> tuple[MatcherSession, PositionMap]:
        """Return built caches without waiting for changes, and a map that hides removed records."""
        return _get_trained_with_map(self[session_id], 0, context)

    def get_for_results(
        self, request: _PositionalRequest, context: ServicerContext, is_exact: bool = False
    ) -> tuple[MatcherSession, PositionMap]:
        """Return built caches without waiting for removals, and a map to the request's positions.

        With `is_exact`, the caches are those of `request.data_version`.
        """
        requested = self[request.session_id].get_data_version(request.data_version)
        removal_count = 0 if is_exact else requested.session.revision.removal_only_count
        return _get_trained_with_map(requested, request.data_version - removal_count, context)


def _get_trained_with_map(
    requested: MatcherSession, min_data_version: int, context: ServicerContext
) -> tuple[MatcherSession, PositionMap]:
    trained = requested.get_trained_version(min_data_version)
    trained.linkers.wait_for_linker(context)
    return trained, PositionMap(trained.session.record_keys, requested.session.record_keys)
