"""Carries a file's sound over into a new MP4, in step with the pictures."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer

_RATE_HZ = 48_000
_SEEK_MARGIN_S = 1.0
"""Some containers land past the mark."""

Packets = Iterator["av.Packet[AudioStream]"]


class Soundtrack:
    """The sound from `origin_s` on, counted from its file's start, is written from time zero.

    What MP4 holds and every browser plays is copied, and the rest becomes AAC.
    Damage in the sound never fails a run: what cannot be read is left out.
    """

    def __init__(
        self, source: InputContainer, sound: AudioStream, output: OutputContainer, origin_s: float
    ) -> None:
        self._source, self._sound, self._output = source, sound, output
        zero_s = (self._source.start_time or 0) / av.time_base + origin_s
        if origin_s > _SEEK_MARGIN_S:
            with suppress(av.FFmpegError):  # A file that cannot seek is read from its start.
                source.seek(round((zero_s - _SEEK_MARGIN_S) * av.time_base))
        # AAC from a broadcast has its header in every packet, which a fragmented MP4 refuses.
        codec = sound.codec_context.codec.canonical_name
        if codec == "mp3" or (codec == "aac" and sound.codec_context.extradata):
            self._stream = output.add_stream_from_template(sound)
            packets = self._read()
        else:
            layout = "mono" if sound.codec_context.channels == 1 else "stereo"
            self._stream = output.add_stream("aac", rate=_RATE_HZ, layout=layout)
            packets = self._encode()
        self._packets = _retimed(packets, zero_s)
        self._waiting: av.Packet[AudioStream] | None = None

    def write_until(self, time_s: float) -> None:
        while packet := self._waiting or next(self._packets, None):
            if (packet.pts or 0) * packet.time_base >= time_s:
                self._waiting = packet
                return
            self._waiting = None
            packet.stream = self._stream
            self._output.mux(packet)

    def _read(self) -> Packets:
        with suppress(av.FFmpegError):
            yield from (packet for packet in self._source.demux(self._sound) if packet.size)

    def _decode(self) -> Iterator[av.AudioFrame]:
        for packet in self._read():
            with suppress(av.FFmpegError):
                yield from packet.decode()

    def _encode(self) -> Packets:
        # A broadcast may switch between stereo and surround, and a resampler takes one form.
        for _, frames in groupby(self._decode(), lambda f: (f.format.name, f.layout.name, f.rate)):
            resampler = av.AudioResampler("fltp", self._stream.codec_context.layout, _RATE_HZ)
            for frame in frames:
                for samples in resampler.resample(frame):
                    yield from self._stream.encode(samples)
        yield from self._stream.encode(None)


def _retimed(packets: Packets, zero_s: float) -> Packets:
    """Count time from `zero_s`. Drop what ends before it, and steps back, which MP4 refuses."""
    latest, due = None, 0
    for packet in packets:
        pts = due if packet.pts is None else packet.pts - round(zero_s / packet.time_base)
        due = pts + (packet.duration or 0)
        if due >= 0 and (latest is None or pts > latest):
            packet.pts = packet.dts = latest = pts
            yield packet
