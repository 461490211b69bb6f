"""Records as tasks exchange them: a position, an id and the compared values."""

from collections import Counter
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from battleship.clients.errors import InvalidInput
from battleship.clients.tables.typed_numbers import format_id
from battleship.linkage.corpus import Corpus
from battleship.linkage.corpus.duplicates import ExactDuplicates
from battleship.linkage.records import Table
from battleship.linkage.rules.vetoes import Vetoes
from battleship.offline.linking.job import LinkJob

# A multiple of the part size. Above it, a task fails before it runs out of memory.
MAX_OVERSIZE_FACTOR = 10


def ingest_split(job: LinkJob, split: int) -> pa.Table:
    """Read and store a split of the input, and shuffle its ids for `validate_unique_ids`."""
    table, rows = job.splits[split]
    data, id_column, columns = job.inputs[table]
    texts = data.read_texts(rows, [*columns, id_column] if id_column else columns)
    ids = list(map(format_id, texts[id_column]) if id_column else map(str, rows))
    for row, record_id in zip(rows, ids, strict=True):
        if not record_id.strip():
            raise InvalidInput(f"{data.describe_row(row)} has no id.")
    texts = job.staging.get_model().format_numbers(texts, table)
    values = list(zip(*(texts[name] for name in columns), strict=True))
    records = pa.table(
        {
            "position": job.get_positions(split),
            "id": pa.array(ids, pa.large_string()),
            "values": pa.array(values, pa.large_list(pa.large_string())),
        }
    )
    job.get_split_store("records").write(split, records)
    buckets = hash_texts(ids) % len(job.splits)
    job.get_split_shuffle("ids").write(split, records.select(["position", "id"]), buckets)
    return records


def validate_unique_ids(job: LinkJob, bucket: int) -> None:
    rows = job.get_split_shuffle("ids").read(bucket)
    tables = job.get_table_indices(rows["position"].to_numpy()).tolist()
    counts = Counter(zip(tables, rows["id"].to_pylist(), strict=True))
    for (table, record_id), count in counts.most_common(1):
        if count > 1:
            path = job.inputs[table].data.path
            raise InvalidInput(f"{path}: {count:,} rows have the id {record_id!r:.200}.")


def build_tables(job: LinkJob, records: pa.Table) -> list[tuple[int, Table]]:
    """Return `records`, which are sorted by position, as tables with their indices in the model."""
    table_of, model = job.get_table_indices(records["position"].to_numpy()), job.staging.get_model()
    tables = []
    for index in np.unique(table_of).tolist():
        columns = zip(*records["values"].filter(table_of == index).to_pylist(), strict=True)
        columns_by_name = dict(zip(job.inputs[index].columns, columns, strict=True))
        tables.append((index, model.build_table(columns_by_name, index)))
    return tables


def digest_texts(texts: Iterable[str], byte_count: int, salt: int = 0) -> NDArray[np.uint8]:
    """Return a row of `byte_count` hash bytes for each text, the same in every process."""
    digests = (blake2b(text.encode(), digest_size=byte_count, salt=bytes([salt])) for text in texts)
    content = b"".join(digest.digest() for digest in digests)
    return np.frombuffer(content, np.uint8).reshape(-1, byte_count)


def hash_texts(texts: Iterable[str], salt: int = 0) -> NDArray[np.int64]:
    """Return non-negative hashes that are the same in every process."""
    return np.asarray(digest_texts(texts, 8, salt).view("<i8").ravel() & (2**62 - 1))


def prepare_records(job: LinkJob, records: pa.Table) -> tuple[Corpus, ExactDuplicates, Vetoes]:
    """Prepare `records`, which are sorted by position, as a session would. Positions start at 0."""
    if len(records) > MAX_OVERSIZE_FACTOR * job.part_size:
        raise InvalidInput(
            f"{len(records):,} records cannot be split up, because they share their rarest words "
            f"or a key, or match in one chain. A task takes {MAX_OVERSIZE_FACTOR} times the "
            "part size. Raise that, or remove records that are only placeholders."
        )
    model, tables = job.staging.get_model().portable, build_tables(job, records)
    corpus = Corpus(model.scorer.corpus.fields, tables, model.scorer.corpus)
    return corpus, ExactDuplicates(corpus), model.scorer.vetoes.bind_tables(tables)
