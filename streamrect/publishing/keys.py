"""CURVE keys, in ZeroMQ's own certificate files: NAME.key and NAME.key_secret."""

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import zmq
from zmq.auth import load_certificate

from streamrect.errors import UsageError

_PUBLIC, _SECRET = ".key", ".key_secret"
_CERTIFICATE = '# {}\nmetadata\n    version = "1"\ncurve\n    public-key = "{}"\n'
_Z85_KEY = re.compile(rb"[0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40}")
_MAX_FILE_BYTES = 64 << 10


@dataclass(frozen=True, repr=False)
class Curve:
    public_key: bytes
    secret_key: bytes
    clients: frozenset[bytes]

    def callback(self, domain: str, key: bytes) -> bool:
        """The question that pyzmq's authenticator asks of each client."""
        return key in self.clients

    def server_socket(
        self, context: "zmq.Context[zmq.Socket[bytes]]", kind: int, cleanup: ExitStack
    ) -> "zmq.Socket[bytes]":
        from zmq.auth.thread import ThreadAuthenticator  # brings asyncio, so only if needed

        # Without an authenticator CURVE admits anyone, so it starts first and stops last.
        authenticator = ThreadAuthenticator(context)
        authenticator.configure_curve_callback(credentials_provider=self)
        authenticator.start()
        cleanup.callback(authenticator.stop)
        socket = cleanup.enter_context(context.socket(kind))
        socket.curve_server = True
        socket.curve_publickey, socket.curve_secretkey = self.public_key, self.secret_key
        return socket


def key_files(name: Path) -> tuple[Path, Path]:
    """The public and the secret file of a pair. The name may have either one's suffix."""
    if name.suffix in (_PUBLIC, _SECRET):
        name = name.with_suffix("")
    return Path(f"{name}{_PUBLIC}"), Path(f"{name}{_SECRET}")


def create_keys(*names: Path) -> None:
    """Make a pair for each name, or none at all if any file is there already."""
    for name in (name for name in names if name.is_dir()):
        raise UsageError(f"{name} is a folder; name the pair too, as in {name / 'publisher'}")
    pairs = dict.fromkeys(map(key_files, names))
    for path in (path for pair in pairs for path in pair if os.path.lexists(path)):
        raise UsageError(f"{path} exists, and keys are never overwritten; choose another name")
    for public_path, secret_path in pairs:
        public, secret = (key.decode() for key in zmq.curve_keypair())
        public_path.parent.mkdir(parents=True, exist_ok=True)
        text = _CERTIFICATE.format("A ZeroMQ CURVE SECRET key. Give it to nobody.", public)
        _write_new(secret_path, f'{text}    secret-key = "{secret}"\n', 0o600)
        _write_new(public_path, _CERTIFICATE.format("A ZeroMQ CURVE public key.", public), 0o644)


def load_pair(path: str | Path) -> tuple[bytes, bytes]:
    """The public and the secret key in NAME.key_secret."""
    public, secret = _load(path)
    if secret is None:
        raise UsageError(f"{path} is a public key; name the {_SECRET} file of your own pair")
    if zmq.curve_public(secret) != public:
        raise UsageError(f"{path} is damaged: its two keys do not belong together")
    return public, secret


def load_public(path: str | Path) -> bytes:
    return _load(path)[0]


def load_allowed(places: Iterable[str]) -> frozenset[bytes]:
    """The public keys in some files, and in the .key files of some folders."""
    paths = [Path(place).expanduser() for place in places]
    found = (sorted(path.glob(f"*{_PUBLIC}")) if path.is_dir() else [path] for path in paths)
    return frozenset(load_public(file) for files in found for file in files)


def _load(name: str | Path) -> tuple[bytes, bytes | None]:
    path = Path(name).expanduser()
    if not path.is_file():
        raise UsageError(f"{path}: no such key file; `streamrect keys` makes them")
    try:
        if path.stat().st_size <= _MAX_FILE_BYTES:
            public, secret = load_certificate(path)
            if all(_Z85_KEY.fullmatch(key) for key in (public, secret) if key is not None):
                return public, secret
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except (ValueError, IndexError):
        pass
    raise UsageError(f"{path} is not a ZeroMQ key file; `streamrect keys` makes them")


def _write_new(path: Path, text: str, mode: int) -> None:
    """The file has its mode from the first moment, and never replaces another."""
    with open(path, "x", encoding="ascii", opener=lambda n, flags: os.open(n, flags, mode)) as file:
        file.write(text)
