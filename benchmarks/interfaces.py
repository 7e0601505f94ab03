"""Times the other ways in: stages, Python, the subscriber, enrolment, recognition, the report."""

import re
import shutil
import subprocess
import time
import timeit
from dataclasses import replace

import numpy as np
import scenes
from harness import COMMAND, options, print_table
from speed import timed
from watching import rtsp

from streamrect import Subscriber, analyze, frontalize
from streamrect.recognition.gallery import load_gallery

PEOPLE = 10_000
SWAPS = {
    "estimate": ("fit", "residual", "saltire"),
    "frontalize": ("mesh", "aam"),
    "report": ("html",),
    "annotate": ("h264",),
}


def stages(video, work):
    for stage, uses in SWAPS.items():
        for use in uses:
            settings = [f"--set={stage}.use={use}", "--set=placement=one", "--profile"]
            settings += [] if stage == "annotate" else ["--without=annotate"]
            said = timed([*COMMAND, "run", video, "--out", work, "--overwrite", *settings])[1]
            busy = re.search(rf"\| {stage} .*?\| +([\d.]+ ms)", said)[1]
            yield f"`{stage}.use={use}`, a frame with one face", busy


def python(video):
    rgb = next(analyze(video)).picture.to_rgb()  # which also loads the models
    began_s = time.perf_counter()
    count = sum(1 for _ in analyze(video))
    yield (
        "`analyze`, a frame with one face",
        f"{1e3 * (time.perf_counter() - began_s) / count:.1f} ms",
    )
    each_s = min(timeit.repeat(lambda: frontalize(rgb), number=5, repeat=3)) / 5
    yield "`frontalize`, a picture with one face", f"{1e3 * each_s:.0f} ms"


def subscriber(video, work):
    """Of a pose event on every frame."""
    port = str(rtsp.free_port())
    command = [*COMMAND, "run", video, "--out", work, "--overwrite", "--without=annotate"]
    command += ["--publish", port, "--set=zmq.pose=true", "--set=zmq.wait_for=1"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet), Subscriber(port) as events:
        began_s, count = time.process_time(), sum(1 for _ in events)
        spent_s = time.process_time() - began_s
    yield "The subscriber's processor time, an event", f"{1e6 * spent_s / count:.0f} µs"


def recognition(data, video, work, embedder):
    people, gallery = work / "people", work / "gallery.npz"
    shutil.rmtree(people, ignore_errors=True)
    gallery.unlink(missing_ok=True)
    for path in (pictures := sorted((data / "london/files").glob("*neutral_front*"))):
        (people / path.name[:3]).mkdir(parents=True)
        shutil.copy(path, people / path.name[:3])
    choice = "--gallery", gallery, "--embedder", embedder
    elapsed_s, _ = timed([*COMMAND, "enroll", people, *choice])
    yield f"`enroll`, {len(pictures)} pictures, {embedder}", f"{elapsed_s:.1f} s"

    settings = "--overwrite", "--without=annotate", "--set=frontalize.template=dlib150"
    timed([*COMMAND, "run", video, "--out", work / "run", *settings])
    small, rng = load_gallery(gallery), np.random.default_rng(0)
    # Made-up people: each is a mix of three real ones.
    vectors = small.vectors[rng.integers(len(pictures), size=(3, PEOPLE))].mean(axis=0)
    crowd = replace(small, names=tuple(map(str, range(PEOPLE))), vectors=vectors)
    for count, known in ((len(pictures), small), (PEOPLE, crowd)):
        known.save(gallery)
        elapsed_s, _ = timed([*COMMAND, "recognize", work / "run", *choice])
        yield f"`recognize`, one run against {count:,} people, {embedder}", f"{elapsed_s:.1f} s"


def main():
    parser = options(__doc__, work=True)
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    video = scenes.video(data, work, "720p, one face", 8)
    rows = [*stages(video, work / "run"), *python(video), *subscriber(video, work / "run")]
    for embedder in ("dlib", "eigenface"):
        rows += recognition(data, video, work, embedder)
    print_table(("Work", "Time"), rows)


if __name__ == "__main__":
    main()
