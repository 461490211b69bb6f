"""Combines a session's transformer checkpoint with its fast model."""

from collections.abc import Callable
from functools import lru_cache, partial
from zipfile import BadZipFile

from battleship.linkage.caching import cached_property
from battleship.model.hybrid.models import HybridModel, TransformerModel
from battleship.model.hybrid.score_cache import (
    CachedPredictions,
    RecordSerializer,
    TransformerScoreCache,
)
from battleship.model.linker import Linker
from battleship.model.scoring_model import ScoringModel
from battleship.model.training.fast_model import FastModel
from battleship.service.common.errors import FailedPreconditionError
from battleship.service.common.session_settings import HYBRID, resolve_settings
from battleship.service.matcher.transformer.checkpoints import Checkpoint
from battleship.service.matcher.transformer.runtime import TransformerRuntime
from battleship.service.session.stored_session import StoredSession


class LostCheckpointError(FailedPreconditionError):
    def __init__(self) -> None:
        super().__init__(
            "The transformer's checkpoint cannot be read. Do all matchers have the same "
            "--checkpoint-url? The next label trains a new one."
        )


class TransformerAttachment:
    def __init__(
        self, session: StoredSession, runtime: TransformerRuntime, get_linker: Callable[[], Linker]
    ) -> None:
        self._runtime = runtime
        self.is_hybrid = resolve_settings(session.definition.settings).matcher.kind == HYBRID
        self._session, self._get_linker = session, get_linker
        # Caches the checkpoint in use and its successor.
        self._read_checkpoint = lru_cache(2)(runtime.checkpoints.read)

    @cached_property
    def serializer(self) -> RecordSerializer:
        table_indices = range(len(self._session.definition.tables))
        return RecordSerializer(
            self._get_linker().fields, [*map(self._session.read_compared_table, table_indices)]
        )

    def load_checkpoint(self, name: str) -> Checkpoint:
        try:
            return self._read_checkpoint(name)
        except (OSError, EOFError, BadZipFile, KeyError, ValueError) as error:
            raise LostCheckpointError from error

    def attach_to_model(self, fast_model: FastModel, name: str) -> ScoringModel:
        """Combine `fast_model` with checkpoint `name`, unless that is empty or has weight 0."""
        if not name or not (checkpoint := self.load_checkpoint(name)).summary.weight:
            return fast_model
        record_hashes = checkpoint.record_hashes
        if record_hashes is None:
            record_hashes = self.serializer.record_hashes
        score_cache = TransformerScoreCache(
            CachedPredictions(checkpoint.pairs, checkpoint.predictions, record_hashes),
            self.serializer,
            partial(self._runtime.predict_texts, name),
        )
        if self.is_hybrid:
            return HybridModel(fast_model, score_cache, checkpoint.summary.weight)
        return TransformerModel(fast_model, score_cache)
