import pytest

from battleship.clients import InvalidInput

ROWS = [
    {"id": record_id, "name": name, "kind": "item"}
    for record_id, name in [("=1", "kettle"), ("007", "sofa"), ("3", "drill")]
]
NON_MATCHES = [("=1", "007", False), ("=1", "3", False), ("007", "3", False)]


@pytest.fixture
def session(client):
    session = client.start_session(ROWS)
    session.submit_labels(NON_MATCHES)
    yield session
    session.delete()


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_an_export_dates_the_change_log_and_seeds_a_session(battleship, client, session, suffix):
    export = f"entities.{suffix}"
    assert battleship("export", session.id, "entities", "-o", export).status == 0
    entity_ids = session.get_entity_ids()

    other = client.start_session(ROWS[::-1])
    other.submit_labels(NON_MATCHES)
    assert "Records found: 3." in battleship("seed-entities", other.id, export).err
    assert other.get_entity_changes() == []
    assert other.get_entity_ids() == entity_ids
    other.delete()

    session.submit_labels([("007", "3", True)])
    changes = ["export", session.id, "entity-changes", "--since"]
    assert battleship(*changes, export, "--no-commit").rows == []
    expected_row = {
        "entity_version": "2",
        "kind": "merged",
        "entity_id": entity_ids["left", "3"],
        "target_id": entity_ids["left", "007"],
        "record_count": "1",
    }
    assert battleship(*changes, export).rows == battleship(*changes, 1).rows == [expected_row]
    assert "is an input" in battleship(*changes, export, "-o", export).err
    for _ in range(2):  # an earlier output can be replaced
        assert battleship(*changes, export, "-o", f"changes.{suffix}").status == 0
    assert battleship("export", session.id, "entities", "-o", export).status == 0


def test_since_takes_an_earlier_export_of_the_same_session_only(battleship, client, session):
    earlier = session.get_entity_ids()
    assert battleship("export", session.id, "entities", "-o", "entities.csv").status == 0
    # The first has the same ids as `session` except for one merge, and the second has none.
    for rows, labels in [(ROWS, [("007", "3", True)]), ([ROWS[0] | {"id": n} for n in "ab"], [])]:
        other = client.start_session(rows, labels=labels)
        result = battleship("export", other.id, "entity-changes", "--since", "entities.csv")
        assert (result.status, "not an export of this session" in result.err) == (1, True)
        with pytest.raises(InvalidInput, match="not an export of this session"):
            other.get_entity_changes(earlier)
        other.delete()

    session.remove_records(["=1"])
    assert session.get_entity_changes(earlier, commit=False) == []
    session.submit_labels([("007", "3", True)])
    for since in (earlier, earlier.to_arrow(), earlier.to_pandas().entity_version.max()):
        assert [change.kind for change in session.get_entity_changes(since)] == [
            "merged",
            "retired",
        ]


def test_entities_join_merged_records_and_have_values(battleship, session):
    session.submit_labels([("007", "3", True)])
    rows = battleship("export", session.id, "entities", "--values").rows
    assert rows[2] == {
        "table": "left",
        "id": "3",
        "entity_id": rows[1]["entity_id"],
        "cluster_id": "left:007",
        "entity_version": "1",
        "name": "drill",
        "kind": "item",
    }
    merged_rows = battleship("export", session.id, "merged").rows
    assert {row["cluster_id"] for row in merged_rows} == {row["cluster_id"] for row in rows}


def test_only_commit_entities_takes_a_threshold(battleship, session, write_csv):
    for arguments, message in [
        (["entities", "--threshold", 0.9], "battleship commit-entities"),
        (["clusters", "--since", 1], "applies to entity-changes"),
        (["entity-changes", "--since", write_csv("other.csv", ROWS)], "not an export of entities"),
        (["entity-changes", "--since", "missing.csv"], "missing.csv"),
        (["entities", "--no-commit"], "no entity ids yet"),
    ]:
        result = battleship("export", session.id, *arguments)
        assert result.status != 0
        assert message in result.err
    assert battleship("commit-entities", session.id).out == "1\n"
    assert battleship("commit-entities", session.id, "--threshold", 0.9).out == "2\n"
    assert battleship("commit-entities", session.id).out == "2\n"
