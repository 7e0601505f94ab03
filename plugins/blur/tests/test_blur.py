from pathlib import Path

import numpy as np
import pytest

from streamrect import Pipeline, frontalize
from streamrect.testing import StageContract, run_stage, sample_frames

plugin = pytest.importorskip("streamrect_blur", reason="needs `pip install ./plugins/blur`")
SAMPLE = Path(__file__).parents[3] / "samples/turning.mp4"


class TestContract(StageContract):
    stage = plugin.Blur


def test_no_face_is_left_in_the_video_and_the_records_keep_their_shots(tmp_path):
    summary = Pipeline().add("blur").set("source", duration_s=2).run(SAMPLE, out=tmp_path)
    assert (summary.counts["tracks"], summary.counts["shots"] >= 4) == (2, True)
    again = list(Pipeline().without("estimate").read(tmp_path / "annotated.mp4"))
    assert [len(frame.faces) for frame in again] == [0] * summary.counts["frames"]


def test_it_comes_before_a_video_sink_of_any_name_and_before_the_api():
    pipeline = Pipeline().add("annotate.h264", "video").without("annotate").add("blur")
    assert [node.after for node in pipeline.graph().nodes if node.name == "video"] == [("blur",)]
    frame = next(Pipeline().add("blur", lookahead_frames=0).read(SAMPLE))
    assert frontalize(frame.picture.to_rgb()) == []


def test_a_face_is_hidden_before_it_is_found_and_after_it_is_lost():
    frames = sample_frames()
    x, y, width, height = map(int, frames[5].faces[0].box_xywh)
    for frame in frames[:5] + frames[7:]:
        frame.faces = []
    for frame in run_stage(plugin.Blur, frames):
        assert len(np.unique(frame.picture.y[y : y + height, x : x + width])) <= 16
