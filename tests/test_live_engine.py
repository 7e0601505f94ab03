"""Live sources in real worker processes: what is dropped, and what a break looks like."""

from collections import Counter
from itertools import pairwise

import pytest
from probes import read_log

from streamrect.engine.config import Config, Settings
from streamrect.engine.graph import build_graph, find_sources
from streamrect.engine.supervisor import run_graph


def run(out_dir, cameras, middle, **source):
    stages = {
        "source": {"use": "live_probes:Tickers", **source},
        "middle": {**middle, "after": "source", "worker": "second"},
        "log": {"use": "live_probes:FrameLog", "after": "middle"},
    }
    graph = build_graph(Config(settings=Settings(live_frames=2), stages=stages))
    return run_graph(graph, find_sources(graph, cameras), out_dir), read_log(out_dir / "log")


def test_overload_is_shared_fairly_counted_and_never_queued(tmp_path):
    cameras = ["1", "2", "3"]
    status, lines = run(tmp_path, cameras, {"use": "live_probes:Slow"}, frames=900)
    frames = [line for line in lines if line["index"] >= 0]

    assert status.frames == len(frames)
    assert status.losses == {"dropped": 2700 - len(frames), "corrupt": 270}
    for name in cameras:
        numbers = [line["index"] for line in frames if line["source"] == name]
        assert all(a < b for a, b in pairwise(numbers))
        assert numbers[-1] == 899
    # Until the fastest has sent all it has, each gets the same share, whatever its rate.
    contended = frames[: next(n for n, line in enumerate(frames) if line["index"] == 899)]
    shares = Counter(line["source"] for line in contended)
    assert min(shares[name] for name in cameras) >= len(contended) // 4
    # No frame was read before the slow stage had started, or waited behind a queue.
    assert min(line["time_s"] for line in frames) > float((tmp_path / "started").read_text())
    ahead = [
        sum(each["time_s"] < other["seen_s"] < each["seen_s"] for other in frames)
        for each in frames
    ]
    assert sorted(ahead)[len(ahead) * 3 // 4] <= 3


@pytest.mark.parametrize("middle", ["probes:Step", "probes:SharedStep"])
def test_each_break_is_told_once_and_in_order_through_a_stage_that_looks_ahead(tmp_path, middle):
    status, lines = run(tmp_path, ["5"], {"use": middle, "hold": 2}, frames=10, break_every=4)
    numbers = [line["index"] for line in lines]
    assert [before for before, number in pairwise(numbers) if number == -1] == [3, 7, 9]
    # A camera that keeps dropping out is tried less and less often.
    resumed_s = [b["time_s"] - a["time_s"] for a, b in pairwise(lines) if a["index"] == -1]
    assert resumed_s[0] >= 0.125
    assert resumed_s[1] >= 0.25
    assert [line["last"] for line in lines] == [False] * (len(lines) - 1) + [True]
    assert status.frames + status.losses.get("dropped", 0) == 10
    assert (status.states, status.problems) == ({"5": "connected, 16x16"}, [])
