"""What the annotated pictures look like."""

from functools import lru_cache

import cv2
import numpy as np

from streamrect.arrays import Box, Floats, Pixels
from streamrect.boxes import shared_area
from streamrect.face import rotation
from streamrect.frame import Face, Frame, Light, Pose
from streamrect.outputs.canvas import Canvas, Color, Sprite, even
from streamrect.outputs.palette import AXES, INK, LAMP, track_color
from streamrect.picture import ColorMatrix

_FONT = cv2.FONT_HERSHEY_SIMPLEX
_UNTRACKED: Color = (236, 236, 240)

_LINGER_S = 0.5
"""An inset outlasts its face by this long, so that a missed frame does not shift the row."""

_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])[:, None]
_BRACKETS = _CORNERS + (1 - 2 * _CORNERS) * np.array([[0.2, 0], [0, 0], [0, 0.2]])
"""The four corner marks of a unit box."""
_TO_PICTURE = np.array([1, -1])


class Overlay:
    """Draws one source's frames. It remembers each open track's latest frontal shot."""

    def __init__(self, *, insets: bool = True) -> None:
        self._shows_insets = insets
        self._insets: dict[int, Sprite] = {}
        self._seen_s: dict[int, float] = {}

    def draw(self, frame: Frame) -> Canvas:
        canvas = Canvas(frame.picture)
        # Everything is sized by this, so that 240p and 4K look alike on one screen.
        unit_px = max(min(canvas.width, canvas.height) / 480, 0.7)
        if self._shows_insets:
            self._draw_insets(canvas, frame, unit_px)
        for detection in frame.detections:
            _draw_brackets(canvas, detection.box_xywh, _UNTRACKED, unit_px)
        for face in frame.faces:
            _draw_face(canvas, face, unit_px)
        return canvas

    def _draw_insets(self, canvas: Canvas, frame: Frame, unit_px: float) -> None:
        """One row along the bottom, oldest track first, for as many as fit beside the faces."""
        side_px = even(max(min(canvas.width, canvas.height) / 5, 32))
        gap_px = even(6 * unit_px)
        for face in frame.faces:
            self._seen_s[face.track] = frame.time_s
            if face.shot:
                inset = _inset(face.shot.frontal, face.track, side_px, unit_px, canvas.matrix)
                self._insets[face.track] = inset
        in_view = sorted(t for t in self._insets if frame.time_s - self._seen_s[t] <= _LINGER_S)
        top = canvas.height - side_px - gap_px
        places = (
            left
            for left in range(gap_px, canvas.width - side_px, side_px + gap_px)
            if not any(shared_area((left, top, side_px, side_px), f.box_xywh) for f in frame.faces)
        )
        for left, track in zip(places, in_view, strict=False):
            canvas.paste(self._insets[track], (left, top))
            canvas.paste(_tag(track, even(15 * unit_px), canvas.matrix), (left, top))
        for end in frame.tracks_ended:
            self._insets.pop(end.track, None)
            self._seen_s.pop(end.track, None)


def _draw_face(canvas: Canvas, face: Face, unit_px: float) -> None:
    left, top, width, height = face.box_xywh
    centre_px = np.array([left + width / 2, top + height / 2])
    size_px = (width + height) / 2
    stroke_px = min(2 * unit_px, size_px / 40)
    _draw_brackets(canvas, face.box_xywh, track_color(face.track), stroke_px)
    if face.pose:
        _draw_axes(canvas, face.pose, centre_px, 0.42 * size_px, 0.8 * stroke_px)
    if face.light:
        _draw_lamp(canvas, face.light, centre_px, size_px, stroke_px)
    tag = _tag(face.track, even(min(18 * unit_px, max(size_px / 3, 12))), canvas.matrix)
    canvas.paste(tag, (left - stroke_px / 2, top - tag.size[1] - 4 * unit_px))


def _draw_brackets(canvas: Canvas, box: Box, color: Color, stroke_px: float) -> None:
    canvas.lines(_BRACKETS * box[2:] + box[:2], color, stroke_px)


def _draw_axes(
    canvas: Canvas, pose: Pose, origin_px: Floats, length_px: float, stroke_px: float
) -> None:
    turn = rotation.from_angles(pose.yaw_deg, pose.pitch_deg, pose.roll_deg)
    # The nose's axis says the most, so it is the longest.
    tips_px = origin_px + turn[:2].T * _TO_PICTURE * length_px * np.array([[0.7], [0.7], [1.5]])
    for tip_px, color in zip(tips_px, AXES, strict=True):
        canvas.lines(np.array([[origin_px, tip_px]]), color, stroke_px)
    canvas.disc(tips_px[2], 1 + 1.5 * stroke_px, AXES[2])


def _draw_lamp(
    canvas: Canvas, light: Light, centre_px: Floats, size_px: float, stroke_px: float
) -> None:
    """A sun beside the face, as large as the light is directional, and a ray from it.

    The ray is foreshortened: a lamp behind the camera has none.
    """
    toward = rotation.direction(light.azimuth_deg, light.elevation_deg)[:2] * _TO_PICTURE
    aside = float(np.hypot(*toward))
    outward = toward / aside if aside else np.array([0.0, -1.0])
    tip_px = centre_px + outward * 0.6 * size_px
    head_px = min(2 + 4 * stroke_px, 0.3 * aside * size_px)
    radius_px = 1 + stroke_px * (1 + 3 * light.strength)
    sun_px = tip_px + outward * (0.55 * aside * size_px + radius_px)
    base_px, across_px = tip_px + outward * head_px, outward[::-1] * _TO_PICTURE * head_px / 2
    canvas.lines(np.array([[sun_px, base_px]]), LAMP, 0.8 * stroke_px)
    canvas.polygon(np.array([tip_px, base_px + across_px, base_px - across_px]), LAMP)
    canvas.disc(sun_px, radius_px, LAMP)


def _inset(
    frontal: Pixels, track: int, side_px: int, unit_px: float, matrix: ColorMatrix
) -> Sprite:
    method = cv2.INTER_AREA if side_px < len(frontal) else cv2.INTER_CUBIC
    rgb = cv2.resize(frontal, (side_px, side_px), interpolation=method)
    rgb[-even(3 * unit_px) :] = track_color(track)
    return Sprite(rgb, 4 * unit_px, matrix)


@lru_cache(maxsize=256)
def _tag(track: int, height_px: int, matrix: ColorMatrix) -> Sprite:
    """The track's number on its colour."""
    ink = np.zeros((3 * height_px, 12 * height_px), np.uint8)
    scale = cv2.getFontScaleFromHeight(_FONT, round(0.8 * height_px))
    cv2.putText(ink, str(track), (height_px, 2 * height_px), _FONT, scale, (255,), 2, cv2.LINE_AA)
    # Centred by the ink itself, since font metrics leave room for letters that digits lack.
    left, top, width, height = cv2.boundingRect(ink)
    width_px = even(max(width + 0.6 * height_px, height_px))
    left, top = left - (width_px - width) // 2, top - (height_px - height) // 2
    cover = ink[top : top + height_px, left : left + width_px, None] / 255
    rgb = cover * INK + (1 - cover) * track_color(track)
    return Sprite(rgb.astype(np.uint8), height_px / 4, matrix)
