"""Dictionary-encoded columns of text, and pattern searches over many texts.

A table has far fewer distinct values than cells, and most values need no special treatment. Work
in Python is therefore limited to the distinct values that a pattern selects.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from battleship.linkage.arrays import factorize_texts, iter_slices
from battleship.linkage.parallel import SLICE_ROWS, map_slices

# For fewer texts, compiling a pattern in Arrow takes longer than the work that it saves.
MIN_SEARCHED_TEXTS = 1000


@dataclass(frozen=True, eq=False)
class TextColumn(Sequence[str]):
    """Row i is `dictionary[ids[i]]`. Each entry of `dictionary` is used, and may repeat."""

    dictionary: list[str]
    ids: NDArray[np.int32]

    @staticmethod
    def from_texts(texts: Sequence[str]) -> TextColumn:
        return texts if isinstance(texts, TextColumn) else TextColumn(*factorize_texts(texts))

    @staticmethod
    def from_arrow(texts: pa.ChunkedArray) -> TextColumn:
        encoded = texts.combine_chunks().dictionary_encode()
        return TextColumn(encoded.dictionary.to_pylist(), encoded.indices.to_numpy())

    def __len__(self) -> int:
        return len(self.ids)

    @overload
    def __getitem__(self, rows: int) -> str: ...

    @overload
    def __getitem__(self, rows: slice) -> list[str]: ...

    def __getitem__(self, rows: int | slice) -> str | list[str]:
        if isinstance(rows, slice):
            return list(map(self.dictionary.__getitem__, self.ids[rows].tolist()))
        return self.dictionary[int(self.ids[rows])]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self[rows] for rows in iter_slices(len(self), SLICE_ROWS))


def get_dictionary(texts: Sequence[str]) -> list[str]:
    """Return each of `texts` at least once, and mostly only once."""
    return texts.dictionary if isinstance(texts, TextColumn) else list(dict.fromkeys(texts))


def replace_texts(texts: Sequence[str], replace: Callable[[str], str]) -> Sequence[str]:
    """Return `replace` of each of `texts`. A TextColumn stays encoded."""
    if isinstance(texts, TextColumn):
        return TextColumn(list(map(replace, texts.dictionary)), texts.ids)
    return list(map(replace, texts))


def screen_texts(texts: Sequence[str], *, required: str, excluded: str) -> NDArray[np.bool_]:
    """Return a mask of `texts` that have the RE2 pattern `required`, and not `excluded`.

    It is false for all texts of a short list, and for texts that are not ASCII, on which RE2 and
    `re` disagree. Callers use it to skip a slower function whose result they can predict.
    """
    if len(texts) < MIN_SEARCHED_TEXTS:
        return np.zeros(len(texts), np.bool_)
    mask = np.fromiter(map(str.isascii, texts), np.bool_, len(texts))
    array = pa.array(list(compress(texts, mask.tolist())), pa.large_string())

    def screen_slice(rows: slice) -> pa.BooleanArray:
        patterns = required, excluded
        return pc.and_not(*(pc.match_substring_regex(array[rows], p) for p in patterns))

    mask[mask] = np.concatenate(map_slices(screen_slice, len(array), SLICE_ROWS))
    return mask
