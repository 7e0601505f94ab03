"""Sends one source's canvases to an RTSP server, on a thread that no frame waits for."""

import logging
import time
from contextlib import suppress
from queue import Full, Queue
from threading import Thread

import av

from streamrect.media.address import Address
from streamrect.outputs.canvas import Canvas
from streamrect.outputs.video import add_h264, to_frame

_log = logging.getLogger(__name__)
_WAITING_FRAMES = 4
_KEYFRAME_S, _RETRY_S, _CLOSE_S = 2.0, 2.0, 1.0


class Broadcast:
    def __init__(self, address: Address, options: dict[str, str]) -> None:
        self.dropped = 0
        self._address, self._options = address, options
        self._queue: Queue[tuple[Canvas, float] | None] = Queue(_WAITING_FRAMES)
        self._failure = ""
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    def send(self, canvas: Canvas, time_s: float) -> None:
        try:
            self._queue.put_nowait((canvas, time_s))
        except Full:
            self.dropped += 1

    def close(self) -> None:
        with suppress(Full):
            self._queue.put(None, timeout=_CLOSE_S)
            self._thread.join(_CLOSE_S)

    def _run(self) -> None:
        retry_s = 0.0
        while first := self._queue.get():
            if time.monotonic() < retry_s:
                self.dropped += 1
                continue
            try:
                self._stream(*first)
                return
            except av.FFmpegError as error:
                retry_s = time.monotonic() + _RETRY_S
                if (failure := self._address.explain(error)) != self._failure:
                    self._failure = failure
                    _log.warning("cannot push to %s: %s; trying again", self._address, failure)

    def _stream(self, canvas: Canvas, first_s: float) -> None:
        address, keyframe_s = self._address, 0.0
        muxing = {"rtsp_transport": address.transport, "timeout": f"{1e6 * address.timeout_s:.0f}"}
        with av.open(address.url, "w", "rtsp", muxing) as output:
            stream = add_h264(output, canvas, self._options | {"forced-idr": "1"}, live=True)
            item: tuple[Canvas, float] | None = canvas, first_s
            while item:
                frame = to_frame(item[0], time_s := item[1] - first_s)
                if time_s >= keyframe_s:  # so that a viewer who joins sees a picture soon
                    frame.pict_type, keyframe_s = av.video.frame.PictureType.I, time_s + _KEYFRAME_S
                output.mux(stream.encode(frame))
                self._failure, item = "", self._queue.get()
