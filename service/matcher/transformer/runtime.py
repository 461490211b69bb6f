"""The resources that a matcher's sessions share: encoders, checkpoints and worker processes."""

from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from battleship.model.transformer.datatypes import (
    Predictions,
    TextPairs,
    TrainingConfig,
    TransformerError,
)
from battleship.model.transformer.process import WorkerProcess
from battleship.model.transformer.tasks import embed_with_encoder, score_with_checkpoint
from battleship.service.common.errors import FailedPreconditionError, quote_value
from battleship.service.common.session_settings import resolve_settings
from battleship.service.common.settings import TransformerSettings
from battleship.service.matcher.transformer.checkpoints import CheckpointStore
from battleship.service.session.paging import iter_batch_slices
from battleship.v1.session_pb2 import SessionSettings

# Training runs at a lower priority than RPCs.
_TRAINING_NICENESS = 10
# Sessions share the embedding process, so a large table is split into batches for fairness.
_EMBEDDING_BATCH_SIZE = 1024
# Applies unless the session or its preset sets the number of epochs.
_MIN_STEPS = 300


class TransformerRuntime:
    def __init__(self, settings: TransformerSettings) -> None:
        self._settings = settings
        self.checkpoints = CheckpointStore(settings.checkpoint_url)
        self._scoring_process, self._scoring_lock = WorkerProcess(settings.threads), Lock()
        self._embedding_process = WorkerProcess(settings.threads)

    def build_training_config(self, settings: SessionSettings) -> TrainingConfig:
        """Return the configuration, or raise if the encoder is not allowed or torch is missing."""
        matcher = resolve_settings(settings).matcher
        encoder = self._resolve_encoder(matcher.encoder)
        _require_transformer_extra(f"The matcher kind {matcher.kind!r}")
        return TrainingConfig(
            encoder,
            matcher.epochs,
            matcher.learning_rate,
            matcher.batch_size,
            matcher.max_length,
            settings.seed,
            stabilize=settings.preset != "paper",
            min_steps=0 if settings.preset or settings.matcher.HasField("epochs") else _MIN_STEPS,
        )

    def create_training_process(self) -> WorkerProcess:
        return WorkerProcess(self._settings.threads, _TRAINING_NICENESS)

    def predict_texts(self, checkpoint_name: str, pairs: TextPairs) -> Predictions:
        try:
            with self._scoring_lock:
                directory = self.checkpoints.get_weights_directory(checkpoint_name)
                return self._scoring_process.run(partial(score_with_checkpoint, directory, pairs))
        except TransformerError as error:
            raise FailedPreconditionError(f"The transformer could not score: {error}") from error

    def embed_texts(self, encoder: str, texts: Sequence[str]) -> NDArray[np.float32]:
        try:
            task = partial(embed_with_encoder, self._resolve_encoder(encoder))
            _require_transformer_extra("An encoder")
            slices = iter_batch_slices(len(texts), _EMBEDDING_BATCH_SIZE)
            batches = (partial(task, texts[rows]) for rows in slices)
            return np.concatenate([self._embedding_process.run(batch) for batch in batches])
        except TransformerError as error:
            raise FailedPreconditionError(str(error)) from error

    def _resolve_encoder(self, name: str) -> str:
        """Return the allowed encoder that `name` denotes. Errors never reveal a directory path."""
        allowed_encoders = self._settings.encoders
        encoder_by_short_name = {
            path.rstrip("/").rpartition("/")[-1]: path for path in allowed_encoders
        }
        if encoder := name if name in allowed_encoders else encoder_by_short_name.get(name):
            return encoder
        raise TransformerError(
            f"The encoder {quote_value(name)} is not allowed here, "
            f"only {quote_value(list(encoder_by_short_name))}."
        )


def _require_transformer_extra(feature: str) -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise TransformerError(f"{feature} needs a server with the [transformer] extra.")
