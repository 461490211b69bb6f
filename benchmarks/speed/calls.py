"""The rows that time single calls."""

from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

from battleship.benchmarks.accuracy import protocols
from battleship.benchmarks.common import datasets
from battleship.benchmarks.common.runs import RunResult
from battleship.benchmarks.speed.peers.run_battleship import BATCH_SIZE
from battleship.benchmarks.speed.report import (
    ReportLine,
    SpeedConfig,
    compare_latencies,
    compare_runs,
    format_latencies,
)
from battleship.benchmarks.speed.systems import TimedCalls, find_system, run_job, start_warm_server

# The server caches no records between calls.
PASS_COUNT = 5


def measure_labeling(config: SpeedConfig) -> Iterator[ReportLine]:
    data = datasets.load_whole_tables(config.data / "historical_50k")
    runs = [_time_labeling(data, config.call_count) for _ in range(config.repetition_count)]
    for call in runs[0].seconds:
        latency = format_latencies([run.seconds[call] for run in runs])
        yield ReportLine(f"historical_50k, {call}", latency)


def _time_labeling(data: datasets.WholeTables, call_count: int) -> RunResult:
    run = RunResult()
    with start_warm_server() as client:
        session = client.start_session(data.files[0])
        for phase in ("at rest", "during training"):
            for _ in range(call_count // 2):
                with run.time_step(f"NextBatch without waiting, {phase}"):
                    batch = session.next_batch(BATCH_SIZE, wait=False)
                pairs = [(pair.left_id, pair.right_id) for pair in batch]
                with run.time_step(f"SubmitLabels, {phase}"):
                    session.submit_labels([(*pair, data.is_match(pair)) for pair in pairs])
                if phase == "at rest":
                    session.status(estimate=False)
    return run


def measure_predict(config: SpeedConfig) -> Iterator[ReportLine]:
    """Time Predict. The session has a quarter of the left table, and none of the timed records."""
    directory = config.data / "walmart_amazon"
    data, splits = datasets.load_whole_tables(directory), datasets.load_splits(directory)
    left, right = splits.tables
    stored_ids = list(left)[::4]
    unseen_ids = left.keys() - set(stored_ids)
    curated = [*splits.train.items(), *splits.valid, *splits.test]
    pairs = [pair for pair, _ in curated if pair[0] in unseen_ids]
    inline = [(left[left_id], right[right_id]) for left_id, right_id in pairs]
    truth = {index for index, pair in enumerate(pairs) if data.is_match(pair)}
    unpaired_ids = sorted(right.keys() - {right_id for _, right_id in pairs})
    unseen_records = [right[right_id] for right_id in unpaired_ids[::2]]
    disjoint_pairs = list(zip(unseen_records[::2], unseen_records[1::2], strict=False))
    run_predictions = partial(
        run_job,
        data=data,
        labels=config.label_count,
        files=[
            [{"id": left_id} | left[left_id] for left_id in stored_ids],
            [{"id": right_id} | right[right_id] for right_id in unpaired_ids[1::2]],
        ],
        calls={
            "curated": ("predict", [inline] * PASS_COUNT),
            "disjoint": ("predict", [disjoint_pairs] * PASS_COUNT),
            "single": ("predict", [[pair] for pair in inline[: config.call_count]]),
        },
    )
    runs = config.repeat_runs(run_predictions, list(map(find_system, config.versions)))
    curated_runs, disjoint_runs, single_runs = (
        [[job.calls[name] for job in jobs] for jobs in runs]
        for name in ("curated", "disjoint", "single")
    )

    def format_rate_and_f1(runs: Sequence[TimedCalls]) -> str:
        predicted = {index for index, is_match in enumerate(runs[0].results[0]) if is_match}
        return f"{_format_rate(runs)}, F1 {protocols.compute_f1(predicted, truth):.1f}"

    path = f"Predict, {len(inline):,} curated pairs"
    yield compare_runs(path, curated_runs, _get_median_seconds, format_rate_and_f1)
    path = f"Predict, {len(disjoint_pairs):,} pairs, no record twice"
    yield compare_runs(path, disjoint_runs, _get_median_seconds, _format_rate, target="3x")
    latencies = [[calls.seconds for calls in version] for version in single_runs]
    yield compare_latencies("Predict, one pair", latencies, target="2x")


def _get_median_seconds(calls: TimedCalls) -> float:
    return median(calls.seconds)


def _format_rate(runs: Sequence[TimedCalls]) -> str:
    return f"{len(runs[0].results[0]) / median(map(_get_median_seconds, runs)):,.0f} pairs/s"
