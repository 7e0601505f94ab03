import cv2
import numpy as np
import pytest
from fusion import FACE, try_head
from staged import analyse, room, sample_frames, with_person

from streamrect.frame import Light, Pose
from streamrect.training.ict import load_ict
from streamrect.training.people import invent_person
from streamrect.training.scene import Sitter, render
from streamrect.training.skins import SkinModel


def face_in(rgb, **options):
    (face,) = analyse([rgb], "frontalize", frontalize=options)[0].faces
    return face


def portrait(face_px=140, x_px=320):
    return with_person(room(), "left", x_px, 170, face_px)


@pytest.fixture(scope="module")
def ict(data):
    return load_ict(data / "heads/ict")


def rendered(ict, seed, pose, lamp, backdrop=None):
    rng = np.random.default_rng(seed)
    sitter = Sitter(invent_person(ict, SkinModel.load().draw(rng), rng), pose, (320, 170), 130)
    return render(ict, [sitter], lamp, room() if backdrop is None else backdrop)


@pytest.mark.parametrize(("template", "side_px"), [("arcface112", 112), ("dlib150", 150)])
def test_a_still_has_every_picture_in_the_template(template, side_px):
    shot = face_in(portrait(), template=template).shot
    assert shot.frontal.shape == shot.aligned.shape == (side_px, side_px, 3)
    assert shot.mask.shape == (side_px, side_px)


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("small", lambda: portrait(face_px=26)),
        ("blurred", lambda: cv2.GaussianBlur(portrait(), (0, 0), 5)),
        ("dark", lambda: portrait() // 6),
        ("overexposed", lambda: cv2.convertScaleAbs(portrait(), alpha=2.6)),
        ("cut_off", lambda: portrait(x_px=38)),
        ("covered", lambda: cv2.rectangle(portrait(), (230, 175, 180, 100), (40, 90, 150), -1)),
        ("turned", lambda: sample_frames()[67][:, :480].copy()),
    ],
)
def test_quality_falls_and_says_why(reason, spoil):
    good, bad = face_in(portrait()), face_in(spoil())
    assert good.reasons == ()
    assert reason in bad.reasons
    assert bad.quality < 0.8 * good.quality


def test_shots_come_first_then_on_clear_gains_then_at_the_end():
    sizes_px = np.concatenate([np.geomspace(30, 130, 60), np.geomspace(130, 60, 30)])
    frames = analyse([portrait(size_px) for size_px in sizes_px], "frontalize")
    shots = {frame.index: face for frame in frames for face in frame.faces if face.shot}
    assert min(shots) == 0
    assert 2 <= len(shots) <= 5
    assert max(shots) < 65
    assert np.diff([face.quality for face in shots.values()]).min() >= 0.1
    (end,) = frames[-1].tracks_ended
    assert end.shot.quality >= max(face.quality for face in shots.values())


def test_every_frame():
    frames = analyse([portrait()] * 6, "frontalize", frontalize={"shots": "every_frame"})
    assert all(frame.faces[0].shot for frame in frames)


def test_pictures_between_full_shots_show_the_moment_and_stay_in_place():
    marked = cv2.circle(portrait().copy(), (345, 188), 3, (0, 0, 0), -1)
    pictures = [portrait(), np.roll(portrait(), 3, axis=1), marked]
    frames = analyse(pictures, "frontalize", frontalize={"shots": "every_frame"})
    full, moved, changed = (frame.faces[0].shot.frontal for frame in frames)
    assert cv2.absdiff(full, moved)[FACE].mean() < 5
    assert cv2.absdiff(full, moved).max() < int(cv2.absdiff(full, changed).max()) - 30


@pytest.mark.parametrize("seed", range(3))
def test_a_frontal_evenly_lit_face_stays_as_it_is(ict, seed):
    shot = face_in(rendered(ict, seed, Pose(0, 0, 0), Light(0, 0, 0.4))).shot
    assert cv2.absdiff(shot.frontal, shot.aligned)[FACE].mean() < 6
    assert shot.mask.min() > 200


@pytest.mark.parametrize("seed", range(3))
def test_a_side_lamp_is_evened_out_and_the_skin_keeps_its_tone(ict, seed):
    shot = face_in(rendered(ict, seed, Pose(0, 0, 0), Light(60, 10, 0.85))).shot
    even = face_in(rendered(ict, seed, Pose(0, 0, 0), Light(0, 0, 0.4))).shot.aligned

    def lopsided(rgb):
        return abs(np.log(rgb[60:85, 28:46].mean() / rgb[60:85, 66:84].mean()))

    assert lopsided(shot.aligned) > 0.4
    assert lopsided(shot.frontal) < 0.1
    assert shot.frontal[FACE].mean() == pytest.approx(even[FACE].mean(), rel=0.2)


@pytest.mark.parametrize("yaw_deg", [-88, -50, -35, 17, 30, 45, 70])
@pytest.mark.parametrize("seed", range(3))
def test_no_background_is_painted_on_a_turned_face(ict, seed, yaw_deg):
    green = np.full_like(room(), (20, 200, 40))
    shot = face_in(rendered(ict, seed, Pose(yaw_deg, 0, 0), Light(0, 10, 0.5), green)).shot
    red, green, _ = shot.frontal[FACE].astype(int).T
    assert (green > red + 25).mean() < 0.002
    halves = shot.mask[:, :56].mean(), shot.mask[:, 56:].mean()
    near, far = halves if yaw_deg > 0 else halves[::-1]
    assert far < 0.8 * near


@pytest.mark.parametrize("reflectance", [0.15, 1])
def test_dark_skin_is_not_taken_for_dim_light(ict, reflectance):
    rng = np.random.default_rng(0)
    person = invent_person(ict, reflectance * SkinModel.load().draw(rng), rng)
    hard, even = (
        face_in(render(ict, [Sitter(person, Pose(0, 0, 0), (320, 170), 130)], lamp, room()))
        for lamp in (Light(-50, 20, 0.95), Light(0, 0, 0.95))
    )
    assert hard.light.azimuth_deg == pytest.approx(-50, abs=12)
    assert hard.shot.frontal[FACE].mean(0) == pytest.approx(even.shot.aligned[FACE].mean(0), 0.2)


def test_a_grey_side_view_gets_no_colour(ict):
    grey = rendered(ict, 0, Pose(75, 0, 0), Light(0, 10, 0.5))[..., [1, 1, 1]].copy()
    assert np.percentile(np.ptp(face_in(grey).shot.frontal[FACE], axis=1), 99) < 12


def test_two_side_views_beat_either_and_a_mole_keeps_its_cheek(ict, tmp_path):
    heads = [try_head(ict, seed, tmp_path) for seed in range(200, 206)]
    error = {
        name: np.mean([head.error(name) for head in heads]) for name in ("left", "right", "both")
    }
    assert error["both"] < min(error["left"], error["right"])
    assert np.median([head.mole_depth("both") for head in heads]) > 0.3
    assert max(head.mole_depth("both", mirrored=True) for head in heads) < 0.25
