"""ImportSession: converts an archive to an upload, and stores it once it is validated."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import itemgetter
from zipfile import BadZipFile, ZipFile

from google.protobuf.json_format import ParseDict, ParseError
from pydantic import BaseModel, ValidationError

from battleship.model.serialization.model_file import FormatHeader, WarmStartWeights, read_head
from battleship.service.api.archive.entities import EntityCollector
from battleship.service.api.archive.format import (
    ANSWERS,
    FORMAT,
    BodyLine,
    NamedPair,
    NamedVote,
    PinnedChunk,
    SessionHeader,
    decompress_lines,
)
from battleship.service.api.ingestion.session_creation import start_session
from battleship.service.api.ingestion.upload import TableDelta, Upload, assemble_upload
from battleship.service.api.labeling.labels import validate_details
from battleship.service.common import limits
from battleship.service.common.arrays import PairKey
from battleship.service.common.errors import (
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    quote_value,
)
from battleship.service.session.record_index import LEFT, RIGHT, RecordIdIndex, RecordKeys
from battleship.service.store import Store
from battleship.service.store.label_log import History, Vote
from battleship.service.store.models import ModelMetadata, PinnedModel, PinnedModels
from battleship.v1.archive_pb2 import ImportSessionRequest
from battleship.v1.records_pb2 import Column, Pair, Record, Table
from battleship.v1.selection_service_pb2 import StartSessionRequest
from battleship.v1.session_pb2 import Session, TableSummary

# The years 1970 to 9998, which a protobuf timestamp holds in any time zone.
_VALID_TIMES_MS = range(253_370_764_800_000)


def import_session(store: Store, requests: Iterator[ImportSessionRequest]) -> str:
    """Store the archive that `requests` carry as a new session, and return its id."""
    first = next(requests, ImportSessionRequest())
    archive = _ArchiveReader(request.data for request in chain([first], requests))
    archive.check_format_header()
    session, history, deltas = archive.read_definition(), HistoryCollector(), DeltaCollector()

    def iter_parts() -> Iterator[StartSessionRequest]:
        yield _build_first_part(session, first)
        for line in archive.iter_body_lines():
            history.add(line)
            deltas.add(line)
            yield _build_part(line, session)

    upload = assemble_upload(iter_parts())
    counts = [table.row_count for table in upload.tables.values()]
    expected_counts = [table.record_count for table in session.tables]
    if counts != expected_counts:
        raise InvalidArgumentError(
            f"The archive's tables do not have as many records as it says: {counts}, "
            f"expected {expected_counts}."
        )
    deltas.attach_to(upload)
    upload.warm_start_weights = history.warm_start_weights
    upload.digest += archive.digest.digest()
    try:
        return start_session(store, upload, history.build_history)
    except NotFoundError as error:
        raise InvalidArgumentError(f"The archive names a record that it lacks. {error}") from None


class _ArchiveReader:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self.digest = hashlib.blake2b(digest_size=16)
        self._lines = enumerate(decompress_lines(chunks), start=1)

    def check_format_header(self) -> None:
        FORMAT.validate_header(
            self._read_line(FormatHeader), newer_version_error=FailedPreconditionError
        )

    def read_definition(self) -> Session:
        try:
            session = ParseDict(self._read_line(SessionHeader).session, Session())
        except ParseError as error:
            cause = str(error).partition("\n")[0]
            raise InvalidArgumentError(
                f"The archive is damaged, or from a newer release: {cause}"
            ) from None
        limits.TABLES.check(len(session.tables))
        return session

    def iter_body_lines(self) -> Iterator[BodyLine]:
        while not (line := self._read_line(BodyLine)).end:
            yield line
        # Reading to the end of the stream also verifies the checksum.
        if line.model_fields_set != {"end"} or next(self._lines, None):
            raise InvalidArgumentError("The archive goes on after its end.")

    def _read_line[Schema: BaseModel](self, schema: type[Schema]) -> Schema:
        line_number, text = next(self._lines, (0, b""))
        if not line_number:
            raise InvalidArgumentError("The archive is cut short.")
        self.digest.update(text)
        try:
            return schema.model_validate_json(text)
        except ValidationError as error:
            first_error = error.errors(include_input=False)[0]
            location = (
                f", at {quote_value('.'.join(map(str, first_error['loc'])))}"
                if first_error["loc"]
                else ""
            )
            raise InvalidArgumentError(
                f"The archive is damaged in line {line_number}{location}: {first_error['msg']}."
            ) from None


@dataclass
class DeltaCollector:
    """Collects the table deltas of an archive, which keep scores identical after an import."""

    by_table: dict[str, TableDelta] = field(default_factory=dict)
    edits: limits.LimitCounter = field(default_factory=limits.EDITS.create_counter)
    removed: limits.LimitCounter = field(default_factory=limits.REMOVED_NUMBERS.create_counter)

    def add(self, line: BodyLine) -> None:
        if line.added or line.replaced or line.removed:
            self.edits.add(line.added + len(line.replaced))
            self.removed.add(len(line.removed))
            for _, values in line.replaced:
                limits.RECORD_LENGTH.check(sum(map(len, values)))
                limits.COLUMNS.check(len(values))
            delta = self.by_table.setdefault(line.table, TableDelta())
            limits.TABLES.check(len(self.by_table))
            delta.added += line.added
            delta.replaced.update(line.replaced)
            delta.removed.update(line.removed)

    def attach_to(self, upload: Upload) -> None:
        for name, delta in self.by_table.items():
            table = upload.tables.get(name)
            if (
                table is None
                or max(delta.replaced, default=0) >= table.row_count - delta.added
                or max(delta.removed, default=0) >= table.row_count + len(delta.removed)
                or any(
                    len(values) != len(table.header) - bool(table.id_column)
                    for values in delta.replaced.values()
                )
            ):
                raise InvalidArgumentError(
                    f"The archive's changes do not fit its table {quote_value(name)}."
                )
            table.delta = delta


@dataclass
class PinnedModelCollector:
    """Collects the chunks of an archive's pinned model versions."""

    by_version: dict[int, list[PinnedChunk]] = field(default_factory=dict)
    size: limits.LimitCounter = field(default_factory=limits.STORED_BYTES.create_counter)

    def add(self, chunk: PinnedChunk) -> None:
        self.by_version.setdefault(chunk.version, []).append(chunk)
        limits.PINNED_VERSIONS.check(len(self.by_version))
        # The constant bounds the number of empty chunks.
        self.size.add(len(chunk.saved) + len(chunk.file) + 1024)

    def build_pins(self) -> PinnedModels:
        serving = [version for version, (first, *_) in self.by_version.items() if first.serving]
        return PinnedModels(
            [_join_pinned_chunks(chunks) for chunks in self.by_version.values()],
            max(serving, default=0),
        )


