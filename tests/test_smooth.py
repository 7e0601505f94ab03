import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import a_face, a_frame, drive, flat_picture, started
from msgspec.structs import astuple

from streamrect.face import rotation
from streamrect.face.smoothing import LightSmoother
from streamrect.frame import Light, Pose, TrackEnd
from streamrect.stages.smooth import Smooth, SmoothOptions

both_modes = pytest.mark.parametrize("kind", ["live", "video"])
PICTURE = flat_picture()


def stage_for(kind, **options):
    return started(Smooth, SmoothOptions(**options), None, {"door.mp4": kind})


def frames_of(times_s, faces):
    return [
        a_frame(i, time_s=time_s, picture=PICTURE, faces=[face])
        for i, (time_s, face) in enumerate(zip(times_s, faces, strict=True))
    ]


def smooth(kind, times_s, field, rows, **options):
    """Rows of a pose's or a light's numbers go in, and come out smoothed."""
    estimate = {"pose": Pose, "light": Light}[field]
    faces = [a_face(**{"pose": None, "light": None, field: estimate(*row)}) for row in rows]
    frames = drive(stage_for(kind, **options), frames_of(times_s, faces))
    return np.array([astuple(getattr(frame.faces[0], field))[:3] for frame in frames])


def with_drops(rng, length_s, rate_hz=30):
    return np.flatnonzero(rng.random(length_s * rate_hz) > 0.1) / rate_hz


def matrix(pose):
    return rotation.from_angles(*astuple(pose)[:3])


NOISES = pytest.mark.parametrize(
    ("field", "noise"),
    [
        ("pose", (0.3, 0.3, 0.2)),
        ("pose", (1, 1, 0.6)),
        ("light", (1, 1, 0.01)),
        ("light", (3, 3, 0.03)),
    ],
)


@both_modes
@NOISES
@pytest.mark.parametrize("rate_hz", [15, 30])
def test_steady_at_rest_quick_in_a_turn_and_nearer_the_truth(kind, field, noise, rate_hz):
    rng = np.random.default_rng(rate_hz)
    times_s = with_drops(rng, 8, rate_hz)
    truth = np.tile([0, 10, 0.6], (len(times_s), 1))
    truth[:, 0] = np.interp(times_s, (5, 5.75), (-45, 45))
    raw = truth + rng.normal(0, noise, truth.shape)
    smoothed = smooth(kind, times_s, field, raw)

    still, turning = (times_s > 1) & (times_s < 5), (times_s > 5) & (times_s <= 5.75)
    assert (raw[still].std(axis=0) > 3 * smoothed[still].std(axis=0)).all()
    assert abs((truth - smoothed)[turning, 0].mean()) / 120 < 0.05
    assert (abs(smoothed - truth).mean(axis=0) < 0.7 * abs(raw - truth).mean(axis=0)).all()


@both_modes
@NOISES
def test_outliers_are_passed_over(kind, field, noise):
    rng = np.random.default_rng(1)
    raw = rng.normal((10, 10, 0.6), noise, (120, 3))
    raw[40, 0] += 40
    raw[80:82, 1] += 50, -45
    smoothed = smooth(kind, np.arange(120) / 30, field, raw)
    assert abs(smoothed[20:, :2] - 10).max() < 3 * noise[0]


@pytest.mark.parametrize(("kind", "late_frames"), [("live", 1), ("video", 0)])
def test_a_lamp_that_is_switched_on_is_followed(kind, late_frames):
    truth = np.repeat([[-20, 0, 0.3], [50, 20, 0.8]], 60, axis=0)
    raw = truth + np.random.default_rng(2).normal(0, (2, 2, 0.02), truth.shape)
    error = abs(smooth(kind, np.arange(120) / 30, "light", raw) - truth)
    assert (np.delete(error, slice(60, 60 + late_frames), axis=0)[10:] < (5, 5, 0.05)).all()


@both_modes
def test_an_estimate_without_confidence_pulls_less(kind):
    def pull_deg(confidence):
        rows = [(0, 0, 0, 1)] * 40 + [(1.5, 0, 0, confidence)] * 3 + [(0, 0, 0, 1)] * 10
        return abs(smooth(kind, np.arange(53) / 30, "pose", rows)[:, 0]).max()

    assert pull_deg(0.05) < pull_deg(1) / 5


@both_modes
def test_angles_may_wrap(kind):
    times_s = np.arange(150) / 30
    roll_deg = (100 * times_s + 180) % 360 - 180
    smoothed = smooth(kind, times_s, "pose", [(20, 10, roll) for roll in roll_deg])
    error_deg = (smoothed - [(20, 10, roll) for roll in roll_deg] + 180) % 360 - 180
    assert abs(error_deg[3:]).max() < 1
    behind = smooth(kind, times_s, "light", [(179 * (-1) ** i, 0, 0.5) for i in range(150)])
    assert abs(behind[:, 0]).min() > 178


