"""Zhang et al.'s method at run time: its parts, the shipped model, and the stage."""

import csv

import numpy as np
import pytest
from harness import run_records
from hypothesis import given, settings
from hypothesis import strategies as st
from staged import SAMPLE

from streamrect.boxes import Crop
from streamrect.errors import UsageError
from streamrect.face.rotation import direction, from_angles
from streamrect.face.saltire.feature import LINES, VERTICAL, feature, sample_lines
from streamrect.face.saltire.lamps import LAMPS, MIRROR
from streamrect.face.saltire.model import SaltireModel, estimate_light, load_saltire
from streamrect.face.saltire.region import REGION_SIZE, match_pose
from streamrect.face.saltire.svm import by_ecoc, by_elimination, by_voting
from streamrect.face.smoothing import LightSmoother
from streamrect.frame import LampClass, Light, Pose
from streamrect.picture import Picture
from streamrect.stages.saltire import SaltireOptions
from streamrect.storage import SHIPPED, save_arrays
from streamrect.training.ict import load_ict
from streamrect.training.scans import invent_scans
from streamrect.training.studio import Sitting

seeded = settings(derandomize=True, deadline=None, max_examples=50)
PAIRS = np.array([[1, 1, 0], [-1, 0, 1], [0, -1, -1]])
GREY = np.full((128, 128, 3), 100, np.uint8)


def apart_deg(one, other):
    return np.degrees(np.arccos(min(direction(*one) @ direction(*other), 1)))


@pytest.fixture(scope="module")
def strangers(data):
    return list(invent_scans(load_ict(data / "heads/ict"), 3, seed=99))


def estimate(scan, pose, lamp, model=None, change=lambda rgb: rgb):
    sitting = Sitting(scan, Pose(*pose), Crop(0, 0, 30).to_output(128), (128, 128))
    picture = Picture.from_rgb(change(sitting.photograph(Light(*lamp), GREY)))
    return estimate_light(model or load_saltire(), picture, sitting.points_px, from_angles(*pose))


def test_the_lamps_stand_where_the_docs_say():
    assert np.degrees(np.arccos(LAMPS[13][:, 2])) == pytest.approx([0] + [25] * 8 + [45] * 4)
    assert LAMPS[13][9:, :2] * 2**0.5 == pytest.approx(np.array([(1, 0), (0, 1), (-1, 0), (0, -1)]))
    assert LAMPS[15][[0, 7, 13]] == pytest.approx(
        np.array([direction(-90, 45), direction(0, 0), direction(45, -45)])
    )


def test_there_are_seven_horizontal_lines_and_five_of_each_other_kind():
    across, down = (LINES[:, 1] - LINES[:, 0]).T
    assert np.degrees(np.arctan2(down, across)) == pytest.approx(
        np.repeat([0, 90, -45, 45], [7, 5, 5, 5])
    )
    vertical = sample_lines(np.tile(np.arange(40, dtype=np.uint8), (40, 1)))[VERTICAL]
    assert vertical == pytest.approx(np.tile(np.arange(1, 6)[:, None] * 40 / 6 - 0.5, 20), abs=0.05)


@seeded
@given(st.integers(0, 999), st.floats(0.1, 3), st.floats(0, 50))
def test_the_feature_ignores_gain_and_black_level(seed, gain, black):
    region = np.random.default_rng(seed).uniform(0, 60, REGION_SIZE)
    changed = feature(sample_lines(gain * region + black))
    assert changed == pytest.approx(feature(sample_lines(region)), abs=1e-4)


@seeded
@given(st.floats(-90, 90), st.floats(-45, 45), st.floats(-180, 180))
def test_tilting_the_picture_changes_the_tilt_and_nothing_else(yaw_deg, pitch_deg, tilt_deg):
    turns, turn = load_saltire().turns, from_angles(yaw_deg, pitch_deg, 0)
    tilt = from_angles(0, 0, tilt_deg)
    upright, tilted = match_pose(turns, turn), match_pose(turns, tilt @ turn)
    assert upright.apart_deg < 16
    assert (tilted.pose, tilted.mirrored) == (upright.pose, upright.mirrored)
    assert np.cos(np.radians(tilted.tilt_deg - upright.tilt_deg - tilt_deg)) == pytest.approx(1)
    # A lamp straight ahead of the trained nose is straight ahead of this one.
    assert upright.to_camera @ turns[upright.pose][:, 2] == pytest.approx(turn[:, 2])
    opposite = match_pose(turns, turn * np.outer(MIRROR, MIRROR))
    assert opposite.apart_deg == pytest.approx(upright.apart_deg)


def test_elimination_hears_how_sure_each_machine_is_where_votes_tie():
    circle = np.array([0.1, -0.9, 0.5])  # 0 beats 1 narrowly, 2 beats 0, and 1 beats 2.
    assert by_voting(PAIRS, circle) == 0
    assert by_elimination(PAIRS, circle) == 1


@seeded
@given(st.integers(0, 2), st.lists(st.floats(0.01, 3), min_size=3, max_size=3), st.booleans())
def test_a_class_that_beats_every_other_wins(winner, sizes, rest):
    decisions = np.where(PAIRS[winner], PAIRS[winner], 1 if rest else -1) * sizes
    assert [rule(PAIRS, decisions) for rule in (by_voting, by_elimination, by_ecoc)] == [winner] * 3


