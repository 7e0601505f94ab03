"""A checked graph and its sources, and all that surrounds running them into a folder."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event

from streamrect import resume, weights
from streamrect.engine.graph import Graph, find_sources
from streamrect.engine.process import Crew
from streamrect.engine.status import Status
from streamrect.engine.supervisor import run_graph
from streamrect.errors import UsageError
from streamrect.keeping import keeping
from streamrect.run_folder import claim_run_folder, new_run_folder
from streamrect.stage import Window

_log = logging.getLogger(__name__)
_DASHBOARD = "streamrect.web.sink:Web"


class Job:
    """Making one checks everything that can be checked, and writes nothing."""

    def __init__(self, graph: Graph, inputs: Sequence[str]) -> None:
        self.graph = graph
        self.sources = find_sources(graph, inputs)
        found = [source for each in self.sources.values() for source in each]
        self.names = [source.name for source in found]
        self.live = any(source.kind == "live" for source in found)
        self.resumed = False
        weights.fetch(graph.weights())
        for node in graph.nodes:
            if greeting := node.stage_class().greeting(node.options()):
                _log.info("%s", greeting)
        if graph.left_out:
            needs = (f"{name} (needs {fields})" for name, fields in graph.left_out.items())
            _log.info("Also left out: %s", ", ".join(needs))

    @contextmanager
    def folder(
        self, out: Path | None, *, overwrite: bool = False, resuming: bool = False
    ) -> Iterator[Path]:
        """Hold the run's folder: a new one under runs/, unless it is named."""
        if resuming:
            if out is None or overwrite:
                raise UsageError("--resume needs --out, and does not go with --overwrite")
            resume.check_resumable(self.graph, self.sources)
        out = out or new_run_folder(Path("runs"))
        job = resume.fingerprint(self.graph, self.sources)
        outputs = self.graph.outputs()
        with ExitStack() as held:
            held.enter_context(
                claim_run_folder(
                    out, outputs, self.names, overwrite=overwrite, resume=resuming, job=job
                )
            )
            if resuming:
                self.sources, self.resumed = resume.rewind(self.graph, self.sources, out), True
            if self.live:
                held.enter_context(keeping(out, self.graph.settings.retention))
            yield out

    def run(
        self,
        out: Path,
        stop: Event,
        on_status: Callable[[Status], None] = lambda status: None,
        *,
        verbose: bool = False,
        crew: Crew | None = None,
    ) -> Status:
        """In worker processes."""
        with self._dashboard() as (window, note):

            def tell(status: Status) -> None:
                note(status)
                on_status(status)

            return run_graph(
                self.graph,
                self.sources,
                out,
                stop=stop,
                on_status=tell,
                window=window,
                verbose=verbose,
                resumed=self.resumed,
                crew=crew,
            )

    @contextmanager
    def _dashboard(self) -> Iterator[tuple[Window, Callable[[Status], None]]]:
        node = next((node for node in self.graph.nodes if node.target == _DASHBOARD), None)
        if node is None:
            yield Window(), lambda status: None
            return
        from streamrect.web.server import serving
        from streamrect.web.sink import WebOptions

        options = node.options()
        assert isinstance(options, WebOptions)
        with serving(options) as board:
            yield Window(board.is_watched, board.take), board.note
