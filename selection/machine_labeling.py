"""Selection for a machine labeler, and for people once a machine has voted."""

import numpy as np

from battleship.selection.arrays import Indices, Scores, find_top_k

# A machine's first answers and this share of its later ones are on a random sample of the pairs
# that the model is confident about, which measures the machine's error rates.
INITIAL_SAMPLE_COUNT = 50
MACHINE_SAMPLE_SHARE = 0.04
# The largest share of a person's batch that goes to disagreements.
DISAGREEMENT_SHARE = 0.5


def compute_machine_sample_share(answer_count: int, size: int) -> float:
    """Return the share of a batch to sample at random, after `answer_count` answers."""
    return float(np.clip((INITIAL_SAMPLE_COUNT - answer_count) / size, MACHINE_SAMPLE_SHARE, 0.5))


def select_near_threshold(probabilities: Scores, threshold: float, count: int) -> Indices:
    """Return the `count` rows whose decision one vote most likely changes, the nearest first."""
    # A monotonic function of the distance in log-odds, which is finite at 0 and 1.
    above, below = probabilities * (1 - threshold), (1 - probabilities) * threshold
    closeness = np.minimum(above, below) / np.maximum(np.maximum(above, below), 1e-12)
    rows = find_top_k(closeness, count)
    return rows.take(np.argsort(-closeness[rows], kind="stable"))
