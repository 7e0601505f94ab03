"""What the sinks and stages do with a camera's frames over hours and days, on a made-up clock."""

import json
import os
import time
from pathlib import Path
from urllib.parse import quote

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up import a_face, a_frame, a_shot, drive, started
from staged import STAGES, room, with_person

from streamrect import Frame, Picture, StreamrectError, TrackEnd
from streamrect.credentials import public_name, redact, split_login, with_login
from streamrect.recognition.naming import write_named
from streamrect.recognition.runs import read_shots, read_tracks
from streamrect.retention import Pruner, Retention
from streamrect.stages.annotate import Annotate, AnnotateOptions
from streamrect.stages.records import Records, RecordsOptions
from streamrect.stages.report import Report, ReportOptions
from streamrect.weights import FACE_DETECTOR, FACE_LANDMARKS, fetch

NOON_S, HOUR_S, DAY_S = 1_800_014_400, 3600, 86_400  # 2027-01-15T12:00:00Z
DOOR = {"door": "live"}


@pytest.fixture
def set_clock(monkeypatch):
    def set_clock(since_noon_s):
        monkeypatch.setattr(time, "time", lambda: NOON_S + since_noon_s)
        monkeypatch.setattr(time, "monotonic", lambda: since_noon_s)

    set_clock(1800)
    return set_clock


def seen(index, track=1, **fields):
    faces = [a_face(track, shot=a_shot(index))]
    return a_frame(index, "door", faces=faces, captured_unix_s=time.time(), **fields)


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_earlier_hours_move_to_records_with_shots_of_their_own(tmp_path, set_clock):
    stage = started(Records, RecordsOptions(), tmp_path, DOOR)
    for index, since_noon_s in enumerate([1800, 1801, HOUR_S, HOUR_S + 1, 1800, 1801]):
        set_clock(since_noon_s)  # the last two come after the clock was set back
        list(
            stage.process(
                seen(
                    index, index, tracks_ended=[TrackEnd(track=index, first_frame=0, last_frame=0)]
                )
            )
        )
    set_clock(5 * HOUR_S)
    stage.tick()  # no frame comes, and still the hour ends
    set_clock(6 * HOUR_S)
    stage.tick()
    stage.flush()

    pieces = {"2027-01-15T12-30-00Z": [0, 1], "2027-01-15T13-00-00Z": [2, 3]}
    pieces["2027-01-15T12-30-00Z_2"] = [4, 5]
    assert read(tmp_path / "faces.jsonl") == []
    assert names(tmp_path / "faces") == sorted(pieces)
    assert len(names(tmp_path / "records")) == 3
    for name, numbers in pieces.items():
        lines = read(tmp_path / "records" / f"{name}.jsonl")
        assert [line["frame"] for line in lines] == numbers
        for line in lines:
            shot = tmp_path / line["faces"][0]["frontal"]
            assert (shot.parent.name, shot.exists()) == (name, True)


def test_an_interruption_ends_tracks_on_the_last_line_and_adds_none(tmp_path):
    end = TrackEnd(track=1, first_frame=0, last_frame=1, shot=a_shot(9))
    notice = a_frame(1, "door", interruption=True, tracks_ended=[end])
    stage = started(Records, RecordsOptions(), tmp_path, DOOR)
    for frame in seen(0), seen(1), notice, a_frame(1, "door", interruption=True, last=True):
        list(stage.process(frame))
    lines = read(tmp_path / "faces.jsonl")
    stage.flush()
    assert [(line["frame"], len(line["tracks_ended"])) for line in lines] == [(0, 0), (1, 1)]


