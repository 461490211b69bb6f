"""A machine and a person label one session."""

import io
from pathlib import Path
from unittest.mock import MagicMock

import pytest

MACHINE = {"labeler": "gpt", "labeler_type": "machine"}


def get_pairs(batch):
    return [(pair.left_id, pair.right_id) for pair in batch]


def test_people_get_the_disagreements_and_the_audit(session, sample):
    answers = {}
    for _ in range(2):
        pairs = get_pairs(session.next_batch(50, **MACHINE))
        # Every tenth answer is wrong.
        batch_answers = [
            (*pair, (pair in sample.matches) != (index % 10 == 9))
            for index, pair in enumerate(pairs)
        ]
        session.submit_labels(batch_answers, **MACHINE)
        answers |= {(left_id, right_id): answer for left_id, right_id, answer in batch_answers}
    status = session.status()
    assert (status.label_count, status.machine_answer_count, status.estimate.audit_count) == (
        0,
        100,
        0,
    )
    assert any("No label has checked" in caveat for caveat in status.estimate.caveats)
    assert session.certify_precision(0.9) is None
    [summary] = status.labelers
    assert (summary.labeler, summary.labeler_type, summary.vote_count) == ("gpt", "machine", 100)
    assert min(summary.sensitivity, summary.specificity) > 0.6

    batch = session.next_batch(20)
    assert len(set(get_pairs(batch))) == 20
    assert [pair.purpose for pair in batch].count("audit") == 2
    disputed = get_pairs(pair for pair in batch if pair.purpose == "disagreement")
    assert len(disputed) == 9
    assert sum(answers[pair] != (pair in sample.matches) for pair in disputed) >= 4


def test_confidence_scales_the_weight_of_a_vote(session):
    pairs = get_pairs(session.next_batch(20, **MACHINE))[-3:]
    labels = [(*pair, False) for pair in pairs]
    session.submit_labels(labels, **MACHINE, confidences=[None, 0.7, 0.5])
    full, half, none = (
        sum(reason.log_odds for reason in prediction.reasons if reason.kind == "machine_votes")
        for prediction in session.predict(pairs, explain=True)
    )
    assert full < half < none == 0


def test_exported_machine_votes_cannot_be_imported_as_labels(battleship, session):
    session.submit_labels([("a0", "b0", True)], **MACHINE, reasons=["=1+1"], confidences=[0.9])
    assert battleship("export", session.id, "labels").rows == []
    for _ in range(2):
        assert battleship("export", session.id, "machine-votes", "-o", "votes.csv").status == 0
    assert (
        Path("votes.csv").read_text(encoding="utf-8-sig").splitlines()[1]
        == "a0,b0,match,gpt,0.9000,'=1+1,false,"
    )
    assert battleship("import-labels", session.id, "votes.csv").status != 0
    assert session.labels(history=True) == []
    status = battleship("status", session.id).out
    assert "0 decided" in status
    assert "gpt: 1 vote" in status


def test_the_report_counts_machine_answers_apart_from_labels(battleship, client):
    session = client.start_session([{"id": str(n), "name": f"lamp {n}"} for n in range(4)])
    session.submit_labels([("0", "1", True)], **MACHINE)
    assert battleship("report", session.id, "-o", "report.html").status == 0
    report = Path("report.html").read_text()
    assert "Machine answers" in report
    assert "Each point includes the machine answers" in report


def test_deleting_a_session_with_only_machine_votes_needs_confirmation(
    battleship, session, monkeypatch
):
    session.submit_labels([("a0", "b0", True)], **MACHINE)
    monkeypatch.setattr("battleship.clients.cli.commands.sessions.is_interactive", lambda: True)
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    assert "Delete its 0 labels and 1 machine answer too?" in battleship("delete", session.id).err
    assert session.status(wait=False).machine_answer_count == 1


def test_the_terminal_shows_the_reason_of_a_disagreement_alone(battleship, session, monkeypatch):
    pairs = get_pairs(session.next_batch(20, **MACHINE))
    reasons = ["Other\x1b[2J\n[bold]size."] * len(pairs)
    session.submit_labels([(*pair, False) for pair in pairs], **MACHINE, reasons=reasons)
    keyboard = MagicMock(**{"return_value.__enter__.return_value.read_key.return_value": "u"})
    monkeypatch.setattr("battleship.clients.cli.labeling_loop.Keyboard", keyboard)
    monkeypatch.setattr("battleship.clients.cli.commands.labels.is_interactive", lambda: True)
    screens = battleship("label", session.id, "--budget", 5).err.split("\nPair ")[1:]
    line = r"Machine gpt voted non-match: Other\x1b[2J [bold]size."
    assert {("disagree" in screen, line in screen) for screen in screens} == {
        (True, True),
        (False, False),
    }


@pytest.mark.parametrize(("confidence", "is_counted"), [(None, True), (0, False)])
def test_unsure_on_non_matches_is_evidence_unless_it_is_a_failure(
    session, sample, confidence, is_counted
):
    answers = sample.label_pairs(session.next_batch(100, **MACHINE))
    session.submit_labels([answer for answer in answers if answer[2]], **MACHINE)
    non_matches = [(*pair, None) for *pair, is_match in answers if not is_match]
    session.submit_labels(non_matches, **MACHINE, confidences=[confidence] * len(non_matches))
    vote_count = session.status(estimate=False).labelers[0].vote_count
    assert vote_count == len(answers) - (0 if is_counted else len(non_matches))
