"""`streamrect evaluate`, on frames of the sample, whose true angles are known."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import cv2
import numpy as np
import pytest
from harness import run_records
from recognizing import call
from staged import SAMPLE, sample_frames

from streamrect.errors import UsageError
from streamrect.evaluation.angles import score_light, score_pose
from streamrect.evaluation.identity import split
from streamrect.evaluation.pipeline import Entry, Pipeline, Run, _choose, _Record
from streamrect.evaluation.request import Request, answer
from streamrect.evaluation.saving import Output
from streamrect.evaluation.table import DEGREES, TEXT, Table
from streamrect.experiments import EXPERIMENTS
from streamrect.frame import Light, Pose
from streamrect.labels import LAMP, POSE, Labels, Row, read_labels

ROOT = Path(__file__).parent.parent
HEADER = "file", "person", *POSE, *LAMP


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each person at four moments, and a picture with no face. Saved as a German Excel would."""
    top, frames = tmp_path_factory.mktemp("labelled"), sample_frames()
    with SAMPLE.with_suffix(".csv").open() as table:
        truth = [row for row in csv.DictReader(table) if row["frame"] in ("20", "30", "40", "50")]
    lines = [HEADER, ("blank.png", "left", "0", "0", "0", "60", "")]
    cv2.imwrite(top / "blank.png", np.full((200, 200), 128, np.uint8))
    for row in truth:
        row["file"] = f"{row['person']}{row['frame']}.png"
        half = np.hsplit(frames[int(row["frame"])], 2)[row["person"] == "right"]
        cv2.imwrite(top / row["file"], half[..., ::-1])
        lines.append([row["file"], *(row[name].replace(".", ",") for name in HEADER[1:])])
    (top / "labels.csv").write_text("\r\n".join(map(";".join, lines)), encoding="utf-8-sig")
    return top


def test_it_scores_what_run_records_and_needs_no_extra(folder, tmp_path):
    for name in ("matplotlib", "numba", "scipy", "sklearn"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    options = "--embedder=eigenface", "--by=person", "--gallery=file=left30.png,right30.png"
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = call("evaluate", folder, *options, "--out", tmp_path / "out", env=environment)
    assert done.stdout.strip() == (tmp_path / "out/scores.md").read_text().strip()
    tables = json.loads((tmp_path / "out/scores.json").read_text())["tables"]
    pose, light, rank = ({row["person"]: row for row in table["rows"]} for table in tables)

    yaws = {str(row.file): row.pose_deg[0] for row in read_labels(folder)}
    lines = run_records([folder], tmp_path / "run")
    errors = [abs(f["pose"]["yaw_deg"] - yaws[e["source"]]) for e in lines for f in e["faces"]]
    assert pose["all"]["Yaw"] == pytest.approx(np.mean(errors))
    assert [pose[who]["Found"] for who in ("left", "right", "all")] == [4 / 5, 1, 8 / 9]
    assert pose["all"]["Geodesic"] < 8
    assert light["all"]["Angle"] < 20
    assert (rank["left"]["Pictures"], rank["left"]["Frontal"]) == (4, 3 / 4)

    with (tmp_path / "out/pictures.jsonl").open() as file:
        blank, *others = map(json.loads, file)
    assert blank["scores"]["eigenface"] == {"Found": False, "Aligned": False, "Frontal": False}
    assert np.mean([each["scores"]["pose"]["Yaw"] for each in others]) == pytest.approx(
        pose["all"]["Yaw"]
    )


def test_options_reach_the_graph_and_a_damaged_picture_is_a_miss(folder, tmp_path):
    (tmp_path / "torn.jpg").write_bytes(b"\xff\xd8 and no more")
    (tmp_path / "mine.csv").write_text(f"file,yaw\ntorn.jpg,0\n{folder}/left20.png,0\n")
    options = "--json", "--config", ROOT / "configs/two-sources.toml"
    for zone, found in (("[]", 0.5), ("[[0,0,1,1]]", 0)):
        setting = f"--set=door_detect.exclude={zone}"
        done = call("evaluate", tmp_path / "mine.csv", *options, setting, status=1)
        assert json.loads(done.stdout)["tables"][0]["rows"][-1]["Found"] == found
        assert "torn.jpg" in done.stderr


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.stem)
def test_no_config_makes_it_open_a_camera_or_publish(config):
    graph = Pipeline(config=config, without=["records"])._graph("dlib150")
    [source] = (node for node in graph.nodes if not node.after)
    assert not source.inputs
    assert not source.options().cameras
    assert graph.outputs() == ["faces.jsonl", "faces", "records"]
    assert "zmq" not in [node.name for node in graph.nodes]


@pytest.mark.parametrize(
    ("pipeline", "asked", "message"),
    [
        (Pipeline(without=["estimate"]), Request(), "nothing to score.*no stage of the graph"),
        (Pipeline(without=["frontalize"]), Request(probes=["person=left"]), "gives a shot"),
        (Pipeline(["estimate.use=fat"]), Request(), "did you mean 'fit'"),
        (Pipeline(), Request(score=["poze"]), "did you mean 'pose'"),
        (Pipeline(), Request(where=["person=nobody"]), "no row of"),
        (Pipeline(), Request(where=["person"]), "is not a condition"),
        (Pipeline(), Request(by=["view"]), "no column 'view'; it has file, person"),
        (Pipeline(), Request(by=["yaw:60,30"]), "rising numbers"),
        (Pipeline(), Request(by=["person:1"]), "bands need numbers"),
        (Pipeline(), Request(gallery=["person=left"]), "two people or more, and has 1"),
        (Pipeline(), Request(gallery=["person!="]), "no probe is left"),
        (Pipeline(), Request(embedders=["eigen"]), "did you mean 'eigenface'"),
    ],
)
def test_a_wrong_request_is_refused(folder, pipeline, asked, message):
    with pytest.raises(UsageError, match=message):
        answer(read_labels(folder), pipeline, asked)


