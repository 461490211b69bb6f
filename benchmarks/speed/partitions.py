"""The rows that link generated people on Ray: in many partitions, and under a memory cap."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

import psutil
import pyarrow as pa
from pyarrow import parquet

from battleship.benchmarks import people
from battleship.benchmarks.accuracy.protocols import compute_f1
from battleship.benchmarks.common.datasets import IdPair, WholeTables, load_whole_tables
from battleship.benchmarks.common.measurement import (
    SAMPLE_INTERVAL_SECONDS,
    read_cpu_seconds,
    read_peak_rss,
)
from battleship.benchmarks.common.ray_cluster import list_workers, start_loopback_cluster
from battleship.benchmarks.large_data import read_linked_pairs, read_staged_bytes, train_and_export
from battleship.benchmarks.speed.report import (
    ReportLine,
    SpeedConfig,
    compute_median_ratio,
    format_factor,
)
from battleship.clients import BattleshipError
from battleship.clients.results import Progress
from battleship.offline import link
from battleship.service.common.background import run_periodically

# As shares of `people_count`: the records of the first row, and the part sizes of both.
RECORD_SHARE, PART_SHARE, CAPPED_PART_SHARE = 0.12, 0.005, 0.02
TRAINING_ROW_COUNT, LABEL_COUNT = 10_000, 100
MEMORY_CAP_BYTES = 896 * 1024**2
# The random bytes of an uncompared column, which make a million records larger than the cap.
ATTACHMENT_BYTES = 1000
_ROW_GROUP_SIZE = 25_000


class LinkRun(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    staged_bytes: int
    pairs: set[IdPair]


def measure_partitions(config: SpeedConfig) -> Iterator[ReportLine]:
    count = int(RECORD_SHARE * config.people_count)
    part_sizes = [max(int(PART_SHARE * config.people_count), 100), count]
    with _prepare_link(count) as (data, directory):
        many, one = config.repeat_runs(lambda size: _run_link(data, directory, size), part_sizes)

    def format_runs(runs: list[LinkRun]) -> str:
        seconds = median(run.cpu_seconds for run in runs)
        return f"{seconds:.1f} CPU s, F1 {compute_f1(runs[0].pairs, data.truth):.1f}"

    ratio = format_factor(compute_median_ratio(many, one, lambda run: run.cpu_seconds))
    yield ReportLine(
        f"{count:,} people on Ray, in parts of {part_sizes[0]:,}",
        f"{format_runs(many)}; {ratio} the CPU time, "
        f"and F1 {compute_f1(many[0].pairs, one[0].pairs):.1f} against one partition",
        f"one partition: {format_runs(one)}",
        target="at most 2.5x the CPU time",
    )


def measure_memory_cap(config: SpeedConfig) -> Iterator[ReportLine]:
    """Run once. A worker that exceeds the cap is killed, which fails the row."""
    part_size, peaks = max(int(CAPPED_PART_SHARE * config.people_count), 100), [0]

    def enforce_cap() -> None:
        for worker in list_workers():
            with suppress(psutil.NoSuchProcess, OSError, IndexError):
                peaks.append(read_peak_rss(worker))
                if peaks[-1] > MEMORY_CAP_BYTES:
                    worker.kill()

    with _prepare_link(config.people_count) as (data, directory):
        file_bytes = _add_attachments(directory / "0.parquet")
        with run_periodically(enforce_cap, 5 * SAMPLE_INTERVAL_SECONDS):
            run = _run_link(data, directory, part_size)
    if max(peaks) > MEMORY_CAP_BYTES:
        raise BattleshipError(f"A worker reached {max(peaks) // 1024**2:,} MiB, above the cap.")
    yield ReportLine(
        f"{config.people_count:,} people in {file_bytes // 1024**2:,} MiB of Parquet on Ray, "
        f"in parts of {part_size:,}",
        f"{run.wall_seconds:.0f} s, {run.cpu_seconds:.0f} CPU s, "
        f"F1 {compute_f1(run.pairs, data.truth):.1f}, at most {max(peaks) // 1024**2:,} MiB in a "
        f"worker and {run.staged_bytes // 1024**2:,} MiB of work files",
        target=f"{MEMORY_CAP_BYTES // 1024**2} MiB in a worker",
    )


@contextmanager
def _prepare_link(count: int) -> Iterator[tuple[WholeTables, Path]]:
    """Yield people and a directory with their Parquet file and model, connected to warm workers."""
    with tempfile.TemporaryDirectory() as name, start_loopback_cluster() as cluster:
        import ray

        directory = Path(name)
        people.generate_data_set(directory / "people", count, seed=0)
        data = load_whole_tables(directory / "people")
        train_and_export(data, directory, TRAINING_ROW_COUNT, LABEL_COUNT)
        sample = directory / "sample"
        parquet.write_table(parquet.read_table(directory / "0.parquet")[:1000], sample)
        cluster.connect()
        try:
            output = directory / "warm-up"
            link(directory / "model", sample, output=output, part_size=500, ray_address="auto")
            yield data, directory
        finally:
            ray.shutdown()


def _add_attachments(path: Path) -> int:
    """Add the uncompared column to the file at `path`, and return the file's size."""
    table = parquet.read_table(path)
    attachments = pa.array(os.urandom(ATTACHMENT_BYTES) for _ in range(len(table)))
    table = table.append_column("attachment", attachments)
    parquet.write_table(table, path, row_group_size=_ROW_GROUP_SIZE)
    return path.stat().st_size


def _run_link(data: WholeTables, directory: Path, part_size: int) -> LinkRun:
    with tempfile.TemporaryDirectory(dir=directory) as name:
        output, staged_bytes = Path(name, "out"), {}

        def record_staged_bytes(progress: Progress) -> None:
            if progress.done == progress.total:
                staged_bytes[progress.stage] = read_staged_bytes(Path(name))

        start_wall, start_cpu = perf_counter(), read_cpu_seconds()
        link(
            directory / "model",
            directory / "0.parquet",
            output=output,
            part_size=part_size,
            ray_address="auto",
            on_progress=record_staged_bytes,
        )
        seconds = perf_counter() - start_wall, read_cpu_seconds() - start_cpu
        return LinkRun(*seconds, max(staged_bytes.values()), read_linked_pairs(data, output))
