"""`--resume`: where a run on files can go on from, by what its folder holds.

Records come in the order of the inputs, so all but the last of the sources in them are done. That
one goes on from the latest of its cuts that every sink has reached.
"""

import hashlib
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from streamrect.engine.graph import Graph
from streamrect.errors import UsageError
from streamrect.frame import Shot
from streamrect.outputs.reading import Entry, read_lines, read_shot
from streamrect.retention import LINES, SHOTS
from streamrect.stage import Context, Earlier, OpenTrack, SourceInfo

Sources = Mapping[str, list[SourceInfo]]
_DONE = Earlier(0, math.inf, 0)
_ROUNDING_S = 1e-4
_AUDIENCE = "web", "zmq"
"""These change nothing in the folder, so they may come and go."""


def fingerprint(graph: Graph, sources: Sources) -> str:
    """Of all that decides the output of a run on files."""
    found = [source for each in sources.values() for source in each]
    if any(source.kind == "live" for source in found):
        return ""
    stages = [
        (n.name, n.target, n.after, n.options()) for n in graph.nodes if n.name not in _AUDIENCE
    ]
    files = [(s.name, Path(s.name).is_file() and Path(s.name).stat().st_size) for s in found]
    stages = [each for each in stages if "://" not in repr(each)]  # a URL may hold a password
    return hashlib.sha256(
        msgspec.json.encode((stages, files), enc_hook=str, order="sorted")
    ).hexdigest()


def check_resumable(graph: Graph, sources: Sources) -> None:
    if any(source.kind == "live" for found in sources.values() for source in found):
        raise UsageError("--resume is for files; start cameras in a new folder")
    if len(sources) > 1 or LINES not in graph.outputs():
        raise UsageError("--resume needs the records stage, and just one source stage")


def rewind(
    graph: Graph, sources: Sources, out: Path, *, in_parts: bool
) -> dict[str, list[SourceInfo]]:
    """Take out of the folder what will be done again, and say how far each source had come."""
    ((origin, found),) = sources.items()
    by_name, lines = {source.name: source for source in found}, out / LINES
    lines.touch()
    starts: dict[str, int] = {}
    counts: dict[str, int] = {}
    for record, place in read_lines(lines):
        starts.setdefault(record.source, place)
        counts[record.source] = counts.get(record.source, 0) + 1

    done = list(starts)
    earlier, size = None, 0
    while done:
        source = by_name[done.pop()]
        kept = _frames_kept(graph, found, source, out)
        if not done or _frames_kept(graph, found, by_name[done[-1]], out) >= counts[done[-1]]:
            cuts_s = source.cuts_s if in_parts else ()
            earlier, size = _latest_cut(lines, source.name, cuts_s, kept) or (
                None,
                starts[source.name],
            )
            break
    os.truncate(lines, size)
    _delete_unnamed_shots(out)
    states = dict.fromkeys(done, _DONE) | ({source.name: earlier} if earlier else {})
    return {origin: [replace(each, earlier=states.get(each.name)) for each in found]}


def _frames_kept(graph: Graph, found: Sequence[SourceInfo], source: SourceInfo, out: Path) -> float:
    context, least = Context(out_dir=out, sources=tuple(found), source=source), math.inf
    for node in graph.nodes:
        if (kept := node.stage_class().frames_kept(node.options(), context)) is None:
            raise UsageError(f"the stage {node.name} cannot be resumed; use --overwrite")
        least = min(least, kept)
    return least


def _latest_cut(
    lines: Path, name: str, cuts_s: Sequence[float], kept: float
) -> tuple[Earlier, int] | None:
    """The state of things there, and its place in the records."""
    found, highest, first_s = None, 0, None
    ahead_s, tracks = list(reversed(cuts_s)), dict[int, OpenTrack]()
    shots: dict[int, Entry] = {}

    def best_shot(track: int) -> Shot | None:
        return read_shot(lines.parent, shots[track]) if track in shots else None

    own = ((record, place) for record, place in read_lines(lines) if record.source == name)
    for count, (record, place) in enumerate(own):
        if count > kept:
            break
        first_s = record.time_s if first_s is None else first_s
        while ahead_s and ahead_s[-1] < record.time_s + _ROUNDING_S:
            if record.time_s < (cut_s := ahead_s.pop()) + _ROUNDING_S:
                here = {face.track for face in record.faces}
                open_tracks = tuple(
                    replace(track, goes_on=number in here, best_shot=best_shot(number))
                    for number, track in tracks.items()
                )
                found = Earlier(record.frame, cut_s, highest, open_tracks, first_s), place
        for face in record.faces:
            fresh = OpenTrack(face.track, record.frame, 0, face.box_xywh, -math.inf)
            track = replace(tracks.get(face.track, fresh), last_frame=record.frame)
            quality = track.shot_quality
            if face.frontal and (face.quality or 0) > quality:
                shots[face.track], quality = face, face.quality or 0
            tracks[face.track] = replace(track, box_xywh=face.box_xywh, shot_quality=quality)
            highest = max(highest, face.track)
        for end in record.tracks_ended:
            tracks.pop(end.track, None)
            shots.pop(end.track, None)
    return found


def _delete_unnamed_shots(out: Path) -> None:
    entries = (
        e for record, _ in read_lines(out / LINES) for e in record.faces + record.tracks_ended
    )
    named = {name for entry in entries for name in (entry.frontal, entry.aligned, entry.mask)}
    for path in (out / SHOTS).glob("*.t[0-9]*.png"):
        if f"{SHOTS}/{path.name}" not in named:
            path.unlink()
