"""Entity ids through the Python client. Labels decide the clusters, so the model does not."""

import asyncio
import gzip
import json
import random
from itertools import combinations

import pandas as pd
import pytest

from battleship.clients import AsyncClient, BattleshipError, InvalidInput, NotFound
from battleship.clients.entity_results import SeedSummary
from tests.support.entities import check_change_log, group_records, to_rows

NAMES = {"a": "kettle", "b": "sofa", "c": "drill", "d": "piano", "e": "yacht", "f": "mug"}


def create_records(ids):
    return [{"id": record_id, "name": NAMES[record_id]} for record_id in ids]


def set_clusters(session, text):
    """Label every pair, so that the clusters are the words of `text`."""
    cluster_of = {record_id: word for word in text.split() for record_id in word}
    pairs = combinations(cluster_of, 2)
    session.submit_labels([(*pair, cluster_of[pair[0]] == cluster_of[pair[1]]) for pair in pairs])


def get_ids(session, **options):
    return {key.id: entity for key, entity in session.get_entity_ids(**options).items()}


@pytest.fixture
def start(client):
    sessions = []

    def start(text):
        sessions.append(client.start_session(create_records(text.replace(" ", ""))))
        set_clusters(sessions[-1], text)
        return sessions[-1]

    yield start
    for session in sessions:
        session.delete()


def test_linked_tables_get_the_same_first_ids_in_any_row_order(client, session, sample):
    entity_ids = session.get_entity_ids()
    assert len(entity_ids) == len(sample.left) + len(sample.right)
    assert entity_ids.version == 1
    assert set(group_records(entity_ids).values()) == set(
        group_records(session.master_ids()).values()
    )
    merged_ids = {record.cluster_id for record in session.merged_records()}
    assert set(entity_ids.to_arrow()["cluster_id"].to_pylist()) == merged_ids

    shuffled = client.start_session(
        *(random.Random(0).sample(rows, len(rows)) for rows in (sample.left, sample.right))
    )
    first, second = (
        {records: entity for entity, records in group_records(ids).items()}
        for ids in (entity_ids, shuffled.get_entity_ids())
    )
    shuffled.delete()
    common = first.keys() & second.keys()
    assert len(common) > 0.9 * len(first)
    assert all(first[records] == second[records] for records in common)


def test_ids_last_through_merges_splits_removals_and_a_rebuild(start):
    session = start("a bc d e")
    first = get_ids(session)
    session.rebuild()
    assert (get_ids(session), session.get_entity_changes(since=1)) == (first, [])

    set_clusters(session, "abc d e")
    assert get_ids(session) == first | {"a": first["b"]}
    set_clusters(session, "a bc d e")
    third = get_ids(session)
    assert third["a"] not in first.values()

    session.remove_records(["b", "d"])
    assert get_ids(session) == {key: third[key] for key in "ace"}
    session.add_records(create_records("df"))
    set_clusters(session, "a c d ef")
    last = get_ids(session)
    assert last["d"] not in [*first.values(), *third.values()]
    changes = session.get_entity_changes(since=1)
    assert [change.entity_version for change in changes] == [2, 3, 3, 4, 4, 5, 5]
    assert to_rows(changes) == [
        ("merged", first["a"], first["b"], 1),
        ("created", third["a"], None, 1),
        ("split", first["b"], third["a"], 1),
        ("retired", first["d"], None, 1),
        ("records_removed", first["b"], None, 1),
        ("created", last["d"], None, 1),
        ("records_added", first["e"], None, 1),
    ]


def test_a_read_without_a_commit_returns_the_last_commit(start):
    session = start("a b c")
    with pytest.raises(BattleshipError, match="no entity ids yet"):
        session.get_entity_ids(commit=False)
    first = get_ids(session)
    set_clusters(session, "ab c")
    session.add_records(create_records("d"))
    session.remove_records(["c"])
    assert get_ids(session, commit=False) == {key: first[key] for key in "ab"}
    assert session.get_entity_changes(since=1, commit=False) == []
    for since, message in (9, "no entity version 9"), (-1, "between 0 and"), (first, "not an exp"):
        with pytest.raises(InvalidInput, match=message):
            session.get_entity_changes(since, commit=False)


def test_only_an_explicit_commit_changes_the_decision_settings(session):
    first = session.get_entity_ids()
    strict_clusters = session.master_ids(threshold=0.9999)
    session.pin_model()
    assert (session.get_entity_ids(), session.commit_entity_ids()) == (first, 1)

    assert [session.commit_entity_ids(threshold=0.9999) for _ in range(2)] == [2, 2]
    strict = session.get_entity_ids()
    assert strict.version == 2
    assert strict != first
    assert set(group_records(strict).values()) == set(group_records(strict_clusters).values())
    check_change_log(first, strict, to_rows(session.get_entity_changes(since=1)))
    with pytest.raises(InvalidInput, match="threshold"):
        session.commit_entity_ids(threshold=7)
    assert session.commit_entity_ids(decision={}) == 3
    assert session.get_entity_ids() == first


def test_an_archive_keeps_the_ids_and_the_log_and_reuses_no_id(client, start, tmp_path):
    session = start("ab c d e")
    session.seed_entity_ids({"a": "C-1", "c": "C-2", "gone": "C-3"})
    session.commit_entity_ids(threshold=0.6)
    # These two changes are not committed when the archive is written.
    session.remove_records(["c"])
    session.add_records(create_records("f"))
    set_clusters(session, "ab d e f")
    session.export_archive(tmp_path / "archive")
    copy = client.import_archive(tmp_path / "archive")
    assert copy.get_entity_changes(commit=False) == session.get_entity_changes(commit=False)
    before = get_ids(session, commit=False) | {"c": "C-2"}
    original_ids, copied_ids = get_ids(session), get_ids(copy)
    check_change_log(before, copied_ids, to_rows(copy.get_entity_changes(since=1)))
    assert copy.commit_entity_ids(threshold=0.6) == 2
    copy.delete()
    assert original_ids.pop("f") != copied_ids.pop("f")
    assert original_ids == copied_ids


