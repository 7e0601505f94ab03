"""The `records` sink: a line of JSON for each frame, and the shots as PNG files."""

from collections.abc import Iterable, Mapping

import msgspec
import numpy as np

from streamrect.frame import Face, Frame, Shot, TrackEnd
from streamrect.outputs import record
from streamrect.outputs.images import encode_image
from streamrect.outputs.names import file_stems
from streamrect.outputs.record import Fields
from streamrect.stage import Options, Stage

_LINES, _SHOTS = "faces.jsonl", "faces"
_PICTURES = ("frontal", "aligned", "mask")


class RecordsOptions(Options, frozen=True, kw_only=True):
    landmarks: bool = False
    """Add each face's landmarks, which makes a line about twenty times as long."""


class Records(Stage[RecordsOptions]):
    """Writes faces.jsonl, and the pictures that it names under faces/."""

    per_source = False
    outputs = (_LINES, _SHOTS)

    def start(self) -> None:
        (self.context.out_dir / _SHOTS).mkdir(parents=True, exist_ok=True)
        self._file = (self.context.out_dir / _LINES).open("wb")
        self._stems = file_stems(self.context.sources)
        self._shots = 0

    def process(self, frame: Frame) -> Iterable[Frame]:
        line = record.frame_fields(frame)
        line["faces"] = [self._face(frame, face) for face in frame.faces]
        line["tracks_ended"] = [self._track_end(frame, end) for end in frame.tracks_ended]
        if frame.detections:
            line["detections"] = [record.detection_fields(found) for found in frame.detections]
        # One write for each line, after its shots, so that a reader can follow the run.
        self._file.write(msgspec.json.encode(line) + b"\n")
        self._file.flush()
        yield frame

    def flush(self) -> Iterable[Frame]:
        self._file.close()
        return ()

    def summary(self) -> Mapping[str, int]:
        return {"shots": self._shots}

    def _face(self, frame: Frame, face: Face) -> Fields:
        fields = record.face_fields(face) | self._save(face.shot, self._paths(frame, face.track))
        if self.options.landmarks:
            fields["landmarks"] = face.landmarks and record.landmark_fields(face.landmarks)
        return fields

    def _track_end(self, frame: Frame, end: TrackEnd) -> Fields:
        if any(face.track == end.track and _same(face.shot, end.shot) for face in frame.faces):
            paths = self._paths(frame, end.track)
        else:
            paths = self._save(end.shot, self._paths(frame, end.track, final=True))
        return record.track_end_fields(end) | paths

    def _paths(self, frame: Frame, track: int, *, final: bool = False) -> Fields:
        moment = "final" if final else f"f{frame.index:06d}"
        stem = f"{_SHOTS}/{self._stems[frame.source]}.t{track}.{moment}"
        return {picture: f"{stem}.{picture}.png" for picture in _PICTURES}

    def _save(self, shot: Shot | None, paths: Fields) -> Fields:
        if shot is None:
            return dict.fromkeys(paths)
        for picture, path in paths.items():
            (self.context.out_dir / path).write_bytes(encode_image(getattr(shot, picture), ".png"))
        self._shots += 1
        return paths


def _same(a: Shot | None, b: Shot | None) -> bool:
    """By content, since one shot arrives as two after crossing a socket."""
    return bool(a and b and all(np.array_equal(getattr(a, p), getattr(b, p)) for p in _PICTURES))
