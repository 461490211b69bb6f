"""Review asks first about the labels of the least accurate labelers."""

from battleship.service.api.labeling.review import rank_by_error_odds
from battleship.service.session.label_state import LabelState
from battleship.service.store.label_log import Vote
from battleship.v1.labels_pb2 import (
    ANSWER_MATCH,
    ANSWER_NON_MATCH,
    LABELER_TYPE_HUMAN,
    LABELER_TYPE_MACHINE,
    LabelerSummary,
)

SUMMARIES = [
    LabelerSummary(labeler="accurate", labeler_type=LABELER_TYPE_HUMAN, sensitivity=0.99),
    LabelerSummary(labeler="inaccurate", labeler_type=LABELER_TYPE_HUMAN, sensitivity=0.8),
    LabelerSummary(labeler="accurate", labeler_type=LABELER_TYPE_MACHINE, sensitivity=0.5),
]


def build_label_state(*votes):
    return LabelState().apply_votes(
        [Vote(pair, answer, labeler, time_ms=0) for pair, labeler, answer in votes]
    )


def test_accuracy_and_second_votes_outweigh_a_slightly_higher_suspicion():
    label_state = build_label_state(
        ((0, 1), "accurate", ANSWER_MATCH),
        ((0, 1), "inaccurate", ANSWER_MATCH),
        ((0, 2), "accurate", ANSWER_MATCH),
        ((0, 3), "inaccurate", ANSWER_NON_MATCH),
    )
    suspicions = {(0, 1): 0.96, (0, 2): 0.95, (0, 3): 0.85}
    assert rank_by_error_odds(suspicions, label_state, SUMMARIES) == [(0, 3), (0, 2), (0, 1)]


def test_the_labels_of_one_labeler_keep_the_order_of_their_suspicions():
    suspicions = {(0, 3): 1.0, (0, 1): 0.9, (0, 4): 0.9, (0, 2): 0.6}
    label_state = build_label_state(*((pair, "other", ANSWER_MATCH) for pair in suspicions))
    assert rank_by_error_odds(suspicions, label_state, SUMMARIES) == list(suspicions)
