"""The Python API: a graph that is built in code, and three ways to run it."""

import copy
import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any, Literal, Self

from msgspec import Struct
from msgspec.structs import replace

from streamrect import weights
from streamrect.arrays import Pixels
from streamrect.engine import registry
from streamrect.engine.config import Table, load_config
from streamrect.engine.graph import Graph, build_graph
from streamrect.engine.inline import Inline, Outlet
from streamrect.engine.process import Crew
from streamrect.engine.wiring import OUTLET
from streamrect.errors import StreamrectError, UsageError
from streamrect.face.templates import TemplateName
from streamrect.frame import Face, Frame
from streamrect.job import Job
from streamrect.media.convert import is_monochrome
from streamrect.picture import Picture
from streamrect.run_folder import claim_run_folder
from streamrect.stage import SourceInfo, Stage
from streamrect.stages import DEFAULT_GRAPH, WARM_MODULES

Place = str | os.PathLike[str]
_SINKS = {"records", "annotate", "report"}


class Summary(Struct, frozen=True):
    out: Path
    counts: dict[str, int]
    """Of frames, faces, tracks, shots and whatever else the stages count."""
    problems: list[str]
    """A line for each input that could not be read in full."""


class Pipeline:
    """The default graph, or a config's. Each change gives a new pipeline."""

    def __init__(self, config: Place | None = None) -> None:
        self._file = Path(config) if config else None
        self._tables: tuple[Table, ...] = ()
        self._without: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        tables = (table for each in self._tables for table in each)
        return f"Pipeline({self._file or 'default'}, set={[*tables]}, without={[*self._without]})"

    def set(self, stage: str | None = None, /, **options: Any) -> Self:
        """Set a stage's options or `use`, or with no stage, the run's own settings."""
        changed = copy.copy(self)
        changed._tables += ({stage: options} if stage else options,)
        return changed

    def add(self, stage: type[Stage[Any]] | str, name: str | None = None, **options: Any) -> Self:
        """Add a class, or an installed stage. It goes before the sinks, unless told otherwise."""
        if isinstance(stage, str):
            return self.set(name or stage, **({"use": stage} if name else {}) | options)
        return self.set(name or stage.__name__.lower(), use=registry.target_of(stage), **options)

    def without(self, *stages: str) -> Self:
        changed = copy.copy(self)
        changed._without |= {*stages}
        return changed

    def read(
        self, *inputs: Place, out: Place | None = None, overwrite: bool = False
    ) -> Iterator[Frame]:
        """Each frame of some videos, pictures or cameras, with all that was found in it.

        It works in the calling thread, and a camera's frames are dropped while the caller is busy.
        Nothing is written unless `out` is given. An input that breaks raises an error at the end.
        """
        job = Job(self._graph(writes=out is not None, outlet=True), _texts(inputs))
        return _frames(job, os.fspath(out or ""), overwrite)

    def open(
        self,
        name: str = "camera",
        *,
        stills: bool = False,
        out: Place | None = None,
        overwrite: bool = False,
    ) -> "Session":
        """For pictures from your own loop: one camera's, or with `stills`, unrelated ones."""
        graph = self.set(keep_days=math.inf, keep_gb=math.inf)._graph(out is not None, outlet=True)
        if stills and out:
            raise UsageError("to write the results of stills, give their files to `run`")
        return Session(
            graph, name, "still" if stills else "live", Path(out) if out else None, overwrite
        )

    def run(
        self,
        *inputs: Place,
        out: Place | None = None,
        overwrite: bool = False,
        resume: bool = False,
        stop: Event | None = None,
    ) -> Summary:
        """What `streamrect run` does. Set `stop` from another thread to end it cleanly.

        Workers cannot import a class from a script or notebook, so that runs in this thread.
        """
        with Crew(WARM_MODULES) as crew:
            job = Job(self.graph(), _texts(inputs), stop=stop)
            with job.folder(os.fspath(out or ""), overwrite=overwrite, resuming=resume) as folder:
                if all(registry.is_importable(node.target) for node in job.graph.nodes):
                    status = job.run(folder, crew=crew)
                else:
                    inline = Inline(job.graph, job.sources, folder, stop=stop, resumed=job.resumed)
                    list(inline.read())
                    status = inline.status
        counts = {"frames": status.frames, **status.losses, **status.totals()}
        return Summary(folder, counts, status.problems)

    def graph(self) -> Graph:
        """Check it, and give it as the engine takes it."""
        return self._graph(writes=True, outlet=False)

    def _graph(self, writes: bool, outlet: bool) -> Graph:
        config = load_config(DEFAULT_GRAPH, self._file, self._tables)
        if outlet:
            table: Table = {"use": registry.target_of(Outlet)}
            if "records" not in config.stages:
                table["after"] = list(config.stages)[-1]
            config = replace(config, stages=config.stages | {OUTLET: table})
        graph = build_graph(
            config, self._without | (set() if writes else _SINKS & {*config.stages})
        )
        for node in graph.nodes:
            if node.stage_class().outputs and not writes:
                raise UsageError(f"the stage {node.name} writes files, so name a folder as `out`")
        return graph


