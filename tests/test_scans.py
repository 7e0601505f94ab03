"""Coloured scans, users' scan files, and the studio."""

import cv2
import numpy as np
import pytest

from streamrect.boxes import Crop
from streamrect.errors import UsageError
from streamrect.frame import Light, Pose
from streamrect.training.ict import load_ict
from streamrect.training.people import invent_person
from streamrect.training.scan_files import list_scans, load_scan
from streamrect.training.scans import invent_scans, scan_of
from streamrect.training.scene import FACE_WIDTH_CM, Sitter, render
from streamrect.training.skins import SkinModel
from streamrect.training.studio import Sitting
from streamrect.weights import FACE_DETECTOR, FACE_LANDMARKS, fetch


@pytest.fixture(scope="module")
def ict(data):
    return load_ict(data / "heads/ict")


def write_obj(folder, vertices, tris, uv, texture):
    lines = ["mtllib head.mtl", "usemtl skin"]
    lines += [f"v {x} {y} {z}" for x, y, z in vertices] + [f"vt {u} {v}" for u, v in uv]
    lines += [f"f {a}/{a} {b}/{b} {c}/{c}" for a, b, c in tris + 1]
    (folder / "head.obj").write_text("\n".join(lines), newline="\r\n")
    (folder / "head.mtl").write_text("newmtl skin\nmap_Kd skin.png\n")
    cv2.imwrite(str(folder / "skin.png"), texture)
    return folder / "head.obj"


def test_a_head_depends_on_its_number_and_not_on_the_count(ict):
    (alone,), (first, second) = invent_scans(ict, 1, 7), invent_scans(ict, 2, 7)
    assert np.array_equal(alone.colours, first.colours)
    assert np.abs(first.points_cm - second.points_cm).mean() > 0.05


def test_the_studio_sees_what_the_scene_does(ict):
    rng = np.random.default_rng(0)
    person = invent_person(ict, SkinModel.load().draw(rng), rng)
    pose, lamp, black = Pose(25, 10, 5), Light(-50, 30, 0.9), np.zeros((96, 96, 3), np.uint8)
    whole = render(ict, [Sitter(person, pose, (48, 48), FACE_WIDTH_CM * 6)], lamp, black)
    sitting = Sitting(scan_of(ict, person), pose, Crop(0, 0, 16).to_output(96), (96, 96))
    assert np.abs(sitting.photograph(lamp) - whole.astype(int)).mean() < 4
    assert np.abs(sitting.photograph(Light(50, 30, 0.9)) - whole.astype(int)).mean() > 20


def test_an_obj_in_other_units_axes_and_winding_is_the_same_head(data, tmp_path):
    fetch([FACE_DETECTOR, FACE_LANDMARKS])
    with np.load(data / "heads/scan/scan.npz") as stored:
        (x, y, z), tris, uv = stored["vertices"].T, stored["tris"], stored["uv"]
    z_up_mm = 50 * np.column_stack([x, -z, y]) + 1000
    texture = cv2.imread(str(data / "heads/scan/albedo.jpg"))
    write_obj(tmp_path, z_up_mm, tris[:, ::-1], uv, texture)
    scans = [load_scan(*list_scans(folder)) for folder in (data / "heads/scan", tmp_path)]
    assert np.abs(scans[0].points_cm - scans[1].points_cm).mean() < 0.1
    assert scans[0].points_cm[4] == pytest.approx((0, 0.4, 13), abs=0.8)
    view = Pose(20, 0, 0), Crop(0, 0, 20).to_output(48), (48, 48)
    one, other = (Sitting(scan, *view).photograph(Light(40, 0, 0.9)) for scan in scans)
    assert one.mean() > 60
    assert np.abs(one - other.astype(int)).mean() < 3

    (tmp_path / "skin.png").unlink()
    with pytest.raises(UsageError, match=r"with its \.mtl file and texture"):
        load_scan(tmp_path / "head.obj")


def test_a_mesh_without_a_face_is_refused(tmp_path):
    import trimesh

    fetch([FACE_DETECTOR, FACE_LANDMARKS])
    ball = trimesh.creation.icosphere(3)
    grey = np.full((16, 16, 3), 128, np.uint8)
    with pytest.raises(UsageError, match="found no face"):
        load_scan(write_obj(tmp_path, ball.vertices, ball.faces, ball.vertices[:, :2] ** 2, grey))


@pytest.mark.parametrize("name", ["a.obj", "scan.npz", "a.stl"])
@pytest.mark.parametrize("content", [b"", b"v 1 2\nf 1 2 9\n", bytes(range(256))])
def test_a_broken_file_is_named_in_one_line(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=name) as caught:
        load_scan(tmp_path / name)
    assert "\n" not in str(caught.value)
