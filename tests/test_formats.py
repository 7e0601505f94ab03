"""One face clip and one photograph, saved in every way that people have them."""

import os
import re
import shutil
from fractions import Fraction

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from footage import write_video
from live import Run
from PIL import Image
from staged import sample_frames

import streamrect
from streamrect.labels import POSE

FRAMES = 16


def clip():
    return [
        cv2.resize(rgb, (640, 360), interpolation=cv2.INTER_AREA)
        for rgb in sample_frames()[24:][:FRAMES]
    ]


def found(path):
    """(frames, faces, its centre and three angles)"""
    return np.array(
        [
            [
                [x + w / 2, y + h / 2, *(getattr(f.pose, angle) for angle in POSE)]
                for f in frame.faces
                for x, y, w, h in [f.box_xywh]
            ]
            for frame in streamrect.analyze(path)
        ]
    )


def assert_alike(own, clean):
    assert own.shape == clean.shape
    assert abs(own - clean)[..., :2].max() < 3
    assert abs(own - clean)[..., 2:].max() < 1


def turned(path, pictures, degrees, mirrored):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "8"})
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.set_display_rotation(degrees, hflip=mirrored)
        for rgb in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb))))
        container.mux(stream.encode())
    return path


def interlaced(path):
    """Each frame's second field is from half a frame later."""
    pictures = clip()
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "8", "x264-params": "tff=1"})
        stream.codec_context.width, stream.codec_context.height = 640, 360
        for now, later in zip(pictures, [*pictures[1:], pictures[-1]], strict=True):
            woven = now.copy()
            woven[1::2] = cv2.addWeighted(now, 0.5, later, 0.5, 0)[1::2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(woven)))
        container.mux(stream.encode())
    return path


def hdr(path, transfer):
    """By ITU-R BT.2408: the same light, with white at 203 nits, in BT.2020's colours."""
    to_2020 = np.array(
        [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    )
    nits = 203 * (np.array(clip()) / 255) ** 2.4 @ to_2020.T
    if transfer == 16:
        power = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375
    else:
        scene = (nits / 1000) ** (1 / 1.2)
        high = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
        signal = np.where(scene <= 1 / 12, np.sqrt(3 * scene), high)
    tags = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9}
    return write_video(
        path, list((255 * signal).round().astype(np.uint8)), pix_fmt="yuv420p10le", tags=tags
    )


