"""The row that times whole processes, beside the release's."""

import csv
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from battleship.benchmarks.common.measurement import measure_wall_seconds
from battleship.benchmarks.speed.report import ReportLine, SpeedConfig, compare_runs, format_seconds
from battleship.clients import samples
from battleship.clients.local import READY_LINE_PREFIX, build_server_environment
from battleship.service.common.settings import SELECTION_PORT

PRODUCT_COUNT = 300
# A server is idle once it uses less than this much CPU time in a second.
IDLE_CPU_SECONDS = 0.05


class ServerCost(NamedTuple):
    startup_seconds: float
    resident_bytes: int
    # A page that several processes share counts once.
    proportional_bytes: int


def measure_startup(config: SpeedConfig) -> Iterator[ReportLine]:
    runs = config.repeat_runs(partial(_time_command, "--help"), config.versions)
    yield compare_runs("battleship --help", runs, float, format_seconds)

    with TemporaryDirectory() as directory:
        sample = samples.generate_products(PRODUCT_COUNT)
        files = [Path(directory, name) for name in ("left.csv", "right.csv")]
        for path, rows in zip(files, (sample.left, sample.right), strict=True):
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([rows[0].keys(), *map(dict.values, rows)])
        for python in filter(None, config.versions):
            _time_match(files, python)  # the first run after an installation compiles the kernels
        runs = config.repeat_runs(partial(_time_match, files), config.versions)
    path_name = f"battleship match, {len(sample.left)} and {len(sample.right)} records, cold start"
    yield compare_runs(path_name, runs, float, format_seconds, target="2x")

    costs = config.repeat_runs(_measure_server, config.versions)
    runs = [[cost.startup_seconds for cost in version_costs] for version_costs in costs]
    yield compare_runs("battleship serve, until ready", runs, float, format_seconds)
    yield compare_runs(
        "An idle server's memory",
        costs,
        lambda cost: cost.resident_bytes,
        lambda costs: (
            f"RSS {median(cost.resident_bytes for cost in costs) / 1024**2:.0f} MiB, "
            f"PSS {median(cost.proportional_bytes for cost in costs) / 1024**2:.0f} MiB"
        ),
        target="2x",
    )


def get_command(python: Path) -> str:
    return str(python.absolute().with_name("battleship"))


@contextmanager
def serve(python: Path) -> Iterator[tuple[str, psutil.Process]]:
    """Run `battleship serve` of the environment of `python`, and yield its address and process."""
    with (
        TemporaryDirectory() as directory,
        subprocess.Popen(
            [get_command(python), "serve", "--port=0", f"--data-dir={directory}"],
            env=build_server_environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as server,
    ):
        try:
            if not (ready_line := next(server.stdout or iter(()), "")):
                raise ChildProcessError(f"{get_command(python)} serve did not start.")
            yield ready_line.removeprefix(READY_LINE_PREFIX).strip(), psutil.Process(server.pid)
        finally:
            server.terminate()


def _time_command(command: str, python: Path, *arguments: Path, **environment: str) -> float:
    return measure_wall_seconds(
        partial(
            subprocess.run,
            [get_command(python), command, *arguments],
            env=build_server_environment() | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
    )


def _time_match(files: list[Path], python: Path) -> float:
    # Raises if a server has the default port: `match` would use it, and not start its own.
    socket.create_server(("127.0.0.1", SELECTION_PORT)).close()
    with TemporaryDirectory() as directory:
        return _time_command("match", python, *files, BATTLESHIP_DATA_DIR=directory)


def _measure_server(python: Path) -> ServerCost:
    started = time.perf_counter()
    with serve(python) as (_, server):
        startup_seconds = time.perf_counter() - started
        processes = [server, *server.children(recursive=True)]
        previous = 0.0
        while (
            used := sum(sum(p.cpu_times()[:2]) for p in processes)
        ) > previous + IDLE_CPU_SECONDS:
            previous = used
            time.sleep(1)
        memory = [process.memory_full_info() for process in processes]
    return ServerCost(
        startup_seconds, sum(item.rss for item in memory), sum(item.pss for item in memory)
    )
