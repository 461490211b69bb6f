"""The service's other features under a transformer, for which word overlap stands in."""

from dataclasses import replace
from threading import Event, Semaphore

import numpy as np
import pytest

from battleship.clients import BattleshipError, Client
from battleship.model.transformer.datatypes import (
    Predictions,
    TrainingCollapsedError,
    ignore_progress,
)
from battleship.model.transformer.process import WorkerProcess
from battleship.model.transformer.tasks import TrainingResult
from battleship.service.common.settings import TransformerSettings
from battleship.service.matcher.linker_cache import LinkerCache
from battleship.service.matcher.transformer.checkpoints import CheckpointStore
from battleship.service.matcher.transformer.runtime import TransformerRuntime
from battleship.v1.session_pb2 import SessionSettings
from tests.support.waiting import wait_until

TRAINER_MODULE = "battleship.service.matcher.jobs.checkpoint_trainer"
LABELS = [(n, n + step, not step) for n in range(12) for step in (0, 1)]
KETTLE = {"title": "acme kettle", "brand": "acme"}


def score_overlap(pairs):
    words = [(set(first.split()), set(second.split())) for first, second in pairs]
    similarities = np.array([len(one & other) / len(one | other) for one, other in words])
    return Predictions(
        20 * (similarities - 0.8), np.c_[similarities, 1 - similarities].astype(np.float16)
    )


@pytest.fixture
def no_transformer(tmp_path, monkeypatch):
    def train(config, data, pairs, output_directory, on_progress):
        return TrainingResult(score_overlap(pairs), config.epochs, "cpu")

    package = "battleship.service.matcher.transformer"
    monkeypatch.setattr(f"{TRAINER_MODULE}.train_and_score", train)
    monkeypatch.setattr(
        f"{package}.runtime.score_with_checkpoint", lambda _, pairs, report: score_overlap(pairs)
    )
    monkeypatch.setattr(f"{package}.runtime.find_spec", lambda name: True)
    monkeypatch.setattr(
        WorkerProcess, "run", lambda self, task, report=ignore_progress: task(report)
    )
    monkeypatch.setattr("battleship.clients.session.TRANSFORMER_POLL_SECONDS", 0.02)
    return TransformerSettings(("all-MiniLM-L6-v2",), str(tmp_path / "checkpoints"), 1)


@pytest.fixture
def client(in_process_address):
    with Client(in_process_address) as client:
        yield client


@pytest.fixture
def start_trained(client, generate_tables):
    def start_trained(kind="transformer", **settings):
        settings["matcher"] = {"kind": kind}
        session = client.start_session(*generate_tables(60), labels=LABELS, settings=settings)
        assert session.wait_for_transformer().transformer.state == "ready"
        return session

    return start_trained


def get_reason_kinds(session, pair, **options):
    [prediction] = session.predict([pair], explain=True, **options)
    return {reason.kind for reason in prediction.reasons}


def test_candidates_keep_their_scores_when_positions_shift(
    start_trained, client, generate_tables, tmp_path
):
    session, rows = start_trained(), range(20, 60)
    left, right = generate_tables(60)
    inline = [result.probability for result in session.predict([(left[n], right[n]) for n in rows])]

    def predict_by_id(session):
        session.wait_for_transformer()
        assert get_reason_kinds(session, (20, 20)) == {"transformer"}
        return [result.probability for result in session.predict([(n, n) for n in rows])]

    assert predict_by_id(session) == pytest.approx(inline)
    assert not session.add_records([{"id": "new", "title": "harp"}], "left").rebuilt
    assert predict_by_id(session) == pytest.approx(inline)
    session.remove_records(["15"], "left")
    assert predict_by_id(session) == pytest.approx(inline)
    session.export_archive(tmp_path / "archive.jsonl.gz")
    assert predict_by_id(client.import_archive(tmp_path / "archive.jsonl.gz")) == pytest.approx(
        inline
    )
    assert session.look_up(left[30] | {"id": "x"})[0].id == "30"


def test_a_discarded_checkpoint_scores_nothing_while_a_removal_is_prepared(
    start_trained, monkeypatch
):
    session, build_linker, may_continue = start_trained(), LinkerCache._build, Event()
    assert get_reason_kinds(session, (KETTLE, KETTLE)) == {"transformer"}
    monkeypatch.setattr(
        LinkerCache,
        "_build",
        lambda *arguments: may_continue.wait(120) and build_linker(*arguments),
    )
    session.remove_records(["40"], "left")
    try:
        assert "transformer" not in get_reason_kinds(session, (KETTLE, KETTLE), wait=False)
    finally:
        may_continue.set()


