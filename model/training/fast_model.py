"""The fast model: a fitted matcher, and the context that corrects its scores."""

import io
from typing import Self

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import Vector
from battleship.linkage.labels.trust import NO_TRUST, LearnedTrust
from battleship.linkage.options.decision import DecisionOptions
from battleship.linkage.records import Labels, Pairs, Table
from battleship.model.features.attribution import Attribution, AttributionSource, SourceKind
from battleship.model.features.record_pairs import RecordPairs
from battleship.model.matchers.base import Matcher, SavedState
from battleship.model.matchers.importance import compute_column_weights
from battleship.model.matchers.overrides import explain_vetoes
from battleship.model.matchers.pair_scorer import PairScorer
from battleship.model.resolution import Resolution
from battleship.model.training.candidate_set import CandidateSet
from battleship.model.training.context import Context
from battleship.model.training.evidence import NO_SHIFTS, PairShifts

# The array names in a saved model, beside the matcher's. They are a stored format.
_CONTEXT_WEIGHTS_KEY = "context"
_TEMPERATURE_KEY = "temperature"
_LABELED_PAIRS_KEY = "labeled_pairs"
_IS_MATCH_KEY = "labeled_is_match"
_EVIDENCE_KEY = "vote_evidence"
_VOTE_SHIFTS_KEY = "vote_shifts"
_CANDIDATE_CHECKSUM_KEY = "witness_candidates"
_SCORE_SUMS_KEY = "witness_scores"

_SCORE_SUM_COUNT = 256


class OutdatedModelError(Exception):
    """The model was saved for other features or candidates, and must be retrained."""


