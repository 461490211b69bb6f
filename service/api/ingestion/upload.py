"""Assembles the parts of a StartSession request, and rejects it as soon as it exceeds a limit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from google.protobuf.json_format import ParseDict, ParseError

from battleship.model.serialization.model_file import WarmStartWeights, read_head
from battleship.service.api.request_streams import RequestStream
from battleship.service.common import limits
from battleship.service.common.errors import InvalidArgumentError, quote_value
from battleship.service.common.session_settings import check_settings
from battleship.v1.labels_pb2 import Label
from battleship.v1.records_pb2 import Column, PairList, Table
from battleship.v1.selection_service_pb2 import StartSessionRequest
from battleship.v1.session_pb2 import SessionSettings

_DEFAULT_TABLE_NAMES = ("left", "right")


@dataclass
class TableDelta:
    """The difference between an archived table and its base table."""

    added: int = 0  # the number of rows appended
    replaced: dict[int, list[str]] = field(default_factory=dict)  # base values, by row
    removed: set[int] = field(default_factory=set)  # row numbers that generated ids skip


@dataclass
class UploadedTable:
    name: str
    id_column: str
    header: list[Column]
    columns: list[list[str]]
    delta: TableDelta = field(default_factory=TableDelta)
    display_name: str = ""

    @property
    def row_count(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def add_rows(self, part: Table) -> None:
        if [column.name for column in part.columns] != [column.name for column in self.header]:
            raise InvalidArgumentError(
                f"Two parts of table {quote_value(self.name)} have different columns."
            )
        if len({len(column.values) for column in part.columns}) > 1:
            raise InvalidArgumentError(
                f"The columns of table {quote_value(self.name)} differ in length."
            )
        added = [column.values[:] for column in part.columns]
        lengths = map(len, map("".join, zip(*added, strict=True)))
        limits.RECORD_LENGTH.check(max(lengths, default=0))
        for values, added_values in zip(self.columns, added, strict=True):
            values += added_values


@dataclass
class Upload:
    request_id: str = ""
    display_name: str = ""
    settings: SessionSettings = field(default_factory=SessionSettings)
    tables: dict[str, UploadedTable] = field(default_factory=dict)
    candidates: list[PairList] = field(default_factory=list)
    validation: list[Label] = field(default_factory=list)
    warm_start_weights: WarmStartWeights | None = None
    digest: bytes = b""


def assemble_upload(parts: Iterable[StartSessionRequest]) -> Upload:
    display_names: dict[str, str] = {}
    upload = Upload()
    stream = RequestStream(_extract_display_names(parts, display_names), limits.UPLOAD_BYTES)
    candidate_counter = limits.CANDIDATES.create_counter()
    model_file = bytearray()
    for index, part in enumerate(stream):
        if index == 0:
            check_settings(part.settings)
            upload = Upload(part.request_id, part.display_name, part.settings)
        candidate_counter.add(sum(len(pairs.left_ids) for pairs in part.candidates))
        upload.candidates.extend(part.candidates)
        upload.validation.extend(part.validation_labels)
        limits.VALIDATION_LABELS.check(len(upload.validation))
        _add_tables(upload.tables, part.tables)
        model_file += part.start_from_model
        limits.MODEL_BYTES.check(len(model_file))
    if model_file:
        upload.settings, upload.warm_start_weights = read_warm_start(
            bytes(model_file), upload.settings
        )
    for name, table in upload.tables.items():
        table.display_name = display_names.get(name, "")
    upload.digest = stream.digest
    return upload


def _extract_display_names(
    parts: Iterable[StartSessionRequest], display_names: dict[str, str]
) -> Iterator[StartSessionRequest]:
    """Move the tables' display names to `display_names`, so that the digest excludes them."""
    for part in parts:
        for index, table in enumerate(part.tables):
            if table.display_name:
                limits.NAME_LENGTH.check(len(table.display_name))
                display_names[_get_table_name(table, index)] = table.display_name
                table.display_name = ""
        yield part


def _get_table_name(table: Table, index: int) -> str:
    if not table.name and index >= len(_DEFAULT_TABLE_NAMES):
        raise InvalidArgumentError("With more than two tables, each needs a name.")
    return table.name or _DEFAULT_TABLE_NAMES[index]


def _add_tables(tables: dict[str, UploadedTable], parts: Iterable[Table]) -> None:
    for index, part in enumerate(parts):
        name = _get_table_name(part, index)
        if name not in tables:
            limits.TABLES.check(len(tables) + 1)
            limits.COLUMNS.check(len(part.columns))
            header = [
                Column(name=column.name, role=column.role, appended=column.appended)
                for column in part.columns
            ]
            tables[name] = UploadedTable(name, part.id_column, header, [[] for _ in header])
            names = (column.name for table in tables.values() for column in table.header)
            limits.HEADER_LENGTH.check(sum(map(len, names)))
        tables[name].add_rows(part)
    limits.RECORDS.check(sum(table.row_count for table in tables.values()))
    limits.VALUES.check(sum(table.row_count * len(table.header) for table in tables.values()))


def read_warm_start(
    model_file: bytes, request_settings: SessionSettings
) -> tuple[SessionSettings, WarmStartWeights | None]:
    """Return the settings and the weights of a session that starts from `model_file`.

    Each section of `request_settings` replaces the model's section as a whole.
    """
    head = read_head(model_file)
    replaced = {field.name for field, _ in request_settings.ListFields()}
    inherited_sections = {
        name: section for name, section in head.settings.items() if name not in replaced
    }
    try:
        settings = ParseDict(inherited_sections, SessionSettings())
    except ParseError as error:
        cause = str(error).partition("\n")[0]
        raise InvalidArgumentError(f"The model has settings of a newer release: {cause}") from None
    settings.MergeFrom(request_settings)
    check_settings(settings)
    return settings, head.warm_start
