"""Trains a checkpoint on a session's labels, for the transformer alone or for the hybrid."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from battleship.linkage.pairs import NO_PAIRS, deduplicate_pairs, find_pair_rows
from battleship.linkage.records import Labels, Pairs
from battleship.model.hybrid.blending import (
    PRECOMPUTED_LOG_ODDS,
    assign_stratified_folds,
    fit_blend_weight,
    is_uncertain,
)
from battleship.model.hybrid.score_cache import RecordSerializer
from battleship.model.scoring_model import ScoringModel
from battleship.model.transformer.datatypes import (
    LabeledTexts,
    Predictions,
    Progress,
    TrainingCollapsedError,
    TrainingConfig,
    TrainingData,
)
from battleship.model.transformer.process import WorkerProcess
from battleship.model.transformer.tasks import TrainingResult, train_and_score
from battleship.service.common.arrays import to_pair_keys
from battleship.service.matcher.current_model_cache import CurrentModelCache
from battleship.service.matcher.linker_cache import LinkerCache
from battleship.service.matcher.transformer.checkpoints import Checkpoint
from battleship.service.matcher.weak_labels import compute_weak_labels, train_with_weak_labels
from battleship.service.session.label_state import LabelState
from battleship.v1.session_pb2 import TransformerStatus

FOLD_COUNT = 3
_NO_PREDICTIONS = Predictions(np.empty(0), np.empty((0, 0), np.float16))


@dataclass(frozen=True)
class CheckpointTrainer:
    linkers: LinkerCache
    current_model: CurrentModelCache
    serializer: RecordSerializer
    label_state: LabelState
    config: TrainingConfig
    process: WorkerProcess
    on_progress: Callable[[Progress], None]

    def train_transformer(self, output_directory: Path) -> Checkpoint:
        pairs = deduplicate_pairs(
            self.linkers.get_linker().candidates, self.label_state.labels.pairs
        )
        result = self._train(
            self.label_state, self.current_model.get_model().model, pairs, output_directory
        )
        return self._build_checkpoint(1, pairs, result)

    def train_hybrid(self, output_directory: Path) -> Checkpoint:
        """A collapsed or unhelpful transformer gets weight 0, which keeps the fast scores."""
        with suppress(TrainingCollapsedError):
            if weight := self._cross_validate_weight():
                return self._train_weighted(weight, output_directory)
        summary = TransformerStatus(label_count=len(self.label_state.decided))
        return Checkpoint(summary, NO_PAIRS, _NO_PREDICTIONS, self.serializer.record_hashes)

    def _train_weighted(self, weight: float, output_directory: Path) -> Checkpoint:
        fast_model = train_with_weak_labels(self.linkers, self.label_state)
        pairs = fast_model.candidates[is_uncertain(fast_model.probabilities, PRECOMPUTED_LOG_ODDS)]
        result = self._train(self.label_state, fast_model, pairs, output_directory)
        # The hybrid selects with the fast model's vectors.
        predictions = result.predictions._replace(vectors=_NO_PREDICTIONS.vectors)
        return self._build_checkpoint(weight, pairs, result._replace(predictions=predictions))

    def _cross_validate_weight(self) -> float:
        """Fit the blend weight on out-of-fold scores. Weak labels exclude the held-out fold too."""
        labels = self.label_state.labels
        fold_indices = assign_stratified_folds(labels.is_match, FOLD_COUNT, self.config.seed)
        probabilities, log_odds = np.empty((2, len(fold_indices)))
        for fold in range(FOLD_COUNT):
            is_held_out, pairs = fold_indices == fold, labels.pairs[fold_indices == fold]
            training_state = self._exclude_pairs(pairs)
            fast_model = train_with_weak_labels(self.linkers, training_state)
            probabilities[is_held_out] = fast_model.score(pairs)
            fold_trainer = replace(self, on_progress=partial(self._report_fold, fold))
            log_odds[is_held_out] = fold_trainer._train(
                training_state, fast_model, pairs, None
            ).predictions.log_odds
        return fit_blend_weight(probabilities, log_odds, labels.is_match)

    def _train(
        self,
        label_state: LabelState,
        teacher: ScoringModel,
        pairs: Pairs,
        output_directory: Path | None,
    ) -> TrainingResult:
        labels, weak = label_state.labels, compute_weak_labels(self.linkers, teacher, label_state)
        combined = Labels(
            np.vstack([labels.pairs, weak.pairs]), np.r_[labels.is_match, weak.is_match]
        )
        data = TrainingData(
            self.serializer.serialize_labels(combined), self._serialize_validation_labels()
        )
        arguments = data, self.serializer.serialize_pairs(pairs), output_directory
        return self.process.run(partial(train_and_score, self.config, *arguments), self.on_progress)

    def _serialize_validation_labels(self) -> LabeledTexts:
        """Return the validation labels, without the pairs that have become training labels."""
        session = self.linkers.session
        validation = session.read_validation_labels()
        is_unlabeled = find_pair_rows(validation.pairs, self.label_state.labels.pairs) < 0
        labels = Labels(validation.pairs[is_unlabeled], validation.is_match[is_unlabeled])
        return self.serializer.serialize_labels(labels)

    def _exclude_pairs(self, pairs: Pairs) -> LabelState:
        remaining = self.label_state.decided.keys() - set(to_pair_keys(pairs))
        return replace(
            self.label_state, decided={pair: self.label_state.decided[pair] for pair in remaining}
        )

    def _report_fold(self, fold: int, progress: Progress) -> None:
        self.on_progress(
            progress._replace(stage=f"fold {fold + 1} of {FOLD_COUNT}: {progress.stage}")
        )

    def _build_checkpoint(self, weight: float, pairs: Pairs, result: TrainingResult) -> Checkpoint:
        summary = TransformerStatus(
            label_count=len(self.label_state.decided),
            weight=weight,
            epoch=result.epoch,
            device=result.device,
        )
        return Checkpoint(summary, pairs, result.predictions, self.serializer.record_hashes)
