"""What frontal synthesis by appearance models does for PCA recognition (Huang et al., 5.3)."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from streamrect.arrays import Floats, Pixels
from streamrect.evaluation.groups import grouping
from streamrect.evaluation.identity import score_recognition, split
from streamrect.evaluation.pipeline import Pipeline
from streamrect.evaluation.scores import Outcome, Scores
from streamrect.experiments.results import (
    COUNT,
    MILLISECONDS,
    SHARE,
    TEXT,
    Plot,
    Result,
    Setup,
    Table,
)
from streamrect.experiments.shared import first_people, save_jpeg, silently
from streamrect.face.aam.album import AamAlbum, AamView
from streamrect.face.aam.classes import FRONTAL, LIGHTS
from streamrect.face.aam.model import load_aam
from streamrect.face.head import load_head
from streamrect.face.quality import Quality
from streamrect.face.templates import TEMPLATES
from streamrect.frame import Light, Pose
from streamrect.labels import Labels, Row, read_labels
from streamrect.recognition.eigenface import Eigenface
from streamrect.stages.still import fetch_weights, largest_face
from streamrect.training.aam.heads import render_heads, sitting_of
from streamrect.training.aam.learn import learn
from streamrect.training.aam.photos import list_london, photograph_people
from streamrect.training.aam.samples import Subject
from streamrect.training.ict import load_ict
from streamrect.training.photos import read_picture
from streamrect.training.scans import invent_scan, invent_scans
from streamrect.training.scene import cluttered_backdrop, with_noise
from streamrect.training.skins import SkinModel

_FOLDS = 4
_GALLERY = ("view=front", "expression=neutral")
_CASES = {"front": "Small: a smile", "3quarter": "Moderate: 40°", "profile": "Large: profile"}
_RENDERED = {
    "gallery": (Pose(0, 0, 0), LIGHTS["even"]),
    "yaw 16°": (Pose(16, 0, 0), LIGHTS["even"]),
    "yaw 32°, lamp at 30°": (Pose(-32, 0, 0), Light(-30, 10, 0.8)),
    "yaw 66°, lamp at 45°": (Pose(66, 0, 0), Light(45, 10, 0.8)),
    "frontal, lamp at 65°": (Pose(0, 0, 0), Light(-65, 15, 0.85)),
    "25° down, lamp above": (Pose(0, -25, 0), Light(0, 50, 0.8)),
}


def cross_validated(setup: Setup) -> Iterator[Result]:
    """Each fold's model makes the whole gallery, and the probes of the people it never saw."""
    people, heads = _subjects(setup)
    labels = _london(setup)
    gallery, probes = split(labels, _GALLERY, ["view!=front"])
    folds = 2 if setup.quick else _FOLDS
    among_all: list[Outcome] = []
    among_unseen: list[Outcome] = []
    for fold in range(folds):
        unseen = {row.person for row in gallery[fold::folds]}
        file = setup.scratch / f"aam-{fold}.npz"
        learn([each for each in people if each.name not in unseen], heads, setup.seed).save(file)
        asked = [row for row in probes if row.person in unseen]
        pipeline = Pipeline([*setup.assignments, "frontalize.use=aam", f"frontalize.model={file}"])
        with pipeline.run((row.file for row in gallery + asked), Eigenface.template) as run:
            for outcomes, enrolled in ((among_all, gallery), (among_unseen, gallery[fold::folds])):
                scores = score_recognition(enrolled, asked, run, "eigenface", Eigenface())
                outcomes += scores.outcomes

    for outcomes, who in ((among_all, "everyone"), (among_unseen, "the fold's own people alone")):
        title = f"London, {folds} folds by person: eigenface rank-1, with {who} in the gallery"
        pooled = Scores(title, scores.columns, outcomes)
        rows = []
        for view in ("3quarter", "profile"):
            for expressions in ("neutral", "smiling", "neutral,smiling"):
                chosen = labels.where(f"view=left_{view},right_{view}", f"expression={expressions}")
                rows.append(
                    [view, expressions.replace(",", " and "), *pooled.of(chosen).table().rows[0]]
                )
        columns = {"View": TEXT, "Expression": TEXT, **pooled.table().columns}
        yield Table(title, columns, rows, f"{len(gallery)} people in all. A miss counts as wrong.")


