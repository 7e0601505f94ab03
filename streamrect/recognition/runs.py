"""A finished run's tracks, each with its shots."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from streamrect.errors import StreamrectError
from streamrect.frame import Shot
from streamrect.outputs.reading import Entry, read_records, read_shot
from streamrect.retention import EARLIER_LINES, SHOTS


@dataclass
class RecordedTrack:
    source: str
    track: int
    time_s: float
    """When it was first seen."""
    captured_unix_s: float | None
    shots: dict[str, Entry] = field(default_factory=dict)
    """By file, since a still's one shot is named twice."""


def read_tracks(run: Path) -> Iterator[RecordedTrack]:
    """In the order that they ended. Those that a killed run left open come last."""
    tracks: dict[tuple[str, int], RecordedTrack] = {}
    for record in read_records(run):
        for entry in record.faces + record.tracks_ended:
            key = record.source, entry.track
            fresh = RecordedTrack(*key, record.time_s, record.captured_unix_s)
            track = tracks.setdefault(key, fresh)
            if entry.frontal:
                track.shots[entry.frontal] = entry
        for end in record.tracks_ended:
            yield tracks.pop((record.source, end.track))
    yield from tracks.values()


def read_shots(run: Path, track: RecordedTrack) -> Iterator[Shot]:
    for name, entry in track.shots.items():
        try:
            yield read_shot(run, entry)
        except StreamrectError:
            # A camera's run may have just deleted its oldest hour, with the records first.
            folder = PurePosixPath(name).parent.name
            if folder == SHOTS or (run / EARLIER_LINES / f"{folder}.jsonl").exists():
                raise
