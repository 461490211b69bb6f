"""Reports which records and labels a change affects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from battleship.linkage.records import Pairs
from battleship.service.api.ingestion.change_plan import ChangePlan
from battleship.service.common import limits
from battleship.service.common.arrays import PairKey, to_pair_keys
from battleship.service.session.stored_session import StoredSession
from battleship.service.store.label_log import Vote
from battleship.v1.changes_pb2 import ChangeDetails, ChangeRecordsResponse
from battleship.v1.labels_pb2 import ANSWER_MATCH, ANSWER_NON_MATCH, ANSWER_UNSURE, Label

# An upper bound on the tags and lengths around an item of a list.
_FRAMING_BYTES = 5
_ANSWERS = {True: ANSWER_MATCH, False: ANSWER_NON_MATCH, None: ANSWER_UNSURE}


class ChangeReport:
    """Reads Redis only on construction, so it stays usable after `plan` is committed."""

    def __init__(
        self, session: StoredSession, plan: ChangePlan, outdated_keys: Sequence[PairKey]
    ) -> None:
        self._plan, self._id_index = plan, session.id_index
        self._label_state = label_state = session.read_label_state()
        outdated = set(filter(None, session.record_keys.find_position_pairs(outdated_keys)))
        self._removed_pairs: list[PairKey] = []
        self._removed_validation_count = 0
        removed_machine_pairs: list[PairKey] = []
        if removed := plan.removed_positions:
            self._removed_pairs = sorted(_select_pairs_with(removed, label_state.answered))
            removed_machine_pairs = _select_pairs_with(removed, label_state.find_machine_answered())
            validation_pairs = session.read_validation_labels().pairs
            self._removed_validation_count = len(_select_pairs_with(removed, validation_pairs))
        self._outdated_pairs = sorted(
            _select_current_pairs(outdated, label_state.active_votes).difference(
                self._removed_pairs
            )
        )
        self._lost_machine_answer_count = len(
            _select_current_pairs(outdated, label_state.machine_votes).union(removed_machine_pairs)
        )

    def count_labels(self) -> ChangeRecordsResponse:
        return ChangeRecordsResponse(
            removed_label_count=len(self._removed_pairs),
            outdated_label_count=len(self._outdated_pairs),
            removed_validation_label_count=self._removed_validation_count,
            lost_machine_answer_count=self._lost_machine_answer_count,
        )

    def build_details(self) -> ChangeDetails:
        """Return the labels and the ids, as many as fit in a response."""
        details, remaining_bytes = ChangeDetails(), limits.RESPONSE_BYTES
        for labels, pairs in (
            (details.removed_labels, self._removed_pairs),
            (details.outdated_labels, self._outdated_pairs),
        ):
            for label in map(self._build_label, pairs):
                if (remaining_bytes := remaining_bytes - label.ByteSize() - _FRAMING_BYTES) < 0:
                    return details
                labels.append(label)
        for record_list, records in (
            (details.removed, self._iter_stored_ids(self._plan.removed_positions)),
            (details.updated, self._iter_stored_ids(sorted(self._plan.updates))),
            (details.added, self._iter_added_ids()),
        ):
            for table, record_id in records:
                remaining_bytes -= len(record_id.encode()) + _FRAMING_BYTES
                if remaining_bytes < 0:
                    return details
                record_list.tables.append(table)
                record_list.ids.append(record_id)
        return details

    def _build_label(self, pair: PairKey) -> Label:
        label = Label(answer=_ANSWERS[self._label_state.decided.get(pair)])
        for record, position in zip((label.pair.left, label.pair.right), pair, strict=True):
            record.table, record.id = self._id_index.get_table_name_and_id(position)
        return label

    def _iter_stored_ids(self, positions: Iterable[int]) -> Iterator[tuple[int, str]]:
        for table, row in map(self._id_index.get_table_and_row, positions):
            yield table, self._id_index.ids[table][row]

    def _iter_added_ids(self) -> Iterator[tuple[int, str]]:
        for table, stored_ids in enumerate(self._id_index.ids):
            for row in range(len(stored_ids), self._plan.sizes[table]):
                yield table, self._plan.edits[table][row].id


def _select_pairs_with(positions: Sequence[int], pairs: Pairs) -> list[PairKey]:
    return to_pair_keys(pairs[np.isin(pairs, positions).any(axis=1)])


def _select_current_pairs(
    pairs: Iterable[PairKey], votes: Mapping[PairKey, Sequence[Vote]]
) -> set[PairKey]:
    """Return those of `pairs` that have a vote in `votes` that is not outdated."""
    return {pair for pair in pairs if not all(vote.outdated for vote in votes.get(pair, ()))}
