"""The renderer, the ICT readers, the trainer and the model files."""

import subprocess
import sys

import numpy as np
import pytest
from harness import run_records
from staged import SAMPLE

from streamrect.errors import UsageError
from streamrect.face.head import load_head
from streamrect.frame import Light, Pose
from streamrect.storage import SHIPPED, save_arrays
from streamrect.training.ict import load_ict
from streamrect.training.london import list_people
from streamrect.training.people import invent_person
from streamrect.training.raster import exposed, rasterize
from streamrect.training.scene import Sitter, render


def test_the_nearer_triangle_wins_and_values_are_interpolated():
    far = [(0, 0, 0), (8, 0, 0), (0, 8, 0)]
    near = [(0, 0, 1), (3, 0, 1), (0, 3, 1)]
    points = np.array(near + far, float)
    values = np.column_stack([points[:, 0], points[:, 2]])
    image, depth = rasterize(points, np.arange(6, dtype=np.int32).reshape(2, 3), values, (8, 8))
    assert image[0, 1].tolist() == pytest.approx([1.5, 1])
    assert image[1, 4].tolist() == pytest.approx([4.5, 0])
    assert depth[7, 7] == -np.inf


def test_a_roof_shadows_what_is_under_it():
    roof, floor = [(-3, -3, 5), (3, -3, 5), (0, 3, 5)], [(0, 0, 0), (9, 0, 0)]
    vertices, tris = np.array(roof + floor, float), np.array([[0, 1, 2]], np.int32)
    up = np.array([0, 0, 1.0])
    assert exposed(vertices, np.tile(up, (5, 1)), tris, up).tolist() == [1, 1, 1, 0, 1]


def test_the_rendered_nose_casts_a_shadow_away_from_the_lamp(data):
    ict = load_ict(data / "heads/ict")
    person = invent_person(ict, np.full((8, 8, 3), 0.5, np.float32), np.random.default_rng(0))
    person.identity[:] = 0
    sitter = Sitter(person, Pose(0, 0, 0), (100, 100), 147)
    rgb = render(ict, [sitter], Light(60, 0, 1), np.zeros((200, 200, 3), np.uint8))
    assert rgb[95, 76].max() < 10 < 100 < rgb[95, 124].min()


def test_the_published_obj_folder_reads_as_the_archive_does(data, tmp_path):
    with np.load(data / "heads/ict/ict.npz") as stored:
        ict = dict(stored)
    # As published: quadrilaterals where there are any, and each mode as a whole mesh.
    polygons = {}
    for polygon, tri, tri_uv in zip(ict["tri_polygon"], ict["tris"], ict["tris_uv"], strict=True):
        polygons.setdefault(polygon, {}).update(
            {f"{v + 1}/{t + 1}/1": 0 for v, t in zip(tri, tri_uv, strict=True)}
        )
    rest = [f"vt {u} {v}" for u, v in ict["uv"]] + ["vn 0 0 1", "usemtl M_Face"]
    rest += [f"f {' '.join(corners)}" for corners in polygons.values()]
    names = ict["expression_names"].tolist()
    offsets = {
        "generic_neutral_mesh": 0,
        "identity000": ict["identity"][0],
        "identity001": ict["identity"][1],
    }
    offsets |= {name: ict["expression"][names.index(name)] for name in ("eyeBlink_L", "eyeBlink_R")}
    (tmp_path / "FaceXModel").mkdir()
    for name, offset in offsets.items():
        lines = [f"v {x} {y} {z}" for x, y, z in ict["mean"] + offset] + rest
        (tmp_path / "FaceXModel" / f"{name}.obj").write_text("\n".join(lines), newline="\r\n")

    published, repacked = load_ict(tmp_path), load_ict(data / "heads/ict")
    assert np.array_equal(published.tris, repacked.tris)
    assert np.allclose(published.uv, repacked.uv)
    shapes = (head.shape(np.array([1, -2]), {"eyeBlink": 0.5}) for head in (published, repacked))
    assert np.allclose(*shapes, atol=1e-4)


def test_the_london_set_is_read_as_published_or_flattened(tmp_path):
    names = [
        "neutral_left_3quarter/001_02.jpg",
        "neutral_front/001_03.jpg",
        "smiling_front/001_08.jpg",
    ]
    names += ["files/002_neutral_front.jpg", "files/002_neutral_left_profile.jpg"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = [[path.name for path in paths] for paths in list_people(tmp_path)]
    assert sorted(found) == [["001_03.jpg", "001_02.jpg"], ["002_neutral_front.jpg"]]


def test_a_model_trained_by_the_command_runs(data, tmp_path):
    (tmp_path / "london").mkdir()
    for picture in (data / "london/files").glob("00[1-5]_neutral_*.jpg"):
        (tmp_path / "london" / picture.name).symlink_to(picture)
    command = [sys.executable, "-m", "streamrect", "train", "head", "--renders=240"]
    command += ["--ict", data / "heads/ict", "--london", tmp_path / "london", "--out", tmp_path]
    subprocess.run(command, check=True)
    again = subprocess.run(command, capture_output=True, text=True)
    assert (again.returncode, "--overwrite" in again.stderr) == (2, True)

    own = [
        f"--set={stage}.head_model={tmp_path / 'head.npz'}" for stage in ("estimate", "frontalize")
    ]
    left, _ = run_records([SAMPLE], tmp_path / "run", "--duration=0.2", *own)[0]["faces"]
    assert left["pose"]["yaw_deg"] == pytest.approx(43, abs=8)
    assert left["frontal"]

    with pytest.raises(RuntimeError, match=r"typo\.npz: No such file"):
        run_records([SAMPLE], tmp_path / "run", "--set=estimate.head_model=typo.npz")
    assert (tmp_path / "run" / left["frontal"]).exists()


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.write_text("hello"), "not a streamrect head file"),
        (lambda path: path.write_bytes((SHIPPED / "head.npz").read_bytes()[:9999]), "damaged"),
        (lambda path: np.savez(path, kind="head", version=1, a=np.array([print])), "damaged"),
        (lambda path: save_arrays(path, "head", 2, {}), "version 2; expected head version 1"),
        (lambda path: save_arrays(path, "skins", 1, {}), "holds skins"),
        (lambda path: save_arrays(path, "head", 1, {}), "incomplete"),
    ],
)
def test_a_wrong_model_file_is_named(tmp_path, write, cause):
    write(tmp_path / "own.npz")
    with pytest.raises(UsageError, match=rf"own\.npz.*{cause}"):
        load_head(str(tmp_path / "own.npz"))
