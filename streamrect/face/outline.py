"""Finds the true outline of a turned face, near where the fitted head has it.

A fit that is 2 mm off would paint the background down a profile's middle. So each row of the
chart looks across the fitted outline for the place where skin gives way to something else.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from streamrect.arrays import Floats, Indices, Pixels
from streamrect.face import chart as charts
from streamrect.face.chart import GRID, Chart, ramp
from streamrect.face.scheme import project
from streamrect.face.tone import to_linear
from streamrect.frame import HeadFit

_STEP_CM = 0.1
_ACROSS_CM = _STEP_CM * np.arange(-18, 19, dtype=np.float32)
_PRIOR_COST = 0.35 * _ACROSS_CM**2
_BEND_COST = 0.8 * np.abs(_ACROSS_CM[:, None] - _ACROSS_CM)
_CLEAR_EDGE_LEVELS = 25
_CHANNEL_WEIGHTS = np.array([1, 2.5, 2.5], np.float32)


@dataclass(frozen=True, eq=False)
class Outline:
    bend_px: Floats
    """On the grid: what moves the fitted outline onto the true one."""
    within_cm: Floats
    """On the grid: how far inside the outline each cell is seen."""


def find_outline(chart: Chart, head: HeadFit, rgb: Pixels, at_px: Floats) -> Outline:
    """Given where the picture is expected to show each cell."""
    outward_px = _outward_px(head)
    reach_cm = at_px @ outward_px / head.px_per_cm**2
    on_face = chart.face > 0.3
    rows = np.flatnonzero(on_face.any(axis=1))
    columns = np.where(on_face, reach_cm, -np.inf)[rows].argmax(axis=1)

    strips = charts.sample(rgb, at_px[rows, columns][:, None] + _ACROSS_CM[:, None] * outward_px)
    moved_cm = _ACROSS_CM[_cheapest_path(_PRIOR_COST - _edge_scores(strips))]
    by_row_cm, edge_cm = (
        np.interp(np.arange(GRID), rows, each).astype(np.float32)[:, None]
        for each in (moved_cm, reach_cm[rows, columns])
    )
    within_cm = edge_cm - reach_cm
    # Deeper into the face the fit has better evidence of its own, and one row must not tear it.
    sharp, soft = (cv2.GaussianBlur(by_row_cm, (0, 0), cells) for cells in (0.7, 4))
    bend_cm = (sharp - soft) * ramp(within_cm, 1.5, 0.2) + soft * ramp(within_cm, 5, 1)
    return Outline(bend_cm[..., None] * outward_px, within_cm)


def backdrop_colour(head: HeadFit, rgb: Pixels) -> Floats:
    """The linear colour of what lies a little way beyond a turned face."""
    line_cm = np.column_stack([np.zeros(24), np.linspace(-7, 7, 24), np.full(24, 11)])
    beyond_cm = 3.5 + 5 * max(float(head.rotation[2, 2]), 0) ** 2
    at_px = project(head, line_cm.astype(np.float32)) + beyond_cm * _outward_px(head)
    colour: Floats = np.median(to_linear(charts.sample(rgb, at_px[None]))[0], axis=0)
    return colour


def _outward_px(head: HeadFit) -> Floats:
    """One centimetre across the face, toward the side that the nose points to."""
    (_, up_x, ahead_x), (_, up_y, ahead_y), _ = head.rotation.tolist()
    side = math.copysign(1 / (math.hypot(up_x, up_y) + 1e-6), ahead_x * up_y - ahead_y * up_x)
    return np.array([up_y, up_x], np.float32) * np.float32(side * head.px_per_cm)


def _edge_scores(strips: Pixels) -> Floats:
    """High where the colour changes, and all that is like the backdrop lies further out."""
    colours = cv2.cvtColor(strips, cv2.COLOR_RGB2YCrCb) * _CHANNEL_WEIGHTS
    backdrop = colours[:, -4:].mean(axis=1, keepdims=True)
    unlike = ramp(np.linalg.norm(colours - backdrop, axis=2), 8, 2 * _CLEAR_EDGE_LEVELS)
    inside = np.cumsum(unlike - 0.5, axis=1) * _STEP_CM
    change = np.linalg.norm(np.gradient(colours, axis=1), axis=2)
    scores: Floats = inside + 0.5 * np.minimum(change / _CLEAR_EDGE_LEVELS, 1)
    return scores


def _cheapest_path(costs: Floats) -> Indices:
    """One place in each row, by Viterbi's algorithm."""
    total, steps = costs[0], []
    for row in costs[1:]:
        ways = total + _BEND_COST
        steps.append(ways.argmin(axis=1))
        total = ways.min(axis=1) + row
    path = [total.argmin()]
    for step in reversed(steps):
        path.append(step[path[-1]])
    return np.array(path[::-1])
