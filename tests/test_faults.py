"""Killed workers and runs, full disks, and input past the limits."""

import json
import os
import random
import resource
import signal
import stat
import struct
import subprocess
import sys
import time
import zlib
from itertools import pairwise
from pathlib import Path

import av
import pytest
from footage import ramp, write_video
from harness import family
from live import Run
from rtsp import Server, write_clip
from staged import SAMPLE, room, with_person
from test_lanes import long_clip, scene

from streamrect import Pipeline
from streamrect.outputs.images import encode_image
from streamrect.outputs.video import frame_times_s
from streamrect.testing import sample_picture

COMMAND = sys.executable, "-m", "streamrect"
SLOW = "--with=probes:Step", "--set=step.delay_ms=12"


def workers_of(run):
    return family(run.process.pid)[2:]


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def assert_whole(out):
    text = (out / "faces.jsonl").read_text()
    assert text.endswith("\n")
    for line in map(json.loads, text.splitlines()):
        for entry in line["faces"] + line["tracks_ended"]:
            assert not entry["frontal"] or (out / entry["mask"]).read_bytes().endswith(
                b"IEND\xaeB`\x82"
            )


def test_a_cameras_workers_are_replaced_whether_killed_or_stuck(tmp_path):
    pictures = [with_person(room(320, 180), "left", 160, 80, 70)] * 10
    with Server(tmp_path) as server:
        url = server.play("door", write_clip(tmp_path / "a.mp4", pictures, keyframe_every=5))
        with Run(tmp_path, url, "--set=stuck_s=3", "--log-json", "--with=csv") as run:
            faults = [
                (0, signal.SIGKILL),
                (2, signal.SIGKILL),
                (1, signal.SIGSTOP),
                (-1, signal.SIGKILL),
            ]
            for count, (victim, number) in enumerate(faults, 1):
                run.until(
                    lambda n=count: any(
                        f["track"] >= n for each in run.lines() for f in each["faces"]
                    )
                )
                os.kill(family(run.process.pid)[2 + victim], number)
            run.until(lambda: any(f["track"] > 4 for each in run.lines() for f in each["faces"]))
            assert run.stop() == 0, run.said
    lines, counts = run.lines(), json.loads(run.said.splitlines()[-1])["counts"]
    assert all(a["frame"] < b["frame"] and a["time_s"] < b["time_s"] for a, b in pairwise(lines))
    tracks = [face["track"] for line in lines for face in line["faces"]]
    assert (tracks == sorted(tracks), counts["restarts"], "was stuck for 3 s" in run.said) == (
        True,
        4,
        True,
    )
    assert counts["lost"] > 0
    assert counts["frames"] + counts["lost"] + counts["dropped"] == lines[-1]["frame"] + 1
    # Each time, the sink may have held one frame that was counted and not yet written.
    assert counts["frames"] - counts["restarts"] <= len(lines) <= counts["frames"] + counts["lost"]
    assert all(
        (run.out / f["frontal"]).exists() for each in lines for f in each["faces"] if f["frontal"]
    )
    assert list(run.out.rglob("*.open.mp4")) == []


@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGKILL, "signal 9"), (signal.SIGSTOP, "stuck")]
)
def test_on_a_file_that_ends_the_run_and_what_was_done_is_kept(tmp_path, number, cause):
    with Run(tmp_path, SAMPLE, *SLOW, "--set=stuck_s=3") as run:
        run.until(lambda: len(run.lines()) > 20)
        os.kill(workers_of(run)[0], number)
        assert run.wait() == 1
    assert (run.said.count("\n"), cause in run.said, "runs source" in run.said) == (1, True, True)
    assert_whole(run.out)
    assert len(frame_times_s(run.out / "annotated.mp4")) >= 20
    assert (run.out / "report.html").exists()


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    """Its folder, and the run that nothing disturbed."""
    folder = tmp_path_factory.mktemp("batch")
    (folder / "in").mkdir()
    (folder / "in/a.png").write_bytes(encode_image(scene(0), ".png"))
    long_clip(folder / "in/b.mp4", scene)
    (folder / "in/c.png").write_bytes(encode_image(scene(60), ".png"))
    with Run(folder, folder / "in", "--with=csv") as run:
        assert run.wait() == 0
    return folder / "in", run


