"""Handles the Evaluate, SamplePairs and CreateReport requests on the matcher."""

from collections.abc import Iterator

from battleship.linkage.gold_sample import sample_for_gold
from battleship.service.matcher.evaluation.gold import read_gold
from battleship.service.matcher.evaluation.results import Results
from battleship.service.matcher.evaluation.scoring import evaluate_results
from battleship.service.matcher.matcher_session import MatcherSession
from battleship.service.session.paging import paginate_messages
from battleship.v1 import evaluation_pb2 as api

DEFAULT_MISTAKE_COUNT = 10
DEFAULT_SAMPLE_SIZE = 500


def handle_evaluate(
    matcher_session: MatcherSession, request: api.EvaluateRequest
) -> api.EvaluateResponse:
    mistake_count = (
        request.mistake_count if request.HasField("mistake_count") else DEFAULT_MISTAKE_COUNT
    )
    results = Results.from_session(matcher_session, request.decision)
    gold = read_gold(request.gold, matcher_session.session.id_index, results.table_sizes)
    return api.EvaluateResponse(
        evaluation=evaluate_results(results, gold, request.gold.kind, mistake_count)
    )


def handle_sample(
    matcher_session: MatcherSession, request: api.SamplePairsRequest
) -> Iterator[api.SamplePairsResponse]:
    size = request.size if request.HasField("size") else DEFAULT_SAMPLE_SIZE
    results, linker = Results.from_session(matcher_session), matcher_session.linkers.get_linker()
    # The model was trained on the labeled pairs, so they would bias the evaluation.
    unlabeled_rows = matcher_session.linkers.get_unlabeled_pool(results.model).find_unlabeled_rows(
        results.label_state
    )
    pairs = results.model.candidates[unlabeled_rows]
    scores = results.model.probabilities[unlabeled_rows], linker.compute_record_similarities(pairs)
    rows, is_corner_case = sample_for_gold(*scores, size, request.seed, results.decision.threshold)
    sample = zip(results.read_pairs(pairs[rows]), is_corner_case.tolist(), strict=True)
    sampled = (api.SampledPair(pair=pair, is_corner_case=corner) for pair, corner in sample)
    return (api.SamplePairsResponse(pairs=page) for page in paginate_messages(sampled))


def handle_report(
    matcher_session: MatcherSession, request: api.CreateReportRequest
) -> api.CreateReportResponse:
    # Imported late: a matcher starts sooner without the template engine.
    from battleship.service.matcher.evaluation.report import MAX_MISTAKES, render_report

    results, gold, scores = Results.from_session(matcher_session), None, None
    if request.HasField("gold"):
        gold = read_gold(request.gold, matcher_session.session.id_index, results.table_sizes)
        scores = evaluate_results(results, gold, request.gold.kind, MAX_MISTAKES)
    return api.CreateReportResponse(html=render_report(results, gold, scores))
