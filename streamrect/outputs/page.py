"""Renders the report: one HTML page that needs nothing else."""

import time
from base64 import b64encode
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

import cv2

from streamrect.arrays import Pixels
from streamrect.frame import Shot
from streamrect.outputs import plots
from streamrect.outputs.history import RunHistory
from streamrect.outputs.images import encode_image
from streamrect.outputs.palette import track_color
from streamrect.stage import SourceInfo

if TYPE_CHECKING:
    from jinja2 import Template

_MAX_NAMED_SOURCES = 20


def render_report(history: RunHistory, sources: Sequence[SourceInfo]) -> Iterator[str]:
    """In pieces, so that a live run never holds the whole page."""
    order = {source.name: place for place, source in enumerate(sources)}
    stills = {source.name for source in sources if source.kind == "still"}
    tracks = sorted(
        history.kept(), key=lambda track: (order[track.source], -track.seen_unix_s, track.track)
    )
    faceless = [name for name in order if name not in history.sources_with_faces]
    empty = {
        "No face found in": [name for name in faceless if name in history.sources_read],
        "No frame came from": [name for name in faceless if name not in history.sources_read],
    }

    return _template().generate(
        run=history,
        sources=sources,
        moving=[track for track in tracks if track.source not in stills],
        still=[track for track in tracks if track.source in stills],
        empty=empty,
        max_named=_MAX_NAMED_SOURCES,
        plots=plots,
        live=any(source.kind == "live" for source in sources),
        now_unix_s=time.time(),
    )


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # late, for a quicker start

    environment = Environment(
        loader=PackageLoader("streamrect.outputs"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        clock=_clock,
        counted=_counted,
        data_uri=_data_uri,
        track_color=track_color,
        date=_date,
        observed=_observed,
    )
    return environment.get_template("report.html")


def _observed(shot: Shot) -> Pixels:
    return cv2.multiply(shot.frontal, cv2.merge((shot.mask,) * 3), scale=1 / 255)


def _date(unix_s: float, pattern: str = "%F %T") -> str:
    return time.strftime(pattern, time.localtime(unix_s))


def _clock(time_s: float, epoch_unix_s: float | None) -> str:
    """The time of day on a camera, and otherwise the time into the file."""
    if epoch_unix_s is not None:
        return time.strftime("%H:%M:%S", time.localtime(epoch_unix_s + time_s))
    minutes, tenths = divmod(round(max(time_s, 0) * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _data_uri(pixels: Pixels) -> str:
    return f"data:image/jpeg;base64,{b64encode(encode_image(pixels, '.jpg')).decode()}"
