"""From pictures and a password-protected camera to names in another process."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path
from threading import Timer

import av
import cv2
import numpy as np
import pytest
from recognizing import COMMAND, call, use_dlib_weights, verdicts
from rtsp import PASSWORD, USER, Server, free_port, write_clip

CONFIG = Path(__file__).parent.parent / "configs" / "recognizer.toml"
IN_VIEW = {"001": "first", "002": "second", "004": None}
"""From left to right. The last is not enrolled."""
ELSEWHERE = {"005": "third", "007": "fourth"}
SIDE_PX = 320


@pytest.fixture
def dlib_weights(tmp_path_factory):
    yield from use_dlib_weights(tmp_path_factory.mktemp("models"))


def swaying(files):
    """Side by side, smiling and turned, whereas they are enrolled neutral and from the front."""
    views = (files / f"{person}_smiling_left_3quarter.jpg" for person in IN_VIEW)
    row = np.hstack([cv2.imread(view, cv2.IMREAD_COLOR_RGB) for view in views])
    row = cv2.resize(row, (3 * SIDE_PX, SIDE_PX), interpolation=cv2.INTER_AREA)
    return [np.roll(row, round(8 * np.sin(step * np.pi / 10)), axis=1) for step in range(20)]


def test_enrolled_people_on_a_camera_are_named_and_a_stranger_is_not(data, dlib_weights, tmp_path):
    files = data / "london" / "files"
    for person, name in (IN_VIEW | ELSEWHERE).items():
        if name:
            (tmp_path / "people" / name).mkdir(parents=True)
            shutil.copy(files / f"{person}_neutral_front.jpg", tmp_path / "people" / name)
    address = f"tcp://127.0.0.1:{free_port()}"
    environment = os.environ | {"CAMERA_USER": USER, "CAMERA_PASSWORD": PASSWORD}

    with Server(tmp_path, password=PASSWORD) as server, ExitStack() as cleanup:

        def start(*arguments):
            process = subprocess.Popen(
                [*COMMAND, *arguments], cwd=tmp_path, env=environment, stdout=subprocess.PIPE
            )
            cleanup.enter_context(process)
            cleanup.callback(process.kill)
            watchdog = Timer(180, process.kill)
            watchdog.start()
            cleanup.callback(watchdog.cancel)
            return process

        call("enroll", "people", cwd=tmp_path)
        clip = write_clip(tmp_path / "door.mp4", swaying(files), rate_hz=10, keyframe_every=10)
        recognizer = start("recognize", address, "--json")
        run = start(
            *("run", server.play("door", clip), "--config", CONFIG, "--out=run"),
            *("--set=source.user_env=CAMERA_USER", "--set=source.password_env=CAMERA_PASSWORD"),
            f"--set=zmq.address={address}",
        )
        early = verdicts(recognizer.stdout.readline() + recognizer.stdout.readline())
        assert {(v["name"], v["final"]) for v in early} == {("first", False), ("second", False)}
        run.send_signal(signal.SIGINT)
        final = [verdict for verdict in verdicts(recognizer.stdout.read()) if verdict["final"]]
        assert (run.wait(), recognizer.wait()) == (0, 0)

    records = list(map(json.loads, (tmp_path / "run" / "faces.jsonl").read_text().splitlines()))
    left_px = {face["track"]: face["box_xywh"][0] for line in records for face in line["faces"]}
    final.sort(key=lambda verdict: left_px[verdict["track"]])
    assert [verdict["name"] for verdict in final] == list(IN_VIEW.values())
    assert all(verdict["score"] and verdict["captured_unix_s"] for verdict in final)

    # The finished run gives the same names, and its segments get them.
    again = verdicts(call("recognize", "run", "--json", "--annotate", cwd=tmp_path).stdout)
    assert {v["track"]: v["name"] for v in again} == {v["track"]: v["name"] for v in final}
    frames = 0
    for segment in (tmp_path / "run" / "named" / "annotated").glob("*/*.mp4"):
        with av.open(segment) as video:
            frames += sum(1 for _ in video.decode(video=0))
    assert frames == len(records)
