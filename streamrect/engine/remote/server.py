"""`streamrect worker`: it runs installed stages for the clients whose keys it lists."""

import logging
from collections import OrderedDict
from contextlib import ExitStack
from pathlib import Path
from threading import Event
from typing import Any

import cv2
import msgspec
import zmq

from streamrect import weights
from streamrect.engine import messages, registry
from streamrect.engine.config import checked
from streamrect.engine.remote import protocol
from streamrect.engine.remote.protocol import Answer, Call, Cargo, Hiring, Packed
from streamrect.engine.wording import describe
from streamrect.errors import StreamrectError
from streamrect.frame import Frame
from streamrect.picture import Picture
from streamrect.publishing.address import Address
from streamrect.publishing.keys import Curve
from streamrect.stage import Context, Stage

_log = logging.getLogger(__name__)
_MOST_INSTANCES = 1024
"""Past this, the one that was used longest ago goes. Its run has most likely been killed."""
_MOST_FAREWELLS = 64


class _Lent(Picture):
    """The client still has these pixels. A copy with other planes has no `serial`."""

    __slots__ = ("serial",)


class _Instance:
    def __init__(self, hiring: Hiring) -> None:
        if hiring.stage not in registry.installed():
            raise StreamrectError(f"the stage {hiring.stage} is not installed there")
        stage = registry.load_stage(registry.installed()[hiring.stage].value)
        if stage.outputs:
            raise StreamrectError(f"the stage {hiring.stage} writes files")
        weights.fetch(stage.weights)
        options = checked(hiring.table, registry.options_class(stage), hiring.stage)
        context = Context(
            out_dir=Path(), sources=hiring.sources, source=hiring.source, fields=hiring.fields
        )
        self._encoding = hiring.encoding
        self._stage: Stage[Any] = stage(options, context)
        self._stage.start()

    def answer(self, call: Call) -> Answer:
        frames: list[Frame] = []
        if call.frame:
            frames += self._stage.process(_unloaded(call.frame))
        elif call.method == "tick":
            self._stage.tick()
        elif call.method == "flush":
            frames += self._stage.flush()
        counts = dict(self._stage.summary()) if call.method == "flush" else {}
        return Answer(call.instance, call.number, [*map(self._loaded, frames)], counts)

    def _loaded(self, frame: Frame) -> Cargo:
        picture, serial = frame.picture, getattr(frame.picture, "serial", 0)
        findings = messages.encode_struct(messages.Findings.of(frame))
        pixels = None if serial else Packed.of(picture, self._encoding)
        return Cargo(findings, (picture.width, picture.height), serial, pixels)


class Server:
    def __init__(self) -> None:
        self.refused = 0
        self._instances: OrderedDict[str, tuple[_Instance, int, bytes]] = OrderedDict()
        """Each with the number of its latest call, and the answer."""
        self._farewells: OrderedDict[str, bytes] = OrderedDict()

    def reply(self, data: bytes) -> bytes | None:
        try:
            call = msgspec.msgpack.decode(data, type=Call)
        except (msgspec.DecodeError, ValueError, RecursionError):
            self.refused += 1
            _log.warning(
                "refused a message that is malformed or of another version (%d so far)",
                self.refused,
            )
            return None
        instance, number, reply = self._instances.get(call.instance, (None, -1, b""))
        if call.number <= number or call.instance in self._farewells:
            return self._farewells.get(call.instance, reply)
        try:
            if call.hiring:
                instance = _Instance(call.hiring)
            if instance is None:
                raise StreamrectError("it was restarted, and has lost what the stage knew")
            reply = protocol.encode(instance.answer(call))
        except Exception as error:
            self._instances.pop(call.instance, None)
            return protocol.encode(Answer(call.instance, call.number, error=describe(error)))
        self._instances.pop(call.instance, None)
        if call.method == "flush":
            self._farewells[call.instance] = reply
        else:
            self._instances[call.instance] = instance, call.number, reply
        for kept, most in ((self._instances, _MOST_INSTANCES), (self._farewells, _MOST_FAREWELLS)):
            while len(kept) > most:
                kept.popitem(last=False)
        return reply


def serve(address: Address, curve: Curve, stop: Event) -> None:
    cv2.setNumThreads(1)
    server = Server()
    with ExitStack() as cleanup:
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        cleanup.callback(context.term)
        socket = curve.server_socket(context, zmq.ROUTER, cleanup)
        protocol.tune(socket)
        socket.ipv6 = address.is_ipv6
        try:
            socket.bind(str(address))
        except zmq.ZMQError as error:
            reason = zmq.strerror(error.errno or 0).lower()
            raise StreamrectError(f"cannot listen on {address}: {reason}") from None
        _log.info(
            "Working on %s, for %d listed keys. Ctrl-C stops it.", address, len(curve.clients)
        )
        while not stop.is_set():
            if socket.poll(200):
                client, *parts = socket.recv_multipart()
                if reply := server.reply(b"".join(parts)):
                    socket.send_multipart([client, reply])


def _unloaded(cargo: Cargo) -> Frame:
    sent = cargo.pixels.unpacked() if cargo.pixels else Picture.blank(cargo.size)
    picture = _Lent(sent.y, sent.u, sent.v, sent.full_range, sent.matrix)
    picture.y.flags.writeable = picture.u.flags.writeable = picture.v.flags.writeable = False
    object.__setattr__(picture, "serial", cargo.serial)
    return messages.decode_findings(cargo.findings).with_picture(picture)