class FastModel:
    """The ScoringModel without a transformer."""

    uses_transformer = False

    def __init__(
        self,
        context: Context,
        context_weights: Vector,
        temperature: float,
        vote_shifts: PairShifts = NO_SHIFTS,
        trust: LearnedTrust = NO_TRUST,
    ) -> None:
        """The log-odds are divided by `temperature`, which calibrates them, before `vote_shifts`.

        `trust` is only reported, and is not saved.
        """
        self._vote_shifts, self.trust = vote_shifts, trust
        self._context, self._matcher, self._temperature = context, context.matcher, temperature
        self.context_weights = context_weights
        self.candidate_set = candidate_set = context.candidate_set
        self.pair_scorer = PairScorer(
            candidate_set.corpus, candidate_set.vetoes, self._matcher, temperature
        )
        self.candidates = candidate_set.candidates.pairs
        self.probabilities = self._score_with_context(candidate_set.candidates)
        self.probabilities.flags.writeable = False

    @classmethod
    def load(cls, candidate_set: CandidateSet, matcher: Matcher, saved: bytes) -> Self:
        """Restore a model. Raises OutdatedModelError unless it scores as it did when saved."""
        state = dict(np.load(io.BytesIO(saved), allow_pickle=False))
        try:
            labels = Labels(state[_LABELED_PAIRS_KEY], state[_IS_MATCH_KEY])
            fitted = matcher.load(state)
            context = Context(
                candidate_set.expand(fitted), fitted, labels, PairShifts.load(state, _EVIDENCE_KEY)
            )
            model = cls(
                context,
                state[_CONTEXT_WEIGHTS_KEY],
                float(state[_TEMPERATURE_KEY]),
                PairShifts.load(state, _VOTE_SHIFTS_KEY),
            )
            model._verify_score_fingerprint(state)
        except (LookupError, TypeError, ValueError) as error:
            raise OutdatedModelError from error
        return model

    def save(self) -> bytes:
        state = {
            _CONTEXT_WEIGHTS_KEY: self.context_weights,
            _TEMPERATURE_KEY: np.asarray(self._temperature),
            _LABELED_PAIRS_KEY: self._context.labels.pairs,
            _IS_MATCH_KEY: self._context.labels.is_match,
            **self._context.evidence.save(_EVIDENCE_KEY),
            **self._vote_shifts.save(_VOTE_SHIFTS_KEY),
            **self._compute_score_fingerprint(),
            **self._matcher.save(),
        }
        file = io.BytesIO()
        np.savez_compressed(file, allow_pickle=False, **state)
        return file.getvalue()

    def score(self, pairs: Pairs) -> Vector:
        return self._score_with_context(self.candidate_set.select_pairs(pairs))

    def score_without_context(self, pairs: Pairs) -> Vector:
        log_odds = self._context.score_without_context(self.candidate_set.select_pairs(pairs))
        return self.pair_scorer.to_probabilities(log_odds)

    def can_score_immediately(self, pairs: Pairs) -> NDArray[np.bool_]:
        return np.ones(len(pairs), dtype=np.bool_)

    def explain(self, pairs: Pairs) -> Attribution:
        record_pairs, vetoes = self.candidate_set.select_pairs(pairs), self.candidate_set.vetoes
        attribution = explain_vetoes(vetoes, pairs, self._matcher.explain(record_pairs))
        log_odds = self._context.score(record_pairs, self.context_weights)
        is_corrected = log_odds != self._context.score_without_context(record_pairs)
        source = AttributionSource(SourceKind.CONTEXT)
        attribution = attribution.add_adjustment(source, log_odds, is_corrected) / self._temperature
        return attribution + self.explain_votes(pairs)

    def explain_votes(self, pairs: Pairs) -> Attribution:
        """Return the log-odds that machines' votes add to `pairs`."""
        source = AttributionSource(SourceKind.MACHINE_VOTES)
        return Attribution.from_columns({source: self._get_vote_shifts(pairs)})

    def score_records(self, first: Table, second: Table, table_indices: tuple[int, int]) -> Vector:
        return self.pair_scorer.score_records(first, second, table_indices)

    def explain_records(
        self, first: Table, second: Table, table_indices: tuple[int, int]
    ) -> Attribution:
        return self.pair_scorer.explain_records(first, second, table_indices)

    def embed(self, pairs: Pairs) -> NDArray[np.float32]:
        return self._matcher.embed(self.candidate_set.select_pairs(pairs))

    def resolve(self, labels: Labels, decision: DecisionOptions | None = None) -> Resolution:
        return self.candidate_set.resolve(self, self.score_without_context, labels, decision)

    def describe(self) -> list[str]:
        return self._matcher.describe(self.candidate_set.corpus)

    def compute_column_weights(self) -> dict[str, float]:
        candidates = self.candidate_set.candidates
        return compute_column_weights(self._matcher, candidates, self.probabilities)

    def _score_with_context(self, pairs: RecordPairs) -> Vector:
        log_odds = self._context.score(pairs, self.context_weights)
        if len(self._vote_shifts.pairs):
            log_odds += self._temperature * self._get_vote_shifts(pairs.pairs)
        return self.pair_scorer.to_probabilities(log_odds)

    def _get_vote_shifts(self, pairs: Pairs) -> Vector:
        representatives = self.candidate_set.duplicates.map_to_representatives(pairs)
        return self._vote_shifts.get_log_odds(representatives)

    def _compute_score_fingerprint(self) -> SavedState:
        """Return a small summary to which every candidate and its score contributes.

        Saved weights refer to features and tokens by position. Another release or library version
        may move those or block other pairs, which this detects without a version number.
        """
        full_count = len(self.probabilities) // _SCORE_SUM_COUNT * _SCORE_SUM_COUNT
        full_rows, remainder = np.split(self.probabilities, [full_count])
        sums = full_rows.reshape(-1, _SCORE_SUM_COUNT).sum(axis=0)
        sums[: len(remainder)] += remainder
        checksum = np.asarray(self.candidate_set.candidates.checksum)
        return {_CANDIDATE_CHECKSUM_KEY: checksum, _SCORE_SUMS_KEY: sums}

    def _verify_score_fingerprint(self, saved: SavedState) -> None:
        current = self._compute_score_fingerprint()
        # The last digits differ between processors.
        scores_agree = np.allclose(saved[_SCORE_SUMS_KEY], current[_SCORE_SUMS_KEY], 1e-5, 1e-4)
        if not scores_agree or saved[_CANDIDATE_CHECKSUM_KEY] != current[_CANDIDATE_CHECKSUM_KEY]:
            raise OutdatedModelError
