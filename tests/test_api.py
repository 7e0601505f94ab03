"""The Python API, and plugins' own fields."""

import csv
import json
import subprocess
import sys
import threading
from pathlib import Path

import msgspec
import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live import Run
from made_up import a_face, a_frame
from rtsp import free_port
from staged import SAMPLE, sample_frames
from threadpoolctl import threadpool_limits

import streamrect
from streamrect import Field, Options, Pipeline, Stage, StreamrectError, Subscriber, UsageError
from streamrect.engine import messages
from streamrect.testing import sample_picture

SHORT = Pipeline().set("source", duration_s=1)
STAGE_FILE = """
import msgspec
from streamrect import Field, Options, Stage

class Size(msgspec.Struct):
    width_px: float
    words: tuple[str, ...]

SIZE, CROWD = Field("size", Size), Field("crowd", int)

class Measure(Stage[Options]):
    provides = frozenset({"size", "crowd"})

    def process(self, frame):
        CROWD.set(frame, len(frame.faces))
        for face in frame.faces:
            SIZE.set(face, Size(face.box_xywh[2], ("=big",)))
        yield frame
"""


def test_one_call_frontalizes_a_picture_in_any_usual_layout():
    rgb = sample_frames()[30]
    first, second = streamrect.frontalize(rgb)
    assert first.shot.frontal.shape == (112, 112, 3)
    assert first.box_xywh[2] > second.box_xywh[2]
    same = streamrect.frontalize(rgb[..., ::-1], bgr=True)[0]
    np.testing.assert_array_equal(same.shot.frontal, first.shot.frontal)
    for other in (rgb[..., 1], np.dstack([rgb, rgb[..., 0] | 255])):
        assert streamrect.frontalize(other, "dlib150")[0].shot.frontal.shape == (150, 150, 3)
    assert streamrect.frontalize(np.zeros((40, 40, 3), np.uint8)) == []


@pytest.mark.parametrize("wrong", [None, np.zeros((9, 9, 3)), np.zeros((3, 9, 9), "u1"), "a.jpg"])
def test_what_is_no_picture_is_named(wrong):
    with pytest.raises(ValueError, match="a picture is uint8"):
        streamrect.frontalize(wrong)


def test_the_iterator_gives_what_the_command_records(tmp_path):
    with Run(tmp_path, SAMPLE, "--duration=1", "--without=annotate") as run:
        assert run.wait() == 0
    with threadpool_limits(1):  # as in a worker: more threads round differently
        frames = list(streamrect.analyze(SAMPLE, duration_s=1))
    assert frames[3].picture.to_rgb().shape == sample_frames()[3].shape
    for frame, line in zip(frames, run.lines(), strict=True):
        for face, recorded in zip(frame.faces, line["faces"], strict=True):
            assert face.pose.yaw_deg == pytest.approx(recorded["pose"]["yaw_deg"], abs=0.02)


def test_leaving_the_loop_closes_the_files_and_leaves_nothing_open(tmp_path):
    before = threading.active_count(), len(list(Path("/dev/fd").iterdir()))
    for frame in Pipeline().read(SAMPLE, out=tmp_path):
        if frame.index == 3:
            break
    assert json.loads((tmp_path / "faces.jsonl").read_text().splitlines()[-1])["tracks_ended"]
    assert (threading.active_count(), len(list(Path("/dev/fd").iterdir()))) <= before


def test_mistakes_are_raised_by_the_call_and_a_broken_input_at_the_end(tmp_path):
    with pytest.raises(UsageError, match="no such file"):
        streamrect.analyze(tmp_path / "gone.mp4")
    with pytest.raises(UsageError, match="did you mean 'min_face_px'"):
        Pipeline().set("detect", min_face=30).read(SAMPLE)
    with pytest.raises(UsageError, match="csv writes files"):
        Pipeline().add("csv").read(SAMPLE)
    (tmp_path / "bad.jpg").write_text("no picture")
    frames = []
    with pytest.raises(StreamrectError, match=r"bad\.jpg"):
        frames.extend(SHORT.read(tmp_path / "bad.jpg", SAMPLE))
    assert len(frames) == 30


def test_frames_from_the_users_loop_come_back_at_once_and_are_tracked():
    with Pipeline().open() as session:
        for index in range(6):
            (frame,) = session.push(sample_picture(2 * index), index / 15)
            assert (frame.index, frame.faces[0].track) == (index, 1)
        with pytest.raises(ValueError, match="must rise"):
            session.push(sample_picture(), 0.1)
        (end,) = session.close()[-1].tracks_ended
    assert (end.last_frame, end.shot.frontal.shape) == (5, (112, 112, 3))


def test_a_class_that_workers_cannot_import_runs_all_the_same(tmp_path):
    half = Field("half", float)

    class Halve(Stage[Options]):
        provides = frozenset({"half"})

        def process(self, frame):
            for face in frame.faces:
                half.set(face, np.float32(face.score) / 2)
            yield frame

    summary = SHORT.add(Halve).without("annotate").run(SAMPLE, out=tmp_path)
    table = pandas.DataFrame(streamrect.face_rows(summary.out))
    assert len(table) == summary.counts["faces"] == 60
    np.testing.assert_allclose(table["half"], table["score"] / 2, atol=1e-3)
    assert table["yaw_deg"].dtype == float


def test_a_script_needs_no_main_guard(tmp_path):
    script = (
        "import streamrect\n"
        "pipeline = streamrect.Pipeline().set('source', duration_s=0.5)\n"
        f"print(pipeline.run({str(SAMPLE)!r}).counts['frames'])\n"
    )
    (tmp_path / "script.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("15\n", "")


def test_a_local_files_fields_reach_the_records_the_table_and_subscribers(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/own.py").write_text(STAGE_FILE)
    (tmp_path / "site/graph.toml").write_text('[measure]\nuse = "own.py:Measure"\n[csv]\n')
    (tmp_path / "=1+1").write_bytes(SAMPLE.read_bytes())
    port, arguments = free_port(), ("=1+1", "--config=site/graph.toml", "--duration=0.3")
    with Run(tmp_path, *arguments, f"--publish={port}", "--set=zmq.wait_for=1") as run:
        with Subscriber(port, kinds=["track_start"], timeout_s=60) as events:
            event, *_ = events
        assert run.wait() == 0, run.said
    line = run.lines()[0]
    assert line["extras"] == event.frame_extras == {"crowd": 2}
    assert line["faces"][0]["extras"] == event.extras
    with (run.out / "faces.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[0]["source"], rows[0]["crowd"]) == (18, "'=1+1", "2")
    assert json.loads(rows[0]["size"])["words"] == ["=big"]
    assert float(rows[0]["yaw_deg"]) == line["faces"][0]["pose"]["yaw_deg"]


class Nested(msgspec.Struct):
    counts: dict[int, float]
    note: str | None
    blob: bytes


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.builds(
        Nested,
        st.dictionaries(st.integers(0, 9), st.floats(allow_nan=False)),
        st.text(),
        st.binary(),
    )
)
def test_a_field_is_the_same_after_crossing_a_socket(value):
    field, frame = Field("nested", Nested), a_frame(faces=[a_face()])
    field.set(frame.faces[0], value)
    assert field.get(messages.clone(frame).faces[0]) == field.get(frame.faces[0]) == value


def test_a_field_refuses_another_type():
    with pytest.raises(TypeError, match="cannot hold this str"):
        Field("age", int).set(a_face(), "old")
    assert Field("age", int).get(a_face()) is None
