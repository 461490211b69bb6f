import subprocess
import sys

import psutil
import pytest

from battleship.clients import Client, Unavailable
from battleship.service.api.ingestion.session_creation import start_session
from battleship.service.api.ingestion.upload import assemble_upload
from battleship.v1.records_pb2 import Column, Table
from battleship.v1.selection_service_pb2 import StartSessionRequest


def label_batch(session, batch):
    session.submit_labels([(p.left_id, p.right_id, p.left_id == p.right_id) for p in batch])
    return {(pair.left_id, pair.right_id) for pair in batch}


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("killed", ["every process", "the parent alone"])
def test_a_session_survives_kill_9(start_server, tmp_path, generate_tables, killed):
    server = start_server("--data-dir", tmp_path)
    left, right = generate_tables(60)
    session = Client(server.address).start_session(left, right)
    labeled = label_batch(session, session.next_batch(20))
    leased = {(pair.left_id, pair.right_id) for pair in session.next_batch(5)}
    labeled |= label_batch(session, session.next_batch(20))
    for process in [server.process, *(server.children if killed == "every process" else [])]:
        process.kill()
    server.process.wait()

    restarted = start_server("--data-dir", tmp_path)
    client = Client(restarted.address)
    session = client.session(session.id)
    labels = [(label.left_id, label.right_id, label.is_match) for label in session.labels()]
    assert {label[:2] for label in labels} == labeled
    assert session.matches() == client.start_session(left, right, labels=labels).matches()
    assert not label_batch(session, session.next_batch(100)) & (labeled | leased)
    assert not any(map(is_running, server.children))


def test_a_server_locks_its_port_and_directory_and_supervises_its_children(
    start_server, tmp_path, generate_tables
):
    server = start_server("--data-dir", tmp_path / "a")
    port = server.address.rpartition(":")[2]
    for options, cause in [
        (["--data-dir", tmp_path / "a"], "Another server is using"),
        (["--data-dir", tmp_path / "b", "--port", port], "Is the port in use?"),
        (["--role", "matcher"], "needs --redis-url"),
    ]:
        second = start_server(*options).process
        assert cause in second.communicate()[1]
        assert second.returncode == 1

    session = Client(server.address).start_session(*generate_tables(20))
    before = session.matches()
    assert len(server.children) == 2
    for child in server.children:
        child.kill()
    assert session.matches() == before

    children = server.process.children()
    server.process.terminate()
    assert server.process.wait(30) == 0
    assert not any(map(is_running, children))


def test_replicas_share_one_redis_and_survive_the_matcher(start_server, redis_url, generate_tables):
    matcher = start_server("--role", "matcher", "--redis-url", redis_url)
    options = ["--role", "selection", "--redis-url", redis_url, "--matcher-address"]
    first, second = (
        Client(start_server(*options, matcher.address).address, retry_seconds=0) for _ in range(2)
    )
    first_session = first.start_session(*generate_tables(60))
    second_session = second.session(first_session.id)
    labeled = label_batch(second_session, first_session.next_batch(20))
    assert first_session.matches() == second_session.matches()

    matcher.process.terminate()
    matcher.process.wait()
    labeled |= label_batch(first_session, second_session.next_batch(20))
    labeled |= label_batch(second_session, first_session.next_batch(20))
    assert len(labeled) == first_session.status().label_count == 60
    with pytest.raises(Unavailable, match="No matcher"):
        first_session.matches()


# Objects that are frozen are never collected, so a deleted session's would stay in memory.
SESSIONS_WHEN_FROZEN = """
import gc, os, time
from battleship.service.__main__ import app

def count_sessions():
    time.sleep(0.3)  # a job that could begin has begun by then
    print(sum(type(each).__name__ == "StoredSession" for each in gc.get_objects()), flush=True)
    os._exit(0)

gc.freeze = count_sessions
app()
"""


def test_a_job_that_waits_for_a_matcher_is_not_frozen_with_its_modules(store, redis_url):
    table = Table(name="people", columns=[Column(name="name", values=["ann", "anne"])])
    start_session(store, assemble_upload([StartSessionRequest(tables=[table])]))
    options = ["--role=matcher", "--port=0", f"--redis-url={redis_url}"]
    command = [sys.executable, "-P", "-c", SESSIONS_WHEN_FROZEN, *options]
    assert subprocess.check_output(command, text=True, timeout=60).split() == ["0"]
