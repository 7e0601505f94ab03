"""Stages that do nothing, to time the engine alone as peer_openfilter.py times its peer."""

import time

import numpy as np

from streamrect import Frame, Options, Picture, Source, SourceInfo, Stage

WARM_UP = 100


class Repeat(Source[Options]):
    """One 1080p picture, as many times as its input says."""

    @classmethod
    def find(cls, options, inputs):
        return [SourceInfo(name=name, kind="video") for name in inputs]

    def read(self, source):
        planes = np.random.default_rng(0).integers(256, size=(3, 1080, 1920), dtype=np.uint8)
        y, u, v = planes[0], *planes[1:, ::2, ::2].copy()
        for index in range(WARM_UP + int(source.name)):
            yield Frame(source=source.name, index=index, time_s=index, picture=Picture(y, u, v))


class Idle(Stage[Options]):
    def process(self, frame):
        yield frame


class Sink(Stage[Options]):
    def process(self, frame):
        if frame.index == WARM_UP - 1:
            self.began_s = time.monotonic()
        if frame.last:
            print("rate", int(frame.source) / (time.monotonic() - self.began_s), flush=True)
        yield frame
