"""The job of the transformer queue: trains a checkpoint, which the next fast job publishes."""

from contextlib import closing, suppress
from functools import partial

from redis import RedisError

from battleship.model.transformer.datatypes import Progress
from battleship.service.common.errors import UnknownSessionError
from battleship.service.matcher.jobs.checkpoint_trainer import CheckpointTrainer
from battleship.service.matcher.matcher_session import MatcherSession
from battleship.service.matcher.transformer.checkpoints import CheckpointStore
from battleship.service.matcher.transformer.runtime import TransformerRuntime
from battleship.service.matcher.transformer.scratch import create_scratch_directory
from battleship.service.session.label_state import LabelState
from battleship.service.store import Store
from battleship.service.store.jobs import Job, JobQueue
from battleship.service.store.sessions import SessionStore

# With fewer, a transformer would only replace the fast matcher's scores with noise.
MIN_LABELS_PER_CLASS = 10


class _JobCancelledError(Exception):
    """The job was cancelled, or has passed to another matcher."""


def train_transformer(
    store: Store,
    runtime: TransformerRuntime,
    job: Job,
    matcher_session: MatcherSession,
    label_state: LabelState,
) -> None:
    jobs, name = store.transformer_jobs, f"{job.session_id}/{job.fencing_token}"
    if (
        min(label_state.match_count, len(label_state.decided) - label_state.match_count)
        < MIN_LABELS_PER_CLASS
    ):
        jobs.publish_checkpoint(job, label_state.vote_count, checkpoint="")
        return
    try:
        _write_checkpoint(name, job, jobs, runtime, matcher_session, label_state)
    except Exception as error:
        _remove_checkpoint(name, job, runtime.checkpoints, store.sessions)
        if isinstance(error, _JobCancelledError):
            return
        raise
    with suppress(UnknownSessionError):
        if jobs.publish_checkpoint(job, label_state.vote_count, name):
            return
    _remove_checkpoint(name, job, runtime.checkpoints, store.sessions)


def _remove_checkpoint(
    name: str, job: Job, checkpoints: CheckpointStore, sessions: SessionStore
) -> None:
    checkpoints.remove(name)
    if not sessions.exists(job.session_id):
        checkpoints.remove(job.session_id)


def _write_checkpoint(
    name: str,
    job: Job,
    jobs: JobQueue,
    runtime: TransformerRuntime,
    matcher_session: MatcherSession,
    label_state: LabelState,
) -> None:
    session, attachment = matcher_session.session, matcher_session.transformer
    report = partial(_report_progress, job, jobs)
    config = runtime.build_training_config(session.definition.settings)
    with create_scratch_directory() as directory:
        with closing(runtime.create_training_process()) as process:
            trainer = CheckpointTrainer(
                matcher_session.linkers,
                matcher_session.current_model,
                attachment.serializer,
                label_state,
                config,
                process,
                report,
            )
            train = trainer.train_hybrid if attachment.is_hybrid else trainer.train_transformer
            checkpoint = train(directory)
        # In this order, a concurrent deletion either cancels the job or removes its directory.
        runtime.checkpoints.reserve(name)
        if not jobs.report_progress(job, "saving"):
            raise _JobCancelledError
        runtime.checkpoints.write(name, checkpoint, directory)
    # Load it now, so that the fast job finds it cached.
    attachment.load_checkpoint(name)


def _report_progress(job: Job, jobs: JobQueue, progress: Progress) -> None:
    # A long training must survive a restart of Redis.
    with suppress(RedisError):
        if not jobs.report_progress(job, *progress):
            raise _JobCancelledError
