"""A batch through Ray against the same here, and the command under many cameras' findings."""

import shutil
import subprocess
import sys
import time
from itertools import count, islice
from threading import Event, Timer
from unittest.mock import patch

import scenes
from harness import COMMAND, options, print_table
from speed import timed
from watching import rtsp

from streamrect import analyze
from streamrect.cli.graphs import graph_of
from streamrect.cluster import fleet
from streamrect.cluster.orders import Order
from streamrect.cluster.split import pack, unpack
from streamrect.cluster.station import Bulletin
from streamrect.engine.process import count_cores
from streamrect.job import Job

FILES, CAMERAS, STATIONS, LOAD_S = 4, 1000, 4, 20
FRAMES_PER_REPORT = 50
"""What a real station of six cameras has each time, in a run of 1,000."""


def throughput(video, work, address):
    folder = work / "batch"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number in range(FILES):
        (folder / f"{number}.mp4").hardlink_to(video)
    command = [*COMMAND, "run", folder, "--out", work / "run", "--overwrite", "--without=annotate"]
    here_s, ray_s = (timed([*command, *more])[0] for more in ((), ("--cluster", address)))
    yield f"{FILES} videos", f"{here_s:.1f} s", f"{ray_s:.1f} s", f"{here_s / ray_s:.0%}"


def replaying(video):
    """A station that decodes nothing, and repeats one video's findings as fast as it is asked."""

    class Replay:
        def start(self, data, cores):
            order = Order.take(data)
            names = [each.name for found in order.sources.values() for each in found if each.name]
            self.unread = order.graph.nodes[-1].unread
            self.loop = [pack(frame, self.unread) for frame in analyze(video)]
            self.frames = (
                self.frame(name, index, index + 7 * number)
                for index in count()
                for number, name in enumerate(names)
            )
            return "a node"

        def frame(self, name, index, place):
            turn, place = divmod(place, len(self.loop))
            (frame,) = unpack([self.loop[place]])
            frame.source, frame.index, frame.time_s, frame.last = name, index, index / 15, False
            frame.captured_unix_s = time.time()
            for each in (*frame.faces, *frame.tracks_ended):
                each.track += 100 * turn
            return pack(frame, self.unread)

        def report(self, wait_s, watched, stop):
            return Bulletin(list(islice(self.frames, FRAMES_PER_REPORT)), stop, "")

    return Replay


def event_path(video, work, address):
    for pose in ("false", "true"):
        port, stop, marks = rtsp.free_port(), Event(), []
        changes = [f"zmq.address={port}", f"zmq.pose={pose}"]
        urls = [f"rtsp://127.0.0.1:{port}/{number}" for number in range(CAMERAS)]  # never opened
        job = Job(graph_of(None, changes, None, ["annotate"]), urls, address, stop)

        def note(status, stop=stop, marks=marks):
            if status.frames:
                if not marks:
                    Timer(LOAD_S, stop.set).start()
                if not stop.is_set():
                    marks.append((status.frames, time.process_time(), time.monotonic()))

        listen = f"import streamrect; print(sum(1 for _ in streamrect.Subscriber({port})))"
        with (
            patch.multiple(fleet, Station=replaying(video), _MOST_CAMERAS=CAMERAS // STATIONS),
            patch.multiple(fleet, _USUAL_CORES=0, _MEASURE_FROM_S=1e9, _PLACING_S=120),
            subprocess.Popen([sys.executable, "-c", listen], stdout=subprocess.PIPE) as subscriber,
            job.folder(work / "run", overwrite=True) as out,
        ):
            job.run(out, note)
            events = int(subscriber.stdout.read())
        frames, cpu_s, wall_s = (b - a for a, b in zip(marks[0], marks[-1], strict=True))
        yield pose, f"{frames / wall_s:,.0f}", f"{1e6 * cpu_s / frames:.0f} µs", f"{events:,}"


def main():
    from clusters import cluster_of

    parser = options(__doc__, work=True)
    parser.add_argument("--only", choices=("batch", "events"))
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    long, short = (scenes.video(data, work, "720p, one face", length_s) for length_s in (120, 8))
    with cluster_of(count_cores()) as cluster:
        if arguments.only != "events":
            header = "Batch", "Here", "Through Ray", "Throughput"
            print_table(header, list(throughput(long, work, cluster.address)))
        if arguments.only != "batch":
            header = "`zmq.pose`", "Frames/s", "The command's processor time", "Events received"
            print_table(header, list(event_path(short, work, cluster.address)))


if __name__ == "__main__":
    main()
