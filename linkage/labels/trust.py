"""Estimates each labeler's error rates from the votes and a model that did not see them.

This is the Dawid-Skene model, fitted by EM, with the model's log-odds as each pair's prior.
Overlapping votes inform each other through the posterior of their pair.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from battleship.linkage.arrays import Vector
from battleship.linkage.records import Pairs, Votes

EM_STEPS = 12
# The prior of the slope and the bias that recalibrate the model's log-odds.
CALIBRATION_MEAN, CALIBRATION_STD = np.array([1.0, 0.0]), np.array([0.3, 0.5])
# Limits the influence of one certain score on the calibration.
MAX_MODEL_LOG_ODDS = 10.0
# From this magnitude of log-odds, the model is right often enough to test a machine.
CONFIDENT_LOG_ODDS = 2.5
# The weight, in a machine's error rates, of another pair that a person has decided. It is low
# because people are asked about the votes that look wrong.
OVERLAP_WEIGHT = 0.2
# The ranges of sensitivity + specificity - 1 over which a machine becomes useful, and competent.
USEFUL_INFORMEDNESS, COMPETENT_INFORMEDNESS = (0.2, 0.4), (0.4, 0.6)
# From this difference between a machine's unsure rates on the two classes, unsure implies a class.
MIN_ABSTENTION_GAP = 0.4
# The pairs that are added to each class at the machine's overall unsure rate, against noise.
ABSTENTION_PRIOR_COUNT = 4


class TrustPrior(NamedTuple):
    """A Beta prior on a labeler's sensitivity and specificity."""

    accuracy: float
    vote_count: float
    # Whether sensitivity and specificity are one parameter.
    is_symmetric: bool
    # The largest log-likelihood ratio of a vote with weight 1.
    max_evidence: float


HUMAN_PRIOR = TrustPrior(0.98, 25, is_symmetric=True, max_evidence=np.inf)
# A language model errs on the pairs that are hard for the matcher too, so its accuracy on the
# others overstates what a vote proves.
MACHINE_PRIOR = TrustPrior(0.85, 2, is_symmetric=False, max_evidence=1.8)


class LabelerTrust(NamedTuple):
    labeler: str
    vote_count: int
    sensitivity: float
    specificity: float


class LearnedTrust(NamedTuple):
    humans: Sequence[LabelerTrust] = ()
    machines: Sequence[LabelerTrust] = ()


NO_TRUST = LearnedTrust()


class TrustFit(NamedTuple):
    labelers: list[LabelerTrust]
    # For each pair: the log-likelihood ratio of its votes, and its posterior log-odds.
    evidence: Vector
    log_odds: Vector


def fit_human_trust(votes: Votes, pair_rows: NDArray[np.intp], log_odds: Vector) -> TrustFit:
    """Vote i is on the pair for which the model gives `log_odds[pair_rows[i]]`."""
    model = _VoteModel(votes, pair_rows, len(log_odds), HUMAN_PRIOR)
    design = _build_design(log_odds)

    def run_em(calibration: Vector) -> tuple[float, TrustFit]:
        rates = model.get_prior_rates()
        for _ in range(EM_STEPS):
            targets = expit(design @ calibration + model.compute_evidence(rates))
            rates = model.estimate_rates(targets, np.ones(len(targets)))
            calibration = _update_calibration(design, targets, calibration)
        penalty = np.square((calibration - CALIBRATION_MEAN) / CALIBRATION_STD).sum() / 2
        calibrated = design @ calibration
        fit = model.build_fit(rates, calibrated, model.compute_evidence(rates))
        return model.compute_log_posterior(rates, calibrated) - penalty, fit

    # Contradictions have two explanations, which are two local optima: labelers err, or the model
    # does. Each start leads to one of them.
    return max(map(run_em, (CALIBRATION_MEAN, np.zeros(2))), key=itemgetter(0))[1]


