"""Whole runs on cameras, as a user starts and stops them."""

import re
import shutil
import signal
import subprocess
import sys
from itertools import count, pairwise, repeat
from pathlib import Path
from urllib.parse import quote

import av
import cv2
import numpy as np
import pytest
from harness import family
from live import HARD_PASSWORD, Run, basic_login, gate, mjpeg, silent_server, web_server
from rtsp import PASSWORD, USER, Server, free_port, write_clip
from staged import SAMPLE, room, with_person

from streamrect.files import write_atomically

CONFIGS = Path(__file__).parent.parent / "configs"
DECODE_ONLY = ("--without", "detect", "--without", "annotate", "--set", "placement=one")


def leaks(password, text):
    forms = password, quote(password, safe=""), basic_login(password)
    return [form for form in forms if form in text]


@pytest.fixture(scope="module")
def visitor():
    return with_person(room(320, 240), "left", 160, 100)


def example(name, folder, **urls):
    """The example config, with a test's own address in place of each camera's."""
    text = (CONFIGS / name).read_text()
    for host, url in urls.items():
        text, found = re.subn(rf'"\w+://{host}\.example.*?"', f'"{url}"', text)
        assert found == 1
    assert ".example" not in text
    (folder / name).write_text(text)
    return name


def ends(lines):
    return [end for line in lines for end in line["tracks_ended"]]


def with_faces(lines):
    return [line for line in lines if line["faces"]]


def videos(run):
    """The size and time of each frame, for each segment."""
    found = []
    for path in sorted(run.out.glob("annotated/*/*")):
        with av.open(path) as video:
            found.append([(frame.width, frame.time) for frame in video.decode(video=0)])
    return found


def command_lines(process):
    return [Path(f"/proc/{pid}/cmdline").read_text() for pid in family(process.pid)[1:]]


def test_one_camera_through_a_server_that_is_down_then_up_then_killed_then_back(tmp_path, visitor):
    with Server(tmp_path, password=PASSWORD) as server:
        url = server.play("door", write_clip(tmp_path / "a.mp4", [visitor] * 5))
        server.kill()
        config = example("one-camera.toml", tmp_path, door=url)
        login = {"DOOR_USER": USER, "DOOR_PASSWORD": PASSWORD}
        with Run(tmp_path, "--config", config, "--verbose", **login) as run:
            run.until(lambda: "door: connection refused; trying again" in run.said)
            server.start()
            run.until(lambda: len(with_faces(run.lines())) > 5)
            server.kill()
            # The track ends, and the video is closed, while the camera is still away.
            (gone,) = run.until(lambda: ends(run.lines()))
            assert (run.out / gone["frontal"]).exists()
            run.until(lambda: not list(run.out.glob("annotated/door/*.open.mp4")))
            before = len(run.lines())
            server.start()
            run.until(lambda: len(with_faces(run.lines()[before:])) > 5)
            assert run.stop() == 0

    lines = run.lines()
    assert "keeps at most 7 days and 10 GB" in run.said
    assert run.said.count("door: connected, 320x240") == 2
    assert f"\n{len(lines)} frames" in run.said
    assert {line["source"] for line in lines} == {"door"}
    assert all(a["frame"] < b["frame"] and a["time_s"] < b["time_s"] for a, b in pairwise(lines))
    assert [end["track"] for end in ends(lines)] == [1, 2]
    for line in lines[before - 1], lines[-1]:
        (end,) = line["tracks_ended"]
        assert end["last_frame"] == line["frame"]
        assert (run.out / end["aligned"]).exists()
    assert lines[before]["clock_break"]
    assert [len(frames) for frames in videos(run)] == [before, len(lines) - before]
    assert "Track 2" in (run.out / "report.html").read_text()
    written = b"".join(bytes(p) + p.read_bytes() for p in run.out.rglob("*") if p.is_file())
    assert leaks(PASSWORD, run.said + written.decode("latin-1")) == []


def test_many_cameras_of_which_some_are_dead_or_silent(tmp_path, visitor):
    with (
        Server(tmp_path, password=PASSWORD) as server,
        silent_server() as silent,
        web_server(mjpeg(lambda: repeat(visitor), 0.1), PASSWORD) as shed,
    ):
        door = server.play("door", write_clip(tmp_path / "a.mp4", [visitor] * 5))
        config = example("many-cameras.toml", tmp_path, door=door, yard=silent, shed=shed)
        login = {"CAMERA_USER": USER, "CAMERA_PASSWORD": PASSWORD, "YARD_PASSWORD": "other"}
        patient = "source.cameras.yard.timeout_s=3600"
        with Run(tmp_path, "--config", config, "--set", patient, **login) as run:
            run.until(lambda: all(len(with_faces(run.lines(n))) > 5 for n in ("door", "shed")))
            assert run.stop(signal.SIGTERM) == 0
    assert "desk: no such device; trying again" in run.said
    assert {line["source"] for line in run.lines()} == {"door", "shed"}
    for name in "door", "shed":
        assert run.lines(name)[-1]["tracks_ended"][0]["frontal"]


def test_the_file_annotation_example(tmp_path):
    config = CONFIGS / "annotate-file.toml"
    with Run(tmp_path, SAMPLE, "--config", config, "--duration", "0.2") as run:
        assert run.wait() == 0
    with av.open(run.out / "annotated.mp4") as video:
        assert len(list(video.decode(video=0))) == len(with_faces(run.lines())) > 0


