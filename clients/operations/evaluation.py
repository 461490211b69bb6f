"""Operations that measure the quality of the results."""

from dataclasses import replace

from battleship.clients.messages import decoding, gold_standards
from battleship.clients.messages.encoding import validate_uint32
from battleship.clients.messages.settings import Decision, encode_decision
from battleship.clients.operations.results import ResultOperations
from battleship.clients.results import Certificate, Evaluation, SampledPair
from battleship.clients.tables.pair_files import is_pair_source, read_gold_standard
from battleship.clients.tabular.containers import ResultList
from battleship.clients.tabular.layouts import RecordLayout, has_row_numbers
from battleship.clients.transport.steps import Steps, operation
from battleship.v1 import evaluation_pb2
from battleship.v1 import selection_service_pb2 as api


class EvaluationOperations(ResultOperations):
    @operation
    def evaluate(
        self,
        gold: gold_standards.GoldSource,
        *,
        partial: bool = False,
        mistakes: int = 10,
        threshold: float | None = None,
        decision: Decision = None,
        wait: bool = True,
    ) -> Steps[Evaluation]:
        """Score the results against true pairs, labeled pairs, a dict of entities, or a table.

        `partial` means that the true pairs are complete only for the records in them.
        """
        first_request = evaluation_pb2.EvaluateRequest(session_id=self.id, allow_stale=not wait)
        first_request.decision.CopyFrom(encode_decision(threshold, decision))
        first_request.mistake_count = validate_uint32(mistakes, "mistakes")
        parts = yield from self._encode_gold(gold, partial)
        requests = [first_request, *(evaluation_pb2.EvaluateRequest(gold=part) for part in parts)]
        call = self._connection.upload(self._connection.stub.Evaluate, requests.__iter__)
        evaluation = decoding.decode_evaluation((yield from call).evaluation, self.tables)
        layout = RecordLayout(self.tables, True, hidden=False).flatten_mistakes
        return replace(evaluation, mistakes=ResultList(evaluation.mistakes, layout))

    @operation
    def sample(
        self, size: int = 500, *, seed: int = 0, wait: bool = True
    ) -> Steps[ResultList[SampledPair]]:
        """Sample unlabeled candidate pairs, corner cases included, for a gold standard."""
        request = evaluation_pb2.SamplePairsRequest(session_id=self.id, allow_stale=not wait)
        request.size = validate_uint32(size, "size")
        request.seed = validate_uint32(seed, "seed")
        pages = yield from self._connection.collect(self._connection.stub.SamplePairs, request)
        session_id = self.id if has_row_numbers(self.tables) else ""
        layout = RecordLayout(self.tables, True, hidden=False, fingerprint_session_id=session_id)
        return ResultList(decoding.decode_sample(pages, self.tables), layout.flatten_sample)

    @operation
    def report(
        self,
        gold: gold_standards.GoldSource | None = None,
        *,
        partial: bool = False,
        wait: bool = True,
    ) -> Steps[str]:
        """Return a self-contained HTML report. With `gold`, true scores replace the estimates."""
        first_request = evaluation_pb2.CreateReportRequest(session_id=self.id, allow_stale=not wait)
        parts = [] if gold is None else (yield from self._encode_gold(gold, partial))
        requests = [
            first_request,
            *(evaluation_pb2.CreateReportRequest(gold=part) for part in parts),
        ]
        call = self._connection.upload(self._connection.stub.CreateReport, requests.__iter__)
        return (yield from call).html

    @operation
    def certify_precision(self, precision: float) -> Steps[Certificate | None]:
        """Return the threshold for `precision`, or None if the labels cannot certify it yet."""
        request = api.CertifyPrecisionRequest(session_id=self.id, precision=precision)
        response = yield from self._connection.call(self._connection.stub.CertifyPrecision, request)
        if not response.HasField("certificate"):
            return None
        return Certificate(**decoding.get_message_fields(response.certificate))

    def _encode_gold(
        self, gold: gold_standards.GoldSource, partial: bool
    ) -> Steps[list[evaluation_pb2.GoldStandard]]:
        if is_pair_source(gold):
            gold = read_gold_standard((yield from self._read_pair_source(gold)))
        return gold_standards.encode_gold_standard(gold, partial, self._names)