def test_a_training_finishes_and_scores_although_records_keep_changing(
    client, generate_tables, monkeypatch
):
    started, may_finish = Semaphore(0), Semaphore(0)

    def train_slowly(config, data, pairs, output_directory, on_progress):
        started.release()
        assert may_finish.acquire(timeout=120)
        return TrainingResult(score_overlap(pairs), config.epochs, "cpu")

    monkeypatch.setattr(f"{TRAINER_MODULE}.train_and_score", train_slowly)
    left, right = generate_tables(60)
    session = client.start_session(
        left, right, labels=LABELS, settings={"matcher": {"kind": "transformer"}}
    )
    try:
        assert started.acquire(timeout=120)
        session.add_records([left[30] | {"id": "new", "brand": "new"}], "left")
        updates = [left[n] | {"brand": "x"} for n in range(40, 45)]
        assert session.update_records(updates, "left").rebuilt
        may_finish.release()
        wait_until(lambda: session.status().transformer.label_count)
        session.add_records([KETTLE | {"id": "newer"}], "left")
        [by_id, inline] = session.predict([(20, 20), (left[20], right[20])], explain=True)
        assert {reason.kind for reason in by_id.reasons} == {"transformer"}
        assert by_id.probability == pytest.approx(inline.probability)
        for pair in (("new", 30), (40, 40)):
            assert "transformer" not in get_reason_kinds(session, pair)
        assert session.next_batch(5)
    finally:
        may_finish.release(10)
    session.wait_for_transformer()
    for pair in (("new", 30), (40, 40)):
        assert get_reason_kinds(session, pair) == {"transformer"}


def test_a_checkpoint_without_record_hashes_scores_by_position(start_trained, monkeypatch):
    write = CheckpointStore.write
    monkeypatch.setattr(
        CheckpointStore,
        "write",
        lambda self, name, checkpoint, directory: write(
            self, name, replace(checkpoint, record_hashes=None), directory
        ),
    )
    assert get_reason_kinds(start_trained(), (20, 20)) == {"transformer"}


def test_a_hybrid_that_gives_no_weight_keeps_the_estimate(start_trained):
    session = start_trained("hybrid")
    status = session.status()
    assert status.transformer.weight == 0
    assert status.estimate
    assert "90% interval: " in session.report()


def test_a_weighted_hybrid_looks_up_and_refuses_pinning_and_estimates_with_the_reason(
    start_trained, generate_tables, monkeypatch
):
    monkeypatch.setattr(f"{TRAINER_MODULE}.fit_blend_weight", lambda *_: 0.5)
    session = start_trained("hybrid")
    assert session.status().transformer.weight == 0.5
    assert session.look_up(generate_tables(60)[0][30] | {"id": "x"})[0].id == "30"
    with pytest.raises(BattleshipError, match="Only the fast matcher can be exported and pinned"):
        session.pin_model()
    with pytest.raises(BattleshipError, match="no estimate while a transformer gives the scores"):
        session.certify_precision(0.9)


def test_a_collapsed_transformer_is_never_published(start_trained, client, monkeypatch):
    def collapse(*_):
        raise TrainingCollapsedError("Training collapsed.")

    monkeypatch.setattr(f"{TRAINER_MODULE}.train_and_score", collapse)
    assert start_trained("hybrid").status().transformer.weight == 0
    with pytest.raises(BattleshipError, match="collapsed"):
        start_trained("transformer")
    for session in client.sessions():
        assert "transformer" not in get_reason_kinds(session, (KETTLE, KETTLE))


@pytest.mark.parametrize(
    ("matcher", "preset", "expected"),
    [({}, "", (True, 300)), ({"epochs": 2}, "", (True, 0)), ({}, "paper", (False, 0))],
)
def test_only_default_settings_add_steps_and_the_paper_preset_is_not_stabilized(
    no_transformer, matcher, preset, expected
):
    settings = SessionSettings(preset=preset, matcher=matcher | {"encoder": "all-MiniLM-L6-v2"})
    config = TransformerRuntime(no_transformer).build_training_config(settings)
    assert (config.stabilize, config.min_steps) == expected
