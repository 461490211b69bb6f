"""The command that connects a session to Label Studio."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from battleship.clients.cli import options
from battleship.clients.cli.console import print_message
from battleship.clients.cli.server import open_client, open_session
from battleship.clients.cli.session_spec import SessionSpec
from battleship.clients.errors import require_extra
from battleship.clients.session import Session
from battleship.clients.tables.reader import split_sheet_name

Source = Annotated[
    Path, Argument(metavar="SESSION_OR_LEFT", help="A session's id or name, or a file of records.")
]
Url = Annotated[str, Option(envvar="LABEL_STUDIO_URL", help="Where Label Studio runs.")]
Token = Annotated[
    str, Option(envvar="LABEL_STUDIO_API_KEY", help="A personal access token or a legacy token.")
]
Host = Annotated[str, Option(help="The address on which to listen for Label Studio's calls.")]
Port = Annotated[int, Option(min=0, max=65535, help="The port for them. 0 takes a free one.")]
BackendUrl = Annotated[
    str | None,
    Option(
        metavar="URL", help="How Label Studio reaches that port, if not at --host, as in Docker."
    ),
]


def run_label_studio(
    source: Source,
    right: options.Right = None,
    *,
    url: Url = "http://127.0.0.1:8080",
    token: Token,
    host: Host = "127.0.0.1",
    port: Port = 9090,
    backend_url: BackendUrl = None,
    review: options.Review = False,
    id_column: options.IdColumn = None,
    pairs: options.Pairs = None,
    labels: options.Labels = None,
    show: options.Show = None,
    hide: options.Hide = None,
    settings: options.Settings = None,
    seed: options.Seed = 0,
    encoding: options.Encoding = None,
    server: options.Server = None,
) -> None:
    """Label in Label Studio, with a queue that the newest model fills.

    It sets the project up, prints its link, and serves until it is stopped. Rerun it to resume.
    """
    with require_extra("label-studio"):
        from battleship.clients.label_studio.adapter import start_adapter
        from battleship.clients.label_studio.api import LabelStudio
        from battleship.http_server import create_listener

    spec = SessionSpec(
        source, right, id_column, pairs, labels, show, hide, settings, seed, encoding
    )
    with closing(LabelStudio(url, token)) as api, create_listener(host, port) as listener:
        api.check_connection()  # before the files are read, which can take minutes
        with (
            _open_or_start_session(spec, server) as session,
            start_adapter(session, api, listener, backend_url, print_message, review) as worker,
        ):
            print_message(
                f"Serving session {session.id}. Open the link, and press Label All Tasks."
            )
            print(worker.project.link, flush=True)
            worker.run()


@contextmanager
def _open_or_start_session(spec: SessionSpec, server: str | None) -> Iterator[Session]:
    if spec.right or split_sheet_name(spec.left)[0].is_file():
        with open_client(server) as client:
            yield spec.start_session(client, resume=True)
    elif any([*spec.inputs[1:], spec.id_column, spec.show, spec.hide, spec.seed, spec.encoding]):
        raise BadParameter(f"There is no file {spec.left}, and a session takes no file options.")
    else:
        with open_session(server, str(spec.left)) as session:
            yield session