def _join_pinned_chunks(chunks: list[PinnedChunk]) -> PinnedModel:
    first = chunks[0]
    saved = b"".join(chunk.saved for chunk in chunks)
    file = b"".join(chunk.file for chunk in chunks)
    limits.MODEL_BYTES.check(len(file))
    read_head(file)
    try:
        limits.MODEL_BYTES.check(
            sum(member.file_size for member in ZipFile(io.BytesIO(saved)).filelist)
        )
    except BadZipFile:
        raise InvalidArgumentError(
            f"The archive's model version {first.version} is damaged."
        ) from None
    time_ms = round(first.time.timestamp() * 1000)
    return PinnedModel(ModelMetadata(first.version, time_ms, first.vote_count, True), saved, file)


def _build_first_part(session: Session, request: ImportSessionRequest) -> StartSessionRequest:
    return StartSessionRequest(
        request_id=request.request_id,
        display_name=request.display_name or session.display_name,
        settings=session.settings,
        tables=[_build_table(summary, []) for summary in session.tables],
    )


def _build_part(line: BodyLine, session: Session) -> StartSessionRequest:
    """Return the records, candidates and validation labels of `line` as part of an upload."""
    part = StartSessionRequest()
    if line.records:
        summary = next((table for table in session.tables if table.name == line.table), None)
        if summary is None:
            raise InvalidArgumentError(
                f"The archive has records of an unknown table {quote_value(line.table)}."
            )
        part.tables.append(_build_table(summary, line.records))
    get_table_names = itemgetter(0, 2)
    for (left, right), pairs in groupby(
        sorted(line.candidates, key=get_table_names), get_table_names
    ):
        _, left_ids, _, right_ids = zip(*pairs, strict=True)
        part.candidates.add(
            left_table=left, right_table=right, left_ids=left_ids, right_ids=right_ids
        )
    for label in line.validation:
        sides = (Record(table=label.pair[start], id=label.pair[start + 1]) for start in (0, 2))
        pair = Pair(left=next(sides), right=next(sides))
        part.validation_labels.add(pair=pair, answer=ANSWERS[label.answer])
    return part


