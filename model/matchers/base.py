"""The `Matcher` protocol, and the training examples that it takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import Vector
from battleship.linkage.corpus import Corpus
from battleship.model.features.attribution import Attribution
from battleship.model.features.record_pairs import RecordPairs

# Named arrays, which can be stored without pickle. The names are part of the stored format.
type SavedState = Mapping[str, NDArray[Any]]

# From this magnitude of log-odds, context leaves a score unchanged, as for identical records.
CERTAIN_LOG_ODDS = 12.0


@dataclass(frozen=True)
class Examples:
    """Training pairs with their target probabilities. A fully trusted label has `weight` 1."""

    pairs: RecordPairs
    targets: NDArray[np.float64]
    # One for all pairs, or one for each.
    weight: float | Vector = 1.0

    @property
    def weights(self) -> Vector:
        return np.broadcast_to(self.weight, len(self.targets))

    def take(self, rows: NDArray[np.intp]) -> Examples:
        return Examples(self.pairs.take(rows), self.targets[rows], self.weights[rows])


def stack_targets_and_weights(examples: Sequence[Examples]) -> tuple[Vector, Vector]:
    targets = np.concatenate([group.targets for group in examples])
    return targets, np.concatenate([group.weights for group in examples])


class Matcher(Protocol):
    """Scores a pair from its two records alone. Immutable: `fit` and `load` return a new one."""

    def fit(self, *examples: Examples) -> Self: ...

    def score(self, pairs: RecordPairs) -> NDArray[np.float64]:
        """Return the log-odds of a match."""

    def compute_limits(self, pairs: RecordPairs) -> NDArray[np.float32]:
        """Return each pair's maximum log-odds after context, which is infinite for most."""

    def embed(self, pairs: RecordPairs) -> NDArray[np.float32]:
        """Return vectors that are close for pairs that this matcher treats alike."""

    def explain(self, pairs: RecordPairs) -> Attribution:
        """Return the contributions that sum to `score`."""

    def describe(self, corpus: Corpus) -> list[str]:
        """Return the learned rules or weights as readable lines."""

    def save(self) -> SavedState: ...

    def load(self, state: SavedState) -> Self: ...
