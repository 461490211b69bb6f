"""How well short codes occur in longer texts: RapidFuzz's `partial_ratio`, on arrays of bytes.

It scores all windows of a text at once in SIMD lanes, and needs no string objects and no GIL.
"""

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.kernels import (
    RaggedArray,
    compile_without_allocation,
    count_set_bits,
    prefetch_list,
)
from battleship.linkage.text.token_sets import MAX_CODE_LENGTH

# The window count is rounded up to a multiple of this, so that no scalar remainder loop runs.
_LANE_COUNT = 32
_PREFETCH_DISTANCE = 4

type Bytes = NDArray[np.uint8]
type Masks = NDArray[np.uint32]


def compute_partial_matches(
    codes: RaggedArray[np.uint8],
    code_ids: NDArray[np.int32],
    texts: RaggedArray[np.uint8],
    text_ids: NDArray[np.int64],
) -> NDArray[np.float32]:
    """Return the best Indel similarity of each of `code_ids` to a window of its `text_ids`.

    A code has at most MAX_CODE_LENGTH bytes.
    """
    scores = np.empty(len(code_ids), np.float32)
    max_size = int((texts.starts[text_ids + 1] - texts.starts[text_ids]).max(initial=0))
    buffers = (np.zeros(max_size + 3 * MAX_CODE_LENGTH + _LANE_COUNT, np.uint32) for _ in range(2))
    _fill_scores(codes, code_ids, texts, text_ids, np.zeros(256, np.uint32), *buffers, scores)
    return scores


@compile_without_allocation  # type: ignore[untyped-decorator]
def _fill_scores(
    codes: RaggedArray[np.uint8],
    code_ids: NDArray[np.int32],
    texts: RaggedArray[np.uint8],
    text_ids: NDArray[np.int64],
    masks_by_byte: Masks,
    masks: Masks,
    states: Masks,
    scores: NDArray[np.float32],
) -> None:
    for row in range(len(scores)):
        ahead = min(row + _PREFETCH_DISTANCE, len(scores) - 1)
        prefetch_list(codes.starts, codes.items, code_ids[ahead])
        prefetch_list(texts.starts, texts.items, text_ids[ahead])
        code = codes.items[codes.starts[code_ids[row]] : codes.starts[code_ids[row] + 1]]
        text = texts.items[texts.starts[text_ids[row]] : texts.starts[text_ids[row] + 1]]
        score = 0.0
        if len(code) <= len(text):
            score = _score_windows(code, text, masks_by_byte, masks, states)
        if 0 < len(text) <= len(code):
            score = max(score, _score_windows(text, code, masks_by_byte, masks, states))
        scores[row] = score


@compile_without_allocation  # type: ignore[untyped-decorator]
def _score_windows(
    pattern: Bytes, text: Bytes, masks_by_byte: Masks, masks: Masks, states: Masks
) -> float:
    """Return the best similarity to a window of the pattern's size, which may overhang `text`.

    Each window has one of `states` in Hyyrö's bit-parallel longest common subsequence.
    """
    size, window_count = len(pattern), len(text) + len(pattern) - 1
    states = states[: -(-window_count // _LANE_COUNT) * _LANE_COUNT]
    for index, byte in enumerate(pattern):
        masks_by_byte[byte] |= np.uint32(1 << index)
    masks[: len(states) + size] = 0
    text_masks = masks[size - 1 :]
    for index in range(len(text)):
        text_masks[index] = masks_by_byte[text[index]]
    for byte in pattern:
        masks_by_byte[byte] = 0
    states[:] = 0xFFFFFFFF
    for offset in range(size):
        shifted = masks[offset:]
        for window in range(len(states)):
            matches = np.uint32(states[window] & shifted[window])
            states[window] = np.uint32(states[window] + matches) | np.uint32(
                states[window] - matches
            )
    common_length = np.uint32(0)
    for window in range(len(states)):
        states[window] = count_set_bits(np.uint32(~states[window]))
        common_length = max(common_length, states[window])
    # An overhanging window is shorter, and so has a higher similarity for the same common length.
    total_length = 2 * size
    for length in range(1, size):
        overhanging = max(states[length - 1], states[window_count - length])
        if overhanging * total_length > common_length * (size + length):
            common_length, total_length = overhanging, size + length
    return float(2 * common_length / total_length)
