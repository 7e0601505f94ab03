"""Completes one view's texture: from the other side of the face, and then from the mean face."""

import cv2
import numpy as np

from streamrect.arrays import Floats
from streamrect.face.chart import Chart, from_texture, mix, ramp, spread, to_texture
from streamrect.face.tone import as_colourful_as

_EYE_ROWS, _EYE_COLUMNS = np.s_[76:90], np.s_[110:132]
"""Of the texture: the opening of the eye on the right."""
_EYEBALL = ramp(np.outer(np.hanning(14), np.hanning(22)).astype(np.float32), 0.15, 0.5)


def fill_unseen(chart: Chart, colour: Floats, seen: Floats) -> Floats:
    if seen.min() > 0.98:
        return colour
    other_side = np.ascontiguousarray(seen[:, ::-1])
    # Near the gap the mirror image takes on this side's colours, so that no seam shows.
    small = from_texture(colour) + 1e-3
    mismatch = np.clip(np.log(small / small[:, ::-1]), -0.7, 0.7)
    mirrored = _mirrored(colour) * to_texture(np.exp(spread(mismatch, seen * other_side, 3)))
    borrowed = (1 - seen) * other_side
    known = seen + borrowed
    colour = mix(colour, mirrored, to_texture(borrowed / (known + 1e-6)))
    if known.min() > 0.7:
        return colour

    small, skin = from_texture(colour), known * chart.skin + 1e-6
    mean_face = cv2.transform(chart.mean_face, as_colourful_as(np.tensordot(skin, small, 2)))
    ratio = small / from_texture(mean_face)
    tone = np.tensordot(skin, ratio, 2) / skin.sum()
    tint = tone + spread(ratio - tone, known * (1 - chart.face), 8) * (1 - chart.face[..., None])
    tint += spread(ratio - tint, known, 3)
    return mix(mean_face * to_texture(tint), colour, to_texture(ramp(known, 0.1, 0.7)))


def _mirrored(colour: Floats) -> Floats:
    """Each eyeball is turned back, so that it looks the same way as the one that it stands for."""
    mirrored = cv2.flip(colour, 1)
    for half in (mirrored, mirrored[:, ::-1]):
        eye = half[_EYE_ROWS, _EYE_COLUMNS]
        eye[:] = mix(eye, eye[:, ::-1], _EYEBALL)
    return mirrored