def _build_table(summary: TableSummary, rows: list[list[str]]) -> Table:
    ids = [Column(name=summary.id_column)] if summary.id_column else []
    table = Table(name=summary.name, id_column=summary.id_column, columns=[*ids, *summary.columns])
    table.display_name = summary.display_name
    if set(map(len, rows)) - {len(table.columns)}:
        raise InvalidArgumentError(
            f"Each record of table {quote_value(table.name)} needs {len(table.columns)} values."
        )
    for column, values in zip(table.columns, zip(*rows, strict=True), strict=False):
        column.values.extend(values)
    return table


@dataclass
class HistoryCollector:
    """Collects votes, audits, pins and entities, which are resolved after all records are read."""

    votes: list[NamedVote] = field(default_factory=list)
    audited: list[NamedPair] = field(default_factory=list)
    pinned: PinnedModelCollector = field(default_factory=PinnedModelCollector)
    entities: EntityCollector = field(default_factory=EntityCollector)
    warm_start_weights: WarmStartWeights | None = None

    def add(self, line: BodyLine) -> None:
        self.warm_start_weights = line.warm_start_weights or self.warm_start_weights
        for chunk in line.pinned:
            self.pinned.add(chunk)
        if line.entities:
            self.entities.add(line.entities)
        self.votes += line.votes
        self.audited += line.audited
        limits.VOTES.check(len(self.votes))
        limits.AUDITED_PAIRS.check(len(self.audited))

    def build_history(self, id_index: RecordIdIndex, keys: RecordKeys) -> History:
        votes = [_resolve_vote(vote, id_index) for vote in self.votes]
        pairs = keys.to_key_pairs(vote.pair for vote in votes)
        votes = [vote._replace(pair=pair) for vote, pair in zip(votes, pairs, strict=True)]
        audited = keys.to_key_pairs(_resolve_pair(pair, id_index) for pair in self.audited)
        details = {
            index: validate_details(vote.confidence, vote.reason)
            for index, vote in enumerate(self.votes)
            if vote.reason or vote.confidence is not None
        }
        entities = self.entities.encode_fields(keys)
        return History(votes, audited, self.pinned.build_pins(), details, entities)


def _resolve_vote(vote: NamedVote, id_index: RecordIdIndex) -> Vote:
    limits.NAME_LENGTH.check(len(vote.labeler))
    if (time_ms := round(vote.time.timestamp() * 1000)) not in _VALID_TIMES_MS:
        raise InvalidArgumentError(f"The archive has a vote from the year {vote.time.year}.")
    pair = _resolve_pair(vote.pair, id_index)
    answer = ANSWERS[vote.answer]
    is_machine = vote.labeler_type == "machine" and vote.answer != "record_changed"
    return Vote(
        pair,
        answer,
        vote.labeler,
        time_ms,
        vote.in_review,
        outdated=vote.outdated,
        is_machine=is_machine,
    )


def _resolve_pair(pair: NamedPair, id_index: RecordIdIndex) -> PairKey:
    left_table, left_id, right_table, right_id = pair
    return id_index.make_pair_key(
        id_index.get_position(id_index.get_table_index(left_table, LEFT), left_id),
        id_index.get_position(id_index.get_table_index(right_table, RIGHT), right_id),
    )
