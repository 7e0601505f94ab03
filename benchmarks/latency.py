"""Times 1080p RTSP frames from their arrival to their events, in another process.

Each graph first reads the clip as a file, which tells how many frames a second the machine can
process. Then it gets one camera, and then enough cameras to offer three times that rate. The
cameras are MediaMTX streams of packets encoded beforehand. It needs Linux, and mediamtx on PATH.
"""

import math
import shutil
import sys

import numpy as np
from harness import options, print_table
from scenes import RATE_HZ
from watching import KEYFRAME_EVERY_S, camera_clip, subscribed, watch

GRAPHS = {"default": [], "--without annotate": ["--without", "annotate"]}
OVERLOAD = 3
LIMITS_MS = 100, 300


def capacity_hz(clip, settings, work):
    """On a file that is long enough, and leaving out the start."""
    copies = [work / f"copy{number}.mp4" for number in range(4)]
    for copy in copies:
        shutil.copyfile(clip, copy)
    with subscribed(copies, settings, work) as (poses, _):
        times_s = []
        for received_unix_s, _ in poses:
            times_s.append(received_unix_s)
            if received_unix_s > times_s[0] + 10:
                break
    times_s = times_s[2 * RATE_HZ :]
    return (len(times_s) - 1) / (times_s[-1] - times_s[0])


def since_sending_ms(heard, sent_unix_s):
    """A backlog before arrival would show here. A camera's `time_s` starts at a keyframe."""
    zero_unix_s = min(event.captured_unix_s - event.time_s for _, event in heard)
    keyframes = range(0, len(sent_unix_s), KEYFRAME_EVERY_S * RATE_HZ)
    first = max(n for n in keyframes if sent_unix_s[n] <= zero_unix_s + 0.1)
    return [1000 * (at_s - sent_unix_s[first + round(e.time_s * RATE_HZ)]) for at_s, e in heard]


def measure(clip, count, settings, limit_ms, length_s, work):
    seen = watch(clip, count, settings, length_s, work)
    cameras = list(zip(seen.heard, seen.sent_unix_s, strict=True))
    heard = [pair for pairs, _ in cameras for pair in pairs]
    whole_ms = [ms for pairs, sent in cameras if pairs for ms in since_sending_ms(pairs, sent)]
    median_ms, p99_ms, most_ms = np.percentile(seen.delays_ms, [50, 99, 100])
    rates_hz = [len(pairs) / length_s for pairs, _ in cameras]
    return (
        f"{count} ({count * RATE_HZ})",
        f"{sum(rates_hz):.0f} ({min(rates_hz):.1f}–{max(rates_hz):.1f})",
        f"{np.mean([bool(event.faces) for _, event in heard]):.0%}",
        f"{median_ms:.0f}",
        f"{p99_ms:.0f}",
        f"{most_ms:.0f}",
        f"{limit_ms}: {'met' if p99_ms <= limit_ms else 'MISSED'}",
        f"{np.percentile(whole_ms, 99):.0f}",
        f"{seen.senders_share:.0%}",
    )


def main():
    parser = options(__doc__, work=True)
    parser.add_argument("--seconds", type=float, default=25, help="measured, for each row")
    arguments = parser.parse_args()
    if not shutil.which("mediamtx"):
        sys.exit("needs mediamtx on PATH")
    work, rows = arguments.work, []
    clip = camera_clip(arguments.data, work, "1080p, one face", RATE_HZ)

    for name, settings in GRAPHS.items():
        most_hz = capacity_hz(clip, settings, work)
        counts = 1, math.ceil(OVERLOAD * most_hz / RATE_HZ)
        for count, limit_ms in zip(counts, LIMITS_MS, strict=True):
            found = measure(clip, count, settings, limit_ms, arguments.seconds, work)
            rows.append((name, f"{most_hz:.0f}", *found))
    load = "Graph", "On a file, frames/s", "Cameras (frames/s)", "Events/s (each)", "With a face"
    delay = "Median, ms", "p99, ms", "Longest, ms", "Limit on p99", "p99 from the sender, ms"
    print_table((*load, *delay, "Senders, of a core"), rows)


if __name__ == "__main__":
    main()