def outline(lines):
    entries = ("faces", "tracks_ended")
    keys = "track", "box_xywh", "first_frame", "last_frame", "frontal"
    return [
        (
            line["source"],
            line["frame"],
            [[e.get(k) for k in keys] for n in entries for e in line[n]],
        )
        for line in lines
    ]


@pytest.mark.parametrize(
    ("after", "number"), [(10, signal.SIGKILL), (140, signal.SIGKILL), (70, signal.SIGINT)]
)
def test_a_run_that_is_killed_leaves_whole_files_and_can_be_resumed(batch, tmp_path, after, number):
    (inputs, whole), arguments = batch, (batch[0], "--with=csv", *SLOW)
    (tmp_path / "t").mkdir()
    with Run(tmp_path, *arguments, TMPDIR=str(tmp_path / "t")) as run:
        run.until(lambda: len(run.lines()) > after, every_s=0.02)
        everyone = family(run.process.pid)
        run.stop(number)
    while not all(map(is_gone, everyone)):
        time.sleep(0.02)
    assert list((tmp_path / "t").iterdir()) == []
    assert_whole(run.out)
    done = len(run.lines())
    assert len(frame_times_s(run.out / "annotated/b.mp4")) >= done - 50

    with Run(tmp_path, inputs, "--resume") as other:
        assert (other.wait(), "other inputs or settings" in other.said) == (2, True)
    with Run(tmp_path, *arguments, "--resume") as again:
        assert again.wait() == 0, again.said
    assert outline(again.lines()) == outline(whole.lines())
    assert int(again.said.split()[0]) <= 202 - (done - 50) // 50 * 50
    names = [sorted(p.relative_to(r.out) for p in r.out.rglob("*")) for r in (again, whole)]
    assert names[0] == names[1]
    with av.open(again.out / "annotated/b.mp4") as video:
        assert [frame.time for frame in video.decode()] == [n / 2 for n in range(200)]
    assert "202 frames · 5 tracks" in (again.out / "report.html").read_text()
    assert len((again.out / "faces.csv").read_text().splitlines()) == len(
        (whole.out / "faces.csv").read_text().splitlines()
    )


def test_a_second_run_cannot_take_a_folder_that_is_in_use(tmp_path):
    with Run(tmp_path, SAMPLE, *SLOW) as run:
        run.until(run.lines)
        command = [*COMMAND, "run", SAMPLE, "--out", run.out, "--overwrite"]
        second = subprocess.run(command, capture_output=True, text=True)
        assert (second.returncode, "another run is writing" in second.stderr) == (2, True)
        assert run.lines()[0]["frame"] == 0


def test_no_other_user_can_reach_the_sockets_or_the_frames(tmp_path):
    (tmp_path / "t").mkdir()
    with Run(tmp_path, SAMPLE, *SLOW, TMPDIR=str(tmp_path / "t")) as run:
        folders = run.until(
            lambda: [p.stat() for p in (tmp_path / "t").glob("streamrect-*") if p.is_dir()], 0
        )
        assert stat.S_IMODE(folders[0].st_mode) == 0o700
        run.until(run.lines)
        assert list((tmp_path / "t").iterdir()) == []
        links = [str(fd.readlink()) for fd in Path(f"/proc/{workers_of(run)[0]}/fd").iterdir()]
    nameless = "/memfd:streamrect" if hasattr(os, "memfd_create") else str(tmp_path / "t")
    assert any(link.startswith(nameless) and link.endswith(" (deleted)") for link in links)
    assert not any(link.startswith("/dev/shm") for link in links)


