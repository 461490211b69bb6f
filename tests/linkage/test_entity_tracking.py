from collections import Counter, defaultdict

import numpy as np
import pytest

from battleship.linkage.entity_tracking import (
    NO_ENTITY,
    ChangeKind,
    Membership,
    assign_entities,
    has_changed,
)
from tests.support.entities import check_change_log, group_records


def commit(previous, cluster_of, next_number, rng=None):
    """Assign entities to {record: cluster}, with the records in a random order if `rng` is set."""
    records = sorted(cluster_of)
    order = rng.permutation(len(records)) if rng else np.arange(len(records))
    records = [records[index] for index in order]
    membership = Membership(
        np.array([previous.get(record, NO_ENTITY) for record in records]),
        np.array([entity for record, entity in previous.items() if record not in cluster_of], int),
    )
    clusters = np.array([cluster_of[record] for record in records])
    entity_of, next_number, changes = assign_entities(membership, clusters, order, next_number)
    assert has_changed(membership, clusters) == bool(changes.size)
    changes = [
        (ChangeKind(kind).name.lower(), entity, None if target == NO_ENTITY else target, count)
        for kind, entity, target, count in changes.T.tolist()
    ]
    return dict(zip(records, entity_of.tolist(), strict=True)), next_number, changes


def parse_groups(text):
    return {record: index for index, group in enumerate(text.split()) for record in group}


@pytest.mark.parametrize(
    ("before", "after", "expected_entities", "expected_changes"),
    [
        ("ab c", "c ab", [1, 0], []),
        ("a bc", "abc", [1], [("merged", 0, 1, 1)]),
        ("b a", "ab", [0], [("merged", 1, 0, 1)]),
        ("abc", "a bc", [9, 0], [("created", 9, None, 1), ("split", 0, 9, 1)]),
        ("abcd", "bc ad", [9, 0], [("created", 9, None, 2), ("split", 0, 9, 2)]),
        ("abc de", "ab cde", [0, 1], [("split", 0, 1, 1)]),
        # An id never moves to a smaller part, even if its largest part is merged.
        (
            "abc def",
            "abdef c",
            [1, 9],
            [("created", 9, None, 1), ("merged", 0, 1, 2), ("split", 0, 9, 1)],
        ),
        ("abcde f", "abc def", [0, 1], [("split", 0, 1, 2)]),
        ("abc de", "ade", [1], [("merged", 0, 1, 1), ("records_removed", 0, None, 2)]),
        ("a bc", "axy", [0], [("retired", 1, None, 2), ("records_added", 0, None, 2)]),
    ],
)
def test_worked_examples(before, after, expected_entities, expected_changes):
    entity_of, _, changes = commit(parse_groups(before), parse_groups(after), 9)
    assert [entity_of[group[0]] for group in after.split()] == expected_entities
    assert changes == expected_changes


def compute_expected_survivors(previous, cluster_of):
    """Apply the documented rules one entity at a time, and return {cluster: entity}."""
    arrivals = defaultdict(list)
    for entity, records in group_records(previous).items():
        sizes = Counter(cluster_of[record] for record in sorted(records) if record in cluster_of)
        for cluster, size in sizes.most_common(1):
            arrivals[cluster].append((-size, entity))
    return {cluster: min(candidates)[1] for cluster, candidates in arrivals.items()}


@pytest.mark.parametrize("seed", range(20))
def test_the_id_rules_hold_through_random_histories(seed):
    rng = np.random.default_rng(seed)
    previous, cluster_of, next_number, used_entities, kinds = {}, {}, 0, set(), set()
    for _ in range(30):
        # Records leave, return, and move between a few clusters, so ties are frequent.
        change_rate = rng.choice([0, 0.1, 0.5]) if cluster_of else 1
        for record in np.flatnonzero(rng.random(30) < change_rate).tolist():
            cluster_of[record] = int(rng.integers(-4, 14))
        cluster_of = {record: cluster for record, cluster in cluster_of.items() if cluster >= 0}
        result = commit(previous, cluster_of, next_number)
        assert commit(previous, cluster_of, next_number, rng) == result
        entity_of, next_number, changes = result

        clusters = group_records(cluster_of)
        assert set(group_records(entity_of).values()) == set(clusters.values())
        survivors = compute_expected_survivors(previous, cluster_of)
        for cluster, records in clusters.items():
            entity = entity_of[min(records)]
            assert (
                entity == survivors[cluster]
                if cluster in survivors
                else entity not in used_entities
            )
        check_change_log(previous, entity_of, changes)
        used_entities.update(entity_of.values())
        kinds.update(kind for kind, *_ in changes)
        previous = entity_of
    assert len(kinds) == len(ChangeKind)
