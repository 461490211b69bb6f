"""Options for turning probabilities into matches, clusters and merged records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from battleship.linkage.caching import cached_property

# By default, the review band extends by this factor of the threshold's odds to each side.
REVIEW_BAND_ODDS_FACTOR = 4
# An overruled match, or a pair with tied votes, is reported at this fraction of the threshold.
BELOW_THRESHOLD_FACTOR = 0.98


class Matching(StrEnum):
    MANY_TO_MANY = "many_to_many"
    ONE_TO_MANY = "one_to_many"
    MANY_TO_ONE = "many_to_one"
    ONE_TO_ONE = "one_to_one"
    STABLE_MARRIAGE = "stable_marriage"


class Clustering(StrEnum):
    CORRELATION = "correlation"
    CONNECTED_COMPONENTS = "connected_components"


class Band(StrEnum):
    ACCEPT = "accept"
    REVIEW = "review"
    REJECT = "reject"


class Keep(StrEnum):
    MOST_COMMON = "most_common"
    FIRST = "first"
    LONGEST = "longest"
    SHORTEST = "shortest"
    HIGHEST = "highest"
    LOWEST = "lowest"
    NEWEST = "newest"
    OLDEST = "oldest"
    PRIORITY = "priority"


@dataclass(frozen=True)
class Survivorship:
    """The rule that selects a column's value for a cluster's merged record."""

    keep: Keep = Keep.MOST_COMMON
    by: str = ""
    tables: tuple[str, ...] = ()
    # Columns with the same group take their values from records that agree in all of them.
    group: str = ""

    def __post_init__(self) -> None:
        if bool(self.by) != (self.keep in (Keep.NEWEST, Keep.OLDEST)):
            raise ValueError("newest and oldest need a date column in `by`, and no other rule does")
        if bool(self.tables) != (self.keep == Keep.PRIORITY):
            raise ValueError("priority needs a list of `tables`, and no other rule does")


@dataclass(frozen=True)
class DecisionOptions:
    threshold: float = 0.5
    accept_from: float | None = None
    reject_below: float | None = None
    matching: Matching = Matching.MANY_TO_MANY
    clustering: Clustering = Clustering.CORRELATION
    # By column name. "*" applies to all other columns.
    survivorship: Mapping[str, Survivorship] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise ValueError(f"threshold must be above 0 and below 1, not {self.threshold:g}")
        bounds = [bound for bound in (self.reject_below, self.accept_from) if bound is not None]
        if not all(0 < bound <= 1 for bound in bounds):
            raise ValueError("reject_below and accept_from must be above 0 and at most 1")
        if bounds != sorted(bounds):
            raise ValueError(
                f"reject_below cannot be above accept_from: {bounds[0]:g} > {bounds[1]:g}"
            )

    @cached_property
    def review_band(self) -> tuple[float, float]:
        """The bounds of the review band. It always includes `threshold`."""
        low = self.reject_below or _scale_odds(1 / REVIEW_BAND_ODDS_FACTOR, self.threshold)
        high = self.accept_from or _scale_odds(REVIEW_BAND_ODDS_FACTOR, self.threshold)
        return min(low, self.threshold), max(high, self.threshold)

    @property
    def tie_probability(self) -> float:
        """The probability reported for a pair with tied votes: below `threshold`."""
        return self.threshold * BELOW_THRESHOLD_FACTOR

    def get_band(self, probability: float) -> Band:
        low, high = self.review_band
        if probability >= high:
            return Band.ACCEPT
        return Band.REJECT if probability < low else Band.REVIEW


def _scale_odds(factor: float, probability: float) -> float:
    return factor * probability / (factor * probability + 1 - probability)
