"""Carries entity numbers from one clustering to the next, and lists what changed.

A number follows the largest part of its entity. Where several numbers arrive in one cluster, the
one with the most records stays. A cluster in which none arrives gets an unused number.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from battleship.linkage.arrays import find_first_in_group

type Numbers = NDArray[np.int64]

NO_ENTITY = -1


class ChangeKind(IntEnum):
    """The values are stored in Redis. `EntityChangeKind` in entities.proto defines each kind."""

    CREATED = 1
    MERGED = 2
    SPLIT = 3
    RETIRED = 4
    RECORDS_ADDED = 5
    RECORDS_REMOVED = 6


class Membership(NamedTuple):
    """The entities of an earlier clustering, in terms of the current records."""

    # For each current record, or NO_ENTITY if it was added since.
    entity_of: Numbers
    # The entity of each record that was removed since.
    removed: Numbers


class Assignment(NamedTuple):
    entity_of: Numbers
    next_number: int
    # Four arrays of equal length: ChangeKind, entity, target entity or NO_ENTITY, record count.
    changes: Numbers


def has_changed(previous: Membership, cluster_of: Numbers) -> bool:
    """Return whether any entity of `previous` differs from the clusters."""
    return (
        len(previous.removed) > 0
        or NO_ENTITY in previous.entity_of
        or not np.array_equal(
            find_first_in_group(previous.entity_of), find_first_in_group(cluster_of)
        )
    )


def assign_entities(
    previous: Membership, cluster_of: Numbers, ranks: Numbers, next_number: int
) -> Assignment:
    """Return the entity of each record. Numbers from `next_number` on are unused.

    `ranks` is a permutation that orders the records independently of their positions. Of an
    entity's equal parts, that with the lowest rank is the largest. Of equal parts in one cluster,
    that with the lowest number stays.
    """
    record_count = len(ranks)
    by_rank = np.argsort(ranks)
    # From here, records are in rank order, and a cluster is identified by its lowest rank.
    cluster_of, old_entity_of = (
        find_first_in_group(cluster_of[by_rank]),
        previous.entity_of[by_rank],
    )
    is_old = old_entity_of != NO_ENTITY

    # A part is the intersection of an earlier entity and a cluster.
    codes, first_records, sizes = np.unique(
        (old_entity_of * record_count + cluster_of)[is_old], return_index=True, return_counts=True
    )
    entities, clusters = np.divmod(codes, record_count)
    is_largest = _mark_largest(entities, sizes, first_records)
    is_kept = is_largest & _mark_largest(clusters, sizes * is_largest, entities)

    numbers = np.full(record_count, NO_ENTITY)
    numbers[clusters[is_kept]] = entities[is_kept]
    is_new = numbers[cluster_of] == NO_ENTITY
    # Each record of a new entity uses up a number, so that one cluster's size shifts no others.
    unused_numbers = next_number + np.cumsum(is_new) - 1
    entity_of = np.where(is_new, unused_numbers[cluster_of], numbers[cluster_of])

    moves = np.stack([entities, entity_of[clusters], sizes])
    has_records_left = np.isin(previous.removed, entities)
    changes = {
        ChangeKind.CREATED: _count_records(entity_of[is_new]),
        ChangeKind.MERGED: moves[:, is_largest & ~is_kept],
        ChangeKind.SPLIT: moves[:, ~is_largest],
        ChangeKind.RETIRED: _count_records(previous.removed[~has_records_left]),
        ChangeKind.RECORDS_ADDED: _count_records(entity_of[~is_old & ~is_new]),
        ChangeKind.RECORDS_REMOVED: _count_records(previous.removed[has_records_left]),
    }
    return Assignment(
        entity_of[ranks],
        next_number + int(is_new.sum()),
        np.hstack([np.insert(columns, 0, kind, axis=0) for kind, columns in changes.items()]),
    )


def _mark_largest(groups: Numbers, sizes: Numbers, tie_breakers: Numbers) -> NDArray[np.bool_]:
    """Return a mask of each group's largest item. The lowest tie breaker wins a tie."""
    order = np.lexsort((tie_breakers, -sizes, groups))
    is_largest = np.empty(len(groups), np.bool_)
    is_largest[order] = np.diff(groups[order], prepend=-1) != 0
    return is_largest


def _count_records(entity_of: Numbers) -> Numbers:
    """Return the distinct entities, NO_ENTITY as their targets, and their record counts."""
    entities, counts = np.unique(entity_of, return_counts=True)
    return np.stack([entities, np.full_like(entities, NO_ENTITY), counts])
