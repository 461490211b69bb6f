"""Checks of entity ids and their change log."""

from collections import Counter, defaultdict


def group_records(entity_of):
    groups = defaultdict(set)
    for record, entity in entity_of.items():
        groups[entity].add(record)
    return {entity: frozenset(records) for entity, records in groups.items()}


def to_rows(changes):
    return [
        (change.kind, change.entity_id, change.target_id, change.record_count) for change in changes
    ]


def check_change_log(before, after, rows):
    """Assert that `rows` of (kind, entity, target, count) are exactly one commit's differences."""
    old_groups, new_groups = group_records(before), group_records(after)
    entity_by_members = {records: entity for entity, records in new_groups.items()}
    for entity, records in old_groups.items():
        assert entity_by_members.get(records, entity) == entity
    changed = {
        entity
        for entity in old_groups | new_groups
        if old_groups.get(entity) != new_groups.get(entity)
    }
    assert {entity for row in rows for entity in row[1:3]} - {None} == changed

    def list_entities(*kinds):
        return sorted(entity for kind, entity, *_ in rows if kind in kinds)

    assert list_entities("created") == sorted(new_groups.keys() - old_groups.keys())
    assert list_entities("merged", "retired") == sorted(old_groups.keys() - new_groups.keys())
    # Each row counts the records that moved between two entities, or into or out of the tables.
    moves = Counter((before.get(record), after.get(record)) for record in before | after)
    expected_moves = {
        (source, target): count
        for (source, target), count in moves.items()
        if source != target and (source is not None or target in old_groups)
    }
    logged_moves = {
        (None, entity) if kind == "records_added" else (entity, target): count
        for kind, entity, target, count in rows
        if kind != "created"
    }
    assert logged_moves == expected_moves
    assert all(len(new_groups[row[1]]) == row[3] for row in rows if row[0] == "created")
