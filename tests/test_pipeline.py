"""The whole default graph, through the command, on the sample and on real footage."""

import csv
from collections import defaultdict

import accuracy
import av
import numpy as np
import pytest
from harness import run_records
from staged import SAMPLE, sample_frames

from streamrect.evaluation.pipeline import Pipeline
from streamrect.face.rotation import direction
from streamrect.training.clip import write_clip


@pytest.fixture(scope="module")
def sample_run(tmp_path_factory):
    out_dir = tmp_path_factory.mktemp("sample")
    return out_dir, run_records([SAMPLE], out_dir, "--set=estimate.fov_deg=60", without=())


def frame_count(path):
    with av.open(path) as video:
        return sum(1 for _ in video.decode(video=0))


def test_the_sample_gives_its_true_angles(sample_run):
    _, lines = sample_run
    pose_errors, light_errors = [], []
    with SAMPLE.with_suffix(".csv").open() as table:
        for row in csv.DictReader(table):
            face = lines[int(row["frame"])]["faces"][row["person"] == "right"]
            angles = "yaw_deg", "pitch_deg", "roll_deg"
            pose_errors.append([face["pose"][name] - float(row[name]) for name in angles])
            found, true = (
                direction(float(lamp["azimuth_deg"]), float(lamp["elevation_deg"]))
                for lamp in (face["light"], row)
            )
            light_errors.append(np.degrees(np.arccos(min(found @ true, 1))))
    assert np.abs(pose_errors).mean() < 2.5
    assert np.mean(light_errors) < 10


def test_the_sample_gives_two_whole_tracks_with_their_shots(sample_run):
    out_dir, lines = sample_run
    ended = lines[-1]["tracks_ended"]
    assert [(end["first_frame"], end["last_frame"]) for end in ended] == [(0, 239)] * 2
    for shot in (*ended, *lines[0]["faces"]):
        assert all((out_dir / shot[kind]).is_file() for kind in ("frontal", "aligned", "mask"))
    assert frame_count(out_dir / "annotated.mp4") == len(lines) == 240
    left, right = lines[0]["faces"]
    assert left["camera_pose"]["yaw_deg"] - left["pose"]["yaw_deg"] == pytest.approx(13, abs=4)
    assert right["camera_pose"]["yaw_deg"] - right["pose"]["yaw_deg"] == pytest.approx(-13, abs=4)


def test_placement_changes_no_byte_of_the_records_or_shots(tmp_path):
    clip = tmp_path / "short.mp4"
    write_clip(clip, ((index / 30, rgb) for index, rgb in enumerate(sample_frames()[:60])))
    outputs = []
    for placement in ("one", "each", "auto"):
        out_dir = tmp_path / placement
        run_records([clip], out_dir, f"--set=placement={placement}", without=())
        files = [out_dir / "faces.jsonl", *(out_dir / "faces").iterdir()]
        outputs.append({file.name: file.read_bytes() for file in files})
    assert len(outputs[0]) > 12
    assert outputs[0] == outputs[1] == outputs[2]


@pytest.fixture(scope="module")
def footage(data, tmp_path_factory):
    """The output folder, and each file's records by its path."""
    out_dir, by_file = tmp_path_factory.mktemp("footage"), defaultdict(list)
    for line in run_records([data / "clips", data / "scenes"], out_dir, without=()):
        by_file[data / line["source"]].append(line)
    return out_dir, by_file


def test_real_footage_has_a_record_and_an_annotated_frame_for_each_frame(footage):
    out_dir, by_file = footage
    assert len(by_file) == 13
    for path, lines in by_file.items():
        assert [line["frame"] for line in lines] == list(range(frame_count(path)))
        assert frame_count(out_dir / "annotated" / f"{path.stem}.mp4") == len(lines)


def test_one_person_is_one_track_in_nearly_every_frame(footage):
    clips = [
        (p, lines)
        for p, lines in footage[1].items()
        if "clips" in p.parts and p.stem != "multi_face"
    ]
    assert len(clips) == 6
    for path, lines in clips:
        assert np.mean([len(line["faces"]) == 1 for line in lines]) >= 0.95, path
        assert sum(len(line["tracks_ended"]) for line in lines) == 1, path


def test_three_people_keep_their_tracks(footage, data):
    lines = footage[1][data / "clips/files/multi_face.avi"]
    assert sum(len(line["tracks_ended"]) for line in lines) == 3
    assert sum(len(line["faces"]) for line in lines) > 2000

    def left_to_right(index):
        faces = sorted(lines[index]["faces"], key=lambda face: face["box_xywh"][0])
        return [face["track"] for face in faces]

    # The man on the right passes behind the one in front at about frame 515.
    assert left_to_right(100) == left_to_right(470) == [1, 2, 3]
    assert left_to_right(530) == [1, 3, 2]


def test_nature_has_no_faces(data, tmp_path):
    lines = run_records([data / "no-face"], tmp_path)
    assert [line["faces"] for line in lines] == [[]] * 18


def test_pose_on_aflw2000(data):
    [table] = accuracy.aflw2000(accuracy.Bench(data))
    bands = {row["abs(aflw_yaw)"]: row for row in table.records()}
    for band, most_deg in (("under 30", 2.6), ("30 to 60", 4.3), ("all", 3.7)):
        assert bands[band]["Found"] >= 0.97
        assert bands[band]["Mean"] <= most_deg


def test_a_profile_is_read_as_one(data):
    profiles = sorted((data / "london/files").glob("0[0-3]*_smiling_*_profile.jpg"))
    with Pipeline(face="central").run(profiles) as run:
        for file, face in run.faces.items():
            assert 65 < face.pose.yaw_deg * (-1 if "left" in file.name else 1) < 100


def test_hard_light_is_found_and_evened_out_on_yale(data):
    tables = accuracy.yaleb(accuracy.Bench(data, share=0.25))
    light, ranks = (table.records()[-1] for table in tables)
    assert light["Found"] >= 0.95
    assert light["Angle"] < 11
    assert ranks["Frontal"] > max(0.8, ranks["Aligned"] + 0.3)
