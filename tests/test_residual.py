"""Huang et al.'s estimator at run time: its parts, the shipped gallery, and the stage."""

import csv
from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import pytest
from harness import run_records
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import drive, flat_picture, started
from scipy.linalg import null_space
from staged import SAMPLE, analyse, room, sample_frames, with_person

from streamrect.boxes import Crop, transform
from streamrect.errors import UsageError
from streamrect.face.residual.alignment import Template, three_points, tilt_deg
from streamrect.face.residual.estimator import estimate
from streamrect.face.residual.gallery import MIRRORED, Gallery, load_gallery
from streamrect.face.residual.search import (
    Curve,
    bounded_minimum,
    brute_force,
    fit_curve,
    reconstruct,
    regression,
    regression_twice,
)
from streamrect.frame import Light, Pose
from streamrect.picture import Picture
from streamrect.stages.residual import ResidualEstimate, ResidualOptions
from streamrect.storage import SHIPPED, save_arrays
from streamrect.training.ict import load_ict
from streamrect.training.scans import invent_scans
from streamrect.training.studio import Sitting

seeded = settings(derandomize=True, deadline=None, max_examples=40)
seeds = st.integers(0, 9999)
FRONT_PX = np.array([(40.0, 50), (84, 50), (62, 100)])


def toy_gallery(look=np.asarray):
    """A face is how its angles look, plus a mark for each of three people."""
    yaws, lamps = np.arange(-90, 91, 20.0), np.arange(-45, 46, 15.0)
    conditions = np.array(list(product(yaws, lamps, lamps, lamps)))
    faces = np.array([[[*look(c), *mark] for mark in 9 * np.eye(3)] for c in conditions])
    strengths = np.tile([0.2, 0.5, 0.8], (len(conditions), 1))
    return Gallery(conditions, faces, strengths, np.zeros((7, 4096)), Template())


TOY = toy_gallery()


@seeded
@given(seeds, st.integers(2, 8))
def test_the_residual_is_the_least_with_weights_that_sum_to_one(seed, people):
    z, *faces = np.random.default_rng(seed).normal(size=(people + 1, 40))
    (residual,), (weights,) = reconstruct(z, np.array([faces]))
    free = null_space(np.ones((1, people))).T @ faces
    assert weights.sum() == pytest.approx(1)
    assert residual == pytest.approx(np.sum((z - weights @ faces) ** 2))
    least = np.linalg.lstsq(free.T, z - faces[0])[1].item()
    assert residual == pytest.approx(least, rel=1e-4)


def test_repeated_faces_and_a_face_of_the_gallery_can_be_solved():
    faces = np.array([[[1.0, 2], [1, 2], [1, 2]], [[0, 2], [0, 2], [0, 5]]])
    assert reconstruct(np.array([1.0, 2]), faces)[0] == pytest.approx([0, 1], abs=1e-3)


@seeded
@given(seeds)
def test_the_minimum_is_the_least_of_the_cubic_within_its_bounds(seed):
    rng = np.random.default_rng(seed)
    values = np.linspace(-45, 45, 7)
    curve = Curve(values, values, rng.choice(values), 25, rng.normal(size=rng.integers(2, 5)))
    allowed = np.linspace(max(curve.start_deg - 25, -45), min(curve.start_deg + 25, 45), 2001)
    assert bounded_minimum(curve) == pytest.approx(allowed[curve(allowed).argmin()], abs=0.03)


def test_the_curve_is_the_papers_weighted_regression():
    x, y = np.arange(-90, 91, 20.0), np.random.default_rng(0).random(10)
    powers, w = np.vander(x, 4), np.diag(np.exp(-((x - 30) ** 2) / (2 * 25**2)))
    beta = np.linalg.inv(powers.T @ w @ powers) @ powers.T @ w @ y
    assert fit_curve(x, y, 30, 25)(x) == pytest.approx(powers @ beta)


@seeded
@given(st.floats(-90, 90), *[st.floats(-45, 45)] * 3)
def test_the_regression_finds_angles_between_the_gallerys(yaw, pitch, azimuth, elevation):
    truth = np.array([yaw, pitch, azimuth, elevation])
    z = np.r_[truth, 0, 4.5, 4.5]
    found = regression(TOY, z)
    assert found.angles_deg == pytest.approx(truth, abs=0.01)
    assert found.strength == pytest.approx(0.65, abs=0.01)
    nearest = np.linalg.norm(TOY.conditions_deg - truth, axis=1).min()
    assert np.linalg.norm(brute_force(TOY, z).angles_deg - truth) == pytest.approx(nearest)


