"""The weight of the transformer in the hybrid model, and the pairs that it applies to."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from battleship.linkage.arrays import Vector

# The fast matcher is uncertain where its absolute log-odds are below this: 5% to 95%.
UNCERTAIN_LOG_ODDS = 3.0
# Later labels make other pairs uncertain, so the transformer scores this wider range in advance.
PRECOMPUTED_LOG_ODDS = 4.0
CANDIDATE_WEIGHTS = np.linspace(0, 1, 21)
# The required gain in standard errors. Its false positive rate is about 2.5%.
MIN_Z_SCORE = 2.0


def is_uncertain(
    probabilities: Vector, max_log_odds: float = UNCERTAIN_LOG_ODDS
) -> NDArray[np.bool_]:
    return np.asarray(np.abs(logit(probabilities)) < max_log_odds)


def blend_scores(probabilities: Vector, log_odds: Vector, weight: float) -> Vector:
    """Return the probability of the weighted mean of both log-odds. `log_odds` has `weight`."""
    return np.asarray(expit((1 - weight) * logit(probabilities) + weight * log_odds))


def fit_blend_weight(probabilities: Vector, log_odds: Vector, is_match: NDArray[np.bool_]) -> float:
    """Return the transformer's weight, given both models' out-of-fold predictions.

    It is the weight with the lowest Brier score if McNemar's test shows that it fixes more
    decisions than it breaks, and otherwise 0. The Brier score alone is not enough: an uninformative
    transformer can lower it by shrinking overconfident scores.
    """
    uncertain_mask = is_uncertain(probabilities)
    fast_scores, transformer_log_odds, labels = (
        probabilities[uncertain_mask],
        log_odds[uncertain_mask],
        is_match[uncertain_mask],
    )
    weight = min(
        CANDIDATE_WEIGHTS,
        key=lambda value: np.square(
            blend_scores(fast_scores, transformer_log_odds, value) - labels
        ).sum(),
    )
    was_correct, is_correct = (
        (value >= 0.5) == labels
        for value in (fast_scores, blend_scores(fast_scores, transformer_log_odds, weight))
    )
    fixed_count, broken_count = (is_correct & ~was_correct).sum(), (was_correct & ~is_correct).sum()
    return (
        float(weight)
        if fixed_count - broken_count > MIN_Z_SCORE * np.sqrt(fixed_count + broken_count)
        else 0.0
    )


def assign_stratified_folds(
    is_match: NDArray[np.bool_], fold_count: int, seed: int
) -> NDArray[np.intp]:
    """Return each label's fold, with both classes distributed evenly."""
    shuffled_rows = np.random.default_rng(seed).permutation(len(is_match))
    rows_by_class = shuffled_rows[np.argsort(is_match[shuffled_rows], kind="stable")]
    return np.argsort(rows_by_class) % fold_count
