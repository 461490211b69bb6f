"""Survivorship: select the values of each cluster's merged record."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.fuzz import ratio

from battleship.linkage.arrays import factorize_texts
from battleship.linkage.errors import DataError
from battleship.linkage.options.decision import Keep, Survivorship
from battleship.linkage.options.preparation import ColumnOptions
from battleship.linkage.pairs import deduplicate_pairs, factorize_pairs
from battleship.linkage.preparation.parsers import create_configured_parsers
from battleship.linkage.records import Table
from battleship.linkage.schema.columns import (
    FieldKind,
    ValueParser,
    infer_parser,
    infer_serial_dates,
)
from battleship.linkage.schema.placeholders import blank_placeholders, detect_placeholders
from battleship.linkage.text.dates import normalize_date
from battleship.linkage.text.normalization import normalize_number, normalize_text

# A number per record. The highest wins, and NaN ranks last.
type SortKey = NDArray[Any]
# For each cluster, in cluster order: the value, and the position of the record that has it.
type Survivors = tuple[NDArray[np.object_], NDArray[np.int64]]

# Values of a group's column agree from this similarity, of 100, if their digits are equal.
MIN_AGREEING_SIMILARITY = 80
_NON_DIGIT = re.compile(r"\D")

_ASCENDING_RULES = (Keep.SHORTEST, Keep.LOWEST, Keep.OLDEST)


def survivors(
    tables: Mapping[str, Table], cluster_of: NDArray[np.int64], rules: Mapping[str, Survivorship]
) -> dict[str, NDArray[np.int64]]:
    """Return, per column, the position of the surviving record of each cluster, in cluster order.

    `tables` are keyed by name, and their columns are merged by name. A placeholder such as N/A
    ranks above blanks only, and the earlier record wins a tie.
    """
    names = dict.fromkeys(name for table in tables.values() for name in table.columns)
    selected = SurvivorshipResolver(tables, cluster_of).select_columns(names, rules, ())
    return {name: positions for name, (_, positions) in selected.items()}


def get_rule(rules: Mapping[str, Survivorship], columns: Iterable[str]) -> Survivorship:
    """Return the first rule for one of `columns`, or else the default rule."""
    return next((rules[name] for name in (*columns, "*") if name in rules), Survivorship())


def concatenate_column(tables: Mapping[str, Table], column: str) -> list[str]:
    """Return the value of `column` for each record, or "" in tables without it."""
    parts = (table.columns.get(column) or [""] * len(table) for table in tables.values())
    return list(chain.from_iterable(parts))


class _EncodedColumn(NamedTuple):
    """A dictionary-encoded column. The blank value has id 0."""

    values: list[str]
    ids: NDArray[np.int64]

    @classmethod
    def from_values(cls, values: Sequence[str]) -> _EncodedColumn:
        distinct_values, ids = factorize_texts(["", *values])
        return cls(distinct_values, ids[1:].astype(np.int64))


class SurvivorshipResolver:
    def __init__(self, tables: Mapping[str, Table], cluster_of: NDArray[np.int64]) -> None:
        self._tables, self._cluster_of = tables, cluster_of
        self._placeholders = [detect_placeholders(table) for table in tables.values()]
        self._get_magnitudes = cache(self._parse_magnitudes)

    def select_columns(
        self,
        columns: Iterable[str],
        rules: Mapping[str, Survivorship],
        groups: Iterable[Sequence[str]],
    ) -> dict[str, Survivors]:
        """Return the survivors of `columns`. Those of each of `groups` describe one thing."""
        selected: dict[str, Survivors] = {}
        for group in groups:
            selected |= self._select_group(group, rules)
        for column in columns:
            if column not in selected:
                selected[column] = self._select_column(
                    column, get_rule(rules, [column]), self._encode_column(column)
                )
        return selected

    def _encode_column(self, column: str) -> _EncodedColumn:
        return _EncodedColumn.from_values(concatenate_column(self._tables, column))

    def _select_group(
        self, group: Sequence[str], rules: Mapping[str, Survivorship]
    ) -> dict[str, Survivors]:
        """Select an anchor record by the first column. Only records that agree supply values."""
        rule = get_rule(rules, group)
        encoded = {column: self._encode_column(column) for column in group}
        sizes = np.bincount(self._cluster_of)[self._cluster_of]
        texts = [
            self._normalize(column, values, np.unique(values.ids[sizes > 1]))
            for column, values in encoded.items()
        ]
        filled_counts = sum(column.ids > 0 for column in texts)
        rule_keys = self._compute_sort_keys(group[0], rule, encoded[group[0]], texts[0])
        if rule.keep is Keep.MOST_COMMON:
            rule_keys.insert(1, np.asarray(filled_counts))
        anchors = self._select_best([texts[0].ids > 0, np.greater(filled_counts, 0), *rule_keys])
        anchor_of = anchors[np.unique(self._cluster_of, return_inverse=True)[1]]
        is_anchor = anchor_of == np.arange(len(anchor_of))
        is_eligible = is_anchor | _find_agreeing_records(texts, anchor_of)
        selected = {}
        for (column, values), normalized in zip(encoded.items(), texts, strict=True):
            # A placeholder must not replace the real value that another record may not supply.
            has_real_value = np.bincount(self._cluster_of, normalized.ids > 0)[self._cluster_of] > 0
            is_kept = is_eligible & ((normalized.ids > 0) | ~has_real_value)
            kept = values._replace(ids=values.ids * is_kept)
            selected[column] = self._select_column(column, rules.get(column, rule), kept, is_anchor)
        return selected

    def _select_column(
        self, column: str, rule: Survivorship, encoded: _EncodedColumn, *tie_breakers: SortKey
    ) -> Survivors:
        texts = self._normalize(column, encoded, self._find_contested_ids(encoded))
        rule_keys = self._compute_sort_keys(column, rule, encoded, texts)
        positions = self._select_best([texts.ids > 0, encoded.ids > 0, *rule_keys, *tie_breakers])
        return np.array(encoded.values, object)[encoded.ids[positions]], positions

    def _select_best(self, sort_keys: Iterable[SortKey]) -> NDArray[np.int64]:
        # Each key in turn keeps only the best remaining records of each cluster.
        remaining_records = np.arange(len(self._cluster_of))
        for sort_key in sort_keys:
            keys = np.fmax(sort_key[remaining_records], -np.inf)
            clusters = self._cluster_of[remaining_records]
            best = np.full(len(self._cluster_of), -np.inf)
            np.maximum.at(best, clusters, keys)
            remaining_records = remaining_records[keys == best[clusters]]
        _, first_indices = np.unique(self._cluster_of[remaining_records], return_index=True)
        return remaining_records[first_indices]

    def _find_contested_ids(self, encoded: _EncodedColumn) -> NDArray[np.int64]:
        """Return the values that compete within a cluster. The others need no normalization."""
        filled = np.column_stack([self._cluster_of, encoded.ids])[encoded.ids > 0]
        clusters, ids = deduplicate_pairs(filled).T
        return np.unique(ids[np.bincount(clusters)[clusters] > 1])

    def _normalize(
        self, column: str, encoded: _EncodedColumn, value_ids: NDArray[np.int64]
    ) -> _EncodedColumn:
        """Normalize the values `value_ids`. Placeholders among them become blank."""
        texts, ids = encoded.values.copy(), value_ids.tolist()
        real_values = self._blank_placeholders(column, [texts[value_id] for value_id in ids])
        for value_id, value in zip(ids, real_values, strict=True):
            texts[value_id] = normalize_text(value)
        normalized = _EncodedColumn.from_values(texts)
        return _EncodedColumn(normalized.values, normalized.ids[encoded.ids])

    def _blank_placeholders(self, column: str, values: Sequence[str]) -> Sequence[str]:
        detected = (table_placeholders.get(column, ()) for table_placeholders in self._placeholders)
        return blank_placeholders(values, set().union(*detected))

    def _compute_sort_keys(
        self, column: str, rule: Survivorship, encoded: _EncodedColumn, texts: _EncodedColumn
    ) -> list[SortKey]:
        sign = -1 if rule.keep in _ASCENDING_RULES else 1
        match rule.keep:
            case Keep.MOST_COMMON:
                return [self._count_within_cluster(texts), self._count_within_cluster(encoded)]
            case Keep.LONGEST | Keep.SHORTEST:
                lengths = _map_to_floats(lambda value: len(value.strip()), encoded.values)
                return [sign * lengths[encoded.ids]]
            case Keep.HIGHEST | Keep.LOWEST | Keep.NEWEST | Keep.OLDEST:
                return [sign * self._get_magnitudes(rule.by or column)]
            case Keep.PRIORITY:
                ranks = {name: -rule.tables.index(name) for name in rule.tables}
                table_ranks = [ranks.get(name, np.nan) for name in self._tables]
                return [np.repeat(table_ranks, list(map(len, self._tables.values())))]
            case Keep.FIRST:
                return []

    def _count_within_cluster(self, encoded: _EncodedColumn) -> SortKey:
        """Return the number of records in each record's cluster that have its value."""
        _, group = factorize_pairs(np.column_stack([self._cluster_of, encoded.ids]))
        return np.bincount(group)[group]

    def _parse_magnitudes(self, column: str) -> SortKey:
        # Parsed per table, because each may have its own date or number format.
        raw_columns = (
            concatenate_column({name: table}, column) for name, table in self._tables.items()
        )
        parts = [self._blank_placeholders(column, part) for part in raw_columns]
        parsers = list(map(infer_parser, parts))
        if any(parser.kind is FieldKind.DATE for parser in parsers):
            parsers = list(map(infer_serial_dates, parsers, parts))
        magnitudes = np.concatenate(
            list(map(_map_to_floats, map(_create_magnitude_parser, parsers), parts))
        )
        if np.isnan(magnitudes).all() and any(map(any, parts)):
            raise DataError(f"The column {column!r:.80} has no dates or numbers to sort by.")
        return magnitudes


