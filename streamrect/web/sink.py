"""The `web` sink. While nobody watches, it only keeps references to the latest findings."""

import os
import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count

import cv2
import msgspec
from msgspec.structs import replace

from streamrect.errors import UsageError
from streamrect.frame import Frame, Shot
from streamrect.outputs.history import Sample
from streamrect.outputs.images import encode_image
from streamrect.outputs.overlay import Overlay
from streamrect.outputs.palette import track_color
from streamrect.picture import Picture
from streamrect.publishing.address import Address
from streamrect.stage import Options, SourceInfo, Stage
from streamrect.web.panel import Panel, ShotView, TrackView

_MOST_TRACKS, _PLOTTED_TRACKS, _MOST_SHOTS, _MOST_SAMPLES = 8, 3, 6, 150
_SAMPLE_S, _TRACKS_S = 0.06, 0.5
_PICTURE_S, _PICTURES_PER_S, _PICTURE_PX = 0.08, 40, 800
_ANGLES = {"pose": ("yaw", "pitch", "roll"), "light": ("azimuth", "elevation")}
_LEAST_TOKEN = 16


class WebOptions(Options, frozen=True, kw_only=True):
    address: str | int = "127.0.0.1:8570"
    """IP:PORT, or a port alone. Any but loopback needs a token."""
    token_env: str = "STREAMRECT_WEB_TOKEN"
    """The environment variable that holds the token. If it is set, loopback needs it too."""
    hosts: tuple[str, ...] = ()
    """The names by which browsers may reach it, besides localhost and IP addresses."""

    def place(self) -> Address:
        text = str(self.address).removeprefix("http://").removesuffix("/")
        try:
            place = Address.parse(text if text.isdigit() else f"tcp://{text}")
        except UsageError:
            place = None
        if place is None or place.ip is None:
            raise UsageError("web.address is IP:PORT, such as 127.0.0.1:8570, or a port alone")
        return place

    def token(self) -> str:
        return os.environ.get(self.token_env, "")


@dataclass
class _Track:
    number: int
    samples: deque[Sample] = field(default_factory=lambda: deque(maxlen=_MOST_SAMPLES))
    shots: deque[tuple[ShotView, Shot]] = field(default_factory=lambda: deque(maxlen=_MOST_SHOTS))
    ended: bool = False


@dataclass
class _Watch:
    number: int
    source: str
    tracks: dict[str, _Track] = field(default_factory=dict)
    sent: set[str] = field(default_factory=set)
    picture_due_s: float = 0.0
    tracks_due_s: float = 0.0


