"""A matcher that trains the user's choice of learner on the dense features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from battleship.linkage.arrays import iter_slices
from battleship.linkage.corpus import Corpus
from battleship.linkage.options.rules import LearnerName
from battleship.linkage.pairs import NO_PAIRS
from battleship.model.features.attribution import Attribution, AttributionSource, SourceKind
from battleship.model.features.groups import FeatureGroup
from battleship.model.features.record_pairs import RecordPairs
from battleship.model.matchers.base import Examples, SavedState, stack_targets_and_weights
from battleship.model.matchers.fast_matcher import FastMatcher
from battleship.model.matchers.learned_models import (
    FeatureMatrix,
    LinearModel,
    TreeEnsemble,
    restore_learned_model,
)
from battleship.model.matchers.overrides import apply_certainties, explain_certainties

MIN_CLASS_COUNT = 5
_SCORING_BATCH_SIZE = 4096
# The prefixes of the array names in a saved model. They are a stored format.
_MODEL_PREFIX, _SETTING_PREFIX = "learned ", "setting "


@dataclass(frozen=True)
class LearnedMatcher:
    learner: LearnerName
    only_comparisons: bool
    seed: int
    # Scores while a class has too few examples, and always supplies the embeddings.
    default: FastMatcher
    learned: LinearModel | TreeEnsemble | None = None
    settings: dict[str, float] | None = None

    def fit(self, *examples: Examples) -> Self:
        """Return a fitted matcher. Hyperparameters that were already chosen are reused."""
        # Imported lazily: scikit-learn takes a second to load, and scoring does not need it.
        from battleship.model.matchers.learners import fit_learner

        fitted = replace(self, default=self.default.fit(*examples), learned=None)
        targets, example_weights = stack_targets_and_weights(examples)
        is_match = targets >= 0.5
        if np.bincount(is_match, minlength=2).min() < MIN_CLASS_COUNT:
            return fitted
        # The learners take no soft targets, so an uncertain target gets a lower weight.
        weights = example_weights * np.abs(2 * targets - 1)
        features = np.vstack([self._build_matrix(group.pairs) for group in examples])
        learned, settings = fit_learner(
            self.learner,
            features,
            is_match,
            weights / weights.mean(),
            seed=self.seed,
            settings=self.settings,
        )
        return replace(fitted, learned=learned, settings=dict(settings))

    def score(self, pairs: RecordPairs) -> NDArray[np.float64]:
        if self.learned is None:
            return self.default.score(pairs)
        log_odds = np.empty(len(pairs.pairs))
        for rows in iter_slices(len(log_odds), _SCORING_BATCH_SIZE):
            bias, contributions = self.learned.compute_contributions(
                self._build_matrix(pairs, rows)
            )
            log_odds[rows] = bias + contributions.sum(axis=1)
        return apply_certainties(pairs.features, log_odds)

    def compute_limits(self, pairs: RecordPairs) -> NDArray[np.float32]:
        return self.default.compute_limits(pairs)

    def embed(self, pairs: RecordPairs) -> NDArray[np.float32]:
        return self.default.embed(pairs)

    def explain(self, pairs: RecordPairs) -> Attribution:
        if self.learned is None:
            return self.default.explain(pairs)
        sources = [
            group.get_source(pairs.corpus)
            for group in self._select_groups(pairs)
            for _ in group.names
        ]
        bias, contributions = self.learned.compute_contributions(self._build_matrix(pairs))
        base = Attribution.from_columns(
            {AttributionSource(SourceKind.BASE): np.full(len(contributions), bias)}
        )
        return explain_certainties(
            pairs.features, base + Attribution(sources, csr_array(contributions))
        )

    def describe(self, corpus: Corpus) -> list[str]:
        if self.learned is None or self.settings is None:
            required = f"{MIN_CLASS_COUNT} matches and {MIN_CLASS_COUNT} non-matches"
            return [f"the default matcher, until {self.learner} has {required} to learn from"]
        hyperparameters = ", ".join(f"{name} = {value:g}" for name, value in self.settings.items())
        names = [
            name
            if group.is_added
            else f"{name} of {group.get_source(corpus).name or 'the whole record'}"
            for group in self._select_groups(RecordPairs(corpus, NO_PAIRS))
            for name in group.names
        ]
        return [f"{self.learner} with {hyperparameters}", *self.learned.describe(names)]

    def save(self) -> SavedState:
        if self.learned is None or self.settings is None:
            return self.default.save()
        state = {_MODEL_PREFIX + name: array for name, array in self.learned.to_arrays().items()}
        state |= {
            _SETTING_PREFIX + name: np.asarray(value) for name, value in self.settings.items()
        }
        return {**self.default.save(), **state}

    def load(self, state: SavedState) -> Self:
        learned, settings = (
            _extract_prefixed(state, _MODEL_PREFIX),
            _extract_prefixed(state, _SETTING_PREFIX),
        )
        loaded = replace(self, default=self.default.load(state), learned=None, settings=None)
        if not learned:
            return loaded
        return replace(
            loaded,
            learned=restore_learned_model(learned),
            settings=settings,
        )

    def _select_groups(self, pairs: RecordPairs) -> Sequence[FeatureGroup]:
        return [
            group for group in pairs.features.groups if group.is_added or not self.only_comparisons
        ]

    def _build_matrix(self, pairs: RecordPairs, rows: slice = slice(None)) -> FeatureMatrix:
        """Return similarities from 0 to 1, the scale of printed rules. A missing value is 0.5."""
        return np.hstack([group.to_matrix(rows) for group in self._select_groups(pairs)]) + 0.5


def _extract_prefixed(state: SavedState, prefix: str) -> dict[str, Any]:
    arrays = {
        name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)
    }
    return {name: array if array.ndim else array.item() for name, array in arrays.items()}
