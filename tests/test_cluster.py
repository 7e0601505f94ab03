"""`--cluster`, on real nodes."""

import json
import os
import signal
import time
from importlib.metadata import version
from pathlib import Path

import pytest
from clusters import cluster_of
from harness import family
from live import Run
from rtsp import PASSWORD, Server, free_port, write_clip
from staged import room, with_person
from test_lanes import long_clip, scene
from test_web import get

from streamrect import (
    OutageEvent,
    Pipeline,
    PoseEvent,
    SourceInfo,
    Subscriber,
    TrackEndEvent,
    encode_image,
)
from streamrect.engine.inline import Outlet
from streamrect.outputs.video import frame_times_s
from streamrect.run_folder import MARKER
from streamrect.weights import fetch

pytestmark = pytest.mark.ray
S3_PORT = free_port()
AWS = {
    "ENDPOINT_URL": f"http://127.0.0.1:{S3_PORT}",
    "ACCESS_KEY_ID": "a",
    "SECRET_ACCESS_KEY": "b",
    "EC2_METADATA_DISABLED": "true",
}


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch, cluster_of() as cluster:
        for name, value in AWS.items():
            patch.setenv(f"AWS_{name}", value)
        with patch.context() as bare:  # Nodes start without weights, and could not fetch any.
            bare.setenv(
                "STREAMRECT_MODELS", str(Path(cluster.head_node.get_session_dir_path(), "models"))
            )
            cluster.grow()
            cluster.grow()
        yield cluster


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """Its folder, and its run on this machine."""
    folder = tmp_path_factory.mktemp("batch")
    (folder / "in/x").mkdir(parents=True)
    for name in ("a.png", "x/a.png", "z.png"):
        (folder / "in" / name).write_bytes(encode_image(scene(0), ".png"))
    for name in ("b.mp4", "c.mkv"):
        long_clip(folder / "in" / name, scene)
    (folder / "in/bad.jpg").write_text("no picture")
    with Run(folder, folder / "in") as local:
        assert local.wait() == 1
    return folder / "in", local


def stored(out):
    return {str(p.relative_to(out)): p.read_bytes() for p in out.glob("faces*/**/*.png")} | {
        "lines": (out / "faces.jsonl").read_bytes()
    }


def kill(cluster, node):
    for pid in family(node.all_processes["raylet"][0].process.pid)[1:]:
        os.kill(pid, signal.SIGKILL)
    cluster.remove_node(node, allow_graceful=False)


def test_a_batch_gives_the_same_files_as_on_one_machine(cluster, batch, tmp_path):
    inputs, local = batch
    with Run(tmp_path, inputs, "--cluster", cluster.address) as run:
        assert run.wait() == 1, run.said
    assert stored(run.out) == stored(local.out)
    summary, own = (next(s for s in r.said.splitlines() if " tracks, " in s) for r in (local, run))
    assert own.partition(" in ")[0] == summary.partition(" in ")[0]
    assert run.said.count("bad.jpg") == 1
    videos = [
        {p.name: len(frame_times_s(p)) for p in r.out.glob("annotated/*")} for r in (run, local)
    ]
    assert videos[0] == videos[1]


def test_and_in_parts_with_a_node_killed_half_way(cluster, batch, tmp_path):
    inputs, local = batch
    with Run(tmp_path, inputs, "--cluster", cluster.address, "--without=annotate") as run:
        done = run.until(lambda: len(lines := run.lines()) > 20 and lines, every_s=0.02)
        kill(cluster, next(iter(cluster.worker_nodes)))
        assert (len(done) < 300, run.wait()) == (True, 1), run.said
    cluster.grow()
    assert stored(run.out) == stored(local.out)


def test_a_rerun_skips_what_is_finished_and_buckets_serve_as_folders(cluster, batch, tmp_path, s3):
    inputs, local = batch
    s3.put(f"{inputs}/", "s3://faces/in", recursive=True)
    arguments = "s3://faces/in", "--cluster", cluster.address, "--out=s3://faces/out"
    with Run(tmp_path, *arguments, out=None) as run:
        run.until(
            lambda: any(p.stat().st_size > 100_000 for p in tmp_path.glob("runs/*/faces.jsonl"))
        )
        assert run.stop() == 1
    with Run(tmp_path, *arguments, "--resume", "--log-json", out=None) as again:
        assert again.wait() == 1, again.said
    assert json.loads(again.said.splitlines()[-1])["counts"]["frames"] < 403
    lines = list(map(json.loads, s3.cat("faces/out/faces.jsonl").splitlines()))
    assert [(line["source"][14:], line["frame"]) for line in lines] == sorted(
        (str(Path(line["source"]).relative_to(inputs)), line["frame"]) for line in local.lines()
    )
    assert len(s3.ls("faces/out/annotated")) == 5
    for flag in ("--resume", "--overwrite"):
        with Run(tmp_path, "s3://faces/in/a.png", arguments[-1], flag, out=None) as other:
            assert (other.wait(), "is not empty" in other.said) == (2, True)
    assert len(s3.cat("faces/out/faces.jsonl").splitlines()) == len(lines)
    assert len(s3.ls("faces/out/faces")) == len(list(local.out.glob("faces/*")))


