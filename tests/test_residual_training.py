"""`streamrect train residual`, and the experiments on Huang et al.'s estimator."""

import csv
import subprocess
import sys

import cv2
import numpy as np
import pytest
from staged import SAMPLE, sample_frames

from streamrect.experiments.residual_rendered import pose_and_light
from streamrect.experiments.results import Setup
from streamrect.face.residual.alignment import three_points
from streamrect.face.residual.estimator import estimate
from streamrect.face.residual.gallery import load_gallery
from streamrect.picture import Picture
from streamrect.stages.still import largest_face
from streamrect.training.residual.rendered import Grid


def train(*arguments):
    command = [sys.executable, "-m", "streamrect", "train", "residual", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def left_person(frame):
    return sample_frames()[frame][:, :520]


def read(gallery, frame):
    face = largest_face(picture := Picture.from_rgb(left_person(frame)))
    return estimate(gallery, picture, three_points("mesh468", face.landmarks.points_px))


def truth(frame, column):
    with SAMPLE.with_suffix(".csv").open() as table:
        return float(list(csv.DictReader(table))[2 * frame][column])


def labelled(folder, frames, columns):
    rows = [("file", *columns)]
    for frame in frames:
        cv2.imwrite(folder / f"{frame}.jpg", left_person(frame)[..., ::-1])
        rows.append((f"{frame}.jpg", *(truth(frame, column) for column in columns)))
    with (folder / "labels.csv").open("w", newline="") as table:
        csv.writer(table).writerows(rows)
    return folder


def test_the_papers_grids_have_its_steps():
    grid = Grid(20, None, 4, 10)
    assert grid.poses_deg == [(10, 0), (30, 0), (50, 0), (70, 0), (90, 0)]
    azimuths, elevations = map(np.unique, np.transpose(grid.lamps_deg))
    assert azimuths.tolist() == list(range(-44, 45, 4))
    assert elevations.tolist() == list(range(-45, 46, 10))


def test_pictures_with_yaw_alone_give_a_private_gallery_of_poses(tmp_path):
    folder = labelled(tmp_path, range(0, 75, 4), ["yaw_deg"])
    done = train("--pictures", folder, "--out", file := tmp_path / "mine.npz")
    assert "19 of 19 pictures" in done.stdout, done.stderr
    assert not file.stat().st_mode & 0o077
    for frame in (90, 105, 122):
        found = read(load_gallery(str(file)), frame)
        assert found.pose.yaw_deg == pytest.approx(truth(frame, "yaw_deg"), abs=10)
        assert found.light is None


def test_pictures_with_lamps_alone_give_a_gallery_of_lamps(tmp_path):
    folder = labelled(tmp_path, range(0, 240, 10), ["azimuth_deg"])
    done = train("--pictures", folder, "--out", file := tmp_path / "mine.npz")
    assert done.returncode == 0, done.stderr
    for frame in (5, 125):
        found = read(load_gallery(str(file)), frame)
        assert found.light.azimuth_deg == pytest.approx(truth(frame, "azimuth_deg"), abs=15)
        assert found.pose is None


def test_a_scan_and_invented_heads_make_one_gallery(data, tmp_path):
    sources = "--ict", data / "heads/ict", "--heads", 3, "--scans", data / "heads/scan"
    steps = "--yaw-step", 30, "--pitch-step", 45, "--light-step", 45
    done = train(*sources, *steps, "--out", file := tmp_path / "mine.npz")
    assert "189 conditions of pose and light, with 4 pictures each" in done.stdout, done.stderr
    found = read(load_gallery(str(file)), 10)
    assert found.pose.yaw_deg == pytest.approx(truth(10, "yaw_deg"), abs=15)
    assert found.light.azimuth_deg > 20


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name something to train on"),
        (["--pictures", "DIR", "--ict", "DIR"], "give --pictures alone"),
        (["--pictures", "DIR"], "no picture has a yaw_deg or an azimuth_deg"),
        (["--ict", "DIR", "--light-step", 1], "use fewer heads or larger steps"),
    ],
)
def test_a_wrong_call_is_one_line_and_leaves_the_old_gallery(tmp_path, arguments, cause):
    folder = labelled(tmp_path, [0], ["pitch_deg"])
    (file := tmp_path / "mine.npz").write_text("old")
    done = train(*(folder if a == "DIR" else a for a in arguments), "--out", file, "--overwrite")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert cause in done.stderr
    assert file.read_text() == "old"


def test_table_2_runs_on_a_small_sample(data, tmp_path):
    (table,) = pose_and_light(Setup(data, tmp_path, quick=True))
    rows = table.records()
    assert [row["Angle"] for row in rows[-4:]] == ["yaw", "pitch", "azimuth", "elevation"]
    assert rows[0]["Steps"] == "yaw 30°, azimuth 30°"  # what was rendered, and not the paper's
    assert all(row["Found"] > 0.9 and row["Error"] < 15 for row in rows)
