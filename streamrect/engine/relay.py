"""One worker's stages, which call each other directly, and the way out to other workers."""

import os
import time
import traceback
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from streamrect.engine import messages
from streamrect.engine.graph import Node
from streamrect.engine.host import Host, StageError, read_only
from streamrect.engine.joiner import Joiner
from streamrect.engine.lanes import Part
from streamrect.engine.ledger import open_accounts
from streamrect.engine.links import Links, Ticket
from streamrect.engine.messages import End, Finished, Glimpse, Plan, StopWanted, Surplus
from streamrect.engine.pool import place_of
from streamrect.engine.routes import Routes
from streamrect.engine.tie import Tie
from streamrect.frame import Frame
from streamrect.stage import Context, Window

_PREVIEW_S, _PREVIEWS_PER_S = 0.1, 30
"""For the dashboard: the least time between a source's pictures, and the most of all sources'."""


class Relay:
    def __init__(self, plan: Plan, routes: Routes, links: Links, tie: Tie) -> None:
        graph = plan.graph
        self._plan, self._routes, self._links, self._tie = plan, routes, links, tie
        self.accounts = open_accounts(plan.cameras, plan.memory_fd)
        self.parts = {node.name: _parts(node, plan, routes.lane(node)) for node in routes.nodes}
        self.hosts = {node.name: self._host(node) for node in routes.nodes}
        self.takers = {
            node.name: [host for host in self.hosts.values() if node.name in host.node.after]
            for node in graph.nodes
        }
        self._origins = {chain[-1].name: chain[0].name for chain in map(graph.chain, plan.parts)}
        self._joiners = {
            name: Joiner(plan.parts[origin], graph.settings.queue_bytes, "picture" not in unread)
            for name, origin in self._origins.items()
            if name != origin and (takers := self.takers[name])
            for unread in [graph.unread(host.node for host in takers)]
        }
        """By the last stage of each chain that works in parts."""
        self._ended_parents: Counter[str] = Counter()
        self._preview_due_s: dict[str, float] = {}

    def give(self, stage: str, frame: Frame, ticket: Ticket) -> None:
        """Put a frame through one of this worker's stages, and all that follow."""
        host = self.hosts[stage]
        self._pass_on(host, host.take(frame), ticket)

    def join(self, stage: str, frame: Frame, ticket: Ticket, size_bytes: int) -> None:
        """Take a frame that a stage has yielded, here or elsewhere."""
        joiner = self._joiners.get(stage)
        if joiner is None or joiner.is_live(frame):
            self._deliver(stage, frame, ticket)
            return
        joiner.add(frame, ticket, size_bytes)
        for joined, its_ticket in joiner.ready():
            self._deliver(stage, joined, its_ticket)

    def finish(self, stage: str) -> None:
        """Call when no more frames will come to a stage."""
        host = self.hosts[stage]
        end = End(stage, self._routes.lane(host.node), self._tie.stop.is_set())
        self._pass_on(host, host.finish(), Ticket())
        for worker in self._routes.away[stage]:
            self._links.send_end(worker, end)
        host.timing.worker_cpu_s = time.process_time()
        self.take_end(end)
        self._tie.report(Finished(self._plan.own, stage, dict(host.counts), host.timing))

    def take_end(self, end: End) -> None:
        if joiner := self._joiners.get(end.stage):
            joiner.end(end.lane, end.stopped)
            for frame, ticket in joiner.ready():
                self._deliver(end.stage, frame, ticket)
            self._tie.report(Surplus(self._origins[end.stage], dict(joiner.surplus)))
        for host in self.takers[end.stage]:
            self._ended_parents[host.node.name] += 1
            if self._ended_parents[host.node.name] == self._routes.ends_awaited(host.node):
                self.finish(host.node.name)

    def abandon(self) -> None:
        """The run has broken. Let each stage save what it can, whatever the others do."""
        for host in self.hosts.values():
            try:
                host.abandon()
            except Exception:
                traceback.print_exc()

    def _pass_on(self, host: Host, frames: Iterable[Frame], ticket: Ticket) -> None:
        name = host.node.name
        for frame in host.timing.of(frames):
            try:
                if frame.faces and (account := self.accounts.get(frame.source)):
                    account.track = max(account.track, *(face.track for face in frame.faces))
                if away := self._routes.away[name]:
                    shown = {"picture"} if self._wants_preview(frame) else set()
                    for worker, unread in away.items():
                        self._links.send(worker, unread - shown, name, frame, ticket)
                self.join(name, frame, ticket, 0)
            except StageError:
                raise
            except Exception as error:  # such as a value that no message can carry
                raise StageError(name, error, frame) from error

    def _deliver(self, stage: str, frame: Frame, ticket: Ticket) -> None:
        """Every branch gets a frame of its own, as it would in a worker of its own."""
        takers = self.takers[stage]
        if takers and frame.picture.y.flags.writeable:
            frame.picture = read_only(frame.picture)
        for host in takers:
            own = frame if host is takers[-1] else messages.clone(frame)
            self._pass_on(host, host.take(own), ticket)

    def _wants_preview(self, frame: Frame) -> bool:
        if not self._tie.watched.is_set() or frame.picture.is_blank:
            return False
        now_s, key = time.monotonic(), frame.source if frame.source in self.accounts else ""
        if now_s < self._preview_due_s.get(key, 0):
            return place_of(frame.picture) is not None  # which is free to send
        self._preview_due_s[key] = now_s + max(_PREVIEW_S, len(self.accounts) / _PREVIEWS_PER_S)
        return True

    def _host(self, node: Node) -> Host:
        plan, tie = self._plan, self._tie
        if node.after:
            own = {part.source.name for part in self.parts[node.name]}
            every = (each for origin in node.origins for each in plan.sources[origin])
            sources = [replace(s, address="") for s in every if node.lanes == 1 or s.name in own]
        else:
            sources = [part.source for part in self.parts[node.name]]
        context = Context(
            out_dir=Path(os.fsdecode(plan.out_dir)),
            sources=tuple(sources),
            fields=node.given,
            resumed=plan.resumed,
            retention=plan.graph.settings.retention,
            cores=max(plan.cores // node.lanes, 1),
            stopping=tie.is_stopping,
            stop=lambda: tie.report(StopWanted()),
            window=Window(tie.watched.is_set, lambda data: tie.report(Glimpse(data))),
        )
        return Host(node, context)


def _parts(node: Node, plan: Plan, lane: int) -> list[Part]:
    """Those that reach a stage in this worker."""
    parts = (part for origin in node.origins for part in plan.parts[origin])
    return [part for part in parts if node.lanes == 1 or part.lane == lane]
