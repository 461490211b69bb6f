from datetime import UTC, datetime, timedelta

import grpc
import numpy as np
import pandas as pd
import pytest

from battleship.clients import InvalidInput, NotFound
from battleship.clients.messages import chunking
from tests.support.results import get_decisions

LAMPS = [{"id": str(n), "name": f"desk lamp {n}"} for n in range(3)]


def test_a_batch_shows_records_in_column_order_and_can_be_renewed(session, sample):
    batch = session.next_batch(5, labeler="first", lease=60)
    by_id = {row["id"]: row for row in sample.right}
    assert [list(p.right.items()) for p in batch] == [
        list(by_id[p.right_id].items()) for p in batch
    ]
    assert len(batch) == 5
    assert not batch.pool_spent
    batch.renew(timedelta(days=2))
    assert batch.expire_time > datetime.now(UTC) + timedelta(days=1)
    batch.release()
    with pytest.raises(NotFound):
        batch.renew()


def test_answers_accept_booleans_integers_and_none_and_can_be_withdrawn(session):
    session.submit_labels([("a0", "b0", np.True_), ("a1", "b1", 0), ("a2", "b2", None)])
    assert get_decisions(session) == {("a0", "b0"): True, ("a1", "b1"): False}
    assert get_decisions(session, undecided=True)["a2", "b2"] is None
    assert session.withdraw_labels([("a0", "b0")]) == 1
    assert [vote.answer for vote in session.labels(history=True)[0].votes] == ["match", "withdrawn"]


@pytest.mark.parametrize("label", [("a0", "b0", "False"), ("a0", "b0", 0.7), ("a0", "b0"), "abc"])
def test_ambiguous_labels_are_rejected(session, label):
    with pytest.raises(InvalidInput):
        session.submit_labels([("a1", "b1", True), label])
    assert session.labels() == []


def test_an_import_in_several_parts_is_all_or_nothing(session, monkeypatch):
    monkeypatch.setattr(chunking, "PART_ITEMS", 4)
    labels = [(f"a{n}", f"b{n}", False) for n in range(10)]
    with pytest.raises(NotFound, match="nobody"):
        session.submit_labels([*labels, ("a0", "nobody", True)])
    assert session.labels() == []
    assert session.submit_labels(labels) == 10


def test_predict_takes_ids_records_and_a_mix_in_any_number(session, sample, monkeypatch):
    monkeypatch.setattr(chunking, "PART_ITEMS", 2)
    session.submit_labels([("a0", "b0", True)])
    left, right = sample.left[1], sample.right[1]
    predictions = session.predict(
        [("a0", "b0"), ("a1", "b1"), (left, right), (left, "b1"), ({}, {})]
    )
    assert [prediction.source for prediction in predictions] == [
        "label",
        "context",
        *["pair_score"] * 3,
    ]
    assert predictions[2] == predictions[3]
    assert session.predict([]) == []


def test_data_frames_keep_whole_numbers_and_blanks(client):
    frame = pd.DataFrame(
        {
            "Code": [7, 8],
            "stock": [17, np.nan],
            "name": pd.array(["lamp", None], dtype="string"),
            "added": pd.to_datetime([None, None]),
        }
    )
    session = client.start_session(frame, id_column="code", labels=[(7, 8, False)])
    assert [cluster[0].values for cluster in session.clusters(values=True)] == [
        {"Code": "7", "stock": "17", "name": "lamp", "added": ""},
        {"Code": "8", "stock": "", "name": "", "added": ""},
    ]
    assert session.predict([(7, 8)])[0].source == "label"


def test_a_table_over_the_message_limit_is_uploaded_completely(client):
    rows = [{"id": n, "name": f"lamp {n}", "notes": "灯" * 40_000} for n in range(50)]
    steps = []
    session = client.start_session(rows, hidden=["notes"], on_progress=steps.append)
    records = [record for cluster in session.clusters(values=True) for record in cluster]
    assert [record.values["notes"] for record in records] == [row["notes"] for row in rows]
    assert list(session.next_batch(1)[0].left) == ["id", "name"]
    assert steps[0].total > 1


def test_each_table_has_its_own_id_column_and_given_pairs_replace_blocking(client):
    right = [{"sku": "x", "name": "desk lamp 1"}, {"sku": "y", "colour": "red"}]
    session = client.start_session(LAMPS, right, id_column=["id", "sku"], pairs=[(1, "x")])
    (pair,) = session.next_batch(5)
    assert pair.right == {"sku": "x", "name": "desk lamp 1", "colour": ""}
    session.submit_labels([("1", "x", True)])
    (cluster,) = session.clusters(min_size=2)
    assert [(record.table, record.id) for record in cluster] == [("left", "1"), ("right", "x")]
    assert session.next_batch().pool_spent
    assert session.status().estimate.f1 == 1


def test_contradicting_labels_are_listed(client):
    session = client.start_session(LAMPS, labels=[(0, 1, True), (1, 2, True), (0, 2, False)])
    assert ("0", "2") in [(label.left_id, label.right_id) for label in session.conflicts()]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": [("0", "nobody", True)]}, "nobody"),
        ({"labels": [("0", "1", "yes")]}, "'yes'"),
        ({"settings": {"selection": {"alhpa": 0.5}}}, "alhpa"),
        ({"settings": {"selection": {"alpha": 7}}}, "alpha"),
        ({"hidden": ["colour"]}, "colour"),
        ({"id_column": "sku"}, "sku"),
    ],
)
def test_a_rejected_start_names_the_cause_and_leaves_no_session(client, options, cause):
    with pytest.raises(grpc.RpcError, match=cause):
        client.start_session(LAMPS, name="rejected", **options)
    assert "rejected" not in [session.name for session in client.sessions()]


def test_a_rejected_repeat_keeps_the_labels_of_the_first_start(client):
    session = client.start_session(LAMPS, request_id="repeat", labels=[(0, 1, True)])
    with pytest.raises(NotFound):
        client.start_session(LAMPS, request_id="repeat", labels=[(0, "nobody", True)])
    assert len(session.labels()) == 1


def test_errors_carry_the_servers_code_and_message(session):
    with pytest.raises(InvalidInput) as raised:
        session.next_batch(10**12)
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "1,000" in raised.value.details()


def test_resume_returns_the_unanswered_pairs_of_a_lease(session):
    answered, *unanswered = [(p.left_id, p.right_id) for p in session.next_batch(3, "desk")]
    session.submit_labels([(*answered, None)], "desk")
    resumed = session.next_batch(3, "desk", resume=True)
    assert {(pair.left_id, pair.right_id) for pair in resumed} == set(unanswered)
