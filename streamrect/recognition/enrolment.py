"""From a folder with one subfolder for each person to a vector for each picture."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from streamrect import weights
from streamrect.arrays import Floats
from streamrect.embedder import Embedder
from streamrect.engine.config import Config
from streamrect.engine.graph import build_graph, find_sources
from streamrect.engine.status import Status
from streamrect.engine.supervisor import run_graph
from streamrect.errors import UsageError
from streamrect.media.files import STILL_SUFFIXES, VIDEO_SUFFIXES, find_files
from streamrect.outputs.reading import read_records
from streamrect.recognition.evidence import Evidence
from streamrect.recognition.gallery import UNKNOWN, normalized
from streamrect.recognition.runs import RecordedTrack, read_shots, read_tracks

_MIN_QUALITY = 0.35
"""More than is asked of a track: a poor picture stays, and resembles every poor stranger."""

_OUTWARD = "zmq", "web", "push", "mqtt", "http-recognizer"


@dataclass
class Intake:
    pictures: list[tuple[str, Floats]] = field(default_factory=list)
    """Each with its person's name. A video counts as one."""
    skipped: list[str] = field(default_factory=list)
    """A line for each file or folder that was left out, with the reason."""


def take_in(
    folder: Path, embedder: Embedder, config: Config, on_status: Callable[[Status], None]
) -> Intake:
    """`config` must cut shots to the embedder's template."""
    intake = Intake()
    owners = dict(_list_files(folder, intake.skipped))
    if not owners:
        reason = f" ({intake.skipped[0]})" if intake.skipped else ""
        raise UsageError(f"{folder} needs a subfolder of pictures for each person{reason}")
    # Enrolment pictures are published to nobody, whatever the config says.
    stages = {name: table for name, table in config.stages.items() if name not in _OUTWARD}
    graph = build_graph(replace(config, stages=stages), {"annotate", "report"} & stages.keys())
    sources = find_sources(graph, list(owners))
    weights.fetch(graph.weights())

    with TemporaryDirectory(prefix="streamrect-") as temporary:
        run = Path(temporary)
        status = run_graph(graph, sources, run, on_status=on_status)
        intake.skipped += status.problems
        tracks: defaultdict[str, list[RecordedTrack]] = defaultdict(list)
        for track in read_tracks(run):
            tracks[track.source].append(track)
        for source in dict.fromkeys(record.source for record in read_records(run)):
            vector = _vector_of(run, tracks[source], embedder)
            if isinstance(vector, str):
                intake.skipped.append(f"{source}: {vector}")
            else:
                intake.pictures.append((owners[source], vector))
    return intake


def _list_files(folder: Path, skipped: list[str]) -> Iterator[tuple[str, str]]:
    """Each file, and whose it is."""
    if not folder.is_dir():
        raise UsageError(f"{folder}: no such folder")
    for person in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if not person.is_dir():
            if person.suffix.lower() in STILL_SUFFIXES | VIDEO_SUFFIXES:
                skipped.append(f"{person}: it is in no person's subfolder")
        elif not _printable(person.name) or person.name.casefold() == UNKNOWN:
            skipped.append(f"{str(person)!r}: that cannot be a person's name")
        else:
            try:
                files = find_files([str(person)])
            except UsageError as error:
                skipped.append(str(error))
                continue
            for file in files:
                if _printable(str(file)):
                    yield str(file), normalized(person.name)
                else:
                    skipped.append(f"{str(file)!r}: its name is not plain text")


def _printable(text: str) -> bool:
    """Free of control characters, and of bytes that are no characters at all."""
    return not any(unicodedata.category(letter) in {"Cc", "Cs"} for letter in text)


def _vector_of(run: Path, tracks: Sequence[RecordedTrack], embedder: Embedder) -> Floats | str:
    """Or why there is none. A guess at which face is meant could enroll a bystander."""
    if not tracks:
        return "no face was found"
    if len(tracks) > 1:
        return f"{len(tracks)} faces were found; cut it down to the one that is meant"
    evidence, shots = Evidence(embedder), list(read_shots(run, tracks[0]))
    if not shots:
        raise UsageError("enrolling needs shots; leave the `frontalize` stage in the graph")
    for shot in shots:
        evidence.add(shot)
    best, vector = max(shots, key=lambda shot: shot.quality), evidence.vector()
    if vector is None or best.quality < _MIN_QUALITY:
        faults = ", ".join(best.reasons).replace("_", " ")
        return f"the face is too poor to enroll (quality {best.quality:.2f}: {faults})"
    return vector
