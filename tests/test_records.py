import json
import re
from copy import deepcopy

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import a_face, a_frame, a_shot, drive, started
from msgspec.structs import replace

from streamrect.frame import Detection, Landmarks, Light, Pose, TrackEnd
from streamrect.outputs.names import file_stems
from streamrect.stage import SourceInfo
from streamrect.stages.records import Records, RecordsOptions


def lines_in(folder):
    return [json.loads(line) for line in (folder / "faces.jsonl").read_bytes().splitlines()]


def record(folder, frames, kind="video", **options):
    kinds = {frame.source: kind for frame in frames}
    stage = started(Records, RecordsOptions(**options), folder, kinds)
    assert drive(stage, frames) == frames
    return lines_in(folder)


def ended(shot, track=1):
    return [TrackEnd(track=track, first_frame=0, last_frame=26, shot=shot)]


def test_a_frame_without_faces_still_gets_its_line(tmp_path):
    assert record(tmp_path, [a_frame(41)]) == [
        {
            "schema": 1,
            "source": "door.mp4",
            "frame": 41,
            "time_s": 1.3667,
            "width": 64,
            "height": 48,
            "faces": [],
            "tracks_ended": [],
        }
    ]


def test_a_face_and_a_track_end_have_the_contracts_fields(tmp_path):
    face = a_face(
        3,
        box_xywh=(412.54, 180, 131, 150.5),
        pose=Pose(-38.2049, 4.1, 2.0, 0.87654),
        raw_pose=Pose(-38, 4, 2),
        camera_pose=Pose(-30, 4, 2),
        quality=0.82,
        reasons=("small",),
        shot=a_shot(1),
    )
    [line] = record(tmp_path, [a_frame(41, faces=[face], tracks_ended=ended(a_shot(2, 0.91), 2))])
    assert line["faces"] == [
        {
            "track": 3,
            "box_xywh": [412.5, 180, 131, 150.5],
            "score": 0.9,
            "pose": {"yaw_deg": -38.2, "pitch_deg": 4.1, "roll_deg": 2, "confidence": 0.877},
            "light": {"azimuth_deg": 30, "elevation_deg": 10, "strength": 0.6, "confidence": 1},
            "raw_pose": {"yaw_deg": -38, "pitch_deg": 4, "roll_deg": 2, "confidence": 1},
            "raw_light": None,
            "camera_pose": {"yaw_deg": -30, "pitch_deg": 4, "roll_deg": 2, "confidence": 1},
            "quality": 0.82,
            "reasons": ["small"],
            "frontal": "faces/door.t3.f000041.frontal.png",
            "aligned": "faces/door.t3.f000041.aligned.png",
            "mask": "faces/door.t3.f000041.mask.png",
        }
    ]
    assert line["tracks_ended"] == [
        {
            "track": 2,
            "first_frame": 0,
            "last_frame": 26,
            "quality": 0.91,
            "reasons": [],
            "frontal": "faces/door.t2.final.frontal.png",
            "aligned": "faces/door.t2.final.aligned.png",
            "mask": "faces/door.t2.final.mask.png",
        }
    ]


def test_what_no_stage_provided_is_null(tmp_path):
    frame = a_frame(faces=[a_face(pose=None, light=None)], tracks_ended=ended(None))
    [line] = record(tmp_path, [frame])
    for name in "pose", "light", "quality", "frontal", "aligned":
        assert line["faces"][0][name] is None
    assert line["tracks_ended"][0]["frontal"] is None
    assert list((tmp_path / "faces").iterdir()) == []


def test_a_line_and_its_exact_pictures_are_on_disk_when_the_frame_moves_on(tmp_path):
    stage, shot = started(Records, RecordsOptions(), tmp_path, {"door.mp4": "video"}), a_shot()
    next(iter(stage.process(a_frame(faces=[a_face(shot=shot)]))))
    [face] = lines_in(tmp_path)[0]["faces"]
    for name in "frontal", "aligned":
        assert (cv2.imread(str(tmp_path / face[name]))[..., ::-1] == getattr(shot, name)).all()
    assert (cv2.imread(str(tmp_path / face["mask"]), cv2.IMREAD_UNCHANGED) == shot.mask).all()
    stage.flush()
    assert stage.summary() == {"shots": 1}


