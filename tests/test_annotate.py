from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from browser import ask_chromium
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import a_face, a_frame, a_shot, drive, flat_picture, started
from msgspec.structs import replace

from streamrect.frame import Detection, Light, Pose, TrackEnd
from streamrect.outputs.canvas import Canvas
from streamrect.outputs.overlay import Overlay
from streamrect.outputs.palette import AXES, LAMP, track_color
from streamrect.picture import Picture
from streamrect.stages.annotate import Annotate, AnnotateOptions

BEEP_S = 1.5


def source_file(path, audio_codec=None, start_s=0, first_picture=0):
    """Three seconds, silent but for a beep at `BEEP_S`. The stage reads only the sound."""
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg4", rate=10, width=16, height=16)
        audio = audio_codec and container.add_stream(audio_codec, 48_000, layout="mono")
        if audio:
            audio.codec_context.bit_rate = 64_000
        for tenth in range(30):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            frame.pts = 10 * start_s + tenth
            if tenth >= first_picture:
                container.mux(video.encode(frame))
            if audio:
                tone = np.sin(np.arange(4800) / 10, dtype="f") * (tenth == 10 * BEEP_S) / 2
                samples = av.AudioFrame.from_ndarray(tone[None], "flt", "mono")
                samples.rate, samples.time_base = 48_000, Fraction(1, 48_000)
                samples.pts = 4800 * (10 * start_s + tenth)
                container.mux(audio.encode(samples))
        for stream in container.streams:
            container.mux(stream.encode())
    return str(path)


def annotate(out_dir, frames, kinds=None, **options):
    kinds = kinds or {frames[0].source: "video"}
    assert drive(started(Annotate, AnnotateOptions(**options), out_dir, kinds), frames) == frames
    return out_dir / "annotated.mp4"


