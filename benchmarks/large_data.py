"""Measures the accuracy and cost of `battleship link` on a data set with whole tables.

`python -m battleship.benchmarks.large_data DIRECTORY --part-size 2000`
"""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import psutil
import pyarrow as pa
import typer
from pyarrow import parquet

from battleship.benchmarks.accuracy.protocols import compute_f1
from battleship.benchmarks.common.datasets import (
    IdPair,
    WholeTables,
    list_pairs_within,
    load_whole_tables,
)
from battleship.benchmarks.common.measurement import read_peak_rss
from battleship.clients import Client
from battleship.clients.local import local_server
from battleship.clients.tables.reader import read_table
from battleship.offline import link
from battleship.offline.options import DEFAULT_PART_SIZE

BATCH_SIZE = 20


def train_and_export(
    data: WholeTables, directory: Path, row_count: int | None, label_count: int
) -> set[IdPair]:
    """Write the model and the tables to `directory`, and return the session's matches."""
    samples = []
    for index, file in enumerate(data.files):
        table = pa.table(read_table(file))
        parquet.write_table(table, directory / f"{index}.parquet", row_group_size=DEFAULT_PART_SIZE)
        samples.append(table[:row_count].to_pydict())
    with local_server(directory / "server") as address, Client(address) as client:
        session = client.start_session(*samples)
        for _ in range(label_count // BATCH_SIZE):
            pairs = [
                (candidate.left_id, candidate.right_id)
                for candidate in session.next_batch(BATCH_SIZE)
            ]
            session.submit_labels([(*pair, data.is_match(pair)) for pair in pairs])
        session.export_model(directory / "model")
        return {
            data.normalize_pair(candidate.left_id, candidate.right_id)
            for candidate in session.matches()
        }


def read_linked_pairs(data: WholeTables, output: Path) -> set[IdPair]:
    if len(data.files) == 1:
        clusters = parquet.read_table(output / "clusters").group_by("cluster_id")
        return list_pairs_within(clusters.aggregate([("id", "list")])["id_list"].to_pylist())
    matches = parquet.read_table(output / "matches").to_pydict()
    return set(zip(matches["left_id"], matches["right_id"], strict=True))


def read_staged_bytes(directory: Path) -> int:
    """Return the size of the work files of a run whose output is `directory`/out."""
    return sum(path.stat().st_size for path in directory.glob(".out.*/**/*") if path.is_file())


def measure_link(work_directory: Path, part_size: int) -> str:
    """Run `link` and describe its cost. The memory figure needs a fresh process."""
    disk_usages, initial_mib = [0], _read_peak_mib()

    def record_disk_usage(_: object) -> None:
        disk_usages.append(read_staged_bytes(work_directory))

    started, tables = time.process_time(), sorted(work_directory.glob("*.parquet"))
    linked = link(
        work_directory / "model",
        *tables,
        output=work_directory / "out",
        part_size=part_size,
        on_progress=record_disk_usage,
    )
    return (
        f"{linked}\n{time.process_time() - started:.0f} s of CPU, {_read_peak_mib()} MiB of memory "
        f"({initial_mib} at the start), {max(disk_usages) / 1e6:.0f} MB of files"
    )


def _read_peak_mib() -> int:
    return read_peak_rss(psutil.Process()) // 1024**2


def main(
    directory: Path,
    part_size: int = DEFAULT_PART_SIZE,
    labels: int = 200,
    train_rows: int | None = None,
) -> None:
    """Train on the first `train_rows` of each table, or on all, and link. Requires Linux."""
    data = load_whole_tables(directory)
    with tempfile.TemporaryDirectory() as name:
        work_directory = Path(name)
        predictions = {"session": train_and_export(data, work_directory, train_rows, labels)}
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            cost = executor.submit(measure_link, work_directory, part_size).result()
        predictions["link"] = read_linked_pairs(data, work_directory / "out")
    if train_rows:
        del predictions["session"]
    for system, pairs in predictions.items():
        print(f"{system}: F1 {compute_f1(pairs, data.truth):.1f}")
    print(cost)


if __name__ == "__main__":
    typer.run(main)
