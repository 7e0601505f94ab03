"""Cameras in groups, which Ray places by their cost, and places again when their node is lost.

The command fetches each group's findings from one station, and from no other. So a copy that
lingers on a node that was given up can publish nothing.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Any

import ray
from msgspec.structs import replace

from streamrect.cluster.nodes import count_cluster_cores, living_nodes
from streamrect.cluster.orders import order_for
from streamrect.cluster.split import Split, unpack
from streamrect.cluster.station import Bulletin, Forward, Station
from streamrect.errors import StreamrectError
from streamrect.frame import Frame, TrackEnd
from streamrect.stage import Earlier, SourceInfo

_log = logging.getLogger(__name__)
_MOST_CAMERAS = 6
_USUAL_CORES = 0.15
"""Of one camera, until it has been measured."""
_MEASURE_FROM_S, _MEASURE_S = 10.0, 20.0
_SILENT_S, _PLACING_S, _SHUN_S, _STOPPING_S = 4.0, 20.0, 60.0, 4.0
_REPORT_S, _MOST_REPORTS_PER_S = 0.05, 300


@dataclass
class _Camera:
    source: SourceInfo
    latest: Frame | None = None
    heard_s: float = 0.0
    highest_track: int = 0
    open_tracks: dict[int, TrackEnd] = field(default_factory=dict)
    ended: bool = False

    def note(self, frame: Frame) -> None:
        self.latest, self.heard_s, self.ended = replace(frame), time.monotonic(), frame.last
        for face in frame.faces:
            fresh = TrackEnd(track=face.track, first_frame=frame.index, last_frame=0)
            end = self.open_tracks.setdefault(face.track, fresh)
            end.last_frame, end.shot = frame.index, face.shot or end.shot
            self.highest_track = max(self.highest_track, face.track)
        for end in frame.tracks_ended:
            self.open_tracks.pop(end.track, None)

    def outage(self, reason: str, last: bool) -> Iterator[Frame]:
        """Ends its tracks, each with its latest shot."""
        if self.latest and not self.ended:
            ends, self.open_tracks = [*self.open_tracks.values()], {}
            notice = replace(self.latest, interruption=True, last=last, outage=reason)
            yield replace(notice, faces=[], detections=[], tracks_ended=ends, preview=None)

    def carried_on(self) -> SourceInfo:
        if self.latest is None:
            return self.source
        time_s = self.latest.time_s + time.monotonic() - self.heard_s
        return replace(
            self.source, earlier=Earlier(self.latest.index + 1, time_s, self.highest_track)
        )


@dataclass(eq=False)
class _Group:
    origin: str
    cameras: dict[str, _Camera]
    cores: float
    station: Any = None
    node: str = ""
    asked_s: float = 0.0
    placed_s: float = 0.0
    gauge: tuple[float, float] | None = None
    """A moment, and its workers' processor time by then."""
    moved_for_cost: bool = False
    bulletin: Bulletin = field(default_factory=lambda: Bulletin([], False, ""))


