"""Syncing a table with a snapshot, through the clients and the command line."""

import asyncio
import json
import random
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from pyarrow.parquet import write_table

from battleship.clients import AsyncClient, BattleshipError, InvalidInput, NotFound

GONG = {"id": "gong", "title": "Zyxxor QQ-7731 dinner gong brass", "brand": "Zyxxor", "price": "19"}


def read_table(session, table="left"):
    records = (record for cluster in session.clusters(values=True) for record in cluster)
    return {record.id: record.values for record in records if record.table == table}


def index_by_id(rows):
    return {row["id"]: row for row in rows}


def get_counts(change):
    return change.added, change.updated, change.removed


def get_labels(session):
    return {(label.left_id, label.right_id, label.is_match) for label in session.labels()}


def test_a_sync_reports_its_records_and_labels(session, sample, caplog):
    removed, replaced, repriced, *unchanged = sample.left
    right_id = sample.right[0]["id"]
    labels = [(row["id"], right_id, row is removed) for row in (removed, replaced, repriced)]
    session.submit_labels(labels)
    snapshot = [GONG, replaced | {"title": "harp"}, *unchanged, repriced | {"price": "1.00"}]

    preview = session.sync_records(snapshot, "left", dry_run=True)
    assert (session.status(wait=False).data_version, caplog.text) == (1, "")
    assert get_labels(session) == set(labels)

    change = session.sync_records(snapshot, "left")
    for report in (preview, change):
        assert get_counts(report) == (1, 2, 1)
        assert (report.added_ids, report.removed_ids) == (["gong"], [removed["id"]])
        assert report.updated_ids == [replaced["id"], repriced["id"]]
        assert (report.removed_labels, report.outdated_labels) == ([labels[0]], [labels[1]])
    assert change.has_complete_lists
    assert not replace(change, removed_labels=[]).has_complete_lists
    assert (preview.data_version, change.data_version) == (1, 2)
    assert "removed with their records: 1" in caplog.text
    assert read_table(session) == index_by_id(snapshot)
    assert read_table(session, "right") == index_by_id(sample.right)
    assert get_labels(session) == {labels[2]}


def test_a_removal_reports_its_labels(client, sample, caplog):
    pairs = [
        (left["id"], right["id"])
        for left, right in zip(sample.left[:2], sample.right[:2], strict=True)
    ]
    session = client.start_session(
        sample.left, sample.right, labels=[(*pairs[0], False)], validation=[(*pairs[1], True)]
    )
    change = session.remove_records([right_id for _, right_id in pairs], "right")
    assert change.removed_labels == [(*pairs[0], False)]
    assert (change.removed_label_count, change.removed_validation_label_count) == (1, 1)
    assert len(caplog.records) == 2
    session.delete()


def test_an_import_skips_stale_ids_and_restores_a_returned_record(session, sample, battleship):
    (first_id, second_id), right_id = (row["id"] for row in sample.left[:2]), sample.right[0]["id"]
    labels = [(first_id, right_id, True), (second_id, right_id, False)]
    session.import_labels(labels)
    battleship("export", session.id, "labels", "-o", "labels.csv")
    session.sync_records(sample.left[1:], "left")

    with pytest.raises(NotFound, match=first_id):
        session.import_labels("labels.csv")
    count = session.import_labels("labels.csv", skip_stale=True)
    assert (count, count.skipped_count, count.stale_ids) == (1, 1, [("left", first_id)])
    message = battleship("import-labels", session.id, "labels.csv", "--skip-stale").err
    assert f"Skipped 1 label of stale ids:\n  left: {first_id!r}\nImported 1 label." in message

    session.sync_records(sample.left, "left")
    assert get_labels(session) == {labels[1]}
    assert session.import_labels("labels.csv", skip_stale=True).stale_ids == []
    assert get_labels(session) == set(labels)


def test_the_same_values_in_another_order_or_type_change_nothing(client, write_csv, tmp_path):
    rows = [
        {
            "id": str(index),
            "name": f"harp {index}",
            "price": f"{index}.50" if index else "NULL",
            "cost": f"{index}.1",
            "weight": f"{index},25" if index > 1 else "1,125",
            "zip": f"0{index + 1000}",
            "active": "tf"[index % 2],
            "born": f"1990-01-{index + 1:02} 00:00:00",
            "seen": f"2024-03-01T{index:02}:30:00Z",
        }
        for index in range(20)
    ]
    session = client.start_session(write_csv("rows.csv", rows))
    typed = [
        {
            "Seen": datetime(2024, 3, 1, index, 30, tzinfo=UTC),
            "born": date(1990, 1, index + 1),
            "active": index % 2 == 0,
            "zip": index + 1000,
            "weight": index + 0.25 if index > 1 else 1.125,
            "cost": Decimal(f"{index}.100"),
            "price": index + 0.5 if index else None,
            "NAME": f"harp {index}",
            "ID": index,
        }
        for index in reversed(range(20))
    ]
    write_table(pa.Table.from_pylist(typed), tmp_path / "rows.parquet")
    arrow_table = pa.Table.from_pylist(typed)
    for snapshot in (rows[::-1], typed, arrow_table, tmp_path / "rows.parquet"):
        change = session.sync_records(snapshot)
        assert (get_counts(change), change.data_version) == ((0, 0, 0), 1)

    typed[0]["price"] = 7.5
    assert session.sync_records(typed).updated_ids == ["19"]
    assert read_table(session)["19"] == rows[19] | {"price": "7.5"}
    # Text is compared as text.
    assert session.sync_records([*rows[:19], rows[19] | {"price": "7.50"}]).updated == 1
    session.delete()


