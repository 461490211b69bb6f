"""Commands that add, update, remove and sync a session's records."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from battleship.clients.cli import options
from battleship.clients.cli.console import format_count, print_message
from battleship.clients.cli.server import open_session
from battleship.clients.errors import InvalidInput
from battleship.clients.messages.changes import get_named_table
from battleship.clients.results import Change, TableSummary
from battleship.clients.tables.pair_files import PairFile
from battleship.clients.tables.reader import read_table
from battleship.column_names import find_column

_Pairs = Annotated[Path | None, typer.Option(help="More candidates, for a session with its own.")]
_MAX_PRINTED_LABELS = 20
_ANSWER_NAMES = {True: "match", False: "non_match", None: "unsure"}


def add_records(
    session_name: options.SessionName,
    file: options.Records,
    table: options.TableName = None,
    update_existing: Annotated[
        bool, typer.Option("--update-existing", help="Update a record whose id is taken.")
    ] = False,
    pairs: _Pairs = None,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Add records to a session's table."""
    candidates = PairFile(pairs, encoding).read_ids() if pairs else []
    with open_session(server, session_name) as session:
        _print_change(
            session.add_records(
                file, table, update_existing=update_existing, pairs=candidates, encoding=encoding
            )
        )


def update_records(
    session_name: options.SessionName,
    file: options.Records,
    table: options.TableName = None,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Update records with the values in a file. Other columns, and labels, are kept."""
    with open_session(server, session_name) as session:
        _print_change(session.update_records(file, table, encoding=encoding))


def remove_records(
    session_name: options.SessionName,
    ids: Annotated[list[str] | None, typer.Argument(help="The records' ids.")] = None,
    file: Annotated[Path | None, typer.Option(help="A file with the table's id column.")] = None,
    table: options.TableName = None,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Remove records with their labels, from the server's files too."""
    if not ids and not file:
        raise typer.BadParameter("Give the records' ids, or --file.")
    with open_session(server, session_name) as session:
        file_ids = _read_ids(file, get_named_table(session.tables, table), encoding) if file else []
        removed_ids = [*(ids or ()), *file_ids]
        _print_change(session.remove_records(removed_ids, table))


def sync_records(
    session_name: options.SessionName,
    file: options.Records,
    table: options.TableName = None,
    confirm_removal: Annotated[
        bool, typer.Option("--confirm-removal", help="Allow removing over half of the records.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Report the change, and store nothing.")
    ] = False,
    as_json: Annotated[
        bool, typer.Option("--json", help="Write the changed ids and labels to standard output.")
    ] = False,
    show: options.Show = None,
    hide: options.Hide = None,
    pairs: _Pairs = None,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Make a table equal to a snapshot, by adding, updating and removing records."""
    candidates = PairFile(pairs, encoding).read_ids() if pairs else []
    with open_session(server, session_name) as session:
        change = session.sync_records(
            file,
            table,
            confirm_removal=confirm_removal,
            dry_run=dry_run,
            shown=show or (),
            hidden=hide or (),
            pairs=candidates,
            encoding=encoding,
        )
    _print_change(change, dry_run)
    if as_json:
        print(json.dumps(asdict(change)))


def rebuild_tables(session_name: options.SessionName, server: options.Server = None) -> None:
    """Rebuild a session's index and statistics, erasing replaced and removed values."""
    with open_session(server, session_name) as session:
        print_message(f"Rebuilding, as data version {session.rebuild().data_version}.")


def _read_ids(file: Path, table: TableSummary, encoding: str | None) -> list[str]:
    columns, id_column = read_table(file, encoding), table.id_column or "id"
    if (name := find_column(columns, id_column)) is None:
        raise InvalidInput(f"{file} has no column {id_column!r}.")
    return columns[name]


def _print_change(change: Change, is_dry_run: bool = False) -> None:
    counts = f"{change.added:,} added, {change.updated:,} updated, {change.removed:,} removed"
    heading = "Dry run, nothing stored" if is_dry_run else f"Data version {change.data_version}"
    print_message(f"{heading}: {counts}.")
    if change.added_columns:
        print_message(f"New columns: {', '.join(change.added_columns)}.")
    if change.new_ids:
        print_message(f"The new records have the ids {change.new_ids[0]} to {change.new_ids[-1]}.")
    _print_labels("removed label", change.removed_label_count, change.removed_labels)
    _print_labels("outdated label", change.outdated_label_count, change.outdated_labels)
    _print_labels("removed validation label", change.removed_validation_label_count, [])
    _print_labels("lost machine answer", change.lost_machine_answer_count, [])


def _print_labels(noun: str, count: int, labels: list[tuple[str, str, bool | None]]) -> None:
    if count:
        print_message(format_count(count, noun) + (":" if labels else "."))
    for left_id, right_id, is_match in labels[:_MAX_PRINTED_LABELS]:
        print_message(f"  {left_id!r}, {right_id!r}: {_ANSWER_NAMES[is_match]}")
    if len(labels) > _MAX_PRINTED_LABELS:
        print_message(f"  and {count - _MAX_PRINTED_LABELS:,} more")
