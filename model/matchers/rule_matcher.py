"""A matcher that applies the user's written rules and learns nothing."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from battleship.linkage.corpus import Corpus
from battleship.linkage.options.comparison import Comparison
from battleship.linkage.options.rules import RuleOptions
from battleship.linkage.rules.manual import (
    NO_RULE,
    SIMILARITY_EPSILON,
    compute_weighted_terms,
    find_deciding_rule,
)
from battleship.model.features.attribution import Attribution, AttributionSource, SourceKind
from battleship.model.features.record_pairs import RecordPairs
from battleship.model.matchers.base import Examples, SavedState
from battleship.model.matchers.fast_matcher import FastMatcher

# The log-odds of an if-then decision, and the log-odds per unit of a weighted mean.
RULE_LOG_ODDS = 5.0
WEIGHTED_RULE_SLOPE = 12.0


@dataclass(frozen=True)
class RuleMatcher:
    rules: RuleOptions
    # Supplies the embeddings for selection, since all pairs that one rule decides would coincide.
    default: FastMatcher

    def fit(self, *examples: Examples) -> Self:
        return self

    def score(self, pairs: RecordPairs) -> NDArray[np.float64]:
        return self.explain(pairs).log_odds

    def compute_limits(self, pairs: RecordPairs) -> NDArray[np.float32]:
        return np.full(len(pairs.pairs), np.inf, np.float32)

    def embed(self, pairs: RecordPairs) -> NDArray[np.float32]:
        return self.default.embed(pairs)

    def explain(self, pairs: RecordPairs) -> Attribution:
        rules = self.rules.if_then
        if not rules:
            return self._explain_fallback(pairs)
        rule_indices = find_deciding_rule(rules, pairs.get_similarities)
        rows = np.flatnonzero(rule_indices != NO_RULE)
        rule_log_odds = np.array(
            [RULE_LOG_ODDS if rule.then == "match" else -RULE_LOG_ODDS for rule in rules]
        )
        entries = rule_log_odds[rule_indices[rows]], (rows, rule_indices[rows])
        sources = [
            AttributionSource(SourceKind.RULE, f"if_then {number}")
            for number, _ in enumerate(rules, start=1)
        ]
        decided = Attribution(sources, csr_array(entries, (len(rule_indices), len(rules))))
        return decided + self._explain_fallback(pairs).mask_rows(rule_indices == NO_RULE)

    def describe(self, corpus: Corpus) -> list[str]:
        return []

    def save(self) -> SavedState:
        return {}

    def load(self, state: SavedState) -> Self:
        return self

    def _explain_fallback(self, pairs: RecordPairs) -> Attribution:
        """Explain the pairs by the weighted rule, or as non-matches if there is none."""
        terms, threshold, ones = (
            self.rules.weighted,
            self.rules.threshold,
            np.ones(len(pairs.pairs)),
        )
        if threshold is None:
            return Attribution.from_columns(
                {AttributionSource(SourceKind.RULE, "none applies"): -RULE_LOG_ODDS * ones}
            )
        sources = [
            AttributionSource(SourceKind.BASE),
            *(_get_source(pairs.corpus, term.comparison) for term in terms),
        ]
        contributions = [
            (SIMILARITY_EPSILON - threshold) * ones,
            compute_weighted_terms(terms, pairs.get_similarities),
        ]
        return Attribution(sources, csr_array(WEIGHTED_RULE_SLOPE * np.column_stack(contributions)))


def _get_source(corpus: Corpus, comparison: Comparison) -> AttributionSource:
    if not comparison.column:
        return AttributionSource(SourceKind.RECORD)
    return AttributionSource(
        SourceKind.COLUMN, corpus.fields[corpus.get_field_index(comparison.column)].name
    )
