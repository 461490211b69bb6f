"""Operations that lease batches, and that store and read labels."""

from collections.abc import Iterable, Sequence

from battleship.clients.batch import BaseBatch
from battleship.clients.diffs import LabelWithDiff
from battleship.clients.messages import decoding, encoding, pair_diffs
from battleship.clients.messages.decoding import RecordDecoder
from battleship.clients.messages.result_lists import pause_garbage_collection
from battleship.clients.operations.results import ResultOperations
from battleship.clients.results import Label, LabelCount, RecordKey, SuspectLabel
from battleship.clients.tables.pair_files import is_pair_source
from battleship.clients.tabular.containers import ResultList
from battleship.clients.tabular.layouts import RecordLayout
from battleship.clients.transport.steps import Steps, operation
from battleship.v1 import labels_pb2
from battleship.v1 import selection_service_pb2 as api


class LabelingOperations[BatchType: BaseBatch](ResultOperations):
    _batch_type: type[BatchType]

    @operation
    def next_batch(
        self,
        size: int | None = None,
        labeler: str | None = None,
        *,
        labeler_type: encoding.LabelerType = "human",
        review: bool = False,
        audit: bool = False,
        lease: encoding.LeaseDuration = None,
        wait: bool = True,
        diffs: bool = False,
        resume: bool = False,
    ) -> Steps[BatchType]:
        """Lease the most informative pairs, for `lease` (a timedelta, or seconds).

        With `review`, they are the pairs that most affect the results, labeled ones included. With
        `audit`, they are randomly sampled matches, for `certify_precision`. With `diffs`, each
        pair has its `diff`, for a UI to draw. A machine never gets a pair that it has answered.
        With `resume`, the unanswered pairs of the leases of `labeler` move to this batch, if any.
        """
        request = encoding.build_batch_request(self.id, size, labeler, lease, wait)
        request.review, request.audit, request.include_diffs = review, audit, diffs
        request.resume = resume
        request.labeler_type = encoding.encode_labeler_type(labeler_type)
        response = yield from self._connection.call(self._connection.stub.NextBatch, request)
        records = RecordDecoder(self.tables, hidden=False)
        pairs = (pair_diffs.decode_batch_pair(pair, records) for pair in response.pairs)
        return self._batch_type(pairs, self.tables, response, self.id, self._connection)

    @operation
    def renew_lease(self, lease_id: str, lease: encoding.LeaseDuration = None) -> Steps[None]:
        """Like `Batch.renew`, for a caller that has only the batch's `lease_id`."""
        request = encoding.build_renew_request(self.id, lease_id, lease)
        yield from self._connection.call(self._connection.stub.RenewLease, request)

    @operation
    def release_lease(self, lease_id: str) -> Steps[None]:
        """Like `Batch.release`, for a caller that has only the batch's `lease_id`."""
        request = api.ReleaseLeaseRequest(session_id=self.id, lease_id=lease_id)
        yield from self._connection.call(self._connection.stub.ReleaseLease, request)

    @operation
    def submit_labels(
        self,
        labels: encoding.Answers,
        labeler: str | None = None,
        *,
        labeler_type: encoding.LabelerType = "human",
        pair_keys: Sequence[str] = (),
        confidences: Sequence[float | None] = (),
        reasons: Sequence[str | None] = (),
        skip_stale: bool = False,
    ) -> Steps[LabelCount]:
        """Store (left id, right id, True, False or None for unsure), or the labels in a file.

        With each pair's `pair_key` from its batch in `pair_keys`, a label is rejected if an id now
        denotes another record, and is outdated if a record was materially updated since, even
        after the lease has ended. Returns `label_count`.

        A machine's vote is evidence, which any person's vote outranks. `confidences` and `reasons`
        are optional, with one item for each label. With `skip_stale`, a label of an unknown id is
        skipped, and the result lists such ids in `stale_ids`.
        """
        messages = yield from self._encode_labels(labels)
        encoding.set_label_field(messages, "pair_key", pair_keys)
        encoding.set_label_field(messages, "confidence", confidences)
        encoding.set_label_field(messages, "reason", reasons)
        return (
            yield from self._send_labels(messages, labeler, labeler_type, skip_stale=skip_stale)
        )

    @operation
    def withdraw_labels(
        self,
        pairs: encoding.IdPairs,
        labeler: str | None = None,
        *,
        labeler_type: encoding.LabelerType = "human",
    ) -> Steps[int]:
        """Withdraw the answers of `labeler` for `pairs`, and return `label_count`."""
        if is_pair_source(pairs):
            pairs = (yield from self._read_pair_source(pairs)).read_ids()
        withdrawals = encoding.encode_withdrawals(pairs, self._names)
        return (yield from self._send_labels(withdrawals, labeler, labeler_type))

    @operation
    def labels(
        self,
        *,
        undecided: bool = False,
        history: bool = False,
        values: bool = False,
        labeler_type: encoding.LabelerType = "human",
    ) -> Steps[ResultList[Label]]:
        """Return the pairs that people decided. `undecided` adds the others, `history` every vote.

        With `labeler_type="machine"`, return the pairs that machines voted on, with those votes.
        `is_match` is then still people's decision, or None.
        """
        request = api.ExportLabelsRequest(
            session_id=self.id,
            include_values=values,
            include_history=history,
            labeler_type=encoding.encode_labeler_type(labeler_type),
        )
        pages = yield from self._connection.collect(self._connection.stub.ExportLabels, request)
        records = RecordDecoder(self.tables, values=values)
        labels = (decoding.decode_label(pair, records) for page in pages for pair in page.pairs)
        with pause_garbage_collection():
            includes_all = undecided or history or labeler_type == "machine"
            included = (label for label in labels if includes_all or label.is_match is not None)
            return _build_label_list(included, self._get_label_layout(values), labeler_type)

    @operation
    def labels_with_diffs(
        self, labeler: str | None = None, *, labeler_type: encoding.LabelerType = "human"
    ) -> Steps[ResultList[LabelWithDiff]]:
        """Return the answered pairs with their diffs. With `labeler`, only that one's votes."""
        request = api.ExportLabelsRequest(
            session_id=self.id,
            include_diffs=True,
            labeler=labeler,
            labeler_type=encoding.encode_labeler_type(labeler_type),
        )
        pages = yield from self._connection.collect(self._connection.stub.ExportLabels, request)
        records = RecordDecoder(self.tables, hidden=False)
        labels = (
            pair_diffs.decode_label_with_diff(pair, records)
            for page in pages
            for pair in page.pairs
        )
        return _build_label_list(
            labels, RecordLayout(self.tables, True, hidden=False), labeler_type
        )

    @operation
    def conflicts(self, *, values: bool = False) -> Steps[ResultList[Label]]:
        """Return the pairs with tied votes, and the likely errors in A = B, B = C, A ≠ C."""
        labels = yield from LabelingOperations.labels(self, undecided=True, values=values)
        conflicts = (label for label in labels if label.in_conflict)
        return ResultList(conflicts, self._get_label_layout(values).flatten_labels)

    @operation
    def suspect_labels(
        self, *, values: bool = False, wait: bool = True
    ) -> Steps[ResultList[SuspectLabel]]:
        """Return the labels that are likely to be wrong, the most likely first."""
        request = api.ExportSuspectLabelsRequest(
            session_id=self.id, include_values=values, allow_stale=not wait
        )
        export = self._connection.stub.ExportSuspectLabels
        pages = yield from self._connection.collect(export, request)
        records = RecordDecoder(self.tables, values=values)
        labels = (
            decoding.decode_suspect_label(label, records) for page in pages for label in page.labels
        )
        return ResultList(labels, self._get_label_layout(values).flatten_suspects)

    @operation
    def import_labels(
        self, labels: encoding.Answers, *, skip_stale: bool = False
    ) -> Steps[LabelCount]:
        """Store the answers that changed since the last import, and return `label_count`.

        An unchanged answer is skipped, so a correction made in the session since then remains.
        `skip_stale` is as for `submit_labels`.
        """
        answers = yield from self._encode_labels(labels)
        history = yield from LabelingOperations.labels(self, history=True)
        changed = encoding.drop_unchanged_imports(answers, history, self._names)
        return (yield from self._send_labels(changed, None, imported=True, skip_stale=skip_stale))

    def _get_label_layout(self, values: bool) -> RecordLayout:
        return RecordLayout(self.tables, values, fingerprint_session_id=self.id if values else "")

    def _encode_labels(self, labels: encoding.Answers) -> Steps[list[labels_pb2.Label]]:
        if is_pair_source(labels):
            labels = (yield from self._read_pair_source(labels)).read_labels()
        return encoding.encode_labels(labels, self._names)

    def _send_labels(
        self,
        labels: list[labels_pb2.Label],
        labeler: str | None,
        labeler_type: encoding.LabelerType = "human",
        *,
        imported: bool = False,
        skip_stale: bool = False,
    ) -> Steps[LabelCount]:
        skipped_count, stale_ids = 0, list[RecordKey]()
        for request in encoding.build_label_requests(
            self.id, labels, labeler, imported, labeler_type, skip_stale
        ):
            response = yield from self._connection.call(self._connection.stub.SubmitLabels, request)
            if not request.validate_only:
                skipped_count += response.skipped_count
                tables = (self.tables[index].name for index in response.stale_records.tables)
                stale_ids += map(RecordKey, tables, response.stale_records.ids)
        count = LabelCount(response.label_count)
        count.skipped_count, count.stale_ids = skipped_count, list(dict.fromkeys(stale_ids))
        return count


def _build_label_list[Item: Label](
    labels: Iterable[Item], layout: RecordLayout, labeler_type: encoding.LabelerType
) -> ResultList[Item]:
    is_machine = labeler_type == "machine"
    return ResultList(labels, layout.flatten_machine_votes if is_machine else layout.flatten_labels)
