"""Needs the [transformer] extra, so only `make test-transformer` runs it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import RobertaConfig, RobertaModel

from battleship.model.transformer.check import samples
from battleship.model.transformer.cross_encoder import CrossEncoder
from battleship.model.transformer.datatypes import (
    LabeledTexts,
    SoftLabeledTexts,
    TrainingCollapsedError,
    TrainingConfig,
    TrainingData,
    TransformerError,
)
from battleship.model.transformer.device import Device
from battleship.model.transformer.fine_tuning import (
    compute_class_weights,
    fine_tune,
    has_collapsed,
    train_model,
)
from battleship.model.transformer.scoring import score_pairs
from battleship.model.transformer.trainer import compute_learning_rate_factor

FINE_TUNING_MODULE = "battleship.model.transformer.fine_tuning"
FLOAT32 = Device("cpu", torch.float32)
CONFIG = TrainingConfig("", epochs=2, learning_rate=1e-3, batch_size=12, max_length=512, seed=0)
SEPARABLE = LabeledTexts([("w1", "w1"), ("w2", "w2")] * 6, np.array([True, False] * 6))

torch.set_num_threads(1)


def create_tiny_model(device=FLOAT32):
    torch.manual_seed(0)
    config = RobertaConfig(
        vocab_size=1004,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=514,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )
    return CrossEncoder(RobertaModel(config), samples.create_word_tokenizer(), device)


def limit_batch_rows(max_rows, model):
    def raise_out_of_memory(module, args, inputs):
        if len(inputs["input_ids"]) > max_rows:
            raise torch.OutOfMemoryError("CUDA out of memory")

    model.network.encoder.register_forward_pre_hook(raise_out_of_memory, with_kwargs=True)
    return model


def test_truncation_keeps_both_records():
    model = create_tiny_model()
    model.tokenizer.model_max_length = 24
    pairs = [("w1 " * 5000, "w2 " * 5000), ("w1 " * 5000, "w2 w2 w2")]
    ids = model.tokenize_pairs(pairs).collate_rows(np.arange(2))["input_ids"]
    one, other = model.tokenizer.convert_tokens_to_ids(["w1", "w2"])
    assert [(int((row == one).sum()), int((row == other).sum())) for row in ids] == [
        (10, 10),
        (17, 3),
    ]


@pytest.mark.parametrize("device", [FLOAT32, Device("cpu", torch.bfloat16)], ids=str)
def test_a_score_does_not_depend_on_the_other_pairs(device):
    model, pairs = create_tiny_model(device), samples.generate_random_pairs(40).pairs
    batched = score_pairs(model, pairs).log_odds
    assert len(set(batched)) > 1
    assert [score_pairs(model, [pair]).log_odds[0] for pair in pairs] == batched.tolist()


def test_pairs_without_padding_never_share_a_batch_with_padded_ones():
    """Without padding, transformers drops the mask, and CUDA then takes another kernel."""
    model, masks = create_tiny_model(), []
    model.tokenizer.model_max_length = 24
    model.network.encoder.register_forward_pre_hook(
        lambda module, args, inputs: masks.append(inputs["attention_mask"]), with_kwargs=True
    )
    score_pairs(model, [("w1 " * 50, "w2"), ("w1 " * 17, "w2")])
    assert [mask.sum(dim=1).unique().tolist() for mask in masks] == [[24], [22]]


def test_running_out_of_memory_changes_neither_the_batch_nor_the_result():
    examples, unlimited, limited = (
        samples.generate_random_pairs(30),
        create_tiny_model(),
        limit_batch_rows(5, create_tiny_model()),
    )
    untrained = score_pairs(unlimited, examples.pairs).log_odds
    for model in (unlimited, limited):
        fine_tune(model, CONFIG, TrainingData(examples))
    expected = score_pairs(unlimited, examples.pairs).log_odds
    assert np.abs(expected - untrained).max() > 0.01
    assert score_pairs(limited, examples.pairs).log_odds == pytest.approx(expected, abs=1e-4)


def test_a_pair_that_never_fits_is_a_clear_error():
    with pytest.raises(TransformerError, match="max_length"):
        fine_tune(
            limit_batch_rows(0, create_tiny_model()),
            CONFIG,
            TrainingData(samples.generate_random_pairs(12)),
        )


def test_the_best_epoch_is_kept():
    """The validation labels are inverted, so an early epoch has the highest F1."""
    pairs, is_match = [("w1", "w1"), ("w2", "w2")] * 12, np.array([True, False] * 12)
    config = TrainingConfig(
        "", epochs=40, learning_rate=1e-3, batch_size=12, max_length=512, seed=0
    )
    last, best = create_tiny_model(), create_tiny_model()
    assert fine_tune(last, config, TrainingData(LabeledTexts(pairs, is_match))) == 40
    assert ((score_pairs(last, pairs).log_odds > 0) == is_match).all()
    epoch = fine_tune(
        best, config, TrainingData(LabeledTexts(pairs, is_match), LabeledTexts(pairs, ~is_match))
    )
    assert epoch < 40
    assert ((score_pairs(best, pairs).log_odds > 0) != is_match).any()


def test_a_checkpoint_scores_as_its_model_did(tmp_path):
    model, pairs = create_tiny_model(Device.detect()), samples.generate_random_pairs(10).pairs
    model.save(tmp_path)
    loaded = CrossEncoder.load(tmp_path)
    assert (
        score_pairs(loaded, pairs).log_odds.tolist() == score_pairs(model, pairs).log_odds.tolist()
    )


def test_pickled_weights_are_refused(tmp_path):
    model = create_tiny_model()
    model.save(tmp_path)
    (tmp_path / "model.safetensors").unlink()
    torch.save(model.network.encoder.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(TransformerError, match="safetensors"):
        CrossEncoder.from_pretrained(str(tmp_path))


@pytest.fixture
def kernel_requests(monkeypatch):
    """Record each request for hub kernels, in an environment that enables them."""
    requests = []
    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    for target in ("modeling_utils.kernelize", "integrations.hub_kernels.get_kernel_hub"):
        monkeypatch.setattr(f"transformers.{target}", lambda *args, **_: requests.append(args))
    return requests


def test_layers_are_not_replaced_by_hub_kernels(tmp_path, kernel_requests):
    create_tiny_model().save(tmp_path)
    RobertaModel.from_pretrained(tmp_path)
    assert len(kernel_requests) == 1
    assert not CrossEncoder.from_pretrained(str(tmp_path)).network.encoder.use_kernels
    assert len(kernel_requests) == 1


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
@pytest.mark.parametrize("kernel", ["kernels-community/flash-attn2@main", "flash_attention_2"])
def test_a_hub_kernel_in_the_encoder_config_is_ignored(tmp_path, kernel_requests, key, kernel):
    create_tiny_model().save(tmp_path)
    config_path = tmp_path / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {key: kernel}))
    encoder = CrossEncoder.from_pretrained(str(tmp_path)).network.encoder
    assert encoder.config._attn_implementation == "sdpa"
    assert not kernel_requests


def test_learning_rate_warms_up_then_decays_linearly():
    assert [compute_learning_rate_factor(step, 6, 2) for step in range(6)] == [
        0.5, 1, 1, 0.75, 0.5, 0.25
    ]  # fmt: skip
    assert [compute_learning_rate_factor(step, 4, 0) for step in range(4)] == [1, 0.75, 0.5, 0.25]


def test_class_weights_give_both_classes_the_same_total():
    weights = compute_class_weights(np.array([True, False, False, False]))
    assert weights == pytest.approx([2, 2 / 3, 2 / 3, 2 / 3])


def test_min_steps_adds_epochs():
    config = replace(CONFIG, batch_size=6, min_steps=9)
    assert fine_tune(create_tiny_model(), config, TrainingData(SEPARABLE)) == 5


@pytest.mark.parametrize("stabilize", [True, False])
def test_only_stabilized_training_reverses_pairs_and_clips_gradients(stabilize):
    model, first_tokens = create_tiny_model(), set()
    model.network.encoder.register_forward_pre_hook(
        lambda module, args, inputs: first_tokens.update(inputs["input_ids"][:, 1].tolist()),
        with_kwargs=True,
    )
    examples = LabeledTexts([("w1", "w2")] * 12, np.ones(12, bool))
    fine_tune(model, replace(CONFIG, epochs=1, stabilize=stabilize), TrainingData(examples))
    assert len(first_tokens) == (2 if stabilize else 1)
    gradients = [parameter.grad for parameter in model.network.parameters()]
    norm = torch.nn.utils.get_total_norm([grad for grad in gradients if grad is not None])
    assert (norm < 1.001) == stabilize


def test_soft_labels_train_pairs_that_have_no_label():
    soft_labels = SoftLabeledTexts([("w3", "w3"), ("w4", "w4")] * 6, np.array([0.9, 0.1] * 6))
    config = replace(CONFIG, learning_rate=3e-3, min_steps=60)
    model = create_tiny_model()
    fine_tune(model, config, TrainingData(SEPARABLE, soft_labels=soft_labels))
    pairs = [*SEPARABLE.pairs[:2], *soft_labels.pairs[:2]]
    assert (score_pairs(model, pairs).log_odds > 0).tolist() == [True, False, True, False]


def test_constant_and_diverged_models_count_as_collapsed():
    model = create_tiny_model()
    assert has_collapsed(model, SEPARABLE)
    torch.nn.init.constant_(model.network.head.bias, np.nan)
    assert has_collapsed(model, SEPARABLE)


def test_a_collapsed_run_is_retried(monkeypatch):
    monkeypatch.setattr(f"{FINE_TUNING_MODULE}.RETRY_MIN_STEPS", 60)
    monkeypatch.setattr(f"{FINE_TUNING_MODULE}.RETRY_MAX_LEARNING_RATE", 1.0)
    config = replace(CONFIG, epochs=1, learning_rate=6e-3, stabilize=False)
    model, _, attempt_count = train_model(create_tiny_model, config, TrainingData(SEPARABLE))
    assert attempt_count == 2
    assert ((score_pairs(model, SEPARABLE.pairs).log_odds > 0) == SEPARABLE.is_match).all()


def test_contradictory_labels_raise_after_the_last_attempt(monkeypatch):
    monkeypatch.setattr(f"{FINE_TUNING_MODULE}.RETRY_MIN_STEPS", 5)
    examples = SEPARABLE._replace(pairs=[("w1", "w1")] * 12)
    with pytest.raises(TrainingCollapsedError, match="all 3 attempts"):
        train_model(create_tiny_model, CONFIG, TrainingData(examples))
