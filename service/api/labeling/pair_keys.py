"""A `pair_key` names two records, and their last material update as of a batch."""

from collections.abc import Sequence

from battleship.service.common.arrays import PairKey
from battleship.service.common.errors import NotFoundError, quote_value
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.keys import encode_pair
from battleship.v1.labels_pb2 import ANSWER_WITHDRAWN, Label


def build_pair_keys(session: StoredSession, pairs: Sequence[PairKey]) -> list[str]:
    """Return the `pair_key` of each pair of positions."""
    key_pairs = session.record_keys.to_key_pairs(pairs)
    versions = session.store.record_updates.read_material_versions(session.id, key_pairs)
    # The batch shows the values of `session`, which a concurrent update may have replaced.
    return [
        _encode_pair_key(keys, min(version, session.data_version))
        for keys, version in zip(key_pairs, versions, strict=True)
    ]


def find_outdated_answers(
    session: StoredSession, labels: Sequence[Label], key_pairs: Sequence[PairKey], is_import: bool
) -> set[int]:
    """Return the indices of the labels whose pair was asked before a material update.

    A label without a `pair_key` answers the last unanswered lease of its pair, if there is one.
    Raises NotFoundError if a label's ids now name other records than those of its `pair_key`.
    """
    versions = session.store.record_updates.read_material_versions(session.id, key_pairs)
    outdated = set()
    for index, (label, keys) in enumerate(zip(labels, key_pairs, strict=True)):
        if label.pair_key and label.pair_key.partition("@")[0] != encode_pair(keys):
            left_id, right_id = quote_value(label.pair.left.id), quote_value(label.pair.right.id)
            raise NotFoundError(
                f"The record {left_id} or {right_id} was removed after the pair was asked, and "
                "its id now names another record."
            )
        if not (version := versions[index]) or label.answer == ANSWER_WITHDRAWN:
            continue
        if label.pair_key:
            if label.pair_key != _encode_pair_key(keys, version):
                outdated.add(index)
        elif not is_import:
            asked_version = session.store.leases.find_asked_version(session.id, keys)
            if asked_version is not None and asked_version < version:
                outdated.add(index)
    return outdated


def _encode_pair_key(keys: PairKey, material_version: int) -> str:
    return f"{encode_pair(keys)}@{material_version}" if material_version else encode_pair(keys)
