"""Battleship, from files to a result, then single calls. Reads a task, and writes a line, as JSON.

Release 0.1.0 runs this script too, so it keeps to Python 3.11 and to that release's client API.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from battleship.clients import Client, Session
from battleship.clients.local import local_server

BATCH_SIZE = 20


@contextmanager
def start_server(left: list[dict[str, str]], right: list[dict[str, str]]) -> Iterator[Client]:
    """Yield a client of a new server that has run sessions on two tiny tables."""
    with (
        TemporaryDirectory() as directory,
        local_server(Path(directory)) as address,
        Client(address, timeout=3600) as client,
    ):
        for tables in ([left, right], [right]):
            session = client.start_session(*tables)
            label_batches(session, lambda pair: pair[0][1:] == pair[1][1:], BATCH_SIZE)
            session.clusters()
            session.look_up(right[0])
            session.delete()
        yield client


def label_batches(
    session: Session, is_match: Callable[[tuple[str, str]], bool], labels: int
) -> list[float]:
    """Label batches until the session has `labels`.

    Return the seconds from submitting each batch's labels to receiving the next batch.
    """
    rounds: list[float] = []
    if not labels:
        return rounds
    batch = session.next_batch(BATCH_SIZE)
    while batch:
        pairs = [(pair.left_id, pair.right_id) for pair in batch]
        started = perf_counter()
        count = session.submit_labels([(*pair, is_match(pair)) for pair in pairs])
        batch = session.next_batch(BATCH_SIZE)
        rounds.append(perf_counter() - started)
        if count >= labels:
            batch.release()
            break
    return rounds


def time_calls(session: Session, method: str, arguments: list[Any]) -> dict[str, list[Any]]:
    """Return the seconds of each call, and its hits' ids or its verdicts."""
    seconds, results = [], []
    for argument in arguments:
        started = perf_counter()
        items = getattr(session, method)(argument)
        seconds.append(perf_counter() - started)
        results.append([item.id if method == "look_up" else item.is_match for item in items])
    return {"seconds": seconds, "results": results}


def run_task(client: Client, task: dict[str, Any]) -> dict[str, Any]:
    truth, is_linking = {tuple(pair) for pair in task["truth"]}, len(task["files"]) > 1
    if not is_linking:
        truth |= {pair[::-1] for pair in truth}
    started = perf_counter()
    session = client.start_session(*task["files"])
    rounds = label_batches(session, truth.__contains__, task["labels"])
    groups: Iterable[list[str]]
    if is_linking:
        groups = ([match.left_id, match.right_id] for match in session.matches())
    else:
        groups = ([record.id for record in cluster] for cluster in session.clusters())
    seconds = perf_counter() - started
    calls = {name: time_calls(session, *call) for name, call in task["calls"].items()}
    return {"groups": list(groups), "seconds": seconds, "rounds": rounds, "calls": calls}


if __name__ == "__main__":
    task = json.load(sys.stdin)
    with start_server(*task["warm_up_tables"]) as client:
        print(json.dumps(run_task(client, task)))
