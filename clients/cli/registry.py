"""The list of commands, by task, and the Typer group that imports each command on first use.

Command modules import gRPC and rich, so `battleship --help` prints this list without loading one.
"""

from collections import UserDict
from pkgutil import resolve_name
from typing import Any, NamedTuple

import typer
from typer.core import TyperGroup


class CommandSpec(NamedTuple):
    function: str  # "module:function" in battleship.clients.cli.commands
    summary: str  # for `battleship --help`. The function's docstring is the command's own help.


SECTIONS = {
    "Get started": {
        "match": CommandSpec("match:match_files", "Match the records in files, in one command."),
        "demo": CommandSpec("demo:run_demo", "Watch the model learn on generated tables."),
    },
    "Work in a session": {
        "start": CommandSpec("sessions:start_session", "Start a session from files."),
        "label": CommandSpec("labels:label_pairs", "Label pairs in the terminal or a browser."),
        "status": CommandSpec("status:show_status", "Show the labels, model and estimated F1."),
        "export": CommandSpec("results:export_results", "Write matches or other results."),
        "sessions": CommandSpec("status:list_sessions", "List the sessions."),
        "delete": CommandSpec("sessions:delete_session", "Delete a session."),
    },
    "Get labels from other tools": {
        "import-labels": CommandSpec("labels:import_labels", "Add the labels in a file."),
        "label-studio": CommandSpec("label_studio:run_label_studio", "Label in Label Studio."),
    },
    "Match new records": {
        "predict": CommandSpec("results:predict_pairs", "Score the pairs in a file."),
        "look-up": CommandSpec("results:look_up_records", "Find the best matches of new records."),
        "link": CommandSpec("external:link_data_sets", "Link large Parquet data sets offline."),
        "score": CommandSpec("external:score_data_set", "Score a Parquet data set of pairs."),
    },
    "Measure quality": {
        "evaluate": CommandSpec("evaluation:evaluate_results", "Compare with a gold standard."),
        "sample": CommandSpec("evaluation:write_sample", "Sample pairs for a gold standard."),
        "certify": CommandSpec("evaluation:certify_precision", "Find a precision's threshold."),
        "report": CommandSpec("evaluation:write_report", "Write an HTML report."),
    },
    "Change the tables": {
        "add-records": CommandSpec("records:add_records", "Add records to a table."),
        "update-records": CommandSpec("records:update_records", "Update the values of records."),
        "remove-records": CommandSpec("records:remove_records", "Remove records and their labels."),
        "sync-records": CommandSpec("records:sync_records", "Make a table equal to a snapshot."),
        "rebuild": CommandSpec("records:rebuild_tables", "Rebuild the index and statistics."),
    },
    "Keep entity ids": {
        "seed-entities": CommandSpec("entities:seed_entities", "Continue from existing ids."),
        "commit-entities": CommandSpec(
            "entities:commit_entities", "Commit ids, or set their threshold."
        ),
    },
    "Manage models": {
        "models": CommandSpec("models:list_models", "List the model versions."),
        "pin": CommandSpec("models:pin_model", "Serve predictions from one version."),
        "unpin": CommandSpec("models:unpin_model", "Release a pinned version."),
        "roll-back": CommandSpec("models:roll_back_model", "Serve the previous version."),
        "export-model": CommandSpec("models:export_model", "Write the model to a file."),
        "wait": CommandSpec("status:wait_for_transformer", "Wait for a transformer's training."),
        "cancel": CommandSpec("status:cancel_training", "Cancel a transformer's training."),
    },
    "Run a server": {
        "serve": CommandSpec("external:run_server", "Run the services and their Redis."),
        "token": CommandSpec("external:create_token", "Create an access token."),
        "export-session": CommandSpec("sessions:export_session", "Write a session to an archive."),
        "import-session": CommandSpec("sessions:import_session", "Restore an archived session."),
        "benchmark": CommandSpec("external:run_benchmark", "Measure F1 against the label count."),
    },
}
COMMANDS = {name: spec for section in SECTIONS.values() for name, spec in section.items()}


def load_command(name: str) -> Any:
    """Import the function of the command `name`, and return it as a Typer command."""
    function = COMMANDS[name].function
    is_external = function.startswith("external:")  # it gets every argument, `--help` included
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command(
        name,
        add_help_option=not is_external,
        context_settings={"allow_extra_args": is_external, "ignore_unknown_options": is_external},
    )(resolve_name(f"battleship.clients.cli.commands.{function}"))
    return typer.main.get_command(app)


class _LazyCommands(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return load_command(name)


class LazyGroup(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.commands = _LazyCommands(COMMANDS)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        name_width = max(map(len, COMMANDS))
        for title, section in SECTIONS.items():
            with formatter.section(title):
                rows = [(name.ljust(name_width), spec.summary) for name, spec in section.items()]
                formatter.write_dl(rows)