class Session:
    """A graph that is fed by hand. Use it in a `with`, or call `close`."""

    def __init__(
        self,
        graph: Graph,
        name: str,
        kind: Literal["live", "still"],
        out: Path | None,
        overwrite: bool,
    ) -> None:
        (self._origin, *others) = (node.name for node in graph.nodes if not node.after)
        if others:
            raise UsageError("a graph that is fed by hand has one source stage")
        self._source = SourceInfo(name=name, kind=kind)
        for node in graph.nodes:
            node.stage_class().check(node.options(), [self._source])
        weights.fetch(graph.weights())
        self._latest: Frame | None = None
        self._began_s = time.monotonic()
        with ExitStack() as held:
            if out:
                held.enter_context(claim_run_folder(out, graph.outputs(), (), overwrite=overwrite))
            self._inline = Inline(graph, {self._origin: [self._source]}, out or Path())
            held.callback(self._inline.close)
            self._held: ExitStack | None = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def push(
        self, picture: Pixels, time_s: float | None = None, *, bgr: bool = False
    ) -> list[Frame]:
        """Take RGB, or with `bgr` OpenCV's order, and give the frames that come out.

        That is this one alone, unless a plugin holds frames back or drops them. `time_s` must rise.
        By default it is the clock's, which is wrong for a recording that is read at another pace.
        """
        if self._held is None:
            raise StreamrectError("this session is closed")
        before, still = self._latest, self._source.kind == "still"
        time_s = time.monotonic() - self._began_s if time_s is None else float(time_s)
        if not math.isfinite(time_s) or (before and time_s <= before.time_s):
            raise ValueError(f"time_s must rise; got {time_s} after {before and before.time_s}")
        frame = Frame(
            source=self._source.name,
            index=before.index + 1 if before else 0,
            time_s=0.0 if still else time_s,
            picture=Picture.from_rgb(picture, bgr=bgr),
            captured_unix_s=None if still else time.time(),
            last=still,
        )
        frame.monochrome = is_monochrome(frame.picture)
        self._latest = None if still else replace(frame)
        try:
            return self._inline.push(self._origin, frame)
        except BaseException:
            self._release()
            raise

    def close(self) -> list[Frame]:
        """End the open tracks. Their final shots come in the last frame's `tracks_ended`."""
        if self._held is None:
            return []
        try:
            frames: Sequence[Frame] = ()
            if self._latest:
                notice = replace(
                    self._latest, interruption=True, last=True, faces=[], detections=[]
                )
                frames = self._inline.push(self._origin, notice)
            return [*frames, *self._inline.finish(self._origin)]
        finally:
            self._release()

    def _release(self) -> None:
        held, self._held = self._held, None
        if held:
            held.close()


def analyze(*inputs: Place, start_s: float = 0, duration_s: float | None = None) -> Iterator[Frame]:
    """Each frame of some videos, pictures or cameras, with its faces. `Pipeline` does more."""
    return Pipeline().set("source", start_s=start_s, duration_s=duration_s).read(*inputs)


def frontalize(
    picture: Pixels, template: TemplateName = "arcface112", *, bgr: bool = False
) -> list[Face]:
    """The faces in an RGB picture, largest first. `shot.frontal` is each one's new picture."""
    with Pipeline().set("frontalize", template=template).open(stills=True) as session:
        (frame,) = session.push(picture, bgr=bgr)
    return sorted(frame.faces, key=lambda face: -face.box_xywh[2] * face.box_xywh[3])


def _texts(inputs: Sequence[Place]) -> list[str]:
    for wrong in (each for each in inputs if not isinstance(each, str | os.PathLike)):
        raise UsageError(f"an input is a path or a URL, and not a {type(wrong).__name__}")
    return [os.fspath(each) for each in inputs]


def _frames(job: Job, out: str, overwrite: bool) -> Iterator[Frame]:
    with ExitStack() as held:
        folder = held.enter_context(job.folder(out, overwrite=overwrite)) if out else Path()
        inline = Inline(job.graph, job.sources, folder)
        yield from inline.read()
    if problems := inline.status.problems:
        raise StreamrectError("; ".join(problems))
