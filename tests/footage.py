"""Small videos and pictures, made with PyAV."""

from fractions import Fraction

import av
import numpy as np

RED, GREEN, BLUE, GREY = (200, 30, 30), (30, 200, 30), (30, 30, 200), (128, 128, 128)


def quadrants(width=64, height=48):
    """Red and green above, blue and grey below: every turn and flip of it is different."""
    rgb = np.empty((height, width, 3), np.uint8)
    x, y = width // 2, height // 2
    rgb[:y, :x], rgb[:y, x:], rgb[y:, :x], rgb[y:, x:] = RED, GREEN, BLUE, GREY
    return rgb


def ramp(count, width=64, height=48):
    """Flat frames that grow brighter, so that a frame's pixels say which one it is."""
    return [np.full((height, width, 3), 2 * index % 256, np.uint8) for index in range(count)]


def write_video(
    path, pictures, *, codec="libx264", pix_fmt="yuv420p", times_ms=None, tags=None, **muxer
):
    """At 25 frames/s unless times are given. `tags` are set on the encoder and the frames."""
    tags = tags or {}
    with path.open("wb") as file, av.open(file, "w", options=muxer) as container:
        stream = container.add_stream(codec, rate=25, options={"crf": "8", "g": "10"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        stream.codec_context.time_base = Fraction(1, 1000 if times_ms else 25)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        for index, rgb in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(rgb).reformat(
                format=pix_fmt,
                dst_colorspace=tags.get("colorspace"),
                dst_color_range=tags.get("color_range"),
            )
            frame.pts = times_ms[index] if times_ms else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_picture(path, rgb, codec="png", pix_fmt="rgb24"):
    encoder = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = rgb.shape[:2]
    encoder.pix_fmt, encoder.time_base = pix_fmt, Fraction(1)
    frame = av.VideoFrame.from_ndarray(rgb).reformat(format=pix_fmt)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(map(bytes, encoder.encode(frame) + encoder.encode())))
    return path
