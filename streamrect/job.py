"""A checked graph and its sources, and all that surrounds running them into a folder."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from streamrect import buckets, resume, weights
from streamrect.engine.graph import DASHBOARD, Graph, find_sources
from streamrect.engine.process import Crew
from streamrect.engine.status import Status
from streamrect.engine.supervisor import run_graph
from streamrect.errors import UsageError
from streamrect.keeping import keeping
from streamrect.run_folder import (
    claim_run_folder,
    new_run_folder,
    note_problems,
    noted_problems,
)
from streamrect.stage import Window

if TYPE_CHECKING:
    from streamrect.cluster.split import Split

_log = logging.getLogger(__name__)


class Job:
    """Making one checks everything that can be checked, and writes nothing."""

    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[str],
        cluster: str | None = None,
        stop: Event | None = None,
    ) -> None:
        self.graph = graph
        self.stop = stop or Event()
        self._cluster = cluster
        self._split = None if cluster is None else _split(graph)
        self.bucket = ""
        """Where the folder goes once the run has finished, if anywhere."""
        self.sources = find_sources(graph, inputs)
        found = [source for each in self.sources.values() for source in each]
        self.names = [source.name for source in found]
        self.live = any(source.kind == "live" for source in found)
        if cluster is not None and len({source.kind == "live" for source in found}) > 1:
            raise UsageError("--cluster takes cameras or files, but not both in one run")
        self.resumed = False
        self._problems: dict[str, str] = {}
        weights.fetch(graph.weights())
        for node in graph.nodes:
            if greeting := node.stage_class().greeting(node.options()):
                _log.info("%s", greeting)
        if graph.left_out:
            needs = (f"{name} (needs {fields})" for name, fields in graph.left_out.items())
            _log.info("Also left out: %s", ", ".join(needs))

    @contextmanager
    def folder(
        self, named: str | Path | None, *, overwrite: bool = False, resuming: bool = False
    ) -> Iterator[Path]:
        """Hold the run's folder: a new one under runs/, unless it is named."""
        if resuming:
            if not named or overwrite:
                raise UsageError("--resume needs --out, and does not go with --overwrite")
            resume.check_resumable(self.graph, self.sources)
        job = resume.fingerprint(self.graph, self.sources)
        outputs = self.graph.outputs()
        with ExitStack() as held:
            if isinstance(named, str) and buckets.is_bucket(named):
                if self.live:
                    raise UsageError("cameras write to a folder, and not to a bucket")
                self.bucket = named.rstrip("/")
                out = held.enter_context(buckets.staged(self.bucket, resuming, self.stop.is_set))
            else:
                out = Path(named) if named else new_run_folder(Path("runs"))
            held.enter_context(
                claim_run_folder(
                    out, outputs, self.names, overwrite=overwrite, resume=resuming, job=job
                )
            )
            if resuming:
                self._rewind(out)
            if self.live:
                held.enter_context(keeping(out, self.graph.settings.retention))
            yield out

    def run(
        self,
        out: Path,
        on_status: Callable[[Status], None] = lambda status: None,
        *,
        verbose: bool = False,
        crew: Crew | None = None,
    ) -> Status:
        """In worker processes, here or on a cluster."""
        with self._dashboard() as (window, note):

            def tell(status: Status) -> None:
                self._keep_problems(status, out)
                note(status)
                on_status(status)

            if self._split:
                from streamrect.cluster.driver import Driver
                from streamrect.cluster.nodes import connected

                with connected(self._cluster or ""):
                    shared = self.bucket or str(out.absolute())
                    places = out, shared, self.resumed, window
                    return Driver(self.graph, self._split, self.sources, *places).run(
                        self.stop, tell
                    )
            return run_graph(
                self.graph,
                self.sources,
                out,
                stop=self.stop,
                on_status=tell,
                window=window,
                verbose=verbose,
                resumed=self.resumed,
                crew=crew,
            )

    def _keep_problems(self, status: Status, out: Path) -> None:
        """A run that is resumed does not read the damaged parts again, and must still tell."""
        for source, text in self._problems.items():
            status.problem_by_source.setdefault(source, text)
        if len(status.problem_by_source) > len(self._problems) and not self.live:
            self._problems = dict(status.problem_by_source)
            note_problems(out, self._problems)

    def _rewind(self, out: Path) -> None:
        (origin,), split = self.sources, self._split
        in_parts = split.takes_parts(origin) if split else self.graph.is_joined(origin)
        # A node's video is whole before any of its records are written.
        graph = split.far if split else self.graph
        self.sources, self.resumed = (
            resume.rewind(graph, self.sources, out, in_parts=in_parts),
            True,
        )
        skipped = {source.name for source in self.sources[origin] if source.earlier}
        self._problems = {k: text for k, text in noted_problems(out).items() if k in skipped}
        note_problems(out, self._problems)

    @contextmanager
    def _dashboard(self) -> Iterator[tuple[Window, Callable[[Status], None]]]:
        node = next((node for node in self.graph.nodes if node.target == DASHBOARD), None)
        if node is None:
            yield Window(), lambda status: None
            return
        from streamrect.web.server import serving
        from streamrect.web.sink import WebOptions

        options = node.options()
        assert isinstance(options, WebOptions)
        with serving(options) as board:
            yield Window(board.is_watched, board.take), board.note


def _split(graph: Graph) -> "Split":
    from streamrect.cluster.split import split

    if not find_spec("ray"):
        raise UsageError("--cluster needs the `ray` extra: pip install '.[ray]' in a clone")
    return split(graph)
