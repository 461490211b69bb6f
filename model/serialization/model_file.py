"""The model file: three lines of JSON, compressed with gzip. See docs/reference/formats.md."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from battleship.linkage.errors import DataError
from battleship.linkage.text.versions import CURRENT_VERSION
from battleship.model.serialization.schema import StrictSchema


class FormatHeader(BaseModel):
    """The first line of a model file or an archive. Later versions may only add fields to it."""

    format: str
    version: int


@dataclass(frozen=True)
class FileFormat:
    name: str
    version: int
    # The name of such a file in error messages.
    description: str

    @property
    def header(self) -> FormatHeader:
        return FormatHeader(format=self.name, version=self.version)

    def validate_header(
        self, header: FormatHeader, newer_version_error: type[Exception] = DataError
    ) -> None:
        if header.format != self.name or header.version < 1:
            raise DataError(f"The file is not {self.description}.")
        if header.version > self.version:
            raise newer_version_error(
                f"The file is {self.description} in format version {header.version}, and this "
                f"release reads up to version {self.version}. Use a newer release."
            )


FORMAT = FileFormat("battleship-model", CURRENT_VERSION.number, "a Battleship model")
# Limits on the uncompressed lines. The head has the settings and some thousand word weights.
MAX_HEAD_BYTES = 8 * 1024**2
MAX_BODY_BYTES = 1024**3

type Weight = Annotated[float, Field(ge=-1e4, le=1e4)]


class ModelFileError(DataError):
    """The file is not a model that this release can use, or the model cannot be exported."""


class GroupWeights(StrictSchema):
    # The field's column names in the tables. Empty for the whole record.
    columns: list[str]
    is_added: bool
    weights: dict[str, Weight]


class WarmStartWeights(StrictSchema):
    """The default matcher's weights by name, so that they apply to other tables."""

    bias: Weight
    groups: Annotated[list[GroupWeights], Field(alias="blocks")]
    # For each kind of word indicator, the weight of each word.
    words: dict[str, dict[str, Weight]]
    # Whether labels have shown that pairs that look like relatives can match.
    accepts_relatives: bool = False
    # Likewise for pairs such as `Fund` and `Fund II`.
    accepts_series_omissions: bool = False


class ModelHead(StrictSchema):
    """The second line: everything that a warm start needs."""

    settings: dict[str, Any]
    # None if written rules decide, so that nothing is learned.
    warm_start: Annotated[WarmStartWeights | None, Field(alias="lessons")]


def encode_model(head: ModelHead, body: BaseModel) -> bytes:
    sections = (FORMAT.header, head, body)
    lines = [f"{section.model_dump_json()}\n".encode() for section in sections]
    if len(lines[1]) > MAX_HEAD_BYTES or len(lines[2]) > MAX_BODY_BYTES:
        raise ModelFileError("The model's vocabulary is too large for a file.")
    return gzip.compress(b"".join(lines), compresslevel=4, mtime=0)


def decode_model[Schema: BaseModel](
    content: bytes, body_schema: type[Schema]
) -> tuple[int, ModelHead, Schema]:
    """Return the format version, the head and the body."""
    with _open_model_file(content) as (format_version, file):
        head, body = file.readline(MAX_HEAD_BYTES + 1), file.read(MAX_BODY_BYTES + 1)
    return format_version, _parse_line(ModelHead, head), _parse_line(body_schema, body)


def read_head(content: bytes) -> ModelHead:
    """Return the head, without parsing the body."""
    with _open_model_file(content) as (_, file):
        head = file.readline(MAX_HEAD_BYTES + 1)
        # Read to the end, where gzip verifies the checksum that also covers the head.
        file.seek(MAX_BODY_BYTES, io.SEEK_CUR)
    return _parse_line(ModelHead, head)


@contextmanager
def _open_model_file(content: bytes) -> Iterator[tuple[int, gzip.GzipFile]]:
    """Yield the format version, and the decompressed file positioned after the header."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as file:
            header = FormatHeader.model_validate_json(file.readline(MAX_HEAD_BYTES))
            FORMAT.validate_header(header)
            yield header.version, file
    except EOFError:
        raise ModelFileError("The model's file is cut short. Copy or export it again.") from None
    except gzip.BadGzipFile, zlib.error, ValidationError:
        raise ModelFileError("The file is damaged, or is not a Battleship model.") from None


def _parse_line[Schema: BaseModel](schema: type[Schema], line: bytes) -> Schema:
    """Parse a line whose checksum was valid, so that an error is not due to corruption."""
    try:
        return schema.model_validate_json(line)
    except ValidationError:
        raise ModelFileError(
            "The model's file was edited, or is from another release. Export it again."
        ) from None


class TableSchema(StrictSchema):
    """One of the session's tables."""

    name: str
    id_column: str
    compared: list[str]
    other_columns: list[str]
