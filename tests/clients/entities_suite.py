"""Entity ids on 20,000 records that are shuffled, with 1% removed and 1% added."""

import random

import pytest

from battleship.benchmarks.people import generate_records
from tests.support.entities import check_change_log, group_records, to_rows

RECORD_COUNT, CHANGE_COUNT = 20_000, 200


@pytest.fixture(scope="module")
def snapshots():
    rng = random.Random(0)
    people = generate_records(RECORD_COUNT + CHANGE_COUNT)
    rows = [{"id": f"c{index}", **person._asdict()} for index, (_, person) in enumerate(people)]
    rng.shuffle(rows)
    return rows[:RECORD_COUNT], rng.sample(rows[CHANGE_COUNT:], RECORD_COUNT)


def check_ids_last(old_ids, session, since):
    new_ids = session.get_entity_ids()
    assert len(new_ids) == RECORD_COUNT
    assert len(new_ids.keys() - old_ids.keys()) == CHANGE_COUNT
    check_change_log(old_ids, new_ids, to_rows(session.get_entity_changes(since)))
    old_groups = group_records(old_ids)
    unchanged_count = len(old_groups.items() & group_records(new_ids).items())
    assert 0.9 * len(old_groups) < unchanged_count < len(old_groups) < RECORD_COUNT
    session.delete()


def test_ids_last_through_a_sync_and_into_a_seeded_session(client, snapshots):
    session = client.start_session(snapshots[0])
    old_ids = session.get_entity_ids()
    session.sync_records(snapshots[1])
    check_ids_last(old_ids, session, old_ids.version)

    session = client.start_session(snapshots[1])
    session.seed_entity_ids(old_ids)
    check_ids_last(old_ids, session, 0)
