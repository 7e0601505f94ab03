"""Weights that their maker publishes as plain files."""

import bz2
import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from streamrect import StreamrectError, Weights
from streamrect.weights import fetch

CONTENT = bytes(range(256)) * 1000


@pytest.fixture
def published(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMRECT_MODELS", str(tmp_path / "models"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "net.dat.bz2").write_bytes(bz2.compress(CONTENT))
    (tmp_path / "net.dat").write_bytes(CONTENT)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}"
        yield Weights(url, "net.dat.bz2", hashlib.sha256(CONTENT).hexdigest())
        server.shutdown()


@pytest.mark.parametrize("member", ["net.dat", "net.dat.bz2"])
def test_a_file_is_downloaded_once_and_unpacked(published, tmp_path, member):
    weights = replace(published, member=member)
    fetch([weights])
    (tmp_path / member).unlink()
    fetch([weights])
    assert (tmp_path / "models" / "net.dat").read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("served", "reason"),
    [
        (None, r"not found.*put the unpacked net\.dat in .*STREAMRECT_MODELS"),
        (bz2.compress(CONTENT)[:200], "cannot download"),
        (b"<html>Sign in to this network</html>", "cannot download"),
        (bz2.compress(b"another model"), "SHA-256"),
    ],
    ids=["absent", "cut short", "a page", "another"],
)
def test_anything_else_is_one_line_and_leaves_nothing(published, tmp_path, served, reason):
    (tmp_path / "net.dat.bz2").unlink()
    if served:
        (tmp_path / "net.dat.bz2").write_bytes(served)
    with pytest.raises(StreamrectError, match=reason):
        fetch([published])
    assert list((tmp_path / "models").iterdir()) == []
