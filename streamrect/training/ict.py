"""The ICT-FaceKit morphable head, from its published OBJ folder or from a repacked archive."""

import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from streamrect.arrays import Floats, Indices, Mask
from streamrect.errors import UsageError

# Vertex ranges, fixed by the published topology.
INNER_FACE = slice(0, 6706)
FACE = slice(0, 9409)
SKIN = slice(0, 11248)
SOCKETS = slice(11248, 14062)
GUMS = slice(14062, 17039)
TEETH = slice(17039, 21451)
EYEBALLS = (slice(21451, 22221), slice(23021, 23791))
VERTEX_COUNT = 23791
"""The vertices past this are hidden irises, transparent shells and lashes."""

NEUTRAL_FILE = "generic_neutral_mesh.obj"


@dataclass(frozen=True, eq=False)
class IctHead:
    """In centimetres: x to the picture's right, y up, z toward the camera."""

    mean: Floats
    identity: Floats
    """(modes, vertices, 3), for standard normal weights."""
    expression: dict[str, Floats]
    """For weights in [0, 1]. The left and right halves of an expression are joined."""
    tris: Indices
    uv: Floats
    """The place of each vertex of `FACE` in the skin texture, in [0, 1] with y down."""

    def shape(self, identity: Floats, expression: dict[str, float]) -> Floats:
        vertices = self.mean + np.tensordot(
            identity.astype(np.float32), self.identity[: len(identity)], 1
        )
        for name, weight in expression.items():
            vertices += np.float32(weight) * self.expression[name]
        return vertices

    def tris_within(self, *parts: slice) -> Indices:
        inside = np.zeros(len(self.mean), bool)
        for part in parts:
            inside[part] = True
        return self.tris[inside[self.tris].all(axis=1)]

    @cached_property
    def on_ears(self) -> Mask:
        x, y, _ = self.mean.T
        skull_cm = np.interp(y, (-3, -1, 2, 5), (6.6, 7.1, 7.4, 7.9))
        ears: Mask = (np.abs(x) > skull_cm) & (y > -3) & (y < 5.6)
        ears[FACE.stop :] = False
        return ears

    @cached_property
    def opaque_tris(self) -> Indices:
        return self.tris_within(SKIN, SOCKETS, GUMS, TEETH, *EYEBALLS)


def load_ict(path: Path) -> IctHead:
    """Read `ict.npz`, a folder that holds it, or ICT-FaceKit's `FaceXModel` folder."""
    for folder in (path, path / "FaceXModel"):
        if (folder / NEUTRAL_FILE).is_file():
            return _from_obj_folder(folder)
    archive = path / "ict.npz" if path.is_dir() else path
    if archive.suffix != ".npz" or not archive.is_file():
        raise UsageError(f"{path}: expected ict.npz, or a folder with it or with {NEUTRAL_FILE}")
    try:
        with np.load(archive) as stored:
            expression = dict(zip(stored["expression_names"], stored["expression"], strict=True))
            mean, identity, tris = stored["mean"], stored["identity"], stored["tris"]
            return _assemble(mean, identity, expression, tris, stored["uv"][stored["tris_uv"]])
    except (LookupError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UsageError(f"{archive}: not ICT-FaceKit's arrays, or damaged") from error


def _from_obj_folder(folder: Path) -> IctHead:
    lines = (folder / NEUTRAL_FILE).read_text(encoding="utf-8").splitlines()
    mean = _numbers(lines, "v ", 3)
    polygons = (
        [[int(index) - 1 for index in corner.split("/")[:2]] for corner in line.split()[1:]]
        for line in lines
        if line.startswith("f ")
    )
    corners = np.array([(p[0], p[i], p[i + 1]) for p in polygons for i in range(1, len(p) - 1)])
    offsets = {
        file.stem: _numbers(file.read_text(encoding="utf-8").splitlines(), "v ", 3) - mean
        for file in sorted(folder.glob("*.obj"))
        if file.name != NEUTRAL_FILE
    }
    identity = [offsets.pop(name) for name in list(offsets) if name.startswith("identity")]
    if not identity:
        raise UsageError(f"{folder}: found no identity000.obj beside {NEUTRAL_FILE}")
    corner_uv = _numbers(lines, "vt ", 2)[corners[..., 1]]
    return _assemble(mean, np.array(identity), offsets, corners[..., 0], corner_uv)


def _numbers(lines: list[str], keyword: str, count: int) -> Floats:
    rows = [line for line in lines if line.startswith(keyword)]
    return np.loadtxt(rows, np.float32, usecols=range(1, count + 1))


def _assemble(
    mean: Floats, identity: Floats, halves: dict[str, Floats], tris: Indices, corner_uv: Floats
) -> IctHead:
    expression: dict[str, Floats] = {}
    for name, offsets in halves.items():
        joined = str(name).removesuffix("_L").removesuffix("_R")
        expression[joined] = expression.get(joined, 0) + offsets[:VERTEX_COUNT].astype(np.float32)
    # The face has the first tile of the texture to itself, without seams.
    on_face = (tris < FACE.stop).all(axis=1) & (corner_uv[..., 0] <= 1).all(axis=1)
    uv = np.zeros((VERTEX_COUNT, 2), np.float32)
    uv[tris[on_face]] = corner_uv[on_face] * (1, -1) + (0, 1)
    return IctHead(
        mean[:VERTEX_COUNT],
        identity[:, :VERTEX_COUNT].astype(np.float32),
        expression,
        tris[(tris < VERTEX_COUNT).all(axis=1)].astype(np.int32),
        uv,
    )
