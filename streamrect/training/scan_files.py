"""Reads users' own scans, in any unit and any way up, and lays them over the mean head."""

import zipfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from streamrect.arrays import Floats, Indices, Pixels
from streamrect.errors import UsageError
from streamrect.face import detection
from streamrect.face.head import load_head
from streamrect.face.landmarks import SCHEME, crop_for, locate, settle
from streamrect.face.scheme import Y_UP, align
from streamrect.face.tone import to_linear, to_pixels
from streamrect.picture import Picture
from streamrect.training.raster import rasterize, vertex_normals
from streamrect.training.scans import Scan, colours_at

_ARCHIVE = "scan.npz"
_VIEW_PX = 384
_GLOSS = 0.08
_SPACING_CM = 0.35
_FEWEST_TRIS = 500


def list_scans(path: Path) -> list[Path]:
    """The file itself, or every OBJ and scan.npz under a folder."""
    if path.is_file():
        return [path]
    found = [p for p in sorted(path.rglob("*")) if p.suffix.lower() == ".obj" or p.name == _ARCHIVE]
    if not found:
        raise UsageError(f"{path}: expected a scan, or a folder with .obj files or {_ARCHIVE}")
    return found


def load_scan(path: Path) -> Scan:
    """Read an OBJ with a texture or vertex colours, or a scan.npz with albedo.jpg beside it."""
    try:
        vertices, tris, paint, texture = (_read_npz if path.suffix == ".npz" else _read_obj)(path)
        if len(tris) < _FEWEST_TRIS or not np.isfinite(vertices[tris]).all():
            raise UsageError(f"{path}: expected a mesh of {_FEWEST_TRIS} triangles or more")
    except (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"{path}: not a readable scan ({error})") from error

    def colours() -> Floats:
        return paint if texture is None else colours_at(to_linear(texture), paint)

    rough = _upright(_as_scan(vertices - vertices.mean(axis=0), tris, colours()))
    scan = rough and _over_mean_head(rough)
    scan = scan and _over_mean_head(scan, reach_cm=18)
    if scan is None:
        raise UsageError(f"{path}: found no face on this scan")

    # A texture has more detail than a coarse mesh can carry in its vertices.
    vertices, tris = scan.vertices_cm, scan.tris
    while np.median(np.linalg.norm(np.diff(vertices[tris], axis=1), axis=2)) > _SPACING_CM:
        both = np.hstack([vertices, paint])
        both, tris = trimesh.remesh.subdivide(both, tris)  # type: ignore[no-untyped-call]
        vertices, paint = both[:, :3], both[:, 3:]
    return replace(_as_scan(vertices, tris, colours()), points_cm=scan.points_cm)


def _read_npz(path: Path) -> tuple[Floats, Indices, Floats, Pixels | None]:
    """Vertices, triangles, and either places in a texture or, without one, linear colours."""
    with np.load(path) as stored:
        vertices, tris, uv = stored["vertices"], stored["tris"], stored["uv"]
    content = np.frombuffer(path.with_name("albedo.jpg").read_bytes(), np.uint8)
    texture = cv2.imdecode(content, cv2.IMREAD_COLOR_RGB) if content.size else None
    if texture is None:
        raise ValueError("albedo.jpg is not a picture")
    return vertices, tris, uv * (1, -1) + (0, 1), texture


def _read_obj(path: Path) -> tuple[Floats, Indices, Floats, Pixels | None]:
    if path.suffix.lower() != ".obj":
        raise ValueError(f"expected an .obj file or {_ARCHIVE}")
    mesh = trimesh.load_mesh(path, process=False)
    visual = mesh.visual
    if isinstance(visual, trimesh.visual.TextureVisuals) and visual.uv is not None:
        # In place of a texture that is missing, trimesh makes up a tiny grey one.
        if (image := visual.material.image) is not None and min(image.size) > 8:
            texture = np.asarray(image.convert("RGB"))
            return mesh.vertices, mesh.faces, visual.uv * (1, -1) + (0, 1), texture
    elif isinstance(visual, trimesh.visual.ColorVisuals) and visual.kind == "vertex":
        return mesh.vertices, mesh.faces, to_linear(np.array(visual.vertex_colors[:, :3])), None
    raise ValueError("it needs a mesh with vertex colours, or with its .mtl file and texture")


def _as_scan(vertices: Floats, tris: Indices, colours: Floats) -> Scan:
    gloss = np.full(len(vertices), _GLOSS, np.float32)
    single = np.array(vertices, np.float32), np.array(tris, np.int32), np.array(colours, np.float32)
    return Scan(*single, gloss, np.empty((0, 3)))


def _upright(scan: Scan) -> Scan | None:
    """Of the 24 ways to lay its axes, the one in which the landmark network is surest of a face."""
    best, surest = None, 0.0
    for turn in Rotation.create_group("O").as_matrix():
        turned = replace(scan, vertices_cm=(scan.vertices_cm @ turn).astype(np.float32))
        if (found := _find_landmarks(turned)) and found[1] > surest:
            best, surest = turned, found[1]
    return best


def _over_mean_head(scan: Scan, reach_cm: float | None = None) -> Scan | None:
    """Turn, scale and move a scan so that its landmarks lie nearest to the mean head's."""
    if not (found := _find_landmarks(scan, reach_cm)):
        return None
    points, scheme = found[0], load_head().scheme(SCHEME)
    rigid = align(scheme.mean, points * Y_UP, scheme.anchors)

    def moved(places: Floats) -> Floats:
        return np.asarray((places - rigid.origin_px) @ rigid.rotation / rigid.px_per_cm, np.float32)

    scan = replace(scan, vertices_cm=moved(scan.vertices_cm), points_cm=moved(points))
    # Triangles may be wound either way, and the face's normals must point out.
    normals = vertex_normals(scan.vertices_cm, scan.tris)[scan.vertices_cm[:, 2] > 9]
    return scan if normals[:, 2].sum() > 0 else replace(scan, tris=scan.tris[:, ::-1].copy())


def _find_landmarks(scan: Scan, reach_cm: float | None = None) -> tuple[Floats, float] | None:
    """The landmarks on a scan's surface as seen along its z, and how sure they are."""
    zoom = _VIEW_PX / 2 / (reach_cm or np.abs(scan.vertices_cm).max() + 1e-9)
    middle = np.array([_VIEW_PX / 2, _VIEW_PX / 2, 0])
    shading = 0.4 + 0.6 * np.abs(vertex_normals(scan.vertices_cm, scan.tris)[:, 2:])
    in_view = scan.vertices_cm * Y_UP * zoom + middle
    linear, depth = rasterize(in_view, scan.tris, scan.colours * shading, (_VIEW_PX, _VIEW_PX))
    picture = Picture.from_rgb(to_pixels(linear))
    if not (face := detection.best_face(picture, 0.4)):
        return None
    sighting = settle(locate, picture, crop_for(face))
    scheme = load_head().scheme(SCHEME)
    head = scheme.fit(sighting.points_px)
    if sighting.presence_logit < 0:
        return None
    # The network's depth is a guess. The scan has the true one, except at its outline.
    points = sighting.points_px.copy()
    columns, rows = np.clip(points[:, :2], 0, _VIEW_PX - 1).astype(int).T
    guess, true = head.px_per_cm * scheme.mean @ head.rotation[2], depth[rows, columns]
    guess += np.median(true - guess)
    points[:, 2] = np.where(np.abs(true - guess) < 2 * head.px_per_cm, true, guess)
    if not np.isfinite(points).all():
        return None
    return (points - middle) * Y_UP / zoom, face.score * float(np.trace(head.rotation))
