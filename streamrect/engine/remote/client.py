"""The stand-in."""

import logging
import secrets
import time
from collections.abc import Iterable, Mapping
from functools import cache

import msgspec
import zmq

from streamrect.engine import messages, registry
from streamrect.engine.graph import Node
from streamrect.engine.remote import protocol
from streamrect.engine.remote.protocol import Answer, Call, Cargo, Hiring, Packed
from streamrect.engine.wiring import Remote
from streamrect.errors import StreamrectError
from streamrect.frame import Frame
from streamrect.picture import Picture
from streamrect.publishing import keys
from streamrect.publishing.address import Address
from streamrect.stage import Context, Options, Stage

_log = logging.getLogger(__name__)
_REPEAT_S, _POLL_MS = 2.0, 100


class StandIn(Stage[Options]):
    def __init__(self, node: Node, context: Context) -> None:
        super().__init__(Options(), context)
        assert node.remote
        self._node, self._remote = node, node.remote
        self._instance, self._number = secrets.token_hex(8), 0
        self._sent: dict[str, dict[int, Picture]] = {}
        """By source: the pictures of frames that may yet come back."""
        self._counts: Mapping[str, int] = {}

    def start(self) -> None:
        node, context = self._node, self.context
        name = registry.name_of(node.target)
        sources = (context.source,) if context.source else context.sources
        hiring = Hiring(name, node.table, sources, context.source, node.given, self._remote.pixels)
        self._call(Call(1, self._instance, 0, "start", hiring))

    def process(self, frame: Frame) -> Iterable[Frame]:
        self._number += 1
        picture = self._sent.setdefault(frame.source, {})[self._number] = frame.picture
        pixels = None if "picture" in self._node.unread else Packed.of(picture, self._remote.pixels)
        findings = messages.encode_struct(messages.Findings.of(frame))
        cargo = Cargo(findings, (picture.width, picture.height), self._number, pixels)
        frames = self._call(Call(1, self._instance, self._number, "process", frame=cargo))
        sent = self._sent[frame.source]
        while len(sent) > self._node.lookahead_frames:
            del sent[min(sent)]
        return frames

    def tick(self) -> None:
        self._number += 1
        self._call(Call(1, self._instance, self._number, "tick"))

    def flush(self) -> Iterable[Frame]:
        return self._call(Call(1, self._instance, self._number + 1, "flush"))

    def summary(self) -> Mapping[str, int]:
        return self._counts

    def _call(self, call: Call) -> list[Frame]:
        answer = self._await(call)
        if answer.error:
            raise StreamrectError(f"on {self._remote.address}: {answer.error}")
        self._counts = answer.counts
        return [self._unloaded(cargo) for cargo in answer.frames]

    def _unloaded(self, cargo: Cargo) -> Frame:
        findings = messages.decode_findings(cargo.findings)
        sent = self._sent[findings.source]
        picture = cargo.pixels.unpacked() if cargo.pixels else sent.get(cargo.serial)
        if picture is None:
            raise StreamrectError("it held a frame for longer than its `lookahead_frames`")
        if findings.last:
            self._sent[findings.source] = {}
        return findings.with_picture(picture)

    def _await(self, call: Call) -> Answer:
        socket, data, address = (
            _connection(self._remote),
            protocol.encode(call),
            self._remote.address,
        )
        began_s, repeat_s, warned = time.monotonic(), 0.0, False
        while (waited_s := time.monotonic() - began_s) < self._remote.timeout_s:
            if waited_s >= repeat_s and socket.poll(_POLL_MS, zmq.POLLOUT):
                socket.send(data)
                repeat_s = waited_s + _REPEAT_S
            while socket.poll(_POLL_MS):
                answer = msgspec.msgpack.decode(socket.recv(), type=Answer)
                if (answer.instance, answer.number) == (call.instance, call.number):
                    return answer
            if self.context.stopping() and waited_s > _REPEAT_S:
                break
            if waited_s > 2 * _REPEAT_S and not warned:
                warned = True
                _log.warning("waiting for the worker at %s", address)
        raise StreamrectError(
            f"no answer from {address} for {waited_s:.0f} s; "
            "check that `streamrect worker` runs there, and lists this key"
        )


@cache
def _connection(remote: Remote) -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(zmq.DEALER)
    protocol.tune(socket)
    socket.immediate = True  # or repeats would pile up while the link is down
    socket.curve_publickey, socket.curve_secretkey = keys.load_pair(remote.key)
    socket.curve_serverkey = keys.load_public(remote.server_key)
    socket.connect(str(Address.parse(remote.address)))
    return socket
