"""Reports the trust that a model has learned to put in each labeler."""

from battleship.linkage.labels.trust import LearnedTrust
from battleship.v1.labels_pb2 import LABELER_TYPE_HUMAN, LABELER_TYPE_MACHINE, LabelerSummary

# A session's status must fit in one message.
MAX_SUMMARIES = 100


def build_labeler_summaries(trust: LearnedTrust) -> list[LabelerSummary]:
    """Return the summaries of the labelers with the most votes, in that order."""
    groups = (LABELER_TYPE_HUMAN, trust.humans), (LABELER_TYPE_MACHINE, trust.machines)
    summaries = (
        LabelerSummary(labeler_type=labeler_type, **labeler._asdict())
        for labeler_type, labelers in groups
        for labeler in labelers
    )
    return sorted(summaries, key=lambda summary: -summary.vote_count)[:MAX_SUMMARIES]
