"""The unlabeled candidate pairs, in the form in which the matcher sends them to selection."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from battleship.linkage.records import Pairs, Votes
from battleship.model.scoring_model import ScoringModel
from battleship.model.training.vote_weighting import MAX_VOTE_SHIFT
from battleship.selection.audit import draw_audit_sample
from battleship.selection.machine_labeling import select_near_threshold
from battleship.selection.pool import select_snapshot_rows
from battleship.service.common.arrays import encode_canonical_pairs, pack_array
from battleship.service.session.label_state import LabelState
from battleship.service.session.paging import iter_batch_slices
from battleship.service.session.pool_slices import (
    SNAPSHOT_PAIRS,
    build_pool_slice,
    reduce_dimensions,
)
from battleship.service.session.stored_session import StoredSession
from battleship.v1.matcher_service_pb2 import PoolSlice

# The number of labeled pairs that a limited pool includes as neighbours of the unlabeled ones.
_MAX_LABELED_NEIGHBOURS = 1_000
_SLICE_PAIRS = 8_192
_DISAGREEMENT_PAIRS = 500


class UnlabeledPool:
    def __init__(self, candidates: Pairs, session: StoredSession) -> None:
        self.candidates, self._session = candidates, session
        # Only the first pair of each group of exact duplicates is offered for labeling.
        self._canonical_pairs, self._first_rows = np.unique(
            encode_canonical_pairs(candidates, session.representatives), return_index=True
        )

    def find_unlabeled_rows(self, label_state: LabelState) -> NDArray[np.intp]:
        """Return the rows of the candidates that have no person's vote."""
        return np.delete(self._first_rows, self._find_canonical_indices(label_state.answered))

    def _find_canonical_indices(self, pairs: Pairs) -> NDArray[np.intp]:
        """Return the indices in `_canonical_pairs` of those `pairs` that are candidates."""
        codes = encode_canonical_pairs(pairs, self._session.representatives)
        # np.isin would sort all the candidates again.
        starts, stops = (
            self._canonical_pairs.searchsorted(codes, end) for end in ("left", "right")
        )
        return starts[starts < stops]

    def _find_voted_rows(self, pairs: Pairs, unlabeled_rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return those of `unlabeled_rows` that stand for one of `pairs`."""
        rows = np.unique(self._first_rows[self._find_canonical_indices(pairs)])
        return rows[np.isin(rows, unlabeled_rows, kind="table")]

    def _select_disagreements(
        self, model: ScoringModel, votes: Votes, unlabeled_rows: NDArray[np.intp]
    ) -> NDArray[np.intp]:
        """Return the rows whose decision a vote contradicts or has changed, least certain first."""
        threshold, disputed_rows = self._session.decision.threshold, []
        for answer, sign in ((True, 1), (False, -1)):
            rows = self._find_voted_rows(votes.pairs[votes.is_match == answer], unlabeled_rows)
            margins = sign * (logit(model.probabilities[rows]) - logit(threshold))
            disputed_rows.append(rows[margins < MAX_VOTE_SHIFT])
        rows = np.union1d(*disputed_rows)
        return rows[
            select_near_threshold(model.probabilities[rows], threshold, _DISAGREEMENT_PAIRS)
        ]

    def build_snapshot(self, model: ScoringModel, label_state: LabelState) -> PoolSlice:
        """Return what selection needs of `model`: pairs to select from, and an audit sample."""
        rows, seed = self.find_unlabeled_rows(label_state), self._session.definition.settings.seed
        unlabeled_probabilities = model.probabilities[rows]
        with ThreadPoolExecutor(1) as executor:
            rng = np.random.default_rng([seed, label_state.vote_count])
            audit_rows = executor.submit(
                draw_audit_sample, unlabeled_probabilities, self._session.decision.threshold, rng
            )
            [snapshot] = self._iter_slices(
                model, label_state, SNAPSHOT_PAIRS, rows, unlabeled_probabilities
            )
        if votes := label_state.labels.machine_votes:
            disputed = self._select_disagreements(model, votes, rows)
            snapshot.disagreement_pairs.CopyFrom(pack_array(self.candidates[disputed]))
            snapshot.disagreement_probabilities.CopyFrom(pack_array(model.probabilities[disputed]))
        rows = rows[audit_rows.result()]
        snapshot.audit_pairs.CopyFrom(pack_array(self.candidates[rows]))
        snapshot.audit_probabilities.CopyFrom(pack_array(model.probabilities[rows]))
        return snapshot

    def build_pool(
        self, model: ScoringModel, label_state: LabelState, limit: int | None
    ) -> Iterator[PoolSlice]:
        """Return the `limit` most informative unlabeled pairs, and labeled pairs as neighbours."""
        rows = self.find_unlabeled_rows(label_state)
        return self._iter_slices(model, label_state, limit, rows, model.probabilities[rows])

    def _select_beside_votes(
        self,
        model: ScoringModel,
        label_state: LabelState,
        limit: int,
        unlabeled_rows: NDArray[np.intp],
    ) -> NDArray[np.intp]:
        """Return the least certain rows for people, and those without a vote for machines."""
        voted_rows = self._find_voted_rows(label_state.find_machine_answered(), unlabeled_rows)
        open_rows = unlabeled_rows[~np.isin(unlabeled_rows, voted_rows, kind="table")]
        threshold = self._session.decision.threshold
        return np.union1d(
            *(
                rows[select_near_threshold(model.probabilities[rows], threshold, count)]
                for rows, count in ((unlabeled_rows, limit), (open_rows, limit // 2))
            )
        )

    def _iter_slices(
        self,
        model: ScoringModel,
        label_state: LabelState,
        limit: int | None,
        unlabeled_rows: NDArray[np.intp],
        unlabeled_probabilities: NDArray[np.float64],
    ) -> Iterator[PoolSlice]:
        selected_rows, decided = unlabeled_rows, label_state.labels.pairs
        if limit is not None:
            counts = label_state.match_count, len(label_state.decided) - label_state.match_count
            if label_state.machine_votes:
                selected_rows = self._select_beside_votes(model, label_state, limit, unlabeled_rows)
            else:
                selected_rows = unlabeled_rows[
                    select_snapshot_rows(unlabeled_probabilities, *counts, limit)
                ]
            decided = decided[:: len(decided) // _MAX_LABELED_NEIGHBOURS + 1]
        decided = decided[model.can_score_immediately(decided)]

        pairs = np.concatenate([self.candidates[selected_rows], decided])
        probabilities = np.concatenate([model.probabilities[selected_rows], model.score(decided)])
        is_selectable = np.arange(len(pairs)) < len(selected_rows)
        vectors = None if limit is None else reduce_dimensions(model.embed(pairs))
        for rows in iter_batch_slices(len(pairs), _SLICE_PAIRS):
            yield build_pool_slice(
                pairs[rows],
                is_selectable[rows],
                probabilities[rows],
                model.embed(pairs[rows]) if vectors is None else vectors[rows],
                complete=len(selected_rows) == len(unlabeled_rows),
            )
