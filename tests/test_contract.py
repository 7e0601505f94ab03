"""Every built-in stage keeps the contract, and the contract catches stages that do not."""

import time

import pytest
from rtsp import free_port

from streamrect import Field, Options, Stage
from streamrect.engine import registry
from streamrect.testing import StageContract

BUILT_IN = [name for name, entry in registry.installed().items() if entry.dist.name == "streamrect"]
MARK = Field("mark", float)


class TestBuiltIn(StageContract):
    @pytest.fixture(autouse=True, params=BUILT_IN)
    def _each(self, request):
        self.stage = registry.load_stage(registry.installed()[request.param].value)
        self.options = {
            "zmq.pub": {"address": free_port()},
            "push.rtsp": {"url": f"rtsp://127.0.0.1:{free_port()}/none"},
        }.get(request.param, {})


class Faulty(Stage[Options]):
    """Does one thing wrong."""

    fault = ""
    provides = frozenset({"mark"})

    @classmethod
    def unread(cls, options):
        return frozenset({"picture"} if cls.fault == "peeks" else ())

    def start(self):
        self.kept = []

    def process(self, frame):
        values = {"clock": time.time(), "peeks": frame.picture.y.mean()}
        if self.fault != "silent":
            MARK.set(frame, values.get(self.fault, 1.0))
        match self.fault:
            case "litters":
                (self.context.out_dir / "stray").touch()
            case "needs a face":
                MARK.set(frame, frame.faces[0].score)
            case "meddles" if self.kept:
                MARK.set(self.kept[-1], 2.0)
        self.kept.append(frame)
        if self.fault != "hoards":
            yield frame

    def flush(self):
        return self.kept if self.fault == "hoards" else ()


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("hoards", "test_keeps_the_order_and_holds_back_no_more_than_it_declares"),
        ("silent", "test_gives_what_it_provides"),
        ("clock", "test_gives_the_same_again_and_changes_nothing_that_it_has_yielded"),
        ("meddles", "test_gives_the_same_again_and_changes_nothing_that_it_has_yielded"),
        ("peeks", "test_reads_nothing_that_it_says_it_does_not"),
        ("litters", "test_writes_only_its_outputs"),
        ("needs a face", "test_takes_any_picture_with_nobody_in_it"),
    ],
)
def test_the_contract_catches(fault, check, tmp_path, monkeypatch):
    contract = StageContract()
    contract.stage = Faulty
    getattr(contract, check)(tmp_path)
    monkeypatch.setattr(Faulty, "fault", fault)
    with pytest.raises(Exception, match=r"."):
        getattr(contract, check)(tmp_path)
