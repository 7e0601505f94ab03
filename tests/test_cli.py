"""The command, as a user calls it."""

import os
import pty
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest
from footage import quadrants, ramp, write_picture, write_video
from probes import read_log

from streamrect.cli.run import parse_time

GRAPH = """
default_graph = false
[source]
[step]
use = "probes:Step"
after = "source"
worker = "second"
hold = 3
[log]
use = "probes:MainLog"
after = "step"
"""
RUN = ("run", "--config", "graph.toml")


@pytest.fixture
def temporary():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@pytest.fixture
def start(tmp_path, temporary, monkeypatch):
    """Start the command in a folder that holds graph.toml and a clip of 100 frames."""
    monkeypatch.chdir(tmp_path)
    Path("graph.toml").write_text(GRAPH)
    write_video(Path("clip.mp4"), ramp(100))
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent), "TMPDIR": str(temporary)}

    def start(*arguments, stderr=subprocess.PIPE):
        command = [sys.executable, "-m", "streamrect", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": stderr}
        return subprocess.Popen(command, env=env, text=True, process_group=0, **pipes)

    return start


@pytest.fixture
def call(start):
    return lambda *arguments: finish(start(*arguments))


def finish(process):
    """Workers share standard output, so this returns only when they have all gone."""
    out, err = process.communicate(timeout=60)
    return process.returncode, out, err


def start_slowly(start):
    """Return once frames are flowing, with most of them still to come."""
    write_video(Path("long.mp4"), ramp(3000, 16, 16))
    process = start(*RUN, "long.mp4", "--out", "out", "--set", "step.delay_ms=10")
    while not (Path("out/log").exists() and Path("out/log").stat().st_size):
        assert process.poll() is None
        time.sleep(0.02)
    return process


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), (".5", 0.5), ("1:30", 90), ("1:00:01.5", 3601.5), ("1h2m", 3720), ("250ms", 0.25)],
)
def test_times(text, seconds):
    assert parse_time(text) == seconds


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "streamrect", "run", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--without STAGE" in done.stdout
    assert re.findall(r"\| +(numpy|cv2|av|zmq|rich)$", done.stderr, re.MULTILINE) == []


def test_version_and_plugins(call):
    assert call("--version") == (0, f"streamrect {version('streamrect')}\n", "")
    status, out, _ = call("plugins")
    assert status == 0
    assert re.search(r"source\.av +\(streamrect .*\n +Decodes videos", out)


def test_a_run_makes_a_new_folder_and_says_what_it_did_and_where(call):
    status, out, err = call(*RUN, "clip.mp4", "--start", "1", "--duration", "0:02")
    (log,) = Path("runs").glob("*/log")
    assert (status, err) == (0, "")
    assert re.fullmatch(rf"50 frames, 1 instance, 50 lines in .* frames/s\)\n  {log}\n", out)
    assert [(line["index"], line["last"]) for line in read_log(log)] == [
        (index, index == 74) for index in range(25, 75)
    ]


def test_a_terminal_shows_progress(start):
    ours, theirs = pty.openpty()
    process = start(*RUN, "clip.mp4", "--set", "step.delay_ms=5", stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while text := os.read(ours, 4096):
            shown += text
    os.close(ours)
    assert finish(process)[0] == 0
    assert re.search(r"\d+% +\d+ frames +[\d,]+ frames/s +0:\d\d:\d\d left", shown.decode())


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["gone.mp4"], 2, "gone.mp4: no such file"),
        (["graph.toml"], 1, "graph.toml: not a video"),
        (["clip.mp4", "--outt", "x"], 2, "No such option.*--outt"),
        (["clip.mp4", "--start", "soon"], 2, "'soon' is not a time"),
        (["clip.mp4", "--set", "step.hol=1"], 2, "did you mean 'hold'"),
        (["clip.mp4", "--out", "clip.mp4"], 2, "not a folder"),
        (["clip.mp4", "--out", "clip.mp4/out"], 1, "Not a directory"),
    ],
)
def test_a_wrong_call_gets_one_line_and_no_folder(call, arguments, status, message):
    result = call(*RUN, *arguments)
    assert result[:2] == (status, "")
    assert re.fullmatch(rf"streamrect: .*{message}.*\n", result[2])
    assert sorted(path.name for path in Path().iterdir()) == ["clip.mp4", "graph.toml"]


def test_an_unreadable_file_in_a_batch_is_reported_and_the_rest_are_done(call):
    write_picture(Path("in/b.png"), quadrants())
    Path("in/a.jpg").write_text("no picture")
    status, _, err = call(*RUN, "in", "clip.mp4", "--out", "out")
    assert status == 1
    assert re.fullmatch(r"streamrect: in/a\.jpg: .*\n", err)
    ends = [line["source"] for line in read_log(Path("out/log")) if line["last"]]
    assert ends == ["in/b.png", "clip.mp4"]


def test_a_failing_stage_gets_one_line_and_a_traceback_on_request(call):
    Path("graph.toml").write_text(GRAPH.replace("Step", "Fault").replace("hold = 3", ""))
    line = "streamrect: stage step failed on frame 5 of clip.mp4: ValueError: two lines"
    line += " (--verbose shows where)\n"
    assert call(*RUN, "clip.mp4") == (1, "", line)
    err = call(*RUN, "clip.mp4", "--verbose")[2]
    assert "Traceback" in err
    assert "library noise" in err


def test_stages_that_go_with_another_are_named(call):
    Path("graph.toml").write_text(f'{GRAPH}[needy]\nuse = "probes:Needy"\nafter = "log"')
    status, _, err = call(*RUN, "clip.mp4", "--without", "step")
    assert (status, err) == (0, "Also left out: needy (needs detections)\n")


def test_an_earlier_run_is_replaced_only_on_request(call):
    assert call(*RUN, "clip.mp4", "--out", "out")[0] == 0
    status, _, err = call(*RUN, "clip.mp4", "--out", "out", "--duration", "1")
    assert (status, len(read_log(Path("out/log")))) == (2, 100)
    assert "--overwrite" in err
    assert call(*RUN, "clip.mp4", "--out", "out", "--duration", "1", "--overwrite")[0] == 0
    assert len(read_log(Path("out/log"))) == 25


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_to_the_whole_group_flushes_every_stage(start, number):
    process = start_slowly(start)
    os.killpg(process.pid, number)
    status, out, err = finish(process)
    lines = read_log(Path("out/log"))
    assert (status, err) == (1, "streamrect: stopped early; the output is whole up to there\n")
    assert out.startswith(f"{len(lines)} frames, 1 instance, {len(lines)} lines")
    assert [line["last"] for line in lines] == [False] * (len(lines) - 1) + [True]


def test_workers_die_with_their_parent_and_leave_no_file(start, temporary):
    process = start_slowly(start)
    process.kill()
    finish(process)
    assert not any(line["last"] for line in read_log(Path("out/log")))
    assert list(temporary.iterdir()) == []


def test_profile_charges_a_wait_to_the_stage_that_waits(start):
    out, _ = start(*RUN, "clip.mp4", "--set=step.delay_ms=3", "--profile").communicate()
    rows = re.findall(r"\| (\w+) +\| (\w+) +\| +100 \| +([\d.]+) ms \| +([\d.]+) ms", out)
    places = [row[:2] for row in rows]
    assert places == [("source", "source"), ("step", "second"), ("log", "second")]
    _, (step_ms, step_queued_ms), (_, log_queued_ms) = (map(float, row[2:]) for row in rows)
    assert step_ms > 2.9
    assert step_queued_ms > log_queued_ms == 0
