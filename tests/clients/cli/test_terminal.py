import os
import subprocess
import sys
import termios
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import pexpect
import pytest
from pexpect.fdpexpect import fdspawn

from battleship.clients.cli import labeling_loop
from tests.support.waiting import wait_until

LAMPS = [{"id": str(n), "name": f"[bold]desk\x1b[2J lamp {n}"} for n in range(3)]
PROMPT = r"quit.*> "
# pexpect.spawn would fork this process and run Python in the child, beside gRPC's live threads.
# A shell's background job would also inherit an ignored SIGINT.
PSEUDO_TERMINAL_SCRIPT = """
import os, signal
os.login_tty(0)
signal.signal(signal.SIGINT, signal.default_int_handler)
from battleship.clients.cli import main
main()
"""


@pytest.fixture
def terminal(address, tmp_path):
    children = []

    def spawn(*arguments):
        command = [
            sys.executable,
            "-c",
            PSEUDO_TERMINAL_SCRIPT,
            *map(str, arguments),
            "--server",
            address,
        ]
        environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
        parent_descriptor, child_descriptor = os.openpty()
        termios.tcsetwinsize(child_descriptor, (24, 80))
        child = fdspawn(parent_descriptor, encoding="utf-8", timeout=120)
        child.process = subprocess.Popen(
            command,
            stdin=child_descriptor,
            stdout=child_descriptor,
            stderr=child_descriptor,
            env=environment,
        )
        os.close(child_descriptor)
        children.append(child)
        return child

    yield spawn
    for child in children:
        child.process.kill()
        child.process.wait()
        child.close()


@pytest.fixture
def star_session(client):
    """A session of 12 pairs, which take three batches."""
    lamps = [{"id": str(n), "name": f"desk lamp {n}"} for n in range(13)]
    return client.start_session(lamps, pairs=[(0, n) for n in range(1, 13)])


def press_keys(child, *keys):
    for key in keys:
        child.expect(PROMPT)
        child.send(key)


def wait_for_exit(child):
    child.expect(pexpect.EOF)
    child.process.wait()
    return child.before


def test_each_key_is_stored_at_once_and_can_be_undone(terminal, session):
    child = terminal("label", session.id, "--labeler", "desk")
    press_keys(child, "y", "\x1bOQxN", "u", "z", "z", "y")
    child.expect(PROMPT)
    labels = session.labels(undecided=True)
    assert [(label.is_match, label.votes[0].labeler) for label in labels] == [(True, "desk")] * 2
    child.send("q")
    assert "Stored 2 answers" in wait_for_exit(child)
    assert child.process.returncode == 0


def test_record_text_is_escaped_and_an_exhausted_pool_is_reported(terminal, client):
    child = terminal("label", client.start_session(LAMPS, pairs=[(0, 1)]).id)
    child.expect_exact("[bold]desk\\x1b[2J lamp")
    child.expect_exact("≠")
    press_keys(child, "n")
    assert "The pool is spent" in wait_for_exit(child)


@pytest.mark.parametrize("stop", ["\x03", "\x04", None], ids=["Ctrl-C", "Ctrl-D", "SIGTERM"])
def test_the_lease_is_released_however_labeling_ends(terminal, client, stop):
    session = client.start_session(LAMPS, pairs=[(0, 1), (0, 2)])
    child = terminal("label", session.id)
    child.expect(PROMPT)
    assert session.next_batch() == []
    child.send(stop) if stop else child.process.terminate()
    assert "Traceback" not in wait_for_exit(child)
    assert len(session.next_batch()) == 2


def test_the_next_batch_is_leased_early_and_released_on_exit(star_session, monkeypatch):
    batches, fetch_batch = [], star_session.next_batch

    def record_batch(*arguments, **options):
        batches.append(fetch_batch(*arguments, **options))
        return batches[-1]

    def iter_keys():
        yield from "nnn"
        wait_until(lambda: len(batches) == 2)  # while the fourth of five pairs is shown
        yield "q"

    keyboard = Mock(read_key=iter_keys().__next__)
    monkeypatch.setattr(labeling_loop, "Keyboard", lambda: nullcontext(keyboard))
    monkeypatch.setattr(star_session, "next_batch", record_batch)
    labeling_loop.LabelingLoop(star_session, None, None).run(prints_estimate=False)
    assert list(map(len, batches)) == [5, 5]
    assert len(fetch_batch()) == 9


def test_no_pair_is_asked_twice_across_batches_and_undos(terminal, star_session):
    child = terminal("label", star_session.id)
    press_keys(child, *"nnnnnnzzz", *"n" * 9)
    output = wait_for_exit(child)
    assert "The pool is spent" in output
    assert "Stored 12 answers" in output
    assert len(star_session.labels()) == 12


def test_match_resumes_from_the_answers_of_the_last_run(terminal, write_csv, sample, tmp_path):
    files = write_csv("a.csv", sample.left), write_csv("b.csv", sample.right)
    for label_count in (2, 4):
        child = terminal("match", *files, "--budget", 2, "-o", tmp_path / "out.csv")
        press_keys(child, "y", "n")
        assert f"from {label_count} labels" in wait_for_exit(child)
    assert Path(tmp_path / "out.csv").read_text().count(",label,") == 2


def test_review_shows_the_purpose_and_undo_restores_the_previous_answer(terminal, client):
    session = client.start_session(LAMPS, labels=[(0, 1, True), (0, 2, False), (1, 2, True)])
    child = terminal("label", session.id, "--review")
    child.expect("contradicts others")
    press_keys(child, "n", "z")
    child.expect(PROMPT)
    assert [label.is_match for label in session.labels()] == [True, False, True]
    child.send("y")
    press_keys(child, "y", "y")
    assert "Nothing is left to review" in wait_for_exit(child)
    assert len(session.matches()) == 3
