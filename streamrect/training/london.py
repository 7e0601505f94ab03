"""Skin textures from the Face Research Lab London Set, with the studio's light divided out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from streamrect.arrays import Floats, Pixels
from streamrect.errors import UsageError
from streamrect.face import detection
from streamrect.face.chart import Chart, from_texture, mix, ramp, to_texture
from streamrect.face.landmarks import Locator, Sighting, crop_for, locate, settle
from streamrect.face.scheme import Scheme, project
from streamrect.face.tone import LUMA, to_linear
from streamrect.face.unwarp import Capture, unwarp
from streamrect.frame import HeadFit
from streamrect.picture import Picture
from streamrect.training.ict import FACE, IctHead
from streamrect.training.people import cheek_colour
from streamrect.training.raster import exposed, rasterize, vertex_normals
from streamrect.training.trials import EXPRESSIONS

TEXTURE_PX = 384
_VIEWS = ("neutral_front", "neutral_left_3quarter", "neutral_right_3quarter")
"""Those that Face Mesh can place by itself."""
FRONTS = "neutral_front", "smiling_front"
ALL_VIEWS = tuple(
    f"{expression}_{view}"
    for expression in ("neutral", "smiling")
    for view in ("front", "left_3quarter", "right_3quarter", "left_profile", "right_profile")
)


@dataclass(frozen=True, eq=False)
class _Unwrapped:
    """One picture in the skin texture's layout."""

    colour: Floats
    normals: Floats
    weight: Floats


def list_people(folder: Path, views: Sequence[str] = _VIEWS) -> list[list[Path]]:
    """Each person's pictures, the front first.

    A picture's path starts with its person's number and names its view, both as the set is
    published (`neutral_front/001_03.jpg`) and when flattened (`001_neutral_front.jpg`).
    """
    people: dict[str, list[Path]] = {}
    for view in views:
        for path in sorted(folder.rglob("*.jpg")):
            if view in f"{path.parent.name}/{path.name}" and path.name[0].isdigit():
                people.setdefault(path.name.split("_")[0], []).append(path)
    if len(people) < 2:
        raise UsageError(
            f"{folder}: expected the London Set's pictures of two people or more, "
            "named like neutral_front/001_03.jpg or 001_neutral_front.jpg"
        )
    return list(people.values())


def extract_skins(ict: IctHead, scheme: Scheme, people: list[list[Path]]) -> Iterator[Floats]:
    """One texture of linear albedo for each person."""
    x, y, z = ict.mean.T
    # Past the bare face there is hair, ear and collar, which the renderer makes up itself.
    bare = ramp(z, 3.0, 5.5) * ramp(np.hypot(x / 1.15, np.maximum(y - 2, 0)), 7.6, 6.2)
    bare = _in_texture(ict, (bare * ramp(y + 0.45 * z, -4.2, -2.4))[:, None])
    studio = _studio_light([_unwrap(ict, scheme, paths[0]) for paths in people[:24]], bare[..., 0])
    for paths in people:
        views = [_unwrap(ict, scheme, path) for path in paths]
        albedos = [v.colour / np.exp(_light_terms(v.normals) @ studio)[..., None] for v in views]
        tone = np.mean([cheek_colour(albedo) for albedo in albedos], axis=0)
        total, weights = 1e-4 * tone, np.full_like(bare, 1e-4)
        for view, albedo in zip(views, albedos, strict=True):
            weight = view.weight[..., None]
            total = total + weight * albedo * (tone / cheek_colour(albedo))
            weights += weight
        yield (tone + bare * (total / weights - tone)).astype(np.float32)


def unwarp_front(chart: Chart, scheme: Scheme, path: Path) -> Floats:
    """A frontal picture's linear colour in the chart, as it was lit."""
    rgb, sighting = read_face(path)
    points, whole = sighting.points_px, (0, 0, rgb.shape[1], rgb.shape[0])
    return unwarp(chart, scheme, Capture(rgb, whole, scheme.fit(points), points, None)).unfilled


def mean_face(chart: Chart, scheme: Scheme, people: list[list[Path]]) -> Floats:
    """The average of everyone's front, in the chart."""
    total = np.sum([unwarp_front(chart, scheme, paths[0]) for paths in people], axis=0)
    face = (total + total[:, ::-1]) / (2 * len(people))
    plain = np.tensordot(chart.skin, from_texture(face), 2) / chart.skin.sum()
    return mix(np.full_like(face, plain), face, to_texture(ramp(chart.face, 0.6, 1)))


