"""`streamrect run`: check everything, make the output folder, run the graph, and sum up."""

import math
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from threading import Event
from typing import Annotated

import typer
from typer import Argument, Option

from streamrect.engine.process import Crew
from streamrect.errors import StreamrectError
from streamrect.stages import DEFAULT_GRAPH, WARM_MODULES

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


def parse_folder(text: str) -> Path:
    if not text:  # as from a shell variable that is not set
        raise typer.BadParameter("the name is empty; use . for the current folder")
    return Path(text)


def run(
    context: typer.Context,
    inputs: Annotated[
        list[str] | None,
        Argument(metavar="INPUT", help="Videos, pictures, folders, URLs or cameras."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            parser=parse_folder,
            help="Where to write; by default a new folder in runs/.",
        ),
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="TOML that changes or replaces the graph.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="STAGE.OPTION=VALUE", help="Set an option; may be repeated."),
    ] = None,
    without: Annotated[
        list[str] | None, Option(metavar="STAGE", help="Take a stage out; may be repeated.")
    ] = None,
    publish: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send events there: tcp://127.0.0.1:5570.")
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
    profile: Annotated[
        bool, Option("--profile", help="At the end, show the time in each stage and queue.")
    ] = False,
    verbose: Annotated[
        bool, Option("--verbose", help="Show tracebacks and the libraries' own logs.")
    ] = False,
) -> None:
    """Find, track and frontalize the faces in videos, pictures and cameras."""
    started_s = time.monotonic()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads slow NumPy's import
    crew = context.with_resource(Crew(WARM_MODULES))

    from streamrect import run_folder, weights
    from streamrect.cli.display import Display, profile_table, summary
    from streamrect.cli.keeping import keeping
    from streamrect.cli.publish import add_sink, check_sinks
    from streamrect.engine.config import load_config
    from streamrect.engine.graph import build_graph, find_sources
    from streamrect.engine.supervisor import run_graph

    span = {"start_s": start, "duration_s": duration}
    graph = build_graph(
        add_sink(load_config(DEFAULT_GRAPH, config, assignments or ()), publish),
        without or (),
        {option: value for option, value in span.items() if value is not None},
    )
    sources = find_sources(graph, inputs or ())
    check_sinks(graph, sources)
    weights.fetch(item for node in graph.nodes for item in node.stage_class().weights)
    outputs = graph.outputs()
    out = out or run_folder.new_run_folder(Path("runs"))
    names = (source.name for found in sources.values() for source in found)
    if graph.left_out:
        needs = (f"{name} (needs {fields})" for name, fields in graph.left_out.items())
        print("Also left out:", ", ".join(needs), file=sys.stderr)

    live = any(source.kind == "live" for found in sources.values() for source in found)
    with (
        run_folder.claim_run_folder(out, outputs, names, overwrite=overwrite),
        _stop_on_signals() as stop,
        keeping(out, graph.settings.retention) if live else nullcontext(),
        Display(live) as display,
    ):
        status = run_graph(
            graph, sources, out, stop=stop, on_status=display.show, verbose=verbose, crew=crew
        )
    print(summary(status, time.monotonic() - started_s))
    for path in (out / name for name in outputs):
        if path.exists():
            print(f"  {path}{'/' if path.is_dir() else ''}")
    if profile:
        print(f"\n{profile_table(status)}")
    if stop.is_set() and not live:
        raise StreamrectError("stopped early; the output is whole up to there")
    if status.problems:
        raise typer.Exit(1)


@contextmanager
def _stop_on_signals() -> Iterator[Event]:
    """Ctrl-C, SIGTERM and SIGHUP ask for a clean stop. A second one gives up on that."""
    stop = Event()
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
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
