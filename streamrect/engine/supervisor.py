"""Running a graph in workers to its end. On cameras, workers that are lost are replaced."""

import logging
import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from threading import Event

from msgspec.structs import replace

from streamrect.engine.graph import Graph
from streamrect.engine.lanes import spread
from streamrect.engine.ledger import Account, open_accounts
from streamrect.engine.messages import Plan
from streamrect.engine.pool import SPAN_BYTES
from streamrect.engine.process import Crew, count_cores
from streamrect.engine.shift import Overseer, Shift, WorkerLost
from streamrect.engine.status import Status
from streamrect.stage import Earlier, SourceInfo, Window

_log = logging.getLogger(__name__)
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 10.0
_STEADY_S = 20.0
"""Workers that are lost sooner do not reset the wait."""


def run_graph(
    graph: Graph,
    sources: Mapping[str, list[SourceInfo]],
    out_dir: Path,
    *,
    stop: Event | None = None,
    on_status: Callable[[Status], None] = lambda status: None,
    window: Window = Window(),  # noqa: B008
    verbose: bool = False,
    resumed: bool = False,
    crew: Crew | None = None,
    cores: int | None = None,
) -> Status:
    """Run until every source has ended, or `stop` is set and the stages have flushed.

    With `verbose`, workers write to standard error: tracebacks, and their libraries' logs.
    """
    overseer, cores = Overseer(stop or Event(), on_status, window, verbose), cores or count_cores()
    status = Status(spread(graph, sources, cores)[0], sources)
    wait_s = 0.0
    with ExitStack() as cleanup:
        crew = crew or cleanup.enter_context(Crew())
        while True:
            placed, parts = spread(graph, sources, cores)
            os.ftruncate(crew.memory_fd, 0)
            os.ftruncate(crew.memory_fd, (1 + len(status.workers)) * SPAN_BYTES)
            plan = Plan(0, placed, dict(sources), parts, os.fsencode(out_dir), cores)
            plan = replace(plan, memory_fd=crew.memory_fd, resumed=resumed or status.restarts > 0)
            began_s = time.monotonic()
            try:
                Shift(plan, crew, status, overseer).work()
                return status
            except WorkerLost as error:
                if len(plan.cameras) < sum(map(len, parts.values())):  # files would be read twice
                    raise
                wait_s = 0 if time.monotonic() - began_s > _STEADY_S else 2 * wait_s
                wait_s = min(max(wait_s, _FIRST_WAIT_S), _LONGEST_WAIT_S)
                _log.warning("%s; starting the workers again in %g s", error, wait_s)
            accounts = open_accounts(plan.cameras, crew.memory_fd)
            status.restart({name: _settled(account) for name, account in accounts.items()})
            on_status(status)
            if overseer.stop.wait(wait_s):
                return status
            sources = {
                origin: [_carried_on(source, accounts.get(source.name)) for source in found]
                for origin, found in sources.items()
            }


def _settled(account: Account) -> dict[str, int]:
    lost, dropped = account.admitted - account.done, account.received - account.admitted
    return {"frames": account.done, "lost": lost, "dropped": dropped}


def _carried_on(source: SourceInfo, account: Account | None) -> SourceInfo:
    if not (account and account.received):
        return source
    before = source.earlier or Earlier(0, 0, 0)
    time_s = account.time_s + max(time.time() - account.unix_s, 0.001)
    earlier = Earlier(before.frames + account.received, time_s, max(before.tracks, account.track))
    return replace(source, earlier=earlier)
