"""A transformer's cached scores, without a transformer."""

from types import SimpleNamespace

import numpy as np

from battleship.model.hybrid.score_cache import CachedPredictions, TransformerScoreCache
from battleship.model.transformer.datatypes import Predictions

MAX_RECORD_COUNT = 1000


def build_score_cache(pairs, log_odds):
    """All records count as distinct and unchanged. A pair's vector holds only its log-odds."""
    record_hashes = np.arange(MAX_RECORD_COUNT, dtype=np.uint64)
    predictions = Predictions(log_odds, log_odds[:, None].astype(np.float16))
    return TransformerScoreCache(
        CachedPredictions(pairs, predictions, record_hashes),
        SimpleNamespace(record_hashes=record_hashes),
        predict_texts=None,
    )
