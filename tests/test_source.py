"""The `source` stage, on real files."""

import os
import struct
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from footage import quadrants, ramp, write_picture, write_video

from streamrect import Context, StreamrectError, UsageError
from streamrect.stages.source import AvSource, SourceOptions


def find(*paths):
    return AvSource.find(SourceOptions(), [str(path) for path in paths])


def read(path, **options):
    options = SourceOptions(**options)
    (source,) = AvSource.find(options, [str(path)])
    stage = AvSource(options, Context(out_dir=Path(), sources=(source,)))
    stage.start()
    return stage.read(source)


def assert_shows(frame, rgb, tolerance=4):
    """Compare the middles of the quadrants."""
    got = frame.picture.to_rgb()
    assert got.shape == rgb.shape
    rows, columns = (np.array([1, 3]) * side // 4 for side in rgb.shape[:2])
    middles = np.ix_(rows, columns)
    np.testing.assert_allclose(got[middles].astype(int), rgb[middles], atol=tolerance)


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "tags"),
    [
        ("libx264", "yuv420p", {}),
        ("libx264", "yuv420p", {"colorspace": 1}),
        ("libx264", "yuv420p", {"colorspace": 9, "color_range": 2}),
        ("libx264", "yuv420p10le", {"colorspace": 1}),
        ("libx264", "yuv422p10le", {"colorspace": 1, "color_range": 2}),
        ("libx264", "yuv444p", {}),
        ("mjpeg", "yuvj422p", {}),
        ("ffv1", "yuv410p", {}),
        ("ffv1", "yuva420p", {}),
        ("ffv1", "gbrp10le", {}),
    ],
)
def test_colours_survive_any_format_range_and_matrix(tmp_path, codec, pix_fmt, tags):
    path = write_video(tmp_path / "a.mkv", [quadrants()], codec=codec, pix_fmt=pix_fmt, tags=tags)
    assert_shows(next(read(path)), quadrants())


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.png", "png", "rgba"),
        ("a.png", "png", "rgb48be"),
        ("a.JPG", "mjpeg", "yuvj420p"),
        ("a.bmp", "bmp", "bgr24"),
        ("a.tif", "tiff", "rgb24"),
        ("a.webp", "libwebp", "yuv420p"),
        ("no suffix", "png", "rgb24"),
        ("png inside.jpg", "png", "rgb24"),
        ("http:x %d 'é'.jpg", "mjpeg", "yuvj444p"),
        ("%03d.png", "png", "rgb24"),
    ],
)
def test_a_picture_of_odd_size_is_one_still(tmp_path, monkeypatch, name, codec, pix_fmt):
    monkeypatch.chdir(tmp_path)
    write_picture(tmp_path / name, quadrants(65, 47), codec, pix_fmt)
    (frame,) = read(name, start_s=5)
    assert (find(name)[0].kind, frame.source, frame.index, frame.time_s) == ("still", name, 0, 0)
    assert_shows(frame, quadrants(65, 47), tolerance=6)


@pytest.mark.parametrize(("codec", "pix_fmt"), [("pgm", "gray"), ("png", "gray16be")])
def test_grey_keeps_its_levels(tmp_path, codec, pix_fmt):
    grey = quadrants()[..., [0, 0, 0]].copy()
    assert_shows(next(read(write_picture(tmp_path / f"a.{codec}", grey, codec, pix_fmt))), grey, 1)


@pytest.mark.parametrize(
    ("orientation", "upright"),
    [
        (1, lambda rgb: rgb),
        (2, np.fliplr),
        (3, lambda rgb: np.rot90(rgb, 2)),
        (4, np.flipud),
        (5, lambda rgb: rgb.swapaxes(0, 1)),
        (6, lambda rgb: np.rot90(rgb, -1)),
        (7, lambda rgb: np.rot90(rgb, 2).swapaxes(0, 1)),
        (8, np.rot90),
    ],
)
def test_exif_orientation_is_applied(tmp_path, orientation, upright):
    path = write_picture(tmp_path / "a.jpg", quadrants(), "mjpeg", "yuvj422p")
    exif = b"Exif\0\0MM" + struct.pack(">HIHHHIHHI", 42, 8, 1, 0x112, 3, 1, orientation, 0, 0)
    jpeg = path.read_bytes()
    path.write_bytes(jpeg[:2] + struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif + jpeg[2:])
    assert_shows(next(read(path)), upright(quadrants()))


