"""Commands that write matches, predictions and other results."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from battleship.clients.cli import options
from battleship.clients.cli.output import validate_output_path, write_table
from battleship.clients.cli.progress import show_progress
from battleship.clients.cli.server import open_session
from battleship.clients.cli.views import sheets
from battleship.clients.errors import InvalidInput
from battleship.clients.messages.settings import read_settings
from battleship.clients.session import Session
from battleship.clients.tables.columns import split_into_rows
from battleship.clients.tables.formats.parquet import read_schema
from battleship.clients.tables.overwrite_guard import check_overwrite
from battleship.clients.tables.pair_files import PairFile
from battleship.clients.tables.reader import read_table

Export = Literal[
    "matches",
    "candidates",
    "clusters",
    "unmatched",
    "master-ids",
    "merged",
    "entities",
    "entity-changes",
    "labels",
    "suspects",
    "machine-votes",
]


def export_results(
    session_name: options.SessionName,
    what: Annotated[Export, typer.Argument()] = "matches",
    output: options.Output = None,
    values: options.Values = False,
    threshold: options.Threshold = None,
    settings: options.DecisionFile = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="VERSION|FILE",
            help="For entity-changes: an entity version, or an earlier export of entities.",
        ),
    ] = None,
    commit: Annotated[
        bool, typer.Option(help="For entities and entity-changes: commit the clusters first.")
    ] = True,
    schema_file: Annotated[
        Path | None,
        typer.Option(
            "--schema",
            metavar="FILE",
            help="For merged: use the column types of this Parquet file.",
        ),
    ] = None,
    server: options.Server = None,
) -> None:
    """Write the results, the labels or the likely mistakes among them."""
    validate_output_path(output, [settings, Path(since) if since else None])
    decision = read_settings(settings).get("decision") if settings else None
    if since is not None and what != "entity-changes":
        raise typer.BadParameter(f"--since applies to entity-changes, not to {what}.")
    if schema_file and what != "merged":
        raise typer.BadParameter(f"--schema applies to merged, not to {what}.")
    schema = read_schema(schema_file) if schema_file else None
    if what in ("entities", "entity-changes") and (threshold is not None or decision):
        raise typer.BadParameter(
            "--threshold and --settings would change the committed entity ids. To do that, pass "
            "them to `battleship commit-entities`."
        )
    version_or_path = 0 if since is None else int(since) if since.isdecimal() else Path(since)
    overrides: dict[str, Any] = {"threshold": threshold, "decision": decision}
    sheet_builders: dict[Export, Callable[[Session], sheets.Sheet]] = {
        "matches": lambda session: sheets.build_matches_sheet(session, values, **overrides),
        "candidates": lambda session: sheets.build_matches_sheet(
            session, values, candidates=True, **overrides
        ),
        "clusters": lambda session: sheets.build_clusters_sheet(session, values, **overrides),
        "unmatched": lambda session: session.unmatched(
            values=values, **overrides
        ).iter_flat_tables(),
        "master-ids": lambda session: session.master_ids(**overrides).iter_flat_tables(),
        "merged": lambda session: session.merged_records(
            schema=schema, **overrides
        ).iter_flat_tables(),
        "entities": lambda session: sheets.build_entities_sheet(session, values, commit),
        "entity-changes": lambda session: session.get_entity_changes(
            version_or_path, commit=commit
        ).iter_flat_tables(),
        "labels": lambda session: sheets.build_labels_sheet(session, values),
        "suspects": lambda session: sheets.build_suspects_sheet(session, values),
        "machine-votes": lambda session: session.labels(
            values=values, labeler_type="machine"
        ).iter_flat_tables(),
    }
    with open_session(server, session_name) as session, show_progress(f"fetching {what}"):
        has_labels = what in ("labels", "suspects")
        check_overwrite(output, "labels" if has_labels else "results", session.tables)
        if has_labels and output and output.is_file():
            _check_not_imported(output, session)
        sheet = sheet_builders[what](session)
    write_table(output, sheet)


def predict_pairs(
    session_name: options.SessionName,
    file: Annotated[
        Path,
        typer.Argument(help="A file of left_id and right_id, or left_* and right_* values."),
    ],
    output: options.Output = None,
    inline: Annotated[
        bool, typer.Option("--inline", help="Score the values, although the file has ids.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the columns and tokens that moved each score.")
    ] = False,
    threshold: options.Threshold = None,
    model_version: options.ModelVersion = None,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Score the pairs in a file."""
    validate_output_path(output, [file])
    pair_file = PairFile(file, encoding)
    with open_session(server, session_name) as session, show_progress("scoring") as on_progress:
        check_overwrite(output, "results", session.tables)
        pairs = (pair_file if inline else session.resolve_ids(pair_file)).read_sides(
            inline, session.tables
        )
        predictions = session.predict(
            pairs,
            explain=explain,
            model_version=model_version,
            threshold=threshold,
            on_progress=on_progress,
        )
    write_table(output, sheets.build_predictions_sheet(pair_file.columns, predictions, explain))


def look_up_records(
    session_name: options.SessionName,
    file: options.Records,
    output: options.Output = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Matches for each record.")] = 5,
    table: options.TableName = None,
    among: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A table to search. Default: all.")
    ] = None,
    values: Annotated[
        bool, typer.Option(help="Add the matches' values, which takes an admin's token.")
    ] = True,
    threshold: options.Threshold = None,
    model_version: options.ModelVersion = None,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Find the best matches of new records, without storing them."""
    validate_output_path(output, [file])
    records = split_into_rows(read_table(file, encoding))
    with open_session(server, session_name) as session, show_progress("looking up"):
        check_overwrite(output, "results", session.tables)
        hits = session.look_up_many(
            records,
            limit,
            table=table,
            among=among or (),
            values=values,
            model_version=model_version,
            threshold=threshold,
        )
    write_table(output, hits.iter_flat_tables())


def _check_not_imported(path: Path, session: Session) -> None:
    """Reject a label file that predates `session` and has its labels, since it is an input."""
    if path.stat().st_mtime >= session.status(wait=False).create_time.timestamp():
        return
    try:
        pairs = session.resolve_ids(PairFile(path, None)).read_ids()
    except InvalidInput:  # it is not a label file for these tables
        return
    labeled = {frozenset([label.left_id, label.right_id]) for label in session.labels(history=True)}
    if pairs and labeled.issuperset(map(frozenset, pairs)):
        raise InvalidInput(
            f"{path} is the file that the session's labels were imported from. "
            "Choose another file for the output."
        )
