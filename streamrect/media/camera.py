"""A camera's frames, numbered and timed as one stream over any number of connections."""

import math
import time
from collections.abc import Iterator
from itertools import groupby
from threading import Semaphore
from typing import Any

import av

from streamrect.errors import Disconnected, StreamrectError
from streamrect.frame import Frame
from streamrect.media.address import Address, is_refusal
from streamrect.media.clock import Clock
from streamrect.media.connection import Arrival, Connection
from streamrect.media.convert import is_monochrome, to_pictures

_LATE_S = 0.1
"""A frame that has waited this long to be decoded is dropped, if a newer one has come."""
_HOPELESS_S = 0.5
"""This far behind, decoding skips to a new keyframe."""
_CROWDED_S = 0.1
"""Or this far, if other cameras hold the decoders: better a few on time than all late."""
_STARVED_S = 3.0
"""However late frames are, one is handed on this often."""
_NO_KEYFRAME_S = 15.0
"""Some encoders mark none."""
_REFUSED_WAIT_S = 60.0
"""Cameras lock an account after a few wrong logins."""

_Decoded = tuple[av.VideoFrame, dict[str, Any]]
"""With the fields of its `Frame`."""


class Camera:
    def __init__(
        self, name: str, address: Address, threads: int, decoders: Semaphore, duration_s: float
    ) -> None:
        """`decoders` limits how many cameras decode at once."""
        self._decoders = decoders
        self._name = name
        self._address = address
        self._threads = threads
        self._duration_s = duration_s
        self._clock = Clock()
        self._count = 0
        self._began_s = time.monotonic()
        self._handed_s = -math.inf
        self._skipping_since_s: float | None = None

    def frames(self) -> Iterator[Frame]:
        """Those of one connection. Raises `Disconnected` if another is worth trying."""
        self._clock.reconnect()
        final, wait_s = False, 0.0
        try:
            with Connection(self._address) as connection:
                final = connection.finite
                for frame in self._frames(connection):
                    if frame.time_s >= self._duration_s:
                        return
                    yield frame
            if final and self._count:
                return
            reason = "no frame can be decoded" if final else "the stream ended"
        except Disconnected as error:
            reason = str(error)
        except av.FFmpegError as error:
            reason = self._address.explain(error)
            if is_refusal(error):
                # A login that once worked may be refused while the camera restarts.
                final = not self._count
            if is_refusal(error) or isinstance(error, av.error.HTTPForbiddenError):
                wait_s = _REFUSED_WAIT_S
        overtime = time.monotonic() - self._began_s >= self._duration_s
        if final or (overtime and not self._count):
            raise StreamrectError(f"{self._name}: {reason}")
        if not overtime:
            raise Disconnected(reason, wait_s)

    def _frames(self, connection: Connection) -> Iterator[Frame]:
        codec = connection.codec
        decoded = self._decoded(connection)
        for aspect, alike in groupby(decoded, lambda _: float(codec.sample_aspect_ratio or 1)):
            for picture, fields in to_pictures(alike, aspect):
                monochrome = is_monochrome(picture)
                yield Frame(source=self._name, picture=picture, monochrome=monochrome, **fields)

    def _decoded(self, connection: Connection) -> Iterator[_Decoded]:
        clock_break = False
        for frame, arrival, corrupt in self._decode(connection):
            tick_s, stamp = connection.tick_s, frame.pts
            stamp_s = None if tick_s is None or stamp is None else stamp * tick_s
            time_s, broken = self._clock.read(stamp_s, arrival.monotonic_s)
            clock_break |= broken
            if not self._count:
                self._began_s = arrival.monotonic_s
            self._count += 1
            now_s = time.monotonic()
            if _is_late(arrival, connection, _LATE_S) and now_s - self._handed_s < _STARVED_S:
                continue
            self._handed_s = now_s
            fields = {"index": self._count - 1, "time_s": time_s, "captured_unix_s": arrival.unix_s}
            yield frame, fields | {"corrupt": corrupt, "clock_break": clock_break}
            clock_break = False

    def _decode(self, connection: Connection) -> Iterator[tuple[av.VideoFrame, Arrival, bool]]:
        """Each frame, the arrival that completed it, and whether it is corrupt."""
        codec = connection.codec
        # Frame threads each add a frame of delay, and with slice threads damage goes unreported.
        codec.thread_type, codec.thread_count = "FRAME", self._threads
        if codec.name == "hevc":  # it conceals nothing, and by default reports nothing
            codec.options = {"err_detect": "explode"}
        corrupt, decoded_s = False, time.monotonic()
        for arrival in self._worth_decoding(connection):
            if arrival.monotonic_s - decoded_s > _NO_KEYFRAME_S + self._address.timeout_s:
                raise Disconnected("it sends no video that can be decoded")
            if not self._decoders.acquire(
                timeout=arrival.monotonic_s + _CROWDED_S - time.monotonic()
            ):
                self._skipping_since_s = arrival.monotonic_s
                self._count += 1
                continue
            try:
                frames = codec.decode(arrival.packet)
            except av.FFmpegError:
                corrupt = True
                continue
            finally:
                self._decoders.release()
            for frame in frames:
                # The decoder flags only the frame that was hit. The smear stays until a keyframe.
                damaged = frame.is_corrupt or arrival.packet.is_corrupt
                corrupt = damaged or (corrupt and not frame.key_frame)
                decoded_s = arrival.monotonic_s
                yield frame, arrival, corrupt

    def _worth_decoding(self, connection: Connection) -> Iterator[Arrival]:
        """From a keyframe on, and from a new one whenever decoding has fallen far behind."""
        self._skipping_since_s = time.monotonic()
        begun = False
        for arrival in connection.arrivals():
            if self._skipping_since_s is None:
                if _is_late(arrival, connection, _HOPELESS_S):
                    self._skipping_since_s = arrival.monotonic_s
            elif not _is_late(arrival, connection, _HOPELESS_S / 2) and (
                arrival.packet.is_keyframe
                or arrival.monotonic_s - self._skipping_since_s > _NO_KEYFRAME_S
            ):
                self._skipping_since_s = None
            if self._skipping_since_s is None:
                begun = True
                yield arrival
            elif begun:
                self._count += 1


def _is_late(arrival: Arrival, connection: Connection, limit_s: float) -> bool:
    return connection.has_more and time.monotonic() - arrival.monotonic_s > limit_s
