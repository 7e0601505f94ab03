"""Four cameras for an hour, while cameras, workers and the subscriber are killed.

Workers are killed only in the first third. New workers would hide a leak, so the rest of the time
shows what lasting ones do. It needs Linux, and mediamtx on PATH. The exit status is the verdict.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from harness import family, footprint, print_table

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from live import Run
from rtsp import Server, free_port, write_clip
from staged import sample_frames

CAMERAS, RATE_HZ, SIZE = 4, 5, (480, 270)
HISTORY_MB = 8
"""It is full by half-way. The default would still be filling, and never drop an event."""
LISTENER = """
import sys
from streamrect import Subscriber
port, path = sys.argv[1:]
with open(path, "a+", buffering=1) as log:
    log.seek(0)
    last = log.readlines()[-1:]
    for event in Subscriber(port, since=last[0].split()[0] if last else "start"):
        print(event.position, type(event).__name__, file=log)
"""


class Site:
    def __init__(self, folder, held):
        pictures = (cv2.resize(rgb, SIZE) for rgb in sample_frames()[:: 30 // RATE_HZ])
        clip = write_clip(folder / "a.mp4", pictures, rate_hz=RATE_HZ, keyframe_every=RATE_HZ)
        self.servers = [held.enter_context(Server(folder)) for _ in range(CAMERAS)]
        urls, port = [server.play("door", clip) for server in self.servers], str(free_port())
        settings = "--publish", port, f"--set=zmq.history_mb={HISTORY_MB}", "--log-json"
        self.run = held.enter_context(Run(folder, *urls, *settings))
        self.heard = folder / "heard.txt"
        self._listen = [sys.executable, "-c", LISTENER, port, self.heard]
        self.listener = subprocess.Popen(self._listen)
        held.callback(lambda: self.listener.kill())

    def kill(self, kind, rng):
        if kind == "camera":
            (server := rng.choice(self.servers)).kill()
            time.sleep(rng.uniform(0, 3))
            server.start()
        elif kind == "subscriber":
            self.listener.kill()
            self.listener.wait()
            self.listener = subprocess.Popen(self._listen)
        else:
            workers = self.run.until(lambda: family(self.run.process.pid)[2:])
            os.kill(rng.choice(workers), signal.SIGKILL)

    def footprint(self):
        """Of the whole run, and the supervisor's own threads and open files."""
        pid = self.run.process.pid
        own = (len(list(Path(f"/proc/{pid}/{kind}").iterdir())) for kind in ("task", "fd"))
        with suppress(OSError, TypeError):  # A worker has just gone, which the restarts will show.
            return *footprint(pid), *own
        return None


def frames_by_camera(out):
    numbers, tracks = defaultdict(list), defaultdict(list)
    for path in [*sorted(out.glob("records/*.jsonl")), out / "faces.jsonl"]:
        with path.open() as lines:
            for line in map(json.loads, lines):
                numbers[line["source"]].append(line["frame"])
                tracks[line["source"]].append((line.get("clock_break"), line["faces"]))
    return numbers, tracks


def reused_tracks(lines):
    """After a break, every track must be newer than all before it."""
    reused = highest = floor = 0
    for broken, faces in lines:
        floor = highest if broken else floor
        reused += sum(face["track"] <= floor for face in faces)
        highest = max([highest, *(face["track"] for face in faces)])
    return reused


def skipped_events(heard):
    events = [line.replace(":", " ").split() for line in heard.read_text().splitlines()]
    steps = ((a, b) for a, b in pairwise(events) if a[0] == b[0] and b[2] != "GapEvent")
    return len(events), sum(int(b[1]) != int(a[1]) + 1 for a, b in steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--kills", type=int, default=120)
    arguments = parser.parse_args()
    rng, kills, sizes = random.Random(0), Counter(), []
    with tempfile.TemporaryDirectory() as name, ExitStack() as held:
        site, began_s = Site(Path(name), held), time.monotonic()
        for number in range(arguments.kills + 1):
            due_s = began_s + 60 * arguments.minutes * (number + 1) / (arguments.kills + 1)
            time.sleep(max(due_s - time.monotonic(), 0))
            sizes.append(site.run.until(site.footprint))
            print(number, *sizes[-1], file=sys.stderr, flush=True)
            if number < arguments.kills:
                early = ["worker"] * 4 * (number < arguments.kills / 3)
                kills[kind := rng.choice([*early, "camera", "subscriber"])] += 1
                site.kill(kind, rng)
        status = site.run.stop(signal.SIGTERM)
        site.listener.wait(10)
        counts = Counter(json.loads(site.run.said.splitlines()[-1])["counts"])
        print(
            *(line for line in site.run.said.splitlines() if '"info"' not in line),
            sep="\n",
            file=sys.stderr,
        )
        numbers, tracks = frames_by_camera(site.run.out)
        events, skipped = skipped_events(site.heard)

    received, lines = (
        sum(each[-1] + 1 for each in numbers.values()),
        sum(map(len, numbers.values())),
    )
    tenth = len(sizes) // 10
    first, warm, last = (np.median(sizes[a:][:tenth], axis=0) for a in (0, 5 * tenth, -tenth))
    # A sink that is killed may have written a frame that counts as lost, or hold one that does not.
    least, most = counts["frames"] - CAMERAS * kills["worker"], counts["frames"] + counts["lost"]
    accounted = counts["frames"] + counts["dropped"] + counts["lost"]
    out_of_order = sum(a >= b for each in numbers.values() for a, b in pairwise(each))
    reused = sum(map(reused_tracks, tracks.values()))
    fates = f"{counts['frames']:,} + {counts['dropped']:,} + {counts['lost']:,}"
    rows = [
        ("Kills", ", ".join(f"{n} {kind}s" for kind, n in kills.items()), status == 0),
        ("Restarts", counts["restarts"], counts["restarts"] == kills["worker"]),
        ("Received = processed + dropped + lost", f"{received:,} = {fates}", received == accounted),
        ("Lines in the records", f"{lines:,}", least <= lines <= most),
        ("Out of order; tracks reused", f"{out_of_order}; {reused}", not (out_of_order or reused)),
        ("Events heard; skipped in silence", f"{events:,}; {skipped}", not skipped),
        (
            "Memory, half-way and at the end",
            f"{warm[0]:.0f}, {last[0]:.0f} MB",
            last[0] < 1.05 * warm[0],
        ),
        ("Threads, likewise", f"{warm[1]:.0f}, {last[1]:.0f}", last[1] <= warm[1]),
        ("Open files, likewise", f"{warm[2]:.0f}, {last[2]:.0f}", last[2] <= warm[2]),
        (
            "The supervisor's threads and files, first and last",
            f"{first[3]:.0f} and {first[4]:.0f}, {last[3]:.0f} and {last[4]:.0f}",
            all(last[3:] <= first[3:]),
        ),
    ]
    print_table(
        ("Measure", "Result", ""), [(a, b, "ok" if good else "FAILED") for a, b, good in rows]
    )
    sys.exit(not all(good for *_, good in rows))


if __name__ == "__main__":
    main()
