"""Heads to full profile: one track, a smooth hand-over, and the trainers of the default models."""

from importlib.util import find_spec

import numpy as np
import pytest
from harness import run_records
from hypothesis import given, settings
from hypothesis import strategies as st
from recognizing import call
from staged import SAMPLE, analyse, tracks

from streamrect.errors import UsageError
from streamrect.face import layers, sides
from streamrect.face.light import load_light
from streamrect.face.reading import load_profile
from streamrect.face.relighter import load_relighter
from streamrect.frame import Light, Pose
from streamrect.storage import save_arrays
from streamrect.training.ict import load_ict
from streamrect.training.people import invent_person
from streamrect.training.scene import Sitter, cluttered_backdrop, render
from streamrect.training.skins import SkinModel

needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs the `train` extra")
YAWS_DEG = np.arange(-90, 91, 2)


@pytest.fixture(scope="module")
def turn(data):
    ict, rng = load_ict(data / "heads/ict"), np.random.default_rng(7)
    person = invent_person(ict, SkinModel.load().draw(rng), rng)
    backdrop = cluttered_backdrop((320, 240), rng)
    sitters = (Sitter(person, Pose(yaw_deg, 5, 0), (160, 115), 90) for yaw_deg in YAWS_DEG)
    return analyse(
        [render(ict, [each], Light(20, 20, 0.6), backdrop) for each in sitters], "estimate"
    )


def test_a_track_holds_from_one_profile_to_the_other(turn):
    assert tracks(turn) == [(0, len(YAWS_DEG) - 1)]
    assert all(len(frame.faces) == 1 for frame in turn)


def test_the_hand_over_does_not_show_in_a_slow_turn(turn):
    faces = [frame.faces[0] for frame in turn]
    errors_deg = [face.pose.yaw_deg for face in faces] - YAWS_DEG
    assert np.abs(errors_deg).mean() < 3
    assert np.abs(np.diff(errors_deg)).max() < 3.5
    nose_px = np.array([face.landmarks.points_px[4, :2] for face in faces])
    assert np.abs(np.diff(nose_px, 2, axis=0)).max() < 3


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32 - 1))
def test_folding_halving_and_bands_lose_nothing(seed):
    levels = np.random.default_rng(seed).random((96, 96, 3), np.float32)
    assert np.array_equal(sides.unfolded(sides.folded(levels)), levels)
    assert np.array_equal(layers.doubled(layers.halved(levels[None]))[0], levels)
    assert np.allclose(sum(sides.bands(levels)), levels, atol=1e-5)


@needs_torch
def test_a_run_convolves_as_training_does():
    import torch

    from streamrect.training.relight.course import convolve

    rng = np.random.default_rng(0)
    cells = rng.random((2, 5, 4, 3), np.float32)
    weights = {"a": rng.random((27, 2), np.float32), "a_bias": rng.random(2, np.float32)}
    trained = convolve({k: torch.tensor(w) for k, w in weights.items()}, "a", torch.tensor(cells))
    assert np.allclose(layers.convolve(weights, "a", cells), trained, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "load"),
    [
        ("profile", load_profile),
        ("light", load_light),
        ("relight", load_relighter),
        ("sides", sides.load_sides),
    ],
)
def test_an_incomplete_model_is_named(tmp_path, kind, load):
    save_arrays(tmp_path / "own.npz", kind, 1, {})
    with pytest.raises(UsageError, match=r"own\.npz: .* has no"):
        load(str(tmp_path / "own.npz"))


def some_of_london(data, folder, count):
    folder.mkdir()
    for picture in sorted((data / "london/files").iterdir())[: 10 * count]:
        (folder / picture.name).symlink_to(picture)
    return folder


@needs_torch
def test_models_trained_by_the_commands_run(data, tmp_path):
    ict = f"--ict={data / 'heads/ict'}"
    london = f"--london={some_of_london(data, tmp_path / 'london', 5)}"
    commands = {
        "estimate.light": [ict, "--heads=2"],
        "frontalize.relight": [ict, london, "--steps=3"],
        "frontalize.sides": [london],
    }
    own = []
    for option, arguments in commands.items():
        call("train", option.partition(".")[2], *arguments, "--out", tmp_path / option)
        own.append(f"--set={option}_model={tmp_path / option}")
    runs = [tmp_path / "own", tmp_path / "shipped"]
    mine, usual = (
        run_records([SAMPLE], run, "--duration=0.1", *chosen)[0]["faces"][0]
        for run, chosen in zip(runs, (own, []), strict=True)
    )
    assert mine["light"] != usual["light"]
    assert (runs[0] / mine["frontal"]).read_bytes() != (runs[1] / usual["frontal"]).read_bytes()


@needs_torch
def test_profile_training_carries_on_from_its_work_folder(data, tmp_path):
    command = ["train", "profile", "--ict", data / "heads/ict", "--renders=12", "--hold-out"]
    command += ["--london", some_of_london(data, tmp_path / "london", 2)]
    command += ["--backdrops", data / "no-face", "--work", tmp_path / "work"]
    models = [tmp_path / "first.npz", tmp_path / "again.npz"]
    for model in models:
        call(*command, "--out", model)
    first, again = (load_profile(str(model)) for model in models)
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not list(tmp_path.glob("work/*/person-1"))


def test_too_few_side_views_are_refused(data, tmp_path):
    london = some_of_london(data, tmp_path / "london", 2)
    refused = call("train", "sides", "--london", london, "--out", tmp_path / "a.npz", status=2)
    assert "need more than 16" in refused.stderr
