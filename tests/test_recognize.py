"""`enroll`, `gallery` and `recognize` on the sample's two rendered people, with eigenfaces."""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
import pytest
from footage import write_picture, write_video
from recognizing import COMMAND, DLIB150, call, verdicts
from rtsp import free_port
from staged import SAMPLE, room, with_person

from streamrect import GapEvent, RestartEvent, ShotEvent, TrackEndEvent
from streamrect.outputs.images import encode_image
from streamrect.recognition.embedders import load_embedder
from streamrect.recognition.gallery import Gallery, load_gallery
from streamrect.recognition.recognizer import Recognizer

LEFT, RIGHT = "Zoë <b>&", "right"
# Two people are too few to measure a false-match rate on.
FIXED = "--threshold=0.3"


def both(shift_px=0):
    rgb = with_person(room(), "left", 170 + shift_px, 150, 110)
    return with_person(rgb, "right", 470 - shift_px, 150, 110)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A gallery of the two, from a folder with every kind of picture that is of no use."""
    home = tmp_path_factory.mktemp("recognize")
    left, right = (with_person(room(), who, 320, 170, 140) for who in ("left", "right"))
    pictures = {
        f"{LEFT}/a.png": left,
        f"{RIGHT}/nested/b.png": right,
        f"{RIGHT}/nobody.png": room(),
        f"{RIGHT}/two.png": both(),
        f"{RIGHT}/tiny.png": cv2.blur(with_person(room(160, 90), "right", 80, 45, 22), (3, 3)),
        "Unknown/c.png": left,
        "loose.png": left,
    }
    for name, rgb in pictures.items():
        write_picture(home / "people" / name, rgb)
    (home / "people" / RIGHT / "broken.jpg").write_text("no picture")
    (home / "people" / "empty").mkdir()
    done = call("enroll", "people", "--embedder=eigenface", cwd=home, status=1)
    (home / "said").write_text(done.stderr + done.stdout)
    return home


@pytest.fixture
def gallery(home, tmp_path):
    return Path(shutil.copy(home / "people.gallery", tmp_path))


def test_each_picture_that_is_skipped_gets_a_reason(home):
    said = (home / "said").read_text()
    for reason in (
        "nobody.png: no face was found",
        "two.png: 2 faces were found",
        "tiny.png: the face is too poor .*small",
        "broken.jpg",
        "empty: .*holds no",
        "Unknown.*cannot be a person's name",
        "loose.png: it is in no person's subfolder",
        "Added 2 pictures and skipped 7; people.gallery holds 2 people",
    ):
        assert len(re.findall(reason, said)) == 1, said
    assert call("gallery", "list", cwd=home).stdout == f"{LEFT}\t1\n{RIGHT}\t1\n"


def test_enrolling_adds_to_a_gallery_and_repeats_nothing(home, gallery, tmp_path):
    shutil.copytree(home / "people" / LEFT, tmp_path / "more" / LEFT)
    write_video(tmp_path / "more" / LEFT / "b.mp4", [with_person(room(), "left", 300, 150)] * 3)
    assert "Added 1 picture;" in call("enroll", "more", cwd=tmp_path).stdout
    assert load_gallery(gallery).people() == {LEFT: 2, RIGHT: 1}


def test_removal_is_of_all_the_names_or_none(gallery):
    call("gallery", "remove", RIGHT, "nobody", "--gallery", gallery, status=2)
    assert len(load_gallery(gallery).names) == 2
    call("gallery", "remove", LEFT.replace("ë", "e\u0308"), "--gallery", gallery)
    assert load_gallery(gallery).names == (RIGHT,)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_enrolment_changes_nothing_and_leaves_no_shots(gallery, tmp_path, number):
    (tmp_path / "more" / "new").mkdir(parents=True)
    for copy in range(30):
        (tmp_path / "more" / "new" / f"{copy}.mp4").symlink_to(SAMPLE)
    before = gallery.read_bytes()
    with TemporaryDirectory() as temporary:
        settings = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": temporary}}
        with subprocess.Popen([*COMMAND, "enroll", "more"], **settings) as process:
            while process.poll() is None and not list(Path(temporary).glob("*/faces/*.png")):
                time.sleep(0.02)
            process.send_signal(number)
        assert process.returncode == 130
        assert not list(Path(temporary).iterdir())
    assert gallery.read_bytes() == before


def test_ctrl_c_ends_a_recognizer_that_is_waiting(gallery):
    command = [*COMMAND, "recognize", str(free_port()), FIXED, "--gallery", gallery]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        greeting = process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert greeting.startswith("2 people in")


def test_calibrating_gives_a_small_gallery_a_threshold(data, gallery, tmp_path):
    for file in sorted((data / "london" / "files").glob("*_neutral_front.jpg"))[:20]:
        (tmp_path / "others" / file.stem).mkdir(parents=True)
        shutil.copy(file, tmp_path / "others" / file.stem)
    assert "20 pictures of 20 people" in call("gallery", "calibrate", "others", cwd=tmp_path).stdout
    recognizer = Recognizer(gallery, None, 0.01, None)
    assert recognizer.gallery.people() == {LEFT: 1, RIGHT: 1}
    assert 0.3 < recognizer.matcher.threshold < 0.9


def digests(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "named" not in path.parts)
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}


def frames_of(path):
    with av.open(path) as file:
        return [(f.time, f.to_ndarray(format="gray").astype(int)) for f in file.decode(video=0)]


def test_a_finished_run_gets_names_on_copies(gallery, tmp_path):
    write_video(tmp_path / "a&b.mp4", [both(shift) for shift in range(8)])
    write_picture(tmp_path / "still.png", both()[:, 320:].copy())
    call("run", "a&b.mp4", "still.png", "--out=run", DLIB150, cwd=tmp_path)
    (tmp_path / "a&b.mp4").unlink()
    run, before = tmp_path / "run", digests(tmp_path / "run")
    for _ in range(2):
        found = verdicts(
            call("recognize", "run", FIXED, "--json", "--annotate", cwd=tmp_path).stdout
        )
    assert [(v["source"], v["name"]) for v in found] in (
        [("a&b.mp4", LEFT), ("a&b.mp4", RIGHT), ("still.png", RIGHT)],
        [("a&b.mp4", RIGHT), ("a&b.mp4", LEFT), ("still.png", RIGHT)],
    )
    assert digests(run) == before

    page = (run / "named" / "report.html").read_text()
    assert "Track 1 · <bdi>Zoë &lt;b&gt;&amp;</bdi>" in page or "Track 2 · <bdi>Zoë &lt;" in page
    assert page.count(f" · <bdi>{RIGHT}</bdi>") == 2
    for name, count in (("annotated/a_b.mp4", 8), ("annotated/still.jpg", 1)):
        plain, named = frames_of(run / name), frames_of(run / "named" / name)
        assert len(named) == count
        for (time_s, a), (named_s, b) in zip(plain, named, strict=True):
            rows = np.nonzero(abs(a - b) > 50)[0]
            assert named_s == time_s
            assert len(rows) > 100
            assert 200 < np.median(rows) < 260  # under the chins


def test_wrong_calls_say_what_to_pass(gallery, tmp_path):
    write_picture(tmp_path / "still.png", both())
    call("run", "still.png", "--out=run", "--without=annotate", "--without=report", cwd=tmp_path)
    for arguments, advice in {
        ("run", FIXED): "--set frontalize.template=dlib150",
        ("run", FIXED, "--embedder=dlib"): "pass --embedder eigenface",
        ("run",): "--threshold",
        ("run", "--gallery=other"): "streamrect enroll",
        (".", FIXED): "holds no faces.jsonl",
        ("typo",): "neither a run's folder nor an address",
        ("run", "--false-match-rate=5"): "from 1e-9 to 0.5",
    }.items():
        done = call("recognize", *arguments, cwd=tmp_path, status=2)
        assert advice in done.stderr
        assert done.stderr.count("\n") == 1
        assert not done.stdout


class TestEvents:
    PICTURES = tuple(np.random.default_rng(0).integers(0, 256, (3, 150, 150, 3), np.uint8))

    @pytest.fixture
    def recognizer(self, tmp_path):
        embedder = load_embedder("eigenface")
        vectors = map(embedder.embed, self.PICTURES)
        people = zip("abc", (v / np.linalg.norm(v) for v in vectors), strict=True)
        gallery = Gallery("eigenface", embedder.fingerprint(), "dlib150")
        gallery.with_pictures(people).save(tmp_path / "g")
        return Recognizer(tmp_path / "g", None, 0.01, 0.5)

    def event(self, kind, who, quality=0.9, source="door"):
        png = encode_image(self.PICTURES["abc".index(who)], ".png")
        known = {"source": source, "track": 1, "quality": quality, "template": "dlib150"}
        known |= dict.fromkeys(("frontal", "aligned", "mask"), png)
        return kind(**dict.fromkeys(kind.__struct_fields__, 0) | known)

    def said(self, recognizer, *events):
        return [(v.source, v.name, v.final) for e in events for v in recognizer.take(e)]

    def test_a_better_shot_corrects_a_name_and_the_end_settles_it(self, recognizer):
        assert self.said(
            recognizer,
            self.event(ShotEvent, "c", quality=0.1),
            self.event(ShotEvent, "a", quality=0.3),
            self.event(ShotEvent, "c", source="yard"),
            self.event(ShotEvent, "b", quality=0.8),
            self.event(ShotEvent, "b"),
            self.event(TrackEndEvent, "b"),
        ) == [("door", "a", False), ("yard", "c", False), ("door", "b", False), ("door", "b", True)]

    def test_a_new_run_does_not_inherit_a_tracks_name(self, recognizer):
        assert self.said(
            recognizer,
            self.event(ShotEvent, "a"),
            RestartEvent(run="new", seq=0, previous="old:1"),
            self.event(TrackEndEvent, "b", quality=0.3),
        ) == [("door", "a", False), ("door", "a", True), ("door", "b", True)]

    def test_a_gap_is_told(self, recognizer, caplog):
        assert not self.said(recognizer, GapEvent(run="r", seq=9, first_seq=3, lost=None))
        assert "missed 7 events" in caplog.text

    def test_someone_who_is_removed_is_not_named_again(self, recognizer, tmp_path):
        assert self.said(recognizer, self.event(ShotEvent, "a")) == [("door", "a", False)]
        load_gallery(tmp_path / "g").without(["a"]).save(tmp_path / "g")
        assert self.said(recognizer, self.event(TrackEndEvent, "a")) == [("door", None, True)]
