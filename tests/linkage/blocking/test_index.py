"""The index and the sliced computations for large tables agree with the direct computations."""

import numpy as np
import pytest

from battleship.benchmarks import people
from battleship.linkage import parallel
from battleship.linkage.blocking import block, index, tfidf
from battleship.linkage.blocking.index import InvertedIndex, SearchBudget
from battleship.linkage.corpus.duplicates import ExactDuplicates
from battleship.linkage.pairs import enumerate_group_pairs, find_pair_rows
from battleship.model.features.dense import compute_features
from tests.support.linkage import build_corpus

ENTITIES, ROWS = zip(*people.generate_records(1200), strict=True)


def build_people_corpus(*parts):
    columns = (zip(people.Person._fields, zip(*part, strict=True), strict=True) for part in parts)
    return build_corpus(*map(dict, columns))


def test_an_index_with_no_limits_finds_the_nearest():
    corpus, positions = build_people_corpus(ROWS), np.arange(len(ROWS))
    neighbours = InvertedIndex(corpus, positions).find_neighbours(
        corpus, positions[:50], 5, SearchBudget(10**6, len(ROWS))
    )
    trigrams = corpus.tokens["trigram"]
    vectors = trigrams.matrix[corpus.record_text_ids].toarray() * trigrams.idf
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = vectors[:50] @ vectors.T
    assert neighbours.cosines == pytest.approx(-np.sort(-cosines)[:, :5].ravel(), abs=1e-5)
    assert neighbours.cosines == pytest.approx(cosines[tuple(neighbours.links.T)], abs=1e-5)


@pytest.mark.parametrize("parts", [[ROWS], [ROWS[:500], ROWS[500:]]], ids=["one table", "two"])
def test_blocking_by_index_keeps_the_matches(monkeypatch, parts):
    monkeypatch.setattr(tfidf, "BASE_WORK", 0)
    monkeypatch.setattr(tfidf, "WORK_PER_RECORD", 0)
    corpus, truth = build_people_corpus(*parts), enumerate_group_pairs(np.array(ENTITIES))
    if len(parts) == 2:
        truth = truth[np.not_equal(*corpus.table_of[truth.T])]
    duplicates = ExactDuplicates(corpus)
    candidates, truth = (
        block(corpus, duplicates),
        truth[duplicates.is_representative[truth].all(axis=1)],
    )
    assert (find_pair_rows(truth, candidates) >= 0).mean() > 0.97
    assert len(candidates) < 5 * len(ROWS)


def test_distant_neighbours_need_shared_rare_words(monkeypatch):
    corpus, positions = build_people_corpus(ROWS), np.arange(len(ROWS))
    kept = index.search_index(corpus, positions, positions, 40)
    monkeypatch.setattr(index, "MIN_SHARED_IDF", 0)
    links = index.search_index(corpus, positions, positions, 40)
    dismissed = links[find_pair_rows(links, kept) < 0]
    assert len(dismissed) > 50
    dismissed_share, kept_share = (
        np.equal(*np.take(ENTITIES, pairs.T)).mean() for pairs in (dismissed, kept)
    )
    assert dismissed_share < kept_share / 10
    assert set(kept[:, 0]) == set(links[:, 0])


def test_features_are_the_same_in_slices_and_threads(monkeypatch):
    corpus, pairs = build_people_corpus(ROWS), enumerate_group_pairs(np.array(ENTITIES))
    whole = compute_features(corpus, pairs)
    monkeypatch.setattr(parallel, "THREADED_ROWS", 100)
    monkeypatch.setattr(parallel, "SLICE_ROWS", 100)
    sliced = compute_features(build_people_corpus(ROWS), pairs)
    assert np.array_equal(whole.to_matrix(), sliced.to_matrix())
