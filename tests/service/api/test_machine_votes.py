"""A machine's vote is stored with its source, and never counts as a person's label."""

import gzip
import math

import pytest

from battleship.clients import InvalidInput
from battleship.service.common.errors import StaleDataVersionError
from battleship.service.store.label_log import VoteDetails
from battleship.v1.labels_pb2 import ANSWER_MATCH

PAIR, OTHER_PAIR = ("3", "3"), ("4", "4")
MACHINE = {"labeler": "gpt", "labeler_type": "machine"}


def get_pairs(items):
    return [(item.left_id, item.right_id) for item in items]


def read_machine_votes(session, **options):
    labels = session.labels(labeler_type="machine", **options)
    return {(label.left_id, label.right_id): label.votes for label in labels}


def test_a_machine_vote_is_no_label(session):
    assert session.submit_labels([(*PAIR, True)], **MACHINE, confidences=[0.9], reasons=["a"]) == 0
    assert session.labels(history=True) == session.labels_with_diffs() == []
    assert session.predict([PAIR])[0].source == "context"
    status = session.status(estimate=False)
    assert (status.label_count, status.undecided_count, status.machine_answer_count) == (0, 0, 1)
    [label] = session.labels(labeler_type="machine")
    [vote] = label.votes
    assert label.is_match is None
    assert (vote.labeler_type, vote.confidence, vote.reason) == ("machine", 0.9, "a")
    session.withdraw_labels([PAIR], **MACHINE)
    assert read_machine_votes(session) == {}


def test_one_person_outranks_many_machines(session):
    session.submit_labels([(*PAIR, False)], "gpt")
    for labeler in ("gpt", "other", "third"):
        session.submit_labels([(*PAIR, True)], labeler, labeler_type="machine")
    [label], [prediction] = session.labels(), session.predict([PAIR])
    assert (label.is_match, label.in_conflict, len(label.votes)) == (False, False, 1)
    assert (prediction.probability, prediction.source) == (0, "label")
    assert session.status(estimate=False).agreement is None


def test_a_machine_is_never_asked_twice(client, generate_tables):
    session = client.start_session(*generate_tables(12))
    session.submit_labels([(*PAIR, True)])
    asked = []
    while batch := session.next_batch(40, **MACHINE):
        asked += get_pairs(batch)
        assert {pair.purpose for pair in batch} == {""}
        session.submit_labels([(*pair, None) for pair in get_pairs(batch)], **MACHINE)
    assert batch.pool_spent
    assert PAIR not in asked
    assert len(asked) == len(set(asked)) > 0
    assert session.next_batch(1, "other", labeler_type="machine")
    assert session.next_batch(1)


def test_a_machine_vote_keeps_the_lease_of_a_person(session):
    pairs = get_pairs(session.next_batch(5, "person"))
    session.submit_labels([(*pair, None) for pair in pairs], **MACHINE)
    assert not set(pairs) & set(get_pairs(session.next_batch(1000, "other person")))


def test_votes_survive_an_archive(client, session, tmp_path):
    labels = [(*PAIR, True), (*OTHER_PAIR, None)]
    session.submit_labels(labels, **MACHINE, confidences=[0, None], reasons=[None, 'é\n"=1'])
    session.export_archive(tmp_path / "archive")
    imported = client.import_archive(tmp_path / "archive")
    assert imported.labels(history=True) == []
    assert read_machine_votes(imported) == read_machine_votes(session)
    assert [vote.confidence for [vote] in read_machine_votes(imported).values()] == [0, None]


@pytest.mark.parametrize("change", ["remove", "update"])
def test_a_reason_is_erased_with_the_values(session, server_directory, tmp_path, change):
    secret, labels = f"quoted-before-{change}", [(*PAIR, True), (*OTHER_PAIR, True)]
    session.submit_labels(labels, **MACHINE, reasons=[secret, "kept"])
    session.submit_labels(labels[:1], **MACHINE, reasons=[secret])

    def is_on_disk():
        files = (path for path in server_directory.rglob("*.aof*") if path.is_file())
        return any(secret.encode() in path.read_bytes() for path in files)

    assert is_on_disk()
    if change == "remove":
        session.remove_records(["3"], "right")
    else:
        session.update_records([{"id": "3", "title": "zenith lamp", "brand": "zenith"}], "right")
        assert [vote.outdated for vote in read_machine_votes(session)[PAIR]] == [True]
        session.rebuild()
    history = read_machine_votes(session, history=True)
    assert {vote.reason for votes in history.values() for vote in votes} - {""} == {"kept"}
    session.export_archive(tmp_path / "archive")
    assert secret.encode() not in gzip.decompress((tmp_path / "archive").read_bytes())
    assert not is_on_disk()


def test_a_reason_is_not_stored_after_a_concurrent_change(store):
    store.redis.hset("battleship:1:{s}:state", "data_version", 2)
    with pytest.raises(StaleDataVersionError):
        store.labels.append_votes(
            "s",
            "",
            "",
            [((0, 1), ANSWER_MATCH)],
            details={0: VoteDetails(None, "a")},
            data_version=1,
        )
    assert store.labels.read_votes("s") == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labeler_type": "llm"}, '"human" or "machine"'),
        ({"confidences": [1.5]}, "between 0 and 1"),
        ({"confidences": [math.nan]}, "between 0 and 1"),
        ({"confidences": ["high"]}, "not a valid confidence"),
        ({"reasons": ["a", "b"]}, "2 reasons were given for 1"),
        ({"reasons": ["a" * 1001]}, "1,000 characters"),
    ],
)
def test_invalid_details_store_nothing(session, options, message):
    with pytest.raises(InvalidInput, match=message):
        session.submit_labels([(*PAIR, True)], **MACHINE | options)
    assert read_machine_votes(session) == {}


@pytest.mark.parametrize("kind", ["review", "audit"])
def test_a_machine_gets_no_review_or_audit(session, kind):
    with pytest.raises(InvalidInput, match="need people's answers"):
        session.next_batch(5, **MACHINE, **{kind: True})


@pytest.mark.parametrize("change", ["remove", "update"])
def test_a_change_reports_no_machine_vote_as_a_label(session, change):
    session.submit_labels([(*PAIR, True), ("4", "3", False)], **MACHINE)
    session.submit_labels([(*PAIR, False)])
    if change == "remove":
        report = session.remove_records(["3"], "right")
    else:
        report = session.update_records([{"id": "3", "title": "lamp", "brand": "zenith"}], "right")
    assert report.removed_labels + report.outdated_labels == [(*PAIR, False)]
    assert report.removed_label_count + report.outdated_label_count == 1
    assert report.lost_machine_answer_count == 2


def test_listed_machine_votes_cannot_be_submitted_as_labels(session):
    session.submit_labels([(*PAIR, True)], **MACHINE)
    for store_labels in (session.submit_labels, session.import_labels):
        with pytest.raises(InvalidInput, match="machine votes, which are not labels"):
            store_labels(session.labels(labeler_type="machine"))
    assert session.labels(history=True) == []
