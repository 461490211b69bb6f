"""The rows that time a whole job, beside a peer."""

import sys
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter
from pathlib import Path
from statistics import geometric_mean, median

from battleship.benchmarks import people
from battleship.benchmarks.common import datasets
from battleship.benchmarks.common.datasets import WholeTables
from battleship.benchmarks.speed.peers.run_battleship import BATCH_SIZE, label_batches
from battleship.benchmarks.speed.report import (
    ReportLine,
    SpeedConfig,
    compare_latencies,
    compare_runs,
    compute_median_ratio,
    format_factor,
    format_latencies,
    format_seconds,
)
from battleship.benchmarks.speed.systems import (
    JobResult,
    System,
    TimedCalls,
    find_system,
    run_job,
    start_warm_server,
)

SMALL_SETS = ["walmart_amazon", "amazon_google", "abt_buy", "cora"]
# Together they give five candidates per unit of `SpeedConfig.people_count`.
POOL_SHARE = 0.25
POOL_SETTINGS = "blocking = { blockers = [{ neighbours = 32 }], max_candidates = 20_000_000 }"
POOL_ROUNDS = 10
BATTLESHIP = System(Path(sys.executable), "battleship")

_get_seconds = attrgetter("seconds")


def measure_matching(config: SpeedConfig) -> Iterator[ReportLine]:
    speedups, systems = [], [BATTLESHIP, find_system(config.peers, "dedupe")]
    for name in SMALL_SETS:
        data = datasets.load_whole_tables(config.data / name)
        runs = config.repeat_runs(partial(run_job, data=data, labels=config.label_count), systems)
        yield _compare_jobs(f"{name}, files to result, {config.label_count} labels", runs, "dedupe")
        rounds = [[job.rounds for job in jobs] for jobs in runs]
        yield compare_latencies(f"{name}, a round of {BATCH_SIZE} labels", rounds, "dedupe")
        if config.peers:
            speedups.append(compute_median_ratio(runs[1], runs[0], _get_seconds))
    if speedups:
        speedup = format_factor(geometric_mean(speedups))
        yield ReportLine("Files to result, geometric mean", "", "", speedup, "35x")


def measure_clustering(config: SpeedConfig) -> Iterator[ReportLine]:
    data = datasets.load_whole_tables(config.data / "historical_50k")
    unlabeled, splink, labeled = config.repeat_runs(
        lambda job: job(),
        [
            system and partial(run_job, system, data, labels)
            for system, labels in (
                (BATTLESHIP, 0),
                (find_system(config.peers, "splink"), 0),
                (BATTLESHIP, config.label_count),
            )
        ],
    )
    for labels, ours, target in ((0, unlabeled, "3x"), (config.label_count, labeled, "")):
        path = f"historical_50k, files to clusters, {labels} labels"
        yield _compare_jobs(path, [ours, splink], "Splink, 0 labels", target)


def measure_scaling(config: SpeedConfig) -> Iterator[ReportLine]:
    systems = [BATTLESHIP, find_system(config.peers, "splink"), find_system(config.release)]
    runs_by_size = []
    for count in (config.people_count // 10, config.people_count):
        with tempfile.TemporaryDirectory() as directory:
            query_records = _write_people(Path(directory), count, held_out=config.call_count)
            calls = {"look-up": ("look_up", [person._asdict() for person, _ in query_records])}
            data = datasets.load_whole_tables(Path(directory))
            ours, splink, release = config.repeat_runs(
                partial(run_job, data=data, labels=0, calls=calls), systems
            )
        is_largest = count == config.people_count
        lines = [
            _compare_jobs(
                f"{count:,} people, files to clusters, 0 labels",
                [ours, splink],
                "Splink",
                "2x, at a higher F1 and less memory",
            ),
            *_compare_look_ups(count, [ours, release], [ids for _, ids in query_records]),
        ]
        yield from (line if is_largest else line._replace(target="") for line in lines)
        runs_by_size.append(ours)
    growth = format_factor(compute_median_ratio(runs_by_size[1], runs_by_size[0], _get_seconds))
    yield ReportLine("Ten times the people", f"{growth} the time", target="at most 11x")


def measure_large_pool(config: SpeedConfig) -> Iterator[ReportLine]:
    with tempfile.TemporaryDirectory() as directory, start_warm_server() as client:
        data = write_pool(config, Path(directory))
        session = client.start_session(data.files[0], settings=tomllib.loads(POOL_SETTINGS))
        runs = [
            label_batches(session, data.is_match, (repetition + 1) * POOL_ROUNDS * BATCH_SIZE)
            for repetition in range(config.repetition_count)
        ]
        count = session.status(estimate=False).candidate_count
    yield ReportLine(
        f"A round of {BATCH_SIZE} labels, {count:,} candidates", format_latencies(runs)
    )


def write_pool(config: SpeedConfig, directory: Path) -> WholeTables:
    """Write the people from which POOL_SETTINGS make the large pool."""
    people.generate_data_set(directory, int(POOL_SHARE * config.people_count))
    return datasets.load_whole_tables(directory)


def _compare_jobs(
    path: str, runs: Sequence[Sequence[JobResult]], peer_name: str, target: str = ""
) -> ReportLine:
    def format_jobs(jobs: Sequence[JobResult]) -> str:
        seconds, f1 = median(job.seconds for job in jobs), median(job.f1 for job in jobs)
        memory = median(job.peak_bytes for job in jobs) / 1024**3
        return f"{seconds:.2f} s, F1 {f1:.1f}, {memory:.2f} GiB"

    return compare_runs(path, runs, _get_seconds, format_jobs, peer_name, target)


def _write_people(
    directory: Path, count: int, held_out: int
) -> list[tuple[people.Person, set[str]]]:
    """Write `count` records. Return `held_out` more, each with its written duplicates' ids."""
    records = people.generate_records(count + held_out)
    people.write_data_set(directory, records[:count])
    duplicates: dict[int, set[str]] = {entity: set() for entity, _ in records[count:]}
    for row, (entity, _) in enumerate(records[:count]):
        if entity in duplicates:
            duplicates[entity].add(str(row))
    return [(person, duplicates[entity]) for entity, person in records[count:]]


def _compare_look_ups(
    count: int, runs: Sequence[Sequence[JobResult]], duplicates: Sequence[set[str]]
) -> Iterator[ReportLine]:
    def format_later_calls(runs: Sequence[TimedCalls]) -> str:
        is_correct = [
            bool(hits) and hits[0] in ids
            for hits, ids in zip(runs[0].results, duplicates, strict=True)
            if ids
        ]
        latency = format_latencies([calls.seconds[1:] for calls in runs])
        return f"{latency}, a duplicate comes first for {sum(is_correct)} of {len(is_correct)}"

    look_ups = [[job.calls["look-up"] for job in jobs] for jobs in runs]
    first_seconds = [[calls.seconds[0] for calls in version] for version in look_ups]
    path = f"{count:,} people, the first look-up"
    yield compare_runs(path, first_seconds, float, format_seconds, target="no slow call")
    yield compare_runs(
        f"{count:,} people, further look-ups",
        look_ups,
        lambda calls: median(calls.seconds[1:]),
        format_later_calls,
        target="2x",
    )
