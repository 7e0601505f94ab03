"""`streamrect run --publish`, and the clients that its manual prints."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
import zmq.auth
from broadcast import (
    PATIENCE_S,
    covered,
    free_address,
    listen_to_end,
    plain_socket,
    take,
    take_upto,
    wait_until,
)
from made_up import a_face, a_frame, a_shot, drive, started
from rtsp import PASSWORD, Server, write_clip
from staged import sample_frames

from streamrect import GapEvent, Landmarks, PoseEvent, ShotEvent, Subscriber, TrackEnd, UsageError
from streamrect.publishing.sink import Publish, PublishOptions
from streamrect.stage import SourceInfo

ROOT = Path(__file__).parent.parent
MANUAL = (ROOT / "docs" / "publishing.md").read_text(encoding="utf-8")
RUN = (
    "run",
    ROOT / "samples" / "turning.mp4",
    "--without=annotate",
    "--without=report",
    "--out=out",
)
PICTURES = ("frontal", "aligned", "mask")


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Starts Python in an empty folder, and sees to it that nothing outlives the test."""
    monkeypatch.chdir(tmp_path)
    processes = []

    def start(*arguments, before=()):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*before, sys.executable, *arguments]
        processes.append(subprocess.Popen(command, text=True, process_group=0, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        if process.poll() is None:
            with suppress(ProcessLookupError), process:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def command(start):
    return lambda *arguments: start("-m", "streamrect", *arguments)


def finish(process):
    out, err = process.communicate(timeout=4 * PATIENCE_S)
    return process.returncode, out, err


def example(marker, address):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    (code,) = (block for block in blocks if marker in block)
    return code.replace("tcp://127.0.0.1:5570", address)


def lines_written():
    return sum(path.read_text().count("\n") for path in Path("out").glob("faces.jsonl"))


def records():
    return [json.loads(line) for line in Path("out/faces.jsonl").read_text().splitlines()]


def test_the_manuals_clients_receive_what_the_records_hold(start, command):
    address = free_address()
    markers = ("# listen.py", "# fetch.py", "case ShotEvent", "async for")
    scripts = [example(marker, address) for marker in markers]
    assert not any("streamrect" in script for script in scripts[:2])
    clients = [start("-c", script) for script in scripts]
    options = "--set=zmq.wait_for=5", "--set=zmq.pose=true", "--set=frontalize.template=dlib150"
    with plain_socket(address, b"", rcvtimeo=4000 * PATIENCE_S) as sub:
        run = command(*RUN, "--duration=2", "--publish", address, *options)
        heard = listen_to_end(sub)
    status, out, err = finish(run)
    assert status == 0, err
    assert f"{len(heard)} events" in out
    assert f"Publishing on {address}; the run waits for 5 subscribers" in err

    events = [event for _, event in heard]
    assert [topic for topic, _ in heard] == [f"{e['kind']}/{e['source']}" for e in events]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert {name for event in events for name in event} <= set(re.findall(r"`(\w+)`", MANUAL))
    expected = {"pose": [], "shot": [], "track_start": [], "track_end": []}
    for line in records():
        faces, ends = line.pop("faces"), line.pop("tracks_ended")
        bare = [{name: face[name] for name in face if name not in PICTURES} for face in faces]
        begun = {event["track"] for event in expected["track_start"]}
        expected["pose"].append(line | {"faces": bare})
        expected["track_start"] += [line | face for face in bare if face["track"] not in begun]
        for kind, item in [*(("shot", f) for f in faces), *(("track_end", e) for e in ends)]:
            if item["frontal"]:
                pictures = {name: Path("out", item[name]).read_bytes() for name in PICTURES}
                expected[kind].append(line | item | pictures | {"template": "dlib150"})
    for kind, wanted in expected.items():
        sent = [event for event in events if event["kind"] == kind]
        assert len(sent) == len(wanted) >= 2
        assert all(event == event | fields for event, fields in zip(sent, wanted, strict=True))

    statuses, (_, fetched, typed, awaited), errors = zip(*map(finish, clients), strict=True)
    assert statuses == (0, 0, 0, 0), errors
    shots = [event for event in events if event["kind"] == "shot"]
    saved = {path.name: path.read_bytes() for path in Path().glob("shot-*.png")}
    assert saved == {f"shot-{shot['seq']}.png": shot["frontal"] for shot in shots}
    assert fetched.split() == [str(event[name]) for event in events for name in ("seq", "kind")]
    assert typed.count("dlib150 (150, 150, 3)") == len(shots)
    assert re.findall(r" (\w+)Event", awaited) == ["TrackEnd", "TrackEnd", "RunEnd"]


def test_by_default_a_run_waits_for_nobody(command):
    status, out, err = finish(command(*RUN, "--duration=0.2", "--publish", free_address()))
    assert status == 0, err
    assert "7 events" in out  # for each of two people a start, a shot and an end; and the run's end


@pytest.mark.parametrize(
    ("send", "subscribed"), [(os.killpg, False), (os.kill, True)], ids=["alone", "stalled"]
)
def test_ctrl_c_ends_the_wait_for_subscribers(command, send, subscribed):
    address = free_address()
    options = "wait_for=1", "pose=true", "history_mb=0.001"
    run = command(*RUN, "--publish", address, *(f"--set=zmq.{option}" for option in options))
    with Subscriber(address if subscribed else free_address()) as subscriber:
        events = take(subscriber, subscribed)
        wait_until(lambda: lines_written() >= 30)
        with pytest.raises(subprocess.TimeoutExpired):
            run.wait(1)
        send(run.pid, signal.SIGINT)
        status, _, err = finish(run)
        assert (status, "stopped early" in err) == (1, True)
        if subscribed:
            assert take_upto(subscriber)[-1].run == events[0].run
    assert len(records()) < 240
    assert len(records()[-1]["tracks_ended"]) == 2
    assert sorted(path.name for path in Path("out").iterdir()) == [
        ".streamrect-run",
        "faces",
        "faces.jsonl",
    ]


@pytest.mark.parametrize(
    ("arguments", "expected", "reason"),
    [
        (["--publish=127.0.0.1"], 2, "tcp://HOST:PORT"),
        (["--publish=tcp://0.0.0.0:{port}"], 2, "not loopback"),
        (["--set=zmq.address=tcp://*:{port}"], 2, "not loopback"),
        (["--publish={port}", "--set=zmq.key=gone.key_secret"], 2, "no such key file"),
        (["--publish={port}"], 1, "address already in use"),
    ],
)
def test_a_refusal_is_one_line_and_nothing_is_written(command, arguments, expected, reason):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        given = (argument.format(port=taken.getsockname()[1]) for argument in arguments)
        status, _, err = finish(command(*RUN, *given))
    assert (status, err.count("\n")) == (expected, 1), err
    assert reason in err
    assert not list(Path().iterdir())


def test_a_camera_runs_on_while_its_subscriber_stalls_and_ctrl_c_ends_its_events(command, tmp_path):
    address, began_unix_s = free_address(), time.time()
    clip = write_clip(tmp_path / "door.mp4", sample_frames()[:30])
    options = "--publish", address, "--set=zmq.pose=true", "--set=zmq.history_mb=0.001"
    with Server(tmp_path, password=PASSWORD) as server, Subscriber(address) as subscriber:
        url = server.play("door", clip)
        run = command("run", server.url("door", login=True), *RUN[2:], *options)
        events = take(subscriber, 1)
        wait_until(lambda: lines_written() > 0)
        lines = lines_written()
        wait_until(lambda: lines_written() > lines + 30)
        run.send_signal(signal.SIGINT)
        status, _, err = finish(run)
        events += take_upto(subscriber)
    assert status == 0, err
    assert covered(events) == list(range(1, events[-1].seq + 1))
    lost = sum((Counter(e.lost) for e in events if isinstance(e, GapEvent)), Counter())
    poses = [event for event in events if isinstance(event, PoseEvent)]
    frames = {line["frame"] for line in records()}
    assert lost["pose"] == len(frames) - len(poses) > 20
    for event in (event for event in events if hasattr(event, "source")):
        assert event.source == url
        assert began_unix_s < event.captured_unix_s < time.time()


def test_cameras_never_wait():
    with pytest.raises(UsageError, match="cameras never wait"):
        Publish.check(PublishOptions(wait_for=1), [SourceInfo(name="door", kind="live")])


def test_the_manuals_keys_admit_a_listed_client_and_no_other(start, command):
    """On every interface of a network namespace that has loopback alone."""
    namespace = ["unshare", "--net", "--map-root-user"]
    if not all(map(shutil.which, ("unshare", "ip"))) or subprocess.call([*namespace, "true"]):
        pytest.skip("needs unshare, ip and the right to make a network namespace")
    (block,) = re.findall(r"```sh\n(streamrect keys.*?)```", MANUAL, re.DOTALL)
    make_keys, run = block.replace("\\\n", "").splitlines()
    assert finish(command(*make_keys.split()[1:], "stranger"))[0] == 0
    server, _ = zmq.auth.load_certificate("keys/publisher.key")
    for name, file in {"listed": "keys/allowed/recognizer", "unlisted": "stranger"}.items():
        pair = zmq.auth.load_certificate(f"{file}.key_secret")
        curve = f"socket.curve_publickey, socket.curve_secretkey = {pair}\n"
        curve += f"socket.curve_serverkey = {server}\nsocket.connect"
        Path(name).mkdir()
        script = example("# listen.py", "tcp://127.0.0.1:5570").replace("socket.connect", curve)
        Path(name, "listen.py").write_text(script.replace("while", "open('ready', 'w')\nwhile"))
    Path("door.mp4").symlink_to(RUN[1])
    shell = f"""
        ip link set lo up
        (cd unlisted && exec "$0" listen.py) & unlisted=$!
        (cd listed && exec "$0" listen.py) & listed=$!
        until [ -e unlisted/ready ]; do sleep 0.1; done
        "$0" -m {run} --duration 0.5 --set zmq.wait_for=1 && wait $listed && kill $unlisted
    """
    status, _, err = finish(start(before=[*namespace, "sh", "-ec", shell]))
    assert status == 0, err
    assert len(list(Path("listed").glob("shot-*.png"))) >= 2
    assert not list(Path("unlisted").glob("shot-*.png"))


def test_a_cameras_events_are_typed_and_an_interruption_only_ends_tracks(tmp_path):
    address, shot = free_address(), a_shot()
    points = Landmarks("ibug68", shot.mask[:2, :2])
    live = {"source": "door", "captured_unix_s": 1e9 + 0.125}
    ends = [TrackEnd(track=1, first_frame=0, last_frame=1, shot=shot)]
    ends += [TrackEnd(track=2, first_frame=1, last_frame=1)]
    frames = [
        a_frame(0, faces=[a_face(shot=shot, landmarks=points)], **live),
        a_frame(1, faces=[a_face(), a_face(2, pose=None)], **live),
        a_frame(1, tracks_ended=ends, interruption=True, **live),
    ]
    options = PublishOptions(address=address, pose=True, landmarks=True)
    sink = started(Publish, options, tmp_path, {"door": "live"})
    with Subscriber(address) as subscriber:
        list(sink.process(frames[0]))
        events = take(subscriber, 1)
        assert drive(sink, frames[1:]) == frames[1:]
        events += take_upto(subscriber)
    kinds = Counter(type(event).__name__.removesuffix("Event") for event in events)
    assert kinds == {"TrackStart": 2, "Pose": 2, "Shot": 1, "TrackEnd": 2, "RunEnd": 1}
    _, posed, first, *_, fused, bare, _ = events
    assert (type(posed), type(first)) == (PoseEvent, ShotEvent)
    assert posed.faces[0].landmarks.points_px == points.points_px.tolist()
    assert (first.pose, first.light) == (frames[0].faces[0].pose, frames[0].faces[0].light)
    assert first.captured_unix_s == live["captured_unix_s"]
    assert f"frontal=<{len(first.frontal)} bytes>" in repr(first)
    assert bare.decode() is None
    for decoded in (first.decode(), fused.decode()):
        assert all((getattr(decoded, name) == getattr(shot, name)).all() for name in PICTURES)
