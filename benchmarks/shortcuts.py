"""What the default cadences cost, against every model on every frame. See docs/measurements.md."""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from harness import print_table, run_records

from streamrect.boxes import overlap
from streamrect.labels import POSE

EVERY_FRAME = "detect.interval_s", "detect.small_interval_s", "landmark.interval_s"


def misses_deg(usual, thorough):
    """For each face of the thorough run: how far the usual one's angles are off, or None."""
    for face in (face for face in thorough["faces"] if face["pose"]):
        same = (f for f in usual["faces"] if overlap(f["box_xywh"], face["box_xywh"]) > 0.5)
        pose = next((each["pose"] for each in same), None)
        yield pose and np.mean([abs(pose[angle] - face["pose"][angle]) for angle in POSE])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="+", type=Path)
    parser.add_argument("--duration", default="10")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runs = [
            run_records(arguments.videos, folder, f"--duration={arguments.duration}", *settings)
            for settings in ((), [f"--set={option}=0" for option in EVERY_FRAME])
        ]
    by_video = defaultdict(list)
    for usual, thorough in zip(*runs, strict=True):
        by_video[Path(usual["source"]).name] += misses_deg(usual, thorough)
    by_video["All"] = [miss for misses in by_video.values() for miss in misses]
    rows = [
        (name, len(misses), f"{len(found) / len(misses):.1%}", f"{np.mean(found):.2f}°")
        for name, misses in by_video.items()
        if (found := [miss for miss in misses if miss is not None])
    ]
    print_table(("Video", "Faces", "Found by default", "Mean difference in pose"), rows)


if __name__ == "__main__":
    main()
