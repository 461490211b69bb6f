"""Tokenizers for normalized texts.

A batch of texts is tokenized as one array of code points, which is much faster than allocating a
string per token.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numba
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from battleship.linkage.kernels import RaggedArray
from battleship.linkage.text.normalization import IDEOGRAPH_RANGES, JOINERS, WHITESPACE

type Tokenizer = Callable[[str], list[str]]
type CodePoints = NDArray[np.uint32]
# Element i spans `offsets[i]` to `offsets[i + 1]`.
type Offsets = NDArray[np.int64]

# Character kinds. From _LETTER on, consecutive characters of one kind form a token.
_DELIMITER, _SKIPPED, _SINGLETON, _LETTER, _DIGIT = range(5)
_SPACE = ord(" ")


class TokenizedTexts(NamedTuple):
    """The tokens of text i are `vocabulary[ids[offsets[i] : offsets[i + 1]]]`."""

    vocabulary: list[str]  # sorted
    ids: NDArray[np.int32]  # the token ids of all texts, concatenated
    offsets: Offsets

    def to_lists(self) -> list[list[str]]:
        tokens = np.array(self.vocabulary, dtype=object)[self.ids].tolist()
        return [tokens[start:stop] for start, stop in pairwise(self.offsets.tolist())]


def tokenize_texts(texts: Sequence[str], tokenizer: Tokenizer) -> TokenizedTexts:
    """Tokenize all `texts`, in one batch if `tokenizer` supports that."""
    if isinstance(tokenizer, _CodePointTokenizer | PhoneticTokenizer):
        return tokenizer.tokenize_texts(texts)
    lists = pa.array(map(tokenizer, texts), pa.large_list(pa.large_string()), size=len(texts))
    vocabulary, ids = factorize_sorted(lists.values)
    return TokenizedTexts(vocabulary.to_pylist(), ids, lists.offsets.to_numpy())


def encode_code_points(texts: Sequence[str]) -> tuple[CodePoints, Offsets]:
    """Return the concatenated code points of `texts`, and the offset of each text."""
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)), out=offsets[1:])
    return np.frombuffer("".join(texts).encode("utf-32-le"), "<u4"), offsets


class _CodePointTokenizer(ABC):
    """A tokenizer that operates on arrays of code points."""

    @abstractmethod
    def find_spans(self, texts: Sequence[str]) -> tuple[CodePoints, Offsets, Offsets]:
        """Return the tokens' code points, the tokens' offsets, and the texts' token offsets."""

    def __call__(self, text: str) -> list[str]:
        return _decode_texts(*self.find_spans([text])[:2])

    def tokenize_texts(self, texts: Sequence[str]) -> TokenizedTexts:
        points, offsets, text_offsets = self.find_spans(texts)
        return TokenizedTexts(*_factorize_tokens(points, offsets), text_offsets)


class RunTokenizer(_CodePointTokenizer):
    """Emits each maximal run of characters of one kind as a token."""

    def __init__(self, default_kind: int, kinds: dict[int, Sequence[int]]) -> None:
        self._kinds = np.full(0x110000, default_kind, np.uint8)
        for kind, points in kinds.items():
            self._kinds[points] = kind

    def find_spans(self, texts: Sequence[str]) -> tuple[CodePoints, Offsets, Offsets]:
        return _find_runs(*encode_code_points(texts), self._kinds)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class NgramTokenizer(_CodePointTokenizer):
    """Emits character n-grams of the text without its separators.

    The text is padded with a space at each end, and every non-empty text has at least one n-gram.
    """

    size: int

    def find_spans(self, texts: Sequence[str]) -> tuple[CodePoints, Offsets, Offsets]:
        points, text_offsets = _extract_ngrams(*encode_without_separators(texts), self.size)
        return points, np.arange(0, len(points) + 1, self.size), text_offsets


@dataclass(frozen=True)
class PhoneticTokenizer:
    """Emits a phonetic code per run of letters. Digits and ideographs are kept literally."""

    encode: Callable[[str], str]

    def __call__(self, text: str) -> list[str]:
        return list(map(self._encode_run, RUN_TOKENIZER(text.lower())))

    def tokenize_texts(self, texts: Sequence[str]) -> TokenizedTexts:
        vocabulary, ids, offsets = RUN_TOKENIZER.tokenize_texts([text.lower() for text in texts])
        codes, code_of = factorize_sorted(
            pa.array(list(map(self._encode_run, vocabulary)), pa.large_string())
        )
        return TokenizedTexts(codes.to_pylist(), code_of[ids], offsets)

    def _encode_run(self, run: str) -> str:
        return self.encode(run) if run.isascii() and run.isalpha() else f"={run}"