def test_corrupt_frames_yield_no_shot_and_start_no_track():
    fetch([FACE_DETECTOR, FACE_LANDMARKS])
    picture = Picture.from_rgb(with_person(room(320, 240), "left", 160, 100))
    corrupt = [True, False, True, True, False]
    frames = [
        Frame(source="door", index=n, time_s=n / 10, picture=picture, corrupt=flag)
        for n, flag in enumerate(corrupt)
    ]
    options = {"detect": {"interval_s": 0}, "frontalize": {"shots": "every_frame"}}
    for name, (stage, kind) in STAGES.items():
        frames = drive(started(stage, kind(**options.get(name, {})), Path(), DOOR), frames)
    shots = [[bool(face.shot) for face in frame.faces] for frame in frames]
    assert shots == [[], [True], [False], [False], [True]]


def test_video_turns_on_the_hour_and_plays_while_it_is_open(tmp_path, set_clock):
    stage = started(Annotate, AnnotateOptions(), tmp_path, DOOR)
    for index in range(100):
        set_clock(HOUR_S - 10 + index)
        list(stage.process(a_frame(index, "door")))
    folder = tmp_path / "annotated" / "door"
    assert names(folder) == ["2027-01-15T12-59-50Z.mp4", "2027-01-15T13-00-00Z.open.mp4"]
    with av.open(folder / names(folder)[1]) as video:
        assert len(list(video.decode(video=0))) >= 60
    stage.flush()
    assert names(folder)[1] == "2027-01-15T13-00-00Z.mp4"


def test_the_report_is_kept_up_with_the_latest_tracks_and_forgets_the_old(tmp_path, set_clock):
    stage = started(Report, ReportOptions(max_tracks=2), tmp_path, DOOR)

    def shown(since_noon_s):
        set_clock(since_noon_s)
        stage.tick()
        page = (tmp_path / "report.html").read_text()
        return [track for track in (1, 2, 3) if f">Track {track}<" in page], page

    for index, track in enumerate([1, 1, 1, 2, 3]):
        set_clock(1800 + index)
        ends = [TrackEnd(track=track - 1, first_frame=0, last_frame=0)]
        list(stage.process(seen(index, track, tracks_ended=ends)))
    tracks, page = shown(1900)
    assert tracks == [2, 3]
    assert time.strftime("%F %T", time.localtime(NOON_S + 1804)) in page
    list(stage.process(seen(5, 3)))
    assert "· 2 frames" in shown(2000)[1]
    assert shown(8 * DAY_S)[0] == [3]  # which is still open


def hour(out, day, size_bytes=1000):
    """Records, shots and video of that many bytes each."""
    name = f"2027-01-{day:02}T12-00-00Z"
    paths = [
        f"records/{name}.jsonl",
        f"faces/{name}/door.t1.final.mask.png",
        f"annotated/door/{name}.mp4",
    ]
    return [put(out / path, size_bytes, day) for path in paths]


def put(path, size_bytes, day):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(bytes(size_bytes))
    for each in path, path.parent:
        os.utime(each, (0, NOON_S + (day - 15) * DAY_S))
    return path


@pytest.mark.parametrize(
    ("retention", "days_kept"),
    [
        (Retention(), [9, 14, 15]),
        (Retention(gb=10_000 / 1e9), [14, 15]),
        (Retention(gb=1e-9), []),
        (Retention(days=float("inf"), gb=float("inf")), [1, 7, 9, 14, 15]),
    ],
)
def test_only_the_runs_own_oldest_hours_are_deleted(tmp_path, set_clock, retention, days_kept):
    hours = {day: hour(tmp_path, day) for day in (1, 7, 9, 14, 15)}
    hours[1].pop(0).unlink()  # its owner has moved the records away, and left the shots
    open_now = ["faces.jsonl", "faces/2027-01-15T12-10-00Z/door.t2.final.mask.png"]
    open_now += ["annotated/door/2027-01-15T12-10-00Z.open.mp4"]
    others = ["records/notes.jsonl", "annotated/door/keep.mp4", "annotated/clip.mp4", "faces/a.png"]
    others += ["faces/2027-01-07T12-00-00Z/mine.png"]
    spared = [put(tmp_path / name, 1000, 15) for name in open_now]
    spared += [put(tmp_path / name, 1000, 1) for name in others]
    spared += hour(tmp_path / "elsewhere", 1)
    (tmp_path / "annotated" / "link").symlink_to(tmp_path / "elsewhere" / "annotated" / "door")
    Pruner(tmp_path, retention).prune()
    for day, paths in hours.items():
        assert [path.exists() for path in paths] == [day in days_kept] * len(paths)
    assert all(path.exists() for path in spared)


