"""Decoding alone, with PyAV's threads. Prints frames, and no faces."""

import sys

import av

with av.open(sys.argv[1]) as video:
    video.streams.video[0].codec_context.thread_type = "AUTO"
    print(sum(1 for _ in video.decode(video=0)), 0)
