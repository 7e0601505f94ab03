"""One run of a graph, scored on every measure that is asked for."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamrect.errors import UsageError
from streamrect.evaluation.angles import score_light, score_pose
from streamrect.evaluation.identity import lack, score_recognition
from streamrect.evaluation.pipeline import Pipeline
from streamrect.evaluation.scores import Scores
from streamrect.labels import Row
from streamrect.outputs.reading import Entry
from streamrect.recognition.embedders import load_embedder


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Scores]
    """Under "pose", "light" and each embedder's name, as far as they were asked for."""
    faces: dict[Path, Entry | None]
    """The estimates themselves, by `Row.file`."""
    problems: list[str]
    """A line for each picture that could not be read, and counts as a miss."""
    passed_over: int
    """Pictures that count as misses because no face in them is large and central."""


def evaluate(
    pipeline: Pipeline,
    *,
    pose: Iterable[Row] = (),
    light: Iterable[Row] = (),
    gallery: Iterable[Row] = (),
    probes: Iterable[Row] = (),
    embedders: Iterable[str] = (),
) -> Evaluation:
    """Each measure takes its own rows, from any folders. Every picture goes through once.

    labels = read_labels(Path("london"))
    gallery, probes = split(labels, ["view=front", "expression=neutral"], ["view!=front"])
    pipeline = Pipeline(["frontalize.use=aam"])
    found = evaluate(pipeline, gallery=gallery, probes=probes, embedders=["eigenface"])
    print(found.scores["eigenface"].table(grouping(labels, "view")))
    """
    pose, light, gallery, probes = with_pose(pose), with_lamp(light), list(gallery), list(probes)
    loaded = {name: load_embedder(name) for name in embedders}
    if loaded and (reason := lack(gallery, probes)):
        raise UsageError(f"cannot score recognition: {reason}")
    templates = {embedder.template: name for name, embedder in loaded.items()}
    if len(templates) > 1:
        names = " and ".join(templates.values())
        raise UsageError(f"{names} take different templates; score them in separate calls")
    files = [row.file for row in (*pose, *light, *gallery, *probes)]
    if not files:
        raise UsageError("no picture has a label to be scored against")

    scores = {}
    with pipeline.run(files, next(iter(templates), None)) as run:
        if pose:
            scores["pose"] = score_pose(pose, run)
        if light:
            scores["light"] = score_light(light, run)
        for name, embedder in loaded.items():
            scores[name] = score_recognition(gallery, probes, run, name, embedder)
    return Evaluation(scores, run.faces, run.problems, run.passed_over)


def with_pose(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if not np.isnan(row.pose_deg).all()]


def with_lamp(rows: Iterable[Row]) -> list[Row]:
    return [row for row in rows if not np.isnan(row.lamp_deg).all()]
