"""Section 3.3.1: constrained k-means, with k chosen by Kneedle or else by the silhouette score."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import faiss
import numpy as np

from battleship.selection.arrays import Indices, Scores, Vectors, space_evenly
from battleship.selection.settings import SelectionSettings

# On a shortlist, the paper's shares alone would leave one or two pairs in a cluster.
MIN_SIZE_FLOOR = 5
MAX_SIZE_FLOOR = 15

SAMPLE_SIZE = 1000
MAX_TRIALS = 14
TRIAL_ITERATIONS = 10
# Each iteration solves a min-cost flow. Starting from the k-means centroids, few are needed.
CONSTRAINED_ITERATIONS = 2


class KMeansTrial(NamedTuple):
    """Unconstrained k-means on a sample: a cheap approximation of the constrained run."""

    centroids: Vectors
    assignment: Indices
    mean_squared_distance: float


def cluster_vectors(
    vectors: Vectors, settings: SelectionSettings, rng: np.random.Generator
) -> Indices:
    """Return the cluster id of each vector."""
    min_size, max_size = compute_size_bounds(len(vectors), settings)
    counts = list_feasible_cluster_counts(len(vectors), min_size, max_size)
    if not counts:
        return np.zeros(len(vectors), dtype=np.intp)
    sample = vectors[rng.choice(len(vectors), min(len(vectors), SAMPLE_SIZE), replace=False)]
    trials = [run_k_means_trial(sample, k, rng) for k in counts]
    return run_constrained_k_means(
        vectors, select_best_trial(sample, trials).centroids, min_size, max_size
    )


def compute_size_bounds(node_count: int, settings: SelectionSettings) -> tuple[int, int]:
    """Return the minimum and maximum cluster size. The maximum is relaxed until some k fits."""
    min_size = max(math.ceil(settings.min_cluster_share * node_count), MIN_SIZE_FLOOR)
    max_size = max(math.floor(settings.max_cluster_share * node_count), MAX_SIZE_FLOOR)
    max_cluster_count = max(node_count // min_size, 1)
    return min_size, max(max_size, math.ceil(node_count / max_cluster_count))


def list_feasible_cluster_counts(node_count: int, min_size: int, max_size: int) -> list[int]:
    """Return the values of k to try, or [] if one cluster can hold every node."""
    if node_count <= max_size:
        return []
    counts = range(math.ceil(node_count / max_size), node_count // min_size + 1)
    return [counts[i] for i in space_evenly(len(counts), min(len(counts), MAX_TRIALS))]


def run_k_means_trial(sample: Vectors, k: int, rng: np.random.Generator) -> KMeansTrial:
    # On a shortlist, the wrapper faiss.Kmeans would take longer than the clustering.
    k_means, index = faiss.Clustering(sample.shape[1], k), faiss.IndexFlatL2(sample.shape[1])
    k_means.niter, k_means.min_points_per_centroid = TRIAL_ITERATIONS, 1
    k_means.seed = int(rng.integers(2**31))
    k_means.train(sample, index)
    squared_distances, assignment = index.search(sample, 1)
    return KMeansTrial(index.reconstruct_n(0, k), assignment[:, 0], float(squared_distances.mean()))


def select_best_trial(sample: Vectors, trials: Sequence[KMeansTrial]) -> KMeansTrial:
    return select_by_knee(trials) or select_by_silhouette(sample, trials)


def select_by_knee(trials: Sequence[KMeansTrial]) -> KMeansTrial | None:
    """Return the trial at the first knee of the error curve, or None if Kneedle finds no knee.

    The tests compare it with kneed, whose import would add 0.6 s and 50 MB to every server.
    """
    counts = np.array([len(trial.centroids) for trial in trials])
    errors = np.array([trial.mean_squared_distance for trial in trials])
    if len(trials) < 3 or not np.ptp(errors):
        return None
    x, y = ((values - values.min()) / np.ptp(values) for values in (counts, errors))
    differences = 1 - y - x
    padded = np.pad(differences, 1, mode="edge")
    peak = None
    for index, difference in enumerate(differences[:-1]):
        neighbours = padded[[index, index + 2]]
        if difference <= neighbours.min():
            peak = None
        elif difference >= neighbours.max():
            peak = index
        if peak is not None and differences[index + 1] < differences[peak] - np.diff(x).mean():
            return trials[peak]
    return None


def select_by_silhouette(sample: Vectors, trials: Sequence[KMeansTrial]) -> KMeansTrial:
    """Return the trial with the highest silhouette score."""
    # The score is undefined where identical vectors all fell into one cluster.
    scorable = [trial for trial in trials if np.ptp(trial.assignment) > 0]
    distances = compute_pairwise_distances(sample)
    return max(
        scorable,
        key=lambda trial: compute_silhouette(distances, trial.assignment),
        default=trials[0],
    )


def run_constrained_k_means(
    vectors: Vectors, centroids: Vectors, min_size: int, max_size: int
) -> Indices:
    """Return each vector's cluster, starting from `centroids`, within the size bounds."""
    from k_means_constrained import KMeansConstrained  # lazily: the import takes 0.6 s

    k_means = KMeansConstrained(
        len(centroids),
        size_min=min_size,
        size_max=max_size,
        init=centroids.copy(),  # it centres them in place
        n_init=1,
        max_iter=CONSTRAINED_ITERATIONS,
        random_state=0,
    )
    return np.asarray(k_means.fit_predict(vectors), dtype=np.intp)


def compute_pairwise_distances(vectors: Vectors) -> Scores:
    """Return the matrix of Euclidean distances between `vectors`."""
    precise = vectors.astype(np.float64)
    products = precise @ precise.T
    squares = products.diagonal()
    return np.asarray(np.sqrt(np.maximum(squares[:, None] + squares - 2 * products, 0)))


def compute_silhouette(distances: Scores, cluster_of: Indices) -> float:
    """Return the mean silhouette of two or more clusters. A singleton counts as 0.

    For a shortlist, scikit-learn's input validation would cost more than this computation.
    """
    is_member = cluster_of[:, None] == np.unique(cluster_of)
    sums, sizes = distances @ is_member, is_member.sum(axis=0)
    other_member_counts = is_member @ sizes - 1
    intra_distances = sums[is_member] / np.maximum(other_member_counts, 1)
    nearest_cluster_distances = np.where(is_member, np.inf, sums / sizes).min(axis=1)
    larger = np.maximum(intra_distances, nearest_cluster_distances)
    is_defined = (other_member_counts > 0) & (larger > 0)
    return float(
        ((nearest_cluster_distances - intra_distances)[is_defined] / larger[is_defined]).sum()
        / len(cluster_of)
    )
