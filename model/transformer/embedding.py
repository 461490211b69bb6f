"""Text embeddings: the mean of an encoder's last hidden state, as in Sentence-BERT."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from .cross_encoder import CrossEncoder
from .datatypes import Progress, ProgressCallback

TEXTS_PER_BATCH = 64


def embed_texts(
    model: CrossEncoder, texts: Sequence[str], on_progress: ProgressCallback
) -> NDArray[np.float32]:
    """Runs in float32, so that batch composition changes a vector only by rounding error."""
    vectors = np.empty((len(texts), model.vector_size), np.float32)
    rows_by_length = np.argsort([len(text) for text in texts], kind="stable")
    model.network.eval()
    for start in range(0, len(texts), TEXTS_PER_BATCH):
        rows = rows_by_length[start : start + TEXTS_PER_BATCH]
        batch = model.tokenizer(
            [texts[row] for row in rows], padding=True, truncation=True, return_tensors="pt"
        ).to(model.device.type)
        with torch.no_grad():
            states = model.network.encoder(**batch).last_hidden_state
        mask = batch["attention_mask"].unsqueeze(-1)
        vectors[rows] = ((states * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)).cpu().numpy()
        on_progress(Progress("embedding", start + len(rows), len(texts)))
    return vectors
