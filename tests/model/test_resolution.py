from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from battleship.linkage.options.decision import Clustering, DecisionOptions, Matching
from battleship.linkage.records import Labels, Table
from battleship.model.linker import Linker

LEFT = ["IBM", "Acme Rockets", "Acme Rockets", "Acme Rocket Co"]
RIGHT = ["Big Blue", "Acme Rocket", "acme rocket", "Zenith"]
ALL_PAIRS = list(combinations(range(8), 2))


@pytest.fixture(scope="module", params=["link", "deduplicate"])
def linker(request):
    columns = [LEFT, RIGHT] if request.param == "link" else [LEFT + RIGHT]
    return Linker([Table({"name": column}) for column in columns])


def to_pair_set(pairs):
    return set(map(tuple, pairs.tolist()))


def test_only_a_limited_number_of_matches_is_cached(linker, labels, monkeypatch):
    resolution = linker.train(labels()).resolve(labels())
    [cached] = resolution.iter_matches()
    assert next(resolution.iter_matches()) is cached
    monkeypatch.setattr("battleship.model.resolution.MAX_CACHED_MATCHES", 0)
    [streamed] = resolution.iter_matches()
    assert streamed is not cached
    assert streamed.pairs.tolist() == cached.pairs.tolist()


def test_a_label_outside_the_candidates_is_learned_and_honoured(linker, labels):
    pair, given = np.array([[0, 4]]), labels({(0, 4): True})
    assert (0, 4) not in to_pair_set(linker.candidates)
    untrained = linker.train(labels())
    assert linker.train(given).score(pair) > untrained.score(pair)
    resolution = untrained.resolve(given)
    assert (0, 4) in to_pair_set(resolution.matches.pairs)
    assert resolution.cluster_of[4] == 0
    assert resolution.decide(pair).from_label.all()


@pytest.mark.parametrize("answer", [True, False])
def test_exact_duplicates_of_a_labeled_pair_follow_it(linker, labels, answer):
    resolution = linker.train(labels()).resolve(labels({(2, 5): answer}))
    duplicates = np.array([[1, 5], [1, 6], [2, 5], [2, 6]])
    assert resolution.decide(duplicates).probabilities.tolist() == [float(answer)] * 4
    assert len(to_pair_set(duplicates) & to_pair_set(resolution.matches.pairs)) == 4 * answer


def test_the_non_match_wins_a_conflict(linker, labels):
    given = labels({(0, 4): True, (4, 7): True, (0, 7): False})
    clusters = linker.train(given).resolve(given).cluster_of
    assert clusters[0] != clusters[7]
    assert clusters[4] in (clusters[0], clusters[7])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(answers=st.dictionaries(st.sampled_from(ALL_PAIRS), st.booleans(), max_size=8))
def test_all_outputs_agree_whatever_is_labeled(linker, labels, answers):
    resolution = linker.train(labels(answers)).resolve(labels(answers))
    clusters, matches = resolution.cluster_of, to_pair_set(resolution.matches.pairs)
    together = {(one, other) for one, other in ALL_PAIRS if clusters[one] == clusters[other]}
    implied = together if len(linker.fields[0].columns) == 1 else ()
    decided = resolution.decide(
        np.array(sorted({*answers, *implied, *to_pair_set(linker.candidates)}))
    )
    assert to_pair_set(decided.pairs[decided.is_match]) <= matches
    assert not to_pair_set(decided.pairs[~decided.is_match]) & matches
    assert (decided.is_match == (decided.probabilities >= 0.5)).all()
    assert not {pair for pair, answer in answers.items() if not answer} & (matches | together)
    if len(linker.fields[0].columns) == 1:
        assert matches == together
    else:
        assert matches >= {pair for pair, answer in answers.items() if answer}