@pytest.mark.parametrize(
    ("matrix", "upright"),
    [((0, 1, -1, 0), lambda rgb: np.rot90(rgb, -1)), ((-1, 0, 0, 1), np.fliplr)],
)
def test_every_frame_of_a_turned_or_mirrored_video_is_upright(tmp_path, matrix, upright):
    path = write_video(tmp_path / "a.mp4", [quadrants()] * 3)
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    for frame in read(path):
        assert_shows(frame, upright(quadrants()))


def test_pixels_are_made_square(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", [quadrants()], tags={"sample_aspect_ratio": Fraction(3, 2)}
    )
    assert_shows(next(read(path)), quadrants(96, 48))


def test_a_pictures_print_resolution_does_not_stretch_it(tmp_path):
    path = write_picture(tmp_path / "a.jpg", quadrants(), "mjpeg", "yuvj420p")
    jfif = b"\xff\xe0" + struct.pack(">H5sHBHHH", 16, b"JFIF", 0x101, 1, 72, 300, 0)
    path.write_bytes(path.read_bytes().replace(b"\xff\xd8", b"\xff\xd8" + jfif, 1))
    assert_shows(next(read(path)), quadrants())


def test_interlaced_video_loses_its_combs_and_no_frame(tmp_path):
    combed = ramp(5)
    for index, rgb in enumerate(combed):
        rgb[0::2], rgb[1::2] = 40 * index, 40 * index + 20
    flags = av.codec.context.Flags.interlaced_dct | av.codec.context.Flags.interlaced_me
    path = write_video(tmp_path / "a.mov", combed, codec="mpeg2video", tags={"flags": flags})
    frames = list(read(path))
    assert [frame.time_s for frame in frames] == [0, 0.04, 0.08, 0.12, 0.16]
    assert np.abs(np.diff(frames[2].picture.y[8:-8].astype(int), axis=0)).mean() < 4


@pytest.mark.parametrize(("transfer", "skin", "white"), [(16, 0.42, 0.58), (18, 0.48, 0.75)])
def test_hdr_levels_land_where_ordinary_video_has_them(tmp_path, transfer, skin, white):
    """The codes are PQ's and HLG's for about 40 nits, and for reference white."""
    codes = np.repeat(np.array([0, skin, white, 1]) * 255, 16).astype(np.uint8)
    rgb = np.ascontiguousarray(np.broadcast_to(codes[:, None], (48, 64, 3)))
    tags = {"colorspace": 9, "color_trc": transfer}
    path = write_video(tmp_path / "a.mp4", [rgb], pix_fmt="yuv420p10le", tags=tags)
    black, middle, paper, peak = next(read(path)).picture.to_rgb()[24, 8::16, 1]
    assert black < 5
    assert 120 < middle < 145
    assert 200 < paper < peak - 20


@pytest.mark.parametrize(("count", "kind"), [(1, "still"), (3, "video")])
def test_a_gif_is_a_video_only_if_it_moves(tmp_path, count, kind):
    path = write_video(tmp_path / "a.gif", ramp(60)[::20][:count], codec="gif", pix_fmt="rgb8")
    assert find(path)[0].kind == kind
    assert len(list(read(path))) == count


@pytest.mark.parametrize("suffix", ["mkv", "ts", "mp4"])
def test_times_are_the_timestamps_from_the_start_of_the_file(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}", ramp(4), times_ms=[5000, 5040, 5300, 5320])
    assert [frame.time_s for frame in read(path)] == pytest.approx([0, 0.04, 0.3, 0.32], abs=1e-3)


def test_joined_recordings_keep_a_rising_clock_and_their_own_sizes(tmp_path):
    parts = (write_video(tmp_path / "a.ts", ramp(50, side, side)).read_bytes() for side in (32, 64))
    path = tmp_path / "joined.ts"
    path.write_bytes(b"".join(parts))
    frames = list(read(path))
    assert [frame.picture.width for frame in frames] == [32] * 50 + [64] * 50
    assert np.diff([frame.time_s for frame in frames]) == pytest.approx(0.04)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts", "h264"])
