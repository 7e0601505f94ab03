"""Takes one picture of a face into the chart, and says how well each part was seen."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from msgspec.structs import replace

from streamrect.arrays import Floats, Pixels
from streamrect.boxes import Crop, transform
from streamrect.face import chart as charts
from streamrect.face import rotation
from streamrect.face.chart import GRID, Chart, ramp
from streamrect.face.fill import fill_unseen
from streamrect.face.outline import backdrop_colour, find_outline
from streamrect.face.pose import off_axis_deg
from streamrect.face.relight import evenly_lit
from streamrect.face.scheme import Y_UP, Scheme, morph, project
from streamrect.face.tone import to_linear
from streamrect.frame import HeadFit, Landmarks, Light
from streamrect.picture import Picture

_FRONTAL_YAW_DEG, _FRONTAL_TURN_DEG = 12, 22
_CAPTURE_CM, _CAPTURE_PX = 37.5, 320
_NEAR_PROFILE = 0.75
"""The sine of the turn at which the nose is part of the outline."""
_LEAST_PEAK = 0.12


@dataclass(frozen=True, eq=False)
class Capture:
    """What is kept of one frame: a crop of the head, with the fit in the crop's pixels."""

    rgb: Pixels
    inside_xyxy: tuple[float, float, float, float]
    """The part of the crop that the frame covered."""
    head: HeadFit
    points_px: Floats
    light: Light | None
    covered: Floats | None = None


@dataclass(frozen=True, eq=False)
class Unwarped:
    colour: Floats
    """Linear, evenly lit and complete, at the texture's size."""
    unfilled: Floats
    backdrop: Floats
    """One linear colour."""
    seen: Floats
    """On the grid, from 0 where hidden to 1 where the picture has detail enough."""
    inside: Floats
    """On the grid: 0 where the frame ended."""
    detail: Floats
    """On the grid: pixels of this view for each pixel of a frontal one."""
    places_cm: Floats
    """On the grid: the x and y of each cell, for this person seen from the front."""
    points_cm: Floats
    """The same for each landmark."""
    turn_deg: float
    yaw_deg: float
    """Of the camera about the head: positive if it sees the right of the chart."""
    turned: bool
    """So far that the head's outline is not where a frontal view has it."""


def capture(picture: Picture, landmarks: Landmarks, head: HeadFit, light: Light | None) -> Capture:
    x, y = project(head, np.array([0, 1.5, 3.5], np.float32)).tolist()
    to_crop = Crop(x, y, _CAPTURE_CM * head.px_per_cm).to_output(_CAPTURE_PX)
    corners = np.array([(0, 0), (picture.width, picture.height), head.origin_px])
    left, top, right, bottom, x, y = transform(to_crop, corners).ravel().tolist()
    return Capture(
        picture.warp_rgb(to_crop, (_CAPTURE_PX, _CAPTURE_PX)),
        (left, top, right, bottom),
        replace(head, px_per_cm=_CAPTURE_PX / _CAPTURE_CM, origin_px=(x, y)),
        transform(to_crop, landmarks.points_px[:, :2]),
        light,
        landmarks.hint.covered if landmarks.hint else None,
    )


def frontality(turn_deg: float) -> float:
    """How far a view's landmarks tell of the face's width, rather than of the network's habits."""
    return float(np.interp(turn_deg, (15, 40), (1, 0)))


