"""Tracks and shots over MQTT, with Home Assistant's discovery."""

import json
import logging
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from threading import Event
from typing import Annotated, Any

from msgspec import Meta
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from streamrect import (
    Frame,
    Options,
    SourceInfo,
    Stage,
    StreamrectError,
    UsageError,
    encode_image,
    face_fields,
    frame_fields,
    track_end_fields,
)
from streamrect_mqtt.discovery import entities

_log = logging.getLogger(__name__)
_MOST_QUEUED = 1000
_PATIENCE_S = 3.0
_FILES = "files"
_Topic = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]+(/[A-Za-z0-9_-]+)*$")]


class MqttOptions(Options, frozen=True, kw_only=True):
    host: Annotated[str, Meta(min_length=1)] = "127.0.0.1"
    """The broker's."""
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    """By default 1883, or with TLS 8883."""
    tls: bool = False
    """To trust the broker's own certificate, name it in SSL_CERT_FILE."""
    user_env: str | None = None
    """The environment variable that holds the user's name."""
    password_env: str | None = None
    """The environment variable that holds the password."""
    prefix: _Topic = "streamrect"
    """Of every topic. Give each run on one broker its own."""
    discovery_prefix: _Topic | None = "homeassistant"
    """null announces nothing."""
    pictures: bool = False
    """Also send each shot's frontal picture. Anyone who may read the topic then sees faces."""


class Mqtt(Stage[MqttOptions]):
    """Publishes tracks, shots and the number of faces to an MQTT broker."""

    per_source = False
    before = ()

    @classmethod
    def unread(cls, options: MqttOptions) -> frozenset[str]:
        return frozenset({"picture", "landmarks"})

    @classmethod
    def check(cls, options: MqttOptions, sources: Sequence[SourceInfo]) -> None:
        for key in ("user_env", "password_env"):
            if (variable := getattr(options, key)) and variable not in os.environ:
                raise UsageError(f"mqtt.{key} names an environment variable that is not set")
        if options.password_env and not options.user_env:
            raise UsageError("mqtt.password_env needs mqtt.user_env")

    def start(self) -> None:
        options, sources = self.options, self.context.sources
        self._slugs = {s.name: _slug(s.name) if s.kind == "live" else _FILES for s in sources}
        self._tracks: dict[str, set[int]] = {slug: set() for slug in self._slugs.values()}
        self._kept = {f"{slug}/status": "offline" for slug in self._tracks} | {"status": "online"}
        self._counts = Counter({"MQTT messages": 0})
        self._answered, self._trouble = Event(), "it does not answer"
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        client.max_queued_messages_set(_MOST_QUEUED)
        client.reconnect_delay_set(1, 30)
        client.will_set(f"{options.prefix}/status", "offline", qos=1, retain=True)
        if options.user_env:
            password = options.password_env and os.environ[options.password_env]
            client.username_pw_set(os.environ[options.user_env], password)
        if options.tls:
            client.tls_set()
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_connect_fail = lambda *_: self._on_trouble("it cannot be reached")
        client.on_disconnect = lambda *_: self._on_trouble(
            self._trouble or "the connection was lost"
        )
        client.connect_async(options.host, options.port or (8883 if options.tls else 1883))
        client.loop_start()
        # A camera's events wait for a broker that is down. A file's would all be lost.
        if not self.context.live and not (self._answered.wait(_PATIENCE_S) and not self._trouble):
            client.loop_stop()
            raise StreamrectError(f"the MQTT broker at {options.host}: {self._trouble}")

    def process(self, frame: Frame) -> Iterator[Frame]:
        slug = self._slugs[frame.source]
        tracks, head = self._tracks[slug], frame_fields(frame)
        for face in frame.faces:
            if face.track not in tracks:
                tracks.add(face.track)
                self._event(slug, "track_start", head | face_fields(face))
            if face.shot:
                self._event(slug, "shot", head | face_fields(face))
        for end in frame.tracks_ended:
            tracks.discard(end.track)
            self._event(slug, "track_end", head | track_end_fields(end))
        for owner in frame.faces + frame.tracks_ended if self.options.pictures else ():
            if owner.shot:
                self._send(f"{slug}/shot", encode_image(owner.shot.frontal, ".jpg"))
        self._keep(f"{slug}/faces", str(len(tracks)))
        self._keep(f"{slug}/status", "offline" if frame.interruption else "online")
        yield frame

    def flush(self) -> Iterator[Frame]:
        self._client.on_disconnect = None
        last = self._client.publish(f"{self.options.prefix}/status", "offline", qos=1, retain=True)
        with suppress(RuntimeError, ValueError):  # The broker is away, and tells of that by itself.
            last.wait_for_publish(_PATIENCE_S)
        self._client.disconnect()
        self._client.loop_stop()
        return iter(())

    def summary(self) -> Mapping[str, int]:
        return self._counts

    def _event(self, slug: str, kind: str, fields: dict[str, Any]) -> None:
        self._send(f"{slug}/event", json.dumps({"kind": kind} | fields))

    def _keep(self, topic: str, value: str) -> None:
        if self._kept.get(topic) != value:
            self._kept[topic] = value
            if self._client.is_connected():  # or else it is sent on connecting
                self._send(topic, value, retain=True)

    def _send(self, topic: str, payload: str | bytes, retain: bool = False) -> None:
        sent = self._client.publish(f"{self.options.prefix}/{topic}", payload, qos=1, retain=retain)
        full = sent.rc == MQTTErrorCode.MQTT_ERR_QUEUE_SIZE
        self._counts["MQTT messages dropped" if full else "MQTT messages"] += 1

    def _on_connect(
        self, client: Client, _: Any, flags: Any, reason: ReasonCode, *rest: Any
    ) -> None:
        if reason.is_failure:
            self._on_trouble(str(reason).lower())
            return
        self._trouble = ""
        if self.options.discovery_prefix:
            client.subscribe(f"{self.options.discovery_prefix}/status")
        self._announce()
        self._answered.set()

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        if message.payload == b"online":  # Home Assistant has restarted.
            self._announce()

    def _on_trouble(self, reason: str) -> None:
        if reason != self._trouble and self.context.live:
            _log.warning("the MQTT broker at %s: %s; trying again", self.options.host, reason)
        self._trouble = reason
        self._answered.set()

    def _announce(self) -> None:
        options, names = self.options, {slug: name for name, slug in self._slugs.items()}
        for slug, name in (names | {_FILES: "streamrect"} if _FILES in names else names).items():
            found = entities(options.prefix, slug, name, options.pictures)
            for topic, config in found if options.discovery_prefix else ():
                self._client.publish(
                    f"{options.discovery_prefix}/{topic}", json.dumps(config), 1, True
                )
        for topic, value in self._kept.copy().items():
            self._send(topic, value, retain=True)


def _slug(name: str) -> str:
    """What both a topic and Home Assistant's ids may hold, and the same in every run."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")[:48]
    unique = f"{plain}_{zlib.crc32(name.encode()):08x}".lstrip("_")
    return name if plain == name and name not in (_FILES, "status") else unique
