"""Graphs, workers, queues and shared frames. Nothing here knows about faces."""
