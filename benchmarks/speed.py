"""Times `streamrect run --without annotate` beside MediaPipe. See docs/measurements.md."""

import argparse
import statistics
import subprocess
import sys
import time
import venv
from itertools import cycle
from pathlib import Path

import av
import cv2
import numpy as np
from harness import print_table, run_records

from streamrect.training.clip import write_clip

LENGTH_S, RATE_HZ, LOOP_FRAMES = 120, 30, 300
# The size, and the clips that stand side by side in it.
INPUTS = {
    "720p, one face": ((1280, 720), ["default.wmv"]),
    "1080p, two faces": ((1920, 1080), ["tv_1815.avi", "tv_0490.avi"]),
    "1080p, three faces": ((1920, 1080), ["multi_face.avi"]),
}


def there_and_back(path):
    """Frames without end, and without a cut where they repeat."""
    with av.open(path) as clip:
        frames = [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]
    frames = frames[-LOOP_FRAMES // 2 :]
    frames += frames[-1:] * (LOOP_FRAMES // 2 - len(frames))
    return cycle(frames + frames[::-1])


def side_by_side(pictures, size):
    width, height = size
    canvas, slot_px = np.zeros((height, width, 3), np.uint8), width // len(pictures)
    for index, picture in enumerate(pictures):
        zoom = min(slot_px / picture.shape[1], height / picture.shape[0])
        shown = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        rows, columns = shown.shape[:2]
        top, left = (height - rows) // 2, index * slot_px + (slot_px - columns) // 2
        canvas[top : top + rows, left : left + columns] = shown
    return canvas


def build_input(path, size, clips):
    """Encode one loop, and repeat its packets to the full length."""
    loop, sources = path.with_suffix(".loop.mp4"), [there_and_back(clip) for clip in clips]
    pictures = (side_by_side([next(s) for s in sources], size) for _ in range(LOOP_FRAMES))
    write_clip(loop, ((index / RATE_HZ, picture) for index, picture in enumerate(pictures)))
    with av.open(path, "w") as long:
        for repeat in range(LENGTH_S * RATE_HZ // LOOP_FRAMES):
            with av.open(loop) as short:
                if not long.streams:
                    long.add_stream_from_template(short.streams[0])
                for packet in (packet for packet in short.demux() if packet.size):
                    shift = round(repeat * LOOP_FRAMES / RATE_HZ / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = long.streams[0]
                    long.mux(packet)


def peer_python(folder):
    """MediaPipe pins an old NumPy, so it gets an environment of its own."""
    python = folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    if not folder.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-qq", "mediapipe==0.10.21"], check=True)
    return python


def time_peer(python, video):
    script, started_s = Path(__file__).with_name("peer_mediapipe.py"), time.perf_counter()
    done = subprocess.run([python, script, video], check=True, capture_output=True, text=True)
    frames, faces = map(int, done.stdout.split())
    return frames / (time.perf_counter() - started_s), faces


def time_ours(video, out_dir):
    started_s = time.perf_counter()
    lines = run_records([video], out_dir, without=["annotate"])
    return len(lines) / (time.perf_counter() - started_s), sum(len(line["faces"]) for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--work", type=Path, default=Path("build/speed"), help="kept between runs")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    work = arguments.work
    work.mkdir(parents=True, exist_ok=True)
    python, rows = peer_python(work / "mediapipe"), []
    for name, (size, clips) in INPUTS.items():
        video = work / f"{name.replace(', ', '-').replace(' ', '-')}.mp4"
        if not video.exists():
            build_input(video, size, [arguments.data / "clips/files" / clip for clip in clips])
        rounds = [
            (*time_peer(python, video), *time_ours(video, work / "run"))
            for _ in range(arguments.rounds)
        ]
        peer_hz, peer_faces, our_hz, our_faces = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(ours / peer for peer, _, ours, _ in rounds)
        rates = f"{peer_hz:.0f}", f"{our_hz:.0f}", f"{ratio:.2f}"
        rows.append((name, *rates, f"{peer_faces:,.0f}", f"{our_faces:,.0f}"))
    speeds = "MediaPipe, frames/s", "streamrect, frames/s", "Ratio"
    print_table(("Input", *speeds, "MediaPipe's faces", "streamrect's faces"), rows)


if __name__ == "__main__":
    main()