def _in_texture(ict: IctHead, values: Floats) -> Floats:
    """Lay per-vertex values out as the skin texture is."""
    points = np.column_stack([ict.uv * TEXTURE_PX, np.zeros(len(ict.uv))])
    return rasterize(points, ict.tris_within(FACE), values, (TEXTURE_PX, TEXTURE_PX))[0]


def _unwrap(ict: IctHead, scheme: Scheme, path: Path) -> _Unwrapped:
    rgb, sighting = read_face(path)
    points_px = sighting.points_px
    head = scheme.fit(points_px)
    shape = ict.shape(head.identity, dict(zip(EXPRESSIONS, head.expression, strict=True)))
    normals = vertex_normals(shape, ict.opaque_tris)
    view = head.rotation[2]
    weight = exposed(shape, normals, ict.opaque_tris, view) * ramp(normals @ view, 0.15, 1.3) ** 3
    # Features line up best from the front, so that view leads wherever it sees well.
    weight *= view[2] ** 8
    at_px = project(head, shape) + _spread(ict, scheme, head, points_px)
    maps = _in_texture(ict, np.column_stack([at_px - 0.5, normals @ head.rotation.T, weight]))
    colour = cv2.remap(to_linear(rgb), maps[..., 0], maps[..., 1], cv2.INTER_LINEAR)
    return _Unwrapped(colour, maps[..., 2:5], cv2.GaussianBlur(maps[..., 5], (0, 0), 2))


def read_face(path: Path, locator: Locator = locate) -> tuple[Pixels, Sighting]:
    """A picture, and the landmarks of its one face."""
    rgb = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    if rgb is None:
        raise UsageError(f"{path}: not a picture")
    picture = Picture.from_rgb(rgb)
    if not (found := detection.best_face(picture, 0.15)):
        raise UsageError(f"{path}: found no face")
    return rgb, settle(locator, picture, crop_for(found))


def matte(rgb: Pixels) -> Floats:
    """1 on the person, and 0 on a plain backdrop that the top corners show."""
    ycc = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb), (3, 3), 0).astype(np.float32)
    luma, red, blue = cv2.split(ycc - np.median(ycc[:20], axis=(0, 1)))
    unlike = np.maximum(-luma / 45, np.hypot(red, blue) / 7)
    _, regions = cv2.connectedComponents((unlike < 1).astype(np.uint8), connectivity=4)
    backdrop = np.isin(regions, regions[0, [0, -1]]).astype(np.uint8)
    return cv2.GaussianBlur(1 - cv2.dilate(backdrop, np.ones((2, 2))).astype(np.float32), (3, 3), 0)


def _spread(ict: IctHead, scheme: Scheme, head: HeadFit, points_px: Floats) -> Floats:
    """Move each vertex as its nearest landmarks must move to meet the picture."""
    distance_cm, nearest = KDTree(scheme.mean).query(ict.mean, 6)
    weights = 1 / (np.asarray(distance_cm) + 0.15) ** 3
    offsets = np.einsum("vk,vkd->vd", weights, scheme.offsets_px(head, points_px)[nearest])
    moved: Floats = offsets / (weights.sum(axis=1, keepdims=True) + 0.05)
    return moved


def _light_terms(normals: Floats) -> Floats:
    """The studio is lit alike from both sides. A surface that faces the camera gets 0."""
    # Steep surfaces are too few to fit, and are lit by bounced light.
    x, y = np.clip(normals[..., 0], -0.85, 0.85), np.clip(normals[..., 1], -0.5, 0.7)
    return np.stack([x * x, y, y * y], axis=-1)


def _studio_light(views: list[_Unwrapped], bare: Floats) -> Floats:
    """Log shading by surface normal, taking skin to be of one colour on average."""
    terms, levels = [], []
    for view in views:
        used = (bare > 0.9) & (view.normals[..., 2] > 0.35) & (view.weight > 0)
        luma = view.colour[used][::8] @ LUMA / (cheek_colour(view.colour) @ LUMA)
        terms.append(_light_terms(view.normals[used][::8]))
        levels.append(np.log(luma + 1e-3))
    inputs = np.pad(np.concatenate(terms), ((0, 0), (0, 1)), constant_values=1)
    targets = np.concatenate(levels)
    trust = np.ones(len(targets))
    for _ in range(6):  # Brows, lips and beards are outliers.
        solution = np.linalg.lstsq(inputs * trust[:, None], targets * trust)[0]
        trust = 1 / np.sqrt(1 + ((inputs @ solution - targets) / 0.15) ** 2)
    coefficients: Floats = solution[:3].astype(np.float32)
    return coefficients