@pytest.fixture
def s3():
    server = pytest.importorskip("moto.server").ThreadedMotoServer(
        "127.0.0.1", S3_PORT, verbose=False
    )
    server.start()
    bucket = pytest.importorskip("s3fs").S3FileSystem(use_listings_cache=False)
    bucket.mkdir("faces")
    yield bucket
    server.stop()


def test_a_node_says_which_path_it_does_not_see(tmp_path, monkeypatch):
    pytest.importorskip("ray")
    from streamrect.cluster import nodes, orders, split

    monkeypatch.chdir(tmp_path)
    graph = split.split(Pipeline().graph()).near_with(Outlet)
    source = SourceInfo(name=str(tmp_path / "a.mp4"), kind="video")
    order = orders.order_for(graph, "source", [source], str(tmp_path), alone=True).encode()
    weights = [b""] * len(graph.weights())
    fetch(graph.weights())
    for missing, fault in {source.name: "inputs must be", MARKER: "--out must be"}.items():
        assert fault in nodes._check_node(order, weights, version("streamrect"))
        Path(missing).touch()
    assert nodes._check_node(order, weights, version("streamrect")) == ""


def test_a_wrong_address_is_told(cluster, batch, tmp_path):
    with Run(tmp_path, batch[0], f"--cluster=127.0.0.1:{free_port()}") as run:
        assert (run.wait(), "cannot join the cluster" in run.said) == (1, True)


def test_a_node_that_lacks_a_plugin_is_named_before_any_work(cluster, batch, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/own_probe.py").write_text(Path(__file__).with_name("probes.py").read_text())
    arguments = batch[0], "--cluster", cluster.address, "--with=own_probe:Step"
    with Run(tmp_path, *arguments, PYTHONPATH=str(tmp_path / "site")) as run:
        assert run.wait() == 1
    assert run.said.count("the node ") == run.said.count("cannot load own_probe:Step") == 2
    assert run.lines() == []


@pytest.mark.parametrize("fault", ["dies", "freezes"])
def test_cameras_move_when_their_node_is_lost(cluster, tmp_path, fault):
    pictures, port, web = (
        [with_person(room(320, 180), "left", 160, 80, 70)] * 10,
        free_port(),
        free_port(),
    )
    with Server(tmp_path, password=PASSWORD) as server:
        clip = write_clip(tmp_path / "a.mp4", pictures, rate_hz=5, keyframe_every=5)
        names = [server.play(name, clip) for name in ("door", "yard")]
        urls = [server.url(name, login=True) for name in ("door", "yard")]
        settings = f"--publish={port}", "--set=zmq.pose=true", f"--set=web.address={web}"
        with (
            Run(tmp_path, *urls, "--cluster", cluster.address, *settings) as run,
            Subscriber(port, timeout_s=60) as events,
        ):
            run.until(lambda: all(run.lines(name) for name in names))
            run.until(lambda: get(web, "/state") and get(web, "/picture/1")[0] == 200)
            assert get(web, "/metrics")[1].count("streamrect_camera_up{") == 2
            node = next(
                n
                for n in cluster.worker_nodes
                if len(family(n.all_processes["raylet"][0].process.pid)) > 6
            )
            everyone = family(node.all_processes["raylet"][0].process.pid)
            lost_s = time.monotonic()
            if fault == "dies":
                kill(cluster, node)
            for pid in everyone if fault == "freezes" else ():
                os.kill(pid, signal.SIGSTOP)
            heard = []
            for event in events:
                heard.append(event)
                moved = [each.source for each in heard if isinstance(each, OutageEvent)]
                if isinstance(event, PoseEvent) and event.source in moved:
                    break
            print(f"back after {time.monotonic() - lost_s:.1f} s")
            for pid in (
                everyone if fault == "freezes" else ()
            ):  # The old copy wakes up, and lingers.
                os.kill(pid, signal.SIGCONT)
            count = len(run.lines())
            run.until(lambda: len(run.lines()) > count + 20)
            assert run.stop() == 0, run.said
    if fault == "dies":
        cluster.grow()
    assert any(isinstance(each, TrackEndEvent) and each.frontal for each in heard)
    for name in names:
        numbers = [line["frame"] for line in run.lines(name)]
        assert numbers == sorted(set(numbers))
    tracks = [face["track"] for line in run.lines(moved[0]) for face in line["faces"]]
    assert (tracks == sorted(tracks), tracks[-1]) == (True, 2)
    logs = Path(cluster.head_node.get_logs_dir_path()).rglob("*")
    encoded = urls[0].split(":")[2].partition("@")[0]
    texts = [run.said, *(path.read_text(errors="replace") for path in logs if path.is_file())]
    assert not any(PASSWORD in text or encoded in text for text in texts)