@pytest.mark.parametrize(
    "damage",
    [
        lambda chunk: chunk.pop("head", None),
        lambda chunk: chunk.get("head", {}).update(version=2**30),
        lambda chunk: chunk.get("head", {}).update(prefixes=[]),
        lambda chunk: chunk.get("head", {}).update(decision={"unknown": 1}),
        lambda chunk: chunk.get("numbers", []).append(0),
        lambda chunk: chunk.update(removed=[99]),
        lambda chunk: chunk.update(removed=[2**70]),
        lambda chunk: chunk.update(seeded_ids=["x"]),
        lambda chunk: chunk.get("changes", []).append([9, 0, -1, 1]),
    ],
)
def test_an_archive_with_inconsistent_entities_is_refused(client, archive_lines, tmp_path, damage):
    lines = list(map(json.loads, archive_lines))
    for line in lines:
        damage(line.get("entities", {}))
    path = tmp_path / "archive"
    path.write_bytes(gzip.compress("\n".join(map(json.dumps, lines)).encode()))
    with pytest.raises(InvalidInput, match=r"damaged.*entities"):
        client.import_archive(path)


@pytest.fixture(scope="module")
def archive_lines(client, tmp_path_factory):
    session, path = client.start_session(create_records("abc")), tmp_path_factory.mktemp("a") / "a"
    session.get_entity_ids()
    session.export_archive(path)
    session.delete()
    return gzip.decompress(path.read_bytes()).splitlines()


def test_a_new_session_continues_from_the_ids_of_another(start):
    old_session = start("ab c d e")
    old_ids = old_session.get_entity_ids()
    session = start("f ed b a")
    assert session.seed_entity_ids(old_ids) == SeedSummary(4, 4, 1)
    entity_ids = session.get_entity_ids()
    check_change_log(old_ids, entity_ids, to_rows(session.get_entity_changes()))
    assert [entity_ids["left", key] for key in "ad"] == [old_ids["left", key] for key in "ad"]
    assert {entity_ids["left", key] for key in "bf"}.isdisjoint(old_ids.values())

    assert session.seed_entity_ids(old_ids) == SeedSummary(4, 4, 1)  # a retry
    with pytest.raises(BattleshipError, match="has committed entity ids"):
        session.seed_entity_ids({"a": "other"})
    assert session.get_entity_ids() == entity_ids


def test_seeds_are_replaced_until_the_first_commit_and_skip_blanks_and_repeats(start):
    session = start("ab c d")
    session.seed_entity_ids({"d": "wrong"})
    frame = pd.DataFrame({"ID": list("abbcd"), "entity_id": [7, 7, 7, 8, None]})
    assert session.seed_entity_ids(frame) == SeedSummary(2, 3, 0)
    entity_ids = get_ids(session)
    assert [entity_ids[key] for key in "abc"] == ["7", "7", "8"]
    assert to_rows(session.get_entity_changes()) == [("created", entity_ids["d"], None, 1)]


def test_the_text_of_a_null_seeds_no_entity(start):
    session = start("a b c")
    assert session.seed_entity_ids({"a": "NULL", "b": r"\N", "c": "NA"}) == SeedSummary(1, 1, 0)


def test_invalid_seeds_are_refused_and_store_nothing(client, session, sample):
    record_id = sample.left[0]["id"]
    conflict = {"table": ["left"] * 2, "id": [record_id] * 2, "entity_id": ["x", "y"]}
    for seeds, error, message in [
        (conflict, InvalidInput, "two entity ids: 'x' and 'y'"),
        ({record_id: "x"}, InvalidInput, "Name each seed's table"),
        ({("crm", record_id): "x"}, NotFound, "no table 'crm'"),
        ({("left", "unknown"): "x"}, InvalidInput, "none of the seeds' records"),
        ({("left", record_id): "x" * 1001}, InvalidInput, "1,000 characters"),
        ({("left", record_id): " "}, InvalidInput, "no entity ids"),
        ({("left", ""): "x"}, InvalidInput, "needs one record id"),
        ([{"id": record_id, "master": "x"}], InvalidInput, "columns id and entity_id"),
    ]:
        with pytest.raises(error, match=message):
            session.seed_entity_ids(seeds)
    assert {change.kind for change in session.get_entity_changes()} == {"created"}

    numbered = client.start_session([{"name": "kettle"}, {"name": "sofa"}])
    with pytest.raises(InvalidInput, match="no id column"):
        numbered.seed_entity_ids({0: "x"})
    numbered.delete()


def test_the_asyncio_client_seeds_three_tables_that_share_record_ids(address):
    async def run():
        async with AsyncClient(address) as client:
            session = await client.start_session(
                *(create_records(ids) for ids in ("ab", "ac", "ad"))
            )
            await session.submit_labels([("table1:a", "table3:a", False)])
            await session.seed_entity_ids({("table1", "a"): "x", "table3:a": "y"})
            entity_ids = await session.get_entity_ids()
            await session.delete()
            return entity_ids

    entity_ids = asyncio.run(run())
    assert (len(entity_ids), entity_ids["table1", "a"], entity_ids["table3", "a"]) == (6, "x", "y")
