"""Predict: parses any request form into columns, scores them, and encodes the response.

Pairs of stored records go to the matcher as positions, and inline pairs as tables.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from grpc import ServicerContext
from numpy.typing import NDArray

from battleship.linkage.labels.overrides import get_label_probabilities
from battleship.linkage.options.decision import DecisionOptions
from battleship.linkage.records import Pairs
from battleship.service.api.matcher_client import MatcherClient
from battleship.service.api.model_versions import resolve_model_versions
from battleship.service.common import limits
from battleship.service.common.arrays import to_pair_array, unpack_array
from battleship.service.common.decisions import build_prediction, build_prediction_list
from battleship.service.common.errors import InvalidArgumentError
from battleship.service.session.inline_records import (
    convert_columns,
    convert_records,
    find_stored_pairs,
)
from battleship.service.session.record_index import LEFT, RIGHT
from battleship.service.session.stored_session import StoredSession
from battleship.v1.explanation_pb2 import Explanation
from battleship.v1.matcher_service_pb2 import Decisions
from battleship.v1.records_pb2 import Pair, Record, Table
from battleship.v1.results_pb2 import SOURCE_CONTEXT, SOURCE_LABEL, SOURCE_PAIR_SCORE, Source
from battleship.v1.selection_service_pb2 import PredictRequest, PredictResponse

# A steady stream of labels publishes a model during every attempt, and must not starve the call.
_MAX_ATTEMPTS = 3

type _Indices = NDArray[np.int64]


class _InlineGroup(NamedTuple):
    """The inline pairs between two tables, with their indices in the request."""

    indices: _Indices
    left: Table
    right: Table


@dataclass(frozen=True)
class _ParsedPairs:
    """The pairs of a request, independent of the form in which they were sent."""

    count: int
    inline_groups: Sequence[_InlineGroup] = ()
    stored_indices: _Indices = field(default_factory=lambda: np.arange(0))
    stored_pairs: Pairs = field(default_factory=lambda: to_pair_array(()))
    # Reads the stored pairs' values, for a pinned model that predates a change of the records.
    read_stored_groups: Callable[[], list[_InlineGroup]] = list


class _Scores:
    """The results of one attempt, by index in the request."""

    def __init__(self, pair_count: int) -> None:
        self.probabilities = np.zeros(pair_count)
        self.sources = np.full(pair_count, SOURCE_PAIR_SCORE)
        self.explanations: dict[int, Explanation] = {}
        self.model_versions: set[int] = set()

    def add_explanations(self, indices: _Indices, explanations: Sequence[Explanation]) -> None:
        if explanations:
            self.explanations.update(zip(indices.tolist(), explanations, strict=True))


def predict(
    session: StoredSession,
    matcher: MatcherClient,
    request: PredictRequest,
    context: ServicerContext,
) -> PredictResponse:
    """Return one prediction per pair: as messages for `request.pairs`, else as a list."""
    has_columns = request.HasField("left") or request.HasField("right")
    if request.HasField("ids"):
        pairs = _parse_id_list(session, request)
    elif has_columns:
        pairs = _parse_columns(session, request)
    else:
        pairs = _parse_pair_messages(session, request)
    options = session.get_decision_options(request.decision)
    version, newest_version = resolve_model_versions(
        session, request.model_version, context, request.allow_stale
    )
    if len(pairs.stored_pairs) and not request.allow_stale:
        session.check_is_newest()

    # A model may be published between two matcher calls, but a response names one version.
    # After the last attempt it names the oldest, which covers all that the call waited for.
    for _ in range(_MAX_ATTEMPTS):
        scores = _score_pairs(session, matcher, request, context, pairs, version, newest_version)
        if len(scores.model_versions) <= 1:
            break
        newest_version = 0
    response = _encode_response(scores, options, as_list=has_columns or request.HasField("ids"))
    response.model_version = (
        min(scores.model_versions, default=version) or session.read_state().model_version
    )
    return response


def unpack_decisions(decisions: Decisions) -> tuple[list[float], list[Source.ValueType]]:
    """Return the probability and the source of each decision."""
    sources = np.where(unpack_array(decisions.from_label), SOURCE_LABEL, SOURCE_CONTEXT)
    return unpack_array(decisions.probabilities).tolist(), sources.tolist()


def _parse_pair_messages(session: StoredSession, request: PredictRequest) -> _ParsedPairs:
    limit = limits.EXPLAINED_PAIRS if request.explain else limits.PREDICTED_PAIRS
    limit.check(len(request.pairs))
    inline: dict[int, Pair] = {}
    stored: dict[int, Pair] = {}
    for index, pair in enumerate(request.pairs):
        (inline if pair.left.values or pair.right.values else stored)[index] = pair
    stored |= {index: inline.pop(index) for index in sorted(find_stored_pairs(session, inline))}
    length_counter = limits.PREDICTED_LENGTH.create_counter()
    return _ParsedPairs(
        count=len(request.pairs),
        stored_indices=np.fromiter(stored, np.int64),
        stored_pairs=to_pair_array(map(session.id_index.resolve_pair, stored.values())),
        inline_groups=_group_by_tables(session, inline, length_counter),
        read_stored_groups=lambda: _group_by_tables(session, stored, length_counter),
    )


def _parse_id_list(session: StoredSession, request: PredictRequest) -> _ParsedPairs:
    if request.pairs or request.explain or request.HasField("left") or request.HasField("right"):
        raise InvalidArgumentError(
            "`ids` goes with none of `pairs`, `left`, `right` and `explain`."
        )
    ids, count = request.ids, len(request.ids.left_ids)
    limits.PREDICTED_PAIRS.check(count)
    length_counter = limits.PREDICTED_LENGTH.create_counter()

    def read_side(table_name: str, record_ids: Sequence[str], side: int) -> Table:
        records = [Record(table=table_name, id=record_id) for record_id in record_ids]
        table_index = session.id_index.get_table_index(table_name, side)
        return convert_records(session, table_index, records, side, length_counter)

    def read_stored_groups() -> list[_InlineGroup]:
        left = read_side(ids.left_table, ids.left_ids, LEFT)
        right = read_side(ids.right_table, ids.right_ids, RIGHT)
        return [_InlineGroup(np.arange(count), left, right)]

    stored_pairs = session.id_index.resolve_pair_list(ids)
    return _ParsedPairs(count, (), np.arange(count), stored_pairs, read_stored_groups)


def _parse_columns(session: StoredSession, request: PredictRequest) -> _ParsedPairs:
    if request.pairs or request.explain:
        raise InvalidArgumentError("`left` and `right` go with neither `pairs` nor `explain`.")
    sides = request.left.columns, request.right.columns
    counts = {len(column.values) for columns in sides for column in columns}
    if not all(sides) or len(counts) > 1 or counts == {0}:
        raise InvalidArgumentError(
            "`left` and `right` need columns, each with a value for every pair."
        )
    limits.PREDICTED_PAIRS.check(count := counts.pop())
    length_counter = limits.PREDICTED_LENGTH.create_counter()
    left = convert_columns(session, request.left, LEFT, length_counter)
    right = convert_columns(session, request.right, RIGHT, length_counter)
    return _ParsedPairs(count, [_InlineGroup(np.arange(count), left, right)])


def _group_by_tables(
    session: StoredSession, pairs: Mapping[int, Pair], length_counter: limits.LimitCounter
) -> list[_InlineGroup]:
    """Convert `pairs`, by index in the request, to one group for each pair of tables."""
    indices_by_tables: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index, pair in pairs.items():
        left_table = session.id_index.get_table_index(pair.left.table, LEFT)
        right_table = session.id_index.get_table_index(pair.right.table, RIGHT)
        indices_by_tables[left_table, right_table].append(index)
    groups = []
    for (left_table, right_table), indices in indices_by_tables.items():
        left_records = [pairs[index].left for index in indices]
        right_records = [pairs[index].right for index in indices]
        left = convert_records(session, left_table, left_records, LEFT, length_counter)
        right = convert_records(session, right_table, right_records, RIGHT, length_counter)
        groups.append(_InlineGroup(np.array(indices), left, right))
    return groups


def _score_pairs(
    session: StoredSession,
    matcher: MatcherClient,
    request: PredictRequest,
    context: ServicerContext,
    pairs: _ParsedPairs,
    version: int,
    newest_version: int,
) -> _Scores:
    scores, groups, lacks_context = _Scores(pairs.count), pairs.inline_groups, False
    if len(indices := pairs.stored_indices):
        decided = matcher.decide_pairs(
            session, pairs.stored_pairs, context, request.explain, request.decision, version
        )
        if lacks_context := decided.lacks_context:
            groups = [*groups, *pairs.read_stored_groups()]
        else:
            columns = unpack_decisions(decided.decisions)
            scores.probabilities[indices], scores.sources[indices] = columns
            scores.add_explanations(indices, decided.explanations)
            scores.model_versions.add(decided.model_version)
    for indices, left, right in groups:
        scored = matcher.score_records(
            session.id, left, right, context, request.explain, version, newest_version
        )
        scores.probabilities[indices] = unpack_array(scored.probabilities)
        scores.add_explanations(indices, scored.explanations)
        scores.model_versions.add(scored.model_version)
    if lacks_context:
        _apply_labels(session, pairs, scores, session.get_decision_options(request.decision))
    return scores


def _apply_labels(
    session: StoredSession, pairs: _ParsedPairs, scores: _Scores, options: DecisionOptions
) -> None:
    """Override the scores of the stored pairs that the current labels decide."""
    labels = session.read_label_state().labels
    probabilities = get_label_probabilities(
        labels, pairs.stored_pairs, session.representatives, options.tie_probability
    )
    is_labeled = ~np.isnan(probabilities)
    scores.probabilities[pairs.stored_indices[is_labeled]] = probabilities[is_labeled]
    scores.sources[pairs.stored_indices[is_labeled]] = SOURCE_LABEL


def _encode_response(scores: _Scores, options: DecisionOptions, as_list: bool) -> PredictResponse:
    probabilities, sources = scores.probabilities.tolist(), scores.sources.tolist()
    if as_list:
        predictions = build_prediction_list(probabilities, sources, options) if sources else None
        return PredictResponse(prediction_list=predictions)
    messages = [
        build_prediction(probability, source, options)
        for probability, source in zip(probabilities, sources, strict=True)
    ]
    for index, explanation in scores.explanations.items():
        messages[index].explanation.CopyFrom(explanation)
    return PredictResponse(predictions=messages)
