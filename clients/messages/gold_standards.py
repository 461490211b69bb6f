"""Encodes a gold standard of any kind as the parts of a request."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from battleship.clients.messages import encoding
from battleship.clients.messages.encoding import encode_pair_lists, iter_column_chunks
from battleship.clients.results import Label
from battleship.clients.tables.columns import format_value
from battleship.clients.tables.naming import Entities, RecordNames, Rows
from battleship.clients.tables.pair_files import PairSource
from battleship.v1 import evaluation_pb2 as messages
from battleship.v1.evaluation_pb2 import EntityList, GoldStandard
from battleship.v1.labels_pb2 import ANSWER_MATCH, ANSWER_NON_MATCH

type GoldSource = PairSource | Entities | Rows


def encode_gold_standard(
    gold: Entities | Rows, partial: bool, names: RecordNames
) -> list[GoldStandard]:
    if isinstance(gold, Mapping):
        return [GoldStandard(kind=messages.GOLD_KIND_ENTITIES), *_encode_entities(gold, names)]
    rows = list(gold)
    if _count_columns(rows) == 3:
        return [GoldStandard(kind=messages.GOLD_KIND_LABELS), *_encode_labels(rows, names)]
    kind = messages.GOLD_KIND_PARTIAL_MATCHES if partial else messages.GOLD_KIND_MATCHES
    lists = encode_pair_lists(encoding.iter_tuples(rows, "left_id", "right_id"), names)
    return [GoldStandard(kind=kind), *(GoldStandard(matches=[pairs]) for pairs in lists)]


def _count_columns(rows: list[Any]) -> int:
    if rows and isinstance(rows[0], Label):
        return 3
    return len(rows[0]) if rows and hasattr(rows[0], "__len__") else 0


def _encode_labels(rows: Rows, names: RecordNames) -> Iterator[GoldStandard]:
    """Yield the matches and the non-matches. Unsure answers are omitted."""
    by_answer = defaultdict(list)
    for *pair, is_match in encoding.iter_tuples(rows, "left_id", "right_id", "is_match"):
        by_answer[encoding.encode_answer(is_match)].append(pair)
    yield from (
        GoldStandard(matches=[pairs]) for pairs in encode_pair_lists(by_answer[ANSWER_MATCH], names)
    )
    for pairs in encode_pair_lists(by_answer[ANSWER_NON_MATCH], names):
        yield GoldStandard(non_matches=[pairs])


def _encode_entities(gold: Entities, names: RecordNames) -> Iterator[GoldStandard]:
    """Yield the entities. A record with a blank entity is unlabeled, and is omitted."""
    by_table = defaultdict(list)
    for record, entity in gold.items():
        table, record_id = names.split(record)
        if name := format_value(entity).strip():
            by_table[table].append((record_id, name))
    for table, rows in by_table.items():
        for ids, entities in iter_column_chunks(rows, "In the gold standard, row"):
            yield GoldStandard(entities=[EntityList(table=table, ids=ids, entities=entities)])