@pytest.mark.parametrize("first", [1, 33, 85])
def test_an_excerpt_has_the_frames_numbers_and_times_of_the_whole(tmp_path, suffix, first):
    path = write_video(tmp_path / f"a.{suffix}", ramp(100))

    def seen(frames):
        return [(frame.index, frame.time_s, frame.picture.y[0, 0]) for frame in frames]

    excerpt = read(path, start_s=first / 25, duration_s=0.4)
    assert seen(excerpt) == seen(read(path))[first : first + 10]


def test_a_start_past_the_end_is_refused(tmp_path):
    with pytest.raises(StreamrectError, match=r"no frame in that part of its 0\.4 s"):
        read(write_video(tmp_path / "a.mp4", ramp(10)), start_s=9)


@pytest.mark.parametrize(("suffix", "muxer"), [("mkv", {}), ("mp4", {"movflags": "faststart"})])
def test_a_truncated_video_gives_its_frames_and_then_says_where_it_broke(tmp_path, suffix, muxer):
    noise = np.random.default_rng(0).integers(256, size=(100, 48, 64, 3), dtype=np.uint8)
    path = write_video(tmp_path / f"a.{suffix}", noise, **muxer)
    os.truncate(path, path.stat().st_size // 2)
    frames = []
    with pytest.raises(StreamrectError, match=r"breaks off at (1\.9|2\.\d) s of 4\.0 s"):
        frames.extend(read(path))
    assert 45 <= len(frames) <= 50


def test_a_title_that_is_not_utf8_costs_no_frame(tmp_path):
    video = write_video(tmp_path / "a.avi", ramp(3))
    video.write_bytes(video.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert len(list(read(video))) == 3


def test_a_folder_stands_for_the_media_under_it(tmp_path):
    wanted = [write_picture(tmp_path / name, quadrants()) for name in ("a.png", "b/c/a.PNG")]
    for name in (".hidden.png", ".cache/a.png", "earlier/faces/a.png", "notes.txt"):
        write_picture(tmp_path / name, quadrants())
    (tmp_path / "earlier" / ".streamrect-run").write_text('{"version": 1, "paths": ["faces"]}')
    assert [source.name for source in find(tmp_path, wanted[0])] == list(map(str, wanted))


@pytest.mark.parametrize("name", ["a.mp4", "a.jpg", "a.gif", "a.txt"])
@pytest.mark.parametrize("content", [b"", b"Only words in here.\n" * 400], ids=["empty", "text"])
def test_a_file_that_is_no_video_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(StreamrectError, match=rf"{name}: "):
        find(tmp_path / name)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_reported(tmp_path):
    write_picture(tmp_path / os.fsdecode(b"caf\xe9.png"), quadrants())
    with pytest.raises(StreamrectError, match=r"caf\\xe9\.png: .* not UTF-8"):
        find(tmp_path)


def test_wrong_inputs_are_usage_errors(tmp_path):
    with pytest.raises(UsageError, match="no such file"):
        find(tmp_path / "gone.mp4")
    with pytest.raises(UsageError, match="holds no videos or pictures"):
        find(tmp_path)
    with pytest.raises(UsageError, match="not supported"):
        find(os.devnull)


def test_every_public_sample_of_a_format_is_read_whole(data):
    sources = find(data / "formats", data / "clips", *(data / "scenes").glob("*.gif"))
    assert len(sources) >= 30
    for source in sources:
        if "audio_only" in source.name:
            with pytest.raises(StreamrectError, match="holds no video"):
                read(source.name)
        else:
            times_s = [frame.time_s for frame in read(source.name)]
            assert len(times_s) > 1, source.name
            assert 0 <= times_s[0] < 0.2, source.name
            assert min(np.diff(times_s)) > 0.01, source.name


def test_half_a_jpeg_is_reported_but_a_missing_end_marker_is_not(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    whole = cv2.imencode(".jpg", noise)[1].tobytes()
    (tmp_path / "unmarked.jpg").write_bytes(whole[:-2])
    (tmp_path / "half.jpg").write_bytes(whole[: len(whole) // 2])
    assert len(list(read(tmp_path / "unmarked.jpg"))) == 1
    with pytest.raises(StreamrectError, match=r"half\.jpg"):
        list(read(tmp_path / "half.jpg"))
