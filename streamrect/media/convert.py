"""From whatever a decoder gives to an upright, square-pixel, 8-bit planar picture."""

from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, groupby
from typing import TypeVar

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from streamrect.arrays import Pixels
from streamrect.media.hdr import HDR_TRANSFERS, tone_map
from streamrect.picture import ColorMatrix, Picture

T = TypeVar("T")
_Tagged = tuple[av.VideoFrame, T]
"""A frame, and whatever the caller needs back with its picture."""

_COLOURED = (abs(np.arange(256) - 128) > 4).astype(np.uint8)
_USABLE_FORMATS = {f"yuv{j}{chroma}p" for j in ("", "j") for chroma in (420, 422, 444)}
# By FFmpeg's AVColorSpace.
_MATRICES: dict[int, ColorMatrix] = {
    1: "bt709",
    4: "bt601",
    5: "bt601",
    6: "bt601",
    7: "bt709",
    9: "bt2020",
    10: "bt2020",
}


def to_pictures(
    frames: Iterable[_Tagged[T]], pixel_aspect: float = 1
) -> Iterator[tuple[Picture, T]]:
    """Give one picture for each frame. Size and format may change from frame to frame."""
    scaler = VideoReformatter()
    orientation = None
    for _, alike in groupby(frames, _geometry):
        for frame, tag in _deinterlaced(alike):
            # Once only: asking for side data ties the frame in a cycle, which delays freeing it.
            orientation = orientation or _orientation(frame)
            yield _upright(_convert(frame, pixel_aspect, scaler), *orientation), tag


def is_monochrome(picture: Picture) -> bool:
    """Judged on a grid of 32 rows, of which a camera's coloured caption may take a little."""
    grids = (
        cv2.resize(p, (48, 32), interpolation=cv2.INTER_NEAREST) for p in (picture.u, picture.v)
    )
    return all(cv2.countNonZero(cv2.LUT(grid, _COLOURED)) <= grid.size // 500 for grid in grids)


def _geometry(tagged: _Tagged[T]) -> tuple[int, int, str]:
    frame = tagged[0]
    return frame.width, frame.height, frame.format.name


def _deinterlaced(frames: Iterator[_Tagged[T]]) -> Iterator[_Tagged[T]]:
    """Pass frames through until one is interlaced; filter from there on."""
    for first in frames:
        if first[0].interlaced_frame:
            break
        yield first
    else:
        return
    graph = av.filter.Graph()
    graph.threads = 1
    width, height, pixel_format = _geometry(first)
    graph.link_nodes(
        graph.add_buffer(width=width, height=height, format=pixel_format, time_base=Fraction(1)),
        graph.add("bwdif", "mode=send_frame:deint=interlaced"),
        graph.add("buffersink"),
    ).configure()
    tags: deque[T] = deque()
    for frame, tag in chain([first], frames, [(None, first[1])]):
        graph.vpush(frame)
        tags.append(tag)
        # The filter needs the next frame too, so it runs one behind.
        if len(tags) > 1:
            yield graph.vpull(), tags.popleft()


def _convert(frame: av.VideoFrame, pixel_aspect: float, scaler: VideoReformatter) -> Picture:
    width = max(round(frame.width * pixel_aspect), 1)
    # Players take untagged HD video to be BT.709.
    untagged: ColorMatrix = "bt709" if min(frame.width, frame.height) > 576 else "bt601"
    matrix = _MATRICES.get(frame.colorspace, untagged)
    layout = frame.format
    hdr = frame.color_trc in HDR_TRANSFERS
    clear = not hdr and (layout.has_palette or len(layout.components) in (2, 4))
    if hdr or clear or layout.is_rgb or len(layout.components) < 3:
        wanted = "rgba" if clear else "rgb24"
        rgb = scaler.reformat(frame, width=width, format=wanted, threads=1).to_ndarray()
        return Picture.from_rgb(tone_map(rgb, frame.color_trc) if hdr else rgb)
    full_range = frame.color_range == ColorRange.JPEG or layout.name.startswith("yuvj")
    if layout.name not in _USABLE_FORMATS or width != frame.width:
        levels = ColorRange.JPEG if full_range else ColorRange.MPEG
        frame = scaler.reformat(
            frame,
            width=width,
            format="yuv420p",
            src_color_range=levels,
            dst_color_range=levels,
            threads=1,
        )
    y, u, v = map(_array, frame.planes)
    return Picture(y, u, v, full_range, matrix)


def _orientation(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """Whether to transpose, then to flip left-right and top-bottom. EXIF comes this way too."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    # The matrix shows pixel (x, y) at (a·x + c·y, b·x + d·y).
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()  # type: ignore[call-overload]
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


def _array(plane: av.video.plane.VideoPlane) -> Pixels:
    data: Pixels = np.frombuffer(plane, np.uint8)  # type: ignore[call-overload]
    rows = data.reshape(plane.height, abs(plane.line_size))
    return rows[:: 1 if plane.line_size > 0 else -1, : plane.width]


def _upright(picture: Picture, transpose: bool, flip_x: bool, flip_y: bool) -> Picture:
    if not (transpose or flip_x or flip_y):
        return picture
    planes = [picture.y, picture.u, picture.v]
    if transpose:
        planes = [cv2.transpose(plane) for plane in planes]
    if flip_x or flip_y:
        planes = [cv2.flip(plane, -1 if flip_x and flip_y else int(flip_x)) for plane in planes]
    y, u, v = planes
    return Picture(y, u, v, picture.full_range, picture.matrix)
