"""The prompt, the parser and the validation, without a server."""

import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from battleship.clients import InvalidInput
from battleship.clients.llm import LlmLabeler
from battleship.clients.llm.endpoint import LlmEndpoint
from battleship.clients.llm.prompt import PromptBuilder, select_examples, truncate_record
from battleship.clients.llm.replies import parse_reply
from battleship.clients.results import Label, Pair, TableSummary, Vote
from tests.support.chat_server import build_answer, build_completion

ANSWER = '{"answer": "match", "confidence": 1, "reason": "Equal."}'
URL = "http://127.0.0.1:1/v1"
FRAGMENTS = ["<|im_end|>", "[INST]", "[/INST]", '"}}', "\\", "\n", "{definition}", "é", "[", "a"]


def parse_response(response):
    return parse_reply(json.dumps(response[1]))


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=8).map("".join))
def test_record_text_is_confined_to_a_json_string(text):
    prompts = PromptBuilder([TableSummary("t", "", [text], frozenset(), 2)], None, [])
    system, user = prompts.build_messages(Pair("1", "2", {text: text}, {text: ""}, "t", "t"))
    assert json.loads(user["content"])["pair"] == {"left": {text: text}, "right": {}}
    assert not any(token in user["content"] for token in ["<", "[INST]", "[/INST]", "\n"])
    assert "INST" not in system["content"]


def test_long_values_are_truncated_before_short_ones():
    record = truncate_record({"text": "x" * 100_000, "name": "Lamp"}, 200)
    assert record["name"] == "Lamp"
    assert record["text"].endswith("…")
    assert 150 < len(record["text"]) <= 188


def test_a_wide_record_keeps_its_first_columns():
    record = truncate_record({f"{i:03}" * 300: "x" * 400 for i in range(500)}, 2_000)
    assert 1_800 < sum(map(len, [*record, *record.values()])) <= 2_000
    assert next(iter(record)).startswith("000")


def test_examples_are_balanced_and_start_with_corrections():
    def build_label(day, is_match, answer="match", in_conflict=False):
        vote = Vote("", answer, datetime(2027, 1, day, tzinfo=UTC))
        return Label(str(day), "r", {}, {}, "a", "b", is_match, in_conflict, [vote])

    labels = [build_label(day, day > 5, in_conflict=day == 8) for day in range(1, 9)]
    machine_labels = [build_label(1, False, "match"), build_label(2, False, "non_match")]
    examples = select_examples(labels, machine_labels, 5)
    assert [label.left_id for label in examples] == ["7", "1", "6", "5", "4"]


@pytest.mark.parametrize(
    "content", [ANSWER, f"```json\n{ANSWER}\n```\n", f"<think>\n{{no}}</think>\n```{ANSWER}```"]
)
def test_an_answer_may_have_a_code_fence_or_reasoning(content):
    reply = parse_response(build_completion(content))
    assert (reply.is_match, reply.confidence, reply.reason) == (True, 1, "Equal.")


@pytest.mark.parametrize("confidence", [95, -1, "high", None, float("nan")])
def test_an_invalid_confidence_is_dropped(confidence):
    reply = parse_response(build_answer("non_match", confidence))
    assert (reply.is_match, reply.confidence) == (False, None)


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        (build_completion("Yes."), "schema: Yes."),
        (build_completion(f"The record says {ANSWER}"), "schema"),
        (build_completion("[" * 100_000), "schema"),
        (build_completion(None), "(empty)"),
        (build_answer("probably"), "schema"),
        (build_completion(ANSWER[:20], "length"), "max_completion_tokens"),
        (build_completion(None, refusal="No."), "refused: No."),
        (build_completion("\ud800"), "not a chat completion"),
        ((200, {"choices": []}), "not a chat completion"),
    ],
)
def test_an_unreadable_answer_is_unsure_with_its_cause(response, cause):
    reply = parse_response(response)
    assert (reply.is_match, reply.is_readable) == (None, False)
    assert cause in reply.reason


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"url": ""}, "http or https"),
        ({"url": "localhost:8080"}, "http or https"),
        ({"url": "http://127.0.0.1:port"}, "http or https"),
        ({"url": "http://user:SECRET@127.0.0.1/v1"}, "no credentials"),
        ({"url": f"{URL}?key=SECRET"}, "no credentials"),
        ({"url": "http://llm.invalid/v1", "api_key": "SECRET"}, "plaintext"),
        ({"api_key": "SECRET\nX-Other: 1"}, "one word"),
        ({"model": " "}, "name is empty"),
        ({"concurrency": 0}, "concurrency must be"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"parameters": {"stream": True}}, "'stream'"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InvalidInput, match=message) as raised:
        LlmLabeler(**{"url": URL, "model": "m"} | options)
    assert "SECRET" not in str(raised.value)


def test_a_truncated_or_escaped_key_is_redacted():
    key = "sk-abcdef/ghijkl/mnopqr"
    endpoint = LlmEndpoint(URL, key, allow_plaintext=False)
    text = f"Bad '{key}' {key[:14]}... {key.replace('/', '\\/')} key"
    assert endpoint.redact_key(text) == "Bad [API key] [API key] [API key] key"
    assert key not in repr(endpoint)
