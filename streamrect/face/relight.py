"""Divides the lamp's shading out of a face, and puts a soft frontal light in its place."""

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face import chart as charts
from streamrect.face.chart import Chart, ramp
from streamrect.face.tone import LUMA

_MOST_STRENGTH = 0.85
_MOST_GAIN = 8
_BLACK = 0.002
"""Linear light below which a picture holds little but noise."""


def evenly_lit(
    chart: Chart, colour: Floats, depth_cm: Floats, normals: Floats, seen: Floats, lamp: Floats
) -> tuple[Floats, Floats]:
    """Relight a chart's linear colour, given the lamp's direction times its strength.

    Lit skin keeps its tone, be it light or dark. Also gives how legible each cell is: 0 in a
    shadow too deep to lift.
    """
    luma = charts.from_texture(colour) @ LUMA + 1e-4
    weights = seen * chart.skin
    if weights.sum() < 30:
        return colour, np.ones_like(luma)
    gain = _lamp_gain(depth_cm, normals, lamp)
    gain *= _balance(luma * gain, luma, seen * chart.face, abs(float(lamp[0])))
    skin = weights > 0.5 * weights.max()
    gain *= _bright(luma[skin]) / _bright((luma * gain)[skin])

    # Hair, ears and background are not lit as the face is, and are left alone.
    reach = np.minimum(1.6 * cv2.GaussianBlur(chart.face, (0, 0), 2.5), 1)
    broad = cv2.GaussianBlur(luma, (0, 0), 2)
    lost = ramp(gain, 3, _MOST_GAIN) * ramp(broad, 2 * _BLACK, _BLACK / 2)
    lost = np.maximum(lost, ramp(gain, 1.5 * _MOST_GAIN, 3 * _MOST_GAIN))
    gain = charts.to_texture(np.clip(gain, 0.4, _MOST_GAIN) ** reach)
    # As a camera's curve does, brightening eases off near white, and never clips.
    brightest = np.maximum(np.maximum(colour[..., 0], colour[..., 1]), colour[..., 2])
    gain /= np.sqrt(1 + np.maximum(gain**2 - 1, 0) * brightest**2)
    return charts.weigh(colour, gain), 1 - cv2.GaussianBlur(lost * reach, (0, 0), 1.5)


def _lamp_gain(depth_cm: Floats, normals: Floats, lamp: Floats) -> Floats:
    """What moves the lamp to the front. A lamp that is there already changes nothing."""
    length = float(np.linalg.norm(lamp)) + 1e-6
    toward, strength = lamp / length, min(length, _MOST_STRENGTH)
    direct = np.maximum(normals @ toward, 0) * ramp(charts.hidden_cm(depth_cm, toward), 0.6, 0)
    wanted = strength * max(float(toward[2]), 0.6)
    # The model is not quite this face: a sharp edge in the wrong place would show as a line.
    had, wants = (
        cv2.GaussianBlur(1 - share + share * shading, (0, 0), 2.2)
        for share, shading in ((strength, direct), (wanted, normals[..., 2]))
    )
    # A lamp near the axis is hard to tell from the face's own colouring, and does no harm.
    gain: Floats = (wants / had) ** np.float32(np.interp(toward[2], (0.8, 0.98), (1, 0.3)))
    return gain


def _balance(relit: Floats, luma: Floats, seen: Floats, sideways: float) -> Floats:
    """The gain that evens out, from left to right, what the lamp's model did not explain.

    Only broad differences between mirrored places count, so beards, moles and other marks stay.
    The darker side of the picture does most of the moving, since less is known of it.
    """
    both = seen * seen[:, ::-1]
    cells = float(np.interp(sideways, (0.2, 0.7), (5, 2)))
    level, share = (cv2.GaussianBlur(a, (0, 0), cells) for a in (np.log(relit) * both, both))
    difference = (level - level[:, ::-1]) / (share + 0.02)
    lit = cv2.GaussianBlur(luma, (0, 0), 4) ** 2
    gain: Floats = np.exp(-difference * lit[:, ::-1] / (lit + lit[:, ::-1]))
    return gain


def _bright(luma: Floats) -> float:
    rank = int(0.8 * len(luma))
    return float(np.partition(luma, rank)[rank])
