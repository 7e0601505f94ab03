"""Graphs running in real worker processes."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from probes import checksum, pattern, read_log

from streamrect import Picture, StreamrectError
from streamrect.engine.config import Config, Settings
from streamrect.engine.graph import build_graph, find_sources
from streamrect.engine.supervisor import run_graph


@pytest.fixture(autouse=True)
def nothing_left_behind(tmp_path, monkeypatch):
    processes, popen = [], subprocess.Popen

    def spawn(*arguments, **options):
        processes.append(popen(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", spawn)
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.setattr(tempfile, "tempdir", folder)
        descriptors = len(list(Path("/dev/fd").iterdir()))
        yield
        assert list(Path(folder).iterdir()) == []
        assert len(list(Path("/dev/fd").iterdir())) <= descriptors
    assert processes
    assert all(process.returncode is not None for process in processes)


def stage(kind, after=(), **keys):
    return {"use": f"probes:{kind}", "after": after, **keys}


def run(out_dir, stages, inputs=("a",), **settings):
    graph = build_graph(Config(settings=Settings(**settings), stages=stages))
    return run_graph(graph, find_sources(graph, inputs), out_dir)


def chain(middle, **source):
    return {
        "source": stage("Patterns", **source),
        "middle": {**middle, "after": "source", "worker": "second"},
        "log": stage("Log", "middle"),
    }


def random_graph(rng):
    """Two sources that merge, and a random tree after them with a log on every stage."""
    sides = [rng.choice([1, 17, 64, 150]) for _ in range(3)]
    frames = rng.randint(1, 50)

    def worker():
        return rng.randrange(3)

    stages = {
        "left": stage("Patterns", inputs=["a", "b"], frames=frames, sides=sides, worker=worker()),
        "right": stage("Patterns", inputs=["c"], frames=frames, sides=sides, worker=worker()),
    }
    paths = {("left", "right"): []}
    for mark in range(rng.randint(2, 6)):
        after = rng.choice(list(paths))
        name = f"step{mark}"
        stages[name] = stage(
            rng.choice(["Step", "Step", "SharedStep"]),
            after,
            mark=mark,
            hold=rng.choice([0, 0, 3, 40]),
            delay_ms=rng.choice([0, 0, 1]),
            invert=rng.random() < 0.3,
            worker=worker(),
        )
        stages[f"log{mark}"] = stage("Log", name, name=name, worker=worker())
        paths[(name,)] = [*paths[after], stages[name]]
    del paths["left", "right"]
    return stages, paths, frames, sides


@pytest.mark.parametrize("seed", range(8))
def test_any_graph_delivers_every_frame_in_order_and_untouched_by_other_branches(tmp_path, seed):
    rng = random.Random(seed)
    stages, paths, frames, sides = random_graph(rng)
    placement = "one" if seed == 0 else "auto"
    status = run(tmp_path, stages, (), placement=placement, queue_mb=rng.choice([0.02, 0.2, 64]))

    assert status.frames == 3 * frames
    for (name,), steps in paths.items():
        lines = read_log(tmp_path / name)
        for source in "abc":
            expected = []
            for index in range(frames):
                picture = pattern(source, index, sides[index % 3])
                if sum(step["invert"] for step in steps) % 2:
                    picture = Picture(~picture.y, ~picture.u, ~picture.v)
                marks = [step["mark"] for step in steps]
                expected.append((index, index == frames - 1, marks, checksum(picture)))
            assert expected == [
                (line["index"], line["last"], line["marks"], line["checksum"])
                for line in lines
                if line["source"] == source
            ]


def test_declared_lookahead_keeps_every_frame_in_shared_memory(tmp_path):
    run(tmp_path, chain(stage("Step", hold=30), frames=200, sides=[256]), queue_mb=0.5)
    assert [line["shared"] for line in read_log(tmp_path / "log")] == [True] * 200


def test_a_stage_that_hoards_frames_overflows_the_pool_without_stalling(tmp_path):
    run(tmp_path, chain(stage("Hoard"), frames=60, sides=[256]), queue_mb=0.5)
    lines = read_log(tmp_path / "log")
    assert [line["checksum"] for line in lines] == [
        checksum(pattern("a", i, 256)) for i in range(60)
    ]
    assert 0 < sum(line["shared"] for line in lines) < 15


def test_a_slow_stage_holds_the_source_back_by_bytes(tmp_path):
    frame_mb = 1.5 * 256 * 256 / 2**20
    run(tmp_path, chain(stage("Step", delay_ms=3), frames=60, sides=[256]), queue_mb=5 * frame_mb)
    lines = read_log(tmp_path / "log")
    # The source reads one frame beyond its credit, to know which is the last.
    for line, later in zip(lines, lines[6:], strict=False):
        assert later["time_s"] > line["seen_s"]


def test_a_frame_far_bigger_than_the_queue_passes(tmp_path):
    run(tmp_path, chain(stage("Step"), frames=3, sides=[16, 6000]), queue_mb=1)
    assert read_log(tmp_path / "log")[1]["checksum"] == checksum(pattern("a", 1, 6000))


def test_each_of_many_sources_gets_an_instance_of_its_own(tmp_path):
    names = [f"still{number}" for number in range(1000)]
    status = run(tmp_path, chain(stage("Step", hold=8), frames=1), names)
    assert status.counts["middle"] == {"instances": 1000}
    assert [(line["source"], line["last"]) for line in read_log(tmp_path / "log")] == [
        (name, True) for name in names
    ]


@pytest.mark.parametrize(
    ("kind", "indices"), [("EvenOnly", [0, 2, 3]), ("Twice", [0, 0, 1, 1, 2, 2, 3, 3])]
)
def test_a_source_ends_with_exactly_one_last_frame(tmp_path, kind, indices):
    run(tmp_path, chain(stage(kind), frames=4), placement="one")
    lines = read_log(tmp_path / "log")
    assert [line["index"] for line in lines] == indices
    assert [line["last"] for line in lines] == [False] * (len(indices) - 1) + [True]


def test_a_source_that_breaks_is_ended_and_the_next_is_read(tmp_path):
    status = run(tmp_path, chain(stage("Step"), break_after=2), ["a", "b"])
    assert status.problems == ["a broke", "b broke"]
    assert [line["last"] for line in read_log(tmp_path / "log")] == [False, True, False, True]


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raise", "stage middle failed on frame 5 of a: ValueError: two lines \\(--verbose"),
        ("start", "stage middle failed on frame 0 of a: ValueError: no start"),
        ("flush", "stage middle failed on frame 19 of a: ValueError: no flush"),
        ("scribble", "stage middle failed .* read-only"),
        ("unsendable", "stage middle failed .* a frame cannot carry"),
        ("kill", "the worker that runs middle was ended by signal 9"),
        ("exit", "the worker that runs middle exited with status 1: gave up"),
    ],
)
def test_a_fault_ends_the_run_with_the_stage_and_the_cause(tmp_path, how, message):
    stages = chain(stage("Fault", how=how))
    stages["log"]["worker"] = "source"
    with pytest.raises(StreamrectError, match=message):
        run(tmp_path, stages)


def test_pixels_are_read_only_within_one_worker_too(tmp_path):
    with pytest.raises(StreamrectError, match="read-only"):
        run(tmp_path, chain(stage("Fault", how="scribble")), placement="one")


def test_workers_start_from_a_script_without_a_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys, pathlib; sys.path.append({str(Path(__file__).parent)!r})\n"
        "from test_engine import chain, run, stage\n"
        "print(run(pathlib.Path(), chain(stage('Step'))).counts['log'])\n"
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("{'lines': 20}\n", "")


def test_tracks_that_end_on_a_dropped_frame_end_on_the_next(tmp_path):
    stages = {
        "source": stage("Patterns", frames=6),
        "ends": stage("EndsTracks", "source"),
        "drop": stage("EvenOnly", "ends"),
        "hold": stage("Step", "drop", hold=2),
        "log": stage("Log", "hold"),
    }
    run(tmp_path, stages)
    assert [line["ends"] for line in read_log(tmp_path / "log")] == [[0], [1, 2], [3, 4], [5]]
