"""Records as a flat table, with one row for each face."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from streamrect.outputs.reading import read_records
from streamrect.outputs.record import Fields

_POSE, _LIGHT = ("yaw_deg", "pitch_deg", "roll_deg"), ("azimuth_deg", "elevation_deg", "strength")
_FRAME = "source", "frame", "time_s", "captured_unix_s"
_BOX = "x", "y", "width", "height"
_ESTIMATES = {
    f"{prefix}{name}": (f"{prefix}{kind}", name)
    for prefix in ("", "raw_")
    for kind, names in (("pose", _POSE), ("light", _LIGHT))
    for name in names
} | {f"{kind}_confidence": (kind, "confidence") for kind in ("pose", "light")}
COLUMNS = (*_FRAME, "track", *_BOX, "score", *_ESTIMATES, "quality", "reasons")


def face_rows(run: str | os.PathLike[str]) -> Iterator[Fields]:
    """A row for each face in a run's folder: `pandas.DataFrame(face_rows("results"))`.

    Beside the columns of the `csv` sink, it has the paths of the face's `frontal` and `aligned`.
    """
    for record in map(msgspec.to_builtins, read_records(Path(run))):
        for face in record["faces"]:
            yield row(record, face) | {name: face[name] for name in ("frontal", "aligned")}


def column_of(field: str) -> str:
    return f"extras_{field}" if field in (*COLUMNS, "frontal", "aligned") else field


def row(frame: Fields, face: Fields) -> Fields:
    """From the fields of a record and of one of its faces. Plugins' values come last."""
    own = {
        **{name: frame.get(name) for name in _FRAME},
        "track": face["track"],
        **dict(zip(_BOX, face["box_xywh"], strict=True)),
        "score": face["score"],
        **{key: face[kind] and face[kind][name] for key, (kind, name) in _ESTIMATES.items()},
        "quality": face["quality"],
        "reasons": " ".join(face["reasons"]),
    }
    extras = frame.get("extras", {}) | face.get("extras", {})
    return own | {column_of(name): value for name, value in extras.items()}