def fit_machine_trust(
    votes: Votes, pair_rows: NDArray[np.intp], log_odds: Vector, labels: Vector
) -> TrustFit:
    """Like `fit_human_trust`. `labels` is 1 or 0 for a pair that people decided, and else NaN.

    The rates come from confident and labeled pairs, before any recalibration. A joint fit would
    explain random votes by a perfect labeler and a useless model.
    """
    model = _VoteModel(votes, pair_rows, len(log_odds), MACHINE_PRIOR)
    rates, design, is_open = model.get_prior_rates(), _build_design(log_odds), np.isnan(labels)
    weights = np.where(is_open, np.abs(log_odds) >= CONFIDENT_LOG_ODDS, OVERLAP_WEIGHT)
    for _ in range(EM_STEPS):
        targets = np.where(is_open, expit(log_odds + model.compute_evidence(rates)), labels)
        rates = model.estimate_rates(targets, weights)
    evidence, calibration = model.compute_evidence(_denoise_rates(rates)), CALIBRATION_MEAN
    for _ in range(2 * EM_STEPS):
        targets = expit(design @ calibration + evidence)
        calibration = _update_calibration(design[is_open], targets[is_open], calibration)
    return model.build_fit(rates, design @ calibration, evidence)


def add_one_sided_abstentions(
    votes: Votes, abstentions: Votes, score_reference: Callable[[Pairs], Vector]
) -> Votes:
    """Add the `abstentions` of each machine that is unsure mostly on one class, as that class.

    Its other votes are mostly of the opposite class, and alone they would move the threshold.
    """
    vote_log_odds, unsure_log_odds = map(score_reference, (votes.pairs, abstentions.pairs))
    index_of = {name: index for index, name in enumerate(votes.labelers)}
    unsure_indices = np.array([index_of.get(name, -1) for name in abstentions.labelers])[
        abstentions.labeler_indices
    ]

    def count_by_class(indices: NDArray[np.intp], log_odds: Vector) -> NDArray[np.intp]:
        """Return each labeler's counts on confident matches and on confident non-matches."""
        masks = ((sign * log_odds >= CONFIDENT_LOG_ODDS) & (indices >= 0) for sign in (1, -1))
        return np.stack([np.bincount(indices[mask], minlength=len(index_of)) for mask in masks])

    unsure_counts = count_by_class(unsure_indices, unsure_log_odds)
    totals = unsure_counts + count_by_class(votes.labeler_indices, vote_log_odds)
    prior_counts = ABSTENTION_PRIOR_COUNT * unsure_counts.sum(axis=0) / totals.sum(axis=0).clip(1)
    match_rates, non_match_rates = (unsure_counts + prior_counts) / (
        totals + ABSTENTION_PRIOR_COUNT
    )
    # The index -1, of a machine with only unsure answers, selects the appended 0.
    gaps = np.append(match_rates - non_match_rates, 0)[unsure_indices]
    is_added = np.abs(gaps) >= MIN_ABSTENTION_GAP
    return Votes(
        np.concatenate([votes.pairs, abstentions.pairs[is_added]]),
        np.append(votes.is_match, gaps[is_added] > 0),
        np.append(votes.weights, np.ones(is_added.sum())),
        np.append(votes.labeler_indices, unsure_indices[is_added]),
        votes.labelers,
    )


def _denoise_rates(rates: NDArray[np.float64]) -> NDArray[np.float64]:
    """Move the rates of a useless machine to 0.5, and those of a competent one to the prior's.

    Few votes are on confident pairs, and the noise in their rates would bias all other votes.
    """
    informedness = rates.sum(axis=0) - 1
    competence = np.interp(informedness, COMPETENT_INFORMEDNESS, (0, 1))
    usefulness = np.interp(informedness, USEFUL_INFORMEDNESS, (0, 1))
    rates = rates + competence * (MACHINE_PRIOR.accuracy - rates)
    return np.asarray(0.5 + usefulness * (rates - 0.5))


