"""ExportSession: writes a stored session as an archive."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import batched, zip_longest
from typing import Any

from google.protobuf.json_format import MessageToDict
from pydantic_core import to_json

from battleship.linkage.records import Pairs
from battleship.service.api.archive.entities import iter_entity_chunks
from battleship.service.api.archive.format import ANSWERS, FORMAT, compress_lines
from battleship.service.common.arrays import PairKey, to_pair_keys
from battleship.service.session.leases import SessionLeases
from battleship.service.session.paging import iter_batch_slices, split_bytes
from battleship.service.session.record_index import RecordIdIndex
from battleship.service.session.stored_session import StoredSession
from battleship.service.store import Store
from battleship.service.store.label_log import Vote
from battleship.service.store.models import ModelStore
from battleship.service.store.records import CHUNK_ROWS

_LINE_BYTES = 256 * 1024
_PAIR_BATCH_SIZE = 20_000
_ANSWER_NAMES = {answer: name for name, answer in ANSWERS.items()}
_NUMBERS_PER_LINE = 20_000


def export_session(store: Store, session: StoredSession) -> Iterator[bytes]:
    return compress_lines(_iter_lines(store, session))


def _iter_lines(store: Store, session: StoredSession) -> Iterator[bytes]:
    id_index = session.id_index
    yield to_json(FORMAT.header.model_dump())
    yield to_json({"session": MessageToDict(session.definition, preserving_proto_field_name=True)})
    for table_index, table in enumerate(session.tables):
        yield from _encode_list_lines("records", _iter_rows(session, table_index), table=table.name)
    yield from map(to_json, iter_delta_lines(session))
    if (candidates := session.base_tables.read_candidates()) is not None:
        yield from _encode_list_lines(
            "candidates", _format_pairs(id_index, session.record_keys.find_positions(candidates)[0])
        )
    validation = session.read_validation_labels()
    labels = zip(_format_pairs(id_index, validation.pairs), validation.is_match, strict=True)
    answers = (
        {"pair": pair, "answer": "match" if is_match else "non_match"} for pair, is_match in labels
    )
    yield from _encode_list_lines("validation", answers)
    yield from _encode_list_lines("votes", _iter_votes(session))
    # Read after the votes: a pair is marked before it is answered, so no vote lacks its mark.
    audited = SessionLeases(session).read_audited_pairs()
    yield from _encode_list_lines("audited", (_format_pair(id_index, pair) for pair in audited))
    if warm_start_weights := store.records.read_warm_start(session.id):
        yield to_json({"lessons": warm_start_weights.model_dump(by_alias=True)})
    yield from map(to_json, iter_pinned_lines(session, store.models))
    yield from (to_json({"entities": chunk}) for chunk in iter_entity_chunks(session))
    # Raises if the session was deleted during the export, which would look like an empty log.
    session.read_state()
    yield to_json({"end": True})


def _encode_list_lines(name: str, items: Iterable[object], **fields: str) -> Iterator[bytes]:
    """Yield lines of bounded length whose lists under `name` concatenate to `items`."""
    prefix = to_json({**fields, name: []}).removesuffix(b"]}")
    remaining = map(to_json, items)
    for first in remaining:
        texts, length = [first], len(first)
        while length < _LINE_BYTES and (text := next(remaining, b"")):
            texts.append(text)
            length += len(text)
        yield prefix + b",".join(texts) + b"]}"


def _iter_rows(session: StoredSession, table_index: int) -> Iterator[list[str]]:
    table, ids = session.tables[table_index], session.id_index.ids[table_index]
    for chunk in iter_batch_slices(len(ids), CHUNK_ROWS):
        rows = range(len(ids))[chunk]
        for row, values in zip(rows, session.read_rows(table_index, rows), strict=True):
            yield [ids[row], *values] if table.id_column else values


def _format_pair(id_index: RecordIdIndex, pair: PairKey) -> tuple[str, ...]:
    return id_index.get_table_name_and_id(pair[0]) + id_index.get_table_name_and_id(pair[1])


def _format_pairs(id_index: RecordIdIndex, pairs: Pairs) -> Iterator[tuple[str, ...]]:
    for batch in iter_batch_slices(len(pairs), _PAIR_BATCH_SIZE):
        yield from (_format_pair(id_index, key) for key in to_pair_keys(pairs[batch]))


def _iter_votes(session: StoredSession) -> Iterator[dict[str, object]]:
    for votes in batched(filter(None, session.read_votes()), _PAIR_BATCH_SIZE, strict=False):
        reasons = session.store.labels.read_reasons(session.id, votes)
        for vote in votes:
            yield _format_vote(session.id_index, vote, reasons.get(vote.reason_key))


def _format_vote(id_index: RecordIdIndex, vote: Vote, reason: str | None) -> dict[str, object]:
    optional_fields = {
        "outdated": vote.outdated or None,
        "labeler_type": "machine" if vote.is_machine else None,
        "confidence": vote.confidence,
        "reason": reason,
    }
    return {
        "pair": _format_pair(id_index, vote.pair),
        "answer": _ANSWER_NAMES[vote.answer],
        "labeler": vote.labeler,
        "time": datetime.fromtimestamp(vote.time_ms / 1000, UTC).isoformat("T", "milliseconds"),
        "in_review": vote.in_review,
    } | {name: value for name, value in optional_fields.items() if value is not None}


def iter_delta_lines(session: StoredSession) -> Iterator[dict[str, Any]]:
    """Yield each table's difference from its base table, so that an import keeps the scores."""
    revision = session.revision
    for table_index, table in enumerate(session.tables):
        size = revision.sizes[table_index]
        if added := table.record_count - size:
            yield {"table": table.name, "added": added}
        rows = sorted(row for row in revision.edits[table_index] if row < size)
        for replaced in zip(rows, session.base_tables.read_rows(table_index, rows), strict=True):
            yield {"table": table.name, "replaced": [replaced]}
        removed_numbers = (
            [] if table.id_column else session.record_keys.get_removed_numbers(table_index).tolist()
        )
        for numbers in batched(removed_numbers, _NUMBERS_PER_LINE, strict=False):
            yield {"table": table.name, "removed": numbers}


def iter_pinned_lines(session: StoredSession, models: ModelStore) -> Iterator[dict[str, Any]]:
    serving_version = session.read_state().serving_version
    for version, time_ms, vote_count, is_pinned in models.list_versions(session.id):
        if not is_pinned:
            continue
        time = datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds")
        metadata = {"version": version, "time": time, "vote_count": vote_count}
        parts = (
            split_bytes(read(session.id, version))
            for read in (models.read_saved_model, models.read_model_file)
        )
        for saved, file in zip_longest(*parts, fillvalue=b""):
            chunk = {"saved": b64encode(saved).decode(), "file": b64encode(file).decode()}
            yield {"pinned": [metadata | {"serving": version == serving_version} | chunk]}
