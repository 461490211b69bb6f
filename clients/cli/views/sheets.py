"""The outputs whose columns differ from those of the Python client's results."""

from collections.abc import Iterable
from itertools import batched, chain
from typing import Any

from battleship.clients.flat_table import Column, FlatTable
from battleship.clients.results import Prediction, Record, ScoredPair
from battleship.clients.session import Session
from battleship.clients.tables.columns import Columns
from battleship.clients.tabular.layouts import RecordLayout, flatten_predictions, has_row_numbers

# The rows of one output, in parts.
type Sheet = Iterable[FlatTable]

_PART_ROW_COUNT = 10_000


def build_matches_sheet(session: Session, values: bool, **overrides: Any) -> Sheet:
    layout, needs_values = _get_match_layout(session, values)
    pairs = session.iter_matches(values=needs_values, **overrides)
    return map(layout.flatten_scored_page, pairs.iter_pages())


def build_certified_sheet(session: Session, values: bool, threshold: float) -> Sheet:
    layout, needs_values = _get_match_layout(session, values)
    pairs = session.iter_matches(values=needs_values)
    kept = (pair for pair in pairs if pair.probability >= threshold)
    parts: Iterable[tuple[ScoredPair, ...]] = batched(kept, _PART_ROW_COUNT, strict=False)
    return map(layout.flatten_scored_pairs, chain([()], parts))


def build_clusters_sheet(session: Session, values: bool, **overrides: Any) -> Sheet:
    return session.clusters(values=values, **overrides).iter_flat_tables()


def build_entities_sheet(session: Session, values: bool, commit: bool) -> Sheet:
    entity_ids = session.get_entity_ids(commit=commit)
    [table] = entity_ids.iter_flat_tables()
    if values:
        stored = chain.from_iterable(session.clusters(values=True, wait=False))
        values_by_key = {(record.table, record.id): record.values for record in stored}
        records = [Record(*key, values_by_key.get(key, {})) for key in entity_ids]
        _, _, *value_columns = RecordLayout(session.tables, values).flatten_records(records)
        table += value_columns
    return [table]


def build_labels_sheet(session: Session, values: bool) -> Sheet:
    layout = RecordLayout(session.tables, values, fingerprint_session_id=session.id)
    return [layout.flatten_labels(session.labels(undecided=True, values=True))]


def build_suspects_sheet(session: Session, values: bool) -> Sheet:
    layout = RecordLayout(session.tables, values, fingerprint_session_id=session.id)
    return [layout.flatten_suspects(session.suspect_labels(values=True))]


def build_predictions_sheet(
    input_columns: Columns, predictions: list[Prediction], explain: bool
) -> Sheet:
    """Return the input's columns with the predictions appended. They replace earlier ones."""
    columns = [Column(name, values) for name, values in input_columns.items()]
    columns += flatten_predictions(explain, predictions)
    return [list({column.name: column for column in columns}.values())]


def _get_match_layout(session: Session, values: bool) -> tuple[RecordLayout, bool]:
    """Return the layout, and whether it needs values: row numbers get values or fingerprints."""
    has_fingerprints = not values and has_row_numbers(session.tables)
    session_id = session.id if has_fingerprints else ""
    layout = RecordLayout(session.tables, values, fingerprint_session_id=session_id)
    return layout, values or has_fingerprints
