"""Galleries, evidence and thresholds, on made-up vectors."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamrect import Embedder, Impostors, Shot, UsageError
from streamrect.recognition import embedders
from streamrect.recognition.evidence import Evidence
from streamrect.recognition.gallery import Gallery, load_gallery, locked, open_gallery
from streamrect.recognition.matching import Matcher, fit_tail
from streamrect.storage import save_arrays

EMPTY = Gallery("eigenface", "", "dlib150")


class FirstRow(Embedder):
    template = "dlib150"

    def embed(self, rgb):
        return rgb[0].astype(float)


def shot(aligned, frontal=(1, 1), quality=1.0, template="dlib150"):
    return Shot(np.array([frontal]), np.array([aligned]), np.zeros(1), template, quality)


def directions(count, seed=0, size=64):
    vectors = np.random.default_rng(seed).normal(size=(count, size)).astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def crowd(count):
    return EMPTY.with_pictures((f"p{row}", vector) for row, vector in enumerate(directions(count)))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1), max_size=6))
def test_a_gallery_comes_back_as_it_was_saved(tmp_path_factory, names):
    path = tmp_path_factory.mktemp("saved") / "a.gallery"
    gallery = EMPTY.with_pictures(zip(names, directions(len(names)), strict=True))
    replace(gallery, impostors=Impostors(0.1, 0.2)).save(path)
    loaded = load_gallery(path)
    assert sorted(loaded.names) == sorted(names)
    assert loaded.names == gallery.names
    assert np.array_equal(loaded.vectors, gallery.vectors)
    assert (loaded.embedder, loaded.impostors) == ("eigenface", Impostors(0.1, 0.2))


def test_a_picture_is_enrolled_once_and_removal_leaves_nothing():
    a, b, c = directions(3)
    gallery = EMPTY.with_pictures([("x", a), ("y", b)]).with_pictures([("x", a), ("x", c)])
    assert gallery.people() == {"x": 2, "y": 1}
    assert np.array_equal(gallery.without(["x"]).vectors, [b])
    assert gallery.without(["x", "y"]).with_pictures([("z", a)]).people() == {"z": 1}


def test_only_its_owner_can_read_a_gallery(tmp_path):
    path = tmp_path / "a.gallery"
    path.touch(0o666)
    before = os.umask(0)
    try:
        crowd(1).save(path)
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_writer_that_is_killed_leaves_the_gallery_whole(tmp_path):
    path = tmp_path / "a.gallery"
    crowd(3).save(path)
    dies_while_saving = (
        "import os, sys; from streamrect.cli import main;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9); main()"
    )
    command = [
        sys.executable,
        "-c",
        dies_while_saving,
        "gallery",
        "remove",
        "p0",
        "--gallery",
        path,
    ]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert len(load_gallery(path).names) == 3
    (partial,) = tmp_path.glob(".*.part")
    assert partial.stat().st_mode & 0o777 == 0o600
    with locked(path):
        assert not partial.exists()


def test_changes_at_once_are_all_kept(tmp_path):
    path = tmp_path / "a.gallery"
    crowd(8).save(path)

    def remove(name):
        with locked(path):
            load_gallery(path).without([name]).save(path)

    with ThreadPoolExecutor(7) as pool:
        list(pool.map(remove, [f"p{row}" for row in range(7)]))
    assert load_gallery(path).names == ("p7",)


def test_other_files_are_refused_and_never_replaced(tmp_path):
    path = tmp_path / "a.gallery"
    crowd(30).save(path)
    whole = path.read_bytes()
    for content in (b"", b"my notes", whole[:-40], whole[:3000] + bytes(50) + whole[3050:]):
        path.write_bytes(content)
        with pytest.raises(UsageError, match="not a streamrect gallery"):
            open_gallery(path, "eigenface", create=True)
    save_arrays(path, "gallery", 2, {})
    with pytest.raises(UsageError, match="version 2; expected gallery version 1"):
        load_gallery(path)
    save_arrays(path, "gallery", 1, {"names": ["x"]})
    with pytest.raises(UsageError, match="damaged"):
        load_gallery(path)


def test_another_embedder_or_model_is_refused(tmp_path):
    path = tmp_path / "a.gallery"
    EMPTY.save(path)
    with pytest.raises(UsageError, match="not dlib; pass --embedder eigenface"):
        open_gallery(path, "dlib")
    for change in ({"fingerprint": "older"}, {"template": "arcface112"}):
        replace(EMPTY, **change).save(path)
        with pytest.raises(UsageError, match="another model"):
            open_gallery(path, None)


def test_eigenfaces_are_never_the_default(tmp_path, monkeypatch):
    only = {"eigenface": embedders.installed()["eigenface"]}
    monkeypatch.setattr(embedders, "installed", lambda: only)
    with pytest.raises(UsageError, match=r"pip install \./plugins/dlib"):
        open_gallery(tmp_path / "new", None, create=True)
    with pytest.raises(UsageError, match="did you mean 'eigenface'"):
        open_gallery(tmp_path / "new", "eigenfaces", create=True)


def test_good_shots_outweigh_poor_ones_and_profiles_do_not_count():
    evidence = Evidence(FirstRow())
    evidence.add(shot((0, 9), quality=0.1))
    assert evidence.vector() is None
    evidence.add(shot((0, 9), quality=0.4))
    evidence.add(shot((3, 0), quality=0.9))
    assert evidence.shots == 2
    assert evidence.vector() == pytest.approx((1, 0), abs=0.05)


def test_a_score_is_shared_between_the_aligned_and_the_frontal_picture(monkeypatch):
    monkeypatch.setattr(FirstRow, "frontal_share", 0.25)
    a, b = Evidence(FirstRow()), Evidence(FirstRow())
    a.add(shot((1, 0), frontal=(0, 5)))
    b.add(shot((0, 1), frontal=(0, 2)))
    assert a.vector() @ b.vector() == pytest.approx(0.25)


def test_another_template_is_refused_however_poor_the_shot():
    with pytest.raises(UsageError, match=r"--set frontalize\.template=dlib150"):
        Evidence(FirstRow()).add(shot((1, 0), quality=0.1, template="arcface112"))


@pytest.mark.parametrize("people", [1, 10, 300])
def test_the_share_of_strangers_named_does_not_grow_with_the_gallery(people):
    others = directions(800, seed=1)
    impostors = fit_tail((others @ others.T)[np.triu_indices(800, 1)])
    gallery = replace(crowd(people), impostors=impostors)
    matcher = Matcher(gallery, FirstRow(), 0.05, None)
    named = [matcher.match(vector)[0] is not None for vector in directions(3000, seed=2)]
    assert 0.02 < np.mean(named) < 0.075
    assert matcher.match(gallery.vectors[-1])[0] == f"p{people - 1}"


def test_no_threshold_is_made_up_for_an_embedder_that_was_never_measured():
    with pytest.raises(UsageError, match=r"gallery calibrate.*--threshold"):
        Matcher(crowd(19), FirstRow(), 0.01, None)
    assert Matcher(crowd(19), FirstRow(), 0.01, 0.5).threshold == 0.5
    # Cosines of random directions in 64 dimensions deviate by 1/8.
    assert Matcher(crowd(100), FirstRow(), 0.01, None).threshold == pytest.approx(0.45, abs=0.05)


def test_people_more_alike_than_the_embedder_expects_raise_the_threshold(monkeypatch):
    monkeypatch.setattr(FirstRow, "impostors", Impostors(0, 0.05))
    few, many = (Matcher(crowd(count), FirstRow(), 0.01, None).threshold for count in (19, 20))
    assert few < 0.2 < 0.3 < many


def test_a_near_tie_between_two_people_names_neither():
    pictures = zip("aab", np.float32([(1, 0, 0), (0, 1, 0), (0, 0, 1)]), strict=True)
    gallery = replace(EMPTY.with_pictures(pictures), impostors=Impostors(0, 0.1))
    matcher = Matcher(gallery, FirstRow(), 0.01, None)
    assert matcher.match(np.array([0.71, 0, 0.7])) == (None, 0.71)
    assert matcher.match(np.array([0.71, 0.7, 0])) == ("a", 0.71)
    assert matcher.match(np.array([0.6, 0, 0.8])) == ("b", 0.8)


def test_an_emptied_gallery_names_nobody():
    matcher = Matcher(crowd(1).without(["p0"]), FirstRow(), 0.01, -1)
    assert matcher.match(directions(1)[0]) == (None, None)
