"""Against a server that takes and gives what each service's API says."""

import json
import time
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import cv2
import numpy as np
import pytest

from streamrect import Pipeline, StreamrectError, UsageError, frontalize
from streamrect.testing import StageContract, run_stage, sample_frames, sample_picture

plugin = pytest.importorskip("streamrect_http_recognizer", reason="needs its package installed")
ANN = 200, {"result": [{"box": {}, "subjects": [{"subject": "Ann", "similarity": 0.97}]}]}


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
            form = message_from_bytes(head + self.rfile.read(int(self.headers["Content-Length"])))
            (part,) = form.get_payload()
            assert part.get_param("name", header="Content-Disposition") == "file"
            png = np.frombuffer(part.get_payload(decode=True), np.uint8)
            server.asked.append((self.path, self.headers, cv2.imdecode(png, cv2.IMREAD_COLOR_RGB)))
            server.awake.wait()
            status, body = server.replies[min(len(server.asked), len(server.replies)) - 1]
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("FACE_KEY", "k3y")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.replies, server.awake = [], [ANN], Event()
        server.awake.set()
        server.handle_error = lambda *_: None
        server.options = {"url": f"http://127.0.0.1:{server.server_port}", "key_env": "FACE_KEY"}
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.awake.set()
        server.shutdown()


def matches(server, **options):
    frames = run_stage(plugin.HttpRecognizer, sample_frames(), **server.options | options)
    return [plugin.MATCH.get(owner) for f in frames for owner in f.faces + f.tracks_ended]


class TestContract(StageContract):
    stage = plugin.HttpRecognizer

    @pytest.fixture(autouse=True)
    def _connected(self, server):
        self.options = server.options


def test_compreface_names_every_face_of_the_track_from_two_shots(server):
    assert set(matches(server)) == {plugin.Match(1, "Ann", 0.97)}
    (path, headers, rgb), _ = server.asked
    assert path.startswith("/api/v1/recognition/recognize?")
    assert ("detect_faces=false" in path, headers["x-api-key"]) == (True, "k3y")
    np.testing.assert_array_equal(rgb, sample_frames()[0].faces[0].shot.aligned)


@pytest.mark.parametrize(
    ("reply", "name"),
    [
        ((200, {"success": True, "score": 0.95, "face_name": "Ann"}), "Ann"),
        ((200, {"success": True, "score": 0.5, "face_name": "Ann"}), None),
        ((200, {"success": True, "score": 0.95, "face_name": "unknown"}), None),
        ((400, {"success": False, "message": "No face was detected."}), None),
    ],
)
def test_frigate_gets_a_face_with_room_around_it(server, reply, name):
    server.replies = [reply]
    assert matches(server, service="frigate")[-1].name == name
    path, headers, rgb = server.asked[0]
    assert (path, headers["Authorization"]) == ("/api/faces/recognize", "Bearer k3y")
    assert len(rgb) > 2 * frontalize(rgb)[0].box_xywh[2]


def test_a_passing_fault_is_retried(server):
    server.replies = [(503, {}), ANN]
    assert matches(server)[0].name == "Ann"


@pytest.mark.parametrize(
    ("reply", "tries", "message"),
    [
        ((503, {}), 2, "no answer"),
        ((401, {}), 1, "check its `url` and `key_env`"),
        ((307, {}), 1, "answers 307"),
        ((200, "<html>"), 1, "not as its API says"),
        (
            (400, {"success": False, "message": "Face recognition is not enabled."}),
            1,
            "not enabled",
        ),
    ],
)
def test_a_lasting_fault_ends_a_file(server, reply, tries, message):
    server.replies = [reply]
    with pytest.raises(StreamrectError, match=message):
        matches(server, retries=1)
    assert len(server.asked) == tries


def test_a_silent_server_times_out(server):
    server.awake.clear()
    with pytest.raises(StreamrectError, match="Timeout"):
        matches(server, timeout_s=0.1, retries=0)


def test_a_camera_goes_on_while_the_server_thinks(server):
    server.awake.clear()
    with Pipeline().add("http-recognizer", timeout_s=60, **server.options).open() as session:
        (frame,) = session.push(sample_picture())
        assert plugin.MATCH.get(frame.faces[0]) is None
        server.awake.set()
        deadline_s = time.monotonic() + 20
        while not plugin.ANSWERS.get(frame) and time.monotonic() < deadline_s:
            (frame,) = session.push(sample_picture())
        assert plugin.MATCH.get(frame.faces[0]).name == "Ann"


def test_a_login_in_the_url_is_refused():
    with pytest.raises(UsageError, match="url") as refusal:
        Pipeline().add("http-recognizer", url="http://me:secret@127.0.0.1").graph()
    assert "secret" not in str(refusal.value)
