"""The core data types: tables, pairs and labels.

A record is identified by its position: its row number in the concatenation of all tables. Record
ids never reach the algorithms, so they cannot become features.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, repeat
from typing import overload

import numpy as np
from numpy.typing import NDArray

# Shape (n, 2): two record positions per row, the smaller first.
type Pairs = NDArray[np.int64]


@dataclass(frozen=True)
class Table:
    """The raw values of one table's compared columns. An empty string is a missing value."""

    columns: Mapping[str, Sequence[str]]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def take(self, rows: Sequence[int]) -> Table:
        return Table({name: [cells[row] for row in rows] for name, cells in self.columns.items()})

    def slice_rows(self, rows: slice) -> Table:
        return Table({name: cells[rows] for name, cells in self.columns.items()})

    def sample_rows(self, max_count: int) -> Table:
        """Return at most `max_count` evenly spaced rows."""
        return self.slice_rows(slice(None, None, -(-len(self) // max_count) or 1))

    def apply_edits(self, rows: Mapping[int, Sequence[str]]) -> Table:
        """Return a view with `rows` replaced. Rows past the end must follow it without a gap."""
        row_count = max(len(self), max(rows, default=-1) + 1)
        return Table(
            {
                name: _EditedColumn(cells, {row: rows[row][index] for row in rows}, row_count)
                for index, (name, cells) in enumerate(self.columns.items())
            }
        )


@dataclass(frozen=True, eq=False)
class _EditedColumn(Sequence[str]):
    base: Sequence[str]
    edits: Mapping[int, str]
    row_count: int

    def __len__(self) -> int:
        return self.row_count

    @overload
    def __getitem__(self, rows: int) -> str: ...

    @overload
    def __getitem__(self, rows: slice) -> list[str]: ...

    def __getitem__(self, rows: int | slice) -> str | list[str]:
        if isinstance(rows, slice):
            return [self[row] for row in range(self.row_count)[rows]]
        return self.edits[rows] if rows in self.edits else self.base[rows]

    def __iter__(self) -> Iterator[str]:
        return map(self.edits.get, range(self.row_count), chain(self.base, repeat("")))


def apply_row_edits(
    columns: Iterable[Sequence[str]], rows: Mapping[int, Sequence[str]]
) -> list[list[str]]:
    """Return a copy of `columns` with `rows` replaced. Rows past the end are appended in order."""
    copied = [list(cells) for cells in columns]
    for row, values in sorted(rows.items()):
        for cells, value in zip(copied, values, strict=True):
            cells[row : row + 1] = [value]
    return copied


def remove_rows(columns: Iterable[Sequence[str]], rows: Collection[int]) -> list[list[str]]:
    """Return a copy of `columns` without `rows`."""
    removed_rows = np.fromiter(rows, np.intp)
    return [
        list(compress(cells, make_keep_mask(len(cells), removed_rows).tolist()))
        for cells in columns
    ]


def make_keep_mask(count: int, removed_rows: Sequence[int] | NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return a mask of length `count` that is false at `removed_rows`."""
    is_kept = np.ones(count, np.bool_)
    is_kept[removed_rows] = False
    return is_kept


@dataclass(frozen=True)
class Votes:
    """Match and non-match votes, sorted by pair and labeler. A pair can have several."""

    pairs: Pairs
    is_match: NDArray[np.bool_]
    # The factor on each vote's evidence, which is 1 for an ordinary vote.
    weights: NDArray[np.float64]
    labeler_indices: NDArray[np.intp]
    labelers: Sequence[str]


@dataclass(frozen=True)
class Labels:
    """Labeled pairs, sorted by position, so that results do not depend on the labeling order."""

    pairs: Pairs
    is_match: NDArray[np.bool_]
    # Pairs with as many match votes as non-match votes. They are not in `pairs` and train nothing.
    tied_pairs: Pairs = field(default_factory=lambda: np.empty((0, 2), np.int64))
    # People's votes on `pairs` and `tied_pairs`. Without them, training trusts every label.
    human_votes: Votes | None = None
    # Evidence for training and for the scores. It decides no pair.
    machine_votes: Votes | None = None
    # Machines' unsure answers, whose `is_match` and `weights` have no meaning.
    machine_abstentions: Votes | None = None
