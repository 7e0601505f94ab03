"""Addresses, keys, and who receives what."""

import os
import stat

import pytest
import zmq.auth
from broadcast import (
    PATIENCE_S,
    Station,
    free_address,
    listen_to_end,
    plain_socket,
    take,
    wait_until,
)

from streamrect import StreamrectError, Subscriber, UsageError
from streamrect.publishing.address import Address
from streamrect.publishing.keys import create_keys
from streamrect.publishing.publisher import check_address
from streamrect.publishing.sink import PublishOptions


@pytest.fixture
def keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_keys(*(tmp_path / name for name in ("publisher", "allowed/friend", "stranger")))
    return PublishOptions(key="publisher.key_secret", clients="allowed").curve()


def curve_of(name):
    public, secret = zmq.auth.load_certificate(f"{name}.key_secret")
    server, _ = zmq.auth.load_certificate("publisher.key")
    return {"curve_publickey": public, "curve_secretkey": secret, "curve_serverkey": server}


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        (5570, "tcp://127.0.0.1:5570"),
        ("tcp://LocalHost:80", "tcp://127.0.0.1:80"),
        ("tcp://127.1.2.3:9", "tcp://127.1.2.3:9"),
        ("tcp://[::1]:9", "tcp://[::1]:9"),
    ],
)
def test_loopback_needs_no_keys(text, meant):
    check_address(Address.parse(text), None)
    assert str(Address.parse(text)) == meant


@pytest.mark.parametrize(
    "host", ["*", "0.0.0.0", "[::]", "192.0.2.1", "eth0", "127.0.0.1.example", "0", "127.1"]
)
def test_any_other_address_is_refused_without_keys(host):
    """By the check alone: no socket is made."""
    with pytest.raises(UsageError, match=r"not loopback|give an IP address"):
        check_address(Address.parse(f"tcp://{host}:5570"), None)


def test_a_subscriber_needs_keys_beyond_loopback(monkeypatch):
    monkeypatch.delattr("zmq.asyncio.Context")  # so that no socket is made even if this fails
    with pytest.raises(UsageError, match="not loopback"):
        Subscriber("tcp://192.0.2.1:5570")


@pytest.mark.parametrize(
    "text",
    [
        *("", "0", "65536", "tcp://127.0.0.1", "tcp://127.0.0.1:*", "udp://127.0.0.1:1"),
        *("ipc://events", "tcp://127.0.0.1:1;0.0.0.0:2", "rtsp://me:hunter2@camera:554"),
    ],
)
def test_a_malformed_address_is_refused(text):
    with pytest.raises(UsageError, match="tcp://HOST:PORT") as refusal:
        Address.parse(text)
    assert "hunter2" not in str(refusal.value)


def test_secret_keys_are_private_and_never_overwritten(tmp_path):
    umask = os.umask(0)
    try:
        create_keys(tmp_path / "a.b")
    finally:
        os.umask(umask)
    public, secret = tmp_path / "a.b.key", tmp_path / "a.b.key_secret"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    assert stat.S_IMODE(public.stat().st_mode) == 0o644
    pair = zmq.auth.load_certificate(secret)
    assert zmq.auth.load_certificate(public) == (zmq.curve_public(pair[1]), None)

    public.unlink()
    with pytest.raises(UsageError, match="never overwritten"):
        create_keys(tmp_path / "new", tmp_path / "a.b")
    with pytest.raises(UsageError, match="is a folder"):
        create_keys(tmp_path)
    assert list(tmp_path.iterdir()) == [secret]
    assert zmq.auth.load_certificate(secret) == pair


@pytest.mark.parametrize(
    ("key", "clients", "reason"),
    [
        ("publisher.key_secret", (), "at least one subscriber"),
        ("publisher.key_secret", "empty", "at least one subscriber"),
        ("publisher.key_secret", "", "at least one subscriber"),
        ("publisher.key_secret", "*", "no such key file"),
        ("publisher.key_secret", ("allowed", "junk.key"), "junk.key is not a ZeroMQ key file"),
        (None, "allowed", "needs zmq.key"),
        ("publisher.key", "allowed", "is a public key"),
        ("missing.key_secret", "allowed", "no such key file"),
        ("mixed.key_secret", "allowed", "damaged"),
    ],
)
def test_incomplete_keys_fail_closed(keys, tmp_path, key, clients, reason):
    (tmp_path / "empty").mkdir()
    (tmp_path / "junk.key").write_text('public-key = "short"')
    mixed = (tmp_path / "stranger.key").read_text() + f'secret-key = "{keys.secret_key.decode()}"'
    (tmp_path / "mixed.key_secret").write_text(mixed)
    with pytest.raises(UsageError, match=reason):
        PublishOptions(key=key, clients=clients).curve()


def test_only_a_listed_key_receives_anything(keys):
    address = free_address()
    with (
        Station(address, curve=keys) as station,
        plain_socket(address, b"", **curve_of("allowed/friend")) as friend,
        plain_socket(address, b"", **curve_of("stranger")) as stranger,
        plain_socket(address, b"") as keyless,
        Subscriber(address, key="allowed/friend.key_secret", server_key="publisher.key") as reader,
    ):
        station.wait_for_subscribers(2)
        with Subscriber(address, key="stranger.key_secret", server_key="publisher.key") as refused:
            station.send(3)
            take(reader, 3)
            with pytest.raises(StreamrectError, match="refused this key"):
                refused.receive(PATIENCE_S)
        station.close()
        assert len(listen_to_end(friend)) == 4
        assert not stranger.poll(100)
        assert not keyless.poll(0)


@pytest.mark.parametrize(
    "mine", [{}, {"key": "allowed/friend.key_secret", "server_key": "stranger.key"}]
)
def test_a_subscriber_with_no_keys_or_the_wrong_servers_says_so(keys, caplog, mine):
    def complaint():
        try:
            assert subscriber.receive(0) is None
        except StreamrectError as error:
            return str(error)
        return caplog.text

    address = free_address()
    with Station(address, curve=keys) as station, Subscriber(address, **mine) as subscriber:
        station.send()
        wait_until(lambda: "keys" in complaint())
