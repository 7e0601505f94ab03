"""Copies of a finished run's annotated videos, pictures and report, with names on them.

They are made from the run's own outputs, so its inputs may be long gone.
"""

import html
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from streamrect.errors import UsageError
from streamrect.media.convert import to_pictures
from streamrect.media.decode import VideoFile
from streamrect.outputs.canvas import Canvas, Sprite, even
from streamrect.outputs.images import encode_image
from streamrect.outputs.palette import INK, track_color
from streamrect.outputs.reading import Entry, read_records
from streamrect.outputs.video import VideoWriter, frame_times_s
from streamrect.picture import ColorMatrix, Picture
from streamrect.retention import VIDEOS
from streamrect.run_folder import claim_run_folder

_OUTPUTS = ("annotated.mp4", VIDEOS, "report.html")

Labels = Mapping[tuple[str, int], str]
"""By source and track."""
Captions = Sequence[tuple[Entry, str]]
"""One frame's faces, with their labels."""

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_MOST_LETTERS = 32
_ROUNDING_S = 1e-4
# A video's tracks follow its heading, while a still's tag is followed by its source.
_HEADING_OR_TAG = re.compile(
    r"<h2><bdi>(?P<video>[^<]*)</bdi>"
    r'|<span class="tag"[^>]*>(?:Track )?(?P<track>\d+)(?=</span>(?:\s*<bdi>(?P<still>[^<]*))?)'
)


@dataclass
class _Script:
    """One source's captions, frame by frame."""

    times_s: list[float] = field(default_factory=list)
    frames: list[Captions] = field(default_factory=list)

    def at(self, time_s: float) -> Captions:
        row = bisect_left(self.times_s, time_s - _ROUNDING_S)
        found = row < len(self.times_s) and self.times_s[row] <= time_s + _ROUNDING_S
        return self.frames[row] if found else []


def write_named(run: Path, labels: Labels, out: Path) -> list[Path]:
    """Earlier copies in `out` are replaced, and nothing else is."""
    outputs = [name for name in _OUTPUTS if (run / name).exists()]
    if not outputs:
        raise UsageError(f"{run} has no annotated video or report to put the names on")
    with claim_run_folder(out, outputs, (), overwrite=True):
        _write_copies(run, labels, out)
    return [out / name for name in outputs if (out / name).exists()]


def _write_copies(run: Path, labels: Labels, out: Path) -> None:
    if (run / "report.html").exists():
        page = _named_report((run / "report.html").read_text(encoding="utf-8"), labels)
        (out / "report.html").write_text(page, encoding="utf-8")

    scripts: defaultdict[str, _Script] = defaultdict(_Script)
    stems = {}
    for record in read_records(run):
        script = scripts[record.source]
        script.times_s.append(record.time_s)
        # A run that still goes on has begun tracks since they were labelled.
        known = (face for face in record.faces if (record.source, face.track) in labels)
        script.frames.append([(face, labels[record.source, face.track]) for face in known])
        for face in record.faces:
            if face.frontal:
                stems[record.source] = PurePosixPath(face.frontal).name.partition(".")[0]
    for source, stem in stems.items():
        for original, captions in _annotated(run, stem, scripts[source]):
            copy = out / original.relative_to(run)
            copy.parent.mkdir(parents=True, exist_ok=True)
            _write_copy(original, captions, copy)


def _annotated(run: Path, stem: str, script: _Script) -> Iterator[tuple[Path, list[Captions]]]:
    """A source's files, each with the captions of its own frames."""
    for name in ("annotated.mp4", f"{VIDEOS}/{stem}.mp4", f"{VIDEOS}/{stem}.jpg"):
        if (run / name).exists():
            yield run / name, script.frames
    # A camera's segments and records are deleted apart, and a kill leaves them unequally long.
    for segment in sorted((run / VIDEOS / stem).glob("*.mp4")):
        captions = [script.at(time_s) for time_s in frame_times_s(segment)]
        if any(captions):
            yield segment, captions


def _named_report(page: str, labels: Labels) -> str:
    video = ""

    def name(match: re.Match[str]) -> str:
        nonlocal video
        if not match["track"]:
            video = match["video"]
            return match[0]
        label = labels.get((html.unescape(match["still"] or video), int(match["track"])))
        return f"{match[0]} · <bdi>{html.escape(label)}</bdi>" if label else match[0]

    return _HEADING_OR_TAG.sub(name, page)


def _write_copy(original: Path, captions: Iterable[Captions], copy: Path) -> None:
    with VideoFile(original) as file:
        frames = _drawn(to_pictures(file.frames()), captions)
        canvas, time_s = next(frames)
        if original.suffix == ".jpg":
            copy.write_bytes(encode_image(canvas.to_rgb(), ".jpg"))
            return
        # A low CRF, since the frames have been through an encoder once.
        writer = VideoWriter(
            copy, canvas, time_s, original=original, audio=True, preset="superfast", crf=20
        )
        with closing(writer):
            writer.write(canvas, time_s)
            for canvas, time_s in frames:
                writer.write(canvas, time_s)


def _drawn(
    pictures: Iterable[tuple[Picture, float]], captions: Iterable[Captions]
) -> Iterator[tuple[Canvas, float]]:
    for (picture, time_s), faces in zip(pictures, captions, strict=False):
        canvas = Canvas(picture)
        unit_px = max(min(canvas.width, canvas.height) / 480, 0.7)
        for face, label in faces:
            left, top, width, height = face.box_xywh
            tag = _caption(label, face.track, even(20 * unit_px), canvas.matrix)
            canvas.paste(tag, (left + (width - tag.size[0]) / 2, top + height + 4 * unit_px))
        yield canvas, time_s


@lru_cache(maxsize=256)
def _caption(label: str, track: int, height_px: int, matrix: ColorMatrix) -> Sprite:
    text = label if len(label) <= _MOST_LETTERS else f"{label[: _MOST_LETTERS - 3]}..."
    scale = cv2.getFontScaleFromHeight(_FONT, round(0.7 * height_px))
    (width_px, _), _ = cv2.getTextSize(text, _FONT, scale, 1)
    rgb = np.full((height_px, even(width_px + 0.6 * height_px), 3), track_color(track), np.uint8)
    origin = round(0.3 * height_px), round(0.75 * height_px)
    cv2.putText(rgb, text, origin, _FONT, scale, INK, 1, cv2.LINE_AA)
    return Sprite(rgb, height_px / 4, matrix)
