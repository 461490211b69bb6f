"""Decodes responses into result types."""

from collections.abc import Iterable
from datetime import UTC
from typing import Any

from google.protobuf.message import Message

from battleship.clients import results
from battleship.clients.tables.naming import RecordNames
from battleship.v1 import (
    estimate_pb2,
    evaluation_pb2,
    explanation_pb2,
    labels_pb2,
    records_pb2,
    results_pb2,
    session_pb2,
)


def _map_enum_names(enum: Any, prefix: str) -> dict[int, str]:
    """Return the lower-case name of each value of a protobuf enum, without `prefix`."""
    return {value: name.removeprefix(prefix).lower() for name, value in enum.items()}


SOURCES = _map_enum_names(results_pb2.Source, "SOURCE_")
BANDS = _map_enum_names(results_pb2.Band, "BAND_")
_PURPOSES = _map_enum_names(results_pb2.Purpose, "PURPOSE_") | {results_pb2.PURPOSE_UNSPECIFIED: ""}
_ANSWERS = _map_enum_names(labels_pb2.Answer, "ANSWER_")
_LABELER_TYPES = {
    labels_pb2.LABELER_TYPE_UNSPECIFIED: "human",
    labels_pb2.LABELER_TYPE_HUMAN: "human",
    labels_pb2.LABELER_TYPE_MACHINE: "machine",
}
_SESSION_STATES = _map_enum_names(session_pb2.SessionState, "SESSION_STATE_")
_TRANSFORMER_STATES = _map_enum_names(session_pb2.TransformerState, "TRANSFORMER_STATE_")
_REASON_KINDS = _map_enum_names(explanation_pb2.ReasonKind, "REASON_KIND_")
_GOLD_KINDS = _map_enum_names(evaluation_pb2.GoldKind, "GOLD_KIND_")
_MISTAKE_KINDS = _map_enum_names(evaluation_pb2.MistakeKind, "MISTAKE_KIND_")
DECISIONS = {labels_pb2.ANSWER_MATCH: True, labels_pb2.ANSWER_NON_MATCH: False}


class RecordDecoder:
    """Decodes record values in column order, id first, which a protobuf map does not keep."""

    def __init__(
        self, tables: list[results.TableSummary], *, values: bool = True, hidden: bool = True
    ) -> None:
        self._tables = {table.name: table for table in tables}
        self._names = RecordNames(self._tables)
        self._with_values = values
        self._with_hidden = hidden

    def decode_values(self, record: records_pb2.Record) -> results.Values:
        if not self._with_values:
            return {}
        table, received_values = self._tables[record.table], record.values
        names = (name for name in table.columns if self._with_hidden or name not in table.hidden)
        id_value = {table.id_column: record.id} if table.id_column else {}
        values = id_value | {name: received_values.get(name, "") for name in names}
        # Another client's sync may have appended a column.
        return values | {
            name: received_values[name] for name in sorted({*received_values} - {*values})
        }

    def decode_pair(
        self, pair: records_pb2.Pair
    ) -> tuple[str, str, results.Values, results.Values, str, str]:
        left, right = pair.left, pair.right
        return (
            *self._names.format_pair_ids(pair),
            self.decode_values(left),
            self.decode_values(right),
            left.table,
            right.table,
        )


def decode_prediction(message: results_pb2.Prediction, model_version: int) -> results.Prediction:
    reasons = (
        map(_decode_reason, message.explanation.reasons) if message.HasField("explanation") else ()
    )
    return results.Prediction(*_decode_prediction_fields(message), model_version, tuple(reasons))


def decode_scored_pair(
    message: results_pb2.ScoredPair, records: RecordDecoder
) -> results.ScoredPair:
    prediction_fields, purpose = (
        _decode_prediction_fields(message.prediction),
        _PURPOSES[message.purpose],
    )
    return results.ScoredPair(
        *records.decode_pair(message.pair), *prediction_fields, purpose, message.pair_key
    )


def decode_label(message: labels_pb2.LabeledPair, records: RecordDecoder) -> results.Label:
    return results.Label(
        *records.decode_pair(message.pair),
        is_match=DECISIONS.get(message.decision),
        in_conflict=message.in_conflict,
        votes=[_decode_vote(vote) for vote in message.votes],
    )


def decode_status(session: session_pb2.Session) -> results.Status:
    return results.Status(
        id=session.id,
        name=session.display_name,
        create_time=session.create_time.ToDatetime(UTC),
        state=_SESSION_STATES[session.state],
        stage=session.stage,
        error=session.error,
        tables=[_decode_table(table) for table in session.tables],
        fields=[
            results.Field(list(field.columns), field.kind, field.weight, field.basis)
            for field in session.fields
        ],
        data_version=session.data_version,
        model_version=session.model_version,
        serving_version=session.serving_version or None,
        candidate_count=session.candidate_count,
        reduction_ratio=session.reduction_ratio,
        label_count=session.label_count,
        match_label_count=session.match_label_count,
        undecided_count=session.undecided_count,
        conflict_count=session.conflict_count,
        agreement=_decode_agreement(session.agreement) if session.HasField("agreement") else None,
        estimate=_decode_estimate(session.estimate) if session.HasField("estimate") else None,
        transformer=_decode_transformer(session.transformer)
        if session.HasField("transformer")
        else None,
        learned=list(session.learned),
        machine_answer_count=session.machine_answer_count,
        labelers=list(map(_decode_labeler, session.labelers)),
    )


