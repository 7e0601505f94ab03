"""Two minutes of H.264 for each speed figure, made by enlarging, tiling and looping short clips."""

from itertools import cycle, islice

import av
import cv2
import numpy as np

from streamrect.training.clip import write_clip

LENGTH_S, RATE_HZ, LOOP_FRAMES = 120, 30, 240
_NOISE_LEVELS = 2

# A shot is a file, and the part of its picture to use: left, top, width and height.
MAN, _WOMAN = ("sister.mkv", (160, 0, 384, 216)), ("book.mkv", (110, 30, 384, 216))
_PAIR = "head-pose-face-detection-female-and-male.gif", (0, 0, 480, 270)
_THREE = "face-demographics-walking-and-pause.gif", (50, 50, 356, 200)
HEADS = [
    ("sister.mkv", (250, 20, 160, 180)),
    ("book.mkv", (215, 40, 160, 180)),
    (_PAIR[0], (30, 20, 160, 180)),
    (_PAIR[0], (280, 10, 160, 180)),
]
_EMPTY_ROOM = "one-by-one-person-detection.mp4", (0, 0, 768, 432)
HD, FULL_HD = (1280, 720), (1920, 1080)
SCENES = {
    "720p, one face": (HD, [[MAN]]),
    "720p, two faces": (HD, [[_PAIR]]),
    "1080p, one face": (FULL_HD, [[_WOMAN]]),
    "1080p, two faces": (FULL_HD, [[_PAIR]]),
    "480p, three faces": ((854, 480), [[_THREE]]),
    "1080p, eight faces": (FULL_HD, [HEADS, HEADS[::-1]]),
    "4K, two faces": ((3840, 2160), [[_PAIR]]),
    "1080p, nobody": (FULL_HD, [[_EMPTY_ROOM]]),
}


def there_and_back(path, box_xywh):
    """At its true speed and without end, with no cut where it repeats."""
    x, y, width, height = box_xywh
    with av.open(path) as clip:
        rate_hz = float(clip.streams.video[0].guessed_rate)
        count = 8 if path.name == _EMPTY_ROOM[0] else None  # then people come in
        decoded = (frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0))
        frames = [rgb[y : y + height, x : x + width].copy() for rgb in islice(decoded, count)]
    # As many swings as fit the loop without hurrying.
    swings = max(int(LOOP_FRAMES / RATE_HZ / (2 * len(frames) / rate_hz)), 1)
    reach = min(len(frames) - 1, LOOP_FRAMES / RATE_HZ * rate_hz / 2 / swings)
    for index in cycle(range(LOOP_FRAMES)):
        place = reach * (1 - abs(2 * (index * swings / LOOP_FRAMES % 1) - 1))
        first, share = int(place), place % 1
        later = frames[min(first + 1, len(frames) - 1)]
        yield cv2.addWeighted(frames[first], 1 - share, later, share, 0)


def pictures(data, name):
    """One loop of a scene. Enlarging smooths a picture, so it gets some noise back."""
    size, rows = SCENES[name]
    grid = [[there_and_back(data / "scenes" / file, box) for file, box in row] for row in rows]
    for _ in range(LOOP_FRAMES):
        rgb = np.vstack([np.hstack([next(shot) for shot in row]) for row in grid])
        noise = np.empty((size[1] // 2, size[0] // 2, 3), np.int16)
        cv2.randn(noise, 0, (_NOISE_LEVELS,) * 3)
        half = cv2.resize(rgb, noise.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        yield cv2.resize(cv2.add(half, noise, dtype=cv2.CV_8U), size)


def video(data, work, name, length_s=LENGTH_S):
    """Encode one loop, and repeat its packets to the full length. Both are kept in `work`."""
    stem = name.replace(", ", "-").replace(" ", "-")
    loop, path = work / f"{stem}.mp4", work / f"{stem}-{length_s}s.mp4"
    if not loop.exists():
        timed = ((index / RATE_HZ, rgb) for index, rgb in enumerate(pictures(data, name)))
        write_clip(work / "part.mp4", timed, crf=23)
        (work / "part.mp4").rename(loop)
    with av.open(path, "w") as long:
        for repeat in range(length_s * RATE_HZ // LOOP_FRAMES):
            with av.open(loop) as short:
                if not long.streams:
                    long.add_stream_from_template(short.streams[0])
                for packet in (packet for packet in short.demux() if packet.size):
                    shift = round(repeat * LOOP_FRAMES / RATE_HZ / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = long.streams[0]
                    long.mux(packet)
    return path


def stills(data, work, count=1000):
    """Half from AFLW2000 and half from Pointing'04, spread evenly over each."""
    folder = work / "stills"
    folder.mkdir(exist_ok=True)
    for name in ("aflw2000", "pointing04"):
        files = sorted((data / name / "files").iterdir())
        for index in np.linspace(0, len(files) - 1, count // 2).astype(int):
            (folder / f"{name}-{files[index].name}").write_bytes(files[index].read_bytes())
    return folder
