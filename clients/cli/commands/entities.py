"""Commands that seed and commit a session's entity ids."""

from pathlib import Path
from typing import Annotated

import typer

from battleship.clients.cli import options
from battleship.clients.cli.console import print_message
from battleship.clients.cli.progress import show_progress
from battleship.clients.cli.server import open_session
from battleship.clients.messages.settings import read_settings


def seed_entities(
    session_name: options.SessionName,
    file: Annotated[Path, typer.Argument(help="A file with the columns table, id and entity_id.")],
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Continue from existing entity ids, before the session's first export of entities."""
    with open_session(server, session_name) as session, show_progress("seeding"):
        summary = session.seed_entity_ids(file, encoding=encoding)
    print_message(
        f"Entity ids seeded: {summary.entity_count:,}. Records found: {summary.record_count:,}. "
        f"Records that the session lacks, which count as removed: {summary.unknown_record_count:,}."
    )


def commit_entities(
    session_name: options.SessionName,
    threshold: options.Threshold = None,
    settings: options.DecisionFile = None,
    server: options.Server = None,
) -> None:
    """Commit the clusters as entities, and print the version. Later commits keep the options."""
    decision = read_settings(settings).get("decision", {}) if settings else None
    with open_session(server, session_name) as session, show_progress("committing"):
        version = session.commit_entity_ids(threshold=threshold, decision=decision)
    print(version)
