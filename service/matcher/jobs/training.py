"""Runs training jobs, and trains and publishes the fast model."""

import errno
import logging
import time
from collections.abc import Callable

from redis import RedisError

from battleship.linkage.errors import DataError
from battleship.linkage.fields import has_decimal_comma
from battleship.model.linker import Linker
from battleship.model.transformer.datatypes import TransformerError
from battleship.service.common.errors import ServiceError, TablesChangedError, UnknownSessionError
from battleship.service.common.metrics import TRAINING_SECONDS, TRAININGS
from battleship.service.common.session_settings import has_transformer
from battleship.service.matcher.current_model_cache import PublishedModel
from battleship.service.matcher.labeler_summaries import build_labeler_summaries
from battleship.service.matcher.matcher_session import (
    MatcherSession,
    MatcherSessionCache,
)
from battleship.service.matcher.transformer.attachment import (
    LostCheckpointError,
    TransformerAttachment,
)
from battleship.service.matcher.transformer.runtime import TransformerRuntime
from battleship.service.matcher.weak_labels import train_with_weak_labels
from battleship.service.session.label_state import LabelState
from battleship.service.session.pool_slices import convert_to_keys
from battleship.service.store import Store
from battleship.service.store.jobs import Job, JobQueue, ModelArtifacts
from battleship.v1.session_pb2 import Field, Session, TransformerStatus

log = logging.getLogger(__name__)

# Limits the retries of a job that kills its matcher, for example by exhausting the memory.
MAX_ATTEMPTS = 5

type TrainingFunction = Callable[[Job, MatcherSession, LabelState], None]


def run_job(
    train: TrainingFunction, jobs: JobQueue, sessions: MatcherSessionCache, job: Job, attempt: int
) -> None:
    """Run a job of either queue, and record its outcome."""
    # Counted before the session is loaded, which may be the very step that fails.
    store = sessions.store
    vote_count = store.sessions.read_state(job.session_id).vote_count
    start_time = time.perf_counter()

    def fail_job(reason: str) -> None:
        jobs.fail_job(job, vote_count, reason)
        _record_training(job.session_id, jobs.queue_name, "failed", start_time)

    if attempt > MAX_ATTEMPTS:
        fail_job(f"{MAX_ATTEMPTS} matchers in a row stopped while training. Is memory short?")
        return
    try:
        matcher_session = sessions[job.session_id]
        label_state = matcher_session.session.read_label_state()
        vote_count = label_state.vote_count
        train(job, matcher_session, label_state)
    except RedisError, UnknownSessionError:
        raise
    except TablesChangedError:
        # Not an error: the change that superseded this job has queued the next one.
        jobs.fail_job(job, vote_count, "")
    except (DataError, ServiceError, TransformerError) as error:
        fail_job(str(error))
    except Exception as error:
        log.exception("Training failed for session %s", job.session_id)
        fail_job(_describe_error(error))
    else:
        _record_training(job.session_id, jobs.queue_name, "finished", start_time)


def _describe_error(error: Exception) -> str:
    """Return a message without the text of `error`, which may contain records or server paths."""
    if isinstance(error, MemoryError):
        return "Training ran out of memory. Compare fewer columns, or fewer candidates."
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return "Training failed because the matcher's disk is full."
    return f"Training failed with {type(error).__name__}. The matcher's log has the details."


def train_fast_model(
    store: Store,
    runtime: TransformerRuntime,
    job: Job,
    matcher_session: MatcherSession,
    label_state: LabelState,
) -> None:
    """Train and publish a new model version, combined with the latest checkpoint if any."""
    session, linkers, jobs = matcher_session.session, matcher_session.linkers, store.jobs
    state, settings = session.read_state(), session.definition.settings
    if has_transformer(settings) and not state.model_version:
        # A transformer that can never be trained is refused before anybody labels for it.
        runtime.build_training_config(settings)

    def report_stage(stage: str) -> None:
        jobs.report_progress(job, stage)

    linker = linkers.get_linker(on_stage=report_stage)
    summary = _build_summary(linker)
    summary.data_version = session.data_version
    checkpoint = state.checkpoint and _check_checkpoint(
        state.checkpoint, matcher_session.transformer, summary.transformer
    )
    fast_model = train_with_weak_labels(linkers, label_state)
    model = matcher_session.transformer.attach_to_model(fast_model, checkpoint)
    summary.labelers.extend(build_labeler_summaries(fast_model.trust))
    summary.candidate_count = len(model.candidates)
    summary.learned.extend(model.describe())
    weights = model.compute_column_weights()
    for field, field_summary in zip(linker.fields, summary.fields, strict=True):
        field_summary.weight = weights.get(field.name, 0)
    snapshot = convert_to_keys(
        linkers.get_unlabeled_pool(model).build_snapshot(model, label_state), session.record_keys
    )
    artifacts = ModelArtifacts(model.save(), snapshot.SerializeToString(), summary, checkpoint)
    if version := jobs.publish_model(
        job, label_state.vote_count, artifacts, has_transformer(settings)
    ):
        matcher_session.current_model.put_model(PublishedModel(version, model))
    linkers.prebuild_indexes()


def _check_checkpoint(
    checkpoint: str, transformer: TransformerAttachment, status: TransformerStatus
) -> str:
    """Fill in `status`, and return `checkpoint` if it is readable, or else an empty string."""
    try:
        status.CopyFrom(transformer.load_checkpoint(checkpoint).summary)
    except LostCheckpointError as error:
        status.error = str(error)
        return ""
    return checkpoint


def _build_summary(linker: Linker) -> Session:
    return Session(
        fields=[
            Field(
                columns=[name or "" for name in field.names],
                kind=field.kind,
                basis=field.alignment_source or "",
                decimal_comma=[has_decimal_comma(field, n) for n in range(len(field.columns))],
            )
            for field in linker.fields
        ],
    )


def _record_training(session_id: str, queue_name: str, outcome: str, start_time: float) -> None:
    """Update the metrics and log the outcome, but not the error, which can quote records."""
    seconds = time.perf_counter() - start_time
    TRAININGS.labels(queue_name, outcome).inc()
    TRAINING_SECONDS.labels(queue_name).observe(seconds)
    fields = {
        "session": session_id,
        "lane": queue_name,
        "outcome": outcome,
        "seconds": round(seconds, 4),
    }
    level = logging.INFO if outcome == "finished" else logging.WARNING
    message = "Training %(outcome)s after %(seconds).3f s, lane %(lane)s, session %(session)s"
    log.log(level, message, fields, extra=fields)
