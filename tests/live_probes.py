"""Small live stages that workers import."""

import sys
import time
from itertools import count

import av
from probes import Log, pattern

from streamrect import Disconnected, Frame, Options, Source, SourceInfo, Stage
from streamrect.credentials import split_login
from streamrect.stages.source import AvSource


class Blabbing(AvSource):
    """A careless plugin: it turns on FFmpeg's log, and puts the password in an error."""

    def read(self, source):
        av.logging.restore_default_callback()
        av.logging.set_libav_level(av.logging.TRACE)
        print(source.address, file=sys.stderr)
        for frame in super().read(source):
            if (self.context.out_dir / "fail").exists():
                raise ValueError(f"the password is {split_login(source.address)[2]}")
            yield frame


class TickerOptions(Options):
    frames: int = 100
    break_every: int | None = None


class Tickers(Source[TickerOptions]):
    """A camera named N sends a frame every N ms. Every tenth is corrupt."""

    @classmethod
    def find(cls, options, inputs):
        return [SourceInfo(name=name, kind="live") for name in inputs]

    def start(self):
        self.numbers = {source.name: count() for source in self.context.sources}

    def read(self, source):
        for index in self.numbers[source.name]:
            if index == self.options.frames:
                return
            time.sleep(float(source.name) / 1000)
            yield Frame(
                source=source.name,
                index=index,
                time_s=time.monotonic(),
                picture=pattern(source.name, index, 16),
                corrupt=index % 10 == 0,
            )
            if self.options.break_every and (index + 1) % self.options.break_every == 0:
                raise Disconnected("unplugged")


class Slow(Stage[Options]):
    def start(self):
        time.sleep(0.2)
        (self.context.out_dir / "started").write_text(str(time.monotonic()))

    def process(self, frame):
        time.sleep(0.02)
        yield frame


class FrameLog(Log):
    """Writes interruptions as -1."""

    def process(self, frame):
        index = frame.index
        frame.index = -1 if frame.interruption else index
        list(super().process(frame))
        frame.index = index
        yield frame
