"""Training: fit to the labels, derive pseudo-labels with context, and fit again to both."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from battleship.linkage.arrays import Vector
from battleship.linkage.labels.trust import NO_TRUST, LearnedTrust
from battleship.linkage.pairs import find_pair_rows
from battleship.linkage.records import Labels, Pairs, Votes
from battleship.model.matchers.base import Examples, Matcher
from battleship.model.training.candidate_set import CandidateSet
from battleship.model.training.context import Context
from battleship.model.training.evidence import NO_SHIFTS, PairShifts
from battleship.model.training.fast_model import FastModel
from battleship.model.training.self_training import SHARPENING, fit_teacher, generate_pseudo_labels
from battleship.model.training.vote_weighting import (
    compute_result_shifts,
    screen_labels,
    weigh_machine_votes,
)

# At this label count, each label has weight 0.5. The first few have little weight, so that one
# wrong label cannot overturn the model.
HALF_WEIGHT_LABEL_COUNT = 15
FOLD_COUNT = 5
SCREENING_FOLD_COUNT = 3
# The training weight of a pair that only machines voted on, relative to a label.
MACHINE_VOTE_WEIGHT = 0.5
# Log-odds. The first keeps scores unchanged from an expected F1 of about 0.92.
MIN_F1_SHIFT, MAX_F1_SHIFT = 0.15, 1.0
# At this many labeled matches, half of the shift applies.
HALF_SHIFT_MATCH_COUNT = 5


class TrainingRun:
    """A fitted matcher, shared by the final model and the out-of-fold predictions.

    Labels that are likely wrong are left out. With machine votes, a first fit to people's labels
    is the reference that the votes are weighed against, and a second fit includes them.
    """

    def __init__(
        self,
        candidate_set: CandidateSet,
        matcher: Matcher,
        labels: Labels,
        weak_labels: Labels | None,
        seed: int,
    ) -> None:
        self.labels, self._seed = labels, seed
        self._candidate_set, self._matcher, self._weak_labels = candidate_set, matcher, weak_labels
        self._identifier_examples = _select_identifier_examples(candidate_set, labels)
        self._is_trusted = np.ones(len(labels.pairs), np.bool_)
        self._trust, self._result_shifts = NO_TRUST, NO_SHIFTS
        is_learned = not candidate_set.options.rules.has_manual_rules
        labeled, teacher = _build_label_examples(candidate_set, labels), None
        if is_learned and labels.human_votes and len(labels.pairs):
            teacher = Context(candidate_set, self._fit_teacher(labeled), labels)
            # Out-of-fold scores without self-training, which is much faster.
            folds = iter_folds(len(labeled.targets), seed, SCREENING_FOLD_COUNT)
            log_odds = self._score_out_of_fold(teacher, self._fit_teacher, labeled, folds)
            self._is_trusted, humans = screen_labels(labels, labels.human_votes, log_odds)
            self._trust = LearnedTrust(humans)
        self._trusted = Labels(labels.pairs[self._is_trusted], labels.is_match[self._is_trusted])
        if not self._is_trusted.all():
            labeled, teacher = _build_label_examples(candidate_set, self._trusted), None
        self._fit(labeled, NO_SHIFTS, teacher)
        if is_learned and labels.machine_votes:
            self._fit_with_machine_votes(labels.machine_votes)

    def build_model(self) -> FastModel:
        weights = self._context_weights + self._shift
        return FastModel(
            self._student, weights, self._temperature, self._result_shifts, self._trust
        )

    def predict_out_of_fold(self) -> NDArray[np.float64]:
        """Return each labeled pair's probability under a matcher fitted without its fold.

        The folds share the weak labels and the competing scores, so none rescores all candidates.
        """
        student, label_count = self._student, len(self._trusted.pairs)
        log_odds = np.empty(len(self.labels.pairs))
        log_odds[self._is_trusted] = self._score_out_of_fold(
            student,
            lambda examples: student.matcher.fit(examples, self._weak, *self._identifier_examples),
            self._labeled,
            iter_folds(label_count, self._seed),
            self._shift,
        )[:label_count]
        if not self._is_trusted.all():
            doubted = self._candidate_set.select_pairs(self.labels.pairs[~self._is_trusted])
            log_odds[~self._is_trusted] = student.score(
                doubted, self._context_weights + self._shift
            )
        representatives = self._candidate_set.duplicates.map_to_representatives(self.labels.pairs)
        shifts = self._result_shifts.get_log_odds(representatives)
        return np.asarray(expit(log_odds / self._temperature + shifts))

    def _fit(self, labeled: Examples, evidence: PairShifts, teacher: Context | None = None) -> None:
        """`labeled` starts with the trusted labels. `teacher` is one that is fitted to it."""
        candidate_set, examples = self._candidate_set, (labeled, *self._identifier_examples)
        if self._weak_labels is not None:
            weight = _compute_label_weight(len(labeled.targets))
            weak, temperature = _build_examples(candidate_set, self._weak_labels, weight), 1.0
        elif candidate_set.options.rules.has_manual_rules:
            weak, temperature = labeled.take(np.arange(0)), 1.0
        else:
            teacher = teacher or Context(
                candidate_set, self._fit_teacher(labeled), self._trusted, evidence
            )
            # The temperature undoes the sharpening of the pseudo-labels.
            weak, temperature = generate_pseudo_labels(teacher, self._seed, *examples), SHARPENING
        self._labeled, self._weak, self._temperature = labeled, weak, temperature
        fitted = self._matcher.fit(labeled, weak, *self._identifier_examples)
        self._student = Context(candidate_set.expand(fitted), fitted, self._trusted, evidence)
        self._context_weights = self._student.fit(*examples)
        # Added to the context weights, of which the first is the bias.
        self._shift = np.zeros(len(self._context_weights))
        if self._weak_labels is None:
            self._shift[0] = self._compute_f1_shift()

    def _fit_with_machine_votes(self, votes: Votes) -> None:
        candidate_set, trusted = self._candidate_set, self._trusted
        reference, weights, temperature = self._student, self._context_weights, self._temperature

        def score_reference(pairs: Pairs) -> Vector:
            return reference.score(candidate_set.select_pairs(pairs), weights) / temperature

        weighted = weigh_machine_votes(
            self.labels, votes, candidate_set.duplicates.map_to_representatives, score_reference
        )
        self._trust = self._trust._replace(machines=weighted.labelers)
        if not len(weighted.open_pairs):
            return
        counts = len(trusted.pairs), len(weighted.targets)
        examples = Examples(
            candidate_set.select_pairs(np.concatenate([trusted.pairs, weighted.open_pairs])),
            np.concatenate([trusted.is_match, weighted.targets]),
            _compute_label_weight(sum(counts)) * np.repeat([1, MACHINE_VOTE_WEIGHT], counts),
        )
        self._fit(examples, weighted.evidence)
        student = self._student
        log_odds = student.score(student.candidate_set.blocked, self._context_weights + self._shift)
        self._result_shifts = compute_result_shifts(
            student, log_odds / temperature, score_reference
        )

    def _fit_teacher(self, examples: Examples) -> Matcher:
        return fit_teacher(self._candidate_set, examples, *self._identifier_examples)

    def _score_out_of_fold(
        self,
        context: Context,
        fit_matcher: Callable[[Examples], Matcher],
        examples: Examples,
        folds: Iterable[NDArray[np.intp]],
        shift: Vector | float = 0.0,
    ) -> Vector:
        """Return the log-odds of `examples`, of which those in no fold get 0."""
        log_odds = np.zeros(len(examples.targets))
        for test_rows in folds:
            training_examples = examples.take(np.delete(np.arange(len(log_odds)), test_rows))
            fold_context = context.with_matcher(fit_matcher(training_examples))
            weights = fold_context.fit(training_examples, *self._identifier_examples) + shift
            log_odds[test_rows] = fold_context.score(examples.pairs.take(test_rows), weights)
        return log_odds

    def _compute_f1_shift(self) -> float:
        """Return the log-odds that move the boundary with the best expected F1 towards 0.5.

        That boundary is half of the best F1 (Lipton et al., 2014). Without the shift, labels on
        ambiguous data trade so much recall for precision that they lower F1.
        """
        match_count = int(self._trusted.is_match.sum())
        if not match_count or not len(self._weak.targets):
            return 0.0
        log_odds = self._student.score(self._weak.pairs, self._context_weights)
        probabilities, is_match = expit(log_odds / self._temperature), log_odds > 0
        expected_f1 = 2 * probabilities[is_match].sum() / (is_match + probabilities).sum()
        shift = np.clip(-logit(expected_f1 / 2) - MIN_F1_SHIFT, 0, MAX_F1_SHIFT)
        return float(
            self._temperature * shift * match_count / (match_count + HALF_SHIFT_MATCH_COUNT)
        )


def iter_folds(count: int, seed: int, fold_count: int = FOLD_COUNT) -> Iterator[NDArray[np.intp]]:
    """Yield the test rows of each fold."""
    fold_of = np.random.default_rng(seed).permutation(count) % fold_count
    return (np.flatnonzero(fold_of == fold) for fold in range(min(fold_count, count)))


def _compute_label_weight(label_count: int) -> float:
    squared_count = label_count**2 + 4
    return squared_count / (squared_count + HALF_WEIGHT_LABEL_COUNT**2)


def _build_label_examples(candidate_set: CandidateSet, labels: Labels) -> Examples:
    return _build_examples(candidate_set, labels, _compute_label_weight(len(labels.pairs)))


def _build_examples(
    candidate_set: CandidateSet, labels: Labels, weight: float | Vector
) -> Examples:
    return Examples(
        candidate_set.select_pairs(labels.pairs), labels.is_match.astype(np.float64), weight
    )


def _select_identifier_examples(candidate_set: CandidateSet, labels: Labels) -> list[Examples]:
    """Return the identifier examples of the pairs that have no label."""
    if candidate_set.identifier_examples is None:
        return []
    is_unlabeled = find_pair_rows(candidate_set.identifier_examples.pairs.pairs, labels.pairs) < 0
    return [candidate_set.identifier_examples.take(np.flatnonzero(is_unlabeled))]