VIDEOS = {
    "rotated.mp4": lambda path: turned(path, [np.rot90(rgb, -1) for rgb in clip()], 90, False),
    "upside down.MOV": lambda path: turned(path, [np.rot90(rgb, 2) for rgb in clip()], 180, False),
    "mirrored.mp4": lambda path: turned(path, [rgb[:, ::-1] for rgb in clip()], 0, True),
    "interlaced.ts": interlaced,
    "anamorphic.mp4": lambda path: write_video(
        path,
        [cv2.resize(rgb, (480, 360), interpolation=cv2.INTER_AREA) for rgb in clip()],
        tags={"sample_aspect_ratio": Fraction(4, 3)},
    ),
    "10-bit.mkv": lambda path: write_video(path, clip(), pix_fmt="yuv422p10le"),
    "pq.mp4": lambda path: hdr(path, 16),
    "hlg.mp4": lambda path: hdr(path, 18),
    "full range.mp4": lambda path: write_video(path, clip(), tags={"color_range": 2}),
    "grey.mkv": lambda path: write_video(path, clip(), codec="ffv1", pix_fmt="gray"),
    "late.mkv": lambda path: write_video(
        path, clip(), times_ms=[9000 + 40 * n for n in range(FRAMES)]
    ),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return found(write_video(tmp_path_factory.mktemp("clean") / "clean.mp4", clip()))


@pytest.mark.parametrize("name", VIDEOS)
def test_a_clip_gives_the_same_faces_and_angles_however_it_is_saved(tmp_path, clean, name):
    assert clean.shape == (FRAMES, 2, 5)
    assert_alike(found(VIDEOS[name](tmp_path / name)), clean)


def test_and_at_a_variable_rate(tmp_path, clean):
    kept = [index for index in range(FRAMES) if index not in (3, 7, 8, 12)]
    pictures, times_ms = [clip()[index] for index in kept], [40 * index for index in kept]
    assert_alike(found(write_video(tmp_path / "a.mp4", pictures, times_ms=times_ms)), clean[kept])


def sideways(photo, path, **options):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo.rotate(90, expand=True).save(path, exif=exif.tobytes(), quality=95, **options)


def tiled_heic(photo, path):
    pillow_heif.register_heif_opener()
    sideways(photo, path, format="HEIF", tile_size=256)


PHOTOS = {
    "exif.JPG": sideways,
    "exif.webp": sideways,
    "cmyk.jpg": lambda photo, path: photo.convert("CMYK").save(path, quality=95),
    "progressive.jpeg": lambda photo, path: photo.save(path, quality=95, progressive=True),
    "alpha.png": lambda photo, path: photo.convert("RGBA").save(path),
    "16 bits.png": lambda photo, path: cv2.imwrite(
        path, np.array(photo)[..., ::-1] * np.uint16(257)
    ),
    "lzw.tiff": lambda photo, path: photo.save(path, compression="tiff_lzw"),
    "jpeg inside.tif": lambda photo, path: photo.save(path, compression="jpeg", quality=95),
    "cmyk.tif": lambda photo, path: photo.convert("CMYK").save(path),
    "grey.pgm": lambda photo, path: photo.convert("L").save(path),
    "phone.HEIC": tiled_heic,
    "heic by another name.jpg": tiled_heic,
    "jpeg by another name.heic": lambda photo, path: photo.save(path, "JPEG", quality=95),
    "png by another name.jpg": lambda photo, path: photo.save(path, "PNG"),
}


@pytest.mark.parametrize("name", PHOTOS)
def test_a_photograph_gives_the_same_however_it_is_saved(tmp_path, name):
    photo = Image.fromarray(sample_frames()[30])
    photo.save(tmp_path / "clean.png")
    PHOTOS[name](photo, tmp_path / name)
    assert_alike(found(tmp_path / name), found(tmp_path / "clean.png"))


@pytest.mark.parametrize("suffix", [".png", ".webp", ".heic", ".tif"])
def test_only_what_shows_through_transparency_counts(tmp_path, suffix):
    pillow_heif.register_heif_opener()
    rgb = clip()[6]
    ink = np.dstack([0 * rgb, 255 - cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)])
    for pixels, faces in ((ink, 2), (np.dstack([rgb, 0 * rgb[..., 0]]), 0)):
        Image.fromarray(pixels).save(tmp_path / f"a{suffix}", exact=True)
        assert found(tmp_path / f"a{suffix}").shape[1] == faces


def test_a_tiff_s_fourth_channel_need_not_be_alpha(tmp_path):
    rgb = clip()[6]
    Image.frombytes("RGBX", (640, 360), np.dstack([rgb, 0 * rgb[..., 0]]).tobytes()).save(
        tmp_path / "a.tif"
    )
    assert found(tmp_path / "a.tif").shape[1] == 2


def test_any_name_in_any_folder_gets_its_own_output(tmp_path):
    names = [
        "a b",
        'it\'s "so"',
        "12:30",
        "http:x",
        "%d",
        "%03d",
        "лицо 顔",
        "-dash",
        "x/same",
        "y/z/same",
    ]
    video = write_video(tmp_path / "clip.mp4", clip()[:2])
    for name in names:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(video, tmp_path / f"in/{name}.MP4")
        Image.fromarray(clip()[0]).save(tmp_path / f"in/{name}.JPG")
    for stray in ("Thumbs.db", ".DS_Store", "._a b.JPG", "x/notes.txt"):
        (tmp_path / "in" / stray).write_text("no picture")
    with Run(tmp_path, "in") as run:
        assert run.wait() == 0, run.said
    assert {line["source"] for line in run.lines()} == {
        f"in/{n}.{s}" for n in names for s in ("MP4", "JPG")
    }
    assert len(list((run.out / "annotated").iterdir())) == 2 * len(names)
    shots = [end["frontal"] for line in run.lines() for end in line["tracks_ended"]]
    assert len(set(shots)) == 4 * len(names)


