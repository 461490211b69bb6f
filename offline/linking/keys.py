"""Routing keys: records that share a rare key are sent to the same partition."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from battleship.clients.errors import InvalidInput
from battleship.linkage.arrays import enumerate_runs
from battleship.linkage.blocking.keys import compute_blocking_key
from battleship.linkage.corpus import Corpus
from battleship.linkage.options.blocking import Blocker, BlockingOptions, KeyPart
from battleship.linkage.text.skeletons import list_skeleton_keys
from battleship.linkage.text.token_sets import TokenSets, build_token_sets
from battleship.linkage.text.tokenizers import TRIGRAM_TOKENIZER, WORD_TOKENIZER
from battleship.offline.linking.records import hash_texts

# A record is routed by at most this many of its words.
MAX_WORD_KEYS = 6


class KeySource(NamedTuple):
    """A blocker's key or, without one, the words of `column` or of the whole record."""

    column: str
    key: tuple[KeyPart, ...]

    @property
    def max_key_count(self) -> int:
        return 1 if self.key else MAX_WORD_KEYS


def get_key_sources(options: BlockingOptions) -> list[KeySource]:
    blockers = options.blockers or [Blocker()]
    for blocker in blockers:
        if blocker.method in ("sorted_neighbourhood", "embedding"):
            raise InvalidInput(
                f"The model blocks by {blocker.method}, which needs all records in one part. "
                "Raise the part size, or use a model that blocks by tfidf, tokens or key."
            )
    return list(dict.fromkeys(KeySource(blocker.column, blocker.key) for blocker in blockers))


def compute_keys(
    corpus: Corpus, sources: Sequence[KeySource]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the slot and the hash of every key. There is one slot per record and source."""
    slots, keys = [], []
    for index, source in enumerate(sources):
        if source.key:
            key_texts = _build_key_texts(corpus, source.key)
            parts = [build_token_sets(key_texts, lambda key: [key] * bool(key.strip()))]
        else:
            parts = _tokenize_texts(_build_word_texts(corpus, source.column))
        for token_sets in parts:
            rows, tokens = token_sets.matrix.nonzero()
            slots.append(rows.astype(np.int64) * len(sources) + index)
            keys.append(hash_texts(token_sets.vocabulary, salt=index)[tokens])
    distinct = pa.table({"slot": np.concatenate(slots), "key": np.concatenate(keys)})
    distinct = distinct.group_by(["slot", "key"], use_threads=False).aggregate([])
    return distinct["slot"].to_numpy(), distinct["key"].to_numpy()


def select_rarest_keys(
    slots: NDArray[np.int64], keys: NDArray[np.int64], counts: NDArray[np.int64], max_count: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the slots and keys with the lowest `counts` in each slot.

    A key with a count above `max_count` is combined with the next rarest one.
    """
    order = np.lexsort((keys, counts, slots))
    slots, keys, counts = slots[order], keys[order], counts[order]
    lengths = np.unique(slots, return_counts=True)[1]
    slot_index, rank = enumerate_runs(lengths)
    is_last = rank == lengths[slot_index] - 1
    # The last key of a slot has no next one, so it is combined with the first frequent one. Of
    # three frequent keys, any two then form a key. An only frequent key takes the previous one.
    frequent_counts = np.bincount(slot_index, counts > max_count).astype(np.int64)[slot_index]
    offsets = np.maximum(frequent_counts - 1, 1).clip(max=rank)
    last_partners = keys[np.arange(len(keys)) - offsets] * (rank > 0)
    partners = np.where(is_last, last_partners, np.roll(keys, -1))
    keys = np.where(counts > max_count, keys ^ partners, keys)
    return slots[rank < MAX_WORD_KEYS], keys[rank < MAX_WORD_KEYS]


def _build_word_texts(corpus: Corpus, column: str) -> list[str]:
    """Return each record's text in `column`. A whole record also has its names' skeletons.

    Two scripts share no words, so only the skeletons route a name to its transliteration.
    """
    texts: list[str] = corpus.texts[corpus.get_text_ids(column)].tolist()
    for index, field in enumerate(corpus.fields):
        if field.traits.transliteration and not column:
            names = corpus.texts[corpus.cells[:, index]]
            skeletons = (" ".join(list_skeleton_keys(name)) for name in names)
            texts = list(map(" ".join, zip(texts, skeletons, strict=True)))
    return texts


def _tokenize_texts(texts: Sequence[str]) -> list[TokenSets]:
    """Return the words, and the trigrams of the texts so short that one typo would lose them."""
    words = build_token_sets(texts, WORD_TOKENIZER)
    is_short = (np.diff(words.matrix.indptr) <= 2).tolist()
    short_texts = [text * is_kept for text, is_kept in zip(texts, is_short, strict=True)]
    return [words, build_token_sets(short_texts, TRIGRAM_TOKENIZER)]


def _build_key_texts(corpus: Corpus, key: Sequence[KeyPart]) -> list[str]:
    parts = (
        [
            compute_blocking_key(text, part)
            for text in corpus.texts[corpus.get_text_ids(part.column)]
        ]
        for part in key
    )
    return list(map(" ".join, zip(*parts, strict=True)))