def _find_agreeing_records(
    columns: Sequence[_EncodedColumn], anchor_of: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Return which records share a filled column with their anchor, and have no conflict."""
    [parser] = create_configured_parsers(ColumnOptions(lists=("addresses",)))
    abbreviate = cache(parser.normalize_value)

    def are_similar(first: str, second: str) -> bool:
        first, second = abbreviate(first), abbreviate(second)
        has_equal_digits = _NON_DIGIT.sub("", first) == _NON_DIGIT.sub("", second)
        return has_equal_digits and ratio(first, second) >= MIN_AGREEING_SIMILARITY

    has_overlap, has_conflict = np.zeros((2, len(anchor_of)), np.bool_)
    for texts, ids in columns:
        anchor_ids = ids[anchor_of]
        is_comparable = (ids > 0) & (anchor_ids > 0)
        has_overlap |= is_comparable
        rows = np.flatnonzero(is_comparable & (ids != anchor_ids) & ~has_conflict)
        id_pairs = zip(ids[rows].tolist(), anchor_ids[rows].tolist(), strict=True)
        has_conflict[rows] = [not are_similar(texts[a], texts[b]) for a, b in id_pairs]
    return has_overlap & ~has_conflict


def _create_magnitude_parser(parser: ValueParser) -> Callable[[str], float]:
    parse_date = parser.parse if parser.kind is FieldKind.DATE else normalize_date
    parse_number = parser.parse if parser.kind is FieldKind.NUMBER else normalize_number

    @cache
    def parse_magnitude(value: str) -> float:
        if parser.kind is FieldKind.DATE and not parser.normalize_value(value):
            return np.nan
        if parser.kind is not FieldKind.NUMBER:
            with suppress(ValueError):
                timestamp = datetime.fromisoformat(parse_date(value) or value.strip())
                return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()
        return float(parse_number(value) or "nan")

    return parse_magnitude


def _map_to_floats(function: Callable[[str], float], values: Sequence[str]) -> SortKey:
    return np.fromiter(map(function, values), np.float64, len(values))
