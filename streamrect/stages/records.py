"""The `records` sink: a line of JSON for each frame, and the shots as PNG files."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec
import numpy as np

from streamrect.frame import Face, Frame, Shot, TrackEnd
from streamrect.outputs import record
from streamrect.outputs.images import SHOT_PICTURES, encode_shot
from streamrect.outputs.journal import Journal
from streamrect.outputs.names import file_stems
from streamrect.outputs.record import Fields
from streamrect.retention import EARLIER_LINES, LINES, SHOTS
from streamrect.stage import Context, Options, Stage


class RecordsOptions(Options, frozen=True, kw_only=True):
    landmarks: bool = False
    """Add each face's landmarks, which makes a line about twenty times as long."""
    stdout: bool = False
    """Also write each line to standard output, as `--stdout` does."""


@dataclass
class _Line:
    fields: Fields
    faces: list[Face]
    ends: list[TrackEnd]
    detections: list[Fields]


class Records(Stage[RecordsOptions]):
    """Writes faces.jsonl, and the pictures that it names under faces/."""

    per_source = False
    before = ()
    outputs = (LINES, SHOTS, EARLIER_LINES)

    @classmethod
    def unread(cls, options: RecordsOptions) -> frozenset[str]:
        return frozenset({"picture"} if options.landmarks else {"picture", "landmarks"})

    @classmethod
    def frames_kept(cls, options: RecordsOptions, context: Context) -> float:
        return math.inf  # Its lines are where resuming starts from.

    def start(self) -> None:
        context = self.context
        self._journal = Journal(
            context.out_dir, context.retention if context.live else None, context.resumed
        )
        self._echoes = self.options.stdout
        self._stems = file_stems(context.sources)
        self._cameras = {source.name for source in context.sources if source.kind == "live"}
        self._open_tracks: defaultdict[str, set[int]] = defaultdict(set)
        self._held: dict[str, _Line] = {}
        self._masks: dict[tuple[str, int], tuple[bytes, str]] = {}
        """Each track's latest, and its path. Routine shots share the file while it is the same."""
        self._shots = 0

    def process(self, frame: Frame) -> Iterable[Frame]:
        if held := self._held.pop(frame.source, None):
            if frame.interruption:
                held.ends += frame.tracks_ended
            self._write(held)
        may_be_interrupted = frame.source in self._cameras and self._has_open_tracks(frame)
        if not frame.interruption:
            line = _Line(
                record.frame_fields(frame) | record.extra_fields(frame),
                [msgspec.structs.replace(face) for face in frame.faces],
                [msgspec.structs.replace(end) for end in frame.tracks_ended],
                [record.detection_fields(found) for found in frame.detections],
            )
            # If the camera dies now, this is the line that its tracks must end on.
            if may_be_interrupted:
                self._held[frame.source] = line
            else:
                self._write(line)
        yield frame

    def tick(self) -> None:
        self._journal.turn_if_due()

    def flush(self) -> Iterable[Frame]:
        while self._held:
            self._write(self._held.pop(next(iter(self._held))))
        self._journal.close()
        return ()

    def abandon(self) -> None:
        self.flush()

    def summary(self) -> Mapping[str, int]:
        return {"shots": self._shots}

    def _has_open_tracks(self, frame: Frame) -> bool:
        tracks = self._open_tracks[frame.source]
        tracks.update(face.track for face in frame.faces)
        tracks.difference_update(end.track for end in frame.tracks_ended)
        return bool(tracks)

    def _write(self, line: _Line) -> None:
        """Its shots first, so that a reader finds them."""
        self._journal.turn_if_due()
        fields = line.fields
        fields["faces"] = [self._face(line, face) for face in line.faces]
        fields["tracks_ended"] = [self._track_end(line, end) for end in line.ends]
        for end in line.ends:
            self._masks.pop((fields["source"], end.track), None)
        if line.detections:
            fields["detections"] = line.detections
        text = msgspec.json.encode(fields)
        self._journal.write_line(text)
        try:
            if self._echoes:
                # `sys.stdout` takes the stages' prints.
                with open(1, "wb", closefd=False) as stdout:
                    stdout.write(text + b"\n")
        except BrokenPipeError:  # The reader has had enough.
            self._echoes = False
            self.context.stop()

    def _face(self, line: _Line, face: Face) -> Fields:
        paths = self._save(face.shot, line, face.track, f"f{line.fields['frame']:06d}")
        fields = record.face_fields(face) | paths
        if self.options.landmarks:
            fields["landmarks"] = face.landmarks and record.landmark_fields(face.landmarks)
        return fields

    def _track_end(self, line: _Line, end: TrackEnd) -> Fields:
        for face, saved in zip(line.faces, line.fields["faces"], strict=True):
            if face.track == end.track and _same(face.shot, end.shot):
                return record.track_end_fields(end) | {name: saved[name] for name in SHOT_PICTURES}
        return record.track_end_fields(end) | self._save(end.shot, line, end.track, "final")

    def _save(self, shot: Shot | None, line: _Line, track: int, moment: str) -> Fields:
        if shot is None:
            return dict.fromkeys(SHOT_PICTURES)
        self._shots += 1
        source, pngs, journal = line.fields["source"], encode_shot(shot), self._journal
        stem = f"{self._stems[source]}.t{track}.{moment}"
        mask, mask_path = self._masks.get((source, track), (b"", ""))
        shared = shot.routine and pngs["mask"] == mask and journal.holds(mask_path)
        paths = {
            name: mask_path
            if shared and name == "mask"
            else journal.save_shot(f"{stem}.{name}.png", png)
            for name, png in pngs.items()
        }
        if shot.routine:
            self._masks[source, track] = pngs["mask"], paths["mask"]
        return paths


def _same(a: Shot | None, b: Shot | None) -> bool:
    """By content, since one shot arrives as two after crossing a socket."""
    return bool(
        a and b and all(np.array_equal(getattr(a, p), getattr(b, p)) for p in SHOT_PICTURES)
    )
