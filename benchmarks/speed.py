"""Every speed and memory figure, beside its peer and its target. See docs/measurements.md.

It builds its inputs, and installs each peer in an environment of its own. It needs Linux, and
for the rows with cameras, mediamtx on PATH.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import time
import venv
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import scenes
from harness import COMMAND, footprint, options, print_table
from watching import camera_clip, watch

HERE = Path(__file__).parent
PEERS = {"mediapipe": ["mediapipe==0.10.21", "av"], "openfilter": ["openfilter==1.5.1"]}
NO_VIDEO = "--without=annotate"
CAMERAS, CAMERA_HZ = 12, 15


@dataclass
class Race:
    """Rates in frames a second, and the faces that each side found."""

    peer: str
    wanted: float | None
    theirs: float
    ours: float
    ratio: float
    faces: str = ""


class Bench:
    def __init__(self, data, work, rounds):
        self.data, self.work, self.rounds = data, work, rounds
        self.out = self.work / "run"

    def python(self, peer):
        python = self.work / peer / "bin" / "python"
        if not (installed := self.work / peer / "installed").exists():
            venv.create(self.work / peer, with_pip=True, symlinks=True)
            subprocess.run([python, "-m", "pip", "install", "-qq", *PEERS[peer]], check=True)
            installed.touch()
        return python

    def video(self, name, length_s=scenes.LENGTH_S):
        return scenes.video(self.data, self.work, name, length_s)

    def command(self, *arguments):
        shutil.rmtree(self.out, ignore_errors=True)
        return [*COMMAND, "run", *arguments, "--out", self.out]

    def ours(self, *arguments):
        """Seconds, frames and faces."""
        elapsed_s, said = timed(self.command(*arguments))
        counts = re.match(r"([\d,]+) frames, ([\d,]+) face", said)
        return elapsed_s, *(int(count.replace(",", "")) for count in counts.groups())

    def race(self, peer, wanted, their_command, *arguments):
        rows = []
        for _ in range(self.rounds):
            their_s, said = timed(their_command)
            frames, their_faces = map(int, said.split())
            our_s, our_frames, our_faces = self.ours(*arguments)
            assert our_frames == frames
            rows.append((frames / their_s, frames / our_s, their_s / our_s))
        return Race(peer, wanted, *np.median(rows, axis=0), f"{their_faces:,} and {our_faces:,}")

    def mediapipe(self, *arguments):
        return [self.python("mediapipe"), HERE / "peer_mediapipe.py", *arguments]

    def faces(self, name, wanted):
        video = self.video(name)
        return self.race("MediaPipe", wanted, self.mediapipe(video), video, NO_VIDEO)

    def annotated(self, name):
        video = self.video(name)
        theirs = self.mediapipe(video, self.work / "drawn.mp4")
        return self.race("MediaPipe, drawing", 1.5, theirs, video)

    def stills(self, wanted, *settings):
        folder = scenes.stills(self.data, self.work)
        return self.race("MediaPipe", wanted, self.mediapipe(folder), folder, NO_VIDEO, *settings)

    def nobody(self):
        video = self.video("1080p, nobody")
        theirs = [sys.executable, HERE / "peer_decode.py", video]
        return self.race("Decoding alone", 0.8, theirs, video, NO_VIDEO)

    def idle(self):
        def rate_hz(command):
            return float(re.search(r"^rate (.*)", timed(command)[1], re.MULTILINE)[1])

        rows = []
        for _ in range(self.rounds):
            theirs = rate_hz([self.python("openfilter"), HERE / "peer_openfilter.py", "2000"])
            ours = rate_hz(self.command("10000", "--config", HERE / "idle.toml"))
            rows.append((theirs, ours, ours / theirs))
        return Race("OpenFilter", 4, *np.median(rows, axis=0))

    def every_frame(self):
        video, costs_ms = self.video("720p, one face"), []
        for _ in range(self.rounds):
            spent_s = []
            for shots in ("improving", "every_frame"):
                before_s = sum(os.times()[2:4])
                *_, faces = self.ours(video, NO_VIDEO, f"--set=frontalize.shots={shots}")
                spent_s.append(sum(os.times()[2:4]) - before_s)
            costs_ms.append(1000 * (spent_s[1] - spent_s[0]) / faces)
        yield (
            "A frontal picture on every frame, with its files",
            statistics.median(costs_ms),
            1.5,
            "ms",
        )

    def cameras(self, crf):
        clip = camera_clip(self.data, self.work, "720p, one face", CAMERA_HZ, crf)
        seen = watch(clip, CAMERAS, [NO_VIDEO], 30, self.work)
        spans = [[event.frame for _, event in heard] for heard in seen.heard]
        dropped = 1 - sum(map(len, spans)) / sum(span[-1] - span[0] + 1 for span in spans)
        mbit_s = 8e-6 * clip.stat().st_size * scenes.RATE_HZ / scenes.LOOP_FRAMES
        name = f"{CAMERAS} cameras, 720p at {CAMERA_HZ} frames/s and {mbit_s:.1f} Mbit/s"
        yield f"{name}: dropped", 100 * dropped, 1, "%"
        yield f"{name}: p99 delay", np.percentile(seen.delays_ms, 99), 150, "ms"
        yield f"{name}: the senders and server, of one core", 100 * seen.senders_share, None, "%"

    def memory(self):
        for label, length_s in (("two", 120), ("twenty", 1200)):
            command = self.command(self.video("1080p, one face", length_s), NO_VIDEO)
            yield f"Memory, 1080p, {label} minutes", peak_mb(command), 500, "MB"
        command = self.command(self.video("1080p, one face"), "--duration=30")
        yield "Memory, 1080p, with the annotated video", peak_mb(command), 500, "MB"
        clip = camera_clip(self.data, self.work, "1080p, one face", CAMERA_HZ)
        for label, settings in (("without", [NO_VIDEO]), ("with", [])):
            one, five = (watch(clip, n, settings, 4, self.work).memory_mb for n in (1, 5))
            yield f"Memory, one 1080p camera, {label} the video", one, 500, "MB"
            yield f"Each of four more, {label} the video", (five - one) / 4, 60, "MB"

    def start_up(self):
        video, lines = self.video("1080p, one face"), self.out / "faces.jsonl"

        def first_record_s():
            command, began_s = self.command(video), time.perf_counter()
            with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
                while run.poll() is None and not (lines.exists() and lines.stat().st_size):
                    time.sleep(0.005)
                run.kill()
                return time.perf_counter() - began_s

        yield "First record, 1080p", statistics.median(first_record_s() for _ in range(7)), 1, "s"
        yield (
            "`--help`",
            statistics.median(timed([*COMMAND, "--help"])[0] for _ in range(7)),
            0.3,
            "s",
        )


def timed(command):
    began_s, env = time.perf_counter(), os.environ | {"PYTHONPATH": str(HERE)}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began_s, done.stdout


def peak_mb(command):
    sizes_mb = []
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        while run.poll() is None:
            with suppress(OSError, TypeError):  # a process has just ended
                sizes_mb.append(footprint(run.pid)[0])
            time.sleep(0.5)
    return max(sizes_mb)


def plot(races, path):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(8, 1 + 0.36 * len(races)), layout="constrained")
    names = [f"{name}\nagainst {race.peer}" for name, race in races.items()]
    ratios, wanted = zip(
        *((race.ratio, race.wanted or np.nan) for race in races.values()), strict=True
    )
    axes.bar_label(axes.barh(names, ratios, color="#9cc3e6"), fmt="%.2f", label_type="center")
    axes.plot(wanted, names, "|", color="#b3261e", markersize=18, mew=2, label="Target")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.tick_params(axis="y", labelsize=8)
    axes.set(xlabel="streamrect's frame rate, as a multiple of the peer's")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def verdict(wanted, met):
    return "" if wanted is None else f"{wanted:g}: {'met' if met else 'missed'}"


def main():
    parser = options(__doc__, work=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", metavar="PATTERN", help="such as 720p or memory")
    arguments = parser.parse_args()
    bench = Bench(arguments.data, arguments.work, arguments.rounds)
    targets = zip(scenes.SCENES, (3, 3, 3, 3, 2, 2, 2), strict=False)
    races = {name: partial(bench.faces, name, wanted) for name, wanted in targets} | {
        "720p, annotated": partial(bench.annotated, "720p, one face"),
        "Stills, without frontalize": partial(bench.stills, 1, "--without=frontalize"),
        "Stills, large faces only": partial(
            bench.stills, None, "--without=frontalize", "--set=detect.min_face_px=50"
        ),
        "Stills, whole": partial(bench.stills, None),
        "1080p, nobody": bench.nobody,
        "Five idle stages": bench.idle,
    }
    limits = {
        "every frame": bench.every_frame,
        "cameras": partial(bench.cameras, 23),
        "cameras, at a high bit rate": partial(bench.cameras, 20),
        "memory": bench.memory,
        "start-up": bench.start_up,
    }
    chosen = re.compile(arguments.only, re.IGNORECASE).search

    results = {}
    for name in filter(chosen, races):
        results[name] = races[name]()
        print(name, results[name], file=sys.stderr)
    rows = [
        (name, r.peer, f"{r.theirs:,.0f}", f"{r.ours:,.0f}", f"{r.ratio:.2f}", met, r.faces)
        for name, r in results.items()
        for met in [verdict(r.wanted, r.ratio >= (r.wanted or 0))]
    ]
    if rows:
        speeds = "Its frames/s", "Ours", "Ratio", "Target"
        print_table(("Work", "Peer", *speeds, "Its faces and ours"), rows)
        plot(results, bench.work / "speed.png")
    rows = [
        (label, f"{value:.3g} {unit}", verdict(most, value <= (most or 0)))
        for name in filter(chosen, limits)
        for label, value, most, unit in limits[name]()
    ]
    if rows:
        print_table(("Measure", "Result", "Limit"), rows)


if __name__ == "__main__":
    main()
