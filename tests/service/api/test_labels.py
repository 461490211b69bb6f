"""SubmitLabels: votes, majorities, corrections and their effect on results."""

from collections import Counter

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from battleship.service.session.label_state import LabelState
from battleship.service.store import label_log
from battleship.service.store.connection import connect
from battleship.service.store.label_log import Vote
from battleship.v1 import selection_service_pb2 as api
from battleship.v1.labels_pb2 import ANSWER_MATCH, ANSWER_NON_MATCH, Answer
from tests.support.results import get_decisions, get_match_ids


def test_a_label_overrides_the_model_even_before_it_is_trained_on(session):
    assert ("3", "3") in get_match_ids(session)
    session.submit_labels([("3", "3", False), ("4", "50", True)])
    match_ids = get_match_ids(session, wait=False)
    assert (("3", "3") in match_ids, ("4", "50") in match_ids) == (False, True)
    predictions = session.predict([("3", "3"), ("4", "50"), ("5", "5")])
    assert [prediction.source for prediction in predictions] == ["label", "label", "context"]
    assert [prediction.probability for prediction in predictions[:2]] == [0, 1]


def test_a_label_outside_the_candidates_is_honoured_everywhere(client):
    session = client.start_session([{"name": n} for n in ("IBM", "Big Blue", "Acme", "Acme Inc")])
    session.submit_labels([("1", "0", True)])
    assert ("0", "1") in get_match_ids(session)
    assert {"0", "1"} in [{record.id for record in cluster} for cluster in session.clusters()]
    assert session.predict([("1", "0")])[0].is_match


def test_the_majority_decides_and_a_tie_waits(session):
    session.submit_labels([("1", "1", True)], labeler="ann")
    session.submit_labels([("1", "1", False)], labeler="bob")
    assert (get_decisions(session), session.status().undecided_count) == ({}, 1)
    session.submit_labels([("1", "1", False)], labeler="cy")
    assert (get_decisions(session), session.status().label_count) == ({("1", "1"): False}, 1)


def test_corrections_leave_no_trace_in_the_model_and_all_in_the_log(session):
    probe = [({"title": "acme kettle ka1"}, {"title": "acme kettle kb2"})]
    before = session.predict(probe)
    session.submit_labels([("1", "2", True)])
    session.submit_labels([("1", "2", False)])
    assert session.predict(probe) != before
    assert get_decisions(session) == {("1", "2"): False}
    session.withdraw_labels([("1", "2")])
    assert (get_decisions(session), session.predict(probe)) == ({}, before)
    [label] = session.labels(history=True)
    assert [vote.answer for vote in label.votes] == ["match", "non_match", "withdrawn"]


def test_contradicting_labels_are_reported_and_the_non_match_wins(client):
    session = client.start_session([{"id": n, "name": f"acme kettle {n}"} for n in "abc"])
    session.submit_labels([("a", "b", True), ("b", "c", True), ("a", "c", False)])
    assert session.status().conflict_count == len(session.conflicts()) == 3
    assert ("a", "c") not in get_match_ids(session)


def test_a_retry_stores_nothing_twice_and_a_reused_id_is_refused(stub, session):
    def submit_label(request_id, answer):
        label = {"pair": {"left": {"id": "1"}, "right": {"id": "1"}}, "answer": answer}
        stub.SubmitLabels(
            api.SubmitLabelsRequest(session_id=session.id, request_id=request_id, labels=[label])
        )

    submit_label("1", ANSWER_MATCH)
    submit_label("2", ANSWER_NON_MATCH)
    submit_label("1", ANSWER_MATCH)
    with pytest.raises(grpc.RpcError) as raised:
        submit_label("2", ANSWER_MATCH)
    assert raised.value.code() == grpc.StatusCode.ALREADY_EXISTS
    assert [vote.answer for vote in session.labels(history=True)[0].votes] == ["match", "non_match"]


@pytest.mark.parametrize("only_answer", [True, False])
def test_answers_of_one_class_still_give_batches_and_results(session, only_answer):
    first = session.next_batch(20)
    session.submit_labels([(pair.left_id, pair.right_id, only_answer) for pair in first])
    second = session.next_batch(20)
    assert any((pair.left_id == pair.right_id) != only_answer for pair in second)
    assert sum(map(len, session.clusters())) == 120


@pytest.mark.parametrize("start", [0, 1, 6])
def test_the_log_is_read_in_pages(monkeypatch, store, redis_url, start):
    monkeypatch.setattr(label_log, "PAGE_SIZE", 3)
    log = [Vote((0, index), ANSWER_MATCH, "", 0) for index in range(1, 7)]
    with connect(redis_url) as redis, redis.pipeline() as transaction:
        label_log.History(log).queue_writes(transaction, "session")
        transaction.execute()
    assert store.labels.read_votes("session", start) == log[start:]


votes = st.builds(
    Vote,
    pair=st.sampled_from([(0, 1), (0, 2), (1, 2)]),
    answer=st.sampled_from(Answer.values()[1:]),
    labeler=st.sampled_from("abc"),
    time_ms=st.just(0),
    outdated=st.just(False),
)


@settings(derandomize=True, deadline=None)
@given(st.lists(votes, max_size=25), st.integers(0, 25))
def test_only_each_labelers_last_vote_counts_however_the_log_is_read(log, split_index):
    margins = Counter()
    for (pair, _), answer in {
        (vote.pair, vote.labeler): vote.answer for vote in log if not vote.is_machine
    }.items():
        margins[pair] += (answer == ANSWER_MATCH) - (answer == ANSWER_NON_MATCH)
    label_state = LabelState().apply_votes(log[:split_index]).apply_votes(log[split_index:])
    assert label_state.decided == {pair: margin > 0 for pair, margin in margins.items() if margin}
    assert label_state == LabelState().apply_votes(log)


def test_starting_again_with_the_same_labels_keeps_corrections(client):
    rows = [{"name": name} for name in ("Acme Ltd", "Acme Limited", "Zenith")]
    session = client.start_session(rows, request_id="again", labels=[(1, 0, True)])
    session.submit_labels([(0, 1, False)])
    client.start_session(rows, request_id="again", labels=[(1, 0, True), (1, 2, False)])
    assert get_decisions(session) == {("0", "1"): False, ("1", "2"): False}
