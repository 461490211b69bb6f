"""The row that times `sync_records` against a new session on the same snapshot."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter

from battleship.benchmarks import people
from battleship.benchmarks.common.measurement import read_cpu_seconds
from battleship.benchmarks.speed.report import ReportLine, SpeedConfig, format_factor
from battleship.benchmarks.speed.systems import start_warm_server
from battleship.clients import Client

# Half of these records are added, and half are updated.
CHANGED_SHARE = 0.001


def measure_sync(config: SpeedConfig) -> Iterator[ReportLine]:
    with start_warm_server() as client:
        yield from measure_sync_at_size(client, config.people_count)


def measure_sync_at_size(client: Client, count: int) -> Iterator[ReportLine]:
    """Time a new session and a sync, each from reading its CSV file."""
    with tempfile.TemporaryDirectory() as directory:
        old_file, new_file = _write_snapshots(Path(directory), count)
        session, start_wall, start_cpu = _measure_call(lambda: client.start_session(old_file))

        baseline = f"a new session: {start_wall:.2f} s, {start_cpu:.2f} CPU s"
        change, sync_wall, sync_cpu = _measure_call(lambda: session.sync_records(new_file))
        _, training_wall, training_cpu = _measure_call(session.wait_until_ready)
        path = (
            f"{count:,} people, a sync with {change.added:,} added and {change.updated:,} updated"
        )
        for end, wall, cpu in (
            ("until stored", sync_wall, sync_cpu),
            ("until the model covers it", sync_wall + training_wall, sync_cpu + training_cpu),
        ):
            ours = f"{wall:.2f} s, {cpu:.2f} CPU s"
            yield ReportLine(f"{path}, {end}", ours, baseline, format_factor(start_wall / wall))
        session.delete()


def _write_snapshots(directory: Path, count: int) -> tuple[Path, Path]:
    added_count = max(1, round(count * CHANGED_SHARE / 2))
    records = people.generate_records(count + added_count)
    people.write_data_set(directory / "old", records[:count])
    for row in range(0, count, count // added_count):
        entity, person = records[row]
        records[row] = entity, person._replace(street=f"{row + 1} New Road")
    people.write_data_set(directory / "new", records)
    return directory / "old/records.csv", directory / "new/records.csv"


def _measure_call[T](call: Callable[[], T]) -> tuple[T, float, float]:
    """Return the result, the elapsed seconds, and the CPU seconds of the client and the server."""
    start_wall, start_cpu = perf_counter(), read_cpu_seconds()
    return call(), perf_counter() - start_wall, read_cpu_seconds() - start_cpu
