"""Is the frontal picture recognized? Rank-1, on people that no model learnt from.

See docs/measurements.md.
"""

import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from harness import options, print_table, run_records

from streamrect.labels import read_labels
from streamrect.outputs.reading import read_records, read_shot
from streamrect.recognition.embedders import load_embedder
from streamrect.training.clip import write_clip
from streamrect.training.scene import with_noise

SHARES = 0, 0.25, 0.5, 0.75, 1
QUALITY_EDGES = 0.1, 0.2, 0.35, 0.6
FRAMES_PER_PICTURE = 6


@dataclass(frozen=True)
class Probe:
    group: str
    person: str
    file: Path


class Trial:
    """One graph, its gallery, and the scores of each probe against that."""

    def __init__(self, embedders, scratch, settings):
        self._embedders, self._run = embedders, scratch / "run"
        self._settings = [f"--set={each}" for each in (*settings, "frontalize.template=dlib150")]

    def outcomes(self, gallery, probes):
        """For each probe: its group, its quality, and by embedder and share, if it came first."""
        shots = self._shots([row.file for row in (*gallery, *probes)])
        enrolled = [row for row in gallery if row.file in shots]
        right = defaultdict(dict)
        for name, embedder in self._embedders.items():
            known = np.array([_vectors(embedder, shots[row.file]) for row in enrolled])
            for probe in (probe for probe in probes if probe.file in shots):
                scores = np.einsum("gkd,kd->gk", known, _vectors(embedder, shots[probe.file]))
                for share in SHARES:
                    best = enrolled[np.argmax(scores @ (1 - share, share))]
                    right[probe][name, share] = best.person == probe.person
        return [(p.group, shots[p.file].quality if right[p] else None, right[p]) for p in probes]

    def _shots(self, files):
        """Of each file's longest track, or its best."""
        run_records(files, self._run, *self._settings)
        spans, ends = defaultdict(int), {}
        for record in read_records(self._run):
            for face in record.faces:
                spans[record.source, face.track] += face.box_xywh[3]
            ends |= {(record.source, end.track): end for end in record.tracks_ended}
        chosen = {Path(key[0]): ends[key] for key in sorted(ends, key=spans.get)}
        return {file: read_shot(self._run, end) for file, end in chosen.items()}


def _vectors(embedder, shot):
    pair = np.array([embedder.embed(shot.aligned), embedder.embed(shot.frontal)])
    return pair / np.linalg.norm(pair, axis=1, keepdims=True)


def filmed(rows, file):
    pictures = [cv2.imread(row.file, cv2.IMREAD_COLOR_RGB) for row in rows]
    frames = (p[: len(p) // 2 * 2, : p.shape[1] // 2 * 2].copy() for p in pictures)
    held = (frame for frame in frames for _ in range(FRAMES_PER_PICTURE))
    write_clip(file, ((index / 30, frame) for index, frame in enumerate(held)), crf=14)
    return file


def spoilt(row, scratch, rng):
    """A studio picture made small, blurred and dark in turn, each by a random amount."""
    bgr, (zoom, blur, dim) = cv2.imread(row.file), rng.random(3)
    zoom = 0.05 + 0.12 * zoom
    pictures = {
        "small": cv2.resize(bgr, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA),
        "blurred": cv2.GaussianBlur(bgr, (0, 0), 3 + 10 * blur),
        "dark": cv2.convertScaleAbs(cv2.pyrDown(bgr), alpha=0.03 + 0.2 * dim),
    }
    for name, picture in pictures.items():
        file = scratch / f"{row.person}-{name}.png"
        cv2.imwrite(file, with_noise(picture, rng))
        yield Probe("London, front, spoilt", row.person, file)


def london_probes(rows, scratch):
    rng, sides = np.random.default_rng(0), defaultdict(list)
    for row in rows:
        side, _, view = row.cells["view"].partition("_")
        if view:
            yield Probe(f"London, {view}", row.person, row.file)
        elif row.cells["expression"] == "smiling":
            yield from spoilt(row, scratch, rng)
        if view == "profile":
            sides[row.person, side].append(row)
    for (person, side), own in sides.items():
        yield Probe("Tracks: London, profile", person, filmed(own, scratch / f"{person}{side}.mp4"))


def london(arguments, scratch):
    """Every second person, in two folds. The model of side views learns from all the others."""
    labels = read_labels(arguments.data / "london")
    people = sorted({row.person for row in labels})
    for first in (1, 3):
        folder, held_out = scratch / f"fold-{first}", people[first::4]
        folder.mkdir()
        for row in (row for row in labels if row.person not in held_out):
            (folder / row.file.name).symlink_to(row.file.absolute())
        model, profile = folder / "sides.npz", arguments.profile_model
        command = [sys.executable, "-m", "streamrect", "train", "sides", "--london", folder]
        command += ["--out", model, "--profile-model", profile]
        subprocess.run(command, check=True, capture_output=True)
        settings = f"landmark.profile_model={profile}", f"frontalize.sides_model={model}"
        probes = london_probes([row for row in labels if row.person in held_out], scratch)
        yield settings, labels.where("view=front", "expression=neutral"), list(probes)


def pointing04(arguments, scratch):
    labels = read_labels(arguments.data / "pointing04")
    gallery = [*labels.where("series=1", "yaw_deg=0", "pitch_deg=0")]
    gallery += read_labels(arguments.data / "london").where("view=front", "expression=neutral")
    probes = [
        Probe(f"Pointing'04, {abs(row.pose_deg[0]):02.0f}°", row.person, row.file)
        for row in labels.where("series=2", "pitch_deg=0")
    ]
    sides = defaultdict(list)
    for row in labels.where("series=2", "abs(yaw_deg)>=60", "abs(pitch_deg)<=15"):
        sides[row.person, row.pose_deg[0] > 0].append(row)
    for (person, side), own in sides.items():
        own.sort(key=lambda row: (row.pose_deg[1], row.pose_deg[0] * np.cos(row.pose_deg[1])))
        file = filmed(own, scratch / f"pointing-{person}-{side}.mp4")
        probes.append(Probe("Tracks: Pointing'04, 60–90°", person, file))
    yield (), gallery, probes


def print_ranks(heading, groups, name):
    def rank_1(outcomes, share):
        return f"{np.mean([right.get((name, share), False) for right in outcomes]):.1%}"

    rows = [
        (key, len(own), *(rank_1(own, s) for s in SHARES)) for key, own in sorted(groups.items())
    ]
    shares = "Aligned", *(f"{share:.0%} frontal" for share in SHARES[1:])
    print_table((f"{name}, by {heading}", "Probes", *shares), rows)


def main():
    sets = {each.__name__: each for each in (london, pointing04)}
    parser = options(__doc__)
    add = parser.add_argument
    add("profile_model", help="from `streamrect train profile --hold-out`")
    add("--only", choices=sets, action="append")
    add("--embedders", nargs="+", default=["dlib", "eigenface"])
    arguments = parser.parse_args()
    embedders = {name: load_embedder(name) for name in arguments.embedders}
    by_group, by_quality = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.only or sets:
            for settings, gallery, probes in sets[name](arguments, Path(folder)):
                trial = Trial(embedders, Path(folder), settings)
                for group, quality, right in trial.outcomes(gallery, probes):
                    by_group[group].append(right)
                    if quality is not None and group.startswith("London"):
                        least = max(edge for edge in (0, *QUALITY_EDGES) if edge <= quality)
                        by_quality[f"From {least:.2f}"].append(right)
    for name in embedders:
        print_ranks("set", by_group, name)
        print_ranks("quality, on London", by_quality, name)


if __name__ == "__main__":
    main()
