"""Writes rendered frames as H.264."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
from av.video.reformatter import Colorspace

from streamrect.arrays import Pixels

_TICK_S = Fraction(1, 90_000)


def write_clip(path: Path, frames: Iterable[tuple[float, Pixels]], crf: int = 20) -> None:
    """Each frame is its time in seconds and its RGB picture. Times need not be evenly spaced."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"crf": str(crf)})
        stream.time_base = stream.codec_context.time_base = _TICK_S
        # What PyAV converts RGB with. Untagged, a large picture would be read as BT.709.
        stream.codec_context.colorspace = Colorspace.ITU601
        for time_s, rgb in frames:
            if not stream.codec_context.is_open:
                stream.codec_context.height, stream.codec_context.width = rgb.shape[:2]
            frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
            frame.pts, frame.time_base = round(time_s / _TICK_S), _TICK_S
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
