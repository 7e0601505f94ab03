"""A real Ray cluster of several nodes on this machine."""

import os
import socket
from contextlib import contextmanager

import pytest


@contextmanager
def cluster_of(*cores, **head):
    """A head without cores, and a node for each number."""
    if [name for _, name in socket.if_nameindex() if name != "lo" and _is_up(name)]:
        pytest.skip("Ray listens on every interface: run in `unshare -rn`, as .ci/run does")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    utils = pytest.importorskip("ray.cluster_utils", reason="needs the `ray` extra")
    small = {"object_store_memory": 100 << 20}
    cluster = utils.Cluster(
        True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small, **head}
    )
    cluster.grow = lambda count=1: cluster.add_node(num_cpus=count, **small)
    try:
        for count in cores:
            cluster.grow(count)
        yield cluster
    finally:
        cluster.shutdown()


def _is_up(name):
    """A new namespace may hold tunnels that are down."""
    with os.popen(f"ip -o link show dev {name} up") as shown:
        return bool(shown.read())
