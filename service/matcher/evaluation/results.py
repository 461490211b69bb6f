"""One model version's results, as evaluation reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from battleship.linkage.assessment import Run, Scored
from battleship.linkage.caching import cached_property
from battleship.linkage.options.decision import DecisionOptions
from battleship.linkage.pairs import find_pair_rows
from battleship.linkage.records import Pairs
from battleship.model.resolution import Resolution
from battleship.model.scoring_model import ScoringModel
from battleship.service.common import limits
from battleship.service.common.arrays import to_pair_keys
from battleship.service.common.decisions import build_decision_options
from battleship.service.matcher.linker_cache import LinkerCache
from battleship.service.matcher.matcher_session import MatcherSession
from battleship.service.matcher.result_cache import ResultCache
from battleship.service.session.label_state import LabelState
from battleship.service.session.record_reader import read_pairs_for_labelers
from battleship.service.session.stored_session import StoredSession
from battleship.v1.decision_pb2 import DecisionSettings
from battleship.v1.records_pb2 import Pair


@dataclass(frozen=True)
class Results:
    linkers: LinkerCache
    result_cache: ResultCache
    model: ScoringModel
    label_state: LabelState
    resolution: Resolution
    model_version: int = 0
    decision_override: DecisionSettings | None = None

    @classmethod
    def from_session(
        cls, matcher_session: MatcherSession, decision: DecisionSettings | None = None
    ) -> Self:
        resolution, version, model, label_state = matcher_session.results.resolve_current(decision)
        return cls(
            matcher_session.linkers,
            matcher_session.results,
            model,
            label_state,
            resolution,
            version,
            decision,
        )

    @property
    def session(self) -> StoredSession:
        return self.linkers.session

    @property
    def table_sizes(self) -> Sequence[int]:
        return [table.record_count for table in self.session.definition.tables]

    @cached_property
    def decision(self) -> DecisionOptions:
        return build_decision_options(self.session.definition, self.decision_override)

    @cached_property
    def candidates(self) -> Scored:
        """The candidates with the model's scores, overridden for labeled and tied pairs."""
        pairs, labels = self.model.candidates, self.label_state.labels
        probabilities = np.array(self.model.probabilities)
        rows = find_pair_rows(pairs, labels.pairs)
        probabilities[rows >= 0] = labels.is_match[rows[rows >= 0]]
        probabilities[find_pair_rows(pairs, labels.tied_pairs) >= 0] = self.decision.tie_probability
        return Scored(pairs, probabilities)

    def build_run(self) -> Run:
        cluster_of = self.resolution.cluster_of
        limits.EVALUATED_PAIRS.check(self.resolution.max_match_count)
        matches = Scored(self.resolution.matches.pairs, self.resolution.matches.probabilities)
        return Run(self.table_sizes, self.candidates, matches, cluster_of)

    def read_pairs(self, pairs: Pairs) -> list[Pair]:
        return read_pairs_for_labelers(self.session, to_pair_keys(pairs))
