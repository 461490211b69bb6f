"""LlmLabeler against the real services and a mock of the model server."""

import asyncio
import json
import logging
import signal
import threading
import traceback

import pytest

from battleship.clients import AsyncClient, BattleshipError, Denied, NotFound, Unavailable
from battleship.clients.batch import Batch
from battleship.clients.llm import LlmLabeler, LlmReport, run
from tests.support.chat_server import build_answer, build_completion, build_error, serve_chat

KEY = "sk-test-0123456789abcdef"


def get_machine_votes(session):
    return [vote for label in session.labels(labeler_type="machine") for vote in label.votes]


def count_unavailable_pairs(session):
    """Return the number of candidates that are leased, or that the labeler "m" has answered."""
    batch = session.next_batch(1000, "m", labeler_type="machine")
    return session.status(estimate=False).candidate_count - len(batch)


def test_answers_become_machine_votes_and_a_rerun_asks_other_pairs(chat, session):
    answers = ["match", "non_match", "unsure"]
    chat.respond = lambda request: build_answer(answers[request.index % 3])
    llm = LlmLabeler(chat.url, "org/tiny", parameters={"seed": 1, "max_completion_tokens": None})
    assert llm.label_pairs(session, 6) == LlmReport(
        call_count=6,
        answer_count=6,
        match_count=2,
        unsure_count=2,
        input_tokens=300,
        output_tokens=42,
    )
    assert llm.label_pairs(session, 21).call_count == 21
    assert len({json.dumps(request.document["pair"]) for request in chat.requests}) == 27
    votes = get_machine_votes(session)
    assert len(votes) == len(chat.requests) == 27
    assert {(vote.labeler, vote.confidence, vote.reason) for vote in votes} == {
        ("org/tiny", 0.75, "Same name.")
    }
    assert session.labels() == []
    assert chat.requests[0].path == "/v1/chat/completions"
    assert set(chat.requests[0].body) == {"model", "messages", "response_format", "seed"}


def test_the_prompt_has_the_definition_and_examples_but_no_ids_or_hidden_columns(chat, session):
    session.submit_labels([("ID-a0", "ID-b0", True), ("ID-a0", "ID-b4", False)], "person")
    session.submit_labels([("ID-a1", "ID-b1", True)], "other", labeler_type="machine")
    LlmLabeler(chat.url, "m", definition="Sizes differ.", api_key=KEY).label_pairs(session, 1)
    [request] = chat.requests
    assert "Sizes differ." in request.body["messages"][0]["content"]
    assert request.document["examples"] == [
        {"left": {"name": "Acme lamp 0"}, "right": {"name": "Acme lamp 0"}, "answer": "match"},
        {"left": {"name": "Acme lamp 0"}, "right": {"name": "Acme lamp 4"}, "answer": "non_match"},
    ]
    assert [text for text in ["ID-", "SECRET", "salary", KEY] if text in str(request.body)] == []
    assert request.headers["authorization"] == f"Bearer {KEY}"


def test_the_environment_of_the_library_is_ignored(chat, session, monkeypatch):
    with serve_chat() as other:
        for name in ["OPENAI_BASE_URL", "HTTP_PROXY", "ALL_PROXY"]:
            monkeypatch.setenv(name, other.url)
        for name in ["NO_PROXY", "no_proxy", "http_proxy", "all_proxy"]:
            monkeypatch.delenv(name, raising=False)
        for name in ["API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"]:
            monkeypatch.setenv(f"OPENAI_{name}", "AMBIENT")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: AMBIENT\nX-Key: AMBIENT")
        for api_key in [None, KEY]:
            LlmLabeler(chat.url, "m", api_key=api_key).label_pairs(session, 1)
    assert other.requests == []
    assert [r.headers.get("authorization") for r in chat.requests] == [None, f"Bearer {KEY}"]
    assert "AMBIENT" not in str(chat.requests)


def test_a_redirect_is_not_followed(chat, session):
    with serve_chat() as other:
        chat.respond = lambda _: build_error(307, location=other.url)
        with pytest.raises(Unavailable, match=f"redirects to {other.url}"):
            LlmLabeler(chat.url, "m").label_pairs(session, 1)
    assert other.requests == []


def test_an_echoed_key_is_in_no_error_log_or_reason(chat, session, caplog):
    caplog.set_level(logging.DEBUG, "openai")
    responses = [build_answer(reason=KEY), build_completion(KEY), build_error(401, f"Bad {KEY}.")]
    chat.respond = lambda request: responses[request.index]
    llm = LlmLabeler(chat.url, "m", api_key=KEY, concurrency=1)
    llm.label_pairs(session, 2)
    with pytest.raises(Denied, match=r"rejected the API key. HTTP 401: Bad \[API key\]") as raised:
        llm.label_pairs(session, 1)
    reasons = [vote.reason for vote in get_machine_votes(session)]
    assert [reason.endswith("[API key]") for reason in reasons] == [True, True]
    assert "401" in caplog.text
    assert KEY not in caplog.text + "".join(traceback.format_exception(raised.value))


def test_rate_limits_are_retried_after_the_stated_delay(chat, session, caplog):
    caplog.set_level(logging.INFO, "openai")
    failures = [(429, "", {"Retry-After": "0.125"}), build_error(503)]
    chat.respond = lambda request: failures.pop(0) if failures else build_answer()
    report = LlmLabeler(chat.url, "m").label_pairs(session, 1)
    assert (report.answer_count, report.retry_count, len(chat.requests)) == (1, 2, 3)
    assert "Retrying request in 0.12" in caplog.text


