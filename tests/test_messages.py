import msgspec
import numpy as np
import pytest
from probes import checksum, pattern

from streamrect import Face, Frame, Landmarks
from streamrect.engine import messages
from streamrect.engine.messages import End, Findings, Parcel


def test_a_frame_survives_the_wire_with_its_arrays():
    points = np.arange(24, dtype=np.float32).reshape(4, 6)[:, ::2]
    face = Face(
        track=np.int64(3),
        box_xywh=tuple(np.arange(4.0)),
        score=np.float32(0.5),
        landmarks=Landmarks("four", points),
    )
    frame = Frame(source="a", index=1, time_s=0.5, picture=pattern("a", 1, 5), faces=[face])

    parcel = messages.decode(
        messages.encode(Parcel(0, 1, "s", Findings.of(frame), frame.picture, (5, 5)))
    )

    (got,) = parcel.findings.faces
    assert (got.track, got.box_xywh, got.score) == (3, (0, 1, 2, 3), 0.5)
    np.testing.assert_array_equal(got.landmarks.points_px, points, strict=True)
    assert got.landmarks.points_px.flags.writeable
    assert checksum(parcel.pixels) == checksum(frame.picture)


def test_another_version_is_refused():
    version, body = msgspec.msgpack.decode(messages.encode(End("s")))
    assert messages.decode(msgspec.msgpack.encode([version, body])) == End("s")
    with pytest.raises(msgspec.ValidationError):
        messages.decode(msgspec.msgpack.encode([version + 1, body]))