@pytest.fixture(scope="module")
def three_tables():
    linker = Linker([Table({"name": column}) for column in (LEFT[:3], RIGHT[:3], LEFT[2:])])
    return linker, np.array([0, 0, 0, 1, 1, 1, 2, 2])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    matching=st.sampled_from([Matching.ONE_TO_ONE, Matching.STABLE_MARRIAGE, Matching.ONE_TO_MANY]),
    threshold=st.sampled_from([0.1, 0.5, 0.9]),
    apart=st.sets(st.sampled_from(ALL_PAIRS), max_size=3),
)
def test_all_outputs_agree_under_global_matching(three_tables, labels, matching, threshold, apart):
    linker, table_of = three_tables
    given = labels(dict.fromkeys(apart, False) | {(0, 3): True})
    options = DecisionOptions(threshold=threshold, matching=matching)
    resolution = linker.train(labels()).resolve(given, options)
    decided = resolution.decide(
        np.array(sorted(to_pair_set(linker.candidates) | to_pair_set(given.pairs)))
    )
    first, second = resolution.cluster_of[decided.pairs].T
    assert (decided.is_match == (first == second)).all()
    assert (decided.is_match == (decided.probabilities >= threshold)).all()
    assert to_pair_set(decided.pairs[decided.is_match]) == to_pair_set(resolution.matches.pairs)
    assert resolution.decide(given.pairs).is_match.tolist() == given.is_match.tolist()
    for table in [0] if matching == Matching.ONE_TO_MANY else [0, 1, 2]:
        assert np.bincount(resolution.cluster_of[table_of == table]).max() == 1


@pytest.mark.parametrize("clustering", Clustering)
def test_a_cluster_takes_records_of_three_tables(three_tables, labels, clustering):
    resolution = (
        three_tables[0].train(labels()).resolve(labels(), DecisionOptions(clustering=clustering))
    )
    assert resolution.cluster_of[[0, 1, 2, 3, 4, 5, 6]].tolist() == [0, 1, 1, 3, 1, 1, 1]
    assert resolution.is_matched[:7].tolist() == [False, True, True, False, True, True, True]


@pytest.mark.parametrize(
    ("table_count", "options"),
    [
        *((1, DecisionOptions(clustering=clustering, threshold=0.8)) for clustering in Clustering),
        (2, DecisionOptions(matching=Matching.ONE_TO_ONE)),
    ],
)
def test_out_of_fold_decisions_equal_a_full_resolution_without_those_labels(
    people, labels, table_count, options
):
    rng, entities = np.random.default_rng(0), people.generate(60)
    rows = [*entities, *entities[:20], *map(people.add_typo, entities * 2)]
    linker = Linker([people.build_table(rows[n::table_count]) for n in range(table_count)])
    pairs = linker.candidates
    model = linker.train(labels())
    # Scores that chain records together, and leave clustering something to overrule.
    scores = model.probabilities = rng.uniform(0.1, 0.92, len(pairs))
    scores[rng.random(len(pairs)) > 150 / len(pairs)] = 0.01
    for _ in range(10):
        labeled_rows = np.sort(rng.choice(len(pairs), 30, replace=False, p=scores / scores.sum()))
        given, rows = Labels(pairs[labeled_rows], rng.random(30) < 0.5), np.arange(10)
        out_of_fold = model.resolve(given, options).decide_out_of_fold(
            rows, scores[labeled_rows[rows]]
        )
        rest = Labels(given.pairs[10:], given.is_match[10:])
        whole = model.resolve(rest, options).decide(given.pairs[rows])
        assert out_of_fold.probabilities.tolist() == whole.probabilities.tolist()


@pytest.mark.parametrize("clustering", Clustering)
def test_a_lone_record_is_a_cluster(labels, clustering):
    model = Linker([Table({"name": ["IBM"]})]).train(labels())
    assert model.resolve(labels(), DecisionOptions(clustering=clustering)).cluster_of == [0]


def test_out_of_fold_scores_do_not_depend_on_the_previous_training(linked, labels):
    answers = {(row, 200 + row + row % 2): row % 2 == 0 for row in range(10)}
    linker, given = linked.linker, labels(answers)
    alone = linker.predict_out_of_fold(labels(answers)).tolist()
    for before in ((given,), (labels(),), (given, labels())):
        linker.train(*before)
        assert linker.predict_out_of_fold(given).tolist() == alone
