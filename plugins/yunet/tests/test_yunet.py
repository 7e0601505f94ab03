import os
import shutil
from pathlib import Path

import pytest

from streamrect import Pipeline
from streamrect.testing import StageContract

plugin = pytest.importorskip("streamrect_yunet", reason="needs `pip install ./plugins/yunet`")
ROOT = Path(__file__).parents[3]


@pytest.fixture(autouse=True)
def model(tmp_path_factory, monkeypatch):
    """A folder of weights with the data sets' copy of YuNet, so that nothing is downloaded."""
    data = Path(os.environ.get("STREAMRECT_DATA", ROOT.parent / "shared/data"))
    if not (copy := data / "models" / plugin.MODEL.member).exists():
        pytest.skip(f"needs {copy}")
    next(Pipeline().read(ROOT / "samples/turning.mp4"))  # which fetches the default weights
    folder = shutil.copytree(
        plugin.MODEL.path().parent,
        tmp_path_factory.mktemp("w") / "weights",
        ignore=shutil.ignore_patterns("*.dat"),
    )
    shutil.copy(copy, folder)
    monkeypatch.setenv("STREAMRECT_MODELS", str(folder))
    return data


class TestContract(StageContract):
    stage = plugin.YuNet


def test_it_finds_the_tracks_that_the_default_finds():
    short = Pipeline().set("source", duration_s=2).without("estimate")
    runs = (
        each.read(ROOT / "samples/turning.mp4")
        for each in (short, short.set("detect", use="yunet"))
    )
    for usual, own in zip(*runs, strict=True):
        assert [face.track for face in own.faces] == [face.track for face in usual.faces] == [1, 2]
        assert own.faces[0].box_xywh == pytest.approx(usual.faces[0].box_xywh, abs=8)


def test_it_finds_real_faces_and_none_in_nature(model):
    pipeline = Pipeline().set("detect", use="yunet").without("estimate")
    portraits = sorted((model / "aflw2000/files").iterdir())[::20]
    assert sum(bool(frame.faces) for frame in pipeline.read(*portraits)) >= 0.9 * len(portraits)
    assert not any(frame.faces for frame in pipeline.read(model / "no-face"))