@pytest.mark.parametrize("convert", [dict, pa.table])
def test_the_same_instants_in_another_time_zone_change_nothing(client, convert):
    seen = [datetime(2024, 3, 1, hour, tzinfo=ZoneInfo("Europe/Berlin")) for hour in range(3)]
    columns = {"id": ["a", "b", "c"], "name": ["harp", "gong", "lute"]}
    session = client.start_session(convert(columns | {"seen": seen}))
    assert read_table(session)["a"]["seen"] == "2024-03-01 00:00:00+01:00"
    in_utc = [timestamp.astimezone(UTC) for timestamp in seen]
    assert session.sync_records(convert(columns | {"seen": in_utc})).updated == 0
    session.delete()


def test_a_new_column_keeps_labels_pinned_scores_and_other_clients_working(client, session, sample):
    other_handle = client.session(session.id)
    labels = sample.label_pairs(session.next_batch(10))
    session.submit_labels(labels)
    labeled_id = labels[0][0]
    session.update_records([{"id": labeled_id, "price": "1.00"}], "left")  # stores a baseline
    session.pin_model()
    pairs = [(sample.left[0], sample.right[0]), (labeled_id, labels[0][1])]
    inline_before, _ = session.predict(pairs)

    rows = [*sample.left[::-1], GONG]
    snapshot = [{"colour": f"colour {row['id']}", "owner": "Ann"} | row for row in rows]
    change = session.sync_records(snapshot, "left", hidden=["owner"])
    assert (get_counts(change), change.added_columns) == ((1, 1, 0), ["colour", "owner"])
    assert session.next_batch(2, wait=False, diffs=True)
    assert session.look_up(snapshot[0], wait=False)

    assert read_table(session) == read_table(other_handle) == index_by_id(snapshot)
    for handle in (session, other_handle):
        assert handle.next_batch(1)[0].left.keys() == {*GONG, "colour"}
        assert handle.predict(pairs)[0] == inline_before
        assert handle.predict([(snapshot[-2], sample.right[0])]) == [inline_before]
    assert ["colour", ""] in [field.columns for field in session.status(estimate=False).fields]
    assert session.update_records([{"id": labeled_id, "price": "2.00"}], "left").updated == 1
    assert get_labels(session) == set(labels)

    session.sync_records([row | {"Owner": "Bob"} for row in sample.right], "right")
    assert session.tables[1].hidden == {"Owner"}


def test_a_record_with_an_unknown_column_may_omit_a_new_one(client, session, sample, tmp_path):
    record = sample.left[0] | {"note": "not in the table"}
    session.pin_model()
    expected = session.predict([(record, sample.right[0])])
    session.sync_records([row | {"colour": "red"} for row in sample.left], "left")
    session.export_archive(tmp_path / "archive")
    for handle in (session, client.import_archive(tmp_path / "archive")):
        assert handle.predict([(record, sample.right[0])]) == expected
        assert handle.look_up(record, table="left")
        with pytest.raises(InvalidInput, match=r"lacks the columns \['title', 'brand', 'price'\]"):
            handle.predict([({"name": "harp"}, sample.right[0])])
    handle.delete()


def test_a_snapshot_with_nul_characters_or_above_the_message_size_arrives_whole(client, sample):
    session = client.start_session([row | {"notes": ""} for row in sample.left], hidden=["notes"])
    for notes in ("a\0b", "ä" * 30_000):
        snapshot = [row | {"notes": notes} for row in sample.left]
        assert session.sync_records(snapshot).updated == len(snapshot)
        assert read_table(session) == index_by_id(snapshot)
    with pytest.raises(InvalidInput, match=r"Row 2 has .* over the limit of 4 MB"):
        session.sync_records([snapshot[0], snapshot[1] | {"notes": "x" * 5_000_000}])
    session.delete()


