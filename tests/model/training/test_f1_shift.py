"""The shift of the scores towards the boundary with the best expected F1."""

import random

import numpy as np
import pytest

from battleship.linkage.records import Labels, Table
from battleship.model.linker import Linker
from battleship.model.training import training_run
from tests.support.names import draw_word


def build_linker(replaced_count):
    """Return a linker for rows 2i and 2i + 1, which differ in `replaced_count` of 8 words."""
    rng = random.Random(0)
    vocabulary = [draw_word(rng) for _ in range(2000)]
    texts = []
    for _ in range(60):
        family = rng.sample(vocabulary, replaced_count)
        for _ in range(3):
            words = family + rng.sample(vocabulary, 8 - len(family))
            for _ in range(2):
                kept = rng.sample(words, 8 - rng.randint(0, replaced_count))
                texts.append(" ".join(kept + rng.sample(vocabulary, 8 - len(kept))))
    return Linker([Table({"text": texts})])


def is_true_pair(pairs):
    return pairs[:, 0] // 2 == pairs[:, 1] // 2


def train_with_and_without_shift(linker, monkeypatch, only_non_matches=False):
    initial = linker.train(Labels(linker.candidates[:0], np.empty(0, np.bool_)))
    top_pairs = initial.candidates[np.sort(np.argsort(-initial.probabilities)[:500:8])]
    pairs = top_pairs[~is_true_pair(top_pairs)] if only_non_matches else top_pairs
    labels = Labels(pairs, is_true_pair(pairs))
    shifted = linker.train(labels)
    monkeypatch.setattr(training_run, "MAX_F1_SHIFT", 0)
    return shifted, linker.train(labels)


def test_ambiguous_data_gets_more_true_matches_and_the_same_pair_scores(monkeypatch):
    shifted, plain = train_with_and_without_shift(build_linker(5), monkeypatch)

    def count_true_matches(model):
        return is_true_pair(model.candidates[model.probabilities >= 0.5]).sum()

    assert count_true_matches(shifted) > count_true_matches(plain)
    pairs = plain.candidates[:50]
    assert shifted.score_without_context(pairs) == pytest.approx(plain.score_without_context(pairs))


@pytest.mark.parametrize(("replaced_count", "only_non_matches"), [(1, False), (5, True)])
def test_nothing_is_shifted_on_clean_data_or_without_a_labeled_match(
    monkeypatch, replaced_count, only_non_matches
):
    linker = build_linker(replaced_count)
    shifted, plain = train_with_and_without_shift(linker, monkeypatch, only_non_matches)
    np.testing.assert_array_equal(shifted.probabilities, plain.probabilities)
