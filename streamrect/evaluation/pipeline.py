"""Running a configured graph on pictures, and finding the labelled face in each."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from streamrect import weights
from streamrect.engine.config import Config, load_config
from streamrect.engine.graph import Graph, build_graph, find_sources
from streamrect.engine.status import Status
from streamrect.engine.supervisor import run_graph
from streamrect.errors import StreamrectError, UsageError
from streamrect.frame import Shot
from streamrect.outputs.reading import Entry, read_shot
from streamrect.retention import LINES
from streamrect.stages import DEFAULT_GRAPH

FaceChoice = Literal["auto", "central", "largest"]

_SINKS = ("annotate", "csv", "push", "records", "report", "web", "zmq")
_OWN_SINK = "evaluate"
_PORTRAITS = 0.9
"""Where this share of pictures have a large central face, any other face is a bystander's."""


class _Record(Struct, frozen=True):
    source: str
    width: int
    height: int
    faces: list[Entry]

    def central_faces(self) -> list[Entry]:
        def is_central(x: float, y: float, width: float, height: float) -> bool:
            away_px = math.hypot(x + (width - self.width) / 2, y + (height - self.height) / 2)
            return height > side_px / 5 and away_px < side_px * 0.4

        side_px = min(self.width, self.height)
        return [face for face in self.faces if is_central(*face.box_xywh)]


@dataclass(frozen=True)
class Run:
    folder: Path
    faces: dict[Path, Entry | None]
    """For each picture, the face that its labels are taken to mean."""
    problems: list[str]
    """A line for each picture that could not be read."""
    passed_over: int
    """Pictures in which every face was taken for a bystander's."""

    def shot(self, file: Path) -> Shot | None:
        face = self.faces[file]
        return read_shot(self.folder, face) if face and face.frontal else None


@dataclass(frozen=True)
class Pipeline:
    """A graph, in the terms of `streamrect run`."""

    assignments: Sequence[str] = ()
    config: Path | None = None
    without: Sequence[str] = ()
    face: FaceChoice = "auto"
    on_status: Callable[[Status], None] = lambda status: None

    def provides(self) -> set[str]:
        """The fields that the graph gives a face."""
        return {name for node in self._graph(None).nodes for name in node.stage_class().provides}

    @contextmanager
    def run(self, files: Iterable[Path], template: str | None = None) -> Iterator[Run]:
        """With a template, shots are cut to it, and can be read until the context ends."""
        names = {file: str(file.absolute()) for file in files}
        graph = self._graph(template) if template else self._graph_without_shots()
        sources = find_sources(graph, list(names.values()))
        for source in (each for found in sources.values() for each in found):
            if source.kind != "still":
                raise UsageError(f"{source.name} is not a picture; label single frames of it")
        weights.fetch(graph.weights())

        with TemporaryDirectory(prefix="streamrect-") as temporary:
            folder = Path(temporary)
            status = run_graph(graph, sources, folder, on_status=self.on_status)
            try:
                records = msgspec.json.Decoder(_Record).decode_lines((folder / LINES).read_bytes())
            except msgspec.ValidationError as error:
                raise StreamrectError(f"a stage gave a value that is no number: {error}") from None
            chosen = _choose(records, self.face)
            faces = {file: chosen.get(name) for file, name in names.items()}
            passed_over = sum(bool(record.faces) for record in records) - len(chosen)
            yield Run(folder, faces, status.problems, passed_over)

    def _graph(self, template: str | None, without: Sequence[str] = ()) -> Graph:
        """The user's, with our own inputs and records: it opens no camera and publishes nothing."""
        config = load_config(DEFAULT_GRAPH, self.config, self.assignments)
        tables = {name: dict(table) for name, table in config.stages.items()}
        sinks = [name for name, table in tables.items() if _role(name, table.get("use")) in _SINKS]
        left_out = [*self.without, *without, *sinks]
        nodes = build_graph(replace(config, stages=tables), left_out).nodes

        first, *others = (node.name for node in nodes if not node.after)
        tables[first] = {k: v for k, v in tables[first].items() if k not in ("inputs", "cameras")}
        nodes = tuple(node for node in nodes if first in node.origins)
        for node in nodes if template else ():
            if "shot" in node.stage_class().provides and hasattr(node.options(), "template"):
                tables[node.name]["template"] = template
        # What is scored is what `records` would get, or else the end of the longest chain.
        recorded = (name for name in sinks if _role(name, tables[name].get("use")) == "records")
        tables[_OWN_SINK] = {"use": "records.jsonl", "after": next(recorded, nodes[-1].name)}
        return build_graph(Config(settings=config.settings, stages=tables), [*left_out, *others])

    def _graph_without_shots(self) -> Graph:
        """Synthesis is most of the work, so it is left out where no later stage needs it."""
        whole = self._graph(None)
        makers = [node.name for node in whole.nodes if "shot" in node.stage_class().provides]
        followers = [node.name for node in whole.nodes if set(node.after) & set(makers)]
        return self._graph(None, makers) if followers == [_OWN_SINK] else whole


def _role(name: str, use: object) -> str:
    return use.partition(".")[0] if isinstance(use, str) and "." in use else name


def _choose(records: Sequence[_Record], choice: FaceChoice) -> dict[str, Entry]:
    """The large central face. Failing that the largest, unless the set is one of portraits."""
    central = {record.source: record.central_faces() for record in records if record.faces}
    portraits = sum(map(bool, central.values())) >= _PORTRAITS * len(central)
    chosen = {}
    for record in (record for record in records if record.faces):
        faces = record.faces if choice == "largest" else central[record.source]
        if choice == "auto" and not portraits:
            faces = faces or record.faces
        if faces:
            chosen[record.source] = max(faces, key=lambda face: face.box_xywh[3])
    return chosen
