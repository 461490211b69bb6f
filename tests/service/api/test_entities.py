"""Commits of entity ids across replicas, and what they store in Redis."""

from compression import zstd
from contextlib import suppress

import pytest

from battleship.clients import Client, NotFound
from battleship.service.common import limits
from battleship.service.store.keys import get_session_keys
from tests.support.entities import check_change_log, to_rows

ROWS = [{"id": f"customer-{name}", "name": name} for name in ("kettle", "sofa", "drill", "piano")]
KETTLE, SOFA, DRILL, PIANO = (row["id"] for row in ROWS)


@pytest.fixture
def session(in_process_address):
    with Client(in_process_address) as client:
        yield client.start_session(ROWS)


@pytest.mark.parametrize("adds_record", [False, True])
def test_a_commit_that_loses_a_race_adopts_the_newer_one(
    session, start_replica, store, monkeypatch, adds_record
):
    other = Client(start_replica().address).session(session.id)
    first = session.get_entity_ids()
    session.submit_labels([(KETTLE, SOFA, True)])
    commit, winners = store.entities.commit, []

    def commit_after_the_other_replica(*arguments):
        monkeypatch.undo()
        if adds_record:
            other.add_records([{"id": "new", "name": "yacht"}])
        other.submit_labels([(DRILL, PIANO, True)])
        winners.append(other.get_entity_ids())
        return commit(*arguments)

    monkeypatch.setattr(store.entities, "commit", commit_after_the_other_replica)
    entity_ids = session.get_entity_ids()
    assert ([entity_ids], entity_ids.version) == (winners, 2)
    assert entity_ids["left", DRILL] == entity_ids["left", PIANO]
    check_change_log(first, entity_ids, to_rows(session.get_entity_changes(since=1)))


def test_redis_has_no_record_ids_does_not_grow_and_loses_the_key_on_deletion(session, store):
    key = get_session_keys(session.id).entities
    session.get_entity_ids()
    stored = store.redis.hgetall(key)
    session.rebuild()
    session.get_entity_ids()
    assert store.redis.hgetall(key) == stored
    for value in stored.values():
        with suppress(zstd.ZstdError):
            value = zstd.decompress(value)
        assert b"customer" not in value
    session.delete()
    assert not store.redis.exists(key)
    with pytest.raises(NotFound):
        session.get_entity_changes(commit=False)


def test_committed_ids_are_read_in_pages_without_a_matcher(start_replica, monkeypatch):
    replica = start_replica()
    session = Client(replica.address).start_session(ROWS)
    expected = session.get_entity_ids(), session.get_entity_changes()
    replica.stop_matcher()
    monkeypatch.setattr(limits, "RESPONSE_BYTES", 1)
    assert (
        session.get_entity_ids(commit=False),
        session.get_entity_changes(commit=False),
    ) == expected