@dataclass(frozen=True)
class _VoteModel:
    """In `rates`, the two rows are each labeler's sensitivity and specificity."""

    votes: Votes
    pair_rows: NDArray[np.intp]
    pair_count: int
    prior: TrustPrior

    def get_prior_rates(self) -> NDArray[np.float64]:
        return np.full((2, len(self.votes.labelers)), self.prior.accuracy)

    def compute_evidence(self, rates: NDArray[np.float64]) -> Vector:
        """Return the log-likelihood ratio of each pair's votes."""
        votes, limit = self.votes, self.prior.max_evidence
        sensitivity, specificity = rates[:, votes.labeler_indices]
        ratios = np.where(
            votes.is_match, sensitivity / (1 - specificity), (1 - sensitivity) / specificity
        )
        # A labeler who is worse than chance is ignored, not inverted.
        weights = votes.weights * (sensitivity + specificity > 1)
        evidence = weights * np.log(ratios).clip(-limit, limit)
        return np.asarray(np.bincount(self.pair_rows, evidence, self.pair_count), float)

    def estimate_rates(self, targets: Vector, weights: Vector) -> NDArray[np.float64]:
        """Return the posterior mean rates, given each pair's match probability and weight."""
        votes, prior = self.votes, self.prior
        shares = (weights * np.stack([targets, 1 - targets]))[:, self.pair_rows]
        correct, total = (
            np.stack([np.bincount(votes.labeler_indices, row, len(votes.labelers)) for row in rows])
            for rows in (shares * [votes.is_match, ~votes.is_match], shares)
        )
        if prior.is_symmetric:
            correct, total = correct + correct[::-1], total + total[::-1]
        return np.asarray(
            (correct + prior.accuracy * prior.vote_count) / (total + prior.vote_count)
        )

    def compute_log_posterior(self, rates: NDArray[np.float64], log_odds: Vector) -> float:
        """Return the log-likelihood of the votes plus the log-prior of symmetric `rates`."""
        votes, prior, accuracies = self.votes, self.prior, rates[0]
        vote_accuracies = accuracies[votes.labeler_indices]
        match_likelihoods = np.where(votes.is_match, vote_accuracies, 1 - vote_accuracies)
        log_joints = [
            log_expit(sign * log_odds)
            + np.bincount(self.pair_rows, votes.weights * np.log(likelihoods), self.pair_count)
            for sign, likelihoods in ((1, match_likelihoods), (-1, 1 - match_likelihoods))
        ]
        log_priors = prior.accuracy * np.log(accuracies) + (1 - prior.accuracy) * np.log1p(
            -accuracies
        )
        return float(np.logaddexp(*log_joints).sum() + prior.vote_count * log_priors.sum())

    def build_fit(self, rates: NDArray[np.float64], log_odds: Vector, evidence: Vector) -> TrustFit:
        counts = np.bincount(self.votes.labeler_indices).tolist()
        labelers = list(map(LabelerTrust, self.votes.labelers, counts, *rates.tolist()))
        return TrustFit(labelers, evidence, log_odds + evidence)


def _build_design(log_odds: Vector) -> NDArray[np.float64]:
    clipped = log_odds.clip(-MAX_MODEL_LOG_ODDS, MAX_MODEL_LOG_ODDS)
    return np.column_stack([clipped, np.ones(len(log_odds))])


def _update_calibration(design: NDArray[np.float64], targets: Vector, current: Vector) -> Vector:
    """Take one step towards the logistic regression of `targets` on `design`.

    The curvature is that of the Jaakkola-Jordan bound. Unlike Newton's, its step cannot overshoot.
    """
    log_odds, precision = design @ current, CALIBRATION_STD**-2
    magnitudes = np.maximum(np.abs(log_odds), 1e-6)
    curvature = np.tanh(magnitudes / 2) / (2 * magnitudes)
    gradient = design.T @ (targets - expit(log_odds)) - precision * (current - CALIBRATION_MEAN)
    hessian = (design.T * curvature) @ design + np.diag(precision)
    return np.asarray(current + np.linalg.solve(hessian, gradient))
