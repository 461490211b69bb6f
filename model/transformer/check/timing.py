"""Throughput of roberta-base with random weights, against a plain float32 loop."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from transformers import RobertaForSequenceClassification, RobertaModel

from ..cross_encoder import CrossEncoder
from ..datatypes import LabeledTexts, TrainingConfig, TrainingData
from ..device import Device
from ..fine_tuning import fine_tune
from ..scoring import score_pairs
from . import baseline, samples

MIN_SPEEDUP = 3.0
# The pair counts for training and scoring. 7,200 equals 900 labels for 8 epochs.
PAIR_COUNTS = {"cpu": (120, 240), "mps": (600, 2400), "cuda": (7200, 24_000)}

type Workload = Callable[[LabeledTexts], object]


def measure_speedups(device: Device) -> Iterator[dict[str, Any]]:
    """The tuned times include tokenization and CUDA graph capture."""
    tokenizer = samples.create_word_tokenizer()
    plain = RobertaForSequenceClassification(samples.ROBERTA_BASE).to(device.type)
    tuned = CrossEncoder(RobertaModel(samples.ROBERTA_BASE), tokenizer, device)
    config = TrainingConfig("", epochs=1, learning_rate=3e-5, batch_size=12, max_length=512, seed=0)
    training_count, scoring_count = PAIR_COUNTS[device.type]

    def train_tuned(use_cuda_graphs: bool, texts: LabeledTexts) -> None:
        fine_tune(tuned, replace(config, use_cuda_graphs=use_cuda_graphs), TrainingData(texts))

    plain_rate = _measure_rate(partial(baseline.train_model, plain, tokenizer), training_count)
    rate = _measure_rate(partial(train_tuned, False), training_count)
    yield _compare_rates("training", plain_rate, rate, has_target=device.type != "cuda")
    if device.type == "cuda":
        rate = _measure_rate(partial(train_tuned, True), training_count)
        yield _compare_rates("training with CUDA graphs", plain_rate, rate)
    plain_rate = _measure_rate(
        lambda texts: baseline.score_pairs(plain, tokenizer, texts.pairs), scoring_count
    )
    rate = _measure_rate(lambda texts: score_pairs(tuned, texts.pairs), scoring_count)
    yield _compare_rates("scoring", plain_rate, rate)


def _compare_rates(
    name: str, plain_rate: float, tuned_rate: float, has_target: bool = True
) -> dict[str, Any]:
    result = {
        "workload": name,
        "plain_pairs_per_second": round(plain_rate, 1),
        "tuned_pairs_per_second": round(tuned_rate, 1),
        "speedup": round(tuned_rate / plain_rate, 2),
    }
    return result | {"passed": tuned_rate / plain_rate >= MIN_SPEEDUP} if has_target else result


def _measure_rate(workload: Workload, pair_count: int) -> float:
    workload(samples.generate_random_pairs(pair_count // 10, seed=1))  # Warm-up.
    texts = samples.generate_random_pairs(pair_count)
    start_time = _read_synchronized_clock()
    workload(texts)
    return pair_count / (_read_synchronized_clock() - start_time)


def _read_synchronized_clock() -> float:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()
