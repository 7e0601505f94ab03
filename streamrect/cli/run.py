"""`streamrect run`: check everything, make the output folder, run the graph, and sum up."""

import logging
import math
import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Annotated

import typer
from typer import Argument, Option

from streamrect.cli import log
from streamrect.cli.graphs import Added, Assignments, Without, graph_of
from streamrect.engine.process import with_one_thread
from streamrect.errors import StreamrectError, UsageError

_log = logging.getLogger(__name__)
_ECHO_S = 0.5
_NUMBER = r"\d+\.?\d*|\.\d+"
_CLOCK = re.compile(rf"(?:(?:(\d+):)?(\d+):)?({_NUMBER})")
_UNITS = re.compile(rf"(?:({_NUMBER})h)?(?:({_NUMBER})m)?(?:({_NUMBER})s)?(?:({_NUMBER})ms)?")


def parse_time(text: str) -> float:
    """Seconds, from 90, 1:30, 0:01:30.5, 1m30s or 500ms."""
    match = _CLOCK.fullmatch(text) or _UNITS.fullmatch(text)
    if not (text and match):
        raise typer.BadParameter(f"{text!r} is not a time such as 90, 1:30 or 1m30s")
    parts = zip(match.groups("0"), (3600, 60, 1, 0.001), strict=False)
    return sum(float(count) * unit_s for count, unit_s in parts)


def parse_folder(text: str) -> str:
    if not text:  # as from a shell variable that is not set
        raise typer.BadParameter("the name is empty; use . for the current folder")
    return text


def run(
    context: typer.Context,
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="INPUT", help="Videos, pictures, folders, URLs or cameras."),
    ] = None,
    out: Annotated[
        str | None,
        Option(
            metavar="DIR",
            parser=parse_folder,
            help="A folder or s3:// URL; by default a new folder in runs/.",
        ),
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="TOML that changes or replaces the graph.")
    ] = None,
    assignments: Assignments = None,
    added: Added = None,
    without: Without = None,
    publish: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send events there: tcp://127.0.0.1:5570.")
    ] = None,
    web: Annotated[bool, Option("--web", help="Serve the dashboard, on 127.0.0.1:8570.")] = False,
    push: Annotated[
        str | None, Option(metavar="URL", help="Send the annotated stream to an RTSP server.")
    ] = None,
    stdout: Annotated[
        bool, Option("--stdout", help="Write the records to standard output too.")
    ] = False,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the Ray cluster whose head is there.")
    ] = None,
    start: Annotated[
        float | None,
        Option(metavar="TIME", parser=parse_time, help="Begin here: 90, 1:30 or 1m30s."),
    ] = None,
    duration: Annotated[
        float | None, Option(metavar="TIME", parser=parse_time, help="Read only this much.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an earlier run's output in DIR.")
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Finish the run in DIR, which was stopped or killed.")
    ] = False,
    log_json: Annotated[
        bool, Option("--log-json", help="Write each message as a line of JSON.")
    ] = False,
    profile: Annotated[
        bool, Option("--profile", help="At the end, show the time in each stage and queue.")
    ] = False,
    verbose: Annotated[
        bool, Option("--verbose", help="Show tracebacks and the libraries' own logs.")
    ] = False,
) -> None:
    """Find, track and frontalize the faces in videos, pictures and cameras."""
    started_s = time.monotonic()
    log.set_up(as_json=log_json)
    os.environ.update(with_one_thread())

    from streamrect.cli.display import Display, sum_up
    from streamrect.job import Job

    flags: dict[str, dict[str, object] | None] = {
        "zmq": None if publish is None else {"address": publish},
        "push": None if push is None else {"url": push},
        "web": {} if web else None,
        "records": {"stdout": True} if stdout else None,
    }
    changes = [*(assignments or ()), {name: own for name, own in flags.items() if own is not None}]
    span = {"start_s": start, "duration_s": duration}
    span = {option: value for option, value in span.items() if value is not None}
    job = Job(graph_of(config, changes, added, without, span), inputs or (), cluster)
    if stdout and "records" not in (node.name for node in job.graph.nodes):
        raise UsageError("--stdout needs the records stage")
    with (
        job.folder(out, overwrite=overwrite, resuming=resume) as folder,
        _stop_on_signals(job.stop),
        Display(job.live) as display,
    ):
        if job.live:
            _log.info("Ctrl-C stops it.")
        status = job.run(folder, display.show, verbose=verbose, crew=context.obj)
    piped = any(node.table.get("stdout") for node in job.graph.nodes)
    stopped = job.stop.is_set()
    place = job.bucket if job.bucket and not stopped else folder
    sum_up(status, place, time.monotonic() - started_s, profile=profile, piped=piped)
    if stopped and not job.live:
        raise StreamrectError("stopped early; the output is whole up to there")
    if status.problems:
        raise typer.Exit(1)


@contextmanager
def _stop_on_signals(stop: Event) -> Iterator[None]:
    """Ctrl-C, SIGTERM and SIGHUP ask for a clean stop. A second one gives up on that."""
    first_s = math.inf

    def handle(number: int, frame: object) -> None:
        nonlocal first_s
        first_s = min(first_s, time.monotonic())
        # Launchers pass on a signal that the terminal has sent too, so one press can come twice.
        if time.monotonic() - first_s > _ECHO_S and number != signal.SIGHUP:
            raise StreamrectError("stopped at once; the output may be incomplete")
        stop.set()

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
