"""Renders textured heads under any pose and lamp, with cast shadows."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from streamrect.arrays import Floats, Pixels, Size
from streamrect.face import rotation
from streamrect.face.chart import ramp
from streamrect.face.tone import to_linear, to_pixels
from streamrect.frame import Light, Pose
from streamrect.training.ict import IctHead
from streamrect.training.people import Person
from streamrect.training.raster import exposed, rasterize, vertex_normals

FACE_WIDTH_CM = 14.7
_SAMPLES = 2
"""Per pixel, along each axis."""


@dataclass(frozen=True)
class Sitter:
    """A person in front of the camera. Each is seen along their own line of sight."""

    person: Person
    pose: Pose
    centre_px: tuple[float, float]
    face_width_px: float
    expression: dict[str, float] = field(default_factory=dict)
    distance_cm: float = 150.0

    @property
    def turn(self) -> Floats:
        return rotation.from_angles(self.pose.yaw_deg, self.pose.pitch_deg, self.pose.roll_deg)

    def project(self, vertices_cm: Floats) -> Floats:
        """From the camera's axes, about the head's origin, to pixels and depth."""
        # Scaled so that the face itself, in front of the origin, has the width asked for.
        nearness = (self.distance_cm - 6) / (self.distance_cm - vertices_cm[:, 2:])
        points = vertices_cm * (self.face_width_px / FACE_WIDTH_CM)
        points[:, :2] = points[:, :2] * nearness * (1, -1) + self.centre_px
        return points


def posed_vertices(ict: IctHead, sitter: Sitter) -> Floats:
    """In the camera's axes. The neck bends, so the shoulders follow only part of a turn."""
    vertices = ict.shape(sitter.person.identity, sitter.expression) + sitter.person.bulk_cm
    body = vertices @ rotation.from_angles(0.4 * sitter.pose.yaw_deg, 0, 0).T
    on_head = ramp(ict.mean[:, 1] + 0.55 * ict.mean[:, 2], -12, -4.5)[:, None]
    posed: Floats = (body + on_head * (vertices @ sitter.turn.T - body)).astype(np.float32)
    return posed


def render(
    ict: IctHead, sitters: list[Sitter], lamp: Light, backdrop: Pixels, exposure: float = 1.0
) -> Pixels:
    """Paint the sitters over an RGB backdrop, the last in front."""
    canvas = backdrop.copy()
    for sitter in sitters:
        vertices = posed_vertices(ict, sitter)
        points = sitter.project(vertices)
        left, top = np.maximum(points[:, :2].min(axis=0), 0).astype(int)
        right, bottom = np.maximum(points[:, :2].max(axis=0) + 1, 0).astype(int)
        region = canvas[top:bottom, left:right]
        if region.size:
            size = region.shape[1], region.shape[0]
            light = exposure * shade(ict, vertices, sitter.person, lamp)
            colour, alpha = _paint(ict, sitter.person, points - (left, top, 0), light, size)
            region[:] = to_pixels(colour + to_linear(region) * (1 - alpha[..., None]))
    return canvas


def shade(ict: IctHead, vertices: Floats, person: Person, lamp: Light) -> Floats:
    """The diffuse and the glossy light at each vertex."""
    normals = vertex_normals(vertices, ict.opaque_tris)
    toward = rotation.direction(lamp.azimuth_deg, lamp.elevation_deg)
    direct = lamp.strength * exposed(vertices, normals, ict.opaque_tris, toward)
    facing = np.maximum(normals @ toward, 0)
    halfway = toward + np.array([0, 0, 1.001])
    highlight = np.maximum(normals @ (halfway / np.linalg.norm(halfway)), 0) ** 24
    gloss = person.gloss * direct * highlight * np.minimum(4 * facing, 1) * (1 - 0.9 * person.cover)
    return np.column_stack([1 - lamp.strength + direct * facing, gloss])


def _paint(
    ict: IctHead, person: Person, points: Floats, light: Floats, size: Size
) -> tuple[Floats, Floats]:
    """Linear colour, already multiplied by its opacity, and that opacity."""
    fine = size[0] * _SAMPLES, size[1] * _SAMPLES
    sharp, depth = paint_sharp(ict, person, points * _SAMPLES, light, fine)
    layers = sharp, np.isfinite(depth).astype(np.float32)
    colour, alpha = (cv2.resize(layer, size, interpolation=cv2.INTER_AREA) for layer in layers)
    return colour, alpha


def paint_sharp(
    ict: IctHead, person: Person, points: Floats, light: Floats, size: Size
) -> tuple[Floats, Floats]:
    """Linear colour and depth, at one sample for each pixel."""
    diffuse, gloss, cover = light[:, :1], light[:, 1:], person.cover[:, None]
    values = np.hstack(
        [person.paint * cover * diffuse + gloss, (1 - cover) * diffuse, ict.uv * len(person.skin)]
    )
    image, depth = rasterize(points, ict.opaque_tris, values, size)
    skin = cv2.remap(person.skin, image[..., 4] - 0.5, image[..., 5] - 0.5, cv2.INTER_LINEAR)
    return image[..., :3] + skin * image[..., 3:4], depth


def cluttered_backdrop(size: Size, rng: np.random.Generator) -> Pixels:
    """Blocks and bars of muted colour, a little out of focus."""
    width, height = size
    backdrop = cv2.resize(rng.integers(115, 160, (3, 3, 3), np.uint8), size)
    for _ in range(24):
        x, y, w, h = (rng.random(4) * (width, height, width / 3, height / 3)).astype(int).tolist()
        colour = (rng.uniform(40, 210) + rng.uniform(-20, 20, 3)).tolist()
        cv2.rectangle(backdrop, (x - w // 2, y - h // 2, w, h), colour, -1)
    return cv2.GaussianBlur(backdrop, (0, 0), max(height / 240, 0.8))


def with_noise(rgb: Pixels, rng: np.random.Generator, levels: float = 3.0) -> Pixels:
    """Add a sensor's noise, given its standard deviation."""
    noisy = rgb + levels * rng.standard_normal(rgb.shape, np.float32)
    pixels: Pixels = np.clip(noisy + 0.5, 0, 255).astype(np.uint8)
    return pixels
