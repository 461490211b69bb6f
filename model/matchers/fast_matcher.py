"""The default matcher: logistic regression on dense features and word indicators."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from battleship.linkage.corpus import Corpus
from battleship.linkage.pairs import NO_PAIRS
from battleship.model.features.adjustments import has_given_names
from battleship.model.features.attribution import Attribution, AttributionSource, SourceKind
from battleship.model.features.dense import Features, add_weighted_features, compute_features
from battleship.model.features.indicators import get_indicator_sources
from battleship.model.features.record_pairs import RecordPairs
from battleship.model.matchers import prior
from battleship.model.matchers.base import Examples, SavedState, stack_targets_and_weights
from battleship.model.matchers.logistic import DesignMatrix, fit_logistic
from battleship.model.matchers.overrides import (
    apply_certainties,
    explain_certainties,
    explain_limits,
    has_series_omission,
    limit_scores,
    may_be_relatives,
)

# Limits the size of a saved model. The weights nearest to zero are dropped.
MAX_WORD_WEIGHTS = 8000
EMBEDDING_SIZE = 48
# Only labels can tell twins from a replaced given name, or `Fund` from a shortened `Fund II`. Such
# pairs stay in the review band: after the temperature of self-training, these log-odds are 0.75.
REVIEW_LIMIT = 2.19
# This many labeled matches among the pairs under a limit remove that limit.
REFUTING_MATCH_COUNT = 2


@dataclass(frozen=True)
class FastMatcher:
    bias: float
    weights: NDArray[np.float64]
    word_columns: NDArray[np.int32]
    word_weights: NDArray[np.float16]
    # The weights of an earlier session or of initialization, which replace the default prior mean.
    warm_start: FastMatcher | None = None
    # The maximum log-odds of a pair that `may_be_relatives`.
    relative_limit: float = np.inf
    # Likewise for a pair that `has_series_omission`.
    series_limit: float = np.inf

    @classmethod
    def from_prior(cls, corpus: Corpus) -> Self:
        weights, _ = prior.build_prior(compute_features(corpus, NO_PAIRS))
        return cls(weights[0], weights[1:], np.empty(0, np.int32), np.empty(0, np.float16))

    def add_limits(self, corpus: Corpus, *, relatives: bool = True, series: bool = True) -> Self:
        """Return a copy with REVIEW_LIMIT for the selected kinds of pair that `corpus` can have."""
        return replace(
            self,
            relative_limit=REVIEW_LIMIT if relatives and has_given_names(corpus) else np.inf,
            series_limit=REVIEW_LIMIT if series and corpus.version.aligns_words else np.inf,
        )

    def fit(self, *examples: Examples) -> Self:
        """Return a matcher fitted from the prior. The current weights are not used.

        The first of `examples` are the labels.
        """
        labeled = examples[0]
        features = [group.pairs.features for group in examples]
        weights, prior_std = prior.build_prior(features[0], len(labeled.targets))
        indicators = vstack(
            [group.pairs.build_word_indicators() for group in examples], format="csr"
        )
        word_columns = np.flatnonzero(np.bincount(indicators.indices) > 0).astype(np.int32)
        word_weights = np.zeros(len(word_columns))
        if warm_start := self.warm_start:
            weights = np.append(warm_start.bias, warm_start.weights)
            word_columns = np.union1d(word_columns, warm_start.word_columns)
            word_weights = np.zeros(len(word_columns))
            word_weights[np.searchsorted(word_columns, warm_start.word_columns)] = (
                warm_start.word_weights
            )
        is_link = len(labeled.pairs.corpus.fields[0].columns) > 1
        word_std = prior.LINK_WORD_STD if is_link else prior.DEDUPLICATION_WORD_STD
        fitted = fit_logistic(
            DesignMatrix(
                np.vstack([group.to_matrix() for group in features]), indicators[:, word_columns]
            ),
            *stack_targets_and_weights(examples),
            prior_mean=np.concatenate([weights, word_weights]),
            prior_std=np.concatenate([prior_std, np.full(len(word_columns), word_std)]),
        )
        weights, word_weights = np.split(fitted, [len(weights)])
        kept_indices = np.sort(np.argsort(-np.abs(word_weights), kind="stable")[:MAX_WORD_WEIGHTS])
        kept_weights = word_weights[kept_indices].astype(np.float16)
        return type(self)(
            weights[0],
            weights[1:],
            word_columns[kept_indices],
            kept_weights,
            self.warm_start,
            _update_limit(self.relative_limit, may_be_relatives, labeled),
            _update_limit(self.series_limit, has_series_omission, labeled),
        )

    def score(self, pairs: RecordPairs) -> NDArray[np.float64]:
        features = pairs.features
        log_odds = pairs.sum_word_weights(self.word_columns, self.word_weights)
        log_odds += self.bias
        add_weighted_features(features.groups, self._split_weights(features), log_odds)
        limit_scores(log_odds, self.compute_limits(pairs))
        return apply_certainties(features, log_odds)

    def compute_limits(self, pairs: RecordPairs) -> NDArray[np.float32]:
        limits = np.full(len(pairs.pairs), np.inf, np.float32)
        if np.isfinite(self.relative_limit):
            limits[may_be_relatives(pairs.features)] = self.relative_limit
        if np.isfinite(self.series_limit):
            limits[has_series_omission(pairs.features)] = self.series_limit
        return limits

    def embed(self, pairs: RecordPairs) -> NDArray[np.float32]:
        top_features = np.argsort(-np.abs(self.weights), kind="stable")[:EMBEDDING_SIZE]
        scale = np.sqrt(np.abs(self.weights[top_features])).astype(np.float32)
        return np.ascontiguousarray(pairs.features.to_matrix()[:, top_features] * scale)

    def explain(self, pairs: RecordPairs) -> Attribution:
        features, corpus = pairs.features, pairs.corpus
        sources = [
            AttributionSource(SourceKind.BASE),
            *(group.get_source(corpus) for group in features.groups),
        ]
        contributions = np.zeros((len(sources), len(pairs.pairs)))
        contributions[0] = self.bias
        for contribution, group, group_weights in zip(
            contributions[1:], features.groups, self._split_weights(features), strict=True
        ):
            add_weighted_features([group], [group_weights], contribution)
        indicators = pairs.build_word_indicators()[:, self.word_columns]
        word_contributions = indicators * self.word_weights.astype(np.float64)
        used_columns = np.unique(word_contributions.nonzero()[1])
        attribution = Attribution(sources, csr_array(contributions.T))
        attribution += Attribution(
            get_indicator_sources(corpus, self.word_columns[used_columns]),
            word_contributions.tocsr()[:, used_columns],
        )
        attribution = explain_limits(features, attribution, self.compute_limits(pairs))
        return explain_certainties(features, attribution)

    def describe(self, corpus: Corpus) -> list[str]:
        return []

    def save(self) -> SavedState:
        state: dict[str, NDArray[Any]] = {
            "bias": np.asarray(self.bias),
            "weights": self.weights,
            "word_columns": self.word_columns,
            "word_weights": self.word_weights,
        }
        if np.isfinite(self.relative_limit):
            state["relative_limit"] = np.asarray(self.relative_limit)
        if np.isfinite(self.series_limit):
            state["series_limit"] = np.asarray(self.series_limit)
        return state

    def load(self, state: SavedState) -> Self:
        word_arrays = state["word_columns"], state["word_weights"]
        limits = (float(state.get(name, np.inf)) for name in ("relative_limit", "series_limit"))
        return type(self)(
            float(state["bias"]), state["weights"], *word_arrays, self.warm_start, *limits
        )

    def _split_weights(self, features: Features) -> list[NDArray[np.float64]]:
        bounds = accumulate((len(group.names) for group in features.groups), initial=0)
        return [self.weights[start:stop] for start, stop in pairwise(bounds)]


def _update_limit(
    limit: float, is_limited: Callable[[Features], NDArray[np.bool_]], labeled: Examples
) -> float:
    """Return `limit`, or infinity if enough `labeled` pairs to which it applies are matches."""
    if not np.isfinite(limit):
        return limit
    match_count = is_limited(labeled.pairs.features) @ labeled.targets
    return np.inf if match_count >= REFUTING_MATCH_COUNT else limit
