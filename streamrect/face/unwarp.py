"""Takes one picture of a face into the chart, and says how well each part was seen."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.face import chart as charts
from streamrect.face import rotation
from streamrect.face.chart import GRID, Chart, ramp
from streamrect.face.fill import fill_unseen
from streamrect.face.pose import off_axis_deg
from streamrect.face.relight import evenly_lit
from streamrect.face.scheme import Y_UP, Scheme, morph, project
from streamrect.face.tone import to_linear
from streamrect.frame import HeadFit, Light

NEARLY_FRONTAL_DEG = 22.0
"""Up to this turn, the outline of the head is about where a frontal view has it."""

_LEAST_PEAK = 0.12
_ACROSS_CM = (np.arange(GRID, dtype=np.float32) - (GRID - 1) / 2) * charts.CELL_CM


@dataclass(frozen=True, eq=False)
class Capture:
    """What is kept of one frame: a crop of the head, with the fit in the crop's pixels."""

    rgb: Pixels
    inside_xyxy: tuple[float, float, float, float]
    """The part of the crop that the frame covered."""
    head: HeadFit
    points_px: Floats
    light: Light | None


@dataclass(frozen=True, eq=False)
class Unwarped:
    colour: Floats
    """Linear, evenly lit and complete, at the texture's size."""
    unfilled: Floats
    seen: Floats
    """On the grid, from 0 where hidden to 1 where the picture has detail enough."""
    inside: Floats
    """On the grid: 0 where the frame ended."""
    detail: Floats
    """On the grid: pixels of this view for each pixel of a frontal one."""
    nudge_cm: Floats
    """On the grid: what the landmarks add to the model's x and y."""
    points_nudge_cm: Floats
    turn_deg: float


def unwarp(chart: Chart, scheme: Scheme, capture: Capture) -> Unwarped:
    head = capture.head
    surface = morph(chart.mean, chart.modes, head.identity, head.expression)
    # The model has few modes. Bending it through the landmarks puts lids and lips exactly right.
    offsets_px = scheme.offsets_px(head, capture.points_px).astype(np.float32)
    depth_cm = np.ascontiguousarray(surface[..., 2])
    normals = charts.normals(depth_cm)
    view = head.rotation[2].astype(np.float32)
    detail = np.clip(normals @ view / normals[..., 2], 0, 1.15)
    visible = _visible(depth_cm, detail, view)
    bend_px = _interpolate(scheme.cells, offsets_px, visible + 0.05)
    at_px = project(head, surface) + bend_px

    pixels = charts.sample(capture.rgb, charts.to_texture(at_px))
    inside = _inside(at_px, capture.inside_xyxy)
    seen = visible * inside
    lamp = _in_head_axes(capture.light, head)
    colour, legible = evenly_lit(chart, _exposed(to_linear(pixels)), depth_cm, normals, seen, lamp)

    to_head = (Y_UP[:2, None] * head.rotation[:2, :2] / head.px_per_cm).astype(np.float32)
    seen *= legible
    turn_deg = off_axis_deg(head)
    if turn_deg > NEARLY_FRONTAL_DEG:
        seen *= 1 - _strays(colour, seen, detail)
    return Unwarped(
        colour=fill_unseen(chart, colour, seen),
        unfilled=colour,
        seen=seen,
        inside=inside,
        detail=detail,
        nudge_cm=bend_px @ to_head,
        points_nudge_cm=offsets_px @ to_head,
        turn_deg=turn_deg,
    )


def _exposed(colour: Floats) -> Floats:
    """Brighten a picture in which nothing is bright. Dark skin alone does not make one."""
    peak = float(cv2.blur(charts.from_texture(colour), (3, 3)).max())
    brightened: Floats = colour * min(max(_LEAST_PEAK / (peak + 1e-6), 1), 6)
    return brightened


def _in_head_axes(light: Light | None, head: HeadFit) -> Floats:
    """The lamp's direction times its strength."""
    if light is None:
        return np.zeros(3, np.float32)
    toward = rotation.direction(light.azimuth_deg, light.elevation_deg) @ head.rotation
    lamp: Floats = (light.strength * toward).astype(np.float32)
    return lamp


def _visible(depth_cm: Floats, detail: Floats, view: Floats) -> Floats:
    visible = ramp(charts.hidden_cm(depth_cm, view), 0.15, 0.0) * ramp(detail, 0.15, 0.45)
    # The further the head turns, the less sure its outline: keep clear of it, or the
    # background would be painted on the cheek.
    margin = 1 + round(3 * math.hypot(view[0], view[1]))
    closed = cv2.morphologyEx(visible, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    clear = cv2.erode(closed, np.ones((2 * margin - 1,) * 2, np.uint8))
    # Near profile the landmarks float off the face, and the midline is that outline.
    doubt_cm = float(np.interp(abs(view[0]), (0.7, 0.91), (-13, 2.2)))
    clear *= ramp(_ACROSS_CM * math.copysign(1, view[0]), doubt_cm - 0.5, doubt_cm + 0.5)
    return cv2.GaussianBlur(clear, (0, 0), 0.6 * margin)


def _strays(colour: Floats, seen: Floats, detail: Floats) -> Floats:
    """Where a glancing view shows something broad that the better-seen side lacks: background."""
    log = np.log(cv2.GaussianBlur(charts.from_texture(colour), (0, 0), 1) + 0.01)
    red, green, blue = cv2.split(log - log[:, ::-1])
    unlike = (np.abs(red - blue) + np.abs(red - green)) / 0.4 + np.abs(green) / 1.2
    glancing = ramp(detail, 0.95, 0.75) * seen[:, ::-1]
    # Background shows as a tall strip. A mole is too short to survive the opening.
    stray = cv2.morphologyEx(ramp(unlike, 0.6, 1.2) * glancing, cv2.MORPH_OPEN, np.ones((7, 1)))
    return cv2.GaussianBlur(cv2.dilate(stray, np.ones((7, 7))), (0, 0), 1.5)


def _inside(at_px: Floats, box_xyxy: tuple[float, float, float, float]) -> Floats:
    left, top, right, bottom = box_xyxy
    x, y = at_px[..., 0], at_px[..., 1]
    return ramp(np.minimum(np.minimum(x - left, right - x), np.minimum(y - top, bottom - y)), 0, 4)


def _interpolate(cells: Floats, values: Floats, trust: Floats) -> Floats:
    """A smooth field on the grid through scattered values, which fades to 0 far from them."""
    column, row = np.clip(cells.astype(np.intp), 0, GRID - 1).T
    weights = trust[row, column]
    splat = np.zeros((GRID, GRID, 3), np.float32)
    np.add.at(splat, (row, column), np.column_stack([values * weights[:, None], weights]))
    # Narrow where the points are dense, as on the lips; wide where they are sparse.
    total = cv2.GaussianBlur(splat, (0, 0), 1.2) + 0.4 * cv2.GaussianBlur(splat, (0, 0), 4)
    field: Floats = total[..., :2] / (total[..., 2:] + 0.002)
    return field
