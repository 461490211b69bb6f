"""A Ray cluster of two nodes on loopback, which contacts no other host."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import psutil

# Ray reads these when it is imported.
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name: otherwise Ray swaps 127.0.0.1 for the address that leads outside.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
    "RAY_enable_metrics_collection": "0",
    # At Ray's usual low priority, workers starve on a busy machine.
    "RAY_worker_niceness": "0",
}
# Where it finds a TPU, Ray asks the cloud's metadata service about it.
_NODE = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "resources": {"TPU": 0}}


@contextmanager
def start_loopback_cluster() -> Iterator[Any]:
    """Yield a `ray.cluster_utils.Cluster` with one core on each node."""
    with ExitStack() as stack:
        # Ray's sockets need a short path.
        directory = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
        stack.enter_context(patch.dict(os.environ, _ENVIRONMENT, RAY_TMPDIR=directory))
        from ray.cluster_utils import Cluster

        # Even with no dashboard and no usage statistics, that server probes the metadata services.
        stack.enter_context(patch("ray._private.node.Node.start_api_server"))
        cluster = Cluster()
        stack.callback(cluster.shutdown)
        cluster.add_node(**_NODE, include_dashboard=False, no_monitor=True)
        cluster.add_node(**_NODE)
        yield cluster


def list_workers() -> list[psutil.Process]:
    """Return the workers of the cluster that this process started."""
    workers = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "".join(process.cmdline()).startswith("ray::"):
                workers.append(process)
    return workers
