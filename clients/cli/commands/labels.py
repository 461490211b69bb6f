"""Commands that add labels."""

from pathlib import Path
from typing import Annotated

import typer

from battleship.clients.cli import llm_labeling, options
from battleship.clients.cli.console import format_count, is_interactive, print_message
from battleship.clients.cli.labeling_loop import LabelingLoop
from battleship.clients.cli.progress import show_progress
from battleship.clients.cli.server import open_session
from battleship.clients.errors import InvalidInput
from battleship.clients.tables.pair_files import PairFile


@llm_labeling.add_llm_options
def label_pairs(
    session_name: options.SessionName,
    review: options.Review = False,
    audit: Annotated[
        bool, typer.Option("--audit", help="Check matches drawn at random, for `certify`.")
    ] = False,
    budget: options.Budget = None,
    labeler: options.Labeler = None,
    web: options.Web = False,
    web_port: options.WebPort = None,
    llm: llm_labeling.Labeler = None,
    server: options.Server = None,
) -> None:
    """Label the most informative pairs in the terminal, in a browser or with a language model."""
    web = web or web_port is not None
    if review and audit:
        raise InvalidInput("Give --review or --audit, not both.")
    if not (llm or web or is_interactive()):
        raise InvalidInput(
            "Labeling needs a terminal, or --web. `battleship import-labels` takes a file."
        )
    with open_session(server, session_name) as session:
        if llm:
            llm_labeling.label_with_llm(session, llm, budget)
        elif web:
            from battleship.clients.cli.web_labeling import label_in_browser

            mode = "review" if review else "audit" if audit else None
            label_in_browser(session, labeler, budget, web_port, mode=mode)
        else:
            LabelingLoop(session, labeler, budget, review, audit).run()


def import_labels(
    session_name: options.SessionName,
    file: Annotated[Path, typer.Argument(help="A CSV file with left_id, right_id and label.")],
    labeler: options.Labeler = None,
    skip_stale: Annotated[
        bool, typer.Option("--skip-stale", help="Skip the labels of unknown ids, and list the ids.")
    ] = False,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Add the labels in a file: all of them, or none."""
    label_file = PairFile(file, encoding)
    with open_session(server, session_name) as session, show_progress("importing"):
        labels = session.resolve_ids(label_file).read_labels()
        decided_count = session.submit_labels(labels, labeler, skip_stale=skip_stale)
    if decided_count.skipped_count:
        print_message(f"Skipped {format_count(decided_count.skipped_count, 'label')} of stale ids:")
    for table, record_id in decided_count.stale_ids:
        print_message(f"  {table}: {record_id!r}")
    print_message(
        f"Imported {format_count(len(labels) - decided_count.skipped_count, 'label')}. "
        f"The session has {format_count(decided_count, 'decided pair')}."
    )
