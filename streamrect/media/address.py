"""A URL or a camera device, how to open it, and how to say why that failed."""

import errno
import re
import ssl
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import BinaryIO, Literal
from urllib.parse import urlsplit

import av
from av.container import InputContainer

from streamrect.buckets import storage
from streamrect.credentials import is_url, public_name, split_login
from streamrect.errors import UsageError

Transport = Literal["tcp", "udp"]

_SCHEMES = ("rtsp", "rtsps", "http", "https")
_DEVICE = re.compile(r"/dev/(video|v4l/)|avfoundation:")
_PORT_THEN_AT = re.compile(r"[^/]*//[^/@]*:\d+[/?].*@")
_RTSP_LOGIN_CHARACTERS = 127  # FFmpeg cuts off the rest without a word
# A playlist or a redirect must not lead to a local file.
_NETWORK_ONLY = {"protocol_whitelist": "http,https,httpproxy,tcp,tls,udp,rtp,crypto"}

# Options are given before the format is known, so some are always meant for another one.
warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module="streamrect.media")


def is_address(text: str) -> bool:
    return is_url(text) or bool(_DEVICE.match(text))


def check_address(text: str, owner: str) -> None:
    """No message quotes the text, since in a wrong URL there is no telling what is secret."""
    if _DEVICE.match(text):
        return
    if not is_url(text) or text.partition(":")[0].lower() not in _SCHEMES:
        kinds = ", ".join(f"{scheme}://" for scheme in _SCHEMES)
        raise UsageError(f"{owner} must begin with {kinds} or /dev/video")
    if _PORT_THEN_AT.match(text):
        raise UsageError(f"{owner} is ambiguous; write @ in a path as %40, / in a password as %2F")
    try:
        parts = urlsplit(split_login(text)[0])
        whole = parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole:
        raise UsageError(f"{owner} has no valid host and port")


def check_login(url: str, owner: str) -> None:
    login = url.partition("://")[2].rpartition("@")[0]
    if url.startswith("rtsp") and len(login) > _RTSP_LOGIN_CHARACTERS:
        limit = f"{_RTSP_LOGIN_CHARACTERS} characters, as a URL writes them"
        raise UsageError(f"{owner}: the user and password together may have {limit}")


@dataclass(frozen=True, repr=False)
class Address:
    """It prints without its credentials."""

    url: str
    timeout_s: float = 5.0
    transport: Transport = "tcp"
    verify_tls: bool = True
    options: Mapping[str, str] = field(default_factory=dict)
    """FFmpeg's, laid over ours."""

    def __repr__(self) -> str:
        return public_name(self.url)

    def open(self, *, live: bool = False) -> InputContainer:
        """FFmpeg's errors quote the URL, password and all: show only `explain` of them."""
        target, demuxer, options = self.url, None, {"fflags": "-genpts"}
        if is_url(target):
            options |= _NETWORK_ONLY | {"tls_verify": str(int(self.verify_tls))}
            # FFmpeg's wheel looks for certificates where the system that built it keeps them.
            if authorities := ssl.get_default_verify_paths().cafile:
                options["ca_file"] = authorities
        elif target.startswith("/dev/"):
            demuxer = "v4l2"
        else:
            demuxer, _, target = target.partition(":")
        # The decoder learns all that it needs from the first keyframe, and probing delays that.
        if live:
            options["fpsprobesize"] = "0"
        if target.startswith("rtsp"):
            options["analyzeduration"] = "1"
            options |= {"rtsp_transport": self.transport, "allowed_media_types": "video"}
        deadline_s = time.monotonic() + self.timeout_s
        try:
            return av.open(
                target,
                "r",
                format=demuxer,
                container_options=options | dict(self.options),
                timeout=self.timeout_s,
            )
        except av.error.InvalidDataError:
            if time.monotonic() < deadline_s:
                raise
            # That is what RTSP calls a reply that never came.
            raise av.error.TimeoutError(errno.ETIMEDOUT, "timed out") from None

    def explain(self, error: av.FFmpegError) -> str:
        if is_refusal(error):
            has_login = any(split_login(self.url)[1:]) or str(self) != self.url
            return "wrong user or password" if has_login else "it asks for a user and password"
        if isinstance(error, av.error.ExitError | TimeoutError):
            return self.silence
        if isinstance(error, av.error.HTTPNotFoundError):
            return "the server has no stream at this path"
        if isinstance(error, FileNotFoundError):
            return "no such device"
        if isinstance(error, av.error.InvalidDataError):
            return "it sends no video that can be read"
        if error.errno == errno.EIO:  # FFmpeg's word for all that can go wrong with a connection
            checked = self.verify_tls and self.url.startswith(("https", "rtsps"))
            untrusted = ", or its certificate is not trusted" if checked else ""
            return f"it cannot be reached{untrusted}"
        reason = error.strerror or "failed"
        return reason[0].lower() + reason[1:]

    @property
    def silence(self) -> str:
        return f"silent for {self.timeout_s:g} s"


class Stored(Address):
    """An object in a bucket."""

    def open(self, *, live: bool = False) -> InputContainer:
        with storage(self.url) as bucket:
            file: BinaryIO = bucket.open(self.url)
            return av.open(file, "r", container_options={"protocol_whitelist": "none"})

    def explain(self, error: av.FFmpegError) -> str:
        return "not a video or picture that can be read"


def is_refusal(error: av.FFmpegError) -> bool:
    return isinstance(error, av.error.HTTPUnauthorizedError)


def is_finite(container: InputContainer) -> bool:
    """Whether this is a recording, which would only begin again if it were opened again."""
    demuxer = container.format.name
    if demuxer in ("rtsp", "hls", "dash"):
        return bool(container.duration)
    if demuxer == "mpjpeg":  # some cameras make up a length
        return False
    if "mp4" in demuxer:  # a live one gives the duration of its first fragment
        return bool(container.size or any(video.frames for video in container.streams.video))
    return bool(container.size or container.duration)
