"""Colours, shared by the annotated video and the report so that a track has one in both."""

from streamrect.outputs.canvas import Color

INK: Color = (16, 20, 28)
LAMP: Color = (255, 205, 70)
AXES: tuple[Color, ...] = ((255, 99, 99), (104, 225, 130), (92, 160, 255))
"""The head's x, y and z."""

_TRACKS: tuple[Color, ...] = (
    (214, 240, 110),
    (84, 224, 214),
    (255, 150, 200),
    (186, 164, 255),
    (255, 172, 120),
    (140, 206, 255),
    (236, 236, 240),
)


def track_color(track: int) -> Color:
    """Light enough for dark text."""
    return _TRACKS[track % len(_TRACKS)]
