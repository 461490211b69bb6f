"""SimHash signatures, by which records are compared without their text (Charikar, 2002).

The Hamming distance of two signatures estimates the angle between the records' TF-IDF vectors.
"""

import numba
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from battleship.linkage.corpus import Corpus
from battleship.linkage.stored_names import TokenizerName
from battleship.offline.linking.records import digest_texts

SIGNATURE_BYTES = 64
# Under one key, a record is compared with this many others on each side, in signature order.
WINDOW_SIZE = 250

# A row of SIGNATURE_BYTES for each record.
type Signatures = NDArray[np.uint64]


def compute_signatures(corpus: Corpus) -> Signatures:
    trigrams = corpus.tokens[TokenizerName.TRIGRAM]
    vectors = csr_array(trigrams.matrix[corpus.record_text_ids], dtype=np.float32)
    vectors.data = trigrams.idf.astype(np.float32)[vectors.indices]
    bits = np.unpackbits(digest_texts(trigrams.vocabulary, SIGNATURE_BYTES), axis=1)
    return np.packbits(vectors @ (bits - np.float32(0.5)) > 0, axis=1).view(np.uint64)


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def find_nearest_rows(
    keys: NDArray[np.int64],
    signatures: Signatures,
    queries: NDArray[np.intp],
    targets: NDArray[np.intp],
    count: int,
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return each query's `count` nearest other targets with its key, or -1, and their distances.

    `queries` and `targets` are ascending rows, and `keys` is sorted.
    """
    nearest = np.full((len(queries), count), -1, np.int32)
    distances = np.full((len(queries), count), 8 * SIGNATURE_BYTES + 1, np.int32)
    target_keys = keys[targets]
    for index, query in enumerate(queries):
        middle = np.searchsorted(targets, query)
        start = max(np.searchsorted(target_keys, keys[query]), middle - WINDOW_SIZE)
        stop = min(np.searchsorted(target_keys, keys[query], side="right"), middle + WINDOW_SIZE)
        for target in targets[start:stop]:
            distance = 0
            for word in range(SIGNATURE_BYTES // 8):
                distance += _count_bits(signatures[query, word] ^ signatures[target, word])
            if target == query or distance >= distances[index, -1]:
                continue
            slot = count - 1
            while slot and distances[index, slot - 1] > distance:
                nearest[index, slot] = nearest[index, slot - 1]
                distances[index, slot] = distances[index, slot - 1]
                slot -= 1
            nearest[index, slot], distances[index, slot] = target, distance
    return nearest, distances


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _count_bits(word: np.uint64) -> int:
    """Numba has no `np.bitwise_count`. LLVM compiles this loop to one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count