def decoded(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


def sound(path):
    """The codec, the time of the beep, and the time of the end."""
    with av.open(path) as container:
        frames = list(container.decode(audio=0))
        codec = container.streams.audio[0].codec_context.codec.canonical_name
    times_s = np.concatenate([f.time + np.arange(f.samples) / f.rate for f in frames])
    loud = np.concatenate([abs(f.to_ndarray()[0]) > 0.2 for f in frames])
    return codec, times_s[loud][0], times_s[-1]


@pytest.fixture
def silent(tmp_path):
    return source_file(tmp_path / "door.mp4")


def test_every_frame_keeps_its_time_at_a_variable_rate(tmp_path, silent):
    steps_s = np.random.default_rng(0).choice([0, 0.01, 1 / 30, 0.5], 60)
    times_s = 0.072 + np.cumsum([0, *steps_s[1:]])
    frames = [
        a_frame(i, silent, time_s=time_s, picture=flat_picture(luma=20 + 3 * i))
        for i, time_s in enumerate(times_s)
    ]
    written = decoded(annotate(tmp_path, frames))
    assert [f.time for f in written] == pytest.approx(times_s, abs=1e-3)
    lumas = [f.to_ndarray()[:48].mean() for f in written]
    assert lumas == pytest.approx(20 + 3 * np.arange(60), abs=1.4)


@pytest.mark.parametrize(("size", "padded"), [((1, 1), (2, 2)), ((321, 239), (322, 240))])
def test_the_video_is_tagged_8_bit_h264_of_an_even_size(tmp_path, silent, size, padded):
    frame = a_frame(0, silent, picture=flat_picture(*size), faces=[a_face(shot=a_shot())])
    with av.open(annotate(tmp_path, [frame])) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        assert (codec.width, codec.height) == padded
        assert (codec.color_range, codec.colorspace, codec.color_trc) == (1, 6, 1)
        assert len(list(container.decode())) == 1


@pytest.mark.parametrize("matrix", ["bt601", "bt709", "bt2020"])
@pytest.mark.parametrize("full_range", [False, True])
def test_colours_survive(tmp_path, silent, matrix, full_range):
    picture = Picture(*(np.full((48, 64), v, np.uint8) for v in (60, 100, 190)), full_range, matrix)
    [frame] = decoded(annotate(tmp_path, [a_frame(0, silent, picture=picture)]))
    assert frame.to_ndarray(format="rgb24")[9, 9] == pytest.approx(picture.to_rgb()[9, 9], abs=4)


def test_a_change_of_size_loses_no_frame(tmp_path, silent):
    frames = [a_frame(i, silent, picture=flat_picture(w, 48)) for i, w in enumerate([64, 90, 32])]
    assert [f.width for f in decoded(annotate(tmp_path, frames))] == [64] * 3


@pytest.mark.parametrize("first", [0, 12], ids=["whole", "excerpt"])
@pytest.mark.parametrize(
    ("name", "codec", "start_s", "written_as"),
    [
        ("a.mp4", "aac", 0, "aac"),
        ("a.ts", "aac", 10, "aac"),
        ("a.mkv", "mp3", 0, "mp3"),
        ("a.wmv", "wmav2", 0, "aac"),
        ("a: %d.avi", "pcm_s16le", 0, "aac"),
    ],
)
def test_sound_stays_in_step(tmp_path, name, codec, start_s, written_as, first):
    source = source_file(tmp_path / name, codec, start_s)
    frames = [a_frame(i, source, time_s=i / 10) for i in range(first, 20)]
    video = annotate(tmp_path, frames)
    found_codec, beep_s, end_s = sound(video)
    assert found_codec == written_as
    assert beep_s == pytest.approx(BEEP_S - first / 10, abs=0.05)
    assert end_s == pytest.approx(len(frames) / 10, abs=0.05)
    assert [f.time for f in decoded(video)] == pytest.approx(np.arange(len(frames)) / 10)


PLAYER = """<!doctype html><body><video src="annotated.mp4" preload="auto" onloadeddata="
  document.body.textContent = JSON.stringify([videoWidth, videoHeight, duration])"></video>"""


def test_a_browser_decodes_it(tmp_path):
    source, picture = source_file(tmp_path / "a.wmv", "wmav2"), flat_picture(321, 239)
    annotate(tmp_path, [a_frame(i, source, time_s=i / 10, picture=picture) for i in range(20)])
    assert ask_chromium(tmp_path, PLAYER) == pytest.approx([322, 240, 2], abs=0.05)


def test_pictures_that_start_after_the_sound_still_do(tmp_path):
    source = source_file(tmp_path / "late.mkv", "pcm_s16le", first_picture=10)
    video = annotate(tmp_path, [a_frame(i, source, time_s=1 + i / 10) for i in range(20)])
    assert decoded(video)[0].time == pytest.approx(1)
    assert sound(video)[1] == pytest.approx(BEEP_S, abs=0.01)


def test_a_source_that_is_no_file_starts_at_its_first_frame(tmp_path):
    frames = [a_frame(i, "rtsp://door/1", time_s=9000 + i) for i in range(2)]
    annotate(tmp_path, frames, {"rtsp://door/1": "live"})
    (segment,) = (tmp_path / "annotated" / "rtsp_door_1").iterdir()
    assert [f.time for f in decoded(segment)] == [0, 1]


def test_damaged_sound_costs_no_picture(tmp_path):
    source = tmp_path / "a.ts"
    source_file(source, "mp2")
    content = np.fromfile(source, np.uint8)
    content[len(content) // 2 :: 97] = 0xFF
    content[: -len(content) // 5].tofile(source)
    frames = [a_frame(i, str(source), time_s=i / 10) for i in range(30)]
    assert len(decoded(annotate(tmp_path, frames))) == 30


def test_sound_can_be_left_out(tmp_path):
    frames = [a_frame(0, source_file(tmp_path / "a.mp4", "aac"))]
    with av.open(annotate(tmp_path, frames, audio=False)) as container:
        assert not container.streams.audio


def test_interleaved_sources_each_get_their_own_file(tmp_path, silent):
    other = source_file(tmp_path / "door.avi")
    frames = [a_frame(i, name, last=i == 4) for i in range(5) for name in (silent, other)]
    frames.insert(3, a_frame(0, "../door.png", picture=flat_picture(33, 21), last=True))
    annotate(tmp_path / "out", frames, {silent: "video", other: "video", "../door.png": "still"})
    folder = tmp_path / "out" / "annotated"
    assert list(folder.parent.iterdir()) == [folder]
    assert [len(decoded(folder / name)) for name in ("door.mp4", "door~2.mp4")] == [5, 5]
    assert cv2.imread(str(folder / "door~3.jpg")).shape == (21, 33, 3)


def drawn(overlay=None, **fields):
    return (overlay or Overlay()).draw(a_frame(picture=flat_picture(1280, 960), **fields)).to_rgb()


def where(rgb, color):
    """The mean position of a colour, or None."""
    rows, columns = np.nonzero((abs(rgb - np.array(color)) < 25).all(axis=2))
    return (columns.mean(), rows.mean()) if len(rows) > 20 else None


def test_nothing_is_drawn_where_nothing_was_found():
    assert (drawn() == flat_picture(1280, 960).to_rgb()).all()
    assert drawn(detections=[Detection((500, 400, 200, 200), 0.9)])[400, 510].min() > 200


@pytest.mark.parametrize(("right", "up"), [(1, 1), (-1, 1), (1, -1)])
def test_the_nose_and_the_lamp_point_where_the_convention_says(right, up):
    pose, light = Pose(35 * right, 25 * up, 0), Light(-50 * right, -30 * up, 0.7)
    rgb = drawn(faces=[a_face(box_xywh=(500, 400, 200, 200), pose=pose, light=light)])
    assert np.sign(np.subtract(where(rgb, AXES[2]), (600, 500))).tolist() == [right, -up]
    assert np.sign(np.subtract(where(rgb, LAMP), (600, 500))).tolist() == [-right, up]
    assert where(rgb, track_color(1)) == pytest.approx((600, 500), abs=80)


def test_the_latest_shot_is_inset_while_its_face_is_in_view():
    overlay, colors = Overlay(), [(200, 30, 160), (20, 120, 40)]
    for color in colors:
        shot = replace(a_shot(), frontal=np.full((16, 16, 3), color, np.uint8))
        drawn(overlay, faces=[a_face(shot=shot)])
    assert where(drawn(overlay, time_s=2), colors[1]) is None
    ends = [TrackEnd(track=1, first_frame=0, last_frame=1)]
    rgb = drawn(overlay, time_s=3, faces=[a_face()], tracks_ended=ends)
    assert [where(rgb, color) is not None for color in colors] == [False, True]
    assert where(drawn(overlay, time_s=3), colors[1]) is None


place, angle = st.floats(-500, 500), st.floats(-180, 180)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    st.tuples(st.integers(1, 200), st.integers(1, 200)),
    st.tuples(place, place, st.floats(0, 500), st.floats(0, 500)),
    st.none() | st.builds(Pose, angle, angle, angle),
    st.none() | st.builds(Light, angle, angle, st.floats(0, 1)),
    st.integers(0, 10**9),
)
def test_any_face_can_be_drawn_on_any_picture(size, box, pose, light, track):
    face = a_face(track, box_xywh=box, pose=pose, light=light, shot=a_shot())
    frame = a_frame(picture=flat_picture(*size), faces=[face])
    assert Overlay().draw(frame).i420.shape == Canvas(frame.picture).i420.shape
    assert (frame.picture.y == 90).all()