def test_the_second_pass_tells_a_turn_of_the_head_from_one_of_the_lamp():
    def look(angles):
        return 2 * angles[0], angles[1], angles[2] - angles[0], angles[3]

    gallery, z = toy_gallery(look), np.r_[look([18, 0, 0, 0]), 3, 3, 3]
    assert abs(regression(gallery, z).angles_deg[2]) > 5
    assert regression_twice(gallery, z).angles_deg[2] == pytest.approx(0, abs=1)


def test_a_track_keeps_to_its_side_until_the_other_is_clearly_better():
    def look(angles):  # The two sides look nearly alike.
        return abs(angles[0]), angles[1], angles[2], angles[3] + np.sign(angles[0])

    def yaw(cue, last_deg):
        z = np.r_[50, 0, 0, cue, 6, 6, 6]
        return regression(toy_gallery(look), z, (12, 12), last_deg).angles_deg[0]

    left = np.array([-48.0, 0, 0, 0])
    assert yaw(0.5, None) == pytest.approx(50, abs=1)
    assert yaw(0.5, left) == pytest.approx(-50, abs=1)
    assert yaw(5, left) == pytest.approx(50, abs=1)


@seeded
@given(st.floats(-180, 180), st.floats(0.2, 9), st.floats(0.75, 1.2), st.floats(-8, 8))
def test_alignment_puts_three_points_in_their_places(roll_deg, zoom, narrowing, shear_px):
    three = FRONT_PX * (narrowing, 1) + [(0, 0), (0, 0), (shear_px, 0)]
    three = transform(cv2.getRotationMatrix2D((5, 7), -roll_deg, zoom), three)
    assert transform(Template().to_output(three), three) == pytest.approx(Template().places_px)
    assert (tilt_deg(three) - roll_deg + 180) % 360 == pytest.approx(180)


@seeded
@given(st.floats(-4, 4), st.floats(-2, 2))
def test_alignment_stays_steady_in_profile(apart_px, drop_px):
    three = np.array([(60 - apart_px / 2, 50 - drop_px / 2), (60, 50), (70, 100)])
    three[1] = 2 * three[1] - three[0]
    assert Template().to_output(three) == pytest.approx(
        Template().to_output(np.array([(60.0, 50), (60, 50), (70, 100)]))
    )
    assert np.linalg.cond(Template().to_output(three)[:, :2]) < 2


@pytest.fixture(scope="module")
def strangers(data):
    return list(invent_scans(load_ict(data / "heads/ict"), 4, seed=99))


def look_at(scan, pose, lamp, **options):
    sitting = Sitting(scan, Pose(*pose), Crop(0, 0, 36).to_output(160), (160, 160))
    rgb = sitting.photograph(Light(*lamp), np.full((160, 160, 3), 60, np.uint8))
    three_px = three_points("mesh468", sitting.points_px)
    return estimate(load_gallery(), Picture.from_rgb(rgb), three_px, **options)


@pytest.mark.parametrize(
    ("pose", "lamp"),
    [
        ((0, 0, 0), (30, 10)),
        ((-38, 20, 0), (-20, 25)),
        ((52, -25, 0), (10, -20)),
        ((-88, 30, 0), (-30, 0)),
        ((15, 0, 70), (30, -10)),
    ],
)
def test_the_shipped_gallery_reads_strangers_at_any_turn_and_roll(strangers, pose, lamp):
    found = [look_at(scan, pose, (*lamp, 0.75)) for scan in strangers]
    poses = [(each.pose.yaw_deg, each.pose.pitch_deg, each.pose.roll_deg) for each in found]
    lamps = [(each.light.azimuth_deg, each.light.elevation_deg) for each in found]
    assert np.median(poses, axis=0) == pytest.approx(pose, abs=9)
    assert np.median(lamps, axis=0) == pytest.approx(lamp, abs=12)


def test_a_harder_lamp_reads_as_stronger(strangers):
    for scan in strangers:
        soft, hard = (look_at(scan, (0, 0, 0), (40, 20, s)).light.strength for s in (0.4, 0.9))
        assert hard > soft + 0.1


def test_brute_force_answers_with_the_gallerys_own_angles(strangers):
    found = look_at(strangers[0], (30, 0, 0), (45, 22.5, 0.8), search="brute_force")
    assert found.minimum.angles_deg.tolist() == [30, 0, 45, 22.5]


def test_the_shipped_gallery_spans_the_papers_ranges():
    ends = [axis.values_deg[[0, -1]].tolist() for axis in load_gallery().axes]
    assert ends == [[-90, 90], [-45, 45], [-45, 45], [-45, 45]]


