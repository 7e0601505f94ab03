"""A source, three idle filters and a sink in OpenFilter. Prints the frames a second at the sink."""

import os
import sys
import tempfile
import time

os.environ |= {"DO_NOT_TRACK": "true", "OUTPUTS_JPG": "false", "OPENFILTER_SHM_ENABLE": "1"}

import numpy as np
from openfilter.filter_runtime import Filter, Frame

WARM_UP, FRAMES = 100, int(sys.argv[1])
PICTURE = np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8)


class Source(Filter):
    def process(self, frames):
        return Frame(PICTURE, {}, "BGR")


class Idle(Filter):
    def process(self, frames):
        return frames


class Sink(Filter):
    count = 0

    def process(self, frames):
        self.count += 1
        if self.count == WARM_UP:
            self.began_s = time.monotonic()
        if self.count == WARM_UP + FRAMES:
            print("rate", FRAMES / (time.monotonic() - self.began_s), flush=True)
            self.exit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        links = [None, *(f"ipc://{folder}/{number}" for number in range(4)), None]
        chain = enumerate([Source, Idle, Idle, Idle, Sink])
        Filter.run_multi(
            [(kind, {"sources": links[n], "outputs": links[n + 1]}) for n, kind in chain]
        )
