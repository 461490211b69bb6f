"""Batched inference in which a pair's score is independent of the other pairs."""

from functools import partial

import numpy as np
import torch

from .batching import make_scoring_batches
from .cross_encoder import CrossEncoder
from .datatypes import Predictions, Progress, ProgressCallback, TextPairs, ignore_progress
from .device import MemoryBudget
from .tokenization import TokenizedPairs

# Large enough to saturate each device. A single pair costs as much as a full batch.
TOKENS_PER_BATCH = {"cpu": 512, "mps": 2048, "cuda": 16384}
# Bounds the memory of the tokenized pairs.
PAIRS_PER_CHUNK = 32_768


def score_pairs(
    model: CrossEncoder, pairs: TextPairs, on_progress: ProgressCallback = ignore_progress
) -> Predictions:
    predictions = _allocate_predictions(model, len(pairs))

    def report_chunk_progress(start: int, progress: Progress) -> None:
        on_progress(Progress(progress.stage, start + progress.done, len(pairs)))

    for start in range(0, len(pairs), PAIRS_PER_CHUNK):
        rows = slice(start, start + PAIRS_PER_CHUNK)
        predictions.log_odds[rows], predictions.vectors[rows] = score_tokens(
            model, model.tokenize_pairs(pairs[rows]), partial(report_chunk_progress, start)
        )
    return predictions


def score_tokens(
    model: CrossEncoder, tokens: TokenizedPairs, on_progress: ProgressCallback = ignore_progress
) -> Predictions:
    model.network.eval()
    # One autocast context for all batches, so that the weights are cast only once.
    with torch.no_grad(), model.device.use_mixed_precision():
        budget = MemoryBudget(TOKENS_PER_BATCH[model.device.type])
        return budget.run_with_retries(partial(_score_batches, model, tokens, on_progress))


def _score_batches(
    model: CrossEncoder,
    tokens: TokenizedPairs,
    on_progress: ProgressCallback,
    tokens_per_batch: int,
) -> Predictions:
    pair_count, scored_count = len(tokens.lengths), 0
    predictions = _allocate_predictions(model, pair_count)
    for rows in make_scoring_batches(tokens.lengths, tokens.widths, tokens_per_batch):
        log_odds, vectors = model.forward(model.device.transfer_tensors(tokens.collate_rows(rows)))
        predictions.log_odds[rows] = log_odds.cpu().numpy()
        predictions.vectors[rows] = vectors.half().cpu().numpy()
        scored_count += len(set(rows))
        on_progress(Progress("scoring", scored_count, pair_count))
    return predictions


def _allocate_predictions(model: CrossEncoder, count: int) -> Predictions:
    return Predictions(np.empty(count), np.empty((count, model.vector_size), np.float16))