def leave_one_out(setup: Setup) -> Iterator[Result]:
    """As in the paper, the gallery is the untouched frontal pictures."""
    people, heads = _subjects(setup)
    gallery, probes = split(_london(setup), _GALLERY)
    template, shipped = TEMPLATES["dlib150"], load_aam()
    # Only the frame and the list of classes are taken from the shipped model.
    viewer = AamAlbum(shipped, load_head(), template, refine=True, detail=True)
    enrolled = {row.person: view for row in gallery if (view := _view(viewer, row))}
    vectors = np.array([_unit(view.aligned) for view in enrolled.values()])

    def rank(person: str, rgb: Pixels) -> int:
        likeness = vectors @ _unit(rgb)
        return int((likeness >= likeness[list(enrolled).index(person)]).sum())

    methods = {
        "Unrefined": (False, False),
        "Paper's method": (True, False),
        "With detail": (True, True),
    }
    ranks: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    spent_s: list[float] = []
    for person in enrolled:
        views = {row: _view(viewer, row) for row in probes if row.person == person}
        needed = {view.view_class for view in views.values() if view} - {FRONTAL}
        others = [each for each in people if each.name != person]
        model = learn(others, heads, setup.seed, [FRONTAL, *sorted(needed)])
        for row, view in views.items():
            case = _CASES[row.cells["view"].rpartition("_")[2]]
            ranks[case, "Aligned"].append(rank(person, view.aligned) if view else np.inf)
            for name, (refine, detail) in methods.items():
                album = AamAlbum(model, load_head(), template, refine=refine, detail=detail)
                began_s = time.thread_time()
                shot = view and album.shot(replace(view, prediction=None))
                spent_s += [time.thread_time() - began_s] if shot and detail else []
                ranks[case, name].append(rank(person, shot.frontal) if shot else np.inf)

    names = ["Aligned", *methods]
    rows: list[list[Any]] = [
        [case, len(found := np.isfinite(ranks[case, "Aligned"])), found.mean()]
        + [np.mean(np.equal(ranks[case, name], 1)) for name in names]
        for case in _CASES.values()
    ]
    columns = {"Change": TEXT, "Pictures": COUNT, "Found": SHARE, **dict.fromkeys(names, SHARE)}
    note = f"The gallery is {len(enrolled)} untouched fronts. A miss counts as wrong. "
    note += "Every figure is measured here: the paper's method is `refine` without `detail`."
    yield Table("London, leave one out: eigenface rank-1", columns, rows, note)
    yield Table("CPU time of one shot", {"Median": MILLISECONDS}, [[1e3 * np.median(spent_s)]])

    figure = Figure(figsize=(9, 3), layout="constrained")
    places = np.arange(1, min(len(enrolled), 20) + 1)
    for axes, case in zip(figure.subplots(1, 3, sharey=True), _CASES.values(), strict=True):
        for name in ("Aligned", "Paper's method", "With detail"):
            within = np.less_equal.outer(ranks[case, name], places).mean(axis=0)
            axes.plot(places, 100 * within, label=name)
        axes.set(title=case, xlabel="Rank", ylim=(0, 101), xticks=places[::4])
    figure.axes[0].set_ylabel("Identified, %")
    figure.axes[0].legend(loc="lower right")
    yield Plot("aam-leave-one-out", figure)


def rendered(setup: Setup) -> Iterator[Result]:
    """London has one light. Here the paper's three turns come with other lamps, on unseen heads."""
    ict, rng = load_ict(setup.dataset("heads/ict")), np.random.default_rng(setup.seed)
    rows = []
    for number, scan in enumerate(invent_scans(ict, 4 if setup.quick else 68, setup.seed + 9000)):
        for index, (case, (pose, lamp)) in enumerate(_RENDERED.items()):
            sitting = sitting_of(scan, pose)
            backdrop = cluttered_backdrop(sitting.opacity.shape, rng)
            rgb = with_noise(sitting.photograph(lamp, backdrop), rng)
            file = save_jpeg(setup.scratch / f"aam-{number}-{index}.jpg", rgb)
            rows.append(Row(file, {"person": str(number), "case": case}))
    labels = Labels(Path(), ("person", "case"), tuple(rows))
    gallery, probes = split(labels, ["case=gallery"])
    pipeline = Pipeline(["detect.min_face_px=60", *setup.assignments, "frontalize.use=aam"])
    with pipeline.run((row.file for row in rows), Eigenface.template) as run:
        scores = score_recognition(
            gallery, probes, run, "eigenface, on rendered heads", Eigenface()
        )
        yield scores.table(grouping(labels, "case"))
        shots = [
            [run.shot(row.file) for row in rows[at : at + len(_RENDERED)]] for at in (0, 6, 12)
        ]

    figure = Figure(figsize=(9, 2.7), layout="constrained")
    for line, own in zip(figure.subplots(len(shots), len(_RENDERED)), shots, strict=True):
        for axes, shot in zip(line, own, strict=True):
            axes.set_axis_off()
            if shot:
                axes.imshow(np.hstack([shot.aligned, shot.frontal]))
    for axes, case in zip(figure.axes, _RENDERED, strict=False):
        axes.set_title(case, fontsize=9)
    yield Plot("aam-rendered", figure)


@cache
def _london(setup: Setup) -> Labels:
    return first_people(read_labels(setup.dataset("london")), 16 if setup.quick else None)


@cache
def _subjects(setup: Setup) -> tuple[list[Subject], list[Subject]]:
    fetch_weights()
    wanted = {row.person for row in _london(setup)}
    listed = {k: v for k, v in list_london(setup.dataset("london")).items() if k in wanted}
    people = photograph_people(listed, largest_face, silently)
    # The renderer's skins were learnt from all the London people, so only their tone is used.
    ict, skins = load_ict(setup.dataset("heads/ict")), SkinModel.load()
    skins, rng = replace(skins, modes=skins.modes[:1]), np.random.default_rng(setup.seed)
    scans = (invent_scan(ict, skins, rng) for _ in range(2 if setup.quick else 32))
    return people, render_heads(scans, largest_face, setup.seed)


def _view(album: AamAlbum, row: Row) -> AamView | None:
    picture = read_picture(row.file)
    face = largest_face(picture)
    return album.view(picture, face, Quality({})) if face else None


def _unit(rgb: Pixels) -> Floats:
    vector = Eigenface().embed(rgb)
    unit: Floats = vector / np.linalg.norm(vector)
    return unit
