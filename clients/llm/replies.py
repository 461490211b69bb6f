"""The schema of the model's answer, and the parser of a chat completion."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from openai.types.shared_params import ResponseFormatJSONSchema
from pydantic import BaseModel, Field, ValidationError

from battleship.clients.results import IS_MATCH_BY_ANSWER

# It has only the keywords that all servers support. The reason is generated before the answer.
RESPONSE_FORMAT: ResponseFormatJSONSchema = {
    "type": "json_schema",
    "json_schema": {
        "name": "match_answer",
        "strict": True,
        "schema": {
            "type": "object",
            "properties": {
                "reason": {"type": "string"},
                "answer": {"type": "string", "enum": list(IS_MATCH_BY_ANSWER)},
                "confidence": {"type": "number"},
            },
            "required": ["reason", "answer", "confidence"],
            "additionalProperties": False,
        },
    },
}
# What a server that does not enforce the schema may leave around the object.
_WRAPPER = re.compile(r"\A\s*(<think>.*?</think>\s*)?(```(json)?)?|```\s*\Z", re.DOTALL)


@dataclass(frozen=True)
class Reply:
    """The result of one call. If `is_readable` is false, `reason` says why."""

    reason: str
    is_match: bool | None = None
    confidence: float | None = None
    is_readable: bool = False
    has_completion: bool = False  # False if the server rejected the request or sent something else
    input_tokens: int = 0
    output_tokens: int = 0


class _Answer(BaseModel):
    answer: Literal["match", "non_match", "unsure"]
    reason: str | None = None
    confidence: float | str | None = None


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(BaseModel):
    """The fields that are read. The library's own type does not validate a response."""

    choices: Annotated[list[_Choice], Field(min_length=1)]
    usage: _Usage | None = None


def parse_reply(body: str) -> Reply:
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError:
        return Reply(f"The response is not a chat completion: {body}")
    choice, usage = completion.choices[0], completion.usage or _Usage()
    try:
        answer = _Answer.model_validate_json(_WRAPPER.sub("", choice.message.content or ""))
        is_readable = True
    except ValidationError:
        answer, is_readable = _Answer(answer="unsure", reason=_describe_failure(choice)), False
    confidence = answer.confidence
    return Reply(
        answer.reason or "",
        IS_MATCH_BY_ANSWER[answer.answer],
        confidence if isinstance(confidence, float) and 0 <= confidence <= 1 else None,
        is_readable,
        has_completion=True,
        input_tokens=usage.prompt_tokens or 0,
        output_tokens=usage.completion_tokens or 0,
    )


def _describe_failure(choice: _Choice) -> str:
    if choice.message.refusal or choice.finish_reason == "content_filter":
        return f"The model refused: {choice.message.refusal or choice.finish_reason}"
    if choice.finish_reason == "length":
        return "The answer exceeded max_completion_tokens, or the model's context length."
    return f"The answer does not follow the JSON schema: {choice.message.content or '(empty)'}"
