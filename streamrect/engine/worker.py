"""A worker's loop: it admits frames from its sources, and takes those of other workers."""

import ctypes
import time
from collections import deque

from msgspec.structs import replace

from streamrect.engine.entrance import Entrance
from streamrect.engine.links import Links
from streamrect.engine.messages import End, Parcel, Plan, Pulse
from streamrect.engine.relay import Relay
from streamrect.engine.routes import Routes
from streamrect.engine.tie import Tie
from streamrect.engine.timing import Timing
from streamrect.stage import Source

_TICK_S = 1.0
_DRAIN_S = 1.0
_TRIM_S = 30.0


class Worker:
    def __init__(self, plan: Plan, routes: Routes, links: Links, tie: Tie) -> None:
        self._links, self._tie = links, tie
        self.relay = relay = Relay(plan, routes, links, tie)
        self._entrances = deque(
            Entrance(name, host.shared, relay.parts[name], plan, relay.accounts, tie, links.wake)
            for name, host in relay.hosts.items()
            if isinstance(host.shared, Source)
        )
        tie.pulse = lambda: Pulse(plan.own, self._timings(), links.refused)
        self._tick_due_s = self._trim_due_s = 0.0
        self._live = bool(plan.cameras)

    @property
    def has_read_all(self) -> bool:
        return not self._entrances

    def open(self) -> None:
        for entrance in self._entrances:
            entrance.open()

    def step(self) -> None:
        """Deal with one frame or message, or wait a moment for one."""
        self._attend()
        self._entrances.rotate()
        entrance = next((each for each in self._entrances if each.is_ready()), None)
        if entrance and not self._links.has_mail():
            self._admit(entrance)
        else:
            self._receive()

    def tick(self) -> None:
        if time.monotonic() >= self._tick_due_s:
            self._tick_due_s = time.monotonic() + _TICK_S
            for host in self.relay.hosts.values():
                host.tick()
        if self._live and time.monotonic() >= self._trim_due_s:
            self._trim_due_s = time.monotonic() + _TRIM_S
            _give_back_memory()

    def drain(self) -> None:
        """Take what has already arrived."""
        deadline_s = time.monotonic() + _DRAIN_S
        while self._links.has_mail() and time.monotonic() < deadline_s:
            self._receive()

    def abandon(self) -> None:
        for entrance in self._entrances:
            entrance.close()
        self.relay.abandon()

    def _timings(self) -> dict[str, Timing]:
        hosts, cpu_s = self.relay.hosts, time.process_time()
        return {name: replace(host.timing, worker_cpu_s=cpu_s) for name, host in hosts.items()}

    def _attend(self) -> None:
        self._tie.beat()
        for entrance in self._entrances:
            entrance.attend()
        self.tick()

    def _admit(self, entrance: Entrance) -> None:
        began_s = time.monotonic()
        admitted = entrance.admit()
        self.relay.hosts[entrance.name].timing.busy_s += time.monotonic() - began_s
        if admitted:
            frame, ticket = admitted
            self.relay.give(entrance.name, frame, ticket)
            ticket.settle()
        if entrance.done:
            entrance.attend()
            self._entrances.remove(entrance)
            self.relay.finish(entrance.name)

    def _receive(self) -> None:
        match self._links.receive():
            case Parcel() as parcel:
                for host in self.relay.takers[parcel.stage]:
                    host.timing.queued_s += time.monotonic() - parcel.sent_s
                frame, ticket = self._links.unpack(parcel)
                self.relay.join(parcel.stage, frame, ticket, self._links.received_bytes)
                ticket.settle()
            case End() as end:
                self.relay.take_end(end)


def _give_back_memory() -> None:
    """glibc keeps the gaps in its heap, and each encoder that is reopened leaves more of them."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