class Fleet:
    def __init__(self, split: Split, sources: Mapping[str, Sequence[SourceInfo]], out: str) -> None:
        graph = split.near_with(Forward)
        outlet = replace(graph.nodes[-1], table={"unread": sorted(graph.nodes[-1].unread)})
        self._graph, self._out = replace(graph, nodes=(*graph.nodes[:-1], outlet)), out
        count = sum(map(len, sources.values()))
        size = min(math.ceil(count / count_cluster_cores()), _MOST_CAMERAS)
        self.groups = [
            _Group(origin, {each.name: _Camera(each) for each in own}, _USUAL_CORES * len(own))
            for origin, found in sources.items()
            for own in (found[first:][:size] for first in range(0, len(found), size))
        ]
        self.earlier: dict[str, Counter[str]] = {}
        """Each camera's losses on the stations before its present one."""
        self.moves = 0
        self._report_s = max(_REPORT_S, len(self.groups) / _MOST_REPORTS_PER_S)
        self._shunned: dict[str, float] = {}
        self._asked: dict[Any, _Group] = {}

    def results(self, stop: Event, is_watched: Callable[[], bool]) -> Iterator[list[Frame]]:
        """Frames as they come, and none now and then."""
        deadline_s = math.inf
        for group in self.groups:
            self._place(group)
        while self._asked and time.monotonic() < deadline_s:
            if stop.is_set():
                deadline_s = min(deadline_s, time.monotonic() + _STOPPING_S)
            asked = list(self._asked)
            ray.wait(asked, timeout=0.2)
            frames: list[Frame] = []
            ready, late = ray.wait(asked, num_returns=len(asked), timeout=0)
            for reply in late:
                group = self._asked[reply]
                if time.monotonic() > group.asked_s + (_SILENT_S if group.node else _PLACING_S):
                    frames += self._move(self._asked.pop(reply), "its node is silent", shun=True)
            for reply in ready:
                frames += self._take(self._asked.pop(reply), reply, is_watched(), stop.is_set())
            yield frames
        cameras = (camera for group in self.groups for camera in group.cameras.values())
        yield [
            frame for camera in cameras for frame in camera.outage("the run has ended", last=True)
        ]

    def _take(self, group: _Group, reply: Any, watched: bool, stop: bool) -> list[Frame]:
        try:
            news: Bulletin | str = ray.get(reply)
        except ray.exceptions.RayError:
            return self._move(group, "its node or its process was lost", shun=True)
        frames = []
        if isinstance(news, str):
            group.node = news
        else:
            group.bulletin, frames = news, list(unpack(news.frames))
            for frame in frames:
                group.cameras[frame.source].note(frame)
            if news.error:
                raise StreamrectError(news.error)
            if news.done:
                return frames
            if self._has_outgrown(group):
                group.moved_for_cost = True
                return frames + self._move(group, "it needs more cores", shun=False)
        group.asked_s = time.monotonic()
        self._asked[group.station.report.remote(self._report_s, watched, stop)] = group
        return frames

    def _has_outgrown(self, group: _Group) -> bool:
        """Measures it once on each station. A later placing goes by that, whatever its cause."""
        now_s, cpu_s = time.monotonic(), group.bulletin.cpu_s
        if group.gauge is None and now_s > group.placed_s + _MEASURE_FROM_S:
            group.gauge = now_s, cpu_s
        if not (group.gauge and now_s > group.gauge[0] + _MEASURE_S):
            return False
        reserved, used = group.cores, (cpu_s - group.gauge[1]) / (now_s - group.gauge[0])
        group.cores, group.gauge = max(1.2 * used, 0.02), (math.inf, 0)
        return used > 1.5 * reserved and not group.moved_for_cost

    def _move(self, group: _Group, reason: str, *, shun: bool) -> list[Frame]:
        ray.kill(group.station)
        if shun and group.node:
            self._shunned[group.node] = time.monotonic() + _SHUN_S
        for name, counts in group.bulletin.cameras.items():
            self.earlier.setdefault(name, Counter()).update(counts)
        self.moves += 1
        _log.warning("moving %s: %s", ", ".join(group.cameras), reason)
        group.bulletin = Bulletin([], False, "", states=dict.fromkeys(group.cameras, "being moved"))
        self._place(group)
        return [
            frame for camera in group.cameras.values() for frame in camera.outage(reason, False)
        ]

    def _place(self, group: _Group) -> None:
        alive = set(living_nodes())
        shunned = {node for node, until_s in self._shunned.items() if time.monotonic() < until_s}
        elsewhere = (
            {"ray.io/node-id": f"!in({','.join(shunned)})"} if shunned and alive - shunned else {}
        )
        cores = math.ceil(group.cores) if group.cores > 1 else round(group.cores, 2)
        # A camera on a crowded node drops frames. One that waits for room would show none.
        crowded = group.station and not group.node
        options = {"num_cpus": 0 if crowded else cores, "label_selector": elsewhere or None}
        group.station = (
            ray.remote(Station).options(**options, scheduling_strategy="SPREAD").remote()
        )
        own = [camera.carried_on() for camera in group.cameras.values() if not camera.ended]
        order = order_for(self._graph, group.origin, own, self._out, alone=False)
        group.node, group.gauge = "", None
        group.placed_s = group.asked_s = time.monotonic()
        self._asked[group.station.start.remote(order.encode(), math.ceil(group.cores))] = group
