"""SubmitLabels: validates labels and appends them to the session's label log in Redis."""

from collections.abc import Iterator
from itertools import chain

from battleship.service.api.labeling.pair_keys import find_outdated_answers
from battleship.service.common import limits
from battleship.service.common.errors import InvalidArgumentError, StaleDataVersionError
from battleship.service.session.record_index import LEFT, RIGHT, RecordIdIndex
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.label_log import LabelLog, VoteDetails
from battleship.v1.labels_pb2 import (
    ANSWER_UNSPECIFIED,
    LABELER_TYPE_MACHINE,
    Answer,
    Label,
    LabelerType,
)
from battleship.v1.selection_service_pb2 import SubmitLabelsRequest, SubmitLabelsResponse

_VALID_ANSWERS = frozenset(Answer.values()) - {ANSWER_UNSPECIFIED}


def is_machine_type(labeler_type: LabelerType.ValueType) -> bool:
    """Raise for an unknown `labeler_type`, which must not count as a person."""
    if labeler_type not in LabelerType.values():
        raise InvalidArgumentError(f"labeler_type must be human or machine, not {labeler_type}.")
    return labeler_type == LABELER_TYPE_MACHINE


def validate_details(confidence: float | None, reason: str) -> VoteDetails:
    if confidence is not None and not 0 <= confidence <= 1:
        raise InvalidArgumentError(f"confidence must be between 0 and 1, not {confidence}.")
    limits.REASON_LENGTH.check(len(reason))
    return VoteDetails(confidence, reason)


def submit_labels(
    session: StoredSession, label_log: LabelLog, request: SubmitLabelsRequest
) -> SubmitLabelsResponse | None:
    """Store all labels of `request` as votes, or none if any is invalid.

    Return None if a concurrent change of the records requires a retry.
    """
    is_machine = is_machine_type(request.labeler_type)
    limits.NAME_LENGTH.check(max(len(request.labeler), len(request.request_id)))
    limits.SUBMITTED_LABELS.check(len(request.labels))
    response = SubmitLabelsResponse()
    labels = request.labels[:]
    if request.skip_stale:
        labels = _skip_stale_labels(session.id_index, labels, response)
    limits.VOTES.check(session.read_label_state().vote_count + len(labels))
    position_pairs = (session.id_index.resolve_pair(label.pair) for label in labels)
    key_pairs = session.record_keys.to_key_pairs(position_pairs)
    outdated = find_outdated_answers(session, labels, key_pairs, request.imported)
    answers = [(pair, label.answer) for pair, label in zip(key_pairs, labels, strict=True)]
    for index, (_, answer) in enumerate(answers):
        if answer not in _VALID_ANSWERS:
            raise InvalidArgumentError(
                f"labels[{index}] needs an answer: match, non-match, unsure or withdrawn."
            )
    details = {
        index: validate_details(
            label.confidence if label.HasField("confidence") else None, label.reason
        )
        for index, label in enumerate(labels)
        if label.reason or label.HasField("confidence")
    }
    if answers and not request.validate_only:
        try:
            label_log.append_votes(
                session.id,
                request.request_id,
                request.labeler,
                answers,
                request.imported,
                outdated,
                is_machine=is_machine,
                details=details,
                data_version=session.data_version,
            )
        except StaleDataVersionError:
            return None
    response.label_count = len(session.read_label_state().decided)
    return response


def _skip_stale_labels(
    id_index: RecordIdIndex, labels: list[Label], response: SubmitLabelsResponse
) -> list[Label]:
    """Return the labels whose records exist, and report the others in `response`."""

    def iter_stale_records(label: Label) -> Iterator[tuple[int, str]]:
        for record, side in ((label.pair.left, LEFT), (label.pair.right, RIGHT)):
            table = id_index.get_table_index(record.table, side)
            if record.id and not id_index.has_record(table, record.id):
                id_index.check_id_format(table, record.id)  # `101.0` for `101` is not stale
                yield table, record.id

    stale_by_label = [list(iter_stale_records(label)) for label in labels]
    for table, record_id in dict.fromkeys(chain.from_iterable(stale_by_label)):
        response.stale_records.tables.append(table)
        response.stale_records.ids.append(record_id)
    response.skipped_count = sum(map(bool, stale_by_label))
    return [label for label, stale in zip(labels, stale_by_label, strict=True) if not stale]
