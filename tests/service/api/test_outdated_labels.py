"""A label does not outlive a material update of one of its records."""

import gzip

import pytest

from battleship.clients import Client
from battleship.service.store.keys import get_session_keys

PAIR = ("3", "3")
OTHER_PRODUCT = {"id": "3", "title": "zenith floor lamp", "brand": "zenith"}


def assert_needs_review(session, labeler):
    [prediction], [label] = session.predict([PAIR]), session.labels(undecided=True)
    assert (prediction.is_match, prediction.source) == (False, "context")
    assert PAIR not in {(match.left_id, match.right_id) for match in session.matches()}
    assert (label.is_match, label.in_conflict) == (None, False)
    assert {(vote.answer, vote.outdated) for vote in label.votes} == {("match", True)}
    status = session.status(estimate=False)
    assert (status.label_count, status.undecided_count) == (0, 1)
    batch = session.next_batch(1, labeler, review=True)
    assert [(pair.left_id, pair.right_id, pair.purpose) for pair in batch] == [(*PAIR, "undecided")]
    batch.release()


def test_a_material_update_sends_the_label_to_review(client, session, tmp_path):
    for labeler in ("first", "second"):
        session.submit_labels([(*PAIR, True)], labeler)
    session.update_records([OTHER_PRODUCT], "right")
    assert_needs_review(session, "first")
    session.rebuild()
    assert_needs_review(session, "first")
    session.export_archive(tmp_path / "archive")
    imported = client.import_archive(tmp_path / "archive")
    assert_needs_review(imported, "first")

    session.submit_labels([(*PAIR, False)], "third")
    [label] = session.labels(history=True)
    assert (label.is_match, [vote.outdated for vote in label.votes]) == (False, [True, True, False])
    imported.submit_labels([(*PAIR, True)], "first")
    assert imported.predict([PAIR])[0].probability == 1


def test_an_outdated_label_does_not_train_the_model(client, generate_tables):
    labeled, unlabeled = (client.start_session(*generate_tables(20)) for _ in range(2))
    labeled.submit_labels([(*PAIR, True)])
    probabilities = []
    for session in (labeled, unlabeled):
        session.update_records([OTHER_PRODUCT], "right")
        probabilities.append(
            [prediction.probability for prediction in session.predict([PAIR, ("4", "4")])]
        )
    assert probabilities[0] == probabilities[1]


def test_a_fixed_typo_keeps_the_label(session, generate_tables):
    record = generate_tables(60)[1][3]
    session.submit_labels([(*PAIR, False)])
    session.update_records([record | {"title": "x" + record["title"].upper()}], "right")
    [prediction] = session.predict([PAIR])
    assert (prediction.probability, prediction.source) == (0, "label")


def test_a_label_from_review_is_asked_again_after_an_update(session):
    session.submit_labels([(*PAIR, None)], "first")
    assert session.next_batch(1, "first", review=True)[0].purpose == "undecided"
    session.submit_labels([(*PAIR, True)], "first")
    session.update_records([OTHER_PRODUCT], "right")
    assert_needs_review(session, "first")


def test_replicas_agree_and_a_removal_leaves_no_old_value(start_replica, generate_tables, tmp_path):
    left, right = generate_tables(20)
    with (
        Client(start_replica().address) as first_client,
        Client(start_replica().address) as second_client,
    ):
        session = first_client.start_session(left, right, labels=[(*PAIR, True)])
        same_session = second_client.session(session.id)
        assert same_session.predict([PAIR])[0].source == "label"
        session.update_records([OTHER_PRODUCT], "right")
        assert_needs_review(same_session, "first")
        session.remove_records(["3"], "right")
        assert same_session.labels(history=True) == []
        session.export_archive(tmp_path / "archive")
    archive = gzip.decompress((tmp_path / "archive").read_bytes()).decode()
    assert right[4]["title"] in archive
    assert right[3]["title"] not in archive
    assert "zenith" not in archive


def test_minor_updates_that_add_up_outdate_the_label(session):
    session.submit_labels([(*PAIR, True)], "first")
    session.update_records([{"id": "3", "title": ""}], "right")
    assert session.predict([PAIR])[0].source == "label"
    session.update_records([{"id": "3", "title": OTHER_PRODUCT["title"]}], "right")
    assert_needs_review(session, "first")


def test_a_removal_erases_the_baselines(in_process_address, store, generate_tables):
    with Client(in_process_address) as client:
        session = client.start_session(*generate_tables(20), labels=[(*PAIR, True)])
        session.update_records([{"id": "3", "title": ""}], "right")
        assert store.redis.exists(get_session_keys(session.id).baselines)
        session.remove_records(["3"], "right")
        assert not store.redis.exists(get_session_keys(session.id).baselines)


@pytest.mark.parametrize(
    ("has_pair_key", "is_released"), [(True, True), (False, True), (False, False)]
)
def test_an_answer_about_the_values_before_an_update_is_outdated(
    client, generate_tables, tmp_path, has_pair_key, is_released
):
    session = client.start_session(*generate_tables(20), pairs=[PAIR])
    batch = session.next_batch(1)
    session.update_records([OTHER_PRODUCT], "right")
    if is_released:
        batch.release()
    session.submit_labels([(*PAIR, True)], pair_keys=[batch[0].pair_key] if has_pair_key else [])
    session.export_archive(tmp_path / "archive")
    for copy in (session, client.import_archive(tmp_path / "archive")):
        [label] = copy.labels(undecided=True)
        assert (label.is_match, [vote.outdated for vote in label.votes]) == (None, [True])

    [pair] = session.next_batch(1, review=True)
    session.update_records([OTHER_PRODUCT | {"title": "Zenith Floor Lamps"}], "right")
    keys = [pair.pair_key] if has_pair_key else []
    assert session.submit_labels([(*PAIR, False)], pair_keys=keys) == 1
    session.submit_labels([(*PAIR, True)], pair_keys=[batch[0].pair_key])
    assert [label.is_match for label in session.labels()] == [False]
