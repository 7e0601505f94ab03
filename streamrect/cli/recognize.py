"""`streamrect recognize`: say who each track is, as a run publishes or once it has finished."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from streamrect.cli.gallery import DEFAULT_GALLERY, EmbedderOption, GalleryOption, counted
from streamrect.errors import UsageError
from streamrect.publishing.address import DEFAULT_ADDRESS

if TYPE_CHECKING:
    from streamrect.publishing.subscriber import Subscriber
    from streamrect.recognition.recognizer import Recognizer, Verdict

FALSE_MATCH_RATE = 0.015
_NAMED = "named"
_POLL_S = 0.2


def recognize(
    origin: Annotated[
        str, Argument(metavar="[ADDRESS | DIR]", help="A run's --publish address, or its folder.")
    ] = DEFAULT_ADDRESS,
    path: GalleryOption = DEFAULT_GALLERY,
    embedder: EmbedderOption = None,
    false_match_rate: Annotated[
        float, Option(metavar="SHARE", help="Of strangers, that may be given a name.")
    ] = FALSE_MATCH_RATE,
    threshold: Annotated[
        float | None, Option(metavar="SCORE", help="Use this in place of the rate.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print each verdict as JSON.")] = False,
    annotate: Annotated[
        bool, Option("--annotate", help="Write the video and report, with names, to DIR/named.")
    ] = False,
    follow: Annotated[
        bool, Option("--follow", help="When the run ends, wait for the next at that address.")
    ] = False,
    key: Annotated[Path | None, Option(metavar="FILE", help="This client's .key_secret.")] = None,
    server_key: Annotated[Path | None, Option(metavar="FILE", help="The run's .key.")] = None,
) -> None:
    """Name the people in a run's tracks, from a gallery."""
    if not 1e-9 <= false_match_rate <= 0.5:
        raise UsageError(f"--false-match-rate is from 1e-9 to 0.5; got {false_match_rate}")
    if threshold is not None and not -1 <= threshold <= 1:
        raise UsageError(f"--threshold is a cosine, from -1 to 1; got {threshold}")
    run = Path(origin)
    if not (run.is_dir() or "://" in origin or origin.isdigit()):
        raise UsageError(
            f"{origin} is neither a run's folder nor an address like {DEFAULT_ADDRESS}"
        )
    if annotate and not run.is_dir():
        raise UsageError("--annotate takes a finished run's folder, not an address")

    import msgspec

    from streamrect.publishing.subscriber import Subscriber
    from streamrect.recognition.recognizer import Recognizer

    def show(verdict: "Verdict") -> None:
        print(msgspec.json.encode(verdict).decode() if as_json else _line(verdict), flush=True)

    recognizer = Recognizer(path, embedder, false_match_rate, threshold)
    about = f"{counted(len(recognizer.gallery.people()), 'person')} in {path}"
    about += f", threshold {recognizer.matcher.threshold:.3f}"
    if run.is_dir():
        _read(run, recognizer, show, annotate=annotate)
        print(about, file=sys.stderr)
        return
    with Subscriber(origin, kinds=("shot", "track_end"), key=key, server_key=server_key) as events:
        _listen(events, recognizer, show, f"{about}; listening to {origin}", follow=follow)


def _read(
    run: Path, recognizer: "Recognizer", show: Callable[["Verdict"], None], *, annotate: bool
) -> None:
    from streamrect.recognition.gallery import UNKNOWN

    labels = {}
    for verdict in recognizer.read_run(run):
        show(verdict)
        labels[verdict.source, verdict.track] = verdict.name or UNKNOWN
    if annotate:
        from streamrect.recognition.naming import write_named

        for written in write_named(run, labels, run / _NAMED):
            print(f"  {written}", file=sys.stderr)


def _listen(
    events: "Subscriber",
    recognizer: "Recognizer",
    show: Callable[["Verdict"], None],
    greeting: str,
    *,
    follow: bool,
) -> None:
    from streamrect.publishing.events import RunEndEvent

    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    print(greeting, file=sys.stderr)
    while not stop.is_set():
        if event := events.receive(_POLL_S):
            for verdict in recognizer.take(event):
                show(verdict)
            if isinstance(event, RunEndEvent) and not follow:
                break
    for verdict in recognizer.close_all():
        show(verdict)


def _line(verdict: "Verdict") -> str:
    from streamrect.recognition.gallery import UNKNOWN

    score = "nothing to compare" if verdict.score is None else f"{verdict.score:.3f}"
    where = f"{verdict.source}, track {verdict.track} at {verdict.time_s:.1f} s"
    return f"{where}: {verdict.name or UNKNOWN} ({score}{'' if verdict.final else ' so far'})"