@settings(derandomize=True)
@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]), min_size=1))
def test_any_password_survives_a_url_and_is_masked(tail):
    password = f"hush{tail}"
    url = with_login("rtsp://127.0.0.1:554/a?b=1", "me", password)
    assert split_login(url) == ("rtsp://127.0.0.1:554/a?b=1", "me", password)
    assert "hush" not in redact(f"{url}\n{password} or {quote(password, safe='')}", [url])
    assert "hush" not in redact(f"cannot open rtsp://me:{password}@127.0.0.1/")


def test_a_login_in_the_query_or_path_is_not_part_of_a_name():
    assert (
        public_name("http://h/v.cgi?user=me&pwd=hush&x=1") == "http://h/v.cgi?user=***&pwd=***&x=1"
    )
    assert public_name("rtsp://h/user=me_password=hush_channel=1") == "rtsp://h/user=***_channel=1"
    assert "hush" not in public_name("rtsp://h/door?usr=a&pw=hush")
    assert redact("rtsp:/me:hush@h/door: no such folder") == "rtsp:/***@h/door: no such folder"


def test_names_go_on_the_right_frames_of_a_camera_run_that_was_killed(tmp_path):
    """The video stops short of the records, which have a gap of their own."""
    sinks = [
        started(Records, RecordsOptions(), tmp_path, DOOR),
        started(Annotate, AnnotateOptions(), tmp_path, DOOR),
    ]
    for index in range(100, 190):
        faces = [a_face(1, box_xywh=(100, 40, 80, 80), shot=a_shot())] if 130 <= index < 140 else []
        frame = a_frame(index, "door", faces=faces, picture=Picture.from_rgb(room(320, 240)))
        for sink in sinks[index == 135 :]:
            list(sink.process(frame))
    list(sinks[0].process(seen(190, track=2)))  # It began after the tracks were labelled.
    list(sinks[0].process(seen(191, track=2)))
    write_named(tmp_path, {("door", 1): "Ada"}, tmp_path / "named")
    (segment,) = (tmp_path / "annotated").glob("*/*.open.mp4")
    with (
        av.open(segment) as plain,
        av.open(tmp_path / "named" / segment.relative_to(tmp_path)) as b,
    ):
        changes = [
            abs(one.to_ndarray(format="gray").astype(int) - other.to_ndarray(format="gray")).max()
            for one, other in zip(plain.decode(video=0), b.decode(video=0), strict=True)
        ]
    for sink in sinks:
        sink.flush()
    assert 40 < len(changes) < 90
    named = [100 + row for row, change in enumerate(changes) if change > 50]
    assert named == [130, 131, 132, 133, 134, 136, 137, 138, 139]


def test_shots_that_a_live_run_deletes_while_they_are_read_are_passed_over(tmp_path, set_clock):
    stage = started(Records, RecordsOptions(), tmp_path, DOOR)
    for index in range(3):
        set_clock(1800 + HOUR_S * index)
        list(stage.process(seen(index)))
    stage.flush()
    (track,) = read_tracks(tmp_path)
    oldest = min(tmp_path.glob("records/*"))
    for shot in tmp_path.glob(f"faces/{oldest.stem}/*"):
        shot.unlink()
    with pytest.raises(StreamrectError, match="missing or damaged"):
        list(read_shots(tmp_path, track))
    oldest.unlink()
    assert len(list(read_shots(tmp_path, track))) == 2
