"""Our own readers, on damaged input. STREAMRECT_FUZZ_ROUNDS makes it a longer search."""

import io
import os
import random
import zipfile

import msgspec
import numpy as np
import pytest
import zmq
from made_up import a_face, a_frame, a_shot

from streamrect import Landmarks, StreamrectError
from streamrect.engine import messages
from streamrect.engine.links import Links
from streamrect.engine.messages import End, Findings, Parcel, Receipt
from streamrect.engine.pool import SPAN_BYTES, Place, Pools
from streamrect.engine.process import nameless_file
from streamrect.outputs.reading import read_records
from streamrect.recognition.gallery import Gallery, load_gallery
from streamrect.storage import load_arrays

ROUNDS = int(os.environ.get("STREAMRECT_FUZZ_ROUNDS", "400"))
ODD_VALUES = [
    None,
    -1,
    0,
    2**62,
    1e300,
    "",
    "O",
    "<U9",
    b"",
    [],
    [-1, -1],
    [2**40, 2**40],
    {},
    True,
]


def mangled(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(data) or 1)
        data[at : at + rng.choice([0, 1, 1, 4, 1000])] = rng.randbytes(rng.choice([0, 1, 1, 4]))
    return bytes(data)


def with_one_change(rng, value):
    """Still well-formed msgpack, which gets further than noise does."""
    if not (value and isinstance(value, list | dict)) or rng.random() < 0.15:
        return rng.choice(ODD_VALUES)
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    changed = value.copy()
    changed[key] = with_one_change(rng, value[key])
    return changed


@pytest.fixture
def wire():
    """A worker's links, and a socket that feeds them."""
    fd = nameless_file()
    os.ftruncate(fd, 3 * SPAN_BYTES)
    with (
        zmq.Context() as context,
        context.socket(zmq.PULL) as inbox,
        context.socket(zmq.PUSH) as sender,
    ):
        inbox.bind("inproc://inbox")
        sender.connect("inproc://inbox")
        with context.socket(zmq.PUB) as nowhere:
            links = Links(0, inbox, {1: nowhere}, Pools(fd, 0, 0, 0), False, frozenset({"source"}))
            yield links, sender
    links.close()
    os.close(fd)


def sound_messages():
    face = a_face(landmarks=Landmarks("four", np.zeros((4, 3), np.float32)), shot=a_shot())
    frame = a_frame(faces=[face])
    places = None, frame.picture, Place(1, 0, (48, 64), (24, 32), False, "bt601")
    parcels = [Parcel(1, 1, "source", Findings.of(frame), pixels, (64, 48)) for pixels in places]
    return [messages.encode(each) for each in (*parcels, End("source"), Receipt([], []))]


def test_a_worker_takes_or_refuses_any_message_and_never_breaks(wire):
    (links, sender), rng, taken = wire, random.Random(0), 0
    for data in sound_messages():
        sender.send(data)
        links.receive()
    assert links.refused == 0
    for data in rng.choices(sound_messages(), k=5 * ROUNDS):
        changed = msgspec.msgpack.encode(with_one_change(rng, msgspec.msgpack.decode(data)))
        sender.send(rng.choice([changed, changed, mangled(rng, data)]))
        if isinstance(message := links.receive(), Parcel):
            taken += links.unpack(message)[0].picture.y[-1, -1] >= 0
    assert links.refused > ROUNDS
    assert taken > 0


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\x91" * 100_000,
        msgspec.msgpack.encode([2, ["End", "source"]]),
        messages.encode(End("no such stage")),
        messages.encode(Receipt([7], [])),
        messages.encode(messages.Started()),
    ],
    ids=range(6),
)
def test_what_makes_no_sense_is_counted(wire, data):
    links, sender = wire
    sender.send(data)
    assert (links.receive(), links.refused) == (None, 1)


def test_a_damaged_gallery_opens_or_gets_a_message(tmp_path):
    path, rng, refused = tmp_path / "a.gallery", random.Random(0), 0
    Gallery("eigenface", "", "dlib150", ("ann", "bob"), np.eye(2, dtype=np.float32)).save(path)
    whole = path.read_bytes()
    with zipfile.ZipFile(io.BytesIO(whole)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(ROUNDS):
        with zipfile.ZipFile(path, "w") as archive:  # Damage within, which no checksum betrays.
            victim = rng.choice(list(members))
            for name, content in members.items():
                archive.writestr(name, mangled(rng, content) if name == victim else content)
        if rng.random() < 0.5:
            path.write_bytes(mangled(rng, whole))
        try:
            load_gallery(path)
        except StreamrectError:
            refused += 1
    assert refused > ROUNDS / 2


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_loading_runs_no_code_and_takes_no_memory_on_a_files_word(tmp_path):
    np.savez(tmp_path / "a.npz", kind="head", version=1, mean=np.array([Trap(tmp_path / "ran")]))
    with (
        zipfile.ZipFile(tmp_path / "b.npz", "w") as archive,
        archive.open("mean.npy", "w") as member,
    ):
        header = {"descr": "<f8", "fortran_order": False, "shape": (2**44,)}
        np.lib.format.write_array_header_1_0(member, header)
    np.save(tmp_path / "c.npy", np.zeros(3))
    for name in ("a.npz", "b.npz", "c.npy"):
        with pytest.raises(StreamrectError, match="not a streamrect head file"):
            load_arrays(tmp_path / name, "head", 1)
    assert not (tmp_path / "ran").exists()


def test_damaged_records_are_read_or_named(tmp_path):
    rng, refused = random.Random(0), 0
    line = {
        "schema": 1,
        "source": "a",
        "frame": 0,
        "time_s": 0,
        "faces": [{"track": 1}],
        "tracks_ended": [],
    }
    for _ in range(ROUNDS):
        (tmp_path / "faces.jsonl").write_bytes(mangled(rng, msgspec.json.encode(line)) + b"\n")
        try:
            list(read_records(tmp_path))
        except StreamrectError as error:
            refused += "faces.jsonl, line" in str(error)
    assert refused > ROUNDS / 2
