"""Measures time and memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter, process_time

import psutil

from battleship.service.common.background import run_periodically

SAMPLE_INTERVAL_SECONDS = 0.1


@dataclass
class PeakMemory:
    bytes: int = 0


@contextmanager
def track_peak_memory(root: psutil.Process) -> Iterator[PeakMemory]:
    """Sample the total resident memory of `root` and its descendants, and yield the peak."""
    peak = PeakMemory()

    def sample_memory() -> None:
        with suppress(psutil.NoSuchProcess):
            processes = [root, *root.children(recursive=True)]
            peak.bytes = max(peak.bytes, sum(process.memory_info().rss for process in processes))

    with run_periodically(sample_memory, SAMPLE_INTERVAL_SECONDS):
        yield peak
        sample_memory()


def measure_wall_seconds(call: Callable[[], object]) -> float:
    started = perf_counter()
    call()
    return perf_counter() - started


def measure_cpu_seconds[Result](call: Callable[[], Result]) -> tuple[Result, float]:
    """Return the result of `call`, and the CPU time that this process spent on it."""
    started = process_time()
    result = call()
    return result, process_time() - started


def read_cpu_seconds() -> float:
    """Return the CPU time of this process and its descendants so far."""
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def read_peak_rss(process: psutil.Process) -> int:
    """Return the peak resident bytes from Linux. `resource` would include the parent's peak."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])
