"""Reads seeds and earlier exports of entity ids, and decodes entity ids and their changes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from battleship.clients.entity_results import EntityChange
from battleship.clients.errors import InvalidInput
from battleship.clients.messages.encoding import iter_column_chunks
from battleship.clients.messages.upload import TableSource, load_table
from battleship.clients.results import RecordKey, TableSummary
from battleship.clients.tables.columns import Columns, format_value
from battleship.clients.tables.naming import Entities, RecordNames
from battleship.clients.tables.pair_files import PairFile, is_pair_source
from battleship.clients.tables.typed_numbers import format_id
from battleship.clients.tabular.containers import ResultList
from battleship.clients.tabular.entities import EntityIds, flatten_entity_changes
from battleship.column_names import find_column, resolve_names
from battleship.v1 import entities_pb2 as messages
from battleship.v1.evaluation_pb2 import EntityList

# How databases and data frame libraries write a null to CSV.
_NULL_SPELLINGS = {"", "null", r"\n", "nan", "none", "<na>", "#n/a"}
_KIND_NAMES = {
    number: name.removeprefix("ENTITY_CHANGE_KIND_").lower()
    for name, number in messages.EntityChangeKind.items()
}


def decode_entity_ids(
    pages: Sequence[messages.ExportEntitiesResponse], tables: Sequence[TableSummary]
) -> EntityIds:
    entity_ids, names = EntityIds(pages[0].entity_version), [table.name for table in tables]
    for page in pages:
        keys = map(RecordKey, map(names.__getitem__, page.records.tables), page.records.ids)
        entity_ids.update(zip(keys, page.entity_ids, strict=True))
    return entity_ids


def decode_entity_changes(
    pages: Iterable[messages.ExportEntityChangesResponse],
) -> ResultList[EntityChange]:
    changes = (
        EntityChange(page.entity_version, _KIND_NAMES[kind], entity_id, target_id or None, count)
        for page in pages
        for kind, entity_id, target_id, count in zip(
            page.kinds, page.entity_ids, page.target_ids, page.record_counts, strict=True
        )
    )
    return ResultList(changes, flatten_entity_changes)


def read_entity_export(source: EntityIds | TableSource) -> tuple[int, Mapping[RecordKey, str]]:
    """Return the entity version and the entity ids of an earlier export."""
    if isinstance(source, EntityIds):
        return source.version, source
    is_table = is_pair_source(source) or isinstance(source, list)
    columns = _load_columns(source, None) if is_table else {}
    names = resolve_names(columns, ["table", "id", "entity_id", "entity_version"])
    tables, ids, entity_ids, versions = (columns[name] if name else [] for name in names)
    if not all(names) or len(set(versions)) != 1 or not versions[0].isdecimal():
        raise InvalidInput(
            "since is not an entity version, and not an export of entities, which has the columns "
            "table, id and entity_id, and one whole number in entity_version."
        )
    return int(versions[0]), dict(zip(map(RecordKey, tables, ids), entity_ids, strict=True))


def check_changes_apply(
    earlier_ids: Mapping[RecordKey, str],
    changes: Sequence[EntityChange],
    current_ids: Mapping[RecordKey, str],
) -> None:
    """Raise InvalidInput unless `changes` explain how `current_ids` differ from `earlier_ids`."""
    created = {change.entity_id for change in changes if change.kind == "created"}
    changed = {change.entity_id for change in changes} - created
    # A record that was removed since the last commit is in neither `changes` nor `current_ids`.
    has_overlap = not current_ids.keys().isdisjoint(earlier_ids)
    for key, entity_id in earlier_ids.items():
        is_kept = current_ids.get(key, entity_id if has_overlap else None) == entity_id
        if entity_id in created or not (is_kept or entity_id in changed):
            raise InvalidInput(
                f"since is not an export of this session, in which the record {tuple(key)!r:.200} "
                f"did not have the entity id {entity_id!r:.200} at that entity version. "
                "If the export seeded this session, pass the version 0."
            )


def encode_seeds(
    seeds: Entities | TableSource, tables: Sequence[TableSummary], encoding: str | None
) -> Iterator[EntityList]:
    """Yield the seeds in lists that each fit one message. A null entity id is omitted."""
    names, by_table = RecordNames(table.name for table in tables), defaultdict(list)
    for record, entity in _iter_seeds(seeds, tables, encoding):
        table, record_id = names.split(record)
        if (entity_id := format_id(format_value(entity))).strip().lower() not in _NULL_SPELLINGS:
            by_table[table].append((record_id, entity_id))
    for table, rows in by_table.items():
        for ids, entity_ids in iter_column_chunks(rows, "Seed"):
            yield EntityList(table=table, ids=ids, entities=entity_ids)


def _iter_seeds(
    seeds: Entities | TableSource, tables: Sequence[TableSummary], encoding: str | None
) -> Iterable[tuple[object, object]]:
    """Return (id or (table, id), entity id) for each seed."""
    # A mapping with the key entity_id is a table of columns.
    if isinstance(seeds, Mapping) and "entity_id" not in seeds:
        return seeds.items()
    columns = _load_columns(seeds, encoding)
    id_column = find_column(columns, "id") or find_column(columns, tables[0].id_column)
    entity_column, table_column = find_column(columns, "entity_id"), find_column(columns, "table")
    if not (id_column and entity_column):
        raise InvalidInput(
            f"The seeds need the columns id and entity_id, and have {list(columns)!r:.200}."
        )
    ids = columns[id_column]
    records = zip(columns[table_column], ids, strict=True) if table_column else ids
    return zip(records, columns[entity_column], strict=True)


def _load_columns(source: TableSource, encoding: str | None) -> Columns:
    # PairFile also removes the apostrophes with which a CSV export escapes formulas.
    if is_pair_source(source):
        return PairFile(source, encoding).columns
    return load_table(source, encoding)
