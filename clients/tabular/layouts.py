"""The columns of each kind of result, for data frames and output files alike."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from battleship.clients import results
from battleship.clients.errors import InvalidInput
from battleship.clients.flat_table import Column, ColumnType, FlatTable, get_column_types
from battleship.clients.tables.record_references import create_fingerprint
from battleship.clients.tabular.containers import AttributeColumns, Attributes

_ANSWER_NAMES = {is_match: answer for answer, is_match in results.IS_MATCH_BY_ANSWER.items()}
_MERGED_ATTRIBUTES = ["cluster_id", "record_count"]
_ATTRIBUTE_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(["probability", "suspicion", "confidence"], "float"),
    **dict.fromkeys(["is_match", "in_conflict", "outdated", "pinned", "serving"], "boolean"),
    **dict.fromkeys(["record_count", "version", "entity_version", "vote_count"], "integer"),
    "create_time": "utc_timestamp",
    "vector": "vector",
}


@dataclass(frozen=True)
class RecordLayout:
    """The layouts of results that contain records.

    `values` adds the records' values, and `hidden` includes hidden columns in them. With a
    `fingerprint_session_id`, pairs get fingerprints, for which they must have values.
    """

    tables: Sequence[results.TableSummary]
    values: bool
    hidden: bool = True
    fingerprint_session_id: str = ""

    def flatten_scored_page(self, pairs: Attributes) -> FlatTable:
        return self._flatten_pairs(pairs, _select(pairs, "probability", "source", "band"))

    def flatten_scored_pairs(self, pairs: Sequence[results.ScoredPair]) -> FlatTable:
        return self.flatten_scored_page(AttributeColumns(pairs))

    def flatten_batch(self, pairs: Sequence[results.ScoredPair]) -> FlatTable:
        return self._flatten_pair_attributes(pairs, "probability", "purpose", "pair_key")

    def flatten_mistakes(self, mistakes: Sequence[results.Mistake]) -> FlatTable:
        return self._flatten_pair_attributes(mistakes, "kind", "probability")

    def flatten_labels(self, labels: Sequence[results.Label]) -> FlatTable:
        return self._flatten_pairs(AttributeColumns(labels), _build_label_columns(labels))

    def flatten_machine_votes(self, labels: Sequence[results.Label]) -> FlatTable:
        """Return a row for each vote. No column is one that an import would read as a label."""
        voted = [label for label in labels for _ in label.votes]
        votes = AttributeColumns([vote for label in labels for vote in label.votes])
        details = [
            Column("machine_vote", votes["answer"]),
            *_select(votes, "labeler", "confidence", "reason", "outdated"),
            Column("human_decision", [label.is_match for label in voted], "boolean"),
        ]
        return self._flatten_pairs(AttributeColumns(voted), details)

    def flatten_suspects(self, labels: Sequence[results.SuspectLabel]) -> FlatTable:
        attributes = AttributeColumns(labels)
        details = [*_select(attributes, "suspicion"), *_build_label_columns(labels)]
        return self._flatten_pairs(attributes, details)

    def flatten_sample(self, pairs: Sequence[results.SampledPair]) -> FlatTable:
        """The labels are blank, and nothing that could bias a labeler is included."""
        return self._flatten_pairs(AttributeColumns(pairs), [Column("label", [""] * len(pairs))])

    def flatten_records(self, records: Sequence[results.Record]) -> FlatTable:
        attributes = AttributeColumns(records)
        values = self._build_value_columns(self.tables, attributes, "values", "")
        return [*_select(attributes, "table", "id"), *values]

    def flatten_clusters(self, clusters: Sequence[results.Cluster]) -> FlatTable:
        cluster_ids = [cluster.id for cluster in clusters for _ in cluster]
        records = list(chain.from_iterable(clusters))
        return [Column("cluster_id", cluster_ids), *self.flatten_records(records)]

    def flatten_hits(self, hits: Sequence[results.Hit]) -> FlatTable:
        details = _select(AttributeColumns(hits), "probability", "is_match", "band")
        return [*details, *self.flatten_records(hits)]

    def flatten_hit_lists(self, hit_lists: Sequence[Sequence[results.Hit]]) -> FlatTable:
        rows = [row for row, hits in enumerate(hit_lists, start=1) for _ in hits]
        hits = list(chain.from_iterable(hit_lists))
        return [Column("row", rows, "integer"), *self.flatten_hits(hits)]

    def _flatten_pair_attributes(self, pairs: Sequence[results.Pair], *names: str) -> FlatTable:
        attributes = AttributeColumns(pairs)
        return self._flatten_pairs(attributes, _select(attributes, *names))

    def _flatten_pairs(self, pairs: Attributes, details: FlatTable) -> FlatTable:
        columns = [*_select(pairs, "left_id", "right_id"), *details]
        for side, side_tables in (("left", self.tables[:1]), ("right", self.tables[-1:])):
            tables = side_tables if len(self.tables) <= 2 else self.tables
            columns += self._build_value_columns(tables, pairs, side, f"{side}_")
        if self.fingerprint_session_id:
            columns += (self._build_fingerprint_column(pairs, side) for side in ("left", "right"))
        return columns

    def _build_value_columns(
        self, tables: Iterable[results.TableSummary], items: Attributes, attribute: str, prefix: str
    ) -> FlatTable:
        names = dict.fromkeys(
            name
            for table in tables
            for name in table.columns
            if self.values and (self.hidden or name not in table.hidden)
        )
        return [
            Column(prefix + name, [row.get(name, "") for row in items[attribute]]) for name in names
        ]

    def _build_fingerprint_column(self, pairs: Attributes, side: str) -> Column:
        tables = {table.name: table for table in self.tables}
        fingerprints = [
            create_fingerprint(self.fingerprint_session_id, tables[table_name], values)
            for table_name, values in zip(pairs[f"{side}_table"], pairs[side], strict=True)
        ]
        return Column(f"fingerprint_{side}", fingerprints)


def has_row_numbers(tables: Iterable[results.TableSummary]) -> bool:
    return not all(table.id_column for table in tables)


def flatten_attributes(names: Collection[str], items: Sequence[Any]) -> FlatTable:
    """Return a column for each of the attributes `names` of `items`."""
    return _select(AttributeColumns(items), *names)


def flatten_predictions(explain: bool, predictions: Sequence[results.Prediction]) -> FlatTable:
    columns = flatten_attributes(["probability", "is_match", "source", "band"], predictions)
    if explain:
        reasons = ["; ".join(map(str, prediction.reasons)) for prediction in predictions]
        columns.append(Column("explanation", reasons))
    return columns


def flatten_master_ids(master_ids: Mapping[results.RecordKey, results.RecordKey]) -> FlatTable:
    masters = flatten_attributes(["table", "id"], list(master_ids.values()))
    return [
        *flatten_attributes(["table", "id"], list(master_ids)),
        *(column._replace(name=f"master_{column.name}") for column in masters),
    ]


def flatten_merged_records(
    column_types: Mapping[str, ColumnType], records: Sequence[results.MergedRecord]
) -> FlatTable:
    values = [
        Column(name, [record.values[name] for record in records], column_type, is_text=True)
        for name, column_type in column_types.items()
    ]
    origins = [
        Column(f"{name}_from", [":".join(record.origins.get(name, ())) for record in records])
        for name in column_types
    ]
    return [*flatten_attributes(_MERGED_ATTRIBUTES, records), *values, *origins]


def get_merged_types(schema: Any) -> dict[str, ColumnType]:
    """Return the type of each merged column in `schema`, that of `flatten_merged_records`."""
    import pyarrow

    if not isinstance(schema, pyarrow.Schema):
        raise InvalidInput(f"schema must be a pyarrow.Schema, not a {type(schema).__name__}.")
    column_types = get_column_types(schema)
    for name in _MERGED_ATTRIBUTES:  # a table's own column of that name has a trailing underscore
        column_types.pop(name, None)
        if f"{name}_" in column_types:
            column_types[name] = column_types.pop(f"{name}_")
    return column_types


def _build_label_columns(labels: Sequence[results.Label]) -> FlatTable:
    labelers = [", ".join(vote.labeler for vote in label.votes if vote.labeler) for label in labels]
    return [
        Column("label", [_ANSWER_NAMES[label.is_match] for label in labels]),
        *flatten_attributes(["in_conflict"], labels),
        Column("labelers", labelers),
    ]


def _select(attributes: Attributes, *names: str) -> FlatTable:
    return [Column(name, attributes[name], _ATTRIBUTE_TYPES.get(name, "string")) for name in names]
