"""What the default cadences cost, against every model on every frame. See docs/measurements.md."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import scenes
from harness import options, print_table, run_records

from streamrect.boxes import overlap
from streamrect.labels import POSE
from streamrect.training.clip import write_clip

SCENES = "720p, one face", "1080p, one face", "720p, two faces", "480p, three faces"
TINY_FACES = "classroom.gif"
FACE_SHARES = 1 / 4, 1 / 12, 1 / 22
EVERY_FRAME = "detect.interval_s", "detect.small_interval_s", "landmark.interval_s"


def misses_deg(usual, thorough):
    """For each face of the thorough run: how far the usual one's angles are off, or None."""
    for face in (face for face in thorough["faces"] if face["pose"]):
        same = (f for f in usual["faces"] if overlap(f["box_xywh"], face["box_xywh"]) > 0.5)
        pose = next((each["pose"] for each in same), None)
        yield pose and np.mean([abs(pose[angle] - face["pose"][angle]) for angle in POSE])


def against_every_frame(videos, work):
    runs = [
        run_records(videos, work / "run", *settings)
        for settings in ((), [f"--set={option}=0" for option in EVERY_FRAME])
    ]
    by_video = defaultdict(list)
    for usual, thorough in zip(*runs, strict=True):
        by_video[Path(usual["source"]).stem] += misses_deg(usual, thorough)
    by_video["All"] = [miss for misses in by_video.values() for miss in misses]
    rows = [
        (name, len(misses), f"{len(found) / len(misses):.1%}", f"{np.mean(found):.2f}°")
        for name, misses in by_video.items()
        if (found := [miss for miss in misses if miss is not None])
    ]
    print_table(("Video", "Faces", "Found by default", "Mean difference in pose"), rows)


def newcomers(data, work):
    """Faces appear out of nothing, at any moment and place, beside someone who is already there."""
    rng, arrivals = np.random.default_rng(0), []
    heads = [next(scenes.there_and_back(data / "scenes" / f, box)) for f, box in scenes.HEADS[:2]]
    room = scenes.there_and_back(data / "scenes" / scenes.MAN[0], scenes.MAN[1])

    def pictures():
        for turn, share in enumerate(np.repeat(FACE_SHARES, 6)):
            head = cv2.resize(heads[turn % 2], None, fx=360 * share / 62, fy=360 * share / 62)
            x, y = rng.integers(640 - head.shape[1] - 300) + 300, rng.integers(360 - len(head))
            arrives = rng.integers(10, 40)
            arrivals.append((share, 75 * turn + arrives, x))
            for index in range(75):
                rgb = np.roll(cv2.resize(next(room), (640, 360)), -100, axis=1)
                if index >= arrives:
                    rgb[y : y + len(head), x : x + head.shape[1]] = head
                yield (75 * turn + index) / scenes.RATE_HZ, rgb

    write_clip(work / "newcomers.mp4", pictures())
    lines, delays_ms = run_records([work / "newcomers.mp4"], work / "run"), defaultdict(list)
    for share, first, x in arrivals:
        seen = (any(f["box_xywh"][0] > x for f in line["faces"]) for line in lines[first:][:35])
        frames = next((count for count, found in enumerate(seen) if found), np.inf)
        delays_ms[share].append(1000 * frames / scenes.RATE_HZ)
    rows = [
        (f"1/{1 / s:.0f}", f"{np.median(d):.0f}", f"{max(d):.0f}") for s, d in delays_ms.items()
    ]
    print_table(("A new face, of the short side", "Picked up: median, ms", "Longest, ms"), rows)


def main():
    parser = options(__doc__, work=True)
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    against_every_frame([scenes.video(data, work, name, 8) for name in SCENES], work)
    against_every_frame([data / "scenes" / TINY_FACES], work)
    newcomers(data, work)


if __name__ == "__main__":
    main()
