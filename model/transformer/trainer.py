"""The optimization loop: AdamW with a linearly decaying learning rate, as in Ditto."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import binary_cross_entropy_with_logits

from .batching import Rows, make_training_batches, split_rows
from .cross_encoder import CrossEncoder
from .cuda_graphs import CAPTURABLE_MODEL_TYPES, GraphedBackward
from .datatypes import Progress, ProgressCallback, SoftLabeledTexts, TrainingConfig
from .device import MemoryBudget
from .tokenization import Tensors

WARMUP_FRACTION = 0.1
MAX_GRADIENT_NORM = 1.0


def compute_learning_rate_factor(step: int, step_count: int, warmup_steps: int) -> float:
    """Rise linearly to 1 over `warmup_steps`, then fall linearly to 0 at `step_count`."""
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    return (step_count - step) / (step_count - warmup_steps)


class Trainer:
    def __init__(
        self,
        model: CrossEncoder,
        config: TrainingConfig,
        examples: SoftLabeledTexts,
        example_weights: NDArray[np.float64],
    ) -> None:
        self._model, self._config = model, config
        self._example_count = len(examples.pairs)
        # Row `example_count + i` is pair `i` in reverse order.
        reversed_pairs = [(b, a) for a, b in examples.pairs] if config.stabilize else []
        self._tokens = model.tokenize_pairs([*examples.pairs, *reversed_pairs])
        self._targets = torch.tensor(examples.probabilities, dtype=torch.float32).repeat(2)
        self._weights = torch.tensor(example_weights, dtype=torch.float32).repeat(2)
        self._rng = np.random.default_rng(config.seed)
        self._parameters = list(model.network.parameters())
        model.network.zero_grad()
        self._optimizer = torch.optim.AdamW(self._parameters, fused=True)
        self._scaler = model.device.create_loss_scaler()
        # Not a bound method: a reference cycle would delay the release of GPU memory.
        self._compute_loss = partial(_compute_loss, model, self._scaler)
        self._memory_budget = MemoryBudget(config.batch_size)
        model_type = model.network.encoder.config.model_type
        is_capturable = model.device.type == "cuda" and model_type in CAPTURABLE_MODEL_TYPES
        self._graphs = (
            GraphedBackward(self._compute_loss, self._parameters)
            if is_capturable and config.use_cuda_graphs
            else None
        )
        steps_per_epoch = math.ceil(self._example_count / config.batch_size)
        self.epoch_count = max(config.epochs, math.ceil(config.min_steps / steps_per_epoch))
        self._step, self._step_count = 0, self.epoch_count * steps_per_epoch
        self._warmup_steps = int(WARMUP_FRACTION * self._step_count) if config.stabilize else 0

    def run_epoch(self, stage: str, on_progress: ProgressCallback) -> None:
        self._model.network.train()
        rows = np.arange(self._example_count)
        if self._config.stabilize:
            rows += self._example_count * self._rng.integers(2, size=len(rows))
        lengths = self._tokens.lengths[rows]
        for indices in make_training_batches(lengths, self._config.batch_size, self._rng):
            self._memory_budget.run_with_retries(partial(self._compute_gradients, rows[indices]))
            self._update_parameters()
            on_progress(Progress(stage, self._step, self._step_count))

    def _compute_gradients(self, rows: Rows, micro_batch_size: int) -> None:
        """Accumulate the gradient of the whole batch, for any `micro_batch_size`."""
        if micro_batch_size < self._config.batch_size:
            self._graphs = None  # Memory ran out, so their pool is released.
        if self._graphs:
            self._graphs.compute_gradients(self._collate_batch(rows, len(rows)))
            return
        self._optimizer.zero_grad()
        for micro_batch_rows in split_rows(rows, micro_batch_size):
            batch = self._collate_batch(micro_batch_rows, len(rows))
            self._compute_loss(self._model.device.transfer_tensors(batch)).backward()

    def _collate_batch(self, rows: Rows, batch_size: int) -> Tensors:
        labels = {"targets": self._targets[rows], "weights": self._weights[rows] / batch_size}
        return self._tokens.collate_rows(rows) | labels

    def _update_parameters(self) -> None:
        if self._config.stabilize:
            self._scaler.unscale_(self._optimizer)
            torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        factor = compute_learning_rate_factor(self._step, self._step_count, self._warmup_steps)
        self._optimizer.param_groups[0]["lr"] = self._config.learning_rate * factor
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._step += 1


def _compute_loss(model: CrossEncoder, scaler: Any, batch: Tensors) -> torch.Tensor:
    inputs = dict(batch)
    targets, weights = inputs.pop("targets"), inputs.pop("weights")
    # CUDA graph capture does not support autocast's weight cache.
    with model.device.use_mixed_precision(cache_weights=False):
        log_odds, _ = model.forward(inputs)
    loss = binary_cross_entropy_with_logits(log_odds, targets, weights, reduction="sum")
    scaled_loss: torch.Tensor = scaler.scale(loss)
    return scaled_loss
