"""Entity ids and their changes as flat tables."""

from collections.abc import Mapping
from functools import partial

from battleship.clients.entity_results import EntityChange
from battleship.clients.flat_table import Column, FlatTable
from battleship.clients.results import RecordKey
from battleship.clients.tabular.containers import ResultDict
from battleship.clients.tabular.layouts import flatten_attributes

flatten_entity_changes = partial(flatten_attributes, EntityChange.__match_args__)


class EntityIds(ResultDict[RecordKey, str]):
    """The entity id of each (table, id), in table and row order, at the entity `version`."""

    def __init__(self, version: int) -> None:
        super().__init__({}, partial(_flatten_entity_ids, version))
        self.version = version


def _flatten_entity_ids(version: int, entity_ids: Mapping[RecordKey, str]) -> FlatTable:
    # A cluster's id names its first record.
    first_records: dict[str, RecordKey] = {}
    cluster_ids = map(":".join, map(first_records.setdefault, entity_ids.values(), entity_ids))
    return [
        *flatten_attributes(["table", "id"], list(entity_ids)),
        Column("entity_id", list(entity_ids.values())),
        Column("cluster_id", list(cluster_ids)),
        Column("entity_version", [version] * len(entity_ids), "integer"),
    ]
