"""The log-odds that machines' votes add to pairs."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import Vector
from battleship.linkage.pairs import NO_PAIRS, find_pair_rows
from battleship.linkage.records import Pairs
from battleship.model.matchers.base import SavedState


@dataclass(frozen=True)
class PairShifts:
    """Log-odds for distinct pairs of representatives. All other pairs have 0."""

    pairs: Pairs
    log_odds: Vector

    def get_log_odds(self, pairs: Pairs) -> NDArray[np.float64]:
        if not len(self.pairs):
            return np.zeros(len(pairs))
        # The row of an absent pair is -1, which selects the appended 0.
        return np.append(self.log_odds, 0.0)[find_pair_rows(pairs, self.pairs)]

    def save(self, name: str) -> SavedState:
        arrays: SavedState = {f"{name}_pairs": self.pairs, f"{name}_log_odds": self.log_odds}
        return arrays if len(self.pairs) else {}

    @staticmethod
    def load(state: SavedState, name: str) -> PairShifts:
        if f"{name}_pairs" not in state:
            return NO_SHIFTS
        return PairShifts(state[f"{name}_pairs"], state[f"{name}_log_odds"])


NO_SHIFTS = PairShifts(NO_PAIRS, np.empty(0))
