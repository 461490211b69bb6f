"""The command that goes from input files to matches in one run."""

from battleship.clients.cli import llm_labeling, options
from battleship.clients.cli.console import format_count, is_interactive, print_message
from battleship.clients.cli.labeling_loop import LabelingLoop
from battleship.clients.cli.output import validate_output_path, write_table
from battleship.clients.cli.progress import show_progress
from battleship.clients.cli.server import open_client
from battleship.clients.cli.session_spec import SessionSpec
from battleship.clients.cli.views import sheets
from battleship.clients.cli.views.status import format_answer_counts, print_estimate
from battleship.clients.tables.overwrite_guard import check_overwrite


@llm_labeling.add_llm_options
def match_files(
    left: options.Left,
    right: options.Right = None,
    output: options.Output = None,
    budget: options.Budget = 100,
    labeler: options.Labeler = None,
    web: options.Web = False,
    web_port: options.WebPort = None,
    llm: llm_labeling.Labeler = None,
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
    """Match the records in files, and write the matches.

    It first asks about the most informative pairs: you in a terminal, or the model at --llm-url.
    Run it again on the same files to continue. It ends with an estimate of the matches' quality.
    """
    spec = SessionSpec(
        left, right, id_column, pairs, labels, show, hide, settings, seed, encoding, from_model
    )
    validate_output_path(output, spec.inputs)
    with open_client(server) as client:
        session = spec.start_session(client, resume=True)
        check_overwrite(output, "results", session.tables)
        if llm:
            llm_labeling.label_with_llm(session, llm, budget)
        elif budget and (web or web_port is not None):
            from battleship.clients.cli.web_labeling import label_in_browser

            label_in_browser(session, labeler, budget, web_port, is_stdout_reserved=not output)
        elif budget and is_interactive():
            print_message(
                "Quit whenever you like: the matches are written from the answers so far."
            )
            LabelingLoop(session, labeler, budget).run(prints_estimate=False)
        with show_progress("fetching matches"):
            sheet = sheets.build_matches_sheet(session, values=True)
        with show_progress("estimating"):
            status = session.status()
    match_count = format_count(write_table(output, sheet), "match", "matches")
    print_message(
        f"Wrote {match_count} to {output or 'standard output'}, from "
        f"{format_answer_counts(status)} (session {session.id})."
    )
    print_estimate(status.estimate)