def confined(tmp_path, mounts, *arguments):
    """The command, after some mounts of its own. What it leaves in `disk` is copied to `left`."""
    (tmp_path / "disk").mkdir()
    script = f'{mounts} || exit 99; "$@"; status=$?; cp -r disk left; exit $status'
    command = ["unshare", "-rm", "sh", "-c", script, "sh", *COMMAND, "run", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if done.returncode == 99 or done.stderr.startswith("unshare"):
        pytest.skip("needs a mount namespace of its own")
    return done


@pytest.mark.parametrize("without", ["annotate", "report"])
def test_a_full_disk_gets_one_message_and_leaves_whole_lines(tmp_path, without):
    mounts = "mount -t tmpfs -o size=300k none disk"
    done = confined(tmp_path, mounts, SAMPLE, "--out=disk/out", f"--without={without}")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert "No space left on device" in done.stderr
    assert_whole(tmp_path / "left/out")


def test_a_read_only_folder_gets_one_message(tmp_path):
    done = confined(tmp_path, "mount -t tmpfs -o ro none disk", SAMPLE, "--out=disk")
    assert (done.returncode, done.stderr.count("\n"), "Read-only" in done.stderr) == (1, 1, True)


def test_a_tiny_dev_shm_is_no_matter(tmp_path):
    mounts = "mount -t tmpfs -o size=64k none /dev/shm"
    assert confined(tmp_path, mounts, SAMPLE, "--duration=1", "--out=disk/out").returncode == 0


def test_a_run_that_got_nowhere_does_not_block_its_folder(tmp_path):
    write_video(tmp_path / "a.mp4", ramp(3))
    with Run(tmp_path, "a.mp4", "--with=probes:Fault", "--set=fault.how=start") as run:
        assert run.wait() == 1
    with Run(tmp_path, "a.mp4") as run:
        assert run.wait() == 0, run.said


def png_of_zeros(side_px):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = struct.pack(">IIBBBBB", side_px, side_px, 8, 2, 0, 0, 0)
    rows = zlib.compress(bytes(1 << 20))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", head) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.png", lambda: png_of_zeros(16_000), "250 megapixels"),
        ("a.png", lambda: png_of_zeros(2**30), "250 megapixels"),
        ("a.toml", lambda: b"#" * 5_000_000, "4 MB"),
        ("a.toml", lambda: b"a = " + b"[" * 100_000, "too deeply"),
        ("a.toml", lambda: b"".join(b"[s%d]\n" % n for n in range(100_000)), "the limit is 256"),
    ],
)
def test_input_past_a_limit_is_refused_under_a_cap(tmp_path, name, content, message):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (700 << 20, 700 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (15, 15))

    (tmp_path / name).write_bytes(content())
    command = [*COMMAND, "run", *([SAMPLE, "--config"] if name == "a.toml" else []), name]
    done = subprocess.run(command, cwd=tmp_path, preexec_fn=cap, capture_output=True, text=True)
    assert (done.stderr.count("\n"), message in done.stderr) == (1, True), done.stderr


def test_no_name_leads_out_of_the_folder(tmp_path):
    rng = random.Random(0)
    parts = ["..", "/", "\\", ".", "~", "a", "%d", ":", "C:", " ", "ü", "/etc/"]
    names = {"../../up", "/tmp/abs", *("".join(rng.choices(parts, k=4)) + "x" for _ in range(12))}
    for number, name in enumerate(sorted(names)):
        with Pipeline().open(name, out=tmp_path / f"deep/down/{number}") as session:
            session.push(sample_picture())
        files = [path for path in (tmp_path / f"deep/down/{number}").rglob("*") if path.is_file()]
        assert sorted(path.suffix for path in files) == [
            "",
            ".html",
            ".jsonl",
            ".mp4",
            *[".png"] * 3,
        ]
    assert len(list((tmp_path / "deep").iterdir())) == len(list(tmp_path.iterdir())) == 1
