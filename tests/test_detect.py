import numpy as np
import pytest
from staged import analyse, middle, room, with_person

from streamrect.face.detection import plan_tiles
from streamrect.face.patrol import Patrol
from streamrect.stages.detect import DetectOptions


def faces_in(rgb, **options):
    return analyse([rgb], detect=options)[0].faces


def test_an_empty_room_has_no_face():
    assert faces_in(room()) == []


@pytest.mark.parametrize(
    ("x", "y", "face_px"),
    [
        (40, 50, 45),
        (1880, 1030, 45),
        (860, 800, 45),
        (700, 500, 120),
        (1500, 500, 400),
        (960, 540, 1000),
    ],
)
def test_finds_faces_of_every_size_anywhere(x, y, face_px):
    (face,) = faces_in(with_person(room(1920, 1080), "left", x, y, face_px))
    assert middle(face) == pytest.approx((x, y), abs=0.2 * face_px)


def test_min_face_px_reaches_smaller_faces_and_leaves_out_smaller_still():
    rgb = with_person(with_person(room(1920, 1080), "left", 300, 300, 22), "right", 900, 500, 90)
    assert len(faces_in(rgb, min_face_px=20)) == 2
    assert faces_in(rgb, min_face_px=200) == []


def test_finds_a_tight_crop():
    assert len(faces_in(with_person(room(150, 170), "left", 75, 85, 160))) == 1


def test_finds_a_face_in_the_dark():
    assert len(faces_in(with_person(room(), "right", 300, 150) // 12)) == 1


@pytest.mark.parametrize(
    ("zones", "found_x"),
    [
        ({}, [160, 480]),
        ({"exclude": ((0.5, 0, 0.5, 1),)}, [160]),
        ({"include": (((0.5, 0), (1, 0), (1, 1), (0.6, 1)),)}, [480]),
        ({"include": ((0, 0, 0.5, 1),), "exclude": ((0.1, 0.1, 0.3, 0.6),)}, []),
    ],
)
def test_zones(zones, found_x):
    rgb = with_person(with_person(room(), "left", 160, 150), "right", 480, 150)
    assert [middle(face)[0] for face in faces_in(rgb, **zones)] == pytest.approx(found_x, abs=15)


@pytest.mark.parametrize(
    ("zone", "cause"),
    [((100, 50, 200, 80), "shares"), ((0.1, 0.2), "neither"), ((0.1, 0.1, 0, 0.5), "empty")],
)
def test_a_wrong_zone_is_refused(zone, cause):
    with pytest.raises(ValueError, match=cause):
        DetectOptions(exclude=(zone,))


def test_only_tiles_that_changed_are_scanned_and_only_at_their_cadence():
    tiles = list(plan_tiles((1920, 1080), 45))
    patrol = Patrol(tiles, (1920, 1080), interval_s=0.25, small_interval_s=1)
    still = room(160, 90)[..., 0]
    assert patrol.due(still, 0) == tiles
    scanned = []
    for index in range(1, 126):
        flickering = still.copy()
        flickering[2:8, 2:8] = np.random.default_rng(index).integers(0, 256, (6, 6))
        scanned += patrol.due(flickering, index / 30)
    assert scanned.count(tiles[0]) == 15
    (corner,) = set(scanned) - {tiles[0]}
    assert (scanned.count(corner), corner.box_xywh[:2]) == (4, tiles[1].box_xywh[:2])
    assert 100 < corner.box_xywh[2] < tiles[1].box_xywh[2] / 2


@pytest.mark.parametrize(("face_px", "within_s"), [(60, 0.3), (22, 1.05)])
def test_a_newcomer_before_someone_s_chest_is_picked_up_as_soon(face_px, within_s):
    alone = with_person(room(), "left", 320, 100, 110)
    frames = analyse([alone] * 3 + [with_person(alone, "right", 320, 250, face_px)] * 35)
    assert next(frame.time_s for frame in frames if len(frame.faces) == 2) - 0.1 <= within_s


@pytest.mark.parametrize(("face_px", "within_s"), [(90, 0.3), (24, 1.05)])
def test_a_newcomer_is_picked_up_soon(face_px, within_s):
    frames = analyse([room()] * 3 + [with_person(room(), "left", 500, 100, face_px)] * 35)
    assert next(frame.time_s for frame in frames if frame.faces) - 0.1 <= within_s
