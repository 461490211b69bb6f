"""The --llm-* options of `label` and `match`."""

import sys

import pytest

from tests.support.chat_server import build_answer, build_error


@pytest.fixture
def llm_options(chat):
    return ["--llm-url", chat.url, "--llm-model", "tiny"]


def get_labelers(session):
    return {v.labeler for label in session.labels(labeler_type="machine") for v in label.votes}


def get_session(client, result):
    return client.session(result.err.split("(session ")[1].split(")")[0])


def test_label_stops_at_the_default_budget(battleship, chat, session, llm_options, monkeypatch):
    monkeypatch.setattr("battleship.clients.llm.DEFAULT_BUDGET", 3)
    monkeypatch.setenv("BATTLESHIP_LABELER", "person")
    monkeypatch.setenv("BATTLESHIP_LLM_API_KEY", "variable-key")
    result = battleship("label", session.id, *llm_options)
    assert result.status == 0, result.err
    assert "Stored 3 machine answers" in result.err
    assert "3 calls, 0 retries, 150 input and 21 output tokens" in result.err
    assert [request.headers["authorization"] for request in chat.requests] == [
        "Bearer variable-key"
    ] * 3
    assert get_labelers(session) == {"tiny"}


def test_match_labels_without_a_terminal(
    battleship, chat, client, tables, write_csv, llm_options, tmp_path
):
    (tmp_path / "key").write_text("file-key\n")
    result = battleship(
        *["match", write_csv("a.csv", tables[0]), write_csv("b.csv", tables[1]), *llm_options],
        *["--budget", 2, "--hide", "salary", "--labeler", "judge", "--llm-key-file", "key"],
        *["--llm-definition", "Same lamp.", "--llm-parameters", '{"temperature": 0}'],
    )
    assert result.status == 0, result.err
    session = get_session(client, result)
    assert get_labelers(session) == {"judge"}
    session.delete()
    assert result.rows
    assert "2 machine answers" in result.err
    _, request = chat.requests
    assert (request.headers["authorization"], request.body["temperature"]) == ("Bearer file-key", 0)
    assert "Same lamp." in request.body["messages"][0]["content"]


def test_match_keeps_machine_votes_after_its_session_has_changed(
    battleship, client, tables, write_csv, llm_options
):
    command = ["match", write_csv("a.csv", tables[0]), write_csv("b.csv", tables[1])]
    changed = get_session(client, battleship(*command, *llm_options, "--budget", 2))
    changed.add_records([{"id": "new", "name": "Desk", "salary": ""}], changed.tables[0].name)
    session = get_session(client, battleship(*command))
    votes = [vote for label in session.labels(labeler_type="machine") for vote in label.votes]
    assert session.id != changed.id
    assert [(vote.confidence, vote.reason) for vote in votes] == [(0.75, "Same name.")] * 2
    assert session.labels() == []
    session.delete()
    changed.delete()


def test_a_failure_prints_the_usage_and_an_escaped_cause(battleship, chat, session, llm_options):
    chat.respond = lambda r: build_error(404, "\x1b[2Jgone") if r.index else build_answer()
    result = battleship("label", session.id, *llm_options, "--llm-concurrency", 1)
    usage, error = result.err.splitlines()
    assert result.status == 1
    assert "Stored 1 machine answer " in usage
    assert error.endswith(r"HTTP 404: \x1b[2Jgone")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--web"], "--web is for people"),
        (["--audit"], "--audit is for people"),
        (["--llm-key-file", "sk-SECRET"], "--llm-key-file must be"),
        (["--llm-parameters", "{"], "not valid JSON"),
        (["--llm-parameters", "[]"], "JSON object"),
        (["--llm-parameters", '{"temperature": NaN}'], "must be valid JSON"),
        (["--llm-timeout", 0], "timeout must be"),
    ],
)
def test_options_are_validated_first(battleship, llm_options, arguments, message):
    result = battleship("label", "missing", *llm_options, *arguments)
    assert (result.status, message in result.err, "SECRET" in result.err) == (1, True, False)


def test_there_is_no_default_url(battleship, chat, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", chat.url)
    assert "both --llm-url and" in battleship("match", "a.csv", "--llm-model", "tiny").err


def test_a_missing_extra_is_named(battleship, llm_options, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("battleship.clients.llm")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "openai", None)
    assert "[llm] extra" in battleship("label", "missing", *llm_options).err
