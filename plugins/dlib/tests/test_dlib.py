"""The plugin in whole runs, on the sample's two rendered people."""

import ast
import json
from pathlib import Path

import numpy as np
import pytest
from footage import write_picture, write_video
from recognizing import DLIB150, call, need_dlib, use_dlib_weights, verdicts
from staged import SAMPLE, room, with_person

import streamrect

need_dlib()

DETECT, LANDMARK = "--set=detect.use=dlib", "--set=landmark.use=dlib"


@pytest.fixture(scope="module", autouse=True)
def weights(tmp_path_factory):
    yield from use_dlib_weights(tmp_path_factory.mktemp("models"))


def records(out, *arguments):
    call("run", *arguments, "--out", out, "--set=records.landmarks=true")
    return [json.loads(line) for line in (out / "faces.jsonl").read_text().splitlines()]


def test_it_imports_only_what_streamrect_exports():
    files = (Path(__file__).parent.parent / "streamrect_dlib").glob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    used = {
        f"{node.module}.{each.name}" if isinstance(node, ast.ImportFrom) else each.name
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for each in node.names
    }
    ours = {name.removeprefix("streamrect.") for name in used if name.startswith("streamrect.")}
    assert {"Embedder"} < ours <= set(streamrect.__all__)


@pytest.mark.parametrize("stages", [[DETECT], [DETECT, LANDMARK]], ids=" ".join)
def test_its_stages_work_with_the_rest_of_the_graph(tmp_path, stages):
    pictures = [
        with_person(room(), "left", 200 + 6 * i, 170, 110, roll_deg=2 * i) for i in range(20)
    ]
    clip = write_video(tmp_path / "clip.mp4", pictures + [room()] * 3)
    lines = records(tmp_path / "run", clip, *stages, "--set=landmark.interval_s=0")
    assert [[face["track"] for face in line["faces"]] for line in lines] == [[1]] * 20 + [[]] * 3
    faces = [line["faces"][0] for line in lines[:20]]
    rolls_deg = np.array([face["raw_pose"]["roll_deg"] for face in faces])
    assert rolls_deg - rolls_deg[0] == pytest.approx(2 * np.arange(20), abs=4)
    assert np.shape(faces[0]["landmarks"]["points_px"]) == (
        (68, 2) if LANDMARK in stages else (468, 3)
    )
    assert all(face["light"] for face in faces)
    assert lines[-1]["tracks_ended"][0]["quality"] > 0.5


def test_its_points_lie_where_the_default_network_puts_them(tmp_path):
    still = write_picture(
        tmp_path / "a.png", with_person(room(), "left", 400, 150, 120, roll_deg=15)
    )
    mesh, ibug = (
        np.array(records(tmp_path / name, still, *stages)[0]["faces"][0]["landmarks"]["points_px"])
        for name, stages in {"mesh": [], "ibug": [LANDMARK]}.items()
    )
    corners_apart_px = ibug[[36, 39, 42, 45, 48, 54]] - mesh[[33, 133, 362, 263, 61, 291], :2]
    assert np.abs(corners_apart_px).mean() < 2.5


def test_it_is_the_default_embedder_and_tells_two_people_apart(tmp_path):
    write_picture(tmp_path / "people/left/a.png", with_person(room(), "left", 320, 170, 140))
    call("enroll", "people", cwd=tmp_path)
    assert "embedder dlib, template dlib150" in call("gallery", "list", cwd=tmp_path).stderr
    lines = records(tmp_path / "run", SAMPLE, DLIB150, "--duration=1.5", "--without=annotate")
    left_px = {face["track"]: face["box_xywh"][0] for line in lines for face in line["faces"]}
    found = verdicts(call("recognize", "run", "--json", cwd=tmp_path).stdout)
    assert [v["name"] for v in sorted(found, key=lambda v: left_px[v["track"]])] == ["left", None]
