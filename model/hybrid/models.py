"""The models in which a transformer replaces the fast model's scores, or corrects some of them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from battleship.linkage.arrays import Vector
from battleship.linkage.options.decision import DecisionOptions
from battleship.linkage.pairs import find_pair_rows, make_aligned_pairs
from battleship.linkage.records import Labels, Pairs, Table
from battleship.model.features.attribution import Attribution, AttributionSource, SourceKind
from battleship.model.hybrid.blending import blend_scores, is_uncertain
from battleship.model.hybrid.score_cache import TransformerScoreCache
from battleship.model.matchers.overrides import explain_vetoes
from battleship.model.resolution import Resolution
from battleship.model.scoring_model import ScoringModel
from battleship.model.training.fast_model import FastModel

_TRANSFORMER = AttributionSource(SourceKind.TRANSFORMER)


class _TransformerBase(ScoringModel):
    """The methods that TransformerModel and HybridModel share."""

    uses_transformer = True

    def __init__(self, fast_model: FastModel, cache: TransformerScoreCache) -> None:
        self._fast_model, self._cache = fast_model, cache
        self._candidate_set = fast_model.candidate_set

    def resolve(self, labels: Labels, decision: DecisionOptions | None = None) -> Resolution:
        score_sample = self._fast_model.score_without_context
        return self._candidate_set.resolve(self, score_sample, labels, decision)

    def describe(self) -> list[str]:
        return self._fast_model.describe()

    def save(self) -> bytes:
        return self._fast_model.save()

    def _is_pending(self, pairs: Pairs) -> NDArray[np.bool_]:
        """Return the uncached candidates, which keep the fast score until the next checkpoint."""
        return (find_pair_rows(pairs, self.candidates) >= 0) & ~self._cache.is_cached(pairs)


class TransformerModel(_TransformerBase):
    """The paper's matcher: the transformer alone, without context."""

    def __init__(self, fast_model: FastModel, cache: TransformerScoreCache) -> None:
        super().__init__(fast_model, cache)
        # The checkpoint has scored the initial candidates. Others would wait for inference.
        self._candidate_set = self._candidate_set.drop_added_pairs()
        self.candidates = self._candidate_set.candidates.pairs
        self.probabilities = self.score(self.candidates)

    def score(self, pairs: Pairs) -> Vector:
        is_pending = self._is_pending(pairs)
        scores = np.asarray(expit(self._explain_transformer(pairs, is_pending).log_odds))
        if is_pending.any():
            scores[is_pending] = self._fast_model.score(pairs[is_pending])
        return scores

    def can_score_immediately(self, pairs: Pairs) -> NDArray[np.bool_]:
        return self._cache.is_cached(pairs)

    def explain(self, pairs: Pairs) -> Attribution:
        is_pending = self._is_pending(pairs)
        attribution = self._explain_transformer(pairs, is_pending)
        if is_pending.any():
            attribution += self._fast_model.explain(pairs).mask_rows(is_pending)
        return attribution

    def score_records(self, first: Table, second: Table, table_indices: tuple[int, int]) -> Vector:
        return np.asarray(expit(self.explain_records(first, second, table_indices).log_odds))

    def explain_records(
        self, first: Table, second: Table, table_indices: tuple[int, int]
    ) -> Attribution:
        texts = self._cache.serializer.serialize_records(first, second, table_indices)
        log_odds = self._cache.predict_texts(texts).log_odds.astype(float)
        attribution = Attribution.from_columns({_TRANSFORMER: log_odds})
        vetoes = self._candidate_set.vetoes.bind_records(first, second, table_indices)
        return explain_vetoes(vetoes, make_aligned_pairs(len(first)), attribution)

    def embed(self, pairs: Pairs) -> NDArray[np.float32]:
        is_pending = self._is_pending(pairs)
        exact_vectors = self._cache.get_vectors(pairs[~is_pending])
        vectors = np.empty((len(pairs), exact_vectors.shape[1]), np.float32)
        vectors[~is_pending] = exact_vectors
        if is_pending.any():
            log_odds = logit(self._fast_model.score(pairs[is_pending]))
            vectors[is_pending] = self._cache.approximate_vectors(log_odds)
        return vectors

    def compute_column_weights(self) -> dict[str, float]:
        return {}

    def _explain_transformer(self, pairs: Pairs, is_pending: NDArray[np.bool_]) -> Attribution:
        log_odds = np.zeros(len(pairs))
        log_odds[~is_pending] = self._cache.get_log_odds(pairs[~is_pending])
        attribution = Attribution.from_columns({_TRANSFORMER: log_odds})
        attribution += self._fast_model.explain_votes(pairs)
        return explain_vetoes(self._candidate_set.vetoes, pairs, attribution).mask_rows(~is_pending)


class HybridModel(_TransformerBase):
    """The fast model, blended with the transformer where it is uncertain."""

    def __init__(self, fast_model: FastModel, cache: TransformerScoreCache, weight: float) -> None:
        super().__init__(fast_model, cache)
        self._weight = weight
        self.candidates = fast_model.candidates
        self.probabilities = self._blend_pairs(self.candidates, fast_model.probabilities)

    def score(self, pairs: Pairs) -> Vector:
        return self._blend_pairs(pairs, self._fast_model.score(pairs))

    def can_score_immediately(self, pairs: Pairs) -> NDArray[np.bool_]:
        return self._cache.is_cached(pairs) | ~is_uncertain(self._fast_model.score(pairs))

    def explain(self, pairs: Pairs) -> Attribution:
        return _add_transformer_contribution(self._fast_model.explain(pairs), self.score(pairs))

    def score_records(self, first: Table, second: Table, table_indices: tuple[int, int]) -> Vector:
        texts = self._cache.serializer.serialize_records(first, second, table_indices)
        return self._blend_uncertain(
            self._fast_model.score_records(first, second, table_indices),
            lambda rows: self._cache.predict_texts([texts[row] for row in rows]).log_odds,
        )

    def explain_records(
        self, first: Table, second: Table, table_indices: tuple[int, int]
    ) -> Attribution:
        return _add_transformer_contribution(
            self._fast_model.explain_records(first, second, table_indices),
            self.score_records(first, second, table_indices),
        )

    def embed(self, pairs: Pairs) -> NDArray[np.float32]:
        return self._fast_model.embed(pairs)

    def compute_column_weights(self) -> dict[str, float]:
        return self._fast_model.compute_column_weights()

    def _blend_pairs(self, pairs: Pairs, fast_scores: Vector) -> Vector:
        is_blended = ~self._is_pending(pairs)
        blended_pairs, scores = pairs[is_blended], fast_scores.copy()
        scores[is_blended] = self._blend_uncertain(
            fast_scores[is_blended], lambda rows: self._cache.get_log_odds(blended_pairs[rows])
        )
        return scores

    def _blend_uncertain(
        self, fast_scores: Vector, get_log_odds: Callable[[NDArray[np.intp]], Vector]
    ) -> Vector:
        rows, scores = np.flatnonzero(is_uncertain(fast_scores)), fast_scores.copy()
        if len(rows):
            scores[rows] = blend_scores(fast_scores[rows], get_log_odds(rows), self._weight)
        return scores


def _add_transformer_contribution(attribution: Attribution, probabilities: Vector) -> Attribution:
    is_blended = is_uncertain(expit(attribution.log_odds))
    return attribution.add_adjustment(_TRANSFORMER, logit(probabilities), is_blended)
