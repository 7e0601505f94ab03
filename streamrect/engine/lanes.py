"""Using more cores than a chain has workers: copies of the chain, each with a share of the work.

The work comes in parts: a still, a camera, a short video, or a stretch of a long one. Where a
video is cut depends on the file alone, so the number of lanes never changes a result.
"""

import heapq
import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from streamrect.engine.graph import Graph, Node
from streamrect.stage import SourceInfo

_MOST_LANES = 16
_FILES_PER_LANE = 4
"""Of stills. With fewer, a lane takes longer to start than it saves."""
_STILL_S = 0.1
"""A still is about as much work as this much video."""


class Part(Struct, frozen=True):
    number: int
    """Its place among those of its source stage."""
    lane: int
    source: SourceInfo


def spread(
    graph: Graph, sources: Mapping[str, Sequence[SourceInfo]], cores: int
) -> tuple[Graph, dict[str, list[Part]]]:
    """The graph with its lanes, and each source stage's parts."""
    nodes = {node.name: node for node in graph.nodes}
    parts = {}
    for origin, found in sources.items():
        chain = graph.chain(origin)
        joined = graph.is_joined(origin)
        pieces = [piece for each in found for piece in cut(each, joined)]
        most = graph.settings.lanes or min(math.ceil(cores / len(sources)), _MOST_LANES)
        lanes = min(_useful_lanes(graph, chain, pieces), most)
        if lanes > 1:
            nodes |= {node.name: replace(node, worker=origin, lanes=lanes) for node in chain}
        parts[origin] = _deal(pieces, max(lanes, 1))
    return replace(graph, nodes=tuple(nodes.values())), parts


def cut(source: SourceInfo, joined: bool, *, whole: bool = False) -> list[SourceInfo]:
    """Its parts that are still to do. One that is left `whole` keeps its cuts, for later."""
    first_s, last_s = source.span_s
    done_s = source.earlier.time_s if source.earlier and source.kind != "live" else 0
    kept_s = source.cuts_s if whole and not joined else ()
    spans_s = pairwise((first_s, *(source.cuts_s if joined else ()), last_s))
    return [
        replace(source, span_s=span_s, cuts_s=kept_s) for span_s in spans_s if span_s[0] >= done_s
    ]


def _useful_lanes(graph: Graph, chain: Sequence[Node], pieces: Sequence[SourceInfo]) -> int:
    if graph.settings.placement != "auto" or not chain[1:]:
        return 1
    cameras, stills, videos = (
        sum(piece.kind == kind for piece in pieces) for kind in ("live", "still", "video")
    )
    if cameras:
        return cameras
    # Parts are put back in order, and there is no room for the pixels of one that is early.
    if "picture" not in graph.unread(graph.children(chain[-1].name)):
        videos = min(videos, 1)
    return stills // _FILES_PER_LANE + videos


def _deal(pieces: Sequence[SourceInfo], lanes: int) -> list[Part]:
    """Each goes to the lane that has least so far."""
    loads = [(0, 0.0, lane) for lane in range(lanes)]
    parts = []
    for number, piece in enumerate(pieces):
        cameras, length_s, lane = loads[0]
        load = cameras + (piece.kind == "live"), length_s + max(piece.length_s, _STILL_S), lane
        heapq.heapreplace(loads, load)
        parts.append(Part(number, lane, piece))
    return parts
