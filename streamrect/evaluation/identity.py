"""Rank-1 recognition: is the nearest gallery picture of the same person?"""

from collections.abc import Sequence

import numpy as np

from streamrect.arrays import Floats, Indices
from streamrect.embedder import Embedder
from streamrect.errors import UsageError
from streamrect.evaluation.pipeline import Run
from streamrect.evaluation.scores import Outcome, Scores
from streamrect.evaluation.table import SHARE
from streamrect.labels import Labels, Row
from streamrect.recognition.eigenface import Eigenface

_KINDS = ("Aligned", "Frontal")


def split(
    labels: Labels, gallery: Sequence[str] = (), probes: Sequence[str] = ()
) -> tuple[list[Row], list[Row]]:
    """The gallery's rows and the probes', by conditions. No picture is in both.

    By default the gallery is each person's most frontal picture, and all others are probes.
    """
    asked = [row for row in labels.where(*probes) if row.person]
    if gallery:
        enrolled = [row for row in labels.where(*gallery) if row.person]
    else:
        spare = [row for row in labels if row.person]
        # A picture that was asked for as a probe is enrolled only if its person has no other.
        wanted = set(asked if probes else ())
        spare.sort(key=lambda row: (row in wanted, _off_frontal_deg(row)))
        enrolled = list({row.person: row for row in reversed(spare)}.values())[::-1]
    taken = set(enrolled)
    return enrolled, [row for row in asked if row not in taken]


def lack(gallery: Sequence[Row], probes: Sequence[Row]) -> str:
    """Why these rows can give no rank, if they cannot."""
    people = {row.person for row in gallery}
    if len(people) < 2:
        return f"the gallery needs two people or more, and has {len(people)}"
    if not any(row.person in people for row in probes):
        return "no probe is left that shows a person in the gallery"
    return ""


def score_recognition(
    gallery: Sequence[Row], probes: Sequence[Row], run: Run, name: str, embedder: Embedder
) -> Scores:
    """Aligned against aligned, and frontal against frontal. A missed face counts as wrong."""
    people = {row.person for row in gallery}
    closed = [row for row in probes if row.person in people]
    enrolled, asked = _embedded(gallery, run, embedder), _embedded(closed, run, embedder)
    names: dict[Row, dict[str, str]] = {row: {} for row in closed}
    owners = [row.person for row in enrolled]
    for index, kind in enumerate(_KINDS if enrolled and asked else ()):
        vectors = (np.array([pair[index] for pair in each.values()]) for each in (enrolled, asked))
        for row, best in zip(asked, nearest(embedder, *vectors), strict=True):
            names[row][kind] = owners[best]

    outcomes = [
        Outcome(row, row in asked, {kind: named.get(kind) == row.person for kind in _KINDS}, named)
        for row, named in names.items()
    ]
    note = f"The gallery is {len(gallery):,} pictures of {len(people):,} people"
    note += f", with a face found in {len(enrolled):,}. A miss counts as wrong."
    if strangers := len(probes) - len(closed):
        note += f" Probes of people who are not in it are left out: {strangers:,}."
    return Scores(f"Recognition: rank-1 by {name}", dict.fromkeys(_KINDS, SHARE), outcomes, note)


def nearest(embedder: Embedder, enrolled: Floats, probes: Floats) -> Indices:
    """For each probe's unit vector, the index of the most alike among the enrolled."""
    # Published eigenface figures keep every component, which changes no distance. That embedder's
    # own projection rescales, for the sake of a threshold.
    if not isinstance(embedder, Eigenface):
        project = embedder.projection(enrolled)
        enrolled, probes = project(enrolled), project(probes)
    return np.array([np.argmax(enrolled @ probe) for probe in probes])


def _embedded(rows: Sequence[Row], run: Run, embedder: Embedder) -> dict[Row, Floats]:
    """The unit vectors of the aligned and the frontal picture, for each row that has a shot."""
    embedded = {}
    for row in rows:
        if shot := run.shot(row.file):
            if shot.template != embedder.template:
                raise UsageError(f"the graph's shots are not cut to {embedder.template}")
            pair = np.array([embedder.embed(shot.aligned), embedder.embed(shot.frontal)], "f4")
            embedded[row] = pair / (np.linalg.norm(pair, axis=1, keepdims=True) + 1e-12)
    return embedded


def _off_frontal_deg(row: Row) -> float:
    return float(np.abs(np.nan_to_num([*row.pose_deg, *row.lamp_deg], nan=90)).sum())
