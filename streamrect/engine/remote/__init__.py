"""A stage on another host: a stand-in here calls it there, one frame at a time."""
