"""Zhang et al.'s method in training."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC
from typer.testing import CliRunner

from streamrect.boxes import Crop
from streamrect.cli.train import app
from streamrect.errors import UsageError
from streamrect.face import rotation
from streamrect.face.saltire.lamps import LAMPS
from streamrect.face.saltire.model import estimate_light, load_saltire
from streamrect.face.saltire.svm import DECODERS
from streamrect.face.templates import marks_of
from streamrect.frame import Light, Pose
from streamrect.picture import Picture
from streamrect.training.ict import load_ict
from streamrect.training.saltire.clustering import adaptive_k_means, normalize
from streamrect.training.saltire.resampling import FaceModel, resample
from streamrect.training.saltire.svms import Problem, train_machines
from streamrect.training.scan_files import load_scan
from streamrect.training.scans import Scan, invent_scans
from streamrect.training.studio import Sitting

FIDUCIALS = np.array([(-3.2, 3.5, 10), (3.2, 3.5, 10), (0, 0.3, 13), (0, -2.6, 12)])


@pytest.fixture(scope="module")
def strangers(data):
    return list(invent_scans(load_ict(data / "heads/ict"), 7, seed=99))


def sit(scan):
    return Sitting(scan, Pose(0, 0, 0), Crop(0, 0, 26).to_output(160), (160, 160))


def named(model, scan, lamps):
    sitting = sit(scan)
    pictures = (Picture.from_rgb(sitting.photograph(Light(*lamp, 0.85))) for lamp in lamps)
    return [
        estimate_light(model, p, sitting.points_px, np.eye(3)).lamp_class.index for p in pictures
    ]


def train(*arguments):
    return CliRunner().invoke(app, ["saltire", *map(str, arguments)], catch_exceptions=False)


def test_any_scan_gets_its_fiducials_and_the_same_vertices_on_them(data, strangers):
    scans = [*strangers[:3], load_scan(data / "heads/scan/scan.npz")]
    nearest = []
    for scan in scans:
        face = resample(scan)
        assert face.scan.vertices_cm.shape == (8100, 3)
        eyes = marks_of(("left_eye", "right_eye"), "mesh468", scan.points_cm)
        marks = np.vstack([eyes, scan.points_cm[[4, 0], :2]])
        assert face.fiducials_cm[:, :2] == pytest.approx(marks, abs=0.8)
        apart = np.linalg.norm(face.scan.vertices_cm - face.fiducials_cm[:, None], axis=2)
        nearest.append(np.divmod(apart.argmin(axis=1), 90))
        lamp = Light(40, 20, 0.9)
        before, after = (sit(s).photograph(lamp)[45:115, 50:110] for s in (scan, face.scan))
        assert np.abs(before - after.astype(int)).mean() < 6
    assert np.ptp(nearest, axis=0).max() <= 2


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.floats(-0.3, 0.3), min_size=7, max_size=7))
def test_normalization_undoes_a_turn_a_shift_and_a_vertical_stretch(seven):
    moved = FIDUCIALS * (1, 1 + seven[6], 1) @ rotation.from_vector(seven[:3]) + seven[3:6]
    face = normalize(FaceModel(Scan(moved, None, None, None, moved), moved), FIDUCIALS)
    assert face.scan.vertices_cm == pytest.approx(FIDUCIALS, abs=1e-3)
    wider = normalize(replace(face, fiducials_cm=moved * 1.2), FIDUCIALS).fiducials_cm
    assert wider[2] == pytest.approx(FIDUCIALS[2])
    assert wider[1, 0] - wider[0, 0] == pytest.approx(1.2 * 6.4, abs=0.01)


def test_the_silhouette_finds_how_many_types_there_are():
    rng = np.random.default_rng(0)
    structures = rng.normal(0, 1, (19, 9)).repeat(5, axis=0) + rng.normal(0, 0.03, (95, 9))
    labels, silhouettes = adaptive_k_means(structures, 0)
    assert list(silhouettes) == list(range(15, 36))
    assert len(set(labels)) == 19
    assert not np.ptp(labels.reshape(19, 5), axis=1).any()
    assert adaptive_k_means(structures[:3], 0)[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("scheme", DECODERS)
def test_the_stored_machines_answer_as_scikit_learn_does(scheme):
    rng = np.random.default_rng(0)
    labels = np.arange(200) % 4
    features = (np.eye(6)[labels] + rng.normal(0, 0.25, (200, 6))).astype(np.float32)
    machines = train_machines(Problem(features, 3 * labels, np.arange(200) // 8), scheme, None)
    decisions = np.array([machines.decisions(each) for each in features])
    sides = machines.codes[labels, 0]
    svc = SVC(C=machines.penalty, gamma=machines.gamma).fit(features[sides != 0], sides[sides != 0])
    assert decisions[:, 0] == pytest.approx(svc.decision_function(features), abs=0.1)
    winners = [machines.classes[DECODERS[scheme](machines.codes, each)] for each in decisions]
    assert np.mean(winners == 3 * labels) > 0.95
    halfway = machines.shares(machines.decisions((np.eye(6)[0] + np.eye(6)[1]) / 2))
    assert halfway[0] == pytest.approx(halfway[1], abs=0.1)
    assert halfway[:2].min() > halfway[2:].max()


def test_the_command_trains_on_invented_heads_and_a_scan(data, tmp_path, strangers):
    out = tmp_path / "own.npz"
    heads = "--ict", data / "heads/ict", "--heads=16", "--scans", data / "heads/scan"
    done = train(*heads, "--lamps=13", "--takes=34", "--studio", "--expressions", "--out", out)
    assert "of 17 heads" in done.output
    assert out.stat().st_mode & 0o077 == 0
    lamps = [rotation.direction_angles(toward) for toward in LAMPS[13]]
    found = [named(load_saltire(str(out)), scan, lamps) for scan in strangers[:3]]
    assert np.mean(np.equal(found, range(13))) > 0.6


def test_the_command_trains_on_labelled_pictures_of_some_lamps(tmp_path, strangers):
    lines = ["file,person,azimuth_deg,elevation_deg"]
    for person, scan in enumerate(strangers[:6]):
        for azimuth_deg in (0, 22, 47):
            rgb = sit(scan).photograph(Light(azimuth_deg, 0, 0.8))
            cv2.imwrite(str(tmp_path / f"{len(lines)}.png"), rgb[..., ::-1])
            lines.append(f"{len(lines)}.png,{person},{azimuth_deg},0")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    assert "12 of 18 pictures" in train("--pictures", tmp_path, "--out", tmp_path / "a.npz").output
    model = load_saltire(str(tmp_path / "a.npz"))
    assert named(model, strangers[6], [(-45, 0), (0, 0), (45, 0)]) == [6, 7, 8]

    (tmp_path / "labels.csv").write_text("\n".join(lines[:4]))
    with pytest.raises(UsageError, match="too few pictures"):
        train("--pictures", tmp_path, "--out", tmp_path / "b.npz")
    assert not (tmp_path / "b.npz").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name something to train on"),
        (["--ict=x", "--lamps=13", "--stages=2"], "two stages need"),
        (["--scans=x", "--expressions"], "add --ict"),
        (["--ict=x"], "exists"),
        (["--scans=x", "--overwrite"], "expected a scan"),
    ],
)
def test_a_wrong_call_is_told_in_one_line_and_overwrites_nothing(tmp_path, arguments, cause):
    (out := tmp_path / "mine.npz").write_text("mine")
    with pytest.raises(UsageError, match=cause):
        train(*arguments, "--out", out)
    assert out.read_text() == "mine"


def test_the_stage_imports_no_training_library():
    code = "import sys, streamrect.stages.saltire; print(*{'scipy', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
