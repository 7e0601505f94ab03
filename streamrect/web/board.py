"""What the server knows. The supervisor's thread writes it, and the server's reads it."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec

from streamrect.engine.status import Status
from streamrect.web.panel import Panel, TrackView

_WATCHED_S = 3.0
"""After the page's latest request."""
_SILENT_S = 10.0


@dataclass(frozen=True)
class Seen:
    source: str
    tracks: list[TrackView] = field(default_factory=list)
    pictures: dict[str, bytes] = field(default_factory=dict)
    serial: int = 0
    """Counts the source's own pictures."""


class Board:
    def __init__(self) -> None:
        self.status: Status | None = None
        self.panels: dict[int, Seen] = {}
        self._asked_s = -math.inf

    def is_watched(self) -> bool:
        return time.monotonic() < self._asked_s + _WATCHED_S

    def note(self, status: Status) -> None:
        self.status = status

    def take(self, data: bytes) -> None:
        news = msgspec.msgpack.decode(data, type=Panel)
        seen = self.panels.get(news.number, Seen(news.source))
        tracks = seen.tracks if news.tracks is None else news.tracks
        shown = {"", *(shot.key for track in tracks for shot in track.shots)}
        pictures = {k: jpeg for k, jpeg in (seen.pictures | news.pictures).items() if k in shown}
        serial = seen.serial + ("" in news.pictures)
        seen = replace(seen, source=news.source, tracks=tracks, pictures=pictures, serial=serial)
        self.panels = self.panels | {news.number: seen}

    def is_healthy(self) -> bool:
        """Every worker is at work. A camera that is down is waited for, and does not count."""
        heard_s = list(self.status.heard_s.values()) if self.status else []
        everyone = bool(self.status) and len(heard_s) == len(self.status.workers)  # type: ignore[union-attr]
        return everyone and time.monotonic() - min(heard_s) < _SILENT_S

    def stages(self) -> list[dict[str, Any]]:
        """Each stage's totals, over its lanes."""
        if self.status is None:
            return []
        totals = {node.name: Counter[str]() for node in self.status.graph.nodes}
        for (_, stage), timing in self.status.timings.copy().items():
            totals[stage].update(msgspec.structs.asdict(timing))
        cameras = self.status.cameras
        return [
            {
                "name": node.name,
                "after": node.after,
                "workers": node.workers,
                "dropped": sum(dropped),
            }
            | {key: totals[node.name][key] for key in ("frames", "busy_s", "queued_s")}
            for node in self.status.graph.nodes
            for own in [self.status.by_origin.get(node.name, ())]
            for dropped in [[cameras[s.name]["dropped"] for s in own if s.name in cameras]]
        ]

    def state(self) -> dict[str, Any]:
        """For the page. Asking for it is what makes the sink look on."""
        self._asked_s = time.monotonic()
        status = self.status
        if status is None:
            return {"healthy": False, "at_s": 0, "frames": 0, "stages": [], "panels": []}
        cameras, heard_s = status.cameras, list(status.heard_s.values()) or [0]
        panels = [
            {"number": number, "source": seen.source, "tracks": seen.tracks, "serial": seen.serial}
            | {"state": status.states.get(seen.source), "counts": cameras.get(seen.source, {})}
            for number, seen in sorted(self.panels.items())
        ]
        return {
            "healthy": self.is_healthy(),
            "at_s": sum(heard_s) / len(heard_s),
            "frames": status.frames,
            "share": status.share,
            "restarts": status.restarts,
            "stages": self.stages(),
            "panels": panels,
        }
