"""What the sink tells the server about one camera, or about the files."""

from msgspec import Struct


class ShotView(Struct, frozen=True):
    key: str
    quality: float
    final: bool


class TrackView(Struct, frozen=True):
    key: str
    track: int
    color: tuple[int, int, int]
    ended: bool
    shots: list[ShotView]
    series: dict[str, list[float | None]]
    """`time_s`, and each angle with its `raw_` one. Empty for all but the latest few tracks."""


class Panel(Struct, frozen=True):
    number: int
    source: str
    tracks: list[TrackView] | None = None
    """None if they are as before."""
    pictures: dict[str, bytes] = {}
    """JPEG: the shots that have not been sent yet, by key, and under "" the source's own."""
