"""The body of a model file. The API service reads only the head, and so does not import this."""

from typing import Annotated, Any, Literal

from pydantic import Field

from battleship.model.serialization.model_file import TableSchema
from battleship.model.serialization.schema import StrictSchema
from battleship.model.serialization.stored_corpus import StoredCorpus


class StoredArray(StrictSchema):
    dtype: Literal["float16", "float32", "float64", "int32", "int64"]
    values: Any


class ModelBody(StrictSchema):
    """The third line: everything that the pair scores depend on."""

    model_version: int
    tables: list[TableSchema]
    corpus: StoredCorpus
    veto_corpus: Annotated[StoredCorpus | None, Field(alias="vetoed")]
    matcher: dict[str, StoredArray]
    temperature: float
    context_weights: Annotated[list[float], Field(alias="context")]
    # The scores of fixed probe pairs, which detect a release that computes features differently.
    probe_scores: Annotated[list[float], Field(alias="witness")]
