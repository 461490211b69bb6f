"""Encodes pairs and labels. Each write gets its request id here, so that retries share it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal
from uuid import uuid4

from battleship.clients.errors import InvalidInput
from battleship.clients.messages.chunking import compute_row_sizes, split_into_chunks
from battleship.clients.results import (
    Label,
    Pair,
)
from battleship.clients.tables.columns import format_value
from battleship.clients.tables.naming import Id, RecordNames
from battleship.clients.tables.pair_files import PairFile, PairSource, is_pair_source
from battleship.v1 import labels_pb2
from battleship.v1 import selection_service_pb2 as api
from battleship.v1.records_pb2 import PairList

type IdPairs = Iterable[tuple[Id, Id] | Pair] | PairSource
type Answers = Iterable[tuple[Id, Id, bool | int | None] | Label] | PairSource
type LeaseDuration = timedelta | float | None
type LabelerType = Literal["human", "machine"]

UINT32_MAX = 2**32 - 1


def build_batch_request(
    session_id: str, size: int | None, labeler: str | None, lease: LeaseDuration, wait: bool
) -> api.NextBatchRequest:
    request = api.NextBatchRequest(
        session_id=session_id, request_id=uuid4().hex, labeler=labeler or "", allow_stale=not wait
    )
    if size is not None:
        # Clamped to int32, so that the server rejects it with an error that names the limit.
        request.size = max(-1, min(size, 2**31 - 1))
    _set_lease_duration(request, lease)
    return request


def build_renew_request(
    session_id: str, lease_id: str, lease: LeaseDuration
) -> api.RenewLeaseRequest:
    request = api.RenewLeaseRequest(session_id=session_id, lease_id=lease_id)
    _set_lease_duration(request, lease)
    return request


def encode_labeler_type(labeler_type: LabelerType) -> labels_pb2.LabelerType.ValueType:
    if labeler_type not in ("human", "machine"):
        raise InvalidInput(f'labeler_type is "human" or "machine", not {labeler_type!r:.80}.')
    return labels_pb2.LabelerType.Value(f"LABELER_TYPE_{labeler_type.upper()}")


def set_label_field(labels: Sequence[labels_pb2.Label], name: str, values: Sequence[Any]) -> None:
    """Set the field `name` of each label to its item of `values`, unless that is None."""
    if len(values) not in (0, len(labels)):
        raise InvalidInput(f"{len(values)} {name}s were given for {len(labels)} labels.")
    for label, value in zip(labels, values, strict=False):
        try:
            if value is not None:
                setattr(label, name, value)
        except TypeError, ValueError:
            raise InvalidInput(f"{value!r:.80} is not a valid {name}.") from None


def encode_labels(answers: Answers, names: RecordNames) -> list[labels_pb2.Label]:
    rows = iter_tuples(answers, "left_id", "right_id", "is_match")
    return [_build_label(pair, encode_answer(is_match), names) for *pair, is_match in rows]


def drop_unchanged_imports(
    labels: Iterable[labels_pb2.Label], history: Iterable[Label], names: RecordNames
) -> list[labels_pb2.Label]:
    """Keep the last answer for each pair, if it differs from the pair's last imported answer."""
    imported = {
        frozenset(
            (table, names.split(record_id)[1])
            for table, record_id in [
                (label.left_table, label.left_id),
                (label.right_table, label.right_id),
            ]
        ): labels_pb2.Answer.Value(f"ANSWER_{vote.answer.upper()}")
        for label in history
        for vote in label.votes
        if vote.imported
    }
    latest = {names.get_pair_key(label.pair): label for label in labels}
    return [label for key, label in latest.items() if imported.get(key) != label.answer]


def encode_withdrawals(pairs: IdPairs, names: RecordNames) -> list[labels_pb2.Label]:
    rows = iter_tuples(pairs, "left_id", "right_id")
    return [_build_label(pair, labels_pb2.ANSWER_WITHDRAWN, names) for pair in rows]


def build_label_requests(
    session_id: str,
    labels: Sequence[labels_pb2.Label],
    labeler: str | None,
    imported: bool = False,
    labeler_type: LabelerType = "human",
    skip_stale: bool = False,
) -> list[api.SubmitLabelsRequest]:
    """Return the requests. If there are several, all are validated before any is stored."""
    parts = list(split_into_chunks((label.ByteSize() for label in labels), "Label"))
    return [
        api.SubmitLabelsRequest(
            session_id=session_id,
            request_id=uuid4().hex,
            labeler=labeler or "",
            labels=labels[part],
            validate_only=validate_only,
            imported=imported,
            skip_stale=skip_stale,
            labeler_type=encode_labeler_type(labeler_type),
        )
        for validate_only in ([True, False] if len(parts) > 1 else [False])
        for part in parts
    ]