def test_earlier_results_outlive_a_failure_and_other_files_are_never_replaced(folder, tmp_path):
    first = Output(tmp_path, overwrite=False, as_json=True)
    first.add_plot("curve.png", b"earlier")
    first.save()
    assert "--overwrite" in call("evaluate", folder, "--out", tmp_path, status=2).stderr
    call("evaluate", folder, "--out", tmp_path, "--overwrite", "--by=nothing", status=2)
    assert (tmp_path / "plots/curve.png").read_bytes() == b"earlier"
    (tmp_path / "pictures.jsonl").write_text("mine")
    with pytest.raises(UsageError, match="in the way"):
        Output(tmp_path, overwrite=True, as_json=False).check()


def rows_of(columns, *values):
    cells = (dict(zip(columns, map(str, each), strict=True)) for each in values)
    return [Row(Path(str(index)), each) for index, each in enumerate(cells)]


def run_of(rows, field, estimates):
    faces = (each and Entry(0, **{field: each}) for each in estimates)
    return Run(Path(), {row.file: face for row, face in zip(rows, faces, strict=True)}, [], 0)


def test_errors_wrap_and_skip_blanks_and_misses():
    rows = rows_of(POSE, (350, 0, 0), (20, "", ""), (80, 0, 0))
    scores = score_pose(rows, run_of(rows, "pose", [Pose(-4, 0, 0), Pose(10, 50, 50), None]))
    expected = {"Pictures": 3, "Found": 2 / 3, "Yaw": 8, "Pitch": 0, "Roll": 0}
    assert scores.table().records() == [pytest.approx(expected | {"Mean": 2, "Geodesic": 6})]

    rows = rows_of(LAMP, (-90, 80))
    scores = score_light(rows, run_of(rows, "light", [Light(90, 80, 1)]))
    assert [scores.mean(name) for name in scores.columns] == pytest.approx([180, 0, 20])


@pytest.mark.parametrize(("factor", "doubt"), [(1, ""), (-1, "other sign"), (0.01745, "radians")])
def test_labels_in_another_convention_are_pointed_out(factor, doubt):
    yaws = [-40, -20, 5, 20, 40]
    rows = rows_of(["yaw_deg"], *([factor * yaw] for yaw in yaws))
    note = score_pose(rows, run_of(rows, "pose", [Pose(yaw + 3, 0, 0) for yaw in yaws])).note
    assert doubt in note if doubt else not note


def test_the_default_gallery_is_each_persons_most_frontal_picture():
    columns = "person", "yaw_deg"
    rows = rows_of(columns, ("a", 40), ("a", -5), ("b", ""), ("b", 30), ("b", 30), ("", 0))
    gallery, probes = split(Labels(Path(), columns, tuple(rows)))
    assert (gallery, probes) == ([rows[1], rows[3]], [rows[0], rows[2], rows[4]])


def test_a_bystander_is_a_miss_only_among_portraits():
    sitter, bystander = Entry(0, (30, 30, 40, 40)), Entry(1, (0, 0, 15, 15))
    portraits = [_Record(str(index), 100, 100, [bystander, sitter]) for index in range(9)]
    far = _Record("far", 100, 100, [bystander])
    assert list(_choose([*portraits, far], "auto").values()) == [sitter] * 9
    assert _choose([*portraits, far], "largest")["far"] == bystander
    assert _choose([portraits[0], far], "auto") == {"0": sitter, "far": bystander}
    assert _choose([far], "central") == {}


def test_a_cell_cannot_break_its_table():
    table = Table("T", {"who": TEXT, "Yaw": DEGREES}, [("a|b\n{}", np.float32(1)), ("c", np.nan)])
    assert str(table).splitlines()[4:] == ["| a\\|b {} | 1.00° |", "| c       |     – |"]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_listed_experiment_exists(name):
    assert callable(resolve_name(f"streamrect.experiments.{EXPERIMENTS[name].function}"))


def test_an_experiment_keeps_its_results_when_the_next_one_fails(tmp_path):
    (tmp_path / "toy.py").write_text(
        "from matplotlib.figure import Figure\n"
        "from streamrect.experiments.results import COUNT, Plot, Table\n"
        "def good(setup):\n"
        "    yield Table('Toy', {'Seed': COUNT}, [[setup.seed]])\n"
        "    yield Plot('empty', Figure((1, 1)))\n"
        "def bad(setup):\n"
        "    yield setup.dataset('yaleb')\n"
    )
    script = (
        "from streamrect import cli, experiments\n"
        "experiments.__path__.append('.')\n"
        "for n in ('good', 'bad'):\n"
        "    experiments.EXPERIMENTS[f'toy-{n}'] = experiments.Experiment(f'toy:{n}', '')\n"
        "cli.main()"
    )
    command = [sys.executable, "-c", script, "evaluate", ".", "--experiment=toy-*", "--seed=7"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.endswith("needs the data set yaleb\n")
    [out] = (tmp_path / "runs").iterdir()
    assert json.loads((out / "scores.json").read_text())["tables"][0]["rows"] == [{"Seed": 7}]
    assert cv2.imread(out / "plots/empty.png").shape == (100, 100, 3)
