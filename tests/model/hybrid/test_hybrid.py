import numpy as np
import pytest
from scipy.special import expit

from battleship.linkage.fields import align_fields
from battleship.linkage.records import Table
from battleship.model.hybrid.blending import assign_stratified_folds, fit_blend_weight, is_uncertain
from battleship.model.hybrid.models import HybridModel, TransformerModel
from battleship.model.hybrid.score_cache import (
    CachedPredictions,
    RecordSerializer,
    TransformerScoreCache,
)
from battleship.model.training.fast_model import FastModel
from battleship.model.transformer.datatypes import Predictions
from tests.support.score_cache import build_score_cache


def iter_blend_weights(predict_log_odds, trial_count=200, label_count=300):
    """Yield the fitted weights for an overconfident fast matcher with an accuracy of 75%."""
    rng = np.random.default_rng(0)
    for _ in range(trial_count):
        signs = rng.choice([-1, 1], label_count)
        fast = expit(1.4 * signs + rng.normal(0, 2, label_count))
        yield fit_blend_weight(
            fast, predict_log_odds(signs, rng.normal(size=label_count)), signs > 0
        )


@pytest.mark.parametrize("noise_std", [0, 1, 5])
def test_an_uninformed_transformer_gets_no_weight(noise_std):
    assert (
        np.mean(np.array([*iter_blend_weights(lambda signs, noise: noise_std * noise)]) > 0) < 0.03
    )


def test_a_better_transformer_gets_much_weight():
    assert min(iter_blend_weights(lambda signs, noise: 3 * signs + 2 * noise)) >= 0.5


def test_folds_stratify_a_rare_class():
    is_match = np.arange(100) % 11 == 1
    assert np.bincount(assign_stratified_folds(is_match, 3, seed=0)[is_match]).tolist() == [3, 3, 3]


def test_a_pair_serializes_identically_by_position_inline_and_reversed(linked, people):
    serializer = RecordSerializer(linked.linker.fields, linked.tables)
    left, right = people.build_table(linked.left[:1]), people.build_table(linked.right[:1])
    [(first, _)] = by_position = serializer.serialize_pairs(np.array([[0, 200]]))
    assert first == "COL name VAL {} COL street VAL {} COL city VAL {}".format(*linked.left[0])
    assert serializer.serialize_records(left, right, (0, 1)) == by_position
    assert serializer.serialize_records(right, left, (1, 0)) == by_position


def test_a_row_number_column_is_not_serialized(linked):
    numbers = {"line": [str(row) for row in range(200)]}
    numbered = [Table(numbers | dict(table.columns)) for table in linked.tables]
    pair = np.array([[0, 200]])
    plain = RecordSerializer(linked.linker.fields, linked.tables).serialize_pairs(pair)
    assert RecordSerializer(align_fields(numbered), numbered).serialize_pairs(pair) == plain


def test_cached_scores_follow_their_records_and_exclude_new_and_updated_ones(linked):
    left, right = linked.tables
    # Row 0 is new, row 1 is updated, and row 3 duplicates row 2, which was row 1.
    changed = Table(
        {name: ["new", "updated", cells[1], *cells[1:]] for name, cells in left.columns.items()}
    )
    trained, current = (
        RecordSerializer(linked.linker.fields, [table, right]) for table in (left, changed)
    )
    predictions = Predictions(np.array([3.0, 4.0]), np.empty((0, 0)))
    cached = CachedPredictions(np.array([[0, 200], [1, 201]]), predictions, trained.record_hashes)
    cache = TransformerScoreCache(cached, current, predict_texts=None)
    pairs = np.array([[0, 202], [1, 202], [2, 203], [3, 203]])
    assert cache.is_cached(pairs).tolist() == [False, False, True, True]
    assert cache.get_log_odds(pairs[2:]).tolist() == [4, 4]


def test_uncached_candidates_of_a_transformer_model_keep_the_fast_score(linked, labels):
    candidates, fast = linked.linker.candidates, linked.linker.train(labels())
    cached, uncached = candidates[::2], candidates[1::2]
    log_odds = np.linspace(-9, 9, len(cached))
    model = TransformerModel(fast, build_score_cache(cached, log_odds))
    assert model.score(cached) == pytest.approx(expit(log_odds))
    assert model.score(uncached) == pytest.approx(fast.score(uncached))
    assert expit(model.explain(candidates).log_odds) == pytest.approx(model.probabilities)
    assert expit(model.embed(candidates)[:, 0]) == pytest.approx(model.probabilities, abs=0.01)


def test_the_hybrid_explains_the_score_that_an_unseen_candidate_keeps(linked, labels):
    candidates, trained = linked.linker.candidates, linked.linker.train(labels())
    fast = FastModel(trained._context, trained.context_weights, temperature=6)
    assert is_uncertain(fast.probabilities).any()
    hybrid = HybridModel(fast, build_score_cache(candidates[:0], np.empty(0)), weight=0.5)
    assert expit(hybrid.explain(candidates).log_odds) == pytest.approx(hybrid.probabilities)


def test_the_hybrid_changes_only_uncertain_pairs_and_is_built_without_inference(linked, labels):
    candidates = linked.linker.candidates
    fast = linked.linker.train(labels())
    fast.probabilities = np.linspace(0, 1, len(candidates))
    is_cached = np.arange(len(candidates)) % 2 == 0
    cache = build_score_cache(candidates[is_cached], np.full(is_cached.sum(), 9.0))
    change = HybridModel(fast, cache, weight=0.5).probabilities - fast.probabilities
    assert ((change > 0) == (is_cached & is_uncertain(fast.probabilities))).all()
    assert (change >= 0).all()
