"""`streamrect doctor`: whether this machine can run streamrect, and read a camera."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated

import typer

from streamrect.errors import StreamrectError

_TRIAL_BYTES = 64 << 20
_CODECS = {"h264": "r", "hevc": "r", "mjpeg": "r", "libx264": "w", "aac": "w"}
_OPENCV_WHEELS = [
    f"opencv-{kind}python{gui}" for kind in ("", "contrib-") for gui in ("", "-headless")
]


def doctor(
    url: Annotated[str | None, typer.Argument(help="A camera to try.")] = None,
    user_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable that holds its user.")
    ] = None,
    password_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable that holds its password.")
    ] = None,
) -> None:
    """Check the weights, codecs, shared memory, OpenCV's wheels, the plugins and a camera."""
    from streamrect.credentials import redact
    from streamrect.engine.wording import describe

    checks: dict[str, Callable[[], str]] = {
        "OpenCV": _opencv,
        "Codecs": _codecs,
        "Shared memory": _shared_memory,
        "Weights": _weights,
        "Plugins": _plugins,
    }
    if url:
        checks["Camera"] = partial(_camera, url, user_env, password_env)
    failed = False
    for name, check in checks.items():
        try:
            verdict, text = "ok", check()
        except (
            Exception
        ) as error:  # A broken library may raise anything, and the rest still counts.
            verdict, text, failed = "FAILED", describe(error), True
        print(f"{verdict:7}{name:15}{redact(text)}", flush=True)
    raise typer.Exit(failed)


def _opencv() -> str:
    from importlib.metadata import distributions

    wheels = sorted({each.name for each in distributions()} & {*_OPENCV_WHEELS})
    if wheels[1:]:
        raise StreamrectError(
            f"{' and '.join(wheels)} overwrite each other's files; uninstall them all, "
            "and then install just one"
        )
    import cv2

    return f"{cv2.__version__}, from {''.join(wheels) or 'no wheel'}"


def _codecs() -> str:
    import av

    for name, mode in _CODECS.items():
        try:
            av.Codec(name, "r" if mode == "r" else "w")
        except ValueError:
            raise StreamrectError(
                f"this FFmpeg lacks {name}; install PyAV from its wheel"
            ) from None
    return f"PyAV {av.__version__} has {', '.join(_CODECS)}"


def _shared_memory() -> str:
    from streamrect.engine.process import count_cores, nameless_file

    with os.fdopen(nameless_file(), "wb") as memory:
        memory.write(bytes(_TRIAL_BYTES))
    return f"{_TRIAL_BYTES >> 20} MB could be reserved; {count_cores()} cores may be used"


def _weights() -> str:
    from streamrect.weights import FACE_DETECTOR, FACE_LANDMARKS, weights_folder

    for item in (FACE_DETECTOR, FACE_LANDMARKS):
        if (state := item.state()) != "ready":
            raise StreamrectError(f"{item.path()} is {state}; run `streamrect models --fetch`")
    return f"whole, in {weights_folder()}"


def _plugins() -> str:
    from streamrect.catalog.stages import installed_stages

    stages = installed_stages()
    if broken := [f"{stage.name}: {stage.error}" for stage in stages if stage.error]:
        raise StreamrectError("; ".join(broken))
    return f"all {len(stages)} stages load"


def _camera(url: str, user_env: str | None, password_env: str | None) -> str:
    from contextlib import closing
    from itertools import islice
    from threading import Semaphore

    from streamrect.frame import Frame
    from streamrect.media.camera import Camera
    from streamrect.stages.cameras import Access, address, logged_in

    access = Access(user_env=user_env, password_env=password_env)
    place = address(logged_in(url, access, "the URL"), access)
    frames: Iterator[Frame]
    with closing(Camera(str(place), place, 1, Semaphore(), 30).frames()) as frames:  # type: ignore[type-var]
        first, *later = islice(frames, 16)
    text = f"{place} sends {first.picture.width}x{first.picture.height}"
    if later:
        rate_hz = (later[-1].index - first.index) / (later[-1].time_s - first.time_s)
        text += f" at {rate_hz:.0f} frames/s"
    return text
