"""A stage for latency.py, which notes how old each frame is as it passes."""

import time
from pathlib import Path

from streamrect import Options, Stage


class StampOptions(Options):
    file: Path


class Stamp(Stage[StampOptions]):
    per_source = False

    def start(self):
        self._lines = []

    def process(self, frame):
        if not frame.interruption:
            self._lines.append(f"{frame.captured_unix_s} {time.time()}\n")
        yield frame

    def flush(self):
        self.options.file.write_text("".join(self._lines))
        return ()
