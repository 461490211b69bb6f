"""`python -m battleship.benchmarks.speed`."""

import sys
from enum import StrEnum
from pathlib import Path
from subprocess import CalledProcessError
from typing import Annotated

import typer
from typer import Argument, Option

from battleship.benchmarks.common.reporting import format_markdown_table
from battleship.benchmarks.speed import (
    answer_waits,
    calls,
    features,
    partitions,
    processes,
    sync,
    whole_jobs,
)
from battleship.benchmarks.speed.peers.run_battleship import BATCH_SIZE
from battleship.benchmarks.speed.report import SpeedConfig
from battleship.clients import BattleshipError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


class Row(StrEnum):
    START = "start"
    PREDICT = "predict"
    LABELING = "labeling"
    CLUSTERS = "clusters"
    MATCHES = "matches"
    LARGE_POOL = "large-pool"
    NEXT_PAIR = "next-pair"
    SCALE = "scale"
    SYNC = "sync"
    FEATURES = "features"
    PARTITIONS = "partitions"
    MEMORY_CAP = "memory-cap"


_ROW_BENCHMARKS = {
    Row.START: processes.measure_startup,
    Row.PREDICT: calls.measure_predict,
    Row.LABELING: calls.measure_labeling,
    Row.CLUSTERS: whole_jobs.measure_clustering,
    Row.MATCHES: whole_jobs.measure_matching,
    Row.LARGE_POOL: whole_jobs.measure_large_pool,
    Row.NEXT_PAIR: answer_waits.measure_answer_waits,
    Row.SCALE: whole_jobs.measure_scaling,
    Row.SYNC: sync.measure_sync,
    Row.FEATURES: features.measure_features,
    Row.PARTITIONS: partitions.measure_partitions,
    Row.MEMORY_CAP: partitions.measure_memory_cap,
}


@app.command()
def run_speed_benchmark(
    data: Annotated[
        Path, Argument(exists=True, file_okay=False, help="The directory that holds the data sets.")
    ] = Path(),
    row: Annotated[list[Row] | None, Option(help="Repeatable.", show_default="all")] = None,
    peers: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="A Python with dedupe and Splink, to run them."),
    ] = None,
    release: Annotated[
        Path | None,
        Option(exists=True, dir_okay=False, help="A Python with release 0.1.0, to compare with."),
    ] = None,
    repetitions: Annotated[int, Option(min=1, help="The runs whose median a line shows.")] = 3,
    labels: Annotated[int, Option(min=BATCH_SIZE, help="The label budget.")] = 300,
    people: Annotated[int, Option(min=1000, help="The larger generated table.")] = 1_000_000,
    repeats: Annotated[int, Option(min=2, help="How often a quick call is timed.")] = 200,
) -> None:
    """Time the paths that users wait for, and print a table. Lines are also shown as they come."""
    config = SpeedConfig(data, peers, release, labels, people, repeats, repetitions)
    lines, failed = [], False
    for name in row or Row:
        try:
            for line in _ROW_BENCHMARKS[name](config):
                print(*filter(None, line), sep=" | ", file=sys.stderr, flush=True)
                lines.append(line)
        except (BattleshipError, CalledProcessError, OSError) as error:
            # The other rows may have taken an hour.
            print(f"The row {name} failed: {error}", file=sys.stderr)
            failed = True
    print(format_markdown_table(["path", "Battleship", "peer", "as fast", "target"], lines))
    raise typer.Exit(failed)
