"""How soon frames flow after a server's return, and how soon Ctrl-C ends a run.

The default graph watches the sample at 720p through MediaMTX, which is killed again and again.
It needs Linux, and mediamtx on PATH.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import cv2
from harness import print_table

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from live import Run
from rtsp import Server, write_clip
from staged import sample_frames

RATE_HZ, KEYFRAME_EVERY = 15, 30


def first_capture_after(run, unix_s):
    """When a line came whose frame had arrived after then."""

    def has_come():
        with (run.out / "faces.jsonl").open("rb") as file:
            file.seek(max(file.seek(0, 2) - 8192, 0))
            whole = file.read().split(b"\n")[1:-1]
        return whole and json.loads(whole[-1])["captured_unix_s"] > unix_s

    run.until(has_come, every_s=0.02)
    return time.time()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="how often the server is killed")
    parser.add_argument("--watch-s", type=float, default=4, help="of video in each round")
    arguments = parser.parse_args()
    rng = random.Random(0)
    returns_s = []
    with tempfile.TemporaryDirectory() as name, Server(folder := Path(name)) as server:
        pictures = (cv2.resize(rgb, (1280, 720)) for rgb in sample_frames()[::2])
        clip = write_clip(
            folder / "a.mp4", pictures, rate_hz=RATE_HZ, keyframe_every=KEYFRAME_EVERY
        )
        with Run(folder, server.play("door", clip)) as run:
            run.until(run.lines)
            for _ in range(arguments.rounds):
                server.kill()
                time.sleep(rng.uniform(2, 4))  # long enough for the wait between tries to be full
                server.start()
                back_unix_s = time.time()
                returns_s.append(first_capture_after(run, back_unix_s) - back_unix_s)
                time.sleep(arguments.watch_s)
            asked_s = time.monotonic()
            status = run.stop()
            stop_s = time.monotonic() - asked_s
        print(*(line for line in run.said.splitlines() if " tracks" in line), end="\n\n")

    row = len(returns_s), f"{statistics.median(returns_s):.1f}", f"{max(returns_s):.1f}"
    print_table(
        ["Restarts", "Return to first record, median s", "Most s", "Ctrl-C to exit, s", "Status"],
        [[*row, f"{stop_s:.2f}", status]],
    )


if __name__ == "__main__":
    main()
