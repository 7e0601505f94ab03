"""What a node is told. It travels as bytes, so that Ray has nothing to show or log of it."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
from msgspec import Struct

from streamrect.engine import messages
from streamrect.engine.graph import Graph
from streamrect.stage import Earlier, SourceInfo


class Order(Struct, frozen=True):
    graph: Graph
    sources: dict[str, list[SourceInfo]]
    out: str
    """The run's folder, or its URL."""
    directory: bytes
    """The command's own, which relative names are from."""

    def encode(self) -> bytes:
        return messages.encode_struct(self)

    @staticmethod
    def take(data: bytes) -> "Order":
        """On the node."""
        order = messages.decode_struct(data, Order)
        with suppress(OSError):  # Cameras and buckets need none.
            os.chdir(order.directory)
        cv2.setNumThreads(1)
        return order


def order_for(
    graph: Graph, origin: str, own: Sequence[SourceInfo], out: str, *, alone: bool
) -> Order:
    """Unless it is `alone` in the run, sinks are told of one more, to name files as for many."""
    sources: dict[str, list[SourceInfo]] = {node.name: [] for node in graph.nodes if not node.after}
    others = SourceInfo(name="", kind="video", earlier=Earlier(0, math.inf, 0))
    sources[origin] = [*own] if alone else [*own, others]
    return Order(graph, sources, out, bytes(Path.cwd()))