class Web(Stage[WebOptions]):
    """Serves the dashboard, /metrics and /healthz."""

    per_source = False
    before = ()

    @classmethod
    def unread(cls, options: WebOptions) -> frozenset[str]:
        """While someone watches, the engine sends a few pictures a second all the same."""
        return frozenset({"picture", "landmarks"})

    @classmethod
    def check(cls, options: WebOptions, sources: Sequence[SourceInfo]) -> None:
        if not (options.place().is_loopback or len(options.token()) >= _LEAST_TOKEN):
            raise UsageError(
                f"web.address is not loopback, so it needs a token of {_LEAST_TOKEN} characters "
                "or more in the environment variable that web.token_env names: by default, "
                "STREAMRECT_WEB_TOKEN"
            )

    def start(self) -> None:
        cameras = [source.name for source in self.context.sources if source.kind == "live"]
        self._watches = {name: _Watch(number, name) for number, name in enumerate(cameras)}
        self._files = _Watch(len(cameras), "")
        self._keys = (f"{os.getpid()}-{serial}" for serial in count())

    def process(self, frame: Frame) -> Iterable[Frame]:
        watch = self._watches.get(frame.source, self._files)
        watch.source = frame.source
        self._remember(watch, frame)
        if self.context.window.is_watched():
            self._show(watch, frame)
        yield frame

    def tick(self) -> None:
        for watch in (*self._watches.values(), self._files):
            if not self.context.window.is_watched():
                watch.sent.clear()
            elif watch.source:  # A camera that is down still has its latest tracks.
                self._show(watch, None)

    def _remember(self, watch: _Watch, frame: Frame) -> None:
        tracks = watch.tracks
        for face in frame.faces:
            if (key := f"{frame.source} {face.track}") not in tracks:
                if len(tracks) >= _MOST_TRACKS and (old := [k for k in tracks if tracks[k].ended]):
                    del tracks[old[0]]
                if len(tracks) >= _MOST_TRACKS:
                    continue
                tracks[key] = _Track(face.track)
            track = tracks[key]
            if not track.samples or frame.time_s >= track.samples[-1].time_s + _SAMPLE_S:
                estimates = face.pose, face.light, face.raw_pose, face.raw_light
                track.samples.append(Sample(frame.time_s, *estimates))
            if face.shot and not (face.shot.routine and track.shots):
                track.shots.append(
                    (ShotView(next(self._keys), face.shot.quality, False), face.shot)
                )
        for end in frame.tracks_ended:
            if ended := tracks.get(f"{frame.source} {end.track}"):
                ended.ended = True
                if end.shot:
                    ended.shots.append(
                        (ShotView(next(self._keys), end.shot.quality, True), end.shot)
                    )

    def _show(self, watch: _Watch, frame: Frame | None) -> None:
        now_s, pictures, views = time.monotonic(), {}, None
        drawable = (
            frame and not frame.interruption and (frame.preview or not frame.picture.is_blank)
        )
        if frame and drawable and now_s >= watch.picture_due_s:
            watch.picture_due_s = now_s + max(_PICTURE_S, len(self._watches) / _PICTURES_PER_S)
            pictures[""] = frame.preview or preview(frame)
        if now_s >= watch.tracks_due_s:
            watch.tracks_due_s = now_s + _TRACKS_S
            latest = sorted(watch.tracks.items(), key=lambda item: not item[1].ended)[::-1]
            views = [
                _view(key, track, n < _PLOTTED_TRACKS) for n, (key, track) in enumerate(latest)
            ]
            shots = {view.key: shot for _, track in latest for view, shot in track.shots}
            pictures |= {
                k: encode_image(shots[k].frontal, ".jpg") for k in shots.keys() - watch.sent
            }
            watch.sent = set(shots)
        if pictures or views is not None:
            panel = Panel(watch.number, watch.source, views, pictures)
            self.context.window.show(msgspec.msgpack.encode(panel))


def _view(key: str, track: _Track, plotted: bool) -> TrackView:
    series: dict[str, list[float | None]] = {}
    if plotted and len(track.samples) > 1:
        series["time_s"] = [sample.time_s for sample in track.samples]
        for kind, angles in _ANGLES.items():
            for prefix in ("", "raw_"):
                estimates = [getattr(sample, prefix + kind) for sample in track.samples]
                for angle in angles:
                    values = [e and round(float(getattr(e, f"{angle}_deg")), 1) for e in estimates]
                    series[prefix + angle] = values
    shots = [replace(view, quality=round(float(view.quality), 2)) for view, _ in track.shots]
    return TrackView(key, int(track.number), track_color(track.number), track.ended, shots, series)


def preview(frame: Frame) -> bytes:
    picture = frame.picture
    zoom = min(_PICTURE_PX / max(picture.width, picture.height), 1)
    size = max(round(zoom * picture.width), 2), max(round(zoom * picture.height), 2)
    y, u, v = (cv2.resize(plane, size) for plane in (picture.y, picture.u, picture.v))
    faces = [replace(f, box_xywh=tuple(zoom * value for value in f.box_xywh)) for f in frame.faces]
    small = replace(frame, picture=Picture(y, u, v, picture.full_range, picture.matrix))
    small.faces, small.detections = faces, []
    return encode_image(Overlay(insets=False).draw(small).to_rgb(), ".jpg")
