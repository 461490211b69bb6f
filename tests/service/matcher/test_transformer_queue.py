"""The transformer's job queue and settings, which need no torch. See also tests/transformer."""

import numpy as np
import pytest

from battleship.clients import BattleshipError, InvalidInput
from battleship.model.transformer.datatypes import TransformerError
from battleship.service.common.session_settings import resolve_settings
from battleship.service.common.settings import TransformerSettings
from battleship.service.matcher.transformer.runtime import TransformerRuntime
from battleship.service.session.pool_slices import SNAPSHOT_DIMENSIONS, reduce_dimensions
from battleship.service.store.jobs import CANCELLED, ModelArtifacts
from battleship.service.store.keys import SHARED_KEYS, get_session_keys
from battleship.service.store.revisions import IdempotencyKey, Revision, RevisionWrite
from battleship.v1.changes_pb2 import ChangeRecordsResponse
from battleship.v1.labels_pb2 import ANSWER_MATCH
from battleship.v1.session_pb2 import Session, SessionSettings


class FakeMatcher:
    """Acts as the worker of both queues for session "s"."""

    def __init__(self, store):
        self.store, self.transformer_jobs = store, store.transformer_jobs
        for queue in (store.jobs, self.transformer_jobs):
            queue.send_heartbeat("a")
        store.sessions.create(Session(id="s"), {"part": b"data"}, "request", b"digest")
        self.publish_fast_model()

    def append_vote(self):
        self.store.labels.append_votes("s", "", "ann", [((0, 1), ANSWER_MATCH)])

    def change_records(self, requires_purge=False):
        definition, _ = self.store.revisions.read_latest("s")
        changed = Session(id="s", data_version=definition.data_version + 1)
        write = RevisionWrite(
            changed, Revision.create_unedited(changed), requires_purge=requires_purge
        )
        assert self.store.revisions.commit(
            definition, IdempotencyKey("", b""), ChangeRecordsResponse(), write
        )

    def claim_next_job(self, queue):
        jobs = [
            job for _ in range(3) for job in queue.receive_job("a", 1) if queue.claim_job(job, "a")
        ]
        return jobs[0] if jobs else None

    def publish_fast_model(self, job=None):
        state = self.store.sessions.read_state("s")
        version = ModelArtifacts(b"model", b"snapshot", Session(), state.checkpoint)
        job = job or self.claim_next_job(self.store.jobs)
        return self.store.jobs.publish_model(job, state.vote_count, version, has_transformer=True)

    def start_transformer_job(self):
        self.append_vote()
        self.publish_fast_model()
        return self.claim_next_job(self.transformer_jobs)


@pytest.fixture
def matcher(store):
    return FakeMatcher(store)


def test_a_removal_discards_the_checkpoint_and_trains_another(matcher):
    store = matcher.store
    matcher.transformer_jobs.publish_checkpoint(matcher.start_transformer_job(), 1, "s/1")
    matcher.publish_fast_model()
    running = matcher.start_transformer_job()
    matcher.append_vote()
    superseded = matcher.claim_next_job(store.jobs)
    assert store.sessions.has_checkpoint("s")
    matcher.change_records(requires_purge=True)

    assert not store.sessions.has_checkpoint("s")
    assert not matcher.transformer_jobs.publish_checkpoint(running, 2, "s/2")
    store.jobs.publish_model(superseded, 3, ModelArtifacts(b"model", b"", Session(), "s/1"), True)
    assert store.sessions.read_model("s")[2] == ""
    assert store.redis.zrange(SHARED_KEYS.discarded_checkpoints, 0, -1) == [b"s/1"]
    matcher.publish_fast_model()
    assert matcher.claim_next_job(matcher.transformer_jobs)


def test_changes_during_a_training_do_not_cancel_it_and_queue_one_more(matcher):
    job, transformer_jobs = matcher.start_transformer_job(), matcher.transformer_jobs
    for _ in range(3):
        matcher.change_records()
        matcher.publish_fast_model()
    assert transformer_jobs.publish_checkpoint(job, 1, "s/1")
    fast_job = matcher.claim_next_job(matcher.store.jobs)
    matcher.change_records()
    matcher.publish_fast_model(fast_job)
    assert matcher.store.sessions.read_model("s")[2] == "s/1"
    assert transformer_jobs.publish_checkpoint(matcher.claim_next_job(transformer_jobs), 1, "s/2")
    matcher.publish_fast_model()
    assert matcher.claim_next_job(transformer_jobs) is None


@pytest.mark.parametrize("is_running", [False, True])
def test_the_training_after_a_change_can_be_cancelled(matcher, is_running):
    matcher.transformer_jobs.publish_checkpoint(matcher.start_transformer_job(), 1, "s/1")
    matcher.change_records()
    if is_running:
        matcher.publish_fast_model()
        assert matcher.claim_next_job(matcher.transformer_jobs)
    matcher.transformer_jobs.cancel_job("s")
    if not is_running:
        matcher.publish_fast_model()
    state = matcher.store.sessions.read_state("s").transformer
    assert (state.is_due, state.error) == (False, CANCELLED)