def test_an_invalid_snapshot_changes_nothing(client, session, sample):
    rows = sample.left
    for snapshot, options, message in [
        ([], {"confirm_removal": True}, "no records"),
        ({name: [] for name in GONG}, {}, "no records"),
        ([*rows, rows[0]], {}, f"duplicate id '{rows[0]['id']}', in records 1 and {len(rows) + 1}"),
        ([*rows, GONG | {"id": " "}], {}, "blank id"),
        ([*rows, GONG | {"id": "x" * 1001}], {}, "limit of 1,000"),
        ([*rows, GONG | {"title": "x" * 200_001}], {}, "limit of 200,000"),
        ([{"id": row["id"], "name": "harp"} for row in rows], {}, "lacks the columns .'title'"),
        ([{"title": "harp", "brand": "", "price": ""}], {}, "lacks the columns .'id'"),
        ([row | {"Title": ""} for row in rows], {}, "'title' twice"),
        (rows, {"hidden": ["price"]}, "'price' cannot change"),
        (rows, {"pairs": [(rows[0]["id"], sample.right[0]["id"])]}, "by blocking"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            session.sync_records(snapshot, "left", **options)
    with pytest.raises(InvalidInput, match="Name the table"):
        session.sync_records(rows)
    with pytest.raises(BattleshipError, match=f"remove {len(rows) - 9} of the {len(rows)} records"):
        session.sync_records(rows[:9], "left")
    assert session.sync_records(rows[:9], "left", dry_run=True).removed == len(rows) - 9
    assert session.status(wait=False).data_version == 1
    assert session.sync_records(rows[:9], "left", confirm_removal=True).removed == len(rows) - 9


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        ({}, "has no id column"),
        ({"id": ["007", "10", "11"]}, "'007' has lost its leading zeros"),
        ({"id": ["7.0", "10", "11"]}, "has '7.0'"),
    ],
)
def test_ids_that_cannot_be_matched_are_refused(client, ids, message):
    names = {"name": ["harp", "gong", "lute"]}
    session = client.start_session(ids | names)
    with pytest.raises(InvalidInput, match=message):
        session.sync_records({"id": [7, 10, 11]} | names)
    session.delete()


def test_a_session_with_its_own_candidates_takes_more_once(client, sample):
    pairs = sorted(sample.matches)[:20]
    session = client.start_session(sample.left, sample.right, pairs=pairs)
    pairs.append(("gong", sample.right[0]["id"]))
    for _ in range(2):
        assert session.sync_records([*sample.left, GONG], "left", pairs=pairs).data_version == 2
    assert {(pair.left_id, pair.right_id) for pair in session.matches(candidates=True)} == {*pairs}
    session.delete()


def test_any_series_of_snapshots_leaves_the_table_equal_to_the_last(client, sample, tmp_path):
    generator, rows = random.Random(0), index_by_id(sample.left)
    session = client.start_session(sample.left, sample.right)
    # A tombstone, edits on top of it, an edit of an added record, a rebuild, and no change.
    for step, counts in enumerate([(0, 0, 1), (1, 1, 0), (0, 1, 0), (9, 9, 9), (0, 0, 0)]):
        added_count, updated_count, removed_count = counts
        for record_id in generator.sample(sorted(rows), removed_count):
            del rows[record_id]
        for record_id in ["1-0"] if step == 2 else generator.sample(sorted(rows), updated_count):
            rows[record_id] = rows[record_id] | {"title": f"härp {step}", "price": ""}
        rows |= index_by_id(GONG | {"id": f"{step}-{index}"} for index in range(added_count))
        snapshot = generator.sample(list(rows.values()), len(rows))
        if step == 3:
            rows = index_by_id(snapshot := [row | {"note": row["id"]} for row in snapshot])
        assert get_counts(session.sync_records(snapshot, "left")) == counts
        assert read_table(session) == rows
    session.export_archive(tmp_path / "archive")
    copy = client.import_archive(tmp_path / "archive")
    assert get_counts(copy.sync_records(snapshot, "left")) == (0, 0, 0)
    session.delete()
    copy.delete()


def test_the_command_and_the_async_client(session, sample, address, battleship, write_csv):
    async def sync_table():
        async with AsyncClient(address) as client:
            return await (await client.session(session.id)).sync_records(sample.left, "left")

    def run_command(*options):
        return battleship("sync-records", session.id, file, "--table", "left", *options)

    label = [sample.left[-1]["id"], sample.right[0]["id"], True]
    session.submit_labels([label])
    file = write_csv("left.csv", [GONG, *sample.left[:9]])
    assert (run_command().status, "--confirm-removal" in run_command().err) == (1, True)
    assert "nothing stored: 1 added, 0 updated" in run_command("--dry-run").err
    result = run_command("--confirm-removal", "--json")
    assert f"1 removed label:\n  {label[0]!r}, {label[1]!r}: match" in result.err
    assert json.loads(result.out)["removed_labels"] == [label]
    assert get_counts(asyncio.run(sync_table())) == (len(sample.left) - 9, 0, 1)
