"""The calls and their answers, and how pixels travel in them."""

from typing import Literal

import cv2
import msgspec
import numpy as np
import zmq
from msgspec import Struct

from streamrect.arrays import Size
from streamrect.engine.config import Table
from streamrect.engine.wiring import Encoding
from streamrect.picture import ColorMatrix, Picture
from streamrect.stage import SourceInfo

_JPEG_QUALITY = cv2.IMWRITE_JPEG_QUALITY, 92


class Packed(Struct, frozen=True, array_like=True):
    encoding: Encoding
    planes: tuple[tuple[int, bytes], ...]
    """Each one's rows, and its content."""
    full_range: bool
    matrix: ColorMatrix

    @staticmethod
    def of(picture: Picture, encoding: Encoding) -> "Packed":
        settings = _JPEG_QUALITY if encoding == "jpeg" else ()
        planes = tuple(
            (
                len(p),
                (
                    p if encoding == "raw" else cv2.imencode(f".{encoding}", p, settings)[1]
                ).tobytes(),
            )
            for p in (picture.y, picture.u, picture.v)
        )
        return Packed(encoding, planes, picture.full_range, picture.matrix)

    def unpacked(self) -> Picture:
        stored = ((rows, np.frombuffer(content, np.uint8)) for rows, content in self.planes)
        y, u, v = (
            np.reshape(data if self.encoding == "raw" else cv2.imdecode(data, 0), (rows, -1))  # type: ignore[arg-type]
            for rows, data in stored
        )
        return Picture(y, u, v, self.full_range, self.matrix)


class Cargo(Struct, frozen=True, array_like=True):
    """A frame. Without pixels, it has none that are read, or those that went out as `serial`."""

    findings: bytes
    size: Size
    serial: int
    pixels: Packed | None


class Hiring(Struct, frozen=True):
    stage: str
    """As it is installed."""
    table: Table
    sources: tuple[SourceInfo, ...]
    source: SourceInfo | None
    fields: frozenset[str]
    encoding: Encoding


class Call(Struct, frozen=True):
    """One that is repeated is not carried out again, so it is safe to repeat after a cut link."""

    version: Literal[1]
    instance: str
    number: int
    method: Literal["start", "process", "tick", "flush"]
    hiring: Hiring | None = None
    frame: Cargo | None = None


class Answer(Struct, frozen=True):
    instance: str
    number: int
    frames: list[Cargo] = []
    counts: dict[str, int] = {}
    error: str = ""


def encode(message: Call | Answer) -> bytes:
    return msgspec.msgpack.encode(message, enc_hook=str)


def tune(socket: zmq.Socket[bytes]) -> None:
    """Notice a cut link within seconds, so that the connection is made anew."""
    socket.heartbeat_ivl, socket.heartbeat_timeout = 1000, 5000
    socket.maxmsgsize, socket.linger, socket.ipv6 = 1 << 30, 0, True
