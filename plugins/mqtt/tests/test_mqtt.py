import json
import re
import shutil
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from streamrect import Pipeline, StreamrectError
from streamrect.testing import StageContract, run_stage, sample_frames, sample_picture

plugin = pytest.importorskip("streamrect_mqtt", reason="needs `pip install ./plugins/mqtt`")
paho = pytest.importorskip("paho.mqtt.client")
LOGIN = {"user_env": "MQTT_USER", "password_env": "MQTT_PASSWORD"}


class Broker:
    def __init__(self, folder):
        self._program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
        if not self._program:
            pytest.skip("needs mosquitto")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        subprocess.run(
            ["mosquitto_passwd", "-c", "-b", folder / "users", "ha", "s3cret"], check=True
        )
        self._config = folder / "mosquitto.conf"
        lines = f"listener {self.port} 127.0.0.1", f"password_file {folder / 'users'}", "user root"
        self._config.write_text("\n".join(lines))
        self.heard = []

    def start(self):
        self.process = subprocess.Popen(
            [self._program, "-c", self._config], stderr=subprocess.DEVNULL
        )
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self.client.username_pw_set("ha", "s3cret")
        self.client.on_connect = lambda client, *_: client.subscribe("#", qos=1)
        self.client.on_subscribe = lambda *_: self.heard.append(("ready", b""))
        self.client.on_message = lambda _, __, sent: self.heard.append((sent.topic, sent.payload))
        while self.process.poll() is None:
            with suppress(OSError):
                self.client.connect("127.0.0.1", self.port)
                break
        self.heard.clear()
        self.client.loop_start()
        self.until("ready")

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.client.loop_stop()

    def on(self, pattern):
        return [payload for topic, payload in self.heard if re.fullmatch(pattern, topic)]

    def until(self, pattern, wanted=bool):
        deadline_s = time.monotonic() + 20
        while not wanted(self.on(pattern)):
            assert time.monotonic() < deadline_s, self.heard
            time.sleep(0.01)
        return self.on(pattern)


@pytest.fixture
def broker(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MQTT_USER", "ha")
    monkeypatch.setenv("MQTT_PASSWORD", "s3cret")
    broker = Broker(tmp_path_factory.mktemp("broker"))
    broker.start()
    yield broker
    broker.stop()


class TestContract(StageContract):
    stage = plugin.Mqtt

    @pytest.fixture(autouse=True)
    def _connected(self, broker):
        self.options = LOGIN | {"port": broker.port}


def test_events_counts_and_discovery_agree(broker):
    run_stage(plugin.Mqtt, sample_frames(), kind="live", port=broker.port, **LOGIN)
    run_stage(plugin.Mqtt, sample_frames(), port=broker.port, pictures=True, prefix="p", **LOGIN)
    broker.until("p/status", lambda sent: b"offline" in sent)
    kinds = [json.loads(event)["kind"] for event in broker.on("p/files/event")]
    assert kinds == ["track_start", "shot", "track_end"]
    assert broker.on("p/files/faces") == [b"1", b"0"]
    configs = list(map(json.loads, broker.on("homeassistant/.*/p_files/.*/config")))
    assert len({config["unique_id"] for config in configs}) == 3
    for config in configs:
        assert broker.on(config.get("state_topic") or config["image_topic"])
        assert all(b"online" in broker.on(each["topic"]) for each in config["availability"])
    assert broker.on("p/files/shot")[0].startswith(b"\xff\xd8")
    assert not broker.on("streamrect/.*/shot")


def test_a_camera_outlasts_its_broker_and_any_name_makes_a_topic(broker):
    broker.stop()
    with Pipeline().add("mqtt", port=broker.port, **LOGIN).open("front/#+ door") as session:
        session.push(sample_picture())
        broker.start()
        (event, *_) = broker.until(r"streamrect/[\w-]+/event")
        assert json.loads(event)["source"] == "front/#+ door"
        assert broker.until(r"streamrect/[\w-]+/faces") == [b"1"]
        broker.until("homeassistant/sensor/.*")
        broker.client.publish("homeassistant/status", "online")
        broker.until("homeassistant/sensor/.*", lambda sent: len(sent) == 2)


def test_a_wrong_password_fails_a_file_and_is_not_shown(broker, monkeypatch):
    monkeypatch.setenv("MQTT_PASSWORD", "mistaken")
    with pytest.raises(StreamrectError, match="not authorized") as failure:
        run_stage(plugin.Mqtt, sample_frames(), port=broker.port, **LOGIN)
    assert "mistaken" not in str(failure.value)