def test_damage_in_the_middle_costs_only_its_own_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", clip() * 4)
    with av.open(path) as video:
        packet = [each for each in video.demux() if each.size][25]
    with path.open("r+b") as file:
        file.seek(packet.pos)
        file.write(b"\xff" * packet.size)
    with Run(tmp_path, "a.mp4", "--without=detect") as run:
        assert (run.wait(), "a.mp4: damaged near 1." in run.said) == (1, True), run.said
    assert (len(run.lines()), run.lines()[-1]["time_s"]) == (63, 2.52)


@pytest.mark.parametrize("suffix", [".mp4", ".ts"])
def test_damage_that_the_decoder_paints_over_is_reported(tmp_path, suffix):
    path = write_video(tmp_path / f"a{suffix}", clip() * 4)
    with av.open(path) as video:
        packet = [each for each in video.demux() if each.size][30]
    with path.open("r+b") as file:
        file.seek(packet.pos + 188 * 20)
        file.write(bytes(188 * 5))
    with Run(tmp_path, path.name, "--without=detect") as run:
        assert (run.wait(), f"{path.name}: damaged near 1.2 s" in run.said) == (1, True), run.said
    assert len(run.lines()) == 64


@pytest.mark.parametrize("threads", [1, 3])
def test_a_cut_through_a_packet_loses_no_earlier_frame(tmp_path, threads):
    path = tmp_path / "a.mp4"
    with av.open(path, "w", options={"movflags": "frag_keyframe+empty_moov"}) as video:
        stream = video.add_stream("libx264", 25, width=640, height=360)
        for frame in [*map(av.VideoFrame.from_ndarray, clip()), None]:
            video.mux(stream.encode(frame))
    with av.open(path) as video:
        packet = [each for each in video.demux() if each.size][10]
    os.truncate(path, packet.pos + packet.size // 2)
    with Run(tmp_path, "a.mp4", "--without=detect", f"--set=source.threads={threads}") as run:
        assert (run.wait(), "a.mp4: damaged near 0." in run.said) == (1, True), run.said
    assert len(run.lines()) == 10


def test_a_gif_that_was_cut_short_says_so(tmp_path):
    first, *others = map(Image.fromarray, clip()[:6])
    first.save(tmp_path / "whole.gif", save_all=True, append_images=others, duration=100)
    content = (tmp_path / "whole.gif").read_bytes()
    (tmp_path / "padded.gif").write_bytes(content + b"junk" * 25)
    (tmp_path / "cut.gif").write_bytes(content[: len(content) * 3 // 4])
    with Run(tmp_path, "whole.gif", "padded.gif", "cut.gif", "--without=detect") as run:
        assert (run.wait(), "cut.gif: breaks off at 0." in run.said) == (1, True), run.said
    assert not re.search("(whole|padded).gif: ", run.said)
    assert sum(line["source"] == "cut.gif" for line in run.lines()) >= 4


def test_damage_that_the_demuxer_skips_is_reported_and_again_on_resuming(tmp_path):
    path = write_video(tmp_path / "a.mkv", clip() * 4)
    with av.open(path) as video:
        packets = [each for each in video.demux() if each.size]
    with path.open("r+b") as file:
        file.seek(packets[12].pos)
        file.write(bytes(packets[28].pos - packets[12].pos))
    write_video(tmp_path / "b.mp4", clip()[:2])
    for more in ((), ["--resume"]):
        with Run(tmp_path, "a.mkv", "b.mp4", "--without=detect", *more) as run:
            assert (run.wait(), "a.mkv: damaged near 0." in run.said) == (1, True), run.said


def test_every_public_sample_of_a_format_gets_a_record_and_a_frame_for_each_frame(data, tmp_path):
    with Run(tmp_path, data / "formats/files", "--duration=0.6", "--without=detect") as run:
        assert run.wait() == 1
    (complaint,) = (line for line in run.said.splitlines() if line.startswith("streamrect:"))
    assert "sample_audio_only.mp4: holds no video" in complaint
    decoded = 0
    for path in (run.out / "annotated").iterdir():
        with av.open(path) as video:
            assert video.streams.video[0].codec_context.pix_fmt == "yuv420p"
            decoded += sum(1 for _ in video.decode(video=0))
    assert decoded == len(run.lines())
