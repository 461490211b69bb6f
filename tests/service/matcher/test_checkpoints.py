"""A transformer's files, through deletions, crashes and damage. None of it needs torch."""

import subprocess
import sys
import tempfile
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from battleship.model.transformer.datatypes import Predictions
from battleship.service.common.errors import UnknownSessionError
from battleship.service.common.settings import TransformerSettings
from battleship.service.matcher.jobs.checkpoint_trainer import CheckpointTrainer
from battleship.service.matcher.jobs.transformer_job import train_transformer
from battleship.service.matcher.matcher_session import MatcherSession
from battleship.service.matcher.transformer.attachment import (
    LostCheckpointError,
    TransformerAttachment,
)
from battleship.service.matcher.transformer.checkpoints import Checkpoint, CheckpointStore
from battleship.service.matcher.transformer.runtime import TransformerRuntime
from battleship.service.matcher.transformer.scratch import create_scratch_directory
from battleship.service.session.label_state import LabelState
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.jobs import ModelArtifacts
from battleship.v1.labels_pb2 import ANSWER_MATCH, ANSWER_NON_MATCH
from battleship.v1.session_pb2 import Session, TransformerStatus

CHECKPOINT = Checkpoint(
    TransformerStatus(epoch=3),
    [[0, 1]],
    Predictions(np.array([2.5]), np.ones((1, 4), np.float16)),
    np.array([7, 8], np.uint64),
)
SAVE_WEIGHTS_SCRIPT = """
from battleship.service.matcher.transformer.scratch import create_scratch_directory
with create_scratch_directory() as directory:
    (directory / "model.safetensors").touch()
    print(directory, flush=True)
    input()
"""


def fake_training(_trainer, directory):
    (directory / "model.safetensors").write_bytes(b"weights")
    return CHECKPOINT


def write_checkpoint(checkpoints, name):
    with create_scratch_directory() as directory:
        checkpoints.reserve(name)
        checkpoints.write(name, fake_training(None, directory), directory)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "checkpoints"


@pytest.fixture
def runtime(root):
    return TransformerRuntime(TransformerSettings((), str(root), 1))


@pytest.fixture
def train(store, runtime, monkeypatch):
    """Runs the transformer's job for session "s", with all but the learning."""
    monkeypatch.setattr(TransformerRuntime, "build_training_config", lambda *_: None)
    monkeypatch.setattr(TransformerAttachment, "serializer", None)
    monkeypatch.setattr(CheckpointTrainer, "train_transformer", fake_training)
    store.jobs.send_heartbeat("a")
    store.transformer_jobs.send_heartbeat("a")
    store.sessions.create(Session(id="s"), {"part": b"data"}, "", b"")
    votes = [((2 * n, 2 * n + 1), (ANSWER_MATCH, ANSWER_NON_MATCH)[n % 2]) for n in range(20)]
    store.labels.append_votes("s", "", "ann", votes)
    [fast] = store.jobs.receive_job("a", 10)
    store.jobs.publish_model(
        fast, len(votes), ModelArtifacts(b"", b"", Session()), has_transformer=True
    )
    [job] = store.transformer_jobs.receive_job("a", 10)
    matcher_session = MatcherSession(StoredSession(store, "s"), runtime)
    label_state = LabelState().apply_votes(store.labels.read_votes("s"))
    return lambda: train_transformer(store, runtime, job, matcher_session, label_state)


def test_a_finished_training_leaves_its_checkpoint(train, store, runtime):
    train()
    assert runtime.checkpoints.read(store.sessions.read_state("s").checkpoint).summary.epoch == 3


@pytest.mark.parametrize("step", ["reserve", "write"])
def test_no_file_is_written_after_a_deletion_even_if_cleanup_fails(
    train, store, runtime, root, monkeypatch, step
):
    original = getattr(runtime.checkpoints, step)

    def call_after_deletion(*arguments):
        store.sessions.delete("s")
        CheckpointStore(str(root)).remove("s")
        original(*arguments)

    monkeypatch.setattr(runtime.checkpoints, step, call_after_deletion)
    monkeypatch.setattr(runtime.checkpoints, "remove", lambda _: None)
    with pytest.raises((UnknownSessionError, FileNotFoundError)):
        train()
    assert [path for path in root.rglob("*") if path.is_file()] == []


def test_a_write_that_fails_leaves_no_part_behind(train, root, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        train()
    assert list(root.glob("s/*")) == []


def test_the_next_matcher_removes_the_weights_of_a_killed_one_and_no_others(
    tmp_path, root, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", "-c", SAVE_WEIGHTS_SCRIPT], **pipes) as matcher:
        matcher.stdout.readline()
        CheckpointStore(str(root))
        matcher.kill()
    assert list(tmp_path.rglob("*.safetensors"))
    CheckpointStore(str(root))
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_or_pickled_checkpoint_counts_as_lost(runtime, root):
    write_checkpoint(runtime.checkpoints, "s/1")
    file = root / "s/1/verdicts.npz"
    intact = file.read_bytes()
    np.savez(file, **dict(np.load(file)) | {"log_odds": np.array([{}], object)})
    attachment = TransformerAttachment(SimpleNamespace(definition=Session()), runtime, None)
    for damaged in (file.read_bytes(), b"", b"text", intact[:-1], intact[:300] + intact[301:]):
        file.write_bytes(damaged)
        with pytest.raises(LostCheckpointError):
            attachment.load_checkpoint("s/1")


def test_checkpoints_work_away_from_the_local_disk(tmp_path):
    with closing(CheckpointStore(f"memory://{tmp_path.name}")) as checkpoints:
        write_checkpoint(checkpoints, "s/1")
        read = checkpoints.read("s/1")
        assert (read.summary.epoch, read.pairs.tolist()) == (3, [[0, 1]])
        assert (read.predictions.log_odds, read.record_hashes.tolist()) == (2.5, [7, 8])
        download = checkpoints.get_weights_directory("s/1") / "model.safetensors"
        assert download.read_bytes() == b"weights"
        checkpoints.remove("s")
        checkpoints.remove_stale_downloads(lambda session_id: False)
        assert not download.exists()
        with pytest.raises(FileNotFoundError):
            checkpoints.read("s/1")