@both_modes
def test_a_face_that_returns_elsewhere_is_not_dragged_back(kind):
    times_s = np.r_[0:30, 90:120] / 30
    smoothed = smooth(kind, times_s, "pose", np.repeat([[-30, 0, 0], [25, 5, 0]], 30, axis=0))
    assert smoothed[[29, 31], 0] == pytest.approx([-30, 25], abs=0.5)


def test_causal_output_ignores_the_future_and_can_be_chosen_for_a_file():
    raw, times_s = np.random.default_rng(3).normal(0, 1, (40, 3)), np.arange(40) / 30
    live = smooth("live", times_s, "pose", raw)
    assert (live[:20] == smooth("live", times_s[:20], "pose", raw[:20])).all()
    assert (live == smooth("video", times_s, "pose", raw, lookahead_frames=0)).all()


def test_a_still_is_untouched():
    [frame] = stage_for("still").process(a_frame(faces=[a_face()], last=True))
    assert frame.faces == [a_face()]


def test_the_camera_pose_keeps_its_line_of_sight():
    sight, rng = rotation.from_angles(25, -10, 0), np.random.default_rng(4)
    poses = [Pose(*angles) for angles in rng.normal((30, 10, 5), 1, (20, 3))]
    faces = [
        a_face(pose=p, camera_pose=Pose(*rotation.to_angles(sight @ matrix(p)))) for p in poses
    ]
    for frame in drive(stage_for("video"), frames_of(np.arange(20) / 30, faces)):
        [face] = frame.faces
        assert face.pose != face.raw_pose
        assert matrix(face.camera_pose) == pytest.approx(sight @ matrix(face.pose))


def test_an_ended_track_is_forgotten():
    stage = stage_for("video")
    ends = [[TrackEnd(track=i, first_frame=i, last_frame=i)] for i in range(50)]
    drive(stage, [a_frame(i, faces=[a_face(i)], tracks_ended=end) for i, end in enumerate(ends)])
    assert not stage._poses
    assert not stage._lights


angle, share = st.floats(-180, 180), st.floats(0, 1)
estimates = st.tuples(
    st.none() | st.builds(Pose, angle, st.floats(-90, 90), angle, share),
    st.none() | st.builds(Light, angle, st.floats(-90, 90), share, share),
)
moments = st.tuples(
    st.sampled_from([0, 1e-3, 1 / 30, 1, 3600]), st.dictionaries(st.integers(1, 3), estimates)
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(moments, max_size=30), st.integers(0, 8))
def test_any_stream_comes_out_whole_with_tracks_kept_apart(moments, lookahead):
    def frames(tracks):
        times_s = np.cumsum([step_s for step_s, _ in moments])
        for i, (_, found) in enumerate(moments):
            faces = [a_face(t, pose=p, light=li) for t, (p, li) in found.items() if t in tracks]
            yield a_frame(i, time_s=times_s[i], faces=faces, last=i == len(moments) - 1)

    stage, out = stage_for("video", lookahead_frames=lookahead), []
    for frame in frames({1, 2, 3}):
        out += stage.process(frame)
        assert frame.index + 1 - len(out) <= Smooth.lookahead_frames(stage.options)
    assert [frame.index for frame in out] == list(range(len(moments)))

    alone = drive(stage_for("video", lookahead_frames=lookahead), frames({1}))
    for frame, by_itself, (_, found) in zip(out, alone, moments, strict=True):
        assert [face for face in frame.faces if face.track == 1] == by_itself.faces
        for face in frame.faces:
            assert (face.raw_pose, face.raw_light) == found[face.track]
            for raw, smoothed in zip(found[face.track], (face.pose, face.light), strict=True):
                assert (smoothed is None) == (raw is None)
                assert raw is None or np.isfinite(astuple(smoothed)[:4]).all()
            assert not face.light or 0 <= face.light.strength <= 1


def test_a_light_that_is_held_between_estimates_still_glides():
    smoother = LightSmoother(lag=8)
    held = [Light(index // 3 * 3.0, 0, 0.7) for index in range(90)]
    azimuths_deg = []
    for index, light in enumerate(held):
        smoother.push(index / 30, light, may_be_held=True)
        if index >= 8:
            azimuths_deg.append(smoother.pop(held[index - 8]).azimuth_deg)
    assert azimuths_deg[30:] == pytest.approx(range(30, 82), abs=0.5)
