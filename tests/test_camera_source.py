"""The `source` stage on cameras: a real RTSP server, and web servers."""

import ssl
import subprocess
import time
from contextlib import closing
from itertools import chain, count, islice, pairwise, repeat
from pathlib import Path

import av
import numpy as np
import pytest
from footage import quadrants, ramp, write_picture, write_video
from hypothesis import given, settings
from hypothesis import strategies as st
from live import HARD_PASSWORD, download, gate, lossy, mjpeg, silent_server, web_server
from rtsp import PASSWORD, USER, Server, free_port, write_clip
from staged import room, with_person

from streamrect import Context, Disconnected, Picture, StreamrectError, UsageError
from streamrect.media.clock import Clock
from streamrect.media.convert import is_monochrome
from streamrect.stages.source import AvSource, SourceOptions


def camera(url, **options):
    """A function that gives the frames of one connection after another."""
    options = SourceOptions(**options)
    (source,) = AvSource.find(options, [url])
    stage = AvSource(options, Context(out_dir=Path(), sources=(source,)))
    stage.start()
    return lambda: stage.read(source)


def first(number, url, **options):
    with closing(camera(url, **options)()) as frames:
        return list(islice(frames, number))


def clip(path, width=128, height=96, count=10, **keys):
    """Noise that slides along, so that damage to a frame spreads to those after it."""
    noise = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype="u1")
    pictures = [np.roll(noise, 2 * step, axis=1) for step in range(count)]
    return write_clip(path, pictures, rate_hz=50, keyframe_every=10, **keys)


@pytest.mark.parametrize(
    ("codec", "transport", "login", "password"),
    [
        ("libx264", "tcp", "basic", PASSWORD),
        ("libx265", "tcp", "digest", "zq#7@k"),
        ("libx264", "udp", "digest", "zq#7@k"),
    ],
)
def test_rtsp_codecs_transports_and_logins(
    tmp_path, monkeypatch, codec, transport, login, password
):
    monkeypatch.setenv("WHO", USER)
    monkeypatch.setenv("WORD", password)
    with Server(tmp_path, password=password, login=login, transport=transport) as server:
        url = server.play("door", write_clip(tmp_path / "a.mp4", [quadrants()] * 5, codec=codec))
        before_s = time.time()
        frames = first(3, url, user_env="WHO", password_env="WORD", transport=transport)
    for frame in frames:
        assert (frame.source, frame.corrupt, frame.monochrome) == (url, False, False)
        assert before_s < frame.captured_unix_s < time.time()
        assert np.abs(frame.picture.to_rgb()[12, 16].astype(int) - quadrants()[12, 16]).max() < 8


@pytest.mark.parametrize("login", ["basic", "digest"])
def test_any_character_may_be_in_a_password(tmp_path, monkeypatch, login):
    monkeypatch.setenv("WORD", HARD_PASSWORD)
    with Server(tmp_path) as server, gate(server, HARD_PASSWORD, login) as url:
        server.play("door", clip(tmp_path / "a.mp4"))
        url = f"{url}/door".replace("//", f"//{USER}@")
        assert first(1, url, password_env="WORD")
        monkeypatch.setenv("WORD", HARD_PASSWORD.replace("%41", "A"))
        with pytest.raises(StreamrectError, match="wrong user or password"):
            first(1, url, password_env="WORD")


def test_a_wrong_password_is_said_to_be_one_and_not_tried_again(tmp_path):
    with Server(tmp_path, password=PASSWORD) as server:
        url = server.play("door", clip(tmp_path / "a.mp4"))
        for login, reason in (f"{USER}:no#@:/pe@", "wrong user or password"), ("", "it asks for"):
            with pytest.raises(StreamrectError, match=f"^{url}: {reason}") as refusal:
                first(1, url.replace("//", f"//{login}"))
            assert not isinstance(refusal.value, Disconnected)
            assert refusal.value.__context__ is None
        assert first(1, url.replace("//", f"//{USER}:{PASSWORD}@"))[0].source == url


def test_a_camera_that_is_down_is_worth_another_try():
    with pytest.raises(Disconnected, match="connection refused"):
        first(1, f"rtsp://127.0.0.1:{free_port()}/door")


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_opening_a_silent_server_has_a_deadline(scheme):
    with silent_server(scheme) as url, pytest.raises(Disconnected, match=r"silent for 0\.3 s"):
        first(1, url, timeout_s=0.3)


