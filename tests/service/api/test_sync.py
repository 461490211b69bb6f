"""SyncRecords under retries, races and limits, and its comparison of typed values."""

from compression import zstd

import grpc
import pytest

from battleship.clients import Client
from battleship.linkage.text.typed_values import is_same_value
from battleship.service.api.ingestion import changes
from battleship.service.common import limits
from battleship.service.store import base_tables
from battleship.service.store.keys import get_session_keys
from battleship.service.store.records import CHUNK_ROWS
from battleship.v1.changes_pb2 import SyncRecordsRequest
from battleship.v1.records_pb2 import Column, Table
from battleship.v1.selection_service_pb2_grpc import SelectionServiceStub

ROWS = [{"id": f"record-{index:03}", "name": f"harp {index}"} for index in range(600)]


def build_part(rows, **fields):
    columns = [Column(name=name, values=[row[name] for row in rows]) for name in rows[0]]
    return SyncRecordsRequest(table=Table(columns=columns), **fields)


@pytest.fixture
def local_session(in_process_address):
    with Client(in_process_address) as client:
        yield client.start_session(ROWS)


def test_a_retry_gets_the_same_counts_and_redis_keeps_no_removed_id(
    local_session, in_process_address, store
):
    def send_snapshot(rows):
        part = build_part(rows, session_id=local_session.id, request_id="a", last=True)
        with grpc.insecure_channel(in_process_address) as channel:
            return SelectionServiceStub(channel).SyncRecords(iter([part])).change

    local_session.submit_labels([(ROWS[0]["id"], ROWS[1]["id"], True)])
    first = send_snapshot(ROWS[1:])
    assert first.details.removed.ids == [ROWS[0]["id"]]
    local_session.remove_records([ROWS[2]["id"]])
    first.ClearField("details")
    assert send_snapshot(ROWS[1:]) == first
    assert (first.removed_label_count, local_session.status(wait=False).data_version) == (1, 3)
    with pytest.raises(grpc.RpcError) as error:
        send_snapshot(ROWS)
    assert error.value.code() == grpc.StatusCode.ALREADY_EXISTS

    keys = get_session_keys(local_session.id)
    stored = b"".join(store.redis.hvals(keys.requests)) + zstd.decompress(
        store.redis.hget(keys.data, "ids:0")
    )
    assert [row["id"].encode() in stored for row in ROWS[:2]] == [False, True]


def test_a_sync_that_loses_a_race_compares_again(local_session, start_replica, monkeypatch):
    other_session = Client(start_replica().address).session(local_session.id)
    other_session.remove_records([ROWS[300]["id"]])  # a tombstone in the second batch
    build_write = changes._build_write

    def build_write_after_another_change(*arguments):
        monkeypatch.setattr(changes, "_build_write", build_write)
        other_session.add_records([{"id": "late", "name": "gong"}])
        return build_write(*arguments)

    monkeypatch.setattr(base_tables, "_BATCH_ROWS", CHUNK_ROWS)
    monkeypatch.setattr(changes, "_build_write", build_write_after_another_change)
    change = local_session.sync_records([*ROWS[:-1], ROWS[-1] | {"name": "lute"}])
    assert (change.added_ids, change.updated_ids) == ([ROWS[300]["id"]], [ROWS[-1]["id"]])
    assert (change.removed_ids, change.data_version) == (["late"], 4)

    monkeypatch.setattr(limits, "RESPONSE_BYTES", 100)
    change = local_session.sync_records(ROWS[200:], dry_run=True)
    assert (change.removed, change.removed_ids) == (200, [row["id"] for row in ROWS[:6]])


def test_a_malformed_stream_is_refused(session, stub):
    first = build_part(ROWS[:2], session_id=session.id)
    first.table.name = "left"
    ragged = build_part(ROWS[2:4], last=True)
    del ragged.table.columns[0].values[0]
    for parts, message in [
        ([first], "ended before its last part"),
        ([first, ragged], "differ in length"),
        ([first, SyncRecordsRequest(joined_values=["a"], last=True)], "one item for each column"),
        ([first, build_part([{"id": "a"}], last=True)], "different columns"),
        ([first, SyncRecordsRequest(table=Table(name="right"), last=True)], "different tables"),
        ([first, SyncRecordsRequest(session_id="other", last=True)], "different sessions"),
        ([build_part([dict.fromkeys(map(str, range(501)), "")])], "limit of 500"),
    ]:
        with pytest.raises(grpc.RpcError, match=message):
            stub.SyncRecords(iter(parts))


@pytest.mark.parametrize(
    ("stored_text", "typed_text", "expected"),
    [
        (" 12.0", "12", True),
        ("1E3", "1000", True),
        ("0.10000000000000001", "0.1", True),
        ("19,90", "19.9", True),
        ("1,1250", "1,125", True),
        ("YES", "True", True),
        ("2024-03-01 12:00:00+02", "2024-03-01 10:00:00+00:00", True),
        ("2024-03-01", "2024-03-01 00:00:00+01:00", True),
        ("2024-03-01", "2024-03-01 00:30:00+01:00", False),
        ("09:30", "09:30:00", True),
        ("9007199254740993", "9007199254740992", False),
        ("1,125", "1.125", False),
        ("1.125", "1,125", False),
        ("0", "", False),
        ("", "0", False),
        ("", "False", False),
        ("sNaN", "1", False),
        ("2024-03-01 10:00:00", "2024-03-01", False),
        ("2024-01-03", "2024-03-01", False),
    ],
)
def test_stored_text_is_compared_by_value(stored_text, typed_text, expected):
    assert is_same_value(stored_text, typed_text) is expected
