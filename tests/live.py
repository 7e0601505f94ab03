"""Live runs as a user starts them, and small servers on loopback for them to read."""

import base64
import hashlib
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, takewhile
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread

from rtsp import USER, free_udp_pair

from streamrect.outputs.images import encode_image

HARD_PASSWORD = "zq#7@k:9/x w%41"


class Run:
    """`streamrect run` in `folder`, writing to `folder/out`."""

    def __init__(self, folder, *arguments, out="out", **env):
        self.out, self._log = folder / "out", folder / "said.txt"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "streamrect",
                    "run",
                    *map(str, arguments),
                    *(["--out", out] if out else []),
                ],
                cwd=folder,
                env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | env,
                stdout=log,
                stderr=log,
                process_group=0,
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()

    @property
    def said(self):
        return self._log.read_text()

    def lines(self, source=None):
        paths = [*sorted(self.out.glob("records/*.jsonl")), *self.out.glob("faces.jsonl")]
        whole = (line for path in paths for line in path.read_text().split("\n")[:-1])
        return [line for line in map(json.loads, whole) if source in (None, line["source"])]

    def until(self, condition, every_s=0.1):
        deadline_s = time.monotonic() + 90
        while not (found := condition()):
            assert self.process.poll() is None, self.said
            assert time.monotonic() < deadline_s, self.said
            time.sleep(every_s)
        return found

    def stop(self, number=signal.SIGINT):
        os.killpg(self.process.pid, number)
        return self.wait()

    def wait(self):
        return self.process.wait(90)


@contextmanager
def silent_server(scheme="rtsp"):
    """It accepts connections, and never says a word."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"{scheme}://127.0.0.1:{listener.getsockname()[1]}/silent"


@contextmanager
def web_server(answer, password=None, tls=None):
    """Give its URL. `answer` is called with the handler of each request that has logged in."""
    expected = password and f"Basic {basic_login(password)}"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if expected and self.headers["Authorization"] != expected:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.end_headers()
                return
            with suppress(OSError):
                answer(self)

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    with _serving(server) as host:
        yield f"http{'s' if tls else ''}://{host}"


@contextmanager
def gate(server, password, login="basic"):
    """Give the URL of a relay to an open RTSP server, which asks for any password we like."""
    challenge = {"basic": 'Basic realm="r"', "digest": 'Digest realm="r", nonce="n"'}[login]

    def proof(request):
        if login == "basic":
            return basic_login(password)
        method, uri, _ = request.split(maxsplit=2)
        return _md5(f"{_md5(f'{USER}:r:{password}')}:n:{_md5(f'{method}:{uri}')}")

    class Handler(StreamRequestHandler):
        def handle(self):
            while request := b"".join(takewhile(bytes.strip, self.rfile)).decode():
                if proof(request) in request:
                    with socket.create_connection(("127.0.0.1", server.port)) as inner:
                        inner.sendall(f"{request}\r\n".encode())
                        return _relay(self.request, inner)
                number = re.search(r"CSeq: \d+", request)[0]
                reply = f"RTSP/1.0 401 Unauthorized\r\n{number}\r\nWWW-Authenticate: {challenge}"
                self.wfile.write(f"{reply}\r\n\r\n".encode())
            return None

    with _serving(ThreadingTCPServer(("127.0.0.1", 0), Handler)) as host:
        yield f"rtsp://{host}"


@contextmanager
def lossy(server, every):
    """Give the URL of a relay to an RTSP server, which loses one in `every` datagrams."""

    class Handler(StreamRequestHandler):
        def handle(self):
            with (
                socket.create_connection(("127.0.0.1", server.port)) as inner,
                socket.socket(type=socket.SOCK_DGRAM) as datagrams,
            ):
                datagrams.bind(("127.0.0.1", free_udp_pair()[0]))
                ours = datagrams.getsockname()[1]
                ports = b"client_port=%d-%d" % (ours, ours + 1)
                asked, numbers = None, count(1)
                while True:
                    ready = select.select([self.request, inner, datagrams], [], [])[0][0]
                    if not (data := ready.recv(1 << 16)):
                        return
                    if ready is self.request:
                        asked = asked or re.search(rb"client_port=(\d+)-\d+", data)
                        inner.sendall(data.replace(asked[0], ports) if asked else data)
                    elif ready is inner:
                        self.request.sendall(data.replace(ports, asked[0]) if asked else data)
                    elif next(numbers) % every:
                        datagrams.sendto(data, ("127.0.0.1", int(asked[1])))

    with _serving(ThreadingTCPServer(("127.0.0.1", 0), Handler)) as host:
        yield f"rtsp://{host}"


def basic_login(password):
    return base64.b64encode(f"{USER}:{password}".encode()).decode()


def _md5(text):
    return hashlib.md5(text.encode()).hexdigest()


def _relay(a, b):
    with suppress(OSError):
        while data := (ready := select.select([a, b], [], [])[0][0]).recv(1 << 16):
            (b if ready is a else a).sendall(data)


@contextmanager
def _serving(server):
    server.daemon_threads = True
    with server:
        Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def mjpeg(pictures, every_s=0.05):
    """An answer that streams the RGB pictures, or bytes, which `pictures()` gives."""

    def answer(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        handler.end_headers()
        for rgb in pictures():
            jpeg = rgb if isinstance(rgb, bytes) else encode_image(rgb, ".jpg")
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            handler.wfile.write(head + jpeg + b"\r\n")
            time.sleep(every_s)

    return answer


def download(path, with_length=True):
    """An answer that sends a file."""

    def answer(handler):
        body = path.read_bytes()
        handler.send_response(200)
        if with_length:
            handler.send_header("Content-Length", len(body))
        else:
            handler.send_header("Transfer-Encoding", "chunked")
            body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
        handler.end_headers()
        handler.wfile.write(body)

    return answer
