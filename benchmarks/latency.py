"""Times 1080p RTSP frames from their arrival to their events, in another process.

Each graph first reads the clip as a file, which tells how many frames a second the machine can
process. Then it gets one camera, and then enough cameras to offer three times that rate. The
cameras are MediaMTX streams of packets encoded beforehand. It needs Linux, and mediamtx on PATH.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from harness import print_table
from speed import LOOP_FRAMES, RATE_HZ, side_by_side, there_and_back

from streamrect import GapEvent, PoseEvent, Subscriber

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import rtsp

GRAPHS = {"default": [], "--without annotate": ["--without", "annotate"]}
KEYFRAME_EVERY, WARM_UP_S, OVERLOAD = 60, 4, 3
LIMITS_MS = 100, 300
TRACED = {"source": "detect", "landmark": "estimate", "frontalize": "zmq"}
"""Frames are also timed between each of these stages and the next."""


@contextmanager
def subscribed(inputs, settings, work):
    """Starts a run, and gives its pose events, each with the time when it was received."""

    def poses():
        for event in subscriber:
            received_unix_s = time.time()
            if isinstance(event, GapEvent):
                raise RuntimeError(f"events were lost: {event}")
            if isinstance(event, PoseEvent):
                yield received_unix_s, event

    port = str(rtsp.free_port())
    command = [sys.executable, "-m", "streamrect", "run", *inputs, *settings, "--overwrite"]
    command += ["--out", work / "run", "--publish", port, "--set", "zmq.pose=true"]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    with (
        (work / "run.log").open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, env=env) as run,
        Subscriber(port, timeout_s=30) as subscriber,
    ):
        try:
            yield poses()
        except TimeoutError:
            sys.exit((work / "run.log").read_text())
        finally:
            run.terminate()


def capacity_hz(clip, settings, work):
    """On a file that is long enough, and leaving out the start."""
    copies = [work / f"copy{number}.mp4" for number in range(4)]
    for copy in copies:
        shutil.copyfile(clip, copy)
    with subscribed(copies, settings, work) as poses:
        times_s = []
        for received_unix_s, _ in poses:
            times_s.append(received_unix_s)
            if received_unix_s > times_s[0] + 10:
                break
    times_s = times_s[2 * RATE_HZ :]
    return (len(times_s) - 1) / (times_s[-1] - times_s[0])


def note_sending(sent_unix_s, packet, number):
    sent_unix_s.append(time.time())
    return packet


def senders_cpu_s(server):
    """The server's, and that of all threads here but the one that subscribes."""
    fields = Path(f"/proc/{server._process.pid}/stat").read_text().rpartition(")")[2].split()
    server_s = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return server_s + time.process_time() - time.thread_time()


def watch(clip, count, settings, length_s, work):
    """Each camera's events and sending times, and the share of a core that sending took."""
    sent, heard = {}, defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, rtsp.Server(Path(folder)) as server:
        for number in range(count):
            times_s = sent[server.url(f"camera{number}")] = []
            server.play(f"camera{number}", clip, edit=partial(note_sending, times_s))
            time.sleep(KEYFRAME_EVERY / RATE_HZ / count)  # real cameras are not in step
        with subscribed(list(sent), settings, work) as poses:
            begin_s = next(poses)[0] + WARM_UP_S
            while next(poses)[0] < begin_s:
                pass
            cpu_s = senders_cpu_s(server)
            for received_unix_s, event in poses:
                if received_unix_s > begin_s + length_s:
                    break
                heard[event.source].append((received_unix_s, event))
            share = (senders_cpu_s(server) - cpu_s) / length_s
    return [(heard[url], sent[url]) for url in sent], share


def since_sending_ms(heard, sent_unix_s):
    """A backlog before arrival would show here. A camera's `time_s` starts at a keyframe."""
    zero_unix_s = min(event.captured_unix_s - event.time_s for _, event in heard)
    keyframes = range(0, len(sent_unix_s), KEYFRAME_EVERY)
    first = max(n for n in keyframes if sent_unix_s[n] <= zero_unix_s + 0.1)
    return [1000 * (at_s - sent_unix_s[first + round(e.time_s * RATE_HZ)]) for at_s, e in heard]


