"""`plugins`, `check`, `schema`, `doctor`, completion, pipes and JSON logs."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import pytest
from rtsp import PASSWORD, Server, write_clip
from staged import SAMPLE, room

from streamrect.catalog.schema import config_schema

ROOT = Path(__file__).parent.parent
COMMAND = sys.executable, "-m", "streamrect"
QUICK = "run", SAMPLE, "--without=annotate", "--out=out"


@pytest.fixture
def call(tmp_path):
    def call(*arguments, **env):
        command, env = [*COMMAND, *arguments], os.environ | {"PYTHONPATH": str(tmp_path)} | env
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return call


def pretend_installed(folder, name, entry_points=""):
    (info := folder / f"{name.replace('-', '_')}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(entry_points)


def test_plugins_lists_options_needs_and_origins(call):
    listing = call("plugins").stdout.split("\n\n")
    (smooth,) = (block for block in listing if block.startswith("smooth.adaptive"))
    for text in "(streamrect 0.", "needs     pose", "provides  raw_light", "lookahead_frames=8":
        assert text in smooth
    assert "How many later frames" in call("plugins", "show", "smooth").stdout


def test_a_plugin_that_cannot_be_imported_breaks_only_its_own_graphs(call, tmp_path):
    pretend_installed(tmp_path, "rotten", "[streamrect.stages]\nrotten = rotten:Stage\n")
    (tmp_path / "rotten.py").write_text("import left_out_dependency")
    assert "BROKEN" in call("plugins").stdout
    for arguments in (["check"], ["schema"], ["models"], [*QUICK, "--duration=0.2"]):
        assert call(*arguments).returncode == 0
    for arguments, status in ((["check", "--with=rotten"], 2), (["doctor"], 1)):
        done = call(*arguments)
        assert (done.returncode, "left_out_dependency" in done.stdout + done.stderr) == (
            status,
            True,
        )


@pytest.mark.parametrize("name", ["My Stage", "../up", "detect", "pose", "9lives", "none"])
def test_a_name_that_cannot_be_a_plugins_is_refused(call, tmp_path, name):
    assert call("plugins", "new", name).returncode == 2
    assert list(tmp_path.iterdir()) == []


def test_check_draws_the_graph_and_names_the_file_of_a_mistake(call, tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbf[csv]\r\n[detect]\r\nmin_face_px = 30\r\n")
    done = call("check", "a.toml")
    assert (done.returncode, "└─ csv" in done.stdout) == (0, True)
    said = call("check", "a.toml", "--set", "detect.interval=1").stderr
    assert said == "streamrect: detect has no option 'interval'; did you mean 'interval_s'?\n"
    for content, message in [
        (
            b"[detect]\nmin_face = 30",
            "a.toml: detect has no option 'min_face'; did you mean 'min_face_px'",
        ),
        (b"keep_day = 3", "a.toml has no option 'keep_day'; did you mean 'keep_days'"),
        (b"[detetc]", "a.toml: no stage 'detetc'"),
        (b"[source]\ntransport = 'http'", "choose from tcp, udp"),
        ("[detect]".encode("utf-16"), "a.toml is not UTF-8"),
        (
            "[frontalize]\ntemplate = “dlib150”".encode(),
            "a.toml is not TOML: Invalid value (at line 2",
        ),
    ]:
        (tmp_path / "a.toml").write_bytes(content)
        assert message in call("check", "a.toml", "--set", "smooth.lookahead_frames=2").stderr


def test_the_schema_takes_right_configs_and_no_wrong_one():
    jsonschema.Draft202012Validator.check_schema(schema := config_schema())
    validator = jsonschema.Draft202012Validator(schema)
    for path in [*(ROOT / "configs").glob("*.toml"), ROOT / "streamrect/stages/default.toml"]:
        validator.validate(tomllib.loads(path.read_text()))
    validator.validate({"estimate": {"use": "residual", "search": "brute_force"}})
    validator.validate({"detect": {"use": "own.py:Mine", "anything": 1}})
    for wrong in [
        {"keep_day": 3},
        {"detect": {"min_face_px": 3}},
        {"estimate": {"search": "brute_force"}},
        {"second": {"use": "detect.blazeface", "min_face": 30}},
    ]:
        assert not validator.is_valid(wrong)


def test_doctor_tries_a_camera_and_finds_faults(call, tmp_path):
    call(*QUICK, "--duration=0.1")
    with Server(tmp_path, password=PASSWORD) as server:
        url = server.play("door", write_clip(tmp_path / "a.mp4", [room()] * 15))
        done = call("doctor", server.url("door", login=True))
        assert (done.returncode, f"{url} sends 640x360 at 15 frames/s" in done.stdout) == (0, True)
        pretend_installed(tmp_path, "opencv-python")
        done = call("doctor", url, STREAMRECT_MODELS=str(tmp_path))
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert (done.returncode, failed) == (1, ["OpenCV", "Weights", "Camera"])


def test_the_shell_completes_commands_and_options(call):
    words = {"_STREAMRECT_COMPLETE": "complete_bash", "COMP_CWORD": "2"}
    assert call(**words, COMP_WORDS="streamrect run --res").stdout.split() == ["--resume"]


def test_records_go_down_a_pipe_and_messages_are_json(call, tmp_path):
    (tmp_path / "bad.jpg").write_text("no picture")
    done = call(*QUICK, "bad.jpg", "--duration=0.5", "--stdout", "--log-json")
    assert done.stdout == (tmp_path / "out/faces.jsonl").read_text() != ""
    problem, summary = map(json.loads, done.stderr.splitlines())
    assert (problem["level"], summary["counts"]["frames"], done.returncode) == ("error", 15, 1)
    assert json.loads(call("run", "gone.mp4", "--log-json").stderr)["level"] == "error"


def test_a_reader_that_leaves_stops_the_run_cleanly(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *QUICK, "--stdout"], cwd=tmp_path, text=True, **pipes) as run:
        run.stdout.readline()
        run.stdout.close()
        assert run.stderr.read().endswith("stopped early; the output is whole up to there\n")
    assert json.loads((tmp_path / "out/faces.jsonl").read_text().splitlines()[-1])["tracks_ended"]
