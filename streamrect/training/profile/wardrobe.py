"""What makes a bare rendered head look like someone in the street: beard, hair, hat, glasses."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels
from streamrect.face.chart import ramp
from streamrect.face.tone import to_linear
from streamrect.training.ict import IctHead
from streamrect.training.people import Person
from streamrect.training.raster import grid_tris, rasterize

Projector = Callable[[Floats], Floats]
"""From the head's axes to pixels and depth."""

_AROUND, _DOWN = 33, 20
_TEXTURE_PX = 128
_CLEARANCE_PX = 20
"""The shell fits no head exactly, so it shows even from this far inside one."""


def noise(rng: np.random.Generator, cells: tuple[int, int], side_px: int) -> Floats:
    """Smooth and about standard normal, with that many rows and columns of bumps."""
    coarse = rng.standard_normal(cells, np.float32)
    return cv2.resize(coarse, (side_px, side_px), interpolation=cv2.INTER_CUBIC)


def swatch(photos: Sequence[Pixels], rng: np.random.Generator, side_px: int) -> Pixels:
    """A square from one of the photos, at any scale, either way up and in any hue."""
    photo = photos[int(rng.integers(len(photos)))]
    side = round(min(photo.shape[:2]) * rng.uniform(0.15, 1))
    top, left = (rng.integers(length - side + 1) for length in photo.shape[:2])
    square = cv2.resize(photo[top : top + side, left : left + side], (side_px, side_px))
    mixing = np.eye(3)[rng.permutation(3)] * (vivid := rng.random()) + (1 - vivid) / 3
    return cv2.transform(cv2.flip(square, int(rng.integers(-1, 2))), mixing)


def retoned(skin: Floats, rng: np.random.Generator) -> Floats:
    """The same skin with other contrast, lighter or darker, and with blotches of its own."""
    middle = skin[::8, ::8].mean(axis=(0, 1))
    tone = middle * (rng.uniform(0.2, 0.8) if rng.random() < 0.25 else 1)
    blotches = 0.07 * noise(rng, (14, 14), len(skin)) + 0.05 * noise(rng, (90, 90), len(skin))
    log = rng.uniform(0.8, 1.5) * np.log(skin / middle + 0.01) + blotches[..., None]
    changed: Floats = np.minimum(tone * np.exp(log), 0.85).astype(np.float32)
    return changed


def groomed(person: Person, ict: IctHead, rng: np.random.Generator) -> Person:
    """Sometimes add a beard or a high collar, and vary the build."""
    x, y, z = ict.mean.T
    paint, cover, bulk_cm = person.paint, person.cover, person.bulk_cm
    if rng.random() < 0.2:
        cheek_line = ramp(y - 0.45 * np.maximum(np.abs(x) - 3, 0), rng.uniform(-1.5, -0.5), -2.2)
        lips = ramp(np.hypot(x / 2.7, (y + 3.4) / 0.95), 1.2, 0.9)
        beard = cheek_line * (1 - lips) * ramp(z, 1, 3) * ramp(y + 0.3 * z, -8.5, -7)
        beard *= ramp(np.abs(x), rng.uniform(3, 12), 2.5) * (cover < 0.9) * (1 - ict.on_ears)
        whiskers = rng.choice([0.01, 0.04, 0.4]) * rng.uniform(0.4, 1.6, (len(x), 1))
        paint = paint + beard[:, None] * (whiskers * (1, 0.8, 0.65) - paint)
        cover = np.maximum(cover, beard * rng.uniform(0.5, 1))
    if rng.random() < 0.5:
        collar = ramp(y + 0.45 * z - rng.uniform(-10, -6), 0.2, -0.2)[:, None]
        paint = paint + collar * (rng.random() ** 3 * rng.uniform(0.5, 1, 3) - paint)
        cover = np.maximum(cover, collar[:, 0])
        bulk_cm = bulk_cm + collar * ict.mean * (0.15, 0, 0.15)
    identity = person.identity * rng.uniform(0.8, 1.2)
    return replace(person, identity=identity, paint=paint, cover=cover, bulk_cm=bulk_cm)


