import numpy as np
import pytest
from scipy.special import expit

from battleship.linkage.labels.trust import (
    add_one_sided_abstentions,
    fit_human_trust,
    fit_machine_trust,
)
from battleship.linkage.records import Votes

PAIR_COUNT = 1500


def build_votes(answers_by_labeler):
    """Every labeler votes on every pair. Return the votes and their pair rows."""
    labeler_count, pair_count = np.shape(answers_by_labeler)
    rows = np.tile(np.arange(pair_count), labeler_count)
    indices = np.repeat(np.arange(labeler_count), pair_count)
    names = list(map(str, range(labeler_count)))
    pairs = np.column_stack([rows, rows + pair_count])
    return Votes(pairs, np.ravel(answers_by_labeler), np.ones(len(rows)), indices, names), rows


def simulate(seed, scale, *rates):
    """Return calibrated log-odds, and the votes of labelers with (sensitivity, specificity)."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(0, scale, PAIR_COUNT)
    truth = rng.random(PAIR_COUNT) < expit(log_odds)
    answers = [truth == (rng.random(PAIR_COUNT) < np.where(truth, *rate)) for rate in rates]
    return log_odds, *build_votes(answers)


@pytest.mark.parametrize("seed", range(3))
def test_overlaps_reveal_error_rates_without_an_informative_model(seed):
    accuracies = [0.98, 0.9, 0.7]
    log_odds, votes, rows = simulate(seed, 0.01, *((rate, rate) for rate in accuracies))
    labelers = fit_human_trust(votes, rows, log_odds).labelers
    assert [labeler.sensitivity for labeler in labelers] == pytest.approx(accuracies, abs=0.04)


@pytest.mark.parametrize("seed", range(3))
def test_the_model_reveals_the_error_rates_of_a_machine(seed):
    log_odds, votes, rows = simulate(seed, 4, (0.95, 0.7))
    [labeler] = fit_machine_trust(votes, rows, log_odds, np.full(PAIR_COUNT, np.nan)).labelers
    assert (labeler.sensitivity, labeler.specificity) == pytest.approx((0.95, 0.7), abs=0.06)


@pytest.mark.parametrize("rates", [(0.5, 0.5), (1, 0), (0, 1), (0.1, 0.1)])
def test_a_useless_machine_adds_no_evidence(rates):
    log_odds, votes, rows = simulate(0, 4, rates)
    assert not fit_machine_trust(votes, rows, log_odds, np.full(PAIR_COUNT, np.nan)).evidence.any()


def test_labels_expose_a_machine_where_the_model_cannot():
    log_odds, votes, rows = simulate(0, 0.1, (0.5, 0.5))
    labels = np.random.default_rng(1).integers(2, size=PAIR_COUNT).astype(float)
    assert fit_machine_trust(votes, rows, log_odds, labels * np.nan).evidence.all()
    assert not fit_machine_trust(votes, rows, log_odds, labels).evidence.any()


@pytest.mark.parametrize(("contradiction_count", "is_believed"), [(1, False), (10, True)])
def test_many_contradictions_overturn_the_model_and_one_does_not(contradiction_count, is_believed):
    votes, rows = build_votes([[True] * contradiction_count])
    fit = fit_human_trust(votes, rows, np.full(contradiction_count, -9.0))
    assert set(fit.log_odds > 0) == {is_believed}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("unsure_rates", "expected"),
    [((0.05, 0.9), {False}), ((0.9, 0.05), {True}), ((0.6, 0.6), set())],
)
def test_unsure_implies_a_class_only_if_it_is_one_sided(seed, unsure_rates, expected):
    log_odds, all_votes, rows = simulate(seed, 4, (1, 1))
    draws = np.random.default_rng([seed, 1]).random(PAIR_COUNT)
    is_unsure = draws < np.where(all_votes.is_match, *unsure_rates)

    def select_votes(mask, labeler):
        pairs, is_match = all_votes.pairs[mask], all_votes.is_match[mask]
        return Votes(pairs, is_match, np.ones(len(pairs)), rows[mask] * 0, [labeler])

    def find_added_classes(unsure_labeler):
        votes, abstentions = select_votes(~is_unsure, "a"), select_votes(is_unsure, unsure_labeler)
        result = add_one_sided_abstentions(votes, abstentions, lambda pairs: log_odds[pairs[:, 0]])
        return set(result.is_match[len(votes.pairs) :])

    assert find_added_classes("a") == expected
    assert find_added_classes("other") == set()
