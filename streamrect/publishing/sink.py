"""The `zmq` sink: turns frames into events."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from msgspec import Meta

from streamrect.errors import UsageError
from streamrect.frame import Face, Frame, Shot
from streamrect.outputs import record
from streamrect.outputs.images import SHOT_PICTURES, encode_shot
from streamrect.outputs.record import Fields
from streamrect.publishing import keys
from streamrect.publishing.address import DEFAULT_ADDRESS, Address
from streamrect.publishing.keys import Curve
from streamrect.publishing.publisher import Publisher, check_address, check_port
from streamrect.stage import Options, SourceInfo, Stage


class PublishOptions(Options, frozen=True, kw_only=True):
    address: str | int = DEFAULT_ADDRESS
    """What `--publish` sets: tcp://IP:PORT, or a port alone. Any but loopback needs keys."""
    pose: bool = False
    """Also send an event for every frame."""
    landmarks: bool = False
    """Add each face's landmarks to those events."""
    history_mb: Annotated[float, Meta(gt=0, le=4096)] = 32.0
    """The newest events that are kept for subscribers that are behind."""
    wait_for: Annotated[int, Meta(ge=0)] = 0
    """On files: go on only while this many subscribers are connected, and at their pace."""
    key: str | None = None
    """The publisher's .key_secret file."""
    clients: str | tuple[str, ...] = ()
    """The .key files of those who may subscribe, or folders of them."""

    def curve(self) -> Curve | None:
        if self.key is None and not self.clients:
            return None
        if self.key is None:
            raise UsageError("zmq.clients needs zmq.key, the publisher's .key_secret file")
        pair = keys.load_pair(self.key)
        places = [self.clients] if isinstance(self.clients, str) else self.clients
        if not (clients := keys.load_allowed(filter(None, places))):
            raise UsageError("zmq.clients must name the .key file of at least one subscriber")
        return Curve(*pair, clients)


class Publish(Stage[PublishOptions]):
    """Publishes tracks, shots and poses over ZeroMQ."""

    per_source = False
    before = ()

    @classmethod
    def check(cls, options: PublishOptions, sources: Sequence[SourceInfo]) -> None:
        """Refuse what cannot work, or is unsafe, before the run makes any output."""
        address = Address.parse(options.address)
        check_address(address, options.curve())
        if options.wait_for and any(source.kind == "live" for source in sources):
            raise UsageError("zmq.wait_for is for files: cameras never wait for a subscriber")
        if options.landmarks and not options.pose:
            raise UsageError("zmq.landmarks go in the pose events; set zmq.pose=true as well")
        check_port(address)

    @classmethod
    def greeting(cls, options: PublishOptions) -> str:
        line = f"Publishing on {Address.parse(options.address)}"
        if options.key:
            line += ", encrypted, to listed keys only"
        if count := options.wait_for:
            line += f"; the run waits for {count} subscriber{'s' * (count > 1)}"
        return line

    @classmethod
    def unread(cls, options: PublishOptions) -> frozenset[str]:
        return frozenset({"picture"} if options.landmarks else {"picture", "landmarks"})

    def start(self) -> None:
        self.check(self.options, self.context.sources)
        self._open_tracks: set[tuple[str, int]] = set()
        self._publisher = Publisher(
            Address.parse(self.options.address),
            history_bytes=round(self.options.history_mb * 2**20),
            curve=self.options.curve(),
            wait_for=self.options.wait_for,
            stopping=self.context.stopping,
        )

    def process(self, frame: Frame) -> Iterable[Frame]:
        publish = self._publisher.publish
        head = {"captured_unix_s": None} | record.frame_fields(frame)
        head |= record.extra_fields(frame, "frame_extras")
        for face in frame.faces:
            if (frame.source, face.track) not in self._open_tracks:
                self._open_tracks.add((frame.source, face.track))
                publish("track_start", head | record.face_fields(face))
        if self.options.pose and not frame.interruption:
            faces = [self._posed(face) for face in frame.faces]
            publish("pose", head | {"faces": faces} | record.extra_fields(frame))
        for face in frame.faces:
            if face.shot:
                rating = {"quality": float(face.shot.quality)} if face.quality is None else {}
                publish("shot", head | record.face_fields(face) | rating | _pictures(face.shot))
        for end in frame.tracks_ended:
            self._open_tracks.discard((frame.source, end.track))
            publish("track_end", head | record.track_end_fields(end) | _pictures(end.shot))
        if frame.outage and not frame.last:
            publish("outage", head | {"reason": frame.outage})
        yield frame

    def flush(self) -> Iterable[Frame]:
        self._publisher.close()
        return ()

    def summary(self) -> Mapping[str, int]:
        return self._publisher.counts

    def _posed(self, face: Face) -> Fields:
        fields = record.face_fields(face)
        if self.options.landmarks:
            fields["landmarks"] = face.landmarks and record.landmark_fields(face.landmarks)
        return fields


def _pictures(shot: Shot | None) -> Fields:
    if shot is None:
        return dict.fromkeys(("template", *SHOT_PICTURES))
    return {"template": shot.template, **encode_shot(shot)}