def test_a_camera_that_falls_silent_has_a_deadline_and_its_count_goes_on(tmp_path):
    muted = False
    with Server(tmp_path) as server:
        url = server.play("a", clip(tmp_path / "a.mp4"), edit=lambda p, _: None if muted else p)
        connect = camera(url, timeout_s=1.5)
        frames = connect()
        seen = [next(frames)]
        muted = True
        with pytest.raises(Disconnected, match=r"silent for 1\.5 s"):
            seen.extend(frames)
        muted = False
        with closing(connect()) as frames:
            again = next(frames)
    assert again.index == seen[-1].index + 1
    assert again.time_s > seen[-1].time_s + 1
    assert (seen[0].clock_break, again.clock_break) == (False, True)


def test_size_belongs_to_the_frame(tmp_path):
    with Server(tmp_path) as server:
        url = server.play("a", clip(tmp_path / "a.mp4"), clip(tmp_path / "b.mp4", 192, 64))
        frames = first(25, url)
    assert {frame.picture.y.shape for frame in frames} == {(96, 128), (64, 192)}
    assert not any(frame.corrupt or frame.clock_break for frame in frames[10:])


def test_a_clock_that_steps_back_is_repaired_and_flagged(tmp_path):
    def step_back(packet, number):
        # The muxer wants stamps that rise. RTP keeps 32 bits of them, so this is 10 s back.
        packet.pts = packet.dts = packet.pts + number // 15 * (2**32 - 10 * 90_000)
        return packet

    with Server(tmp_path) as server:
        frames = first(40, server.play("a", clip(tmp_path / "a.mp4"), edit=step_back))
    assert 0 < sum(frame.clock_break for frame in frames) < 20
    assert all(0 < b.time_s - a.time_s < 9 for a, b in pairwise(frames))


@settings(derandomize=True)
@given(st.lists(st.tuples(st.none() | st.floats(-1e5, 1e5), st.floats(0, 10)), min_size=2))
def test_the_clock_rises_at_about_the_pace_of_arrivals_whatever_the_stamps(steps):
    clock, arrived_s, before_s = Clock(), 0.0, None
    for stamp_s, waited_s in steps:
        arrived_s += waited_s
        time_s, _ = clock.read(stamp_s, arrived_s)
        assert time_s == 0 if before_s is None else 0 < time_s - before_s < waited_s + 2.001
        before_s = time_s


def test_the_clock_follows_even_stamps_and_not_jittery_arrivals():
    clock = Clock()
    read = [clock.read(*pair) for pair in [(50, 7), (50.5, 7.9), (51, 7.91), (3, 8.41), (3.5, 9)]]
    assert [round(time_s, 6) for time_s, _ in read] == [0, 0.5, 1, 1.5, 2]
    assert [broken for _, broken in read] == [False, False, False, True, False]


def assert_every_smear_is_flagged(frames, path):
    with av.open(path) as clean:
        whole = {frame.to_ndarray()[:96].tobytes() for frame in clean.decode(video=0)}
    flags = [frame.corrupt for frame in frames]
    assert [f.index for f in frames if not (f.corrupt or f.picture.y.tobytes() in whole)] == []
    assert (True, False) in pairwise(flags)  # a keyframe clears it


def test_a_damaged_frame_is_flagged_and_so_are_those_predicted_from_it(tmp_path):
    def damage(packet, number):
        if number % 20 != 4:
            return packet
        size = packet.size // 2
        cut = av.Packet(size.to_bytes(4, "big") + bytes(packet)[4 : 4 + size])
        cut.pts, cut.dts, cut.time_base = packet.pts, packet.dts, packet.time_base
        return cut

    path = clip(tmp_path / "a.mp4")
    with Server(tmp_path) as server:
        assert_every_smear_is_flagged(first(45, server.play("a", path, edit=damage)), path)


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_every_frame_that_a_lost_datagram_smears_is_flagged(tmp_path, codec):
    path = clip(tmp_path / "a.mp4", codec=codec)
    with Server(tmp_path, transport="udp") as server, lossy(server, every=47) as url:
        server.play("a", path)
        assert_every_smear_is_flagged(first(70, f"{url}/a", transport="udp"), path)


def test_a_slow_reader_gets_new_frames_and_sees_a_gap(tmp_path):
    with Server(tmp_path) as server:
        url = server.play("a", clip(tmp_path / "a.mp4"))
        with closing(camera(url)()) as frames:
            early = next(frames)
            time.sleep(1.5)
            resumed_s = time.time()
            late = next(frames)
    assert late.captured_unix_s > resumed_s - 0.5
    assert late.index > early.index + 10
    assert (late.corrupt, late.clock_break) == (False, False)