# `kx-tg9 phone` gives `kxtg9`, `phone`.
WORD_TOKENIZER = RunTokenizer(_LETTER, {_DELIMITER: WHITESPACE, _SKIPPED: JOINERS})
# `kx-tg9 phone` gives `kx`, `tg`, `9`, `phone`.
RUN_TOKENIZER = RunTokenizer(
    _DELIMITER,
    {
        _LETTER: range(ord("a"), ord("z") + 1),
        _DIGIT: range(ord("0"), ord("9") + 1),
        _SINGLETON: np.r_[*(slice(low, high + 1) for low, high in IDEOGRAPH_RANGES)],
    },
)
TRIGRAM_TOKENIZER = NgramTokenizer(3)
_COMPACTING_TOKENIZER = RunTokenizer(_LETTER, {_SKIPPED: WHITESPACE + JOINERS})


def narrow_to_bytes(points: CodePoints, offsets: Offsets) -> RaggedArray[np.uint8]:
    """Return a byte per character. Those beyond ASCII are all 128."""
    return RaggedArray(offsets, points.clip(max=128).astype(np.uint8))


def encode_without_separators(texts: Sequence[str]) -> tuple[CodePoints, Offsets]:
    """Return `encode_code_points` of `texts` after `remove_separators`."""
    points, offsets, text_offsets = _COMPACTING_TOKENIZER.find_spans(texts)
    return points, offsets[text_offsets]


def _factorize_tokens(points: CodePoints, offsets: Offsets) -> tuple[list[str], NDArray[np.int32]]:
    # Big-endian, so that byte order equals text order.
    buffers = [None, pa.py_buffer(4 * offsets), pa.py_buffer(points.byteswap(inplace=True))]
    vocabulary, ids = factorize_sorted(
        pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
    )
    _, offset_buffer, data = vocabulary.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64, len(vocabulary) + 1) // 4
    return _decode_texts(np.frombuffer(data, ">u4", offsets[-1]), offsets), ids


def _decode_texts(points: CodePoints, offsets: Offsets) -> list[str]:
    joined = points.astype("<u4", copy=False).tobytes().decode("utf-32-le")
    return [joined[start:stop] for start, stop in pairwise(offsets.tolist())]


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _find_runs(
    points: CodePoints, input_offsets: Offsets, kinds: NDArray[np.uint8]
) -> tuple[CodePoints, Offsets, Offsets]:
    token_points, offsets = np.empty(len(points), np.uint32), np.empty(len(points) + 1, np.int64)
    text_offsets, length, count = np.zeros(len(input_offsets), np.int64), 0, 0
    for text in range(len(input_offsets) - 1):
        previous_kind = _DELIMITER
        for point in points[input_offsets[text] : input_offsets[text + 1]]:
            kind = kinds[point]
            if kind != _SKIPPED:
                # An unconditional write is faster than a branch.
                token_points[length], offsets[count] = point, length
                count += (kind != _DELIMITER) & ((kind != previous_kind) | (kind == _SINGLETON))
                length, previous_kind = length + (kind != _DELIMITER), kind
        text_offsets[text + 1] = count
    offsets[count] = length
    return token_points[:length], offsets[: count + 1], text_offsets


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _extract_ngrams(
    points: CodePoints, input_offsets: Offsets, size: int
) -> tuple[CodePoints, Offsets]:
    """Return the code points of all n-grams of the padded texts, and each text's n-gram offset."""
    text_offsets, pad = np.zeros(len(input_offsets), np.int64), int(size > 1)
    for text in range(len(input_offsets) - 1):
        length = input_offsets[text + 1] - input_offsets[text]
        text_offsets[text + 1] = text_offsets[text] + (
            max(length + 2 * pad - size + 1, 1) if length else 0
        )
    windows = np.empty((text_offsets[-1], size), np.uint32)
    for text in range(len(input_offsets) - 1):
        length = input_offsets[text + 1] - input_offsets[text]
        for start in range(text_offsets[text + 1] - text_offsets[text]):
            for offset in range(size):
                index = start + offset - pad
                point = points[input_offsets[text] + index] if 0 <= index < length else _SPACE
                windows[text_offsets[text] + start, offset] = point
    return windows.ravel(), text_offsets


def factorize_sorted(items: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    """Return the sorted distinct `items`, and each item's index among them."""
    encoded = items.dictionary_encode()
    order = pc.array_sort_indices(encoded.dictionary)
    ids = np.empty(len(order), np.int32)
    ids[order.to_numpy()] = np.arange(len(order))
    return encoded.dictionary.take(order), ids[encoded.indices.to_numpy()]
