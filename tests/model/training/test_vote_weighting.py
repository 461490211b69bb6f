"""Votes are weighted in training and in the scores."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

from battleship.linkage.records import Votes
from battleship.model.features.attribution import AttributionSource, SourceKind
from battleship.model.training.vote_weighting import MAX_VOTE_SHIFT

TRUE_ANSWERS = {(row, 200 + row + (row >= 10)): row < 10 for row in range(20)}


def build_votes(labels):
    count = len(labels.pairs)
    return Votes(labels.pairs, labels.is_match, np.ones(count), np.zeros(count, int), ["name"])


def add_human_votes(labels):
    return replace(labels, human_votes=build_votes(labels))


@pytest.mark.parametrize("other_answers", [{}, TRUE_ANSWERS])
def test_a_wrong_label_decides_its_pair_and_moves_no_other(linked, labels, other_answers):
    wrong_pair = (50, 390)
    all_labels = add_human_votes(labels(other_answers | {wrong_pair: True}))
    clean_scores = linked.linker.train(labels(other_answers)).probabilities
    assert (
        linked.linker.train(labels(other_answers | {wrong_pair: True})).probabilities[:99]
        != clean_scores[:99]
    ).any()
    model = linked.linker.train(all_labels)
    assert np.array_equal(model.probabilities, clean_scores)
    assert model.resolve(all_labels).decide(np.array([wrong_pair, (50, 250)])).is_match.all()
    suspicions = np.abs(all_labels.is_match - linked.linker.predict_out_of_fold(all_labels))
    assert tuple(all_labels.pairs[suspicions.argmax()]) == wrong_pair
    assert suspicions.max() > 0.8


def test_right_labels_train_the_same_model_with_their_votes(linked, labels):
    without_votes = labels(TRUE_ANSWERS)
    models = map(linked.linker.train, (without_votes, add_human_votes(without_votes)))
    assert np.array_equal(*(model.probabilities for model in models))


def test_a_machine_vote_shifts_its_pair_and_survives_saving(linked, labels):
    votes = build_votes(labels(TRUE_ANSWERS | {(50, 390): True}))
    model = linked.linker.train(replace(labels(), machine_votes=votes))
    pairs = np.array([(0, 200), (10, 211), (50, 390), (60, 260)])
    explanation = model.explain(pairs)
    shifts = explanation.get_contribution(AttributionSource(SourceKind.MACHINE_VOTES))
    assert np.sign(shifts).tolist() == [1, -1, 1, 0]
    assert np.abs(shifts).max() <= MAX_VOTE_SHIFT
    assert explanation.log_odds == pytest.approx(logit(model.score(pairs)), abs=1e-3)
    assert model.score(pairs)[2] < 0.1
    restored = linked.linker.load_model(model.save())
    assert np.array_equal(restored.score(pairs), model.score(pairs))


def test_a_machine_that_always_says_match_changes_no_score(linked, labels):
    answers = dict.fromkeys(((row, 200 + row + row % 2) for row in range(80)), True)
    model = linked.linker.train(replace(labels(), machine_votes=build_votes(labels(answers))))
    assert np.array_equal(model.probabilities, linked.linker.train(labels()).probabilities)
    assert model.trust.machines[0].specificity < 0.1
