"""Reads files and frames of candidate pairs, labels, pairs to score, and gold standards."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from os import PathLike
from pathlib import Path
from typing import Self, TypeIs

from battleship.clients.errors import InvalidInput
from battleship.clients.results import Record, TableSummary
from battleship.clients.tables.columns import Columns, convert_rows, split_into_rows
from battleship.clients.tables.formats import ditto
from battleship.clients.tables.formulas import may_contain_formula, unescape_formula
from battleship.clients.tables.frames import Frame, is_frame, read_frame
from battleship.clients.tables.naming import SIDES, Entities, RecordNames, Rows, Side
from battleship.clients.tables.reader import (
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    get_format_suffix,
    read_table,
)
from battleship.clients.tables.record_references import (
    Reference,
    needs_resolution,
    resolve_references,
)
from battleship.column_names import find_column, normalize_name

type PairSource = str | PathLike[str] | Frame

ID_COLUMNS = [
    ("left_id", "right_id"),
    ("ltable_id", "rtable_id"),
    ("id1", "id2"),
    ("left", "right"),
]
LABEL_COLUMNS = ["label", "is_match", "match", "answer"]
_VALUE_PREFIXES = ("left_", "right_")
LABEL_EXPORT_COLUMNS = {"label", "in_conflict", "labelers"}
ANSWERS: dict[str, bool | None] = {
    **dict.fromkeys(["match", "yes", "y", "true", "1", "1.0"], True),
    **dict.fromkeys(["non_match", "non-match", "no_match", "no", "n", "false", "0", "0.0"], False),
    **dict.fromkeys(["unsure", "u"], None),
}


def is_pair_source(source: object) -> TypeIs[PairSource]:
    return isinstance(source, str | PathLike) or is_frame(source)


class PairFile:
    """A table of pairs, from a file or a frame."""

    def __init__(self, source: PairSource, encoding: str | None) -> None:
        if isinstance(source, str | PathLike):
            self.name = str(source)
            self.columns = read_table(Path(source), encoding, parse_ditto=_parse_ditto_pairs)
            if get_format_suffix(Path(source)) not in PARQUET_SUFFIXES | JSON_SUFFIXES:
                self._unescape_formulas()
        else:
            self.name, self.columns = f"The {type(source).__name__}", read_frame(source)
            self._name_positional_columns()

    def _unescape_formulas(self) -> None:
        for name, cells in self.columns.items():
            if may_contain_formula(cells):
                self.columns[name] = list(map(unescape_formula, cells))

    def _name_positional_columns(self) -> None:
        """Read a frame of two or three columns with no known names as tuples are read."""
        names = map(normalize_name, self.columns)
        has_values = all(name.startswith(_VALUE_PREFIXES) for name in names)
        has_entities = _find_first_column(self.columns, ENTITY_COLUMNS)
        if len(self.columns) in (2, 3) and not (
            self._find_id_columns() or has_values or has_entities
        ):
            positional_names = [*ID_COLUMNS[0], LABEL_COLUMNS[0]]
            self.columns = dict(zip(positional_names, self.columns.values(), strict=False))

    def read_ids(self) -> list[tuple[str, str]]:
        names = self._find_id_columns()
        if names is None:
            raise self._build_missing_columns_error("the columns left_id and right_id")
        return list(zip(self.columns[names[0]], self.columns[names[1]], strict=True))

    def read_labels(self) -> list[tuple[str, str, bool | None]]:
        """Return (left id, right id, answer) for each row whose label is not blank."""
        name = self._find_label_column()
        if name is None:
            raise self._build_missing_columns_error("a column named label")
        rows = zip(self.read_ids(), self.columns[name], strict=True)
        return [(*ids, self._parse_answer(text, ids)) for ids, text in rows if text.strip()]

    def read_sides(
        self, inline: bool, tables: Sequence[TableSummary] = ()
    ) -> Sequence[tuple[Side, Side]]:
        """Return the pairs by id if the file has ids and `inline` is false, or else by value.

        Columns such as `left_sku` hold ids if they are the only ones, and `sku` is an id column.
        """
        id_names = [
            f"{side}_{table.id_column}"
            for side, table in zip(SIDES, (*tables[:1], *tables[-1:]), strict=False)
        ]
        if id_names and [*map(normalize_name, self.columns)] == [*map(normalize_name, id_names)]:
            left_ids, right_ids = self.columns.values()
            return list(zip(left_ids, right_ids, strict=True))
        if self._find_id_columns() and not inline:
            return self.read_ids()
        return list(
            zip(
                self._read_inline_records("left_"), self._read_inline_records("right_"), strict=True
            )
        )

    def needs_resolution(self, tables: Sequence[TableSummary], session_id: str | None) -> bool:
        return any(self._find_references(tables, session_id))

    def resolve_ids(
        self, tables: Sequence[TableSummary], records: Iterable[Record], session_id: str | None
    ) -> Self:
        """Return a copy with the ids that the records have in `records`."""
        cells = list(self._find_references(tables, session_id))
        try:
            ids = resolve_references([reference for *_, reference in cells], records)
        except InvalidInput as error:
            raise InvalidInput(f"{self.name}: {error}") from None
        resolved, names = copy(self), RecordNames(table.name for table in tables)
        resolved.columns = {name: list(column) for name, column in self.columns.items()}
        for (column, row, reference), record_id in zip(cells, ids, strict=True):
            if record_id != reference.id:
                is_qualified = self.columns[column][row] != reference.id
                new_id = names.join(reference.table.name, record_id) if is_qualified else record_id
                resolved.columns[column][row] = new_id
        return resolved

    def _find_references(
        self, tables: Sequence[TableSummary], session_id: str | None
    ) -> Iterator[tuple[str, int, Reference]]:
        """Yield the column, row and reference of each id that may now denote another record."""
        names = RecordNames(table.name for table in tables)
        tables_by_name = {table.name: table for table in tables}
        label_column = self._find_id_columns() and self._find_label_column()
        for id_column, side, default_table, table_names in self._list_id_columns(tables):
            fingerprints = self.columns.get(f"fingerprint_{side}")
            if fingerprints is None and all(table.id_column for table in tables):
                continue
            value_columns = {
                table.name: {
                    name: self.columns[column]
                    for name in table.columns
                    if (column := find_column(self.columns, f"{side}_{name}" if side else name))
                }
                for table in tables
            }
            for row, cell in enumerate(self.columns[id_column]):
                if label_column and not self.columns[label_column][row].strip():
                    continue
                table_name, record_id = names.split((table_names[row] if table_names else "", cell))
                if (table := tables_by_name.get(table_name or default_table)) is None:
                    continue  # the server reports the unknown table
                values = {name: cells[row] for name, cells in value_columns[table.name].items()}
                fingerprint = fingerprints[row] if fingerprints else ""
                reference = Reference(table, record_id, fingerprint, values)
                if needs_resolution(reference, session_id):
                    yield id_column, row, reference
                elif not (fingerprints or table.id_column) and self._is_label_export():
                    raise InvalidInput(
                        f"{self.name} has no fingerprint columns, so its row numbers cannot "
                        "be verified. Export the labels again (in Python, with values=True), or "
                        "delete the column in_conflict if no row of the tables has moved."
                    )

    def _list_id_columns(
        self, tables: Sequence[TableSummary]
    ) -> list[tuple[str, str, str, list[str] | None]]:
        """Return each id column with its side, its default table and any table names by row."""
        if pair := self._find_id_columns():
            return [
                (pair[0], "left", tables[0].name, None),
                (pair[1], "right", tables[-1].name, None),
            ]
        id_column = find_column(self.columns, "id")
        table_names = self.columns.get(find_column(self.columns, "table") or "")
        # Without a table column, an entity's record can be in any table.
        default_table = tables[0].name if len(tables) == 1 else ""
        return [(id_column, "", default_table, table_names)] if id_column else []

    def _is_label_export(self) -> bool:
        return self.columns.keys() >= LABEL_EXPORT_COLUMNS

    def _find_label_column(self) -> str | None:
        return _find_first_column(self.columns, LABEL_COLUMNS)

    def _find_id_columns(self) -> tuple[str, str] | None:
        for names in ID_COLUMNS:
            left, right = (find_column(self.columns, name) for name in names)
            if left and right:
                return left, right
        return None

    def _read_inline_records(self, prefix: str) -> list[dict[str, str]]:
        columns = {
            name[len(prefix) :]: cells
            for name, cells in self.columns.items()
            if normalize_name(name).startswith(prefix) and normalize_name(name) != f"{prefix}id"
        }
        if not columns:
            raise self._build_missing_columns_error(
                "left_id and right_id, or values such as left_name and right_name"
            )
        return split_into_rows(columns)

    def _parse_answer(self, text: str, ids: tuple[str, str]) -> bool | None:
        if normalize_name(text) not in ANSWERS:
            raise InvalidInput(
                f"{self.name}: the pair {ids} has the label {text!r}. "
                "Write match, non_match or unsure (or yes and no, or 1 and 0)."
            )
        return ANSWERS[normalize_name(text)]

    def _build_missing_columns_error(self, required: str) -> InvalidInput:
        return InvalidInput(f"{self.name} needs {required}. It has: {', '.join(self.columns)}.")


def _parse_ditto_pairs(text: str, path: Path) -> Columns:
    return convert_rows(
        {f"left_{name}": value for name, value in pair.left.items()}
        | {f"right_{name}": value for name, value in pair.right.items()}
        for pair in ditto.parse_pairs(text, path)
    )


ENTITY_COLUMNS = ["entity", "entity_id", "master_id", "cluster_id", "cluster"]


def read_gold_standard(file: PairFile) -> Entities | Rows:
    """Return entities, labeled pairs or true pairs, depending on the columns of `file`."""
    ids, entities = _find_values(file.columns, ["id"]), _find_values(file.columns, ENTITY_COLUMNS)
    if ids is not None and entities is not None:
        tables = _find_values(file.columns, ["table"]) or [""] * len(ids)
        return _index_entities(zip(tables, ids, entities, strict=True), file.name)
    return (
        file.read_ids() if _find_values(file.columns, LABEL_COLUMNS) is None else file.read_labels()
    )


def _find_first_column(columns: Columns, names: Iterable[str]) -> str | None:
    return next(filter(None, (find_column(columns, name) for name in names)), None)


def _find_values(columns: Columns, names: Iterable[str]) -> list[str] | None:
    column = _find_first_column(columns, names)
    return None if column is None else columns[column]


def _index_entities(rows: Iterable[tuple[str, str, str]], file_name: str) -> Entities:
    entity_of: dict[tuple[str, str], str] = {}
    for table, record_id, entity in rows:
        if entity_of.setdefault((table, record_id), entity) != entity:
            raise InvalidInput(
                f"{file_name} gives {record_id!r} two entities. "
                "Where tables share their ids, add a column named table."
            )
    return entity_of
