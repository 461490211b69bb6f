import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kneed import KneeLocator
from sklearn.metrics import silhouette_score

from battleship.selection.arrays import normalize_vectors
from battleship.selection.clustering import (
    KMeansTrial,
    cluster_vectors,
    compute_pairwise_distances,
    compute_silhouette,
    run_constrained_k_means,
    select_by_knee,
    select_by_silhouette,
)
from battleship.selection.settings import SelectionSettings

DEFAULTS = SelectionSettings()


def create_trials(errors):
    return [KMeansTrial(np.zeros((k, 2)), None, error) for k, error in enumerate(errors, start=7)]


@pytest.mark.parametrize("sizes", [[1200, 200, 100], [40] * 30, [1500]])
def test_cluster_sizes_keep_their_bounds_however_the_vectors_lie(sizes, make_blobs, rng):
    vectors, _ = make_blobs(sizes)
    shares = np.bincount(cluster_vectors(vectors, DEFAULTS, rng)) / len(vectors)
    assert 0.05 <= shares.min() <= shares.max() <= 0.15


def test_bounds_that_no_k_can_meet_are_relaxed(make_blobs, rng):
    settings = SelectionSettings(min_cluster_share=0.4, max_cluster_share=0.4)
    vectors, _ = make_blobs([70, 30])
    assert np.bincount(cluster_vectors(vectors, settings, rng)).tolist() == [50, 50]


def test_clusters_follow_natural_groups(make_blobs, rng):
    vectors, group_of = make_blobs([60] * 10)
    cluster_of = cluster_vectors(vectors, DEFAULTS, rng)
    agreeing = sum(np.bincount(group_of[cluster_of == c]).max() for c in np.unique(cluster_of))
    assert agreeing / len(vectors) > 0.85


def test_k_is_at_the_knee():
    assert len(select_by_knee(create_trials([100, 60, 25, 10, 9, 8, 7, 6])).centroids) == 10


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 30), min_size=3, max_size=14), st.booleans())
def test_the_knee_equals_that_of_kneed(errors, is_decreasing):
    trials = create_trials([31, *(sorted(errors, reverse=True) if is_decreasing else errors)])
    curve = [(len(trial.centroids), trial.mean_squared_distance) for trial in trials]
    expected = KneeLocator(*zip(*curve, strict=True), curve="convex", direction="decreasing").knee
    selected = select_by_knee(trials)
    assert (selected and len(selected.centroids)) == expected


@pytest.mark.parametrize("errors", [[5, 4, 3, 2, 1], [1, 1, 1, 1], [2, 1]])
def test_a_straight_curve_has_no_knee(errors):
    assert select_by_knee(create_trials(errors)) is None


def test_the_silhouette_prefers_the_natural_groups(make_blobs):
    vectors, group_of = make_blobs([10] * 4)
    assignments = [group_of * 0, group_of // 2, group_of, np.arange(40) // 5]
    trials = [KMeansTrial(None, assignment, 0) for assignment in assignments]
    assert select_by_silhouette(vectors, trials) is trials[2]


@settings(derandomize=True, deadline=None)
@given(st.integers(2, 8), st.integers(1, 9), st.integers(0, 9), st.floats(0, 1), st.integers(1, 99))
def test_feasible_size_bounds_hold_with_tied_distances(k, min_size, slack, fill_ratio, level_count):
    node_count = k * min_size + int(k * slack * fill_ratio)
    max_size = min(min_size + slack, node_count)
    vectors = normalize_vectors(
        np.random.default_rng(0).integers(level_count, size=(node_count, 2))
    )
    sizes = np.bincount(
        run_constrained_k_means(vectors, vectors[:k], min_size, max_size), minlength=k
    )
    assert min_size <= sizes.min() <= sizes.max() <= max_size


def test_the_silhouette_equals_scikit_learns_with_duplicates_and_singletons(rng):
    for _ in range(30):
        vectors = rng.integers(0, 3, (20, 2)).astype(np.float32)
        cluster_of = 2 * rng.integers(0, rng.integers(2, 12), len(vectors))
        expected = silhouette_score(vectors, cluster_of)
        actual = compute_silhouette(compute_pairwise_distances(vectors), cluster_of)
        assert actual == pytest.approx(expected, abs=1e-6)
