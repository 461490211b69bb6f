"""The configuration of the speed benchmark, and the lines of its table."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import truediv
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

RELEASE_NAME = "0.1.0"


@dataclass(frozen=True)
class SpeedConfig:
    data: Path  # has a directory for each data set
    peers: Path | None  # the Python executable of the peers' environment
    release: Path | None  # the Python executable of the release's environment
    label_count: int
    people_count: int
    call_count: int  # how often a quick call is timed
    repetition_count: int

    @property
    def versions(self) -> list[Path | None]:
        """The Python executables of this version and of the release."""
        return [Path(sys.executable), self.release]

    def repeat_runs[System, Result](
        self, run: Callable[[System], Result], systems: Sequence[System | None]
    ) -> list[list[Result]]:
        """Return the results of each of `systems`, which take turns. None has no results."""
        results: list[list[Result]] = [[] for _ in systems]
        for _ in range(self.repetition_count):
            for system, system_results in zip(systems, results, strict=True):
                if system is not None:
                    system_results.append(run(system))
        return results


class ReportLine(NamedTuple):
    path: str
    ours: str
    peer: str = ""
    speedup: str = ""
    target: str = ""


def compare_runs[Result](
    path: str,
    runs: Sequence[Sequence[Result]],
    get_cost: Callable[[Result], float],
    format_results: Callable[[Sequence[Result]], str],
    peer_name: str = RELEASE_NAME,
    target: str = "",
) -> ReportLine:
    """Return the line for our `runs` and the peer's. The speed-up is the median of the ratios."""
    ours, theirs = runs
    if not theirs:
        return ReportLine(path, format_results(ours))
    speedup = format_factor(compute_median_ratio(theirs, ours, get_cost))
    peer = f"{peer_name}: {format_results(theirs)}"
    return ReportLine(path, format_results(ours), peer, speedup, target)


def compute_median_ratio[Result](
    numerators: Sequence[Result],
    denominators: Sequence[Result],
    get_cost: Callable[[Result], float],
) -> float:
    return float(median(map(truediv, map(get_cost, numerators), map(get_cost, denominators))))


def compare_latencies(
    path: str,
    runs: Sequence[Sequence[Sequence[float]]],
    peer_name: str = RELEASE_NAME,
    target: str = "",
) -> ReportLine:
    """Like `compare_runs`, for runs that are the seconds of many calls."""
    return compare_runs(path, runs, median, format_latencies, peer_name, target)


def format_factor(ratio: float) -> str:
    return f"{ratio:.2f}x"


def format_seconds(runs: Sequence[float]) -> str:
    return f"{median(runs):.3f} s"


def format_latencies(runs: Sequence[Sequence[float]]) -> str:
    """Return the median over `runs` of each run's median and 95th percentile."""
    middle, p95 = 1000 * np.median([np.quantile(seconds, [0.5, 0.95]) for seconds in runs], axis=0)
    return f"median {middle:,.1f} ms, p95 {p95:,.1f} ms"
