"""Streaming face video: tracks, head pose, light direction and frontal faces."""
