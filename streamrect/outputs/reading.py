"""Reading a run's records and shots back from its folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import cv2
import msgspec
import numpy as np
from msgspec import Struct

from streamrect.arrays import Box, Pixels
from streamrect.errors import StreamrectError, UsageError
from streamrect.face.templates import TEMPLATES
from streamrect.frame import Face, Frame, Light, Pose, Shot, TrackEnd
from streamrect.picture import Picture
from streamrect.retention import EARLIER_LINES, LINES

_TEMPLATE_BY_SHAPE = {(t.side_px, t.side_px, 3): t.name for t in TEMPLATES.values()}
_PASSED_ON = "track", "box_xywh", "score", "pose", "light", "raw_pose", "raw_light", "camera_pose"


class Entry(Struct, frozen=True):
    """One of a record's `faces` or `tracks_ended`."""

    track: int
    box_xywh: Box = (0, 0, 0, 0)
    quality: float | None = None
    reasons: tuple[str, ...] = ()
    frontal: str | None = None
    aligned: str | None = None
    mask: str | None = None
    score: float = 0.0
    pose: Pose | None = None
    light: Light | None = None
    raw_pose: Pose | None = None
    raw_light: Light | None = None
    camera_pose: Pose | None = None
    first_frame: int = 0
    last_frame: int = 0
    extras: dict[str, Any] = {}


class Record(Struct, frozen=True):
    schema: Literal[1]
    source: str
    frame: int
    time_s: float
    faces: list[Entry]
    tracks_ended: list[Entry]
    captured_unix_s: float | None = None
    width: int = 1
    height: int = 1
    extras: dict[str, Any] = {}


def read_records(run: Path) -> Iterator[Record]:
    """All of them, also while the run goes on."""
    files = [*sorted(run.glob(f"{EARLIER_LINES}/*.jsonl")), *run.glob(LINES)]
    if not files:
        raise UsageError(f"{run} holds no {LINES}; name the folder that `streamrect run` wrote")
    kept = filter(Path.exists, files)  # A live run deletes its oldest meanwhile.
    return (record for file in kept for record, _ in read_lines(file))


def read_lines(file: Path) -> Iterator[tuple[Record, int]]:
    """Each with the place in the file where it begins. One that is half written is left out."""
    decoder, place = msgspec.json.Decoder(Record), 0
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                yield decoder.decode(line), place
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                if line.endswith(b"\n"):
                    raise StreamrectError(f"{file}, line {number}: {error}") from None
            place += len(line)


def replayed(run: Path, *, with_shots: bool) -> Iterator[Frame]:
    """The records as frames again, with blank pictures, for a sink that is resumed."""

    def shot(entry: Entry) -> Shot | None:
        return read_shot(run, entry) if with_shots and entry.frontal else None

    for record in read_records(run):
        picture = Picture.blank((record.width, record.height))
        frame = Frame(
            source=record.source, index=record.frame, time_s=record.time_s, picture=picture
        )
        for entry in record.faces:
            fields = {name: getattr(entry, name) for name in (*_PASSED_ON, "quality", "reasons")}
            frame.faces.append(Face(**fields, shot=shot(entry), extras=entry.extras))
        frame.tracks_ended = [
            TrackEnd(
                track=e.track, first_frame=e.first_frame, last_frame=e.last_frame, shot=shot(e)
            )
            for e in record.tracks_ended
        ]
        frame.extras = record.extras
        yield frame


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