def test_a_timeout_is_retried_and_then_stops_the_run(chat, session):
    chat.respond = chat.block_until_closed
    reports = []
    llm = LlmLabeler(chat.url, "m", timeout=0.05, max_retries=1, concurrency=1)
    with pytest.raises(Unavailable, match=r"timed out .* 0\.05 s to respond"):
        llm.label_pairs(session, 5, reports.append)
    assert reports[-1] == LlmReport(retry_count=1)
    assert get_machine_votes(session) == []


def test_a_server_that_is_down_stops_the_run(session, dead_address):
    with pytest.raises(Unavailable, match=f"{dead_address}/v1 is unavailable: ConnectError"):
        LlmLabeler(f"http://{dead_address}/v1", "m", max_retries=0).label_pairs(session)


def test_persistent_failures_stop_the_run_without_votes_or_leases(chat, session):
    cases = [
        (build_error(401), Denied, "needs an API key", 1),
        (build_error(404), NotFound, "has no model 'm'", 1),
        (build_error(429, "No credit."), Unavailable, "rate limit or quota.*No credit", 2),
        (build_error(500), Unavailable, "HTTP 500", 2),
        (build_error(400, "Unknown model."), BattleshipError, "HTTP 400: Unknown model", 10),
        ((200, "<html>", {}), BattleshipError, "not a chat completion: <html>", 10),
        (build_completion("Maybe"), BattleshipError, "last 10 .* JSON schema: Maybe", 10),
    ]
    llm = LlmLabeler(chat.url, "m", concurrency=1, max_retries=1)
    for response, error_type, message, request_count in cases:
        chat.requests.clear()
        chat.respond = lambda _, response=response: response
        with pytest.raises(error_type, match=message):
            llm.label_pairs(session)
        assert len(chat.requests) == request_count
    chat.respond = lambda _: build_error(400)
    with pytest.raises(BattleshipError, match="HTTP 400"):
        llm.label_pairs(session, 2)
    assert get_machine_votes(session) == []
    assert count_unavailable_pairs(session) == 0


def test_occasional_unreadable_answers_are_stored_as_unsure(chat, session):
    responses = [build_error(400, "Filtered."), build_completion("{"), build_answer()]
    chat.respond = lambda request: responses[request.index % 3]
    report = LlmLabeler(chat.url, "m", concurrency=1).label_pairs(session, 18)
    assert (report.answer_count, report.unsure_count, report.unreadable_count) == (18, 12, 12)
    assert [(v.answer, v.confidence) for v in get_machine_votes(session)].count(("unsure", 0)) == 12


def test_concurrency_is_bounded_and_calls_in_flight_survive_an_error(chat, session):
    barrier, failed = threading.Barrier(3, timeout=60), threading.Event()

    def respond(request):
        barrier.wait()
        if request.index == 0:
            return build_error(404)
        failed.wait(60)
        return build_answer()

    def convert_and_signal(self, error):
        failed.set()
        return NotFound("No model.")

    chat.respond = respond
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run.ChatClient, "_convert_status_error", convert_and_signal)
        with pytest.raises(NotFound):
            LlmLabeler(chat.url, "m", concurrency=3).label_pairs(session)
    assert (len(chat.requests), len(get_machine_votes(session))) == (3, 2)


def test_ctrl_c_keeps_the_answers_and_releases_the_lease(chat, session):
    def respond(request):
        if request.index < 2:
            return [build_answer(), build_completion("")][request.index]
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return chat.block_until_closed()

    chat.respond = respond
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            LlmLabeler(chat.url, "m", concurrency=1).label_pairs(session)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert sorted(vote.answer for vote in get_machine_votes(session)) == ["match", "unsure"]
    assert count_unavailable_pairs(session) == 2


def test_the_lease_is_renewed_while_the_model_is_slow(chat, session, monkeypatch):
    renewed, renew = threading.Event(), Batch.renew

    def renew_and_signal(batch, lease):
        previous_time = batch.expire_time
        renew(batch, lease)
        if batch.expire_time > previous_time:
            renewed.set()

    monkeypatch.setattr(Batch, "renew", renew_and_signal)
    monkeypatch.setattr(run, "RENEWALS_PER_LEASE", 6_000)
    chat.respond = lambda _: build_answer() if renewed.wait(60) else build_error(404)
    assert LlmLabeler(chat.url, "m").label_pairs(session, 1).answer_count == 1


def test_asyncio_cancellation_keeps_the_answers(chat, session, address):
    async def label_until_cancelled():
        async with AsyncClient(address) as client:
            llm = LlmLabeler(chat.url, "m", concurrency=1)
            task = asyncio.create_task(llm.label_pairs_async(await client.session(session.id)))
            loop = asyncio.get_running_loop()

            def respond(request):
                if request.index < 2:
                    return build_answer()
                loop.call_soon_threadsafe(task.cancel)
                return chat.block_until_closed()

            chat.respond = respond
            with pytest.raises(asyncio.CancelledError):
                await task

    asyncio.run(label_until_cancelled())
    assert len(get_machine_votes(session)) == 2
