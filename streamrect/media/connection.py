"""One connection to a camera. A thread drains it, so that no backlog can hide in the network."""

import logging
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any, Self, TypeAlias

import av
from av.format import Flags

from streamrect.credentials import is_url
from streamrect.errors import Disconnected
from streamrect.media.address import Address, is_finite

Packet: TypeAlias = "av.Packet[Any]"


@dataclass(frozen=True, slots=True)
class Arrival:
    packet: Packet
    monotonic_s: float
    unix_s: float


class Connection:
    def __init__(self, address: Address) -> None:
        container = address.open(live=True)
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            container.close()
            raise Disconnected("it sends no video that can be decoded")
        demuxer = container.format
        self.codec = stream.codec_context
        self.finite = is_finite(container)
        # Where a format has no timestamps, FFmpeg makes them up, at 25 frames/s.
        unstamped = demuxer.flags & Flags.no_timestamps.value
        stamped = not (unstamped or "jpeg" in demuxer.name)
        self.tick_s = float(stream.time_base) if stream.time_base and stamped else None
        self._address = address
        self._container, self._stream = container, stream
        self._paced = self.finite or demuxer.name in ("hls", "dash")  # these come in bursts
        self._lossy = demuxer.name == "rtsp" and address.transport == "udp"
        self._queue: SimpleQueue[Arrival | Exception | None] = SimpleQueue()
        self._closed = Event()

    def __enter__(self) -> Self:
        Thread(target=self._drain, daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()

    @property
    def has_more(self) -> bool:
        return not self._queue.empty()

    def arrivals(self) -> Iterator[Arrival]:
        """Until the stream ends. The deadline also covers devices, for which FFmpeg has none."""
        try:
            while item := self._queue.get(timeout=self._address.timeout_s):
                if isinstance(item, Exception):
                    raise item
                yield item
        except Empty:
            raise Disconnected(self._address.silence) from None

    def _drain(self) -> None:
        try:
            with self._container, closing(self._packets()) as packets:
                due_s = time.monotonic()
                for packet in packets:
                    if self._closed.wait(due_s - time.monotonic() if self._paced else 0):
                        break
                    # A recording ends with an empty packet, which drains the decoder.
                    if packet.size or (self.finite and packet.dts is None):
                        self._queue.put(Arrival(packet, time.monotonic(), time.time()))
                        due_s += float((packet.duration or 0) * packet.time_base) or 0.04
        except Exception as error:
            self._queue.put(error)
        self._queue.put(None)

    def _packets(self) -> Generator[Packet, None, None]:
        packets = self._container.demux(self._stream)
        if not is_url(self._address.url):
            packets = map(_copied, packets)
        yield from _marking_losses(packets) if self._lossy else packets


def _copied(packet: Packet) -> Packet:
    """A device only lends its memory, and a raw frame would still point there once it is closed."""
    copy: Packet = av.Packet(packet.size)
    copy.update(packet)
    copy.pts, copy.dts, copy.time_base = packet.pts, packet.dts, packet.time_base
    copy.is_keyframe, copy.is_corrupt = packet.is_keyframe, packet.is_corrupt
    return copy


def _marking_losses(packets: Iterator[Packet]) -> Iterator[Packet]:
    """Decoders miss much of the damage that a lost datagram does, and only the log tells of it."""
    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)
    logging.getLogger("libav").setLevel(logging.CRITICAL)  # the rest of it stays silent
    lost_before = False
    with av.logging.Capture() as log:  # of this thread alone
        for packet in packets:
            lost = any(text.startswith("RTP: missed") for _, _, text in log)
            log.clear()
            # The parser runs a frame behind, so the loss is in this one or the next.
            packet.is_corrupt |= lost or lost_before
            lost_before = lost
            yield packet
