import numpy as np
import pytest
from staged import analyse, middle, room, sample_frames, tracks, with_person


def test_a_track_outlives_a_short_occlusion():
    pictures = [with_person(room(), "left", 150 + 5 * index, 150) for index in range(70)]
    for rgb in pictures:
        rgb[:, 270:390] = 70
    frames = analyse(pictures)
    assert not frames[36].faces
    assert tracks(frames) == [(0, 69)]


def test_a_long_absence_ends_the_track_when_it_is_noticed():
    there = with_person(room(), "left", 300, 150)
    frames = analyse([there] * 3 + [room()] * 20 + [there] * 3, rate_hz=5)
    assert tracks(frames)[0] == (0, 2)
    assert [frame.index for frame in frames if frame.tracks_ended] == [18, 25]
    assert frames[-1].faces[0].track == 2


@pytest.mark.parametrize(("front", "back"), [("left", "right"), ("right", "left")])
@pytest.mark.parametrize("step_px", [3, 8])
def test_two_people_keep_their_tracks_as_they_cross(front, back, step_px):
    shifts = range(-150, 151, step_px)
    frames = analyse(
        with_person(with_person(room(), back, 320 - shift, 150, 76), front, 320 + shift, 155, 84)
        for shift in shifts
    )
    assert len(tracks(frames)) == 2
    assert len(frames[-1].faces) == 2
    for shift, frame in zip(shifts, frames, strict=True):
        wanted_x = {1: 320 + shift, 2: 320 - shift}
        for face in frame.faces:
            assert middle(face)[0] == pytest.approx(wanted_x[face.track], abs=30)


def test_someone_else_in_the_same_place_gets_a_new_track():
    first, second = (with_person(room(), who, 300, 150) for who in ("left", "right"))
    frames = analyse([first] * 5 + [room()] * 10 + [second] * 10, rate_hz=10)
    assert frames[-1].faces[0].track == 2


def test_a_cut_ends_the_track_though_the_face_stays_put():
    shots = [with_person(room(seed=seed), "left", 300, 150) for seed in (0, 1)]
    shots[1] = with_person(np.roll(shots[1], (17, 21), (0, 1))[::-1].copy(), "right", 300, 150)
    frames = analyse([shots[0]] * 10 + [shots[1]] * 10)
    assert tracks(frames) == [(0, 9), (10, 19)]


@pytest.mark.parametrize("moved_px", [0, 200])
def test_an_edit_that_swaps_the_person_ends_the_track(moved_px):
    first = with_person(room(), "left", 300, 150)
    second = with_person(room(), "right", 300 + moved_px, 150)
    frames = analyse([first] * 20 + [second] * 20)
    assert (0, 19) in tracks(frames)
    assert [face.track for face in frames[-1].faces] == [2]


def test_a_lamp_or_a_jolt_of_the_camera_is_no_cut():
    rgb = with_person(room(), "left", 300, 150)
    frames = analyse([rgb // 3] * 10 + [rgb] * 10 + [np.roll(rgb, 22, axis=1)] * 10)
    assert tracks(frames) == [(0, 29)]


def test_follows_a_head_that_rolls_onto_its_side():
    frames = analyse(
        [with_person(room(), "left", 300, 180, roll_deg=3 * i) for i in range(31)], "estimate"
    )
    rolls_deg = [frame.faces[0].pose.roll_deg for frame in frames]
    assert np.subtract(rolls_deg, rolls_deg[0]) == pytest.approx(3 * np.arange(31), abs=3)


def test_flow_stays_close_to_the_network():
    pictures = sample_frames()[:60]
    fast, slow = (analyse(pictures, landmark=options) for options in ({}, {"interval_s": 0}))
    pairs = [
        (a.landmarks, b.landmarks)
        for one, other in zip(fast, slow, strict=True)
        for a, b in zip(one.faces, other.faces, strict=True)
    ]
    assert np.mean([a.carried for a, _ in pairs]) > 0.4
    assert not any(b.carried for _, b in pairs)
    assert np.mean([np.abs(a.points_px - b.points_px)[:, :2].mean() for a, b in pairs]) < 1.5


def test_max_faces():
    rgb = with_person(with_person(room(), "left", 160, 150), "right", 480, 150)
    assert [len(frame.faces) for frame in analyse([rgb] * 12, landmark={"max_faces": 1})] == [
        1
    ] * 12
