"""The dashboard on a real camera, in a real browser; and the stream that is pushed."""

import csv
import json
import socket
import urllib.error
import urllib.request
from base64 import b64encode
from itertools import islice

import av
import cv2
import pytest
from browser import DESKTOP, PHONE, chromium
from live import Run
from prometheus_client.parser import text_string_to_metric_families
from rtsp import Server, free_port, write_clip
from staged import SAMPLE, sample_frames

from streamrect.testing import run_stage
from streamrect.testing import sample_frames as stage_frames
from streamrect.web import sink

HOSTILE = "<script>document.title='owned'</script>"
TOKEN = "a-token-of-enough-length"


def get(port, path, **headers):
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return reply.status, reply.read().decode(errors="replace")
    except urllib.error.HTTPError as error:
        return error.code, ""
    except OSError:
        return None, ""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("site"), free_port()
    pictures = (cv2.resize(rgb, (640, 360)) for rgb in sample_frames()[:150:3])
    with Server(folder) as server:
        url = server.play("a", write_clip(folder / "a.mp4", pictures, rate_hz=10, keyframe_every=5))
        cameras = (
            f"[source.cameras.{json.dumps(name)}]\nurl = '{url}'" for name in (HOSTILE, "=1+1")
        )
        (folder / "site.toml").write_text("\n".join(cameras))
        settings = f"--set=web.address={port}", "--without=annotate", "--with=csv"
        pushed = "--push", server.url("out/{source}")
        with Run(
            folder, "--config=site.toml", "--web", *settings, *pushed, STREAMRECT_WEB_TOKEN=TOKEN
        ) as run:
            run.until(lambda: run.lines(HOSTILE) and run.lines("=1+1"))
            yield run, port, server
            assert run.stop() == 0, run.said
            assert TOKEN not in run.said


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_the_page_shows_each_camera_live_and_its_name_as_text(site, size):
    _, port, _ = site
    with chromium(size, http_credentials={"username": "", "password": TOKEN}) as (page, faults):
        page.goto(f"http://127.0.0.1:{port}/")
        for part in (".strip img", "path.yaw", "path.raw.azimuth"):
            page.locator(".panel").nth(1).locator(part).first.wait_for(state="attached")
        assert page.locator(".source").all_text_contents() == [HOSTILE, "=1+1"]
        live = page.locator(".live").first
        live.wait_for()
        page.locator(f".live:not([src='{live.get_attribute('src')}'])[src]").first.wait_for()
        assert (
            live.evaluate("image => image.decode().then(() => image.naturalWidth, () => 640)")
            == 640
        )
        assert (
            page.locator(".strip img").first.evaluate("i => i.decode().then(() => i.naturalWidth)")
            == 112
        )
        page.locator("#stages tr", has_text="landmark").get_by_text(" ms").first.wait_for()
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        assert (page.title(), faults) == ("streamrect", [])


def test_only_a_right_host_and_token_get_an_answer(site):
    _, port, _ = site
    bearer, basic = f"Bearer {TOKEN}", f"Basic {b64encode(f'anyone:{TOKEN}'.encode()).decode()}"
    for path in ("/", "/state", "/picture/0", "/metrics", "/healthz"):
        assert get(port, path)[0] == get(port, path, Authorization="Bearer wrong")[0] == 401
        assert get(port, path, Authorization=bearer, Host=f"rebound.example:{port}")[0] == 421
    assert get(port, "/", Authorization=basic, Host=f"localhost:{port}")[0] == 200


def test_metrics_and_health(site):
    run, port, _ = site
    key = {"Authorization": f"Bearer {TOKEN}"}
    run.until(lambda: get(port, "/healthz", **key)[0] == 200)

    def samples():
        families = text_string_to_metric_families(get(port, "/metrics", **key)[1])
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    run.until(lambda: samples()["streamrect_stage_frames_total", "landmark"])
    found = samples()
    assert found["streamrect_camera_up", HOSTILE] == found["streamrect_up",] == 1
    assert found["streamrect_camera_frames_total", "=1+1"] > 0


def test_a_browser_that_stalls_holds_up_no_frame(site):
    run, port, _ = site
    request = f"GET /state HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", port)) as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        stalled.sendall(request.encode() * 500)
        count = len(run.lines())
        assert run.until(lambda: len(run.lines()) > count + 20)


def test_a_cameras_name_is_no_formula(site):
    with (site[0].out / "faces.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["source"] for row in csv.DictReader(file)} == {HOSTILE, "'=1+1"}


def test_the_pushed_stream_can_be_watched(site):
    with av.open(site[2].url("out/1_1"), options={"rtsp_transport": "tcp"}, timeout=30) as stream:
        frames = [frame.to_ndarray(format="rgb24") for frame in islice(stream.decode(), 3)]
    assert frames[-1].shape == (360, 640, 3)
    lamp = cv2.inRange(frames[-1], (225, 180, 30), (255, 230, 120))
    assert cv2.countNonZero(lamp) > 10


def test_nothing_is_drawn_or_encoded_while_nobody_watches(monkeypatch):
    monkeypatch.setattr(sink, "encode_image", None)
    monkeypatch.setattr(sink, "Panel", None)
    assert len(run_stage(sink.Web, stage_frames())) == 12


def test_another_address_needs_a_token_and_a_port_in_use_is_named(tmp_path):
    with Run(tmp_path, SAMPLE, "--set=web.address=0.0.0.0:8570") as run:
        assert (run.wait(), "needs a token" in run.said, run.out.exists()) == (2, True, False)
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        Run(tmp_path, SAMPLE, f"--set=web.address={taken.getsockname()[1]}") as run,
    ):
        assert (run.wait(), "address already in use" in run.said) == (1, True)
