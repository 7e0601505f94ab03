"""`frontalize.use=aam`: its geometry, its fit, the stage, and the trainer."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import msgspec
import numpy as np
import pytest
from harness import run_records
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import drive, started
from staged import SAMPLE, analyse, room, sample_frames, with_person

from streamrect.errors import UsageError
from streamrect.face import rotation
from streamrect.face.aam.classes import CLASSES, FRONTAL, LIGHTS, ViewClass, nearest_class
from streamrect.face.aam.fit import refine
from streamrect.face.aam.model import load_aam, regress
from streamrect.face.aam.patch import Patch
from streamrect.face.aam.shape import OTHER_SIDE, POINTS, from_mesh
from streamrect.face.aam.warp import DETAIL_PX, sample
from streamrect.face.head import load_head
from streamrect.face.scheme import project
from streamrect.face.templates import TEMPLATES, marks_of
from streamrect.frame import Landmarks, Light, Pose
from streamrect.picture import Picture
from streamrect.stages.aam import AamFrontalize, AamOptions
from streamrect.stages.still import fetch_weights, largest_face
from streamrect.storage import save_arrays
from streamrect.training.aam.heads import sitting_of
from streamrect.training.aam.learn import principal_components, regression
from streamrect.training.aam.photos import list_london
from streamrect.training.ict import load_ict
from streamrect.training.photos import read_picture
from streamrect.training.scans import invent_scans

FACE = np.s_[42:98, 32:80]
seeded = settings(derandomize=True, deadline=None, max_examples=40)


def synthesized(frames, **options):
    stage = started(AamFrontalize, AamOptions(**options), Path(), {"scene": "video"})
    return drive(stage, frames)


def shot_of(rgb, **options):
    (face,) = synthesized(analyse([rgb], "estimate"), **options)[0].faces
    return face.shot


def portrait():
    return with_person(room(), "left", 320, 170, 140)


def photograph(scan, pose, lamp=LIGHTS["even"], backdrop=(128, 128, 128)):
    return sitting_of(scan, pose).photograph(lamp, np.full((192, 192, 3), backdrop, np.uint8))


def difference(first, second):
    """In grey levels, with overall brightness left out as recognizers leave it."""
    change = first[FACE].astype(float) - second[FACE]
    return np.abs(change - change.mean()).mean()


def command(*arguments):
    call = [sys.executable, "-m", "streamrect", *arguments]
    return subprocess.run(call, capture_output=True, text=True)


@pytest.fixture(scope="module")
def scans(data):
    return list(invent_scans(load_ict(data / "heads/ict"), 3, seed=77))


def test_each_point_is_paired_with_its_mirror_image():
    points_cm = load_head().scheme("mesh468").mean[POINTS]
    assert len(set(POINTS)) == len(POINTS)
    assert np.abs(points_cm * (-1, 1, 1) - points_cm[OTHER_SIDE]).max() < 0.5


@seeded
@given(st.integers(0, 1000), st.floats(-0.5, 0.5), st.floats(0.9, 1.3))
def test_painting_undoes_sampling(seed, turn_rad, size):
    warp, rng = load_aam().warp, np.random.default_rng(seed)
    shape = (warp.reference - 0.5 - 0.5j) * DETAIL_PX * size * np.exp(1j * turn_rad) + 100 + 100j
    shape += 3 * np.sin(shape.imag / 30 + seed)
    picture = cv2.resize(rng.random((12, 12), np.float32), (200, 200))
    (again,) = warp.paint([sample(picture, warp.positions(shape))], shape, 200)
    assert np.abs(again - picture)[60:150, 60:140].mean() < 0.005


@pytest.mark.parametrize("view_class", CLASSES, ids=str)
def test_a_class_holds_its_own_middle(view_class):
    assert nearest_class(view_class.pose, LIGHTS[view_class.light]) == (view_class, False)


@seeded
@given(st.floats(12, 90), st.floats(-45, 45), st.floats(-90, 90), st.floats(-60, 60))
def test_the_class_follows_a_mirror_and_ignores_a_tilted_camera(yaw, pitch, azimuth, tilt):
    pose, light = Pose(yaw, pitch, 0), Light(azimuth, 20, 0.8)
    view_class, mirrored = nearest_class(pose, light)
    other = nearest_class(Pose(-yaw, pitch, 0), Light(-azimuth, 20, 0.8))
    assert other[0] == view_class
    assert other[1] != mirrored or view_class.symmetric

    camera = rotation.from_angles(0, 0, tilt)
    tilted = Pose(*rotation.to_angles(camera @ rotation.from_angles(yaw, pitch, 0)))
    lamp = Light(*rotation.direction_angles(camera @ rotation.direction(azimuth, 20)), 0.8)
    assert nearest_class(tilted, lamp) == (view_class, mirrored)


def test_pca_and_regression_recover_a_linear_map_between_two_views():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(90, 5))
    side, front = (hidden @ rng.normal(size=(5, 200)) + rng.normal(size=200) for _ in range(2))
    source, target = (principal_components(view[:80], 5) for view in (side, front))
    learnt = regression(source.weights_of(side[:80]), target.weights_of(front[:80]), np.zeros(5))
    predicted = target.vector_of(regress(source.weights_of(side[80:]), learnt))
    assert np.abs(predicted - front[80:]).max() < 0.1
    assert source.weights_of(side[:80]).std(axis=0) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("view_class", [FRONTAL, ViewClass(40, 0, "right")], ids=str)
@pytest.mark.parametrize("slip_px", [3, -3j])
def test_the_appearance_model_draws_slipped_landmarks_back(scans, view_class, slip_px):
    fetch_weights()
    model, rgb = load_aam(), photograph(scans[0], view_class.pose, LIGHTS[view_class.light])
    picture = Picture.from_rgb(rgb)
    patch = Patch.cut(picture, from_mesh(largest_face(picture).landmarks.points_px), model.warp)
    slipped = replace(patch, shape=patch.shape + slip_px)
    settled, drawn = (refine(model.warp, model.classes[view_class], p) for p in (patch, slipped))
    assert np.abs(drawn - settled).mean() < 0.5 * abs(slip_px)


@pytest.mark.parametrize("name", TEMPLATES)
def test_the_frontal_face_of_a_turned_one_lies_in_the_template(name):
    template = TEMPLATES[name]
    shot = shot_of(sample_frames()[0][:, :480].copy(), template=name)
    assert shot.frontal.shape == shot.aligned.shape == (*shot.mask.shape, 3)
    assert (shot.template, len(shot.mask)) == (name, template.side_px)
    face = largest_face(Picture.from_rgb(np.pad(shot.frontal, ((40, 40), (40, 40), (0, 0)))))
    marks_px = marks_of(template.marks, "mesh468", face.landmarks.points_px) - 40
    assert np.abs(marks_px - template.points_px).max() < 0.04 * template.side_px
    assert abs(face.pose.yaw_deg) < 5


@pytest.mark.parametrize("yaw_deg", [-45, 35])
def test_a_turned_face_becomes_its_own_front_without_the_background(scans, yaw_deg):
    fronts = [shot_of(photograph(scan, Pose(0, 0, 0))) for scan in scans]
    for number, scan in enumerate(scans):
        shot = shot_of(photograph(scan, Pose(yaw_deg, 0, 0), backdrop=(20, 200, 40)))
        errors = [difference(shot.frontal, front.frontal) for front in fronts]
        assert np.argmin(errors) == number
        assert errors[number] < 0.6 * difference(shot.aligned, fronts[number].aligned)
        red, green, _ = shot.frontal.astype(int).T
        assert (green > red + 25).mean() < 0.002
        far, near = shot.mask[:, 56:].mean(), shot.mask[:, :56].mean()
        assert (far < 0.8 * near) if yaw_deg > 0 else (near < 0.8 * far)


@pytest.mark.parametrize("azimuth_deg", [-60, 60])
def test_the_estimate_chooses_the_class_that_evens_out_a_side_lamp(scans, azimuth_deg):
    def lopsided(rgb):
        return abs(np.log(rgb[60:85, 28:46].mean() / rgb[60:85, 66:84].mean()))

    rgb = photograph(scans[1], Pose(0, 0, 0), Light(azimuth_deg, 10, 0.85))
    shot = shot_of(rgb)
    assert lopsided(shot.aligned) > 0.4
    assert lopsided(shot.frontal) < 0.15

    misled = analyse([rgb], "estimate")
    misled[0].faces[0].light = LIGHTS["even"]
    assert lopsided(synthesized(misled)[0].faces[0].shot.frontal) > 2 * lopsided(shot.frontal)


@pytest.mark.parametrize(
    ("lamp", "least_levels"),
    [(LIGHTS["even"], 45), (Light(60, 10, 0.85), 25), (Light(-60, 10, 0.85), 12)],
    ids=["even", "lit", "shaded"],
)
def test_a_mole_keeps_its_cheek_and_is_beyond_the_modes(scans, lamp, least_levels):
    plain = photograph(scans[0], Pose(0, 0, 0), lamp)
    marked = cv2.circle(plain.copy(), (124, 98), 2, (15, 10, 8), -1)

    def darkening(**options):
        change = shot_of(plain, **options).frontal.astype(int) - shot_of(marked, **options).frontal
        return change[58:85, 25:50].max(), change[58:85, 62:87].max()

    left, right = darkening()
    assert right > max(least_levels, 2 * left)
    assert max(darkening(detail=False)) < right / 2


def test_the_final_shot_joins_the_two_sides(scans):
    turning = [photograph(scans[2], Pose(yaw_deg, 0, 0)) for yaw_deg in (-40, 40)]
    left, right = (analyse([rgb], "estimate")[0] for rgb in turning)
    left.tracks_ended, left.last, right.time_s = [], False, 1.0
    first, last = synthesized([left, right])
    alone, fused = first.faces[0].shot.mask, last.tracks_ended[0].shot.mask
    assert alone[:, :56].mean() < 0.8 * alone[:, 56:].mean()
    assert fused[:, :56].mean() == pytest.approx(fused[:, 56:].mean(), rel=0.05)


@pytest.mark.parametrize("light", ["even", "left", "right"])
def test_what_the_picture_cuts_off_is_filled_in_and_masked(scans, light):
    rgb = photograph(scans[0], Pose(0, 0, 0), LIGHTS[light])
    whole, cut = shot_of(rgb), shot_of(rgb[:, 70:].copy())
    gone = (cut.aligned.max(axis=2) == 0) & (whole.mask > 250)
    assert gone.sum() > 100
    assert cut.mask[gone].mean() < 50
    assert cut.frontal[gone].mean() == pytest.approx(whole.frontal[gone].mean(), rel=0.1)


def test_exposure_is_kept_and_grey_stays_grey():
    bright, dim = shot_of(portrait()), shot_of(cv2.convertScaleAbs(portrait(), alpha=0.6))
    assert dim.frontal[FACE].mean() / bright.frontal[FACE].mean() == pytest.approx(0.6, abs=0.06)
    grey = shot_of(portrait()[..., [1, 1, 1]].copy())
    assert np.ptp(grey.frontal, axis=2).max() == 0


def test_68_points_give_the_same_face():
    frames = analyse([portrait()], "estimate")
    face = frames[0].faces[0]
    points_cm = load_head().scheme("ibug68").expected_cm(face.head, face.head.rotation[2])
    face.landmarks = Landmarks("ibug68", project(face.head, points_cm))
    assert difference(synthesized(frames)[0].faces[0].shot.frontal, shot_of(portrait()).frontal) < 4


def test_a_face_without_an_estimate_still_gets_its_shot(scans):
    rgb = photograph(scans[0], Pose(-40, 0, 0))
    frames = analyse([rgb], "estimate")
    frames[0].faces[0].pose = frames[0].faces[0].light = None
    assert np.array_equal(synthesized(frames)[0].tracks_ended[0].shot.frontal, shot_of(rgb).frontal)


def test_every_track_of_a_video_gets_its_shots(tmp_path):
    lines = run_records([SAMPLE], tmp_path, "--set=frontalize.use=aam", "--duration=1")
    assert [bool(face["frontal"]) for face in lines[0]["faces"]] == [True, True]
    assert all(0 < face["quality"] <= 1 for line in lines for face in line["faces"])
    assert len(lines[-1]["tracks_ended"]) == 2
    for end in lines[-1]["tracks_ended"]:
        pictures = [cv2.imread(tmp_path / end[kind]) for kind in ("frontal", "aligned", "mask")]
        assert [picture.shape for picture in pictures] == [(112, 112, 3)] * 3


def test_the_shipped_modes_do_not_hold_the_people_they_were_learnt_from(data):
    model, people = load_aam(), list_london(data / "london")
    assert set(model.classes) == set(CLASSES)
    assert max(len(each.texture.steps) for each in model.classes.values()) <= len(people) / 2
    frontal, missed = model.classes[FRONTAL], []
    for name in list(people)[::8]:
        picture = read_picture(data / f"london/files/{name}_neutral_front.jpg")
        patch = Patch.cut(picture, from_mesh(largest_face(picture).landmarks.points_px), model.warp)
        values = patch.texture(model.warp, patch.shape).reshape(-1, 3)[frontal.texels].ravel()
        missed.append(
            np.std(values - frontal.texture.vector_of(frontal.texture.weights_of(values)))
        )
    assert min(missed) > 0.025  # in log levels: four grey levels on skin, even at this resolution


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: save_arrays(path, "head", 1, {}), "holds head"),
        (lambda path: save_arrays(path, "aam", 1, {}), "incomplete"),
    ],
)
def test_a_wrong_model_file_is_named_before_the_run(tmp_path, write, cause):
    write(tmp_path / "own.npz")
    with pytest.raises(UsageError, match=rf"own\.npz.*{cause}"):
        msgspec.convert({"model": str(tmp_path / "own.npz")}, AamOptions)


def test_a_model_trained_on_own_pictures_and_heads_runs(data, tmp_path):
    rows = ["file,person"]
    for name in list(list_london(data / "london"))[:9]:
        # The first person has no frontal picture.
        for view in ("neutral_left_3quarter", "neutral_front")[: 1 if len(rows) == 1 else 2]:
            (tmp_path / f"{name}{view}.jpg").symlink_to(data / f"london/files/{name}_{view}.jpg")
            rows.append(f"{name}{view}.jpg,Zoë {name}")
    (tmp_path / "labels.csv").write_text("\n".join(rows), encoding="utf-8")
    out = tmp_path / "own.npz"
    train = ["train", "aam", "--pictures", tmp_path, "--out", out]
    done = command(*train, "--ict", data / "heads/ict", "--heads=1")
    assert "picture: Zoë 001\n" in done.stdout
    assert "42 classes, from 8 people" in done.stdout
    assert out.stat().st_mode & 0o077 == 0
    assert len(load_aam(str(out)).canvas.steps) == 4
    own, shipped = shot_of(portrait(), model=str(out)), shot_of(portrait())
    assert 1 < difference(own.frontal, shipped.frontal) < 15

    before, again = out.read_bytes(), command(*train)
    assert (again.returncode, "--overwrite" in again.stderr) == (2, True)
    assert out.read_bytes() == before


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (None, "name something to train on"),
        ("file\na.jpg", "no column 'person'"),
        ("file,person\na.jpg,", "a.jpg has no person"),
        ("file,person\na.jpg,Ann", "8 or more people; found 1"),
    ],
)
def test_too_little_to_train_on_is_refused(tmp_path, table, cause):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "labels.csv").write_text(table or "")
    done = command(
        "train", "aam", "--out", tmp_path / "a.npz", *["--pictures", tmp_path] * bool(table)
    )
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert not (tmp_path / "a.npz").exists()
