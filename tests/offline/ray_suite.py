"""Two Ray nodes on loopback. `make test-ray` runs it."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest
from pyarrow.parquet import read_table

from battleship.benchmarks.common.ray_cluster import start_loopback_cluster
from battleship.clients import InvalidInput, Unavailable
from battleship.offline import link, score

PART_SIZE = 250


@pytest.fixture(scope="module")
def cluster():
    with start_loopback_cluster() as cluster:
        yield cluster


def read_output(output):
    return {path.relative_to(output): read_table(path) for path in output.rglob("*.*")}


def link_in_process(exported, output):
    linked = link(exported.model, *exported.data, output=output, part_size=PART_SIZE)
    assert linked.match_count > 100
    return read_output(output)


def wait_for_busy_worker(node):
    """Return a worker process of `node` once one is running a task."""
    raylet, deadline = psutil.Process(node.all_processes["raylet"][0].process.pid), time.time() + 60
    while time.time() < deadline:
        for child in raylet.children():
            with suppress(psutil.NoSuchProcess):
                if "".join(child.cmdline()).startswith("ray::_call"):
                    return child
        time.sleep(0.005)
    raise TimeoutError("the node got no task")


def test_the_command_gives_the_matches_of_a_single_process(cluster, shops, command, tmp_path):
    options = "--part-size", PART_SIZE, "--ray", cluster.address
    process = command("link", shops.model, *shops.data, "-o", tmp_path / "ray", *options)
    assert process.returncode == 0, process.stderr
    assert read_output(tmp_path / "ray") == link_in_process(shops, tmp_path / "alone")


def test_only_a_running_cluster_is_joined(cluster, shops, tmp_path):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        dead = f"127.0.0.1:{held.getsockname()[1]}"
        for address, error in (("local", InvalidInput), ("", InvalidInput), (dead, Unavailable)):
            with pytest.raises(error, match="Ray cluster"):
                link(shops.model, *shops.data, output=tmp_path / "out", ray_address=address)
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def connected(cluster):
    """One connection for the remaining tests, since each new one starts new workers."""
    import ray

    cluster.connect()
    yield cluster
    ray.shutdown()


def test_scores_are_the_same_and_an_error_keeps_its_message(connected, shops, files, tmp_path):
    rows = [
        {f"{side}_{name}": value for side in ("left", "right") for name, value in row.items()}
        | {"right_price": "9.99"}
        for row in shops.tables[0]
    ]
    pairs = files.write(tmp_path / "pairs", rows)
    for name, address in (("alone", None), ("ray", connected.address)):
        score(shops.model, pairs, output=tmp_path / name, part_size=100, ray_address=address)
    assert read_output(tmp_path / "ray") == read_output(tmp_path / "alone") != {}

    twice = shops.data[0], files.write(tmp_path / "twice", shops.tables[1] * 2)
    with pytest.raises(InvalidInput, match="2 rows have the id"):
        link(shops.model, *twice, output=tmp_path / "refused", ray_address=connected.address)
    assert not list(tmp_path.glob("*refused*"))


def test_a_killed_worker_and_a_lost_node_change_nothing(connected, people_register, tmp_path):
    [second], fault_futures = connected.worker_nodes, []
    faults = {
        "blocking and scoring": lambda: wait_for_busy_worker(connected.head_node).kill(),
        "finding competing pairs": lambda: connected.remove_node(second, allow_graceful=False),
    }
    with ThreadPoolExecutor() as executor:

        def inject_fault(progress):
            if progress.done == 1 and progress.stage in faults:
                fault_futures.append(executor.submit(faults.pop(progress.stage)))

        options = {
            "part_size": PART_SIZE,
            "ray_address": connected.address,
            "on_progress": inject_fault,
        }
        link(people_register.model, *people_register.data, output=tmp_path / "ray", **options)
    assert [future.result() for future in fault_futures] == [None, None]
    assert read_output(tmp_path / "ray") == link_in_process(people_register, tmp_path / "alone")
