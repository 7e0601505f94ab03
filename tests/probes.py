"""Small stages that workers import, to show what the engine does."""

import json
import os
import signal
import sys
import time
import zlib
from collections import defaultdict, deque
from pathlib import Path
from typing import Literal

import numpy as np
from msgspec.structs import replace

from streamrect import (
    Detection,
    Frame,
    Options,
    Picture,
    Source,
    SourceInfo,
    Stage,
    StreamrectError,
    TrackEnd,
)
from streamrect.engine.pool import place_of


def pattern(source, index, side):
    """Pixels that belong to one frame alone."""
    rng = np.random.default_rng([zlib.crc32(source.encode()), index])
    chroma = (2, (side + 1) // 2, (side + 1) // 2)
    return Picture(
        rng.integers(256, size=(side, side), dtype="u1"),
        *rng.integers(256, size=chroma, dtype="u1"),
    )


def checksum(picture):
    return zlib.crc32(picture.y.tobytes() + picture.u.tobytes() + picture.v.tobytes())


class PatternOptions(Options):
    frames: int = 20
    sides: tuple[int, ...] = (32,)
    break_after: int | None = None


class Patterns(Source[PatternOptions]):
    @classmethod
    def find(cls, options, inputs):
        return [SourceInfo(name=name, kind="video") for name in inputs]

    def read(self, source):
        sides = self.options.sides
        for index in range(self.options.frames):
            if index == self.options.break_after:
                raise StreamrectError(f"{source.name} broke")
            picture = pattern(source.name, index, sides[index % len(sides)])
            yield Frame(source=source.name, index=index, time_s=time.monotonic(), picture=picture)


class PartedOptions(Options):
    lengths: dict[str, int]
    cut_every: int


class Parted(Source[PartedOptions]):
    """A frame a second. Each part numbers its frames from zero."""

    in_parts = True

    @classmethod
    def find(cls, options, inputs):
        step = options.cut_every
        return [
            SourceInfo(name=name, kind="video", duration_s=n, cuts_s=tuple(range(step, n, step)))
            for name, n in options.lengths.items()
        ]

    def read(self, source):
        first_s, last_s = source.span_s
        for index, time_s in enumerate(
            range(int(first_s), int(min(last_s + 1, source.duration_s)))
        ):
            yield Frame(source=source.name, index=index, time_s=time_s, picture=pattern("", 0, 8))


class StepOptions(Options):
    mark: float = 0.0
    hold: int = 0
    delay_ms: float = 0.0
    invert: bool = False


class Step(Stage[StepOptions]):
    """Leaves a mark, and holds frames back as it declares."""

    provides = frozenset({"detections"})

    @classmethod
    def lookahead_frames(cls, options):
        return options.hold

    def start(self):
        self.held = defaultdict(deque)

    def process(self, frame):
        time.sleep(self.options.delay_ms / 1000 * (frame.index % 3))
        frame.detections.append(Detection((0, 0, 1, 1), self.options.mark))
        if self.options.invert:
            frame.picture = Picture(~frame.picture.y, ~frame.picture.u, ~frame.picture.v)
        held = self.held[frame.source]
        held.append(frame)
        if len(held) > self.options.hold:
            yield held.popleft()

    def flush(self):
        for held in self.held.values():
            yield from held

    def summary(self):
        return {"instances": 1}


class SharedStep(Step):
    per_source = False


class PartStep(Step):
    in_parts = True


class Needy(Step):
    needs = frozenset({"detections"})


class Hoard(Stage[Options]):
    """Holds every frame without saying so."""

    def start(self):
        self.frames = []

    def process(self, frame):
        self.frames.append(frame)
        return ()

    def flush(self):
        return self.frames


class EvenOnly(Stage[Options]):
    def process(self, frame):
        if frame.index % 2 == 0:
            yield frame


class EndsTracks(Stage[Options]):
    def process(self, frame):
        frame.tracks_ended = [TrackEnd(track=frame.index, first_frame=0, last_frame=0)]
        yield frame


class Twice(Stage[Options]):
    def process(self, frame):
        yield replace(frame)
        yield frame


class FaultOptions(Options):
    how: Literal["raise", "kill", "exit", "start", "flush", "scribble", "unsendable"] = "raise"


class Fault(Stage[FaultOptions]):
    def start(self):
        if self.options.how == "start":
            raise ValueError("no start")

    def process(self, frame):
        match self.options.how if frame.index == 5 else None:
            case "raise":
                raise ValueError("two\nlines")
            case "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            case "exit":
                sys.exit("gave up")
            case "scribble":
                frame.picture.y[0, 0] = 0
            case "unsendable":
                frame.detections = [object()]
        yield frame

    def flush(self):
        if self.options.how == "flush":
            raise ValueError("no flush")
        return ()


class LogOptions(Options):
    name: Path = Path("log")


class Log(Stage[LogOptions]):
    """Writes a line for each frame, and counts them only once it has been flushed."""

    per_source = False

    def start(self):
        print("library noise", file=sys.stderr)
        self.file = (self.context.out_dir / self.options.name).open("w", buffering=1)
        self.lines = 0

    def process(self, frame):
        line = {
            "source": frame.source,
            "index": frame.index,
            "last": frame.last,
            "marks": [found.score for found in frame.detections],
            "ends": [end.track for end in frame.tracks_ended],
            "checksum": checksum(frame.picture),
            "shared": place_of(frame.picture) is not None,
            "time_s": frame.time_s,
            "seen_s": time.monotonic(),
        }
        print(json.dumps(line), file=self.file)
        self.lines += 1
        yield frame

    def flush(self):
        self.file.close()
        return ()

    def summary(self):
        return {"lines": self.lines}


class BlindLog(Log):
    @classmethod
    def unread(cls, options):
        return frozenset({"picture", "landmarks"})


class MainLog(Log):
    outputs = ("log",)


def read_log(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
