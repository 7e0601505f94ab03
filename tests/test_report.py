import re
import weakref

import numpy as np
import pytest
from browser import ask_chromium
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import a_face, a_frame, a_shot, drive, started

from streamrect.frame import Light, Pose, TrackEnd
from streamrect.outputs.history import Sample, Thinned
from streamrect.outputs.plots import plots
from streamrect.stages.report import Report, ReportOptions

HOSTILE = "<script>document.title='run'</script><img src=x>&amp;" + "long" * 40


def track_frames(track, length, source="door.mp4", shot_every=10):
    for index in range(length):
        pose, light = Pose(40 * np.sin(index / 9), 3, 0), Light(30, index % 7, 0.6)
        shot = a_shot(index, 0.5, ("blurred",)) if index % shot_every == 0 else None
        face = a_face(track, pose=pose, raw_pose=pose, light=light, raw_light=light, shot=shot)
        frame = a_frame(index, source, faces=[face])
        if index == length - 1:
            end = TrackEnd(track=track, first_frame=0, last_frame=index, shot=a_shot(quality=0.91))
            frame.tracks_ended = [end]
        yield frame


def report(out_dir, frames, kinds=None, **options):
    stage = started(Report, ReportOptions(**options), out_dir, kinds or {"door.mp4": "video"})
    frames = list(frames)
    assert drive(stage, frames) == frames
    return (out_dir / "report.html").read_text(encoding="utf-8")


def test_a_run_without_faces_says_so(tmp_path):
    page = report(tmp_path, [a_frame()])
    assert "1 source · 1 frame · 0 tracks" in page
    assert "No face found in 1 source" in page


def test_a_track_has_its_shots_reasons_and_plots(tmp_path):
    page = report(tmp_path, track_frames(7, 30))
    for text in "Track 7", "0:00.0 – 0:01.0 · 30 frames", "0.91", "blurred", "Pose", "Light":
        assert text in page
    assert page.count("<img ") == 3 * (3 + 1)
    assert page.count('<path class="raw') == 6
    assert "Shows" not in page


@pytest.mark.parametrize("kind", ["video", "still"])
def test_a_face_with_no_estimates_and_no_end_is_still_listed(tmp_path, kind):
    frames = [a_frame(i, faces=[a_face(pose=None, light=None)]) for i in range(3)]
    page = report(tmp_path, frames, {"door.mp4": kind})
    assert page.count("<article") == 1
    assert "<svg" not in page
    assert "<img" not in page


def test_a_long_track_is_thinned_and_the_page_says_so(tmp_path):
    short, long = (report(tmp_path, track_frames(1, n), max_plotted_frames=50) for n in (50, 3000))
    assert len(long) < 1.3 * len(short)
    assert re.search(r"Shows \d of 300 shots\. Plots \d\d of 3,000 frames", long)


def test_the_longest_tracks_are_kept(tmp_path):
    lengths = {1: 2, 2: 9, 3: 5, 4: 1, 5: 5}
    frames = (frame for track, n in lengths.items() for frame in track_frames(track, n))
    page = report(tmp_path, frames, max_tracks=2)
    assert re.findall(r"Track (\d)", page) == ["2", "3"]
    assert "Shows 2 of 5 tracks" in page


def test_a_thousand_stills_hold_only_the_pictures_that_are_shown(tmp_path):
    kinds = {f"{i}.jpg": "still" for i in range(1000)}
    stage, pictures = started(Report, ReportOptions(max_tracks=10), tmp_path, kinds), []
    for name in list(kinds)[:900]:
        [frame] = stage.process(next(track_frames(1, 1, name)))
        pictures.append(weakref.ref(frame.faces[0].shot.frontal))
    assert sum(picture() is not None for picture in pictures) <= 11
    stage.flush()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Shows 10 of 900 tracks" in page
    assert "and 80 more" in page


def test_an_ended_track_is_written_again_without_holding_its_pictures(tmp_path):
    stage, pictures = started(Report, ReportOptions(), tmp_path, {"door.mp4": "video"}), []
    for frame in track_frames(1, 25):
        pictures += [weakref.ref(face.shot.frontal) for face in frame.faces if face.shot]
        list(stage.process(frame))
    stage.flush()
    first = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [picture() for picture in pictures] == [None] * 3
    stage.flush()
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == first
    assert first.count("<img") == 12


@settings(derandomize=True, deadline=None)
@given(st.integers(3, 50), st.integers(0, 2000))
def test_thinning_keeps_both_ends_and_an_even_spread(limit, length):
    thinned = Thinned(limit)
    for item in range(length):
        thinned.add(item)
    kept = thinned.items()
    if length <= limit:
        assert kept == list(range(length))
    else:
        assert limit / 2 <= len(kept) <= limit
        assert (kept[0], kept[-1]) == (0, length - 1)
        assert len(set(np.diff(kept[:-1]))) == 1


def test_a_plot_is_to_scale_and_breaks_where_nothing_was_measured():
    yaws_deg = {0: 20, 1: 0, 2: None, 3: -10, 4: -10, 10: -20}
    samples = [
        Sample(time_s, None if yaw is None else Pose(yaw, 0, 0), None, None, None)
        for time_s, yaw in yaws_deg.items()
    ]
    [plot] = plots(samples)
    assert plot.limit_deg == 20
    assert plot.series[0].path == "M0 0 0 0 100 200 M300 300 300 300 400 300 M1000 400 1000 400"
    assert plot.series[0].raw_path == ""


PROBE = """<!doctype html><iframe src="report.html" width="%d" height="800" onload="
  const page = contentDocument, images = [...page.images];
  document.body.textContent = JSON.stringify({
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    images: images.map(image => image.naturalWidth),
    requests: contentWindow.performance.getEntriesByType('resource').length,
    scripts: page.scripts.length,
    heading: page.querySelector('h2').textContent,
    line: page.querySelector('path.yaw').getBoundingClientRect().width,
    background: contentWindow.getComputedStyle(page.body).backgroundColor,
  })"></iframe>"""


@pytest.mark.parametrize(("width_px", "dark"), [(1280, False), (340, True)])
def test_in_a_browser(tmp_path, width_px, dark):
    frames = [*track_frames(1, 40, HOSTILE), *track_frames(1, 1, HOSTILE + ".jpg")]
    report(tmp_path, frames, {HOSTILE: "video", HOSTILE + ".jpg": "still", "<b>": "still"})
    seen = ask_chromium(tmp_path, PROBE % width_px, dark=dark)
    assert seen["heading"] == HOSTILE
    assert (seen["overflows"], seen["requests"], seen["scripts"]) == (False, 0, 0)
    assert seen["images"] == [16] * 3 * (4 + 1 + 1)
    assert seen["line"] > 200
    assert (int(re.search(r"\d+", seen["background"])[0]) < 128) == dark
