"""Adapts the default matcher to a session's tables without labels.

The result is the prior mean of every later training, so it is computed once per corpus.
"""

from dataclasses import replace

from battleship.model.initialization.deduplication import fit_deduplication_matcher
from battleship.model.initialization.field_weighting import (
    discount_event_dates,
    discount_long_fields,
)
from battleship.model.initialization.linking import fit_linking_matcher
from battleship.model.matchers.fast_matcher import FastMatcher
from battleship.model.training.candidate_set import CandidateSet

# The weights are fitted to sharpened pseudo-labels. Scaled down, they leave labels more influence.
WEIGHT_SCALE = 0.8


def fit_initial_matcher(candidate_set: CandidateSet, seed: int) -> FastMatcher:
    """Return `candidate_set.prior_matcher` fitted to pseudo-labels, as its own prior mean."""
    matcher = discount_event_dates(candidate_set, discount_long_fields(candidate_set, seed), seed)
    fit = fit_deduplication_matcher if candidate_set.is_deduplication else fit_linking_matcher
    matcher = fit(candidate_set, matcher, seed)
    matcher = replace(
        matcher, bias=WEIGHT_SCALE * matcher.bias, weights=WEIGHT_SCALE * matcher.weights
    )
    return replace(matcher, warm_start=matcher).add_limits(candidate_set.corpus)
