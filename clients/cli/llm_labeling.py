"""The --llm-* options of `label` and `match`, and labeling with a language model."""

import json
from collections.abc import Callable
from dataclasses import astuple, dataclass, fields
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from battleship.channels import CredentialsError, read_token
from battleship.clients.cli.console import format_count, print_message
from battleship.clients.cli.credentials import get_credentials
from battleship.clients.cli.progress import show_progress
from battleship.clients.errors import InvalidInput
from battleship.clients.results import Progress
from battleship.clients.session import Session

if TYPE_CHECKING:
    from battleship.clients.llm import LlmLabeler, LlmReport

type Labeler = LlmLabeler | None


@dataclass(frozen=True)
class LlmOptions:
    """Each field is the option --llm-NAME."""

    url: Annotated[
        str | None,
        Option(metavar="URL", help="Send pairs to this OpenAI-compatible server for labeling."),
    ]
    model: Annotated[str | None, Option(metavar="NAME", help="The language model on that server.")]
    definition: Annotated[
        str | None, Option(metavar="TEXT", help="What counts as a match, in plain words.")
    ]
    key_file: Annotated[
        Path | None, Option(help="A file with the API key. Default: BATTLESHIP_LLM_API_KEY.")
    ]
    concurrency: Annotated[int | None, Option(metavar="N", help="Concurrent calls. Default: 4.")]
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="For a call. Default: 120.")]
    parameters: Annotated[
        str | None, Option(metavar="JSON", help='More request fields, such as {"temperature": 0}.')
    ]

    def create_labeler(self, context: Context) -> LlmLabeler | None:
        """Validate the options against the command's others. Return None if none is given."""
        if all(value is None for value in astuple(self)):
            return None
        if self.url is None or self.model is None:
            raise InvalidInput("A language model needs both --llm-url and --llm-model.")
        for name in ("web", "web_port", "review", "audit"):
            if _is_on_command_line(context, name):
                raise InvalidInput(
                    f"--{name.replace('_', '-')} is for people. Run it after the --llm-url command."
                )
        from battleship.clients.llm import LlmLabeler

        limits: dict[str, Any] = {"concurrency": self.concurrency, "timeout": self.timeout}
        return LlmLabeler(
            self.url,
            self.model,
            definition=self.definition,
            api_key=self._read_key(),
            # BATTLESHIP_LABELER is the name of the person who runs the command.
            labeler=context.params["labeler"] if _is_on_command_line(context, "labeler") else None,
            parameters=self._parse_parameters(),
            allow_plaintext=get_credentials().allow_plaintext,
            **{name: value for name, value in limits.items() if value is not None},
        )

    def _read_key(self) -> str | None:
        try:
            return read_token(self.key_file) if self.key_file else None
        except CredentialsError:
            # The path is not quoted, in case it is the key itself.
            raise InvalidInput("--llm-key-file must be a readable file that holds a key.") from None

    def _parse_parameters(self) -> dict[str, Any]:
        try:
            parameters = json.loads(self.parameters or "{}")
        except ValueError as error:
            raise InvalidInput(f"--llm-parameters is not valid JSON: {error}.") from None
        if not isinstance(parameters, dict):
            raise InvalidInput("--llm-parameters must be a JSON object.")
        return parameters


def add_llm_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `llm` of `command` with the --llm-* options, from which it is built."""
    kind = Parameter.POSITIONAL_OR_KEYWORD
    options = [
        Parameter(f"llm_{field.name}", kind, default=None, annotation=field.type)
        for field in fields(LlmOptions)
    ]
    parameters = [Parameter("context", kind, annotation=Context)]
    for parameter in signature(command).parameters.values():
        parameters += options if parameter.name == "llm" else [parameter]

    def run_command(context: Context, **arguments: Any) -> None:
        llm_options = LlmOptions(*(arguments.pop(option.name) for option in options))
        command(**arguments, llm=llm_options.create_labeler(context))

    run_command.__doc__ = command.__doc__
    run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return run_command


def _is_on_command_line(context: Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def label_with_llm(session: Session, llm: LlmLabeler, budget: int | None) -> None:
    """Print the counts of answers and tokens at the end, also after an error or Ctrl-C."""
    from battleship.clients.llm import DEFAULT_BUDGET, LlmReport

    max_calls = DEFAULT_BUDGET if budget is None else budget
    report = LlmReport()

    def show_report(latest: LlmReport) -> None:
        nonlocal report
        report = latest
        on_progress(Progress(_format_usage(report), report.call_count, max_calls))

    try:
        with show_progress("asking the language model") as on_progress:
            llm.label_pairs(session, max_calls, show_report)
    finally:
        if report.call_count:
            print_message(f"{_format_answers(report)} Used {_format_usage(report)}.")
    if report.call_count < max_calls:
        print_message("No more pairs are available to this model.")
    elif budget is None:
        print_message(f"Stopped at {max_calls} calls. Run it again for more, or set --budget.")


def _format_answers(report: LlmReport) -> str:
    unreadable = f", of which {report.unreadable_count:,} unreadable" * bool(
        report.unreadable_count
    )
    return (
        f"Stored {format_count(report.answer_count, 'machine answer')} "
        f"({report.match_count:,} match, {report.unsure_count:,} unsure{unreadable}), "
        f"with {format_count(report.example_count, 'example')} in the prompt."
    )


def _format_usage(report: LlmReport) -> str:
    retries = format_count(report.retry_count, "retry", "retries")
    return (
        f"{format_count(report.call_count, 'call')}, {retries}, "
        f"{report.input_tokens:,} input and {report.output_tokens:,} output tokens"
    )
