"""Long videos in parts, and many inputs, side by side."""

import math
import random
import signal
from collections import Counter

import av
import pytest
from live import Run
from probes import read_log
from staged import room, with_person
from test_engine import run, stage

from streamrect import Face, Frame, Picture, TrackEnd
from streamrect.engine.stitch import Stitcher
from streamrect.media.decode import VideoFile
from streamrect.outputs.images import encode_image

RATE_HZ = 2


def long_clip(path, scene, length_s=100, keyframe_every=10):
    with av.open(path, "w") as container:
        options = {"x264-params": f"keyint={keyframe_every}:scenecut=0:open-gop=1"}
        stream = container.add_stream("libx264", RATE_HZ, options)
        stream.codec_context.width, stream.codec_context.height = 320, 180
        for index in range(length_s * RATE_HZ):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene(index / RATE_HZ))))
        container.mux(stream.encode())
    return path


def scene(time_s):
    """One person stays through the first cut. At the second, an edit puts another in his place."""
    if time_s >= 50:
        return with_person(255 - room(320, 180, seed=1), "right", 80, 80, 60)
    rgb = with_person(room(320, 180), "left", 80, 80, 60)
    return with_person(rgb, "right", 240, 80, 60) if 10 <= time_s < 15 else rgb


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return long_clip(tmp_path_factory.mktemp("long") / "long.mp4", scene)


def records(folder, *arguments):
    folder.mkdir()
    with Run(folder, *arguments) as done:
        assert done.wait() == 0, done.said
    return done


def test_a_long_video_is_cut_at_keyframes(clip):
    with VideoFile(clip) as file:
        assert file.cuts_s() == [25, 50, 75]


def test_parts_read_as_one_video_whatever_the_lanes(clip, tmp_path):
    several = records(tmp_path / "a", clip, "--without=annotate", "--set=lanes=3", "--profile")
    one = records(tmp_path / "b", clip)
    assert "source 3" in several.said
    lines = several.lines()
    assert lines == one.lines()
    assert [(line["frame"], line["time_s"]) for line in lines] == [(n, n / 2) for n in range(200)]
    ends = [end for line in lines for end in line["tracks_ended"]]
    spans = {end["track"]: (end["first_frame"], end["last_frame"]) for end in ends}
    assert (len(ends), spans[1], spans[3]) == (3, (0, 99), (100, 199))
    faces = [face for line in lines for face in line["faces"]]
    assert Counter(face["track"] for face in faces if face["frontal"]) == {1: 1, 2: 1, 3: 1}
    assert all((several.out / end["frontal"]).exists() for end in ends)
    for each in (several, one):
        assert f"200 frames, {len(faces)} faces, 3 tracks, 6 shots" in each.said
    with av.open(one.out / "annotated.mp4") as video:
        assert sum(1 for _ in video.decode()) == 200


def test_an_excerpt_that_spans_a_cut_has_the_whole_files_numbers(clip, tmp_path):
    done = records(tmp_path / "a", clip, "--without=annotate", "--start=15", "--duration=20")
    assert [line["frame"] for line in done.lines()] == list(range(30, 70))


def test_a_truncated_long_video_gives_what_it_has(tmp_path):
    path = long_clip(tmp_path / "long.mkv", lambda time_s: room(320, 180, int(2 * time_s)))
    path.write_bytes(path.read_bytes()[: int(0.6 * path.stat().st_size)])
    with VideoFile(path) as file:
        times_s = [time_s for _, time_s in file.frames()]
    with Run(tmp_path, path, "--without=annotate") as done:
        assert done.wait() == 1
    assert [line["time_s"] for line in done.lines()] == times_s
    assert done.said.count("breaks off") == 1


def test_a_stopped_run_leaves_no_hole(clip, tmp_path):
    slow = "--set=detect.interval_s=0", "--set=detect.min_face_px=20"
    with Run(tmp_path, clip, "--without=annotate", "--set=lanes=2", *slow) as running:
        running.until(running.lines, every_s=0.01)
        running.stop(signal.SIGINT)
    lines = running.lines()
    assert [line["frame"] for line in lines] == list(range(len(lines)))
    assert lines[-1]["tracks_ended"]
    assert f"{len(lines)} frames, " in running.said


def test_stills_keep_their_order_across_lanes(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(14):
        content = encode_image(room(64 + 40 * (number % 3), 64), ".png")
        (tmp_path / "in" / f"{number:02}.png").write_bytes(b"broken" if number == 5 else content)
    with Run(tmp_path, "in", "--set=lanes=3", "--profile") as done:
        assert done.wait() == 1
    assert "source 3" in done.said
    assert [line["source"] for line in done.lines()] == [
        f"in/{number:02}.png" for number in range(14) if number != 5
    ]


@pytest.mark.parametrize("seed", range(4))
def test_any_parts_in_any_lanes_come_out_whole_and_in_order(tmp_path, seed):
    rng = random.Random(seed)
    lengths = {name: rng.choice([0, 1, 9, 40, 90]) for name in "abcdef"}
    stages = {
        "source": stage("Parted", lengths=lengths, cut_every=rng.choice([1, 7, 20])),
        "step": stage("PartStep", "source", hold=rng.choice([0, 3]), delay_ms=1),
        "near": stage("BlindLog", "step", name="near"),
        "far": stage("BlindLog", "step", name="far", worker="far"),
    }
    settings = {"lanes": rng.randint(2, 4), "queue_mb": rng.choice([0.01, 64])}
    status = run(tmp_path, stages, list(lengths), **settings)
    expected = [(s, i, i == n - 1) for s, n in lengths.items() for i in range(n)]
    assert (status.frames, len(status.workers)) == (len(expected), settings["lanes"] + 2)
    for name in ("near", "far"):
        lines = read_log(tmp_path / name)
        assert [(line["source"], line["index"], line["last"]) for line in lines] == expected


def stitched(*parts):
    """A part is its frames: each a time, and the place of each of its tracks."""
    stitcher, frames = Stitcher(Counter()), []
    for part in parts:
        span_s = part[0][0], math.inf if part is parts[-1] else part[-1][0]
        for index, (time_s, places) in enumerate(part):
            faces = [Face(track=t, box_xywh=(x, 0, 10, 10), score=1) for t, x in places.items()]
            frame = Frame(source="a", index=index, time_s=time_s, picture=Picture.blank((2, 2)))
            frame.faces, frame.last = faces, index == len(part) - 1
            for track in {t for _, seen in part for t in seen} if frame.last else ():
                frame.tracks_ended.append(TrackEnd(track=track, first_frame=0, last_frame=0))
            frames += stitcher.take(frame, span_s)
    return [[face.track for face in frame.faces] for frame in frames]


@pytest.mark.parametrize(
    ("later", "tracks"),
    [
        ([(1, {1: 50, 2: 0})], [[1, 2], [1, 2]]),
        ([(1, {}), (1.5, {1: 52})], [[1, 2], [], [2]]),
        ([(1, {}), (2.5, {}), (3, {1: 50})], [[1, 2], [], [], [3]]),
        ([(1, {1: 25})], [[1, 2], [3]]),
    ],
)
def test_a_track_is_handed_over_only_to_a_face_in_its_place_and_soon(later, tracks):
    assert stitched([(0, {1: 0, 2: 50}), (1, {1: 0, 2: 50})], later) == tracks
