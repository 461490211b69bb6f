"""Commands that start, delete, export and import sessions."""

from pathlib import Path
from typing import Annotated

import typer

from battleship.clients.cli import options
from battleship.clients.cli.console import is_interactive, print_message
from battleship.clients.cli.output import validate_output_path
from battleship.clients.cli.progress import show_progress
from battleship.clients.cli.server import open_client, open_session
from battleship.clients.cli.session_spec import SessionSpec
from battleship.clients.cli.views.status import format_answer_counts


def start_session(
    left: options.Left,
    right: options.Right = None,
    name: Annotated[str | None, typer.Option(help="A name to use in place of the id.")] = None,
    id_column: options.IdColumn = None,
    pairs: options.Pairs = None,
    labels: options.Labels = None,
    show: options.Show = None,
    hide: options.Hide = None,
    settings: options.Settings = None,
    from_model: options.FromModel = None,
    seed: options.Seed = 0,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Start a session from files, and print its id."""
    spec = SessionSpec(
        left, right, id_column, pairs, labels, show, hide, settings, seed, encoding, from_model
    )
    with open_client(server) as client:
        print(spec.start_session(client, name).id)


def delete_session(
    session_name: options.SessionName,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask, even if it has labels.")] = False,
    server: options.Server = None,
) -> None:
    """Remove a session with its records and labels."""
    with open_session(server, session_name) as session:
        status = session.status(wait=False)
        if (status.label_count or status.machine_answer_count) and not yes and is_interactive():
            typer.confirm(f"Delete its {format_answer_counts(status)} too?", abort=True, err=True)
        session.delete()
        print_message(f"Deleted session {session.id}.")


def export_session(
    session_name: options.SessionName,
    output: Annotated[Path, typer.Option("--output", "-o", help="Such as shop.jsonl.gz.")],
    server: options.Server = None,
) -> None:
    """Write a session's records, settings and votes to one archive."""
    validate_output_path(output)
    with open_session(server, session_name) as session, show_progress("exporting"):
        session.export_archive(output)
    print_message(f"Wrote {output}.")


def import_session(
    archive: Annotated[Path, typer.Argument(help="A file that export-session wrote.")],
    name: Annotated[str, typer.Option(help="Replaces the name in the archive.")] = "",
    server: options.Server = None,
) -> None:
    """Start a session from an archive, and print its id."""
    with open_client(server) as client, show_progress("uploading") as on_progress:
        session = client.import_archive(archive, name=name, on_progress=on_progress)
    print(session.id)
