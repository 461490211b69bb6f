"""Find the records that have the same name in another script."""

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import enumerate_runs
from battleship.linkage.corpus import BLANK, Corpus
from battleship.linkage.pairs import NO_PAIRS
from battleship.linkage.parallel import map_slices
from battleship.linkage.records import Pairs
from battleship.linkage.text.skeletons import SkeletonIndex
from battleship.linkage.text.transliteration import EncodedTexts, encode_texts

# The transliteration model scores this many skeleton neighbours of a query, and keeps the best.
# The default blocker takes KEPT_COUNT, and adaptive retrieval may take more.
SHORTLIST_SIZE, KEPT_COUNT = 50, 4


class TransliterationIndex:
    """Indexes the records at `positions` by the fields that have a transliteration, if any do."""

    def __init__(self, corpus: Corpus, positions: NDArray[np.intp]) -> None:
        self._parts: list[tuple[int, bool, NDArray[np.intp], SkeletonIndex, EncodedTexts]] = []
        for index, field in enumerate(corpus.fields):
            for is_target in (False, True) if field.traits.transliteration else ():
                selected, texts = _select_by_script(corpus, positions, index, is_target)
                if texts:
                    part = index, is_target, selected, SkeletonIndex(texts), encode_texts(texts)
                    self._parts.append(part)

    def find_links(
        self, queries: Corpus, positions: NDArray[np.intp], count: int = KEPT_COUNT
    ) -> tuple[Pairs, NDArray[np.float64]]:
        """Return links from `positions` of `queries` to indexed records, with probabilities."""
        if not self._parts:
            return NO_PAIRS, np.empty(0)
        results = map_slices(
            lambda rows: self._search(queries, positions[rows], count), len(positions)
        )
        links, probabilities = map(np.concatenate, zip(*results, strict=True))
        return links, probabilities

    def _search(
        self, queries: Corpus, positions: NDArray[np.intp], count: int
    ) -> tuple[Pairs, NDArray[np.float64]]:
        all_links, all_probabilities = [NO_PAIRS], [np.empty(0)]
        for field_index, is_target, indexed, skeletons, encoded in self._parts:
            selected, texts = _select_by_script(queries, positions, field_index, not is_target)
            model = queries.fields[field_index].traits.transliteration
            if not texts or model is None:
                continue
            pairs, _ = skeletons.search(texts, SHORTLIST_SIZE)
            probabilities = (
                model.compute_probabilities(encode_texts(texts), encoded, pairs)
                if is_target
                else model.compute_probabilities(encoded, encode_texts(texts), pairs[:, ::-1])
            )
            _, ranks = enumerate_runs(np.bincount(pairs[:, 0]))
            kept = np.lexsort((-probabilities, pairs[:, 0]))[ranks < count]
            all_links.append(np.column_stack([selected[pairs[kept, 0]], indexed[pairs[kept, 1]]]))
            all_probabilities.append(probabilities[kept])
        return np.concatenate(all_links), np.concatenate(all_probabilities)


def _select_by_script(
    corpus: Corpus, positions: NDArray[np.intp], field_index: int, is_target: bool
) -> tuple[NDArray[np.intp], list[str]]:
    """Return the `positions` whose value is in the target script or is not, and those values."""
    is_selected = corpus.is_target_script[field_index][positions] == is_target
    selected = positions[is_selected & (corpus.cells[positions, field_index] != BLANK)]
    return selected, corpus.values[corpus.cells[selected, field_index]].tolist()