def headdress(
    project: Projector, depth: Floats, photos: Sequence[Pixels], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Hair, a hat or a hood over a head's depth map: linear colour, and opacity."""
    around, down = np.meshgrid(np.linspace(-np.pi, np.pi, _AROUND), np.linspace(0, 1, _DOWN))
    puff_cm = rng.uniform(0.3, 2.2) + 0.35 * rng.standard_normal(around.shape)
    y = np.interp(down, (0, 0.1, 0.25, 0.5, 1), (13.8, 13.2, 10.5, 4, -16))
    radius = np.interp(y, (-16, 4, 10.5, 13.2, 13.8), (rng.uniform(0.8, 1.15), 1, 0.8, 0.35, 0))
    x, z = (8.6 + puff_cm) * np.sin(around), (10.2 + puff_cm) * np.cos(around)
    shell = np.dstack([radius * x, y + puff_cm * (y > 10), radius * z + 1]).reshape(-1, 3)
    places = np.dstack([around / (2 * np.pi) + 0.5, (14 - y) / 30, np.ones_like(y)]).reshape(-1, 3)
    size = depth.shape[1], depth.shape[0]
    found, shell_depth = rasterize(
        project(shell), grid_tris(_DOWN, _AROUND), places * _TEXTURE_PX, size
    )
    texture = _hair(rng) if rng.random() < 0.78 else _cloth(photos, rng)
    drawn = cv2.remap(texture, found[..., 0], found[..., 1], cv2.INTER_LINEAR)
    return drawn[..., :3], drawn[..., 3] * (shell_depth + _CLEARANCE_PX > depth)


def _cut(rng: np.random.Generator, fringe_cm: float, ragged_cm: Floats | float) -> Floats:
    """Opacity over the shell: open for the face, and ending at some length."""
    around_deg = np.abs(np.linspace(-180, 180, _TEXTURE_PX) + rng.normal(0, 8))
    opening_deg, length_cm = rng.uniform(48, 105), rng.uniform(-17, 5)
    hem_cm = np.interp(
        around_deg,
        (0, opening_deg - 25, opening_deg, opening_deg + 20),
        (fringe_cm, fringe_cm - 0.5, min(fringe_cm - 2, 5), length_cm),
    )
    above_cm = np.linspace(14, -16, _TEXTURE_PX)[:, None] - hem_cm + ragged_cm
    return ramp(above_cm, -0.3, 0.3).astype(np.float32)


def _hair(rng: np.random.Generator) -> Floats:
    waves = int(rng.integers(3, 30))
    strands = noise(rng, (waves, 110), _TEXTURE_PX) + noise(rng, (waves, 24), _TEXTURE_PX)
    level = np.exp(rng.uniform(np.log(0.006), np.log(0.45)))
    colour = level * np.array([1, 0.62, 0.35]) ** rng.uniform(0, 1.3)
    shades = np.exp(0.35 * strands + 0.4 * noise(rng, (4, 6), _TEXTURE_PX))
    opacity = _cut(rng, rng.uniform(4.8, 11), rng.uniform(0.1, 0.9) * strands)
    return np.dstack([shades[..., None] * colour, opacity]).astype(np.float32)


def _cloth(photos: Sequence[Pixels], rng: np.random.Generator) -> Floats:
    pattern = to_linear(swatch(photos, rng, _TEXTURE_PX))
    pattern += np.float32(rng.random()) * (rng.random(3, np.float32) ** 3 - pattern)
    return np.dstack([pattern, _cut(rng, rng.uniform(5.5, 9), 0)])


def glasses(project: Projector, depth: Floats, rng: np.random.Generator) -> Floats:
    """Their opacity over a head's depth map."""
    turn = np.linspace(0, 2 * np.pi, 20)
    squareness, height_cm = rng.uniform(0.4, 1), rng.uniform(1.3, 2.3)
    x, y = (np.sign(f) * np.abs(f) ** squareness for f in (np.cos(turn), np.sin(turn)))
    rim = np.column_stack([3.6 + 2.7 * x, 3.3 + height_cm * y, 11.0 - 0.7 * x])
    temple = np.array([(0, 4, 11.8), (0.9, 4, 11.7), (6.3, 4.2, 10.3), (7.6, 4.2, 8), (8.3, 4, 0)])
    tint = rng.uniform(0.75, 1) if rng.random() < 0.35 else rng.uniform(0, 0.25)
    thickness_px = int(rng.integers(1, 5))
    opacity = np.zeros_like(depth)
    for side in (-1, 1):
        lens, arm = (project(part * (side, 1, 1)) for part in (rim, temple))
        for part in (lens, arm[:2], arm[2:4], arm[3:]):
            layer, outline = np.zeros(depth.shape, np.uint8), [part[:, :2].astype(np.int32)]
            if part is lens:
                cv2.fillPoly(layer, outline, (255 * tint,))
            cv2.polylines(layer, outline, False, (255,), thickness_px, cv2.LINE_AA)
            x_px, y_px = np.clip(part[:, :2].mean(axis=0), 0, len(depth) - 1).astype(int)
            in_front = part[:, 2].mean() + 6 > depth[y_px, x_px]
            opacity = np.maximum(opacity, layer / np.float32(255) * (in_front | np.isinf(depth)))
    return opacity