def unwarp(
    chart: Chart, scheme: Scheme, capture: Capture, relighter: dict[str, Floats] | None = None
) -> Unwarped:
    head = capture.head
    turn_deg, view = off_axis_deg(head), head.rotation[2].astype(np.float32)
    yaw_deg, _ = rotation.direction_angles(view)
    turned = abs(yaw_deg) > _FRONTAL_YAW_DEG or turn_deg > _FRONTAL_TURN_DEG
    surface = morph(chart.mean, chart.modes, head.identity, head.expression)
    if turned:
        surface[..., 2] -= chart.recess_cm
    visible, detail = visibility(surface[..., 2].copy(), view)
    # The model has few modes. Bending it through the landmarks puts lids and lips exactly right.
    offsets_px = scheme.offsets_px(head, capture.points_px).astype(np.float32)
    covered = np.zeros(len(offsets_px)) if capture.covered is None else capture.covered
    fields = _interpolate(scheme.cells, np.column_stack([offsets_px, covered]), visible + 0.05)
    bend_px = np.ascontiguousarray(fields[..., :2])
    at_px = project(head, surface) + bend_px
    if abs(view[0]) > _NEAR_PROFILE:
        outline = find_outline(chart, head, capture.rgb, at_px)
        at_px += outline.bend_px
        visible *= ramp(outline.within_cm, 0.1, 0.35)

    pixels = charts.sample(capture.rgb, charts.to_texture(at_px))
    inside = _inside(at_px, capture.inside_xyxy)
    # A fringe and glasses belong to the likeness. What covers the face lower down does not.
    hidden = ramp(fields[..., 2], 0.5, 0.85) * ramp(charts.HEIGHTS_CM, 3, 1.5) * chart.face
    if turned:  # The neck is not where the chart has it.
        hidden = np.maximum(hidden, ramp(chart.face, 0.9, 0.6) * ramp(charts.HEIGHTS_CM, -5, -6.5))
    seen = visible * inside * (1 - hidden)
    colour = _exposed(to_linear(pixels))
    if relighter and capture.light:
        lamp = _in_head_axes(capture.light, head)
        colour, legible = evenly_lit(relighter, chart, colour, seen, lamp, view)
    else:
        legible = np.ones_like(seen)

    # Heights are seen as well from the side as from the front.
    to_head = Y_UP[:2, None] * head.rotation[:2, :2] / head.px_per_cm * (frontality(turn_deg), 1)
    to_head = to_head.astype(np.float32)
    if turned:
        # A sideways glance makes the eyes unlike, and the far one is safe in a slight turn.
        safe = ramp(chart.features, 0, 0.3) * np.float32(np.interp(abs(yaw_deg), (26, 33), (1, 0)))
        safe *= ramp(np.abs(charts.ACROSS_CM), 4.8, 4.2) * (charts.HEIGHTS_CM > 0)
        seen *= 1 - _strays(colour, seen, detail) * (1 - safe)
    return Unwarped(
        colour=fill_unseen(chart, colour, seen),
        unfilled=colour,
        backdrop=backdrop_colour(head, capture.rgb),
        seen=seen * legible,
        inside=inside,
        detail=detail,
        places_cm=surface[..., :2] + bend_px @ to_head,
        points_cm=scheme.expected_cm(head, np.array([0, 0, 1]))[:, :2] + offsets_px @ to_head,
        turn_deg=turn_deg,
        yaw_deg=yaw_deg,
        turned=turned,
    )


def _exposed(colour: Floats) -> Floats:
    """Brighten a picture in which nothing is bright. Dark skin alone does not make one."""
    peak = float(cv2.blur(charts.from_texture(colour), (3, 3)).max())
    brightened: Floats = colour * min(max(_LEAST_PEAK / (peak + 1e-6), 1), 6)
    return brightened


def _in_head_axes(light: Light, head: HeadFit) -> Floats:
    """The lamp's direction times its strength."""
    toward = rotation.direction(light.azimuth_deg, light.elevation_deg) @ head.rotation
    lamp: Floats = (light.strength * toward).astype(np.float32)
    return lamp


def visibility(depth_cm: Floats, view: Floats) -> tuple[Floats, Floats]:
    """How surely each cell shows, and in what detail."""
    normals = charts.normals(depth_cm)
    detail = np.clip(normals @ view / normals[..., 2], 0, 1.15)
    visible = ramp(charts.hidden_cm(depth_cm, view), 0.15, 0.0) * ramp(detail, 0.15, 0.45)
    # The further the head turns, the less sure its outline: keep clear of it, or the
    # background would be painted on the cheek.
    margin = 1 + round(2 * math.hypot(view[0], view[1]))
    closed = cv2.morphologyEx(visible, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    clear = cv2.erode(closed, np.ones((2 * margin - 1,) * 2, np.uint8))
    # The far half is seen askew, so its mirror image serves better as the turn grows.
    doubt_cm = float(
        np.interp(abs(view[0]), (0.17, 0.22, 0.5, 0.7, 0.91), (-13, -5.5, -5, -3.7, 0))
    )
    clear *= ramp(charts.ACROSS_CM * math.copysign(1, view[0]), doubt_cm - 0.5, doubt_cm + 0.5)
    return cv2.GaussianBlur(clear, (0, 0), 0.6 * margin), detail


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
    splat = np.zeros((GRID, GRID, values.shape[1] + 1), np.float32)
    np.add.at(splat, (row, column), np.column_stack([values * weights[:, None], weights]))
    # Narrow where the points are dense, as on the lips; wide where they are sparse.
    total = cv2.GaussianBlur(splat, (0, 0), 1.2) + 0.4 * cv2.GaussianBlur(splat, (0, 0), 4)
    field: Floats = total[..., :-1] / (total[..., -1:] + 0.002)
    return field
