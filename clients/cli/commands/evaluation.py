"""Commands that measure the quality of the results."""

from pathlib import Path
from typing import Annotated

import typer

from battleship.clients.cli import options
from battleship.clients.cli.console import format_count, print_message
from battleship.clients.cli.output import validate_output_path, write_table, write_text
from battleship.clients.cli.progress import show_progress
from battleship.clients.cli.server import open_session
from battleship.clients.cli.views import sheets
from battleship.clients.cli.views.evaluation import print_evaluation, print_json
from battleship.clients.errors import InvalidInput
from battleship.clients.messages.settings import read_settings
from battleship.clients.tables.overwrite_guard import check_overwrite
from battleship.clients.tables.pair_files import PairFile, read_gold_standard

GOLD_HELP = "True pairs (left_id, right_id), labeled pairs (and label), or entities (id, entity)."
Partial = Annotated[
    bool,
    typer.Option("--partial", help="The true pairs are complete only for the records in them."),
]


def evaluate_results(
    session_name: options.SessionName,
    gold: Annotated[Path, typer.Argument(help=GOLD_HELP)],
    partial: Partial = False,
    mistakes: Annotated[int, typer.Option(min=0, help="How many of each kind to show.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    threshold: options.Threshold = None,
    settings: options.DecisionFile = None,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Score the results against a gold standard, which is not stored."""
    gold_file = PairFile(gold, encoding)
    decision = read_settings(settings).get("decision") if settings else None
    with open_session(server, session_name) as session, show_progress("evaluating"):
        gold_standard = read_gold_standard(session.resolve_ids(gold_file))
        result = session.evaluate(
            gold_standard,
            partial=partial,
            mistakes=mistakes,
            threshold=threshold,
            decision=decision,
        )
    (print_json if as_json else print_evaluation)(result)


def certify_precision(
    session_name: options.SessionName,
    precision: Annotated[float, typer.Argument(help="Between 0 and 1, such as 0.99.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write those matches to this file.")
    ] = None,
    values: options.Values = False,
    server: options.Server = None,
) -> None:
    """Print the threshold that gives the matches a precision. Exits with 1 if there is none yet."""
    validate_output_path(output)
    with open_session(server, session_name) as session, show_progress("estimating"):
        check_overwrite(output, "results", session.tables)
        certificate = session.certify_precision(precision)
        if certificate and output:
            write_table(
                output, sheets.build_certified_sheet(session, values, certificate.threshold)
            )
    if certificate is None:
        print_message(
            "The labels cannot certify that precision yet. `battleship label --audit` helps."
        )
        raise typer.Exit(1)
    print(certificate.threshold)
    match_count = format_count(certificate.match_count, "match", "matches")
    print_message(
        f"That keeps {match_count}, with a precision of at "
        f"least {certificate.least_precision:.1%} and a recall of about {certificate.recall:.1%}."
    )


def write_sample(
    session_name: options.SessionName,
    output: options.Output = None,
    size: Annotated[int, typer.Option(min=1, help="How many pairs.")] = 500,
    seed: options.Seed = 0,
    server: options.Server = None,
) -> None:
    """Write a sheet of pairs that becomes a gold standard once people fill in its labels."""
    validate_output_path(output)
    if output and output.is_file():
        raise InvalidInput(f"{output} exists, and may hold people's answers. Choose another file.")
    with open_session(server, session_name) as session, show_progress("sampling"):
        sheet = session.sample(size, seed=seed).iter_flat_tables()
    row_count = write_table(output, sheet)
    print_message(
        f"Fill in the label (yes or no) of {format_count(row_count, 'pair')}, then run `evaluate`."
    )


def write_report(
    session_name: options.SessionName,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")] = Path(
        "report.html"
    ),
    gold: Annotated[Path | None, typer.Option(help=GOLD_HELP)] = None,
    partial: Partial = False,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Describe a session in one self-contained HTML page."""
    validate_output_path(output, [gold])
    gold_file = PairFile(gold, encoding) if gold else None
    with open_session(server, session_name) as session, show_progress("writing the report"):
        check_overwrite(output, "report", session.tables)
        gold_standard = read_gold_standard(session.resolve_ids(gold_file)) if gold_file else None
        page = session.report(gold_standard, partial=partial)
    write_text(output, page)
    print_message(f"Wrote {output}.")