def test_no_line_names_a_shot_that_could_not_be_written(tmp_path):
    stage = started(Records, RecordsOptions(), tmp_path, {"door.mp4": "video"})
    (tmp_path / "faces").rmdir()
    with pytest.raises(FileNotFoundError):
        drive(stage, [a_frame(0), a_frame(1, faces=[a_face(shot=a_shot())])])
    stage.flush()
    assert [line["frame"] for line in lines_in(tmp_path)] == [0]


def test_stills_of_one_name_each_write_their_shot_once(tmp_path):
    frames = [
        a_frame(0, name, faces=[a_face(shot=a_shot(i))], tracks_ended=ended(deepcopy(a_shot(i))))
        for i, name in enumerate(["a/me.jpg", "b/me.jpg", "b/ME.png"])
    ]
    for line in record(tmp_path, frames, "still"):
        assert line["tracks_ended"][0]["frontal"] == line["faces"][0]["frontal"]
    assert len({path.name.lower() for path in (tmp_path / "faces").iterdir()}) == 9


def test_landmarks_come_on_request(tmp_path):
    landmarks = Landmarks("mesh468", np.float32([[1.234, 5.678, -0.1]]))
    frames = [a_frame(faces=[a_face(landmarks=landmarks)])]
    assert "landmarks" not in record(tmp_path, frames)[0]["faces"][0]
    [face] = record(tmp_path, frames, landmarks=True)[0]["faces"]
    assert face["landmarks"] == {"scheme": "mesh468", "points_px": [[1.23, 5.68, -0.1]]}


def test_detections_that_no_stage_used_up_are_written(tmp_path):
    [line] = record(tmp_path, [a_frame(detections=[Detection((1, 2, 3, 4), 0.5)])])
    assert line["detections"] == [{"box_xywh": [1, 2, 3, 4], "score": 0.5}]


def test_the_bytes_do_not_depend_on_the_type_of_a_number(tmp_path):
    for name, number in ("numpy", np.float32), ("python", lambda x: float(np.float32(x))):
        values = [number(x) for x in (0.285, -0.001, 2, 0.1)]
        face = a_face(box_xywh=values, score=values[0], pose=Pose(*values), light=Light(*values))
        record(tmp_path / name, [a_frame(faces=[face])])
    written = [(tmp_path / name / "faces.jsonl").read_text() for name in ("numpy", "python")]
    assert written[0] == written[1]
    assert "-0.0" not in written[0]


@pytest.mark.parametrize(
    ("names", "stems"),
    [
        ([], []),
        (["clips/door.mp4", r"C:\clips\yard.MOV"], ["door", "yard"]),
        (["a/x.mp4", "b/X.avi", "x~2.mp4"], ["x", "X~2", "x_2"]),
        (
            ["../..", "100%d: 'it'.mp4", "玄関.mp4", "nul.mp4"],
            ["source", "100_d_it", "玄関", "nul_"],
        ),
    ],
)
def test_file_stems(names, stems):
    assert list(file_stems(SourceInfo(name=n, kind="video") for n in names).values()) == stems


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.sets(st.text("aA/\\.~2 \n\0-", max_size=5) | st.text(max_size=80) | st.just("𠀀" * 300)),
    st.sampled_from(["video", "live"]),
)
def test_any_names_give_safe_and_different_stems(names, kind):
    stems = file_stems(SourceInfo(name=name, kind=kind) for name in names).values()
    assert len({stem.casefold() for stem in stems}) == len(names)
    for stem in stems:
        assert re.fullmatch(r"\w[\w-]*(~\d+)?", stem)
        assert len(stem.encode()) < 210


def test_routine_shots_share_their_mask_until_it_changes(tmp_path):
    first = replace(a_shot(), routine=True)
    shots = [first, replace(first, quality=0.1), replace(first, mask=255 - first.mask)]
    frames = [a_frame(index, faces=[a_face(1, shot=shot)]) for index, shot in enumerate(shots)]
    faces = [line["faces"][0] for line in record(tmp_path, frames)]
    assert len({face["frontal"] for face in faces}) == 3
    assert faces[0]["mask"] == faces[1]["mask"] != faces[2]["mask"]
    for face, shot in zip(faces, shots, strict=True):
        assert np.array_equal(cv2.imread(tmp_path / face["mask"], cv2.IMREAD_UNCHANGED), shot.mask)