@pytest.mark.parametrize(
    "pose", [(0, 0, 0), (33, 12, 0), (-33, 12, 0), (-10, -25, 15), (65, 0, 0), (-85, 10, 0)]
)
def test_the_shipped_model_names_the_lamp_at_any_pose(strangers, pose):
    for index in (2, 6, 7, 8, 13):
        lamp = (index % 5 - 2) * 45, (1 - index // 5) * 45
        if apart_deg(lamp, pose[:2]) > 100:
            continue  # From behind the head, it lights next to nothing.
        lights = [estimate(scan, pose, (*lamp, 0.85)) for scan in strangers]
        assert sum(light.lamp_class.index == index for light in lights) >= 2
        assert np.median([apart_deg((x.azimuth_deg, x.elevation_deg), lamp) for x in lights]) < 18


def test_the_direction_moves_between_the_classes(strangers):
    found = [estimate(strangers[0], (0, 0, 0), (a, 0, 0.85)).azimuth_deg for a in (5, 15, 25, 45)]
    assert np.diff(found).min() > 2
    assert found[2] == pytest.approx(25, abs=10)


def test_the_lamp_of_a_tilted_head_is_in_the_cameras_axes(strangers):
    light = estimate(strangers[0], (0, 0, 90), (45, 0, 0.85))
    assert light.lamp_class == LampClass(8, pytest.approx(45), 0)


def test_strength_follows_the_lamps_share(strangers):
    for share in (0.3, 0.6, 0.9):
        found = [estimate(scan, (0, 0, 0), (50, 10, share)).strength for scan in strangers]
        assert np.median(found) == pytest.approx(share, abs=0.15)


def test_the_edge_of_the_picture_is_not_a_shadow(strangers):
    light = estimate(strangers[0], (0, 0, 0), (0, 0, 0.85), change=lambda rgb: rgb[:, :78].copy())
    assert light.lamp_class.index == 7


def test_no_light_is_given_where_nothing_can_be_known(strangers):
    whole, lamp = load_saltire(), (0, 0, 0.8)
    frontal = SaltireModel(whole.turns[:1], whole.classifiers[:1], whole.skins[:1])
    assert estimate(strangers[0], (20, 0, 0), lamp, frontal) is not None
    assert estimate(strangers[0], (50, 0, 0), lamp, frontal) is None
    assert estimate(strangers[0], (0, 0, 0), lamp, change=np.zeros_like) is None
    assert estimate(strangers[0], (0, 0, 0), lamp, change=lambda rgb: rgb[:, :60].copy()) is None


def test_a_class_that_flickers_is_steadied():
    ahead, right = LampClass(7, 0, 0), LampClass(8, 45, 0)
    raw = [
        Light(24, 0, 0.8, 1, right) if i % 5 == 4 else Light(19, 0, 0.8, 1, ahead)
        for i in range(30)
    ]
    raw += [Light(45, 0, 0.8, 1, right)] * 20
    smoother, named = LightSmoother(0), []
    for index, light in enumerate(raw):
        smoother.push(index / 30, light)
        named.append(smoother.pop(light).lamp_class)
    assert set(named[5:30]) == {ahead}
    assert named[-1] == right


def test_smoothing_keeps_the_direction_of_a_lamp_that_hardly_shades(data, tmp_path):
    clip = data / "clips/files/changeLighting.wmv"  # flat at first, and then lit from the left
    records = run_records([clip], tmp_path, "--set=estimate.use=saltire", "--duration=1")
    faces = [face for record in records for face in record["faces"]][:4]
    assert max(face["raw_light"]["strength"] for face in faces) < 0.2
    for face in faces:
        both = ((face[k]["azimuth_deg"], face[k]["elevation_deg"]) for k in ("light", "raw_light"))
        assert apart_deg(*both) < 15


def test_a_wrong_model_file_is_refused_before_the_run(tmp_path):
    with pytest.raises(UsageError, match="holds head version 1; expected saltire"):
        SaltireOptions(model=str(SHIPPED / "head.npz"))
    save_arrays(tmp_path / "part.npz", "saltire", 1, {"turns": np.eye(3)[None]})
    with pytest.raises(UsageError, match="incomplete"):
        SaltireOptions(model=str(tmp_path / "part.npz"))


def test_a_run_follows_the_samples_lamp(tmp_path):
    records = run_records([SAMPLE], tmp_path, "--set=estimate.use=saltire", "--duration=4")
    with SAMPLE.with_suffix(".csv").open() as table:
        truth = {int(row["frame"]): row for row in csv.DictReader(table)}
    errors = []
    for record in records:
        lamp = (
            float(truth[record["frame"]]["azimuth_deg"]),
            float(truth[record["frame"]]["elevation_deg"]),
        )
        for light in filter(None, (face["light"] for face in record["faces"])):
            errors.append(apart_deg((light["azimuth_deg"], light["elevation_deg"]), lamp))
            named = light["lamp_class"]
            toward = direction(named["azimuth_deg"], named["elevation_deg"])
            assert toward == pytest.approx(LAMPS[15][named["index"]])
    assert len(errors) > 1.6 * len(records)
    assert np.mean(errors) < 15
    assert all(end["frontal"] for end in records[-1]["tracks_ended"])
