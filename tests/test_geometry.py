"""The pure geometry: rotations, crops, tiles, the chart and templates."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from streamrect.boxes import Crop, transform
from streamrect.face import chart, rotation
from streamrect.face.detection import plan_tiles
from streamrect.face.head import load_head
from streamrect.face.pose import camera_pose
from streamrect.face.scheme import project
from streamrect.face.templates import TEMPLATES
from streamrect.frame import HeadFit, Pose
from streamrect.picture import Picture

seeded = settings(derandomize=True, deadline=None, max_examples=60)


@seeded
@given(st.floats(-179, 179), st.floats(-85, 85), st.floats(-179, 179))
def test_angles_follow_the_documented_convention(yaw, pitch, roll):
    turn = rotation.from_angles(yaw, pitch, roll)
    wanted = Rotation.from_euler("YXZ", [yaw, -pitch, -roll], degrees=True).as_matrix()
    assert turn == pytest.approx(wanted, abs=1e-9)
    assert rotation.to_angles(turn) == pytest.approx((yaw, pitch, roll), abs=1e-6)


@seeded
@given(st.floats(120, 280), st.floats(120, 180), st.floats(60, 900), st.floats(-180, 180))
def test_a_crop_shows_a_spot_where_its_map_says(x, y, side_px, roll_deg):
    luma = np.zeros((300, 400), np.uint8)
    luma[140:156, 190:206] = 255
    chroma = np.full((150, 200), 128, np.uint8)
    crop = Crop(198 + (x - 200) * side_px / 800, 148 + (y - 150) * side_px / 800, side_px, roll_deg)
    to_crop = crop.to_output(96)
    moments = cv2.moments(Picture(luma, chroma, chroma, True).warp_gray(to_crop, (96, 96)))
    found = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    assert found == pytest.approx(transform(to_crop, np.array([[198, 148]]))[0], abs=0.2)


def test_colours_survive_yuv():
    rgb = np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8)
    assert np.abs(Picture.from_rgb(rgb).to_rgb().astype(int) - rgb).max() <= 2


@seeded
@given(st.integers(240, 4000), st.integers(240, 2200), *[st.floats(0, 1)] * 3)
def test_every_face_is_whole_and_of_a_known_size_in_some_tile(width, height, size, x, y):
    short_px = min(width, height)
    face_px = short_px / 24 ** (1 - size)
    left, top = x * (width - face_px), y * (height - face_px)
    assert any(
        0.999 <= face_px / tile.smallest_face_px <= 9
        and tile_x - 1e-6 <= left <= tile_x + wide - face_px + 1e-6
        and tile_y - 1e-6 <= top <= tile_y + high - face_px + 1e-6
        for tile in plan_tiles((width, height), short_px / 24)
        for tile_x, tile_y, wide, high in [tile.box_xywh]
    )


@pytest.mark.parametrize(
    ("azimuth_deg", "elevation_deg", "step"),
    [(60, 0, (0, -1)), (-60, 0, (0, 1)), (0, 60, (1, 0)), (0, -60, (-1, 0))],
)
def test_a_block_casts_its_shadow_away_from_the_lamp(azimuth_deg, elevation_deg, step):
    depth_cm = np.zeros((chart.GRID, chart.GRID), np.float32)
    depth_cm[44:52, 44:52] = 2
    hidden = chart.hidden_cm(depth_cm, rotation.direction(azimuth_deg, elevation_deg)) > 0.01
    # 2 cm × tan 60° is 14 cells, from the block's edge 4 cells out.
    along = {
        cells: hidden[48 + cells * step[0], 48 + cells * step[1]] for cells in (-8, 0, 8, 15, 21)
    }
    assert along == {-8: False, 0: False, 8: True, 15: True, 21: False}


def test_inverting_a_warp_leads_back_to_each_pixel():
    column, row = np.meshgrid(*[np.arange(chart.GRID) + 0.5] * 2)
    moved = (
        np.dstack([1.5 * column + 3 * np.sin(row / 9), 1.4 * row + 4 * np.cos(column / 11)]) - 12
    )
    back = chart.sample(moved.astype(np.float32), chart.invert(moved, 112))
    assert np.abs(back - np.dstack(np.meshgrid(*[np.arange(112) + 0.5] * 2))).max() < 0.2


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_a_template_undoes_any_similarity(template):
    marks = transform(Crop(40, 70, 33, 25).to_output(100), template.points_px)
    assert transform(template.to_output(marks), marks) == pytest.approx(template.points_px)


@seeded
@given(st.sampled_from(["mesh468", "ibug68"]), st.floats(-25, 25), st.floats(-180, 180))
def test_each_scheme_recovers_the_pose_of_its_own_points(name, yaw_deg, roll_deg):
    scheme = load_head().scheme(name)
    turn = rotation.from_angles(0, 0, roll_deg) @ rotation.from_angles(yaw_deg, 8, 0)
    shape = np.zeros(scheme.identity_count), np.zeros(len(scheme.modes) - scheme.identity_count)
    head = HeadFit(turn, 7.0, (300, 200), *shape)
    points_cm = scheme.expected_cm(head, turn[2])
    points_px = project(head, points_cm)
    if name == "mesh468":
        points_px = np.column_stack([points_px, 7 * points_cm @ turn[2]])
    fitted = scheme.fit(points_px)
    assert np.degrees(np.linalg.norm(rotation.to_vector(fitted.rotation.T @ turn))) < 4
    assert fitted.px_per_cm == pytest.approx(7, rel=0.05)


def test_someone_at_the_right_edge_who_looks_into_the_lens_is_turned_left_of_the_axis():
    pose = camera_pose(Pose(0, 0, 0), (990, 290, 20, 20), (1000, 600), fov_deg=60)
    assert (pose.yaw_deg, pose.pitch_deg, pose.roll_deg) == pytest.approx((-30, 0, 0))
