"""Joining a cluster, and making sure of every node before any work starts."""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from streamrect.cluster.orders import Order
from streamrect.engine.wording import describe
from streamrect.errors import StreamrectError, UsageError
from streamrect.files import write_atomically
from streamrect.run_folder import MARKER

_PATIENCE_S = 120


@contextmanager
def connected(address: str) -> Iterator[None]:
    if address in ("", "local"):  # Ray would start a cluster that listens on every interface.
        raise UsageError("--cluster takes the address that `ray start --head` gives, or auto")
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    own_handler = signal.getsignal(signal.SIGTERM)
    try:
        host, _, port = address.removeprefix("ray://").rpartition(":")
        if host:  # Ray would go on trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, configure_logging=True)
    except (OSError, ValueError, RuntimeError) as error:
        raise StreamrectError(f"cannot join the cluster at {address}: {describe(error)}") from None
    signal.signal(signal.SIGTERM, own_handler)
    try:
        with redirect_stdout(sys.stderr):  # Ray prints there when a node dies, amid any records.
            yield
    finally:
        ray.shutdown()


def count_cluster_cores() -> int:
    return max(int(ray.cluster_resources().get("CPU", 1)), 1)


def living_nodes() -> dict[str, Any]:
    return {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}  # type: ignore[no-untyped-call]


def check_nodes(order: Order) -> None:
    """Give each the weights that it lacks, and name all that lack anything else."""
    files = ray.put([item.path().read_bytes() for item in order.graph.weights()])
    checks = {}
    for key, node in living_nodes().items():
        if node["Resources"].get("CPU"):
            there = NodeAffinitySchedulingStrategy(key, soft=False)
            task = ray.remote(_check_node).options(num_cpus=0, scheduling_strategy=there)
            name = "{NodeManagerHostname} ({NodeManagerAddress}, {NodeID:.8})".format(**node)
            checks[key, name] = task.remote(order.encode(), files, version("streamrect"))
    faults = []
    for (key, name), check in checks.items():
        try:
            fault = ray.get(check, timeout=_PATIENCE_S)
        except ray.exceptions.RayError as error:
            fault = f"it cannot run streamrect: {str(error).strip().splitlines()[-1]}"
        if fault and key in living_nodes():  # One that has just died gets no work anyway.
            faults.append(f"the node {name}: {fault}")
    if faults or not checks:
        raise StreamrectError("; ".join(faults) or "the cluster has no node with cores")


def _check_node(data: bytes, files: list[bytes], wanted: str) -> str:
    if version("streamrect") != wanted:
        return f"it has streamrect {version('streamrect')}, and not {wanted}"
    try:
        order = Order.take(data)
        for node in order.graph.nodes:
            node.options()
        for item, content in zip(order.graph.weights(), files, strict=True):
            if item.state() != "ready":
                item.path().parent.mkdir(parents=True, exist_ok=True)
                write_atomically(item.path(), content)
        for source in (each for found in order.sources.values() for each in found):
            if source.name and not source.address and not Path(source.name).is_file():
                return f"it does not see {source.name}; inputs must be on a shared path"
        if order.graph.outputs() and "://" not in order.out:
            if not Path(order.out, MARKER).exists():
                return f"it does not see this run in {order.out}; --out must be on a shared path"
            NamedTemporaryFile(dir=order.out).close()
    except (StreamrectError, OSError) as error:
        return describe(error)
    return ""
