"""Runs Battleship or a peer from input files to a result."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from battleship.benchmarks.accuracy import protocols
from battleship.benchmarks.common.datasets import WholeTables
from battleship.benchmarks.common.measurement import track_peak_memory
from battleship.benchmarks.speed.peers.run_battleship import BATCH_SIZE, start_server
from battleship.clients import Client, samples

SCRIPT_DIRECTORY = Path(__file__).parent / "peers"
_WARM_UP_SAMPLE = samples.generate_products(100)


class TimedCalls(NamedTuple):
    seconds: list[float]
    # For each call, the ids of its hits or its verdicts.
    results: list[list[Any]]


@dataclass(frozen=True)
class JobResult:
    seconds: float
    f1: float
    peak_bytes: int
    rounds: Sequence[float]  # the seconds for each batch of labels
    calls: Mapping[str, TimedCalls]


class System(NamedTuple):
    python: Path
    name: str  # the script is run_NAME.py


def find_system(python: Path | None, name: str = "battleship") -> System | None:
    return System(python, name) if python else None


def start_warm_server() -> AbstractContextManager[Client]:
    """Yield a client of a new server that has run tiny sessions, as a peer has done its imports."""
    return start_server(_WARM_UP_SAMPLE.left, _WARM_UP_SAMPLE.right)


def run_job(system: System, data: WholeTables, labels: int, **overrides: object) -> JobResult:
    """Return the system's best result by F1, with the time that this result alone takes.

    `overrides` replace entries of the script's task. Battleship's `calls` has, by name, a method
    of the session and the argument of each call, to time after the job.
    """
    task = {
        "files": [os.fspath(file.absolute()) for file in data.files],
        "truth": sorted(data.truth) if labels else [],
        "labels": labels,
        "batch_size": BATCH_SIZE,
        "cores": os.process_cpu_count(),
        "warm_up_tables": [_WARM_UP_SAMPLE.left, _WARM_UP_SAMPLE.right],
        "calls": {},
    }
    script = SCRIPT_DIRECTORY / f"run_{system.name}.py"
    results, peak_bytes = _run_script([system.python.absolute(), "-I", script], task | overrides)
    job_results = (
        JobResult(
            result["seconds"],
            _compute_group_f1(result["groups"], data),
            peak_bytes,
            result["rounds"],
            {name: TimedCalls(**calls) for name, calls in result.get("calls", {}).items()},
        )
        for result in map(json.loads, results)
    )
    return max(job_results, key=lambda job_result: job_result.f1)


def _run_script(command: list[Path | str], task: dict[str, Any]) -> tuple[list[str], int]:
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as working_directory,
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, cwd=working_directory
        ) as process,
        track_peak_memory(psutil.Process(process.pid)) as peak,
    ):
        output, errors = process.communicate(json.dumps(task))
    if process.returncode:
        raise ChildProcessError(f"{command[-1]} ended with {process.returncode}:\n{errors[-2000:]}")
    return output.splitlines(), peak.bytes


def _compute_group_f1(predicted_groups: Iterable[Sequence[str]], data: WholeTables) -> float:
    groups = list(predicted_groups)
    cluster_of = {record: index for index, group in enumerate(groups) for record in group}
    if len(data.files) == 1 and len(cluster_of) == sum(map(len, groups)):
        return protocols.compute_cluster_f1(cluster_of, data.truth)
    # Matches may share a record, so they are not clusters.
    pairs = {data.normalize_pair(*pair) for group in groups for pair in combinations(group, 2)}
    return protocols.compute_f1(pairs, data.truth)