def test_mjpeg_is_timed_by_arrival_and_may_change_format():
    grey = np.full((40, 40), 99, np.uint8)
    answer = mjpeg(lambda: (grey if n % 2 else quadrants() for n in count()), every_s=0.2)
    with web_server(answer, PASSWORD) as url:
        frames = first(5, f"{url}/video".replace("//", f"//{USER}:{PASSWORD}@"))
    assert {(f.picture.width, f.monochrome) for f in frames} == {(64, False), (40, True)}
    span_s = frames[-1].captured_unix_s - frames[0].captured_unix_s
    assert frames[-1].time_s == pytest.approx(span_s, abs=0.1)
    assert all(b.time_s > a.time_s for a, b in pairwise(frames))


def test_a_camera_that_turns_to_sending_rubbish_is_opened_anew(monkeypatch):
    monkeypatch.setattr("streamrect.media.camera._NO_KEYFRAME_S", 0)
    answer = mjpeg(lambda: chain([quadrants()] * 5, repeat(bytes(500))))
    with web_server(answer) as url, pytest.raises(Disconnected, match="can be decoded"):
        first(6, url, timeout_s=1.5)


def test_a_small_face_in_a_grey_room_is_colour():
    scene = with_person(room(1280, 720), "left", 300, 300, face_px=60)
    assert not is_monochrome(Picture.from_rgb(scene))
    assert is_monochrome(Picture.from_rgb(scene[..., 1:2].repeat(3, axis=2)))


def test_the_url_of_a_file_is_a_file(tmp_path):
    path = write_video(tmp_path / "a.mkv", ramp(30))
    with web_server(download(path)) as url:
        assert AvSource.find(SourceOptions(), [f"{url}/a.mkv"])[0].kind == "video"
        frames = list(camera(f"{url}/a.mkv?token=hush")())
    assert [frame.index for frame in frames] == list(range(30))
    assert (frames[0].source, frames[0].captured_unix_s) == (f"{url}/a.mkv?token=***", None)
    with web_server(download(write_picture(tmp_path / "a.png", quadrants()))) as url:
        assert AvSource.find(SourceOptions(), [f"{url}/a.png"])[0].kind == "still"
    with (
        web_server(lambda handler: handler.send_error(404)) as url,
        pytest.raises(StreamrectError, match=r"a\.mp4: the server has no stream"),
    ):
        camera(f"{url}/a.mp4")


@pytest.mark.parametrize(
    ("name", "with_length"), [("a.mkv", False), ("a.mp4", False), ("a.ts", True)]
)
def test_a_recording_behind_any_url_is_played_once(tmp_path, name, with_length):
    path = write_video(tmp_path / name, ramp(12), movflags="faststart")
    with web_server(download(path, with_length)) as url:
        assert list(camera(f"{url}/watch")())[-1].index == 11


def test_a_stream_that_is_named_like_a_file_is_live():
    with web_server(mjpeg(lambda: repeat(quadrants()))) as url:
        assert AvSource.find(SourceOptions(), [f"{url}/stream.jpg"])[0].kind == "live"


def test_a_certificate_is_checked(tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with web_server(mjpeg(lambda: repeat(quadrants())), tls=tls) as url:
        with pytest.raises(Disconnected, match="certificate"):
            first(1, url)
        assert first(1, url, verify_tls=False)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert first(1, url)


def test_a_device_that_is_not_plugged_in_is_waited_for():
    with pytest.raises(Disconnected, match="no such device"):
        first(1, "/dev/v4l/by-id/no-such-camera")


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("ftp://me:hush@127.0.0.1/a", {}, "must begin with rtsp://"),
        ("rtsp://me:hush", {}, "no valid host and port"),
        ("rtsp:/me:hush@127.0.0.1/a", {}, "neither a file nor a URL"),
        ("rtsp://me:12/hush@127.0.0.1/a", {}, "ambiguous"),
        (f"rtsp://me:{'hush' * 40}@127.0.0.1/a", {}, "127 characters"),
        ("rtsp://me@127.0.0.1/a", {"password_env": "NOT_SET"}, "NOT_SET, which is not set"),
        ("rtsp://me@127.0.0.1/a", {"password_env": "hush#1"}, "that it names, which is not set"),
        ("rtsp://127.0.0.1/a", {"password_env": "PATH"}, "a password and no user"),
        ("rtsp://127.0.0.1/a", {"start_s": 3}, "--start is for files"),
    ],
)
def test_a_wrong_address_is_refused_without_being_quoted(url, options, message):
    with pytest.raises(UsageError, match=message) as refusal:
        camera(url, **options)
    assert "hush" not in str(refusal.value)