def stamps(work):
    for stage, following in TRACED.items():
        table = {"use": "stamp:Stamp", "after": stage, "file": work / f"{stage}.txt"}
        yield from (f"--set={stage}_stamp.{key}={value}" for key, value in table.items())
        yield f"--set={following}.after={stage}_stamp"


def age_on_leaving(stage, heard, work):
    captured_s = [event.captured_unix_s for _, event in heard]
    arrived_s, left_s = np.loadtxt(work / f"{stage}.txt", ndmin=2).T
    measured = (min(captured_s) - 1e-3 <= arrived_s) & (arrived_s <= max(captured_s) + 1e-3)
    return spread(1000 * (left_s - arrived_s)[measured])


def spread(values_ms):
    return "{:.0f} / {:.0f}".format(*np.percentile(values_ms, [50, 99]))


def measure(clip, count, settings, limit_ms, length_s, work):
    """A row for each of the two tables."""
    cameras, share = watch(clip, count, [*settings, *stamps(work)], length_s, work)
    heard = [pair for pairs, _ in cameras for pair in pairs]
    delays_ms = [1000 * (at_s - event.captured_unix_s) for at_s, event in heard]
    whole_ms = [ms for pairs, sent in cameras if pairs for ms in since_sending_ms(pairs, sent)]
    median_ms, p99_ms, most_ms = np.percentile(delays_ms, [50, 99, 100])
    rates_hz = [len(pairs) / length_s for pairs, _ in cameras]
    ages = [age_on_leaving(stage, heard, work) for stage in TRACED]
    result = (
        f"{count} ({count * RATE_HZ})",
        f"{sum(rates_hz):.0f} ({min(rates_hz):.1f}–{max(rates_hz):.1f})",
        f"{np.mean([bool(event.faces) for _, event in heard]):.0%}",
        f"{median_ms:.0f}",
        f"{p99_ms:.0f}",
        f"{most_ms:.0f}",
        f"{limit_ms}: {'met' if p99_ms <= limit_ms else 'MISSED'}",
        f"{np.percentile(whole_ms, 99):.0f}",
        f"{share:.0%}",
    )
    return result, (count, *ages, spread(delays_ms))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--work", type=Path, default=Path("build/latency"), help="kept for reruns")
    parser.add_argument("--seconds", type=float, default=25, help="measured, for each row")
    arguments = parser.parse_args()
    if not shutil.which("mediamtx"):
        sys.exit("needs mediamtx on PATH")
    work, rows, traces = arguments.work, [], []
    work.mkdir(parents=True, exist_ok=True)
    clip = work / "camera.mp4"
    if not clip.exists():
        frames = there_and_back(arguments.data / "clips/files/default.wmv")
        pictures = (side_by_side([next(frames)], (1920, 1080)) for _ in range(LOOP_FRAMES))
        part = work / "part.mp4"
        rtsp.write_clip(part, pictures, rate_hz=RATE_HZ, keyframe_every=KEYFRAME_EVERY).rename(clip)
    print(f"The clip has {8e-6 * clip.stat().st_size * RATE_HZ / LOOP_FRAMES:.1f} Mbit/s.\n")

    for name, settings in GRAPHS.items():
        most_hz = capacity_hz(clip, settings, work)
        counts = 1, math.ceil(OVERLOAD * most_hz / RATE_HZ)
        for count, limit_ms in zip(counts, LIMITS_MS, strict=True):
            found, trace = measure(clip, count, settings, limit_ms, arguments.seconds, work)
            rows.append((name, f"{most_hz:.0f}", *found))
            traces.append((name, *trace))
    load = "Graph", "On a file, frames/s", "Cameras (frames/s)", "Events/s (each)", "With a face"
    delay = "Median, ms", "p99, ms", "Longest, ms", "Limit on p99", "p99 from the sender, ms"
    print_table((*load, *delay, "Senders, of a core"), rows)
    print("The age of frames along the way, in ms (median / p99):\n")
    places = (f"Leaving {stage}" for stage in TRACED)
    print_table(("Graph", "Cameras", *places, "At the subscriber"), traces)


if __name__ == "__main__":
    main()
