"""Estimates precision and recall from predictions that were made without the labels they test."""

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.evaluation.error_rates import LabeledPredictions, Predictions
from battleship.linkage.evaluation.estimation import QualityEstimator
from battleship.linkage.pairs import find_pair_rows
from battleship.linkage.records import Pairs
from battleship.model.resolution import Resolution
from battleship.model.training.blocking_probe import BlockingProbe
from battleship.model.training.fast_model import FastModel
from battleship.model.training.training_run import iter_folds


def estimate_model_quality(
    resolution: Resolution,
    out_of_fold_scores: NDArray[np.float64],
    audited_pairs: Pairs,
    probe: BlockingProbe,
    seed: int,
) -> QualityEstimator:
    """Estimate a trained model's quality. `out_of_fold_scores` align with `resolution.labels`."""
    labels, predictions = resolution.labels, resolution.predictions
    out_of_fold = Predictions(out_of_fold_scores.copy(), out_of_fold_scores >= resolution.threshold)
    if resolution.is_collective:
        # Clusters override scores, so they too must be computed without the label that tests them.
        for rows in iter_folds(len(out_of_fold_scores), seed):
            decisions = resolution.decide_out_of_fold(rows, out_of_fold_scores[rows])
            out_of_fold.probabilities[rows] = decisions.probabilities
            out_of_fold.is_match[rows] = decisions.is_match
    is_unlabeled = ~predictions.from_label
    return QualityEstimator(
        Predictions(predictions.probabilities[is_unlabeled], predictions.is_match[is_unlabeled]),
        known_matches=int(predictions.is_match[~is_unlabeled].sum()),
        labeled=LabeledPredictions(
            out_of_fold, labels.is_match, find_pair_rows(labels.pairs, audited_pairs) >= 0
        ),
        seed=seed,
        blocking=probe.collect_evidence(
            resolution, predictions, lambda pairs: resolution.decide(pairs).probabilities
        ),
    )


def estimate_rule_quality(
    resolution: Resolution,
    reference_model: FastModel,
    out_of_fold_scores: NDArray[np.float64],
    audited_pairs: Pairs,
    probe: BlockingProbe,
    seed: int,
) -> QualityEstimator:
    """Estimate the quality of written rules, whose scores are not probabilities.

    `reference_model` and `out_of_fold_scores` supply the probabilities.
    """
    labels, predictions = resolution.labels, resolution.predictions
    out_of_fold = resolution.drop_labels().decide(labels.pairs)
    is_unlabeled = ~predictions.from_label
    return QualityEstimator(
        Predictions(
            reference_model.score(predictions.pairs[is_unlabeled]),
            predictions.is_match[is_unlabeled],
        ),
        known_matches=int(predictions.is_match[~is_unlabeled].sum()),
        labeled=LabeledPredictions(
            Predictions(out_of_fold_scores, out_of_fold.is_match),
            labels.is_match,
            find_pair_rows(labels.pairs, audited_pairs) >= 0,
        ),
        seed=seed,
        blocking=probe.collect_evidence(resolution, predictions, reference_model.score),
        rule_threshold=resolution.threshold,
    )
