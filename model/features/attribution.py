"""Attributions: named contributions that sum to each pair's log-odds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from battleship.linkage.arrays import Vector

MAX_CONTRIBUTIONS = 20


class SourceKind(StrEnum):
    BASE = "base"
    COLUMN = "column"
    RECORD = "record"
    SHARED_TOKEN = "shared_token"
    UNSHARED_TOKEN = "unshared_token"
    RULE = "rule"
    VETO = "veto"
    CONTEXT = "context"
    TRANSFORMER = "transformer"
    MACHINE_VOTES = "machine_votes"
    OVERRULED = "overruled"
    OTHER = "other"


class AttributionSource(NamedTuple):
    kind: SourceKind
    name: str = ""


class Contribution(NamedTuple):
    kind: SourceKind
    name: str
    log_odds: float


@dataclass(frozen=True)
class Attribution:
    """A sparse matrix with a row for each pair and a column for each of `sources`.

    A source may occur in several columns.
    """

    sources: Sequence[AttributionSource]
    contributions: csr_array

    @classmethod
    def from_columns(cls, columns: Mapping[AttributionSource, Vector]) -> Attribution:
        return cls(list(columns), csr_array(np.column_stack(list(columns.values()))))

    def __add__(self, other: Attribution) -> Attribution:
        return Attribution(
            [*self.sources, *other.sources],
            hstack([self.contributions, other.contributions], "csr"),
        )

    def __truediv__(self, divisor: float) -> Attribution:
        return Attribution(self.sources, self.contributions / divisor)

    @property
    def log_odds(self) -> Vector:
        return np.asarray(self.contributions.sum(axis=1))

    def get_contribution(self, source: AttributionSource) -> Vector:
        """Return each pair's total contribution from `source`."""
        return np.asarray(
            self.contributions
            @ np.array([column_source == source for column_source in self.sources], float)
        )

    def mask_rows(self, mask: NDArray[np.bool_]) -> Attribution:
        """Return a copy that is zero in the rows where `mask` is false."""
        return Attribution(self.sources, csr_array(self.contributions * mask[:, None]))

    def add_adjustment(
        self, source: AttributionSource, log_odds: Vector, mask: NDArray[np.bool_]
    ) -> Attribution:
        """Return a copy in which `source` moves the rows in `mask` to `log_odds`."""
        return self + Attribution.from_columns(
            {source: np.where(mask, log_odds - self.log_odds, 0)}
        )

    def rank_contributions(self) -> list[list[Contribution]]:
        """Return each pair's contributions by descending magnitude, at most MAX_CONTRIBUTIONS."""
        source_indices = {source: index for index, source in enumerate(dict.fromkeys(self.sources))}
        sources, entries = list(source_indices), self.contributions.tocoo()
        columns = np.array([source_indices[source] for source in self.sources])[entries.col]
        merged = csr_array((entries.data, (entries.row, columns)), entries.shape)
        contributions = [
            Contribution(sources[column].kind, sources[column].name, log_odds)
            for column, log_odds in zip(merged.indices.tolist(), merged.data.tolist(), strict=True)
        ]
        return [
            _rank_and_truncate(contributions[start:stop]) for start, stop in pairwise(merged.indptr)
        ]


def _rank_and_truncate(contributions: list[Contribution]) -> list[Contribution]:
    """Sort by descending magnitude, and sum the items past the limit into one OTHER item."""
    ranked = sorted(
        (item for item in contributions if item.log_odds), key=lambda item: -abs(item.log_odds)
    )
    if len(ranked) <= MAX_CONTRIBUTIONS:
        return ranked
    remainder = sum(item.log_odds for item in ranked[MAX_CONTRIBUTIONS - 1 :])
    return [*ranked[: MAX_CONTRIBUTIONS - 1], Contribution(SourceKind.OTHER, "", remainder)]
