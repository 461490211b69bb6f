"""The archive format: the schema of its JSON lines, and their streaming gzip compression.

Each field's alias is its stored name, which must not change.
"""

import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AwareDatetime,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    FailFast,
    Field,
    NonNegativeInt,
)

from battleship.model.serialization.model_file import FileFormat, WarmStartWeights
from battleship.service.common import limits
from battleship.service.common.errors import InvalidArgumentError
from battleship.service.session.paging import split_bytes
from battleship.service.store.entities import EntityHead
from battleship.service.store.label_log import RECORD_CHANGED
from battleship.v1 import labels_pb2

FORMAT = FileFormat("battleship-session", 2, "a session's archive")

ANSWERS = {
    "match": labels_pb2.ANSWER_MATCH,
    "non_match": labels_pb2.ANSWER_NON_MATCH,
    "unsure": labels_pb2.ANSWER_UNSURE,
    "withdrawn": labels_pb2.ANSWER_WITHDRAWN,
    "record_changed": RECORD_CHANGED,
}

_TIME_RANGE = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)

# A million validation errors would take far more memory than the line that causes them.
type FailFastList[T] = Annotated[list[T], FailFast()]
type Int64 = Annotated[int, Field(ge=-(2**63), lt=2**63)]
# (left table, left id, right table, right id)
type NamedPair = tuple[str, str, str, str]
_GZIP_WBITS = 16 + zlib.MAX_WBITS
_COMPRESSION_LEVEL = 3  # the default level would dominate the time of an export


class _StrictModel(BaseModel):
    # Ignoring an unknown field would silently lose data.
    model_config = ConfigDict(extra="forbid", strict=True)


class SessionHeader(_StrictModel):
    """The second line: the session's definition."""

    session: dict[str, Any] = Field(alias="session")


class NamedLabel(_StrictModel):
    pair: NamedPair = Field(alias="pair")
    answer: Literal["match", "non_match", "unsure", "withdrawn", "record_changed"] = Field(
        alias="answer"
    )


class NamedVote(NamedLabel):
    labeler: str = Field(alias="labeler")
    time: AwareDatetime = Field(alias="time")
    in_review: bool = Field(alias="in_review")
    outdated: bool = Field(default=False, alias="outdated")
    labeler_type: Literal["human", "machine"] = Field(default="human", alias="labeler_type")
    confidence: float | None = Field(default=None, alias="confidence")
    reason: str = Field(default="", alias="reason")


class PinnedChunk(_StrictModel):
    """A chunk of a pinned model. The chunks of one version are concatenated."""

    version: Annotated[int, Field(ge=1, lt=2**31)] = Field(alias="version")
    time: Annotated[AwareDatetime, Field(ge=_TIME_RANGE[0], le=_TIME_RANGE[1])] = Field(
        alias="time"
    )
    vote_count: Annotated[int, Field(ge=0, lt=2**31)] = Field(alias="vote_count")
    serving: bool = Field(alias="serving")
    saved: Base64Bytes = Field(alias="saved")
    file: Base64Bytes = Field(alias="file")


class EntityChunk(_StrictModel):
    """A part of the entity ids. The lists of all chunks are concatenated."""

    head: EntityHead | None = Field(default=None, alias="head")
    seeded_ids: FailFastList[str] = Field(default=[], alias="seeded_ids")
    numbers: FailFastList[Int64] = Field(default=[], alias="numbers")
    removed: FailFastList[Int64] = Field(default=[], alias="removed")
    # The version whose commit made `changes`.
    version: NonNegativeInt = Field(default=0, alias="version")
    changes: FailFastList[tuple[Int64, Int64, Int64, Int64]] = Field(default=[], alias="changes")


class BodyLine(_StrictModel):
    """Any line after the header. The lists of all lines are concatenated."""

    table: str = Field(default="", alias="table")
    records: FailFastList[FailFastList[str]] = Field(default=[], alias="records")
    added: NonNegativeInt = Field(default=0, alias="added")
    replaced: FailFastList[tuple[NonNegativeInt, FailFastList[str]]] = Field(
        default=[], alias="replaced"
    )
    removed: FailFastList[NonNegativeInt] = Field(default=[], alias="removed")
    # Release 0.1.0 wrote statistics here that count removed records. An import discards them.
    legacy_statistics: str = Field(default="", alias="groundwork")
    candidates: FailFastList[NamedPair] = Field(default=[], alias="candidates")
    validation: FailFastList[NamedLabel] = Field(default=[], alias="validation")
    votes: FailFastList[NamedVote] = Field(default=[], alias="votes")
    audited: FailFastList[NamedPair] = Field(default=[], alias="audited")
    pinned: FailFastList[PinnedChunk] = Field(default=[], alias="pinned")
    warm_start_weights: WarmStartWeights | None = Field(default=None, alias="lessons")
    entities: EntityChunk | None = Field(default=None, alias="entities")
    end: bool = Field(default=False, alias="end")


def compress_lines(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Yield gzip chunks. The checksum comes last, so a truncated export is detected."""
    compressor = zlib.compressobj(_COMPRESSION_LEVEL, wbits=_GZIP_WBITS)
    for line in lines:
        yield from split_bytes(compressor.compress(line + b"\n"))
    yield from split_bytes(compressor.flush())


def decompress_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the lines of a gzip stream, within the limits on line and archive size."""
    byte_counter = limits.ARCHIVE_BYTES.create_counter()
    try:
        with gzip.open(_ChunkReader(chunks)) as file:
            while line := file.readline(limits.ARCHIVE_LINE_BYTES.maximum + 1):
                limits.ARCHIVE_LINE_BYTES.check(len(line))
                byte_counter.add(len(line))
                yield line
    except EOFError:
        raise InvalidArgumentError("The archive is cut short.") from None
    except gzip.BadGzipFile, zlib.error:
        raise InvalidArgumentError("The file is damaged, or is not a session's archive.") from None


class _ChunkReader(io.RawIOBase):
    """A readable file over an iterable of byte strings."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._chunk = io.BytesIO()

    def readinto(self, buffer: Any) -> int:
        if count := self._chunk.readinto(buffer):
            return count
        self._chunk = io.BytesIO(next(self._chunks, b""))
        return self._chunk.readinto(buffer)
