"""From what a user asks of a labelled folder to the measures and tables that answer it."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamrect.engine.wording import suggest
from streamrect.errors import UsageError
from streamrect.evaluation.groups import grouping
from streamrect.evaluation.identity import lack, split
from streamrect.evaluation.pipeline import Pipeline
from streamrect.evaluation.scoring import Evaluation, evaluate, with_lamp, with_pose
from streamrect.evaluation.table import Table
from streamrect.labels import AFLW_POSE, LAMP, OFF_AXIS, POSE, Labels
from streamrect.recognition import embedders

_FIELDS = {"pose": "pose", "light": "light", "recognition": "shot"}
"""Each measure, and what it needs of the graph."""
_BANDS = {
    "pose": {name: f"abs({name}):30,60" for name in (POSE[0], AFLW_POSE[0])},
    "light": {OFF_AXIS: f"{OFF_AXIS}:25,50,78"},
}


@dataclass(frozen=True)
class Request:
    """The options of `streamrect evaluate`. What is empty takes its default."""

    score: Sequence[str] = ()
    where: Sequence[str] = ()
    gallery: Sequence[str] = ()
    probes: Sequence[str] = ()
    embedders: Sequence[str] = ()
    by: Sequence[str] = ()


@dataclass(frozen=True)
class Answer:
    evaluation: Evaluation
    tables: dict[str, Table]
    remarks: list[str]


def answer(labels: Labels, pipeline: Pipeline, request: Request) -> Answer:
    """By default, score all that both the labels and the graph allow."""
    if not (labels := labels.where(*request.where)):
        raise UsageError(f"no row of {labels.table} meets {' and '.join(request.where)}")
    by = [grouping(labels, text) for text in request.by]
    if len({each.heading.lower() for each in by}) < len(by):
        raise UsageError("--by names one column twice")
    gallery, probes = split(labels, request.gallery, request.probes)
    unlabelled = {
        "pose": "" if with_pose(labels) else _no_labels(POSE),
        "light": "" if with_lamp(labels) else _no_labels(LAMP),
        "recognition": "" if any(row.person for row in labels) else _no_labels(["person"]),
    }
    provided = pipeline.provides()
    obstacles = {
        measure: unlabelled[measure]
        or ("" if field in provided else f"no stage of the graph gives a {field}")
        or (lack(gallery, probes) if measure == "recognition" else "")
        for measure, field in _FIELDS.items()
    }
    measures = _measures(labels, request, obstacles)
    default_embedder = "dlib" if "dlib" in embedders.installed() else "eigenface"
    recognition = "recognition" in measures
    evaluation = evaluate(
        pipeline,
        pose=labels if "pose" in measures else (),
        light=labels if "light" in measures else (),
        gallery=gallery if recognition else (),
        probes=probes if recognition else (),
        embedders=(request.embedders or [default_embedder]) if recognition else (),
    )

    tables = {}
    for name, scores in evaluation.scores.items():
        bands = (text for column, text in _BANDS.get(name, {}).items() if column in labels.columns)
        tables[name] = scores.table(*(by or (grouping(labels, text) for text in bands)))
    remarks = [
        f"Not scored: {measure}, since {obstacle}."
        for measure, obstacle in obstacles.items()
        if obstacle and not unlabelled[measure] and not request.score
    ]
    if evaluation.passed_over:
        remarks.append(
            f"Pictures that count as misses because no face in them is large and central: "
            f"{evaluation.passed_over:,}. `--face largest` scores any face."
        )
    return Answer(evaluation, tables, remarks)


def _measures(labels: Labels, request: Request, obstacles: dict[str, str]) -> set[str]:
    """What was asked for must be possible. What was not is left out if it is not."""
    asked = {name.strip() for names in request.score for name in names.split(",")}
    for name in asked - obstacles.keys():
        raise UsageError(f"--score: no measure {name!r}; {suggest(name, obstacles)}")
    if request.gallery or request.probes or request.embedders:
        asked.add("recognition")
    for name in sorted(name for name in asked if obstacles[name]):
        raise UsageError(f"cannot score {name}: {obstacles[name]}")
    if all(obstacles.values()):
        reasons = "; ".join(f"for {name}, {reason}" for name, reason in obstacles.items())
        has = ", ".join(labels.columns)
        raise UsageError(f"nothing to score in {labels.table} (columns: {has}): {reasons}")
    return asked if request.score else {name for name in obstacles if not obstacles[name]}


def _no_labels(columns: Sequence[str]) -> str:
    return f"no row has {' or '.join(columns)}"
