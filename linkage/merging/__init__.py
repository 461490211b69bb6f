"""Merged records: one record for each cluster, fit to load into a typed table."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import networkx as nx
import numpy as np
from numpy.typing import NDArray

from battleship.linkage.merging.addresses import find_addresses
from battleship.linkage.merging.typed_columns import (
    ColumnType,
    cast_column,
    convert_column,
    is_placeholder,
)
from battleship.linkage.options.decision import Survivorship
from battleship.linkage.options.preparation import ColumnOptions
from battleship.linkage.records import Table
from battleship.linkage.survivorship import SurvivorshipResolver, concatenate_column, get_rule

UNPARSED_SUFFIX = "_unparsed"


class MergedColumn(NamedTuple):
    """Each cluster's value, with the position of the record that supplied it."""

    name: str
    type: ColumnType
    values: NDArray[np.object_]
    origins: NDArray[np.int64]


def merge_records(
    tables: Mapping[str, Table],
    cluster_of: NDArray[np.int64],
    rules: Mapping[str, Survivorship],
    column_options: Mapping[str, ColumnOptions],
    fixed_types: Mapping[str, ColumnType],
) -> list[MergedColumn]:
    """Merge the columns of `tables` by name. The rows are in cluster order.

    The type of a column that is not in `fixed_types` is inferred.
    """
    names = list(dict.fromkeys(name for table in tables.values() for name in table.columns))
    addresses = _find_shared_addresses(tables)
    offsets = np.cumsum([len(table) for table in tables.values()])[:-1]
    cluster_ids = [part.tolist() for part in np.split(cluster_of, offsets)]
    types: dict[str, ColumnType] = {}
    converted = {name: dict(table.columns) for name, table in tables.items()}
    for name in names:
        options = column_options.get(name)
        if not options and any(name in address for address in addresses):
            options = ColumnOptions(name)  # a postcode or a house number is text
        columns = [concatenate_column({key: table}, name) for key, table in tables.items()]
        types[name], values = (
            cast_column(columns, cluster_ids, options or ColumnOptions(name), fixed_types[name])
            if name in fixed_types
            else convert_column(columns, cluster_ids, options)
        )
        if types[name] != "string":
            for table_columns, table_values in zip(converted.values(), values, strict=True):
                table_columns[name] = table_values
    resolver = SurvivorshipResolver(
        {name: Table(columns) for name, columns in converted.items()}, cluster_of
    )
    selected = resolver.select_columns(names, rules, _list_groups(names, addresses, rules))
    merged = [MergedColumn(name, types[name], *selected[name]) for name in names]
    return [*merged, *_iter_unparsed_columns(merged, tables, cluster_of, fixed_types)]


def _find_shared_addresses(tables: Mapping[str, Table]) -> list[list[str]]:
    """Return the columns of each address. Those of different tables join if they share a column."""
    graph = nx.Graph()
    for table in tables.values():
        for address in find_addresses(table):
            nx.add_path(graph, address)
    return [
        [name for name in graph if name in component]
        for component in nx.connected_components(graph)
    ]


def _list_groups(
    names: Sequence[str], addresses: Sequence[Sequence[str]], rules: Mapping[str, Survivorship]
) -> list[list[str]]:
    """Return the configured groups, and the rest of each address that has no conflicting rule."""
    configured = defaultdict(list)
    for name in names:
        if group_name := get_rule(rules, [name]).group:
            configured[group_name].append(name)
    grouped = set(chain.from_iterable(configured.values()))
    groups = list(configured.values())
    for address in addresses:
        members = [name for name in address if name not in grouped]
        rule = get_rule(rules, members)
        groups.append([name for name in members if rules.get(name, rule) == rule])
    return [group for group in groups if len(group) > 1]


def _iter_unparsed_columns(
    merged: Sequence[MergedColumn],
    tables: Mapping[str, Table],
    cluster_of: NDArray[np.int64],
    required_names: Container[str],
) -> Iterator[MergedColumn]:
    """Yield a text column for each typed column that had to omit a cluster's only value.

    A column in `required_names` is yielded even if it is blank.
    """
    used_names = {column.name for column in merged}
    cluster_indices = np.unique(cluster_of, return_inverse=True)[1]
    for column in merged:
        if column.type == "string":
            continue
        raw_values = np.array(concatenate_column(tables, column.name), object)
        values, origins = np.full(len(column.values), "", object), column.origins.copy()
        positions = np.flatnonzero((column.values == "")[cluster_indices] & (raw_values != ""))
        for position in positions[::-1].tolist():
            if not is_placeholder(value := raw_values[position]):
                values[cluster_indices[position]], origins[cluster_indices[position]] = (
                    value,
                    position,
                )
        name = column.name + UNPARSED_SUFFIX
        while name in used_names:
            name += "_"
        if values.any() or name in required_names:
            used_names.add(name)
            yield MergedColumn(name, "string", values, origins)