def test_any_change_discards_a_checkpoint_without_record_hashes(matcher, store):
    matcher.transformer_jobs.publish_checkpoint(matcher.start_transformer_job(), 1, "s/1")
    assert store.redis.hdel(get_session_keys("s").state, "has_record_hashes")
    matcher.change_records()
    assert not store.sessions.has_checkpoint("s")


def test_labels_during_a_training_publish_fast_models_and_queue_one_transformer_job(matcher):
    job = matcher.start_transformer_job()
    assert [matcher.start_transformer_job() for _ in range(3)] == [None] * 3
    assert matcher.transformer_jobs.publish_checkpoint(job, 1, "s/1")
    assert matcher.publish_fast_model() == 6
    assert matcher.transformer_jobs.publish_checkpoint(
        matcher.claim_next_job(matcher.transformer_jobs), 4, "s/2"
    )
    assert matcher.publish_fast_model() == 7
    assert matcher.claim_next_job(matcher.transformer_jobs) is None


def test_a_checkpoint_invalidates_a_fast_job_that_started_without_it(matcher):
    job = matcher.start_transformer_job()
    matcher.append_vote()
    superseded = matcher.claim_next_job(matcher.store.jobs)
    matcher.transformer_jobs.publish_checkpoint(job, 1, "s/1")
    assert matcher.publish_fast_model(superseded) is None
    matcher.publish_fast_model()
    assert matcher.store.sessions.read_model("s")[2] == "s/1"


def test_a_checkpoint_is_discarded_only_once_no_model_uses_it(matcher, store):
    def list_discarded():
        return sorted(store.redis.zrange(SHARED_KEYS.discarded_checkpoints, 0, -1))

    matcher.transformer_jobs.publish_checkpoint(matcher.start_transformer_job(), 1, "s/1")
    matcher.transformer_jobs.publish_checkpoint(matcher.start_transformer_job(), 2, "s/2")
    assert list_discarded() == []
    matcher.publish_fast_model()
    assert (list_discarded(), matcher.transformer_jobs.list_discarded()) == ([b"s/1"], [])
    store.sessions.delete("s")
    assert list_discarded() == [b"s"]


def test_cancellation_covers_unqueued_jobs_and_lasts_until_the_next_label(matcher):
    job = matcher.start_transformer_job()
    matcher.append_vote()
    matcher.transformer_jobs.cancel_job("s")
    assert not matcher.transformer_jobs.report_progress(job, "training")
    assert not matcher.transformer_jobs.publish_checkpoint(job, 1, "s/1")
    matcher.publish_fast_model()
    assert matcher.claim_next_job(matcher.transformer_jobs) is None
    assert matcher.start_transformer_job()


def test_wide_vectors_are_compacted_and_keep_their_angles():
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(200, 20)) @ rng.normal(size=(20, 768))).astype(np.float32)
    reduced = reduce_dimensions(vectors)
    assert reduced.shape == (200, SNAPSHOT_DIMENSIONS)
    assert np.allclose(reduced @ reduced.T, vectors @ vectors.T, atol=1)


def test_given_fields_override_the_preset_even_with_zero():
    settings = resolve_settings(SessionSettings(preset="paper", selection={"alpha": 0}))
    assert (settings.selection.alpha, settings.selection.beta) == (0, 0.5)
    assert (settings.matcher.encoder, settings.matcher.epochs) == ("roberta-base", 12)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"settings": {"preset": "papre"}}, "papre"),
        ({"settings": {"matcher": {"kind": "bert"}}}, "bert"),
        ({"settings": {"matcher": {"epochs": 0}}}, "epochs"),
        ({"settings": {"matcher": {"learning_rate": "NaN"}}}, "learning_rate"),
        ({"validation": [("1", "1", None)]}, "validation label"),
    ],
)
def test_bad_settings_are_refused(client, generate_tables, options, cause):
    with pytest.raises(InvalidInput, match=cause):
        client.start_session(*generate_tables(5), **options)


def test_a_request_cannot_name_an_arbitrary_encoder_directory(client, generate_tables, tmp_path):
    settings = {"matcher": {"kind": "hybrid", "encoder": str(tmp_path)}}
    with pytest.raises(BattleshipError, match=r"not allowed.*roberta-base"):
        client.start_session(*generate_tables(5), settings=settings)


def test_a_server_without_torch_names_the_extra(monkeypatch):
    monkeypatch.setattr(
        "battleship.service.matcher.transformer.runtime.find_spec", lambda name: None
    )
    runtime = TransformerRuntime(TransformerSettings(("/models/roberta-base",), "memory://", 1))
    with pytest.raises(TransformerError, match=r"\[transformer\] extra"):
        runtime.build_training_config(SessionSettings(preset="paper"))


def test_a_fast_session_has_nothing_to_wait_for_or_cancel(session):
    assert session.cancel_training().transformer is None
    assert session.wait_for_transformer().transformer is None
