"""Renders the report: one HTML page that needs nothing else."""

from base64 import b64encode
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from streamrect.arrays import Pixels
from streamrect.outputs import plots
from streamrect.outputs.history import RunHistory
from streamrect.outputs.images import encode_image
from streamrect.outputs.palette import track_color
from streamrect.stage import SourceInfo

_MAX_NAMED_SOURCES = 20


def render_report(history: RunHistory, sources: Sequence[SourceInfo]) -> str:
    order = {source.name: place for place, source in enumerate(sources)}
    stills = {source.name for source in sources if source.kind == "still"}
    tracks = sorted(history.finish(), key=lambda track: (order[track.source], track.track))
    empty = [source.name for source in sources if source.name not in history.sources_with_faces]

    environment = Environment(
        loader=PackageLoader("streamrect.outputs"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        clock=_clock, counted=_counted, data_uri=_data_uri, track_color=track_color
    )
    return environment.get_template("report.html").render(
        run=history,
        sources=sources,
        moving=[track for track in tracks if track.source not in stills],
        still=[track for track in tracks if track.source in stills],
        empty=empty[:_MAX_NAMED_SOURCES],
        empty_count=len(empty),
        plots=plots,
    )


def _clock(time_s: float) -> str:
    minutes, tenths = divmod(round(max(time_s, 0) * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _data_uri(pixels: Pixels) -> str:
    return f"data:image/jpeg;base64,{b64encode(encode_image(pixels, '.jpg')).decode()}"
