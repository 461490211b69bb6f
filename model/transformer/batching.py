"""Batches of pairs of similar length, which minimize padding."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

type Rows = NDArray[np.intp]

# Tensor cores work on multiples of 8, and each distinct width costs a CUDA graph.
WIDTH_MULTIPLE = 16
# Relative noise on the lengths, so that each epoch forms different batches.
LENGTH_JITTER = 0.1


def compute_padded_widths(lengths: NDArray[np.intp], max_width: int) -> NDArray[np.intp]:
    """Pad each row by at least one token: an unpadded batch uses a different attention kernel."""
    return np.minimum((lengths // WIDTH_MULTIPLE + 1) * WIDTH_MULTIPLE, max_width)


def split_rows(rows: Rows, batch_size: int) -> list[Rows]:
    return [rows[start : start + batch_size] for start in range(0, len(rows), batch_size)]


def make_training_batches(
    lengths: NDArray[np.intp], batch_size: int, rng: np.random.Generator
) -> list[Rows]:
    jittered_lengths = lengths * rng.uniform(1 - LENGTH_JITTER, 1 + LENGTH_JITTER, len(lengths))
    batches = split_rows(np.argsort(jittered_lengths), batch_size)
    return [batches[index] for index in rng.permutation(len(batches))]


def make_scoring_batches(
    lengths: NDArray[np.intp], widths: NDArray[np.intp], tokens_per_batch: int
) -> Iterator[Rows]:
    """Put each pair into a batch whose shape depends only on that pair's width.

    Rounding depends on the shape, so this makes a score independent of the other pairs. An
    incomplete batch repeats its rows. Unpadded pairs are batched separately, so that they get the
    same attention kernel as when scored alone.
    """
    is_padded = lengths < widths
    for width in np.unique(widths)[::-1]:
        batch_size = max(tokens_per_batch // width, 1)
        for group_mask in (~is_padded, is_padded):
            for rows in split_rows(np.flatnonzero(group_mask & (widths == width)), batch_size):
                yield np.resize(rows, batch_size)
