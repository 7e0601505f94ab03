"""Reading a finished run's records and shots back from its folder."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import cv2
import msgspec
import numpy as np
from msgspec import Struct

from streamrect.arrays import Box, Pixels
from streamrect.errors import StreamrectError, UsageError
from streamrect.face.templates import TEMPLATES
from streamrect.frame import Shot
from streamrect.retention import EARLIER_LINES, LINES

_TEMPLATE_BY_SHAPE = {(t.side_px, t.side_px, 3): t.name for t in TEMPLATES.values()}


class Entry(Struct, frozen=True):
    """One of a record's `faces` or `tracks_ended`."""

    track: int
    box_xywh: Box = (0, 0, 0, 0)
    quality: float | None = None
    reasons: tuple[str, ...] = ()
    frontal: str | None = None
    aligned: str | None = None
    mask: str | None = None


class Record(Struct, frozen=True):
    schema: Literal[1]
    source: str
    frame: int
    time_s: float
    faces: list[Entry]
    tracks_ended: list[Entry]
    captured_unix_s: float | None = None


@dataclass
class RecordedTrack:
    source: str
    track: int
    time_s: float
    """When it was first seen."""
    captured_unix_s: float | None
    shots: dict[str, Entry] = field(default_factory=dict)
    """By file, since a still's one shot is named twice."""


def read_records(run: Path) -> Iterator[Record]:
    files = [*sorted(run.glob(f"{EARLIER_LINES}/*.jsonl")), *run.glob(LINES)]
    if not files:
        raise UsageError(f"{run} holds no {LINES}; name the folder that `streamrect run` wrote")
    decoder = msgspec.json.Decoder(Record)
    for file in files:
        with file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    yield decoder.decode(line)
                except msgspec.DecodeError as error:
                    raise StreamrectError(f"{file}, line {number}: {error}") from None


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
    return (read_shot(run, entry) for entry in track.shots.values())


def read_shot(run: Path, entry: Entry) -> Shot:
    frontal, aligned = (
        _read(run, name, cv2.IMREAD_COLOR_RGB) for name in (entry.frontal, entry.aligned)
    )
    mask = _read(run, entry.mask, cv2.IMREAD_GRAYSCALE)
    # Records do not name the template, but no two have the same size.
    template = _TEMPLATE_BY_SHAPE.get(aligned.shape, "another template")
    return Shot(frontal, aligned, mask, template, entry.quality or 0.0, entry.reasons)


def _read(run: Path, name: str | None, flags: int) -> Pixels:
    path = run / (name or "")
    content = path.read_bytes() if path.is_file() else b""
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if content else None
    if pixels is None:
        raise StreamrectError(f"{path}: the records name this shot, but it is missing or damaged")
    return pixels