def _decode_prediction_fields(message: results_pb2.Prediction) -> tuple[float, bool, str, str]:
    return message.probability, message.is_match, SOURCES[message.source], BANDS[message.band]


def _decode_reason(reason: explanation_pb2.Reason) -> results.Reason:
    kind = _REASON_KINDS[reason.kind]
    return results.Reason(kind, reason.name, reason.log_odds)


def _decode_agreement(message: labels_pb2.Agreement) -> results.Agreement:
    kappa = message.kappa if message.HasField("kappa") else None
    return results.Agreement(message.pair_count, message.agreed_count, kappa)


def _decode_labeler(message: labels_pb2.LabelerSummary) -> results.LabelerSummary:
    fields = get_message_fields(message)
    fields["labeler_type"] = _LABELER_TYPES[message.labeler_type]
    return results.LabelerSummary(**fields)


def _decode_vote(vote: labels_pb2.Vote) -> results.Vote:
    return results.Vote(
        vote.labeler,
        _ANSWERS[vote.answer],
        vote.time.ToDatetime(UTC),
        vote.imported,
        vote.outdated,
        _LABELER_TYPES[vote.labeler_type],
        vote.confidence if vote.HasField("confidence") else None,
        vote.reason,
    )


def _decode_table(table: session_pb2.TableSummary) -> results.TableSummary:
    names = [column.name for column in table.columns]
    hidden = frozenset(
        column.name for column in table.columns if column.role == records_pb2.COLUMN_ROLE_HIDDEN
    )
    return results.TableSummary(table.name, table.id_column, names, hidden, table.record_count)


def _decode_transformer(status: session_pb2.TransformerStatus) -> results.TransformerStatus:
    fields = get_message_fields(status)
    fields["state"] = _TRANSFORMER_STATES[status.state]
    return results.TransformerStatus(**fields)


def _decode_estimate(message: estimate_pb2.Estimate) -> results.Estimate:
    fields = get_message_fields(message)
    fields["caveats"] = tuple(message.caveats)
    return results.Estimate(**fields)


def get_message_fields(message: Message) -> dict[str, Any]:
    return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}


def decode_evaluation(
    message: evaluation_pb2.Evaluation, tables: list[results.TableSummary]
) -> results.Evaluation:
    blocking, has_clusters = message.blocking, message.HasField("b_cubed")
    records = RecordDecoder(tables, hidden=False)
    return results.Evaluation(
        gold_kind=_GOLD_KINDS[message.gold_kind],
        pairs=_decode_quality(message.pairs),
        b_cubed=_decode_quality(message.b_cubed) if has_clusters else None,
        exact_clusters=_decode_quality(message.exact_clusters) if has_clusters else None,
        reduction_ratio=blocking.reduction_ratio,
        pairs_completeness=blocking.pairs_completeness,
        pairs_quality=blocking.pairs_quality if blocking.HasField("pairs_quality") else None,
        sweep={point.threshold: _decode_quality(point.pairs) for point in message.sweep},
        mistakes=[_decode_mistake(mistake, records) for mistake in message.mistakes],
        labeled_count=message.labeled_count,
        model_version=message.model_version,
    )


def decode_sample(
    pages: Iterable[evaluation_pb2.SamplePairsResponse], tables: list[results.TableSummary]
) -> list[results.SampledPair]:
    records = RecordDecoder(tables, hidden=False)
    sampled = (sampled_pair for page in pages for sampled_pair in page.pairs)
    return [
        results.SampledPair(*records.decode_pair(sampled_pair.pair), sampled_pair.is_corner_case)
        for sampled_pair in sampled
    ]


def _decode_quality(message: evaluation_pb2.Quality) -> results.Quality:
    return results.Quality(**get_message_fields(message))


def _decode_mistake(message: evaluation_pb2.Mistake, records: RecordDecoder) -> results.Mistake:
    kind = _MISTAKE_KINDS[message.kind]
    probability = message.probability if message.HasField("probability") else None
    return results.Mistake(*records.decode_pair(message.pair), kind, probability)


def assign_master_ids(
    clusters: Iterable[results.Cluster],
) -> dict[results.RecordKey, results.RecordKey]:
    """Map each record's key to the key of the first record in its cluster."""
    keys = (
        [results.RecordKey(record.table, record.id) for record in cluster] for cluster in clusters
    )
    return {key: members[0] for members in keys for key in members}


def decode_suspect_label(
    message: labels_pb2.SuspectLabel, records: RecordDecoder
) -> results.SuspectLabel:
    label = decode_label(message.label, records)
    return results.SuspectLabel(**get_attributes(label), suspicion=message.suspicion)


def get_attributes(pair: results.Pair) -> dict[str, Any]:
    """Return the fields of `pair` by name, to construct a subclass."""
    return {name: getattr(pair, name) for name in pair.__dataclass_fields__}
