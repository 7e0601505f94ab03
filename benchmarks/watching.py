"""Real RTSP cameras on loopback, and a run on them as its subscriber sees it."""

import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import av
import scenes
from harness import COMMAND, footprint

from streamrect import GapEvent, PoseEvent, Subscriber

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import rtsp

KEYFRAME_EVERY_S, WARM_UP_S = 2, 4


@dataclass
class Watched:
    heard: list
    """For each camera: its pose events, each with the time when it was received."""
    sent_unix_s: list
    senders_share: float
    """Of one core."""
    memory_mb: float

    @property
    def delays_ms(self):
        return [1000 * (at_s - e.captured_unix_s) for pairs in self.heard for at_s, e in pairs]


def camera_clip(data, work, name, rate_hz, crf=20):
    """A scene, encoded as a camera would. It is kept in `work`."""
    path = work / f"camera-{name.split(',')[0]}-{rate_hz}-{crf}.mp4"
    if not path.exists():
        pictures = islice(scenes.pictures(data, name), 0, None, scenes.RATE_HZ // rate_hz)
        every = KEYFRAME_EVERY_S * rate_hz
        rtsp.write_clip(work / "part.mp4", pictures, rate_hz=rate_hz, keyframe_every=every, crf=crf)
        (work / "part.mp4").rename(path)
    with av.open(path) as clip:
        print(f"{path.name} has {clip.bit_rate / 1e6:.1f} Mbit/s.", file=sys.stderr)
    return path


@contextmanager
def subscribed(inputs, settings, work):
    """Starts a run, and gives its pose events with the times of their receipt, and its process."""

    def poses():
        for event in subscriber:
            received_unix_s = time.time()
            if isinstance(event, GapEvent):
                raise RuntimeError(f"events were lost: {event}")
            if isinstance(event, PoseEvent):
                yield received_unix_s, event

    port = str(rtsp.free_port())
    command = [*COMMAND, "run", *inputs, *settings, "--overwrite"]
    command += ["--out", work / "run", "--publish", port, "--set", "zmq.pose=true"]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    with (
        (work / "run.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=env) as run,
        Subscriber(port, timeout_s=30) as subscriber,
    ):
        try:
            yield poses(), run.pid
        except TimeoutError:
            sys.exit((work / "run.log").read_text())
        finally:
            run.terminate()


def note_sending(sent_unix_s, packet, number):
    sent_unix_s.append(time.time())
    return packet


def senders_cpu_s(server):
    """The server's, and that of all threads here but the one that subscribes."""
    fields = Path(f"/proc/{server._process.pid}/stat").read_text().rpartition(")")[2].split()
    server_s = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return server_s + time.process_time() - time.thread_time()


def watch(clip, count, settings, length_s, work):
    sent, heard = {}, defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, rtsp.Server(Path(folder)) as server:
        for number in range(count):
            times_s = sent[server.url(f"camera{number}")] = []
            server.play(f"camera{number}", clip, edit=partial(note_sending, times_s))
            time.sleep(KEYFRAME_EVERY_S / count)  # real cameras are not in step
        with subscribed(list(sent), settings, work) as (poses, pid):
            begin_s = next(poses)[0] + WARM_UP_S
            while next(poses)[0] < begin_s:
                pass
            cpu_s = senders_cpu_s(server)
            for received_unix_s, event in poses:
                if received_unix_s > begin_s + length_s:
                    break
                heard[event.source].append((received_unix_s, event))
            share = (senders_cpu_s(server) - cpu_s) / length_s
            memory_mb = footprint(pid)[0]
    return Watched([heard[url] for url in sent], list(sent.values()), share, memory_mb)
