"""Labeling in a browser: serves the page until the labeler finishes."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

from battleship.clients.cli.console import print_message
from battleship.clients.cli.output import write_table
from battleship.clients.cli.views import sheets
from battleship.clients.session import Session
from battleship.clients.web.server import Action, serve_page

# Python handles a signal only when the main thread wakes.
_SIGNAL_POLL_SECONDS = 0.2


def label_in_browser(
    session: Session,
    labeler: str | None,
    budget: int | None,
    port: int | None,
    *,
    mode: str | None = None,
    is_stdout_reserved: bool = False,
) -> None:
    """Return when the labeler presses Finish on the page, or Ctrl-C here."""
    finished = Event()

    def finish() -> bytes:
        finished.set()
        return b""

    actions: dict[str, Action] = {
        "finish": finish,
        "matches.csv": partial(_encode_csv, sheets.build_matches_sheet, session),
        "clusters.csv": partial(_encode_csv, sheets.build_clusters_sheet, session),
        "labels.csv": partial(_encode_csv, sheets.build_labels_sheet, session),
    }
    parameters = {"labeler": labeler, "budget": budget, "mode": mode}
    given = {name: str(value) for name, value in parameters.items() if value is not None}
    with serve_page(session, port, given, actions) as url, suppress(KeyboardInterrupt):
        print_message("Open this private link to label. Finish on the page, or with Ctrl-C here.")
        print(url, file=sys.stderr if is_stdout_reserved else sys.stdout, flush=True)
        while not finished.wait(_SIGNAL_POLL_SECONDS):
            pass


def _encode_csv(build_sheet: Callable[[Session, bool], sheets.Sheet], session: Session) -> bytes:
    with TemporaryDirectory() as directory:
        write_table(path := Path(directory, "sheet.csv"), build_sheet(session, True))
        return path.read_bytes()