@pytest.fixture(scope="module")
def frames():
    return analyse([with_person(room(), "left", 320, 150, 120)] * 2)


def through_stage(frames, **options):
    stage = started(ResidualEstimate, ResidualOptions(**options), None, {"scene": "video"})
    return [frame.faces[0] for frame in drive(stage, frames)]


def test_a_mirror_image_gives_mirrored_angles():
    rgb = with_person(room(), "right", 320, 150, 120)
    rgb = (rgb * np.linspace(0, 1, 640)[:, None] ** 3).astype(np.uint8)
    three_px = three_points("mesh468", analyse([rgb])[0].faces[0].landmarks.points_px)
    mirrored_px = three_px[[1, 0, 2]] * (-1, 1) + (640, 0)
    one = estimate(load_gallery(), Picture.from_rgb(rgb), three_px)
    other = estimate(load_gallery(), Picture.from_rgb(rgb[:, ::-1]), mirrored_px)
    assert one.light.azimuth_deg > 15
    # Not exactly: at zero yaw the gallery holds whole faces, and no face is symmetric.
    assert other.minimum.angles_deg == pytest.approx(one.minimum.angles_deg * MIRRORED, abs=5)


def test_a_blank_picture_or_points_in_one_place_give_nothing(frames):
    assert estimate(load_gallery(), flat_picture(128, 128), FRONT_PX) is None
    assert estimate(load_gallery(), frames[0].picture, np.full((3, 2), 200.0)) is None


def test_the_stage_reports_the_gallerys_angles_and_not_the_fits(frames, tmp_path):
    shipped = load_gallery()
    moved_deg = shipped.conditions_deg + np.array([0, 20, 0, -20])
    replace(shipped, conditions_deg=moved_deg).save(file := tmp_path / "moved.npz")
    face = through_stage(frames)[0]
    pose, light = face.pose, face.light
    face = through_stage(frames, model=str(file), fov_deg=60)[0]
    assert face.pose.pitch_deg == pytest.approx(pose.pitch_deg + 20, abs=1)
    assert face.light.elevation_deg == pytest.approx(light.elevation_deg - 20, abs=1)
    assert face.camera_pose.pitch_deg == pytest.approx(face.pose.pitch_deg, abs=6)
    assert face.head is not None


def test_only_a_warm_start_remembers_the_frame_before(frames):
    second = through_stage(frames[1:])[0].pose
    assert through_stage(frames, warm_start=False)[1].pose == second
    assert through_stage(frames)[1].pose != second


def test_a_still_picture_settles():
    for index in range(0, 120, 15):
        (frame,) = analyse([sample_frames()[index]])
        three_px = three_points("mesh468", frame.faces[0].landmarks.points_px)
        last, angles_deg = None, []
        for _ in range(12):
            last = estimate(load_gallery(), frame.picture, three_px, last=last)
            angles_deg.append(last.minimum.angles_deg)
        assert angles_deg[-1] == pytest.approx(angles_deg[-2], abs=0.3)


def test_a_file_that_is_no_gallery_is_refused_before_the_run(tmp_path):
    save_arrays(tmp_path / "part.npz", "residual", 1, {"faces": np.zeros(3)})
    for file, cause in {
        tmp_path / "part.npz": "incomplete",
        tmp_path / "absent.npz": "No such file",
        SHIPPED / "skins.npz": "holds skins",
    }.items():
        with pytest.raises(UsageError, match=cause):
            ResidualOptions(model=str(file))


def test_video_is_followed_smoothed_and_frontalized(tmp_path):
    lines = run_records([SAMPLE], tmp_path, "--set=estimate.use=residual", "--duration=2.5")
    with SAMPLE.with_suffix(".csv").open() as table:
        truth = {(int(row["frame"]), row["person"]): row for row in csv.DictReader(table)}
    errors = []
    for line in lines:
        faces = sorted(line["faces"], key=lambda face: face["box_xywh"][0])
        for face, person in zip(faces, ("left", "right"), strict=True):
            found, row = face["pose"] | face["light"], truth[line["frame"], person]
            errors.append([found[name] - float(row[name]) for name in row if name.endswith("_deg")])
    assert (np.abs(errors).mean(axis=0) < (7, 7, 3, 13, 10)).all()
    assert lines[9]["faces"][0]["raw_pose"] != lines[9]["faces"][0]["pose"]
    assert [(tmp_path / end["frontal"]).is_file() for end in lines[-1]["tracks_ended"]] == [
        True
    ] * 2