def iter_tuples(rows: Iterable[Any] | PairSource, *names: str) -> Iterator[tuple[Any, ...]]:
    """Yield each pair, or pair with its answer, as a tuple with one value for each of `names`."""
    has_answers = len(names) == 3
    if is_pair_source(rows):
        file = PairFile(rows, None)
        rows = file.read_labels() if has_answers else file.read_ids()
    if not isinstance(rows, Iterable):
        raise InvalidInput(f"Expected rows of ({', '.join(names)}), not {rows!r:.200}.")
    for row in rows:
        if isinstance(row, Pair):
            # A prediction's `is_match` is no answer.
            answer = [_get_human_answer(row)] if has_answers and isinstance(row, Label) else []
            row = (row.left_id, row.right_id, *answer)
        is_row = type(row) is tuple or (
            isinstance(row, Iterable) and not isinstance(row, str | Mapping)
        )
        values = tuple(row) if is_row else ()
        if len(values) != len(names):
            raise InvalidInput(f"Expected ({', '.join(names)}), not {row!r:.200}.")
        yield values


def _get_human_answer(label: Label) -> bool | None:
    """Raise for a machine's votes, which would be stored as a person's unsure answers."""
    if any(vote.labeler_type == "machine" for vote in label.votes):
        raise InvalidInput(
            f"The pair ({label.left_id!r}, {label.right_id!r}) has machine votes, which are not "
            'labels. Submit each vote as (left id, right id, answer) with labeler_type="machine".'
        )
    return label.is_match


def encode_answer(is_match: object) -> labels_pb2.Answer.ValueType:
    if is_match is None:
        return labels_pb2.ANSWER_UNSURE
    # Comparing the text also accepts NumPy's booleans and integers.
    text = "" if isinstance(is_match, str) else format_value(is_match)
    if text not in ("True", "1", "False", "0"):
        raise InvalidInput(f"A label is True, False or None (unsure), not {is_match!r:.200}.")
    return labels_pb2.ANSWER_MATCH if is_match else labels_pb2.ANSWER_NON_MATCH


def _build_label(
    pair: Iterable[Id], answer: labels_pb2.Answer.ValueType, names: RecordNames
) -> labels_pb2.Label:
    label = labels_pb2.Label(answer=answer)
    left, right = label.pair.left, label.pair.right
    (left.table, left.id), (right.table, right.id) = map(names.split, pair)
    return label


def _set_lease_duration(
    request: api.NextBatchRequest | api.RenewLeaseRequest, lease: LeaseDuration
) -> None:
    if lease is not None:
        try:
            duration = lease if isinstance(lease, timedelta) else timedelta(seconds=lease)
        except OverflowError, ValueError:
            raise InvalidInput(f"lease must be a finite duration, got {lease} seconds.") from None
        request.lease_duration.FromTimedelta(duration)


def encode_pair_lists(pairs: Iterable[Iterable[object]], names: RecordNames) -> Iterator[PairList]:
    """Yield `pairs` as PairList messages, grouped by tables and split into chunks."""
    by_tables = defaultdict(list)
    for pair in pairs:
        (left_table, left_id), (right_table, right_id) = map(names.split, pair)
        by_tables[left_table, right_table].append((left_id, right_id))
    for (left_table, right_table), rows in by_tables.items():
        for left, right in iter_column_chunks(rows, "Pair"):
            yield PairList(
                left_table=left_table, right_table=right_table, left_ids=left, right_ids=right
            )


def iter_column_chunks(
    rows: Sequence[tuple[str, str]], item_name: str
) -> Iterator[list[tuple[str, ...]]]:
    """Yield the columns of `rows`, in chunks that each fit one message."""
    columns = list(zip(*rows, strict=True))
    for part in split_into_chunks(compute_row_sizes(columns), item_name):
        yield [column[part] for column in columns]


def validate_uint32(value: int, parameter_name: str) -> int:
    if not 0 <= value <= UINT32_MAX:
        raise InvalidInput(f"{parameter_name} must be between 0 and {UINT32_MAX}, got {value}.")
    return value


def encode_model_version(version: int | None) -> int:
    """Return the field value for `version`, where 0 selects the default version."""
    if version is not None and not (isinstance(version, int) and 0 < version <= UINT32_MAX):
        raise InvalidInput(f"A model version is a whole number from 1, not {version!r:.80}.")
    return version or 0
