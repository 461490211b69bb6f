"""Record pairs in edited tables. Only the pairs with an edited record are compared again."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.caching import cached_property
from battleship.linkage.pairs import is_true_for_both
from battleship.linkage.records import Pairs
from battleship.model.features.composite_pairs import CompositePairs, Parts
from battleship.model.features.record_pairs import RecordPairs
from battleship.model.incremental.edit_overlay import EditOverlay


@dataclass(frozen=True)
class OverlayPairs(CompositePairs):
    """`pairs` are positions in `overlay`. `corpus` supplies only the fields and the vocabulary."""

    overlay: EditOverlay = field(kw_only=True)
    # Pairs of the base corpus whose features are cached.
    base_pairs: RecordPairs | None = None

    def get_parts(self) -> Parts:
        return self._parts

    def to_standalone(self) -> RecordPairs:
        positions = np.unique(self.pairs)
        return RecordPairs(
            self.overlay.build_corpus(positions), np.searchsorted(positions, self.pairs)
        )

    def _derive_pairs(self, pairs: Pairs, rows: NDArray[np.intp]) -> RecordPairs:
        """Take the features from `base_pairs`, since those of `self` would be a copy of them."""
        base_pairs = self.base_pairs
        if base_pairs is not None:
            base_positions = self.overlay.base_position_of[pairs]
            base_pairs = base_pairs.select_pairs(base_positions[(base_positions >= 0).all(axis=1)])
        return OverlayPairs(self.corpus, pairs, overlay=self.overlay, base_pairs=base_pairs)

    @cached_property
    def _parts(self) -> Parts:
        """The pairs split among ordinary corpora, and each pair's row in their concatenation."""
        base_positions, is_edited = (
            self.overlay.base_position_of[self.pairs],
            ~is_true_for_both(self.overlay.base_position_of >= 0, self.pairs),
        )
        order = np.full(len(base_positions), -1)
        parts = []
        if self.base_pairs is not None:
            parts.append(self.base_pairs)
            order[~is_edited] = self.base_pairs.find(base_positions.compress(~is_edited, axis=0))
        is_uncached = ~is_edited & (order < 0)
        # Comparing takes milliseconds even for no pairs.
        if is_uncached.any() or not len(base_positions):
            parts.append(RecordPairs(self.corpus, base_positions[is_uncached]))
        if is_edited.any():
            edited = OverlayPairs(self.corpus, self.pairs[is_edited], overlay=self.overlay)
            parts.append(edited.to_standalone())
        rows = np.concatenate([np.flatnonzero(is_uncached), np.flatnonzero(is_edited)])
        order[rows] = sum(len(part.pairs) for part in parts) - len(rows) + np.arange(len(rows))
        return parts, order