def test_a_password_in_the_url_is_in_no_output_and_no_command_line(tmp_path, visitor):
    noisy = ("--set", "source.use=live_probes:Blabbing", "--verbose")
    password = HARD_PASSWORD.removesuffix("%41")  # typed in a URL, that would be an escape
    with Server(tmp_path) as server, gate(server, password) as host:
        server.play("door", write_clip(tmp_path / "a.mp4", [visitor] * 5))
        url = f"{host}/door"
        typed = url.replace("//", f"//{USER}:{password}@")
        with Run(tmp_path, typed, *DECODE_ONLY, *noisy) as run:
            run.until(run.lines)
            workers = command_lines(run.process)
            (run.out / "fail").touch()
            assert run.wait() == 1
    assert {line["source"] for line in run.lines()} == {url}
    assert "Authorization: Basic ***" in run.said  # from FFmpeg's own trace
    assert "Traceback" in run.said
    assert "ValueError: the password is ***" in run.said.splitlines()[-1]
    assert workers
    assert leaks(password, "".join([run.said, *workers])) == []


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("source.cameras.a.password={}", "source.cameras.a has no option 'password'; did you mean"),
        ("source.cameras.a=rtsp://me:{}@127.0.0.1/", "is wrong: expected object"),
        ("source.inputs=rtsp://me:{}@127.0.0.1/", r"inputs cannot be 'rtsp://\*\*\*@127"),
    ],
)
def test_a_wrong_config_does_not_repeat_the_password(tmp_path, setting, message):
    with Run(tmp_path, "--set", setting.format(PASSWORD), *DECODE_ONLY) as run:
        assert run.wait() == 2
    assert re.search(message, run.said)
    assert PASSWORD not in run.said


def test_a_wrong_password_ends_the_run(tmp_path):
    with (
        web_server(mjpeg(list), PASSWORD) as url,
        Run(tmp_path, url.replace("//", "//me:hush@"), *DECODE_ONLY) as run,
    ):
        assert run.wait() == 1
    assert f"streamrect: {url}: wrong user or password\n" in run.said


def test_duration_ends_a_run_even_if_a_camera_never_answers(tmp_path, visitor):
    dead = f"rtsp://127.0.0.1:{free_port()}/dead"
    with (
        web_server(mjpeg(lambda: repeat(visitor))) as url,
        Run(tmp_path, url, dead, *DECODE_ONLY, "--duration", "1") as run,
    ):
        assert run.wait() == 1
    assert f"streamrect: {dead}: connection refused\n" in run.said
    assert 0 <= run.lines()[-1]["time_s"] < 1


def test_nightfall_and_a_change_of_size(tmp_path, visitor):
    night = with_person(room(480, 360), "left", 240, 150, face_px=120)[..., 1].copy()
    dusk = tmp_path / "dusk"
    with (
        web_server(mjpeg(lambda: (night if dusk.exists() else visitor for _ in count()))) as url,
        Run(tmp_path, url) as run,
    ):
        run.until(lambda: len(with_faces(run.lines())) > 3)
        dusk.touch()
        run.until(lambda: sum("monochrome" in line for line in with_faces(run.lines())) > 3)
        assert run.stop() == 0
    lines = run.lines()
    seen = {
        (line["width"], line.get("monochrome", False), face["track"], bool(face["pose"]))
        for line in lines
        for face in line["faces"]
    }
    assert seen == {(320, False, 1, True), (480, True, 2, True)}
    assert [bool(end["frontal"]) for end in ends(lines)] == [True, True]
    # Each size has a file of its own, which plays at the pace of capture.
    for frames, width in zip(videos(run), (320, 480), strict=True):
        times_s = np.array([line["time_s"] for line in lines if line["width"] == width])
        assert {size for size, _ in frames} == {width}
        assert [time_s for _, time_s in frames] == pytest.approx(times_s - times_s[0], abs=1e-3)


def test_a_run_stays_under_its_limit_on_disk(tmp_path):
    rng = np.random.default_rng(0)
    noise = mjpeg(lambda: (rng.integers(256, size=(96, 128), dtype="u1") for _ in count()), 0.02)
    with (
        web_server(noise) as url,
        Run(tmp_path, url, "--without", "detect", "--set", "keep_gb=0.0003") as run,
    ):
        earliest = run.until(lambda: sorted(run.out.glob("annotated/*/*Z.mp4")))[0]
        (run.out / "annotated" / "mine.mp4").touch()
        run.until(lambda: not earliest.exists() and any(run.out.glob("records/*")))
        assert run.stop() == 0
    pieces = [*run.out.glob("annotated/*/*"), *run.out.rglob("*.jsonl")]
    assert "at most 7 days and 0.0003 GB" in run.said
    assert 200_000 < sum(path.stat().st_size for path in pieces) <= 300_000
    assert (run.out / "annotated" / "mine.mp4").exists()


def test_a_simulated_device_that_is_unplugged_and_plugged_in_again(tmp_path, visitor):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    driver, picture = tmp_path / "driver.so", tmp_path / "picture"
    source = Path(__file__).with_name("fake_v4l2.c")
    subprocess.run(["cc", "-w", "-shared", "-fPIC", source, "-o", driver], check=True)
    pixels = cv2.cvtColor(visitor, cv2.COLOR_RGB2YUV_I420).tobytes()
    picture.write_bytes(pixels)
    env = {"LD_PRELOAD": str(driver), "FAKE_PICTURE": str(picture)}
    with Run(tmp_path, "/dev/video-fake", "--without", "estimate", **env) as run:
        run.until(lambda: with_faces(run.lines()))
        picture.unlink()
        run.until(lambda: ends(run.lines()) and "no such device; trying again" in run.said)
        write_atomically(picture, pixels)
        run.until(lambda: any(line["faces"][0]["track"] == 2 for line in with_faces(run.lines())))
        assert run.stop() == 0
    assert {(line["source"], line["width"]) for line in run.lines()} == {("/dev/video-fake", 320)}
