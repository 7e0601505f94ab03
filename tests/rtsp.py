"""A real RTSP server on loopback, and cameras that send to it.

    with Server(tmp_path, password=PASSWORD) as server:
        url = server.play("door", write_clip(tmp_path / "door.mp4", pictures))

The URL holds no login. `server.url("door", login=True)` does.
"""

import base64
import hashlib
import json
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from fractions import Fraction
from itertools import count
from threading import Event, Thread
from urllib.parse import quote

import av
import pytest

USER, PASSWORD = "viewer", "zq#7@k9/xw"
"""MediaMTX takes no password with a colon. `live.gate` does."""
_ENCODER_OPTIONS = {
    "libx264": {"x264-params": "repeat-headers=1:scenecut=0:sliced-threads=0"},
    "libx265": {"x265-params": "repeat-headers=1:scenecut=0:open-gop=0:log-level=none"},
}


def write_clip(path, pictures, *, rate_hz=15, codec="libx264", keyframe_every=15, crf=20):
    """Encode RGB pictures as a camera would: no B-frames, and headers on every keyframe."""
    options = {
        "preset": "veryfast",
        "tune": "zerolatency",
        "crf": str(crf),
        "g": str(keyframe_every),
    }
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate_hz, options | _ENCODER_OPTIONS[codec])
        for index, rgb in enumerate(pictures):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = rgb.shape[:2]
            frame = av.VideoFrame.from_ndarray(rgb)
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def free_udp_pair():
    """RTP takes an even port, and RTCP the next."""
    while True:
        even = free_port() & ~1
        with (
            socket.socket(type=socket.SOCK_DGRAM) as rtp,
            socket.socket(type=socket.SOCK_DGRAM) as rtcp,
            suppress(OSError),
        ):
            rtp.bind(("127.0.0.1", even))
            rtcp.bind(("127.0.0.1", even + 1))
            return even, even + 1


class Server:
    """MediaMTX. Anyone may send; with a password, only `USER` may watch."""

    def __init__(self, folder, *, password=None, login="basic", transport="tcp"):
        self._program = shutil.which("mediamtx") or pytest.skip("needs mediamtx on PATH")
        self.port, self._password = free_port(), password
        self._closed = Event()
        self._senders = []
        self._process = None
        reader = {"user": "any"}
        if password:
            # It takes `/` only in a hashed password, and digest only with a plain one.
            hashed = base64.b64encode(hashlib.sha256(password.encode()).digest()).decode()
            reader = {"user": USER, "pass": f"sha256:{hashed}" if login == "basic" else password}
        rtp, rtcp = free_udp_pair()
        settings = {
            "logLevel": "warn",
            **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtpAddress": f"127.0.0.1:{rtp}",
            "rtcpAddress": f"127.0.0.1:{rtcp}",
            "rtspTransports": sorted({"tcp", transport}),
            "rtspAuthMethods": [login],
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {**reader, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        self._config = folder / f"mediamtx-{self.port}" / "mediamtx.yml"
        self._config.parent.mkdir()
        self._config.write_text(json.dumps(settings))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self._closed.set()
        self.kill()
        for sender in self._senders:
            sender.join()

    def start(self):
        """Return once it listens. After `kill`, its cameras come back by themselves."""
        self._process = subprocess.Popen([self._program, self._config], cwd=self._config.parent)
        while self._process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise RuntimeError("mediamtx did not start")

    def kill(self):
        self._process.kill()
        self._process.wait()

    def url(self, name, *, login=False):
        who = f"{USER}:{quote(self._password, safe='')}@" if login else ""
        return f"rtsp://{who}127.0.0.1:{self.port}/{name}"

    def play(self, name, *clips, edit=lambda packet, number: packet):
        """Send the clips in turn, in real time and for ever, and return the stream's URL.

        `edit` may change a packet before it is sent, or lose it by giving None.
        """
        sending = Event()
        sender = Thread(target=self._send, args=(self.url(name), clips, edit, sending))
        self._senders.append(sender)
        sender.start()
        assert sending.wait(30), "the server took no stream"
        return self.url(name)

    def _send(self, url, clips, edit, sending):
        options = {"rtsp_transport": "tcp", "timeout": "5000000"}
        while not self._closed.wait(0.05):
            with (
                suppress(av.FFmpegError),
                av.open(clips[0]) as first,
                av.open(url, "w", "rtsp", options) as output,
            ):
                stream = output.add_stream_from_template(first.streams.video[0])
                step_s = 1 / first.streams.video[0].average_rate
                started_s = time.monotonic()
                for number, packet in enumerate(_looped(clips)):
                    if self._closed.wait(started_s + number * step_s - time.monotonic()):
                        return
                    packet.time_base = Fraction(1, 90_000)
                    packet.pts = packet.dts = round(number * step_s * 90_000)
                    if (packet := edit(packet, number)) is not None:
                        packet.stream = stream
                        output.mux(packet)
                    sending.set()


def _looped(clips):
    for number in count():
        with av.open(clips[number % len(clips)]) as clip:
            yield from (packet for packet in clip.demux(video=0) if packet.size)
