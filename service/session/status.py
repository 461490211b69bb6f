"""Builds a session's status from its definition, its labels and its model."""

from battleship.linkage.evaluation.metrics import reduction_ratio
from battleship.service.common.session_settings import has_transformer
from battleship.service.session.label_state import compute_agreement
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.jobs import CANCELLED
from battleship.service.store.sessions import JobState, SessionState
from battleship.v1 import session_pb2
from battleship.v1.session_pb2 import Session, TransformerStatus

# The search for contradictions takes seconds on more labels, and would delay every listing.
MAX_LISTED_CONFLICT_LABELS = 20_000


def build_session_status(session: StoredSession, is_listed: bool = False) -> Session:
    """With `is_listed`, `conflict_count` has only the ties of a session with many labels."""
    state, label_state = session.read_state(), session.read_label_state()
    counts_only_ties = is_listed and len(label_state.decided) > MAX_LISTED_CONFLICT_LABELS
    status = Session(
        state=_get_session_state(state),
        stage=_get_stage(state, state.fast),
        error=state.fast.error if state.has_failed else "",
        model_version=state.model_version,
        serving_version=state.serving_version,
        label_count=len(label_state.decided),
        match_label_count=label_state.match_count,
        undecided_count=len(label_state.active_votes) - len(label_state.decided),
        conflict_count=len(label_state.ties if counts_only_ties else label_state.conflicts),
        machine_answer_count=len(label_state.find_machine_answered()),
        agreement=compute_agreement(label_state),
    )
    status.MergeFrom(state.summary)
    status.MergeFrom(session.definition)
    if state.model_version:
        sizes = [table.record_count for table in status.tables]
        status.reduction_ratio = reduction_ratio(status.candidate_count, sizes)
    if has_transformer(session.settings):
        status.transformer.MergeFrom(_build_transformer_status(state))
    return status


def _get_stage(state: SessionState, job: JobState) -> str:
    return job.stage if state.is_matcher_alive or not job.is_due else "no matcher is up"


def _get_session_state(state: SessionState) -> session_pb2.SessionState.ValueType:
    if state.has_failed:
        return session_pb2.SESSION_STATE_FAILED
    if not state.model_version:
        return session_pb2.SESSION_STATE_PREPARING
    if (
        state.trained_vote_count < state.vote_count
        or state.trained_data_version < state.data_version
    ):
        return session_pb2.SESSION_STATE_TRAINING
    return session_pb2.SESSION_STATE_READY


def _build_transformer_status(state: SessionState) -> TransformerStatus:
    job, active_status = state.transformer, state.summary.transformer
    has_failed = job.error and job.attempted_vote_count == state.vote_count
    # A fast job precedes each transformer job, and another one publishes its checkpoint.
    if job.is_due or (state.fast.is_due and not has_failed):
        return TransformerStatus(
            state=session_pb2.TRANSFORMER_STATE_TRAINING,
            stage=_get_stage(state, job) or "waiting",
            done=job.done,
            total=job.total,
        )
    if job.error == CANCELLED:
        return TransformerStatus(state=session_pb2.TRANSFORMER_STATE_CANCELLED)
    if error := job.error or state.fast.error or active_status.error:
        return TransformerStatus(state=session_pb2.TRANSFORMER_STATE_FAILED, error=error)
    if active_status.label_count:
        return TransformerStatus(state=session_pb2.TRANSFORMER_STATE_READY)
    return TransformerStatus(state=session_pb2.TRANSFORMER_STATE_NEEDS_LABELS)
