"""The run's figures for Prometheus, worked out only when it asks."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from streamrect.web.board import Board

_OF_STAGES = {
    "frames": ("stage_frames", "Frames that a stage was given"),
    "busy_s": ("stage_busy_seconds", "Time that a stage spent on them"),
    "queued_s": ("stage_queued_seconds", "Time that they waited for it"),
}
_OF_CAMERAS = {
    "frames": "A camera's frames that entered the graph",
    "dropped": "Those that were dropped at the entrance",
    "corrupt": "Those that came damaged",
    "lost": "Those that were in the graph when a worker was lost",
}


class Metrics(Collector):
    def __init__(self, board: Board) -> None:
        self._board = board

    def collect(self) -> Iterator[Metric]:
        board = self._board
        yield GaugeMetricFamily("streamrect_up", "Whether all workers work", board.is_healthy())
        if (status := board.status) is None:
            return
        yield CounterMetricFamily("streamrect_restarts", "Of the workers", status.restarts)
        yield CounterMetricFamily("streamrect_refused_messages", "Between workers", status.refused)
        stages, cameras = board.stages(), status.cameras
        for key, (name, about) in _OF_STAGES.items():
            family = CounterMetricFamily(f"streamrect_{name}", about, labels=["stage"])
            for stage in stages:
                family.add_metric([stage["name"]], stage[key])
            yield family
        for key, about in _OF_CAMERAS.items():
            family = CounterMetricFamily(f"streamrect_camera_{key}", about, labels=["source"])
            for source, counts in cameras.items():
                family.add_metric([source], counts[key])
            yield family
        up = GaugeMetricFamily("streamrect_camera_up", "Whether it is connected", labels=["source"])
        for source in cameras:
            up.add_metric([source], status.states.get(source, "").startswith("connected"))
        yield up
