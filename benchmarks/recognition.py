"""Scores `enroll` and `recognize` on labelled pictures. See docs/recognition.md."""

import argparse
import csv
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import print_table, run_records

from streamrect.recognition.embedders import load_embedder
from streamrect.recognition.runs import read_shots, read_tracks

ENROLLED = ("neutral_front",)
PROBES = ("smiling_left_3quarter", "smiling_right_3quarter")
CALIBRATION = ("smiling_front", "neutral_left_3quarter", "neutral_right_3quarter")


def call(*arguments):
    command = [sys.executable, "-m", "streamrect", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    # A picture that was skipped counts as a miss.
    if done.returncode and "Added" not in done.stdout:
        raise RuntimeError(done.stderr)
    return done.stdout


class London:
    def __init__(self, data, scratch, embedder):
        self._files, self.scratch, self._embedder = data / "london/files", scratch, embedder
        self.people = sorted({file.name[:3] for file in self._files.iterdir()})

    def folder(self, people, views):
        """A subfolder for each person."""
        top = Path(tempfile.mkdtemp(dir=self.scratch))
        for person in people:
            (top / person).mkdir()
            for view in views:
                shutil.copy(self._files / f"{person}_{view}.jpg", top / person)
        return top

    def enroll(self, people):
        folder = self.folder(people, ENROLLED)
        gallery = folder.with_suffix(".gallery")
        call("enroll", folder, "--gallery", gallery, "--embedder", self._embedder)
        return gallery

    def run(self, people, views):
        return run_on(self.folder(people, views), self._embedder)


def run_on(folder, embedder):
    template = load_embedder(embedder).template
    run_records([folder], folder / "run", f"--set=frontalize.template={template}")
    return folder / "run"


def score(run, gallery, enrolled, strangers):
    """Counts of pictures: named rightly, of the enrolled, misnamed; named, of the strangers."""
    names = {file: set() for file in run.parent.glob("*/*.jpg")}
    for line in call("recognize", run, "--gallery", gallery, "--json").splitlines():
        verdict = json.loads(line)
        names[Path(verdict["source"])].add(verdict["name"])
    given = [(file.parent.name, found - {None}) for file, found in names.items()]
    return (
        sum(who in enrolled and found == {who} for who, found in given),
        sum(who in enrolled for who, _ in given),
        sum(who in enrolled and bool(found - {who}) for who, found in given),
        sum(who in strangers and bool(found) for who, found in given),
        sum(who in strangers for who, _ in given),
    )


def halves(people, seed):
    shuffled = np.random.default_rng(seed).permutation(people).tolist()
    return shuffled[: len(people) // 2], shuffled[len(people) // 2 :]


def print_splits(name, counts):
    def row(split, right, enrolled, misnamed, false, strangers):
        named = (f"{n} of {of} ({n / of:.1%})" for n, of in ((right, enrolled), (false, strangers)))
        return split, *named, misnamed

    rows = [row(split, *each) for split, each in enumerate(counts)]
    rows.append(row("all", *np.sum(counts, axis=0)))
    print_table((name, "Enrolled, named", "Strangers, named", "Misnamed"), rows)


def default_threshold(london, arguments):
    """Half of the people are enrolled, and nothing is set."""
    run, counts = london.run(london.people, PROBES), []
    for seed in range(arguments.splits):
        enrolled, strangers = halves(london.people, seed)
        counts.append(score(run, london.enroll(enrolled), enrolled, strangers))
    print_splits("Default threshold", counts)


def held_out(london, arguments):
    """The threshold is measured on half of the people, and tried on the other half."""
    counts = []
    for seed in range(arguments.splits):
        measured, others = halves(london.people, seed)
        enrolled, strangers = halves(others, seed)
        gallery = london.enroll(enrolled)
        call("gallery", "calibrate", london.folder(measured, CALIBRATION), "--gallery", gallery)
        counts.append(score(london.run(others, PROBES), gallery, enrolled, strangers))
    print_splits("Held-out people", counts)


def calibrate(london, arguments):
    """The figures for an embedder's `impostors`."""
    gallery = london.enroll(london.people[:1])
    print(
        call(
            "gallery", "calibrate", london.folder(london.people, CALIBRATION), "--gallery", gallery
        )
    )


def mix(london, arguments):
    """What the frontal picture is worth to an embedder, on the calibration pictures."""
    embedder, run = load_embedder(arguments.embedder), london.run(london.people, CALIBRATION)
    shots = {Path(t.source): shot for t in read_tracks(run) for shot in read_shots(run, t)}
    who, front = (
        np.array([f.parent.name for f in shots]),
        np.array(["front" in f.name for f in shots]),
    )
    same, pictures = who[~front, None] == who[front], []
    for kind in ("aligned", "frontal"):
        vectors = np.array([embedder.embed(getattr(shot, kind)) for shot in shots.values()])
        pictures.append(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    rows, count = [], len(london.people) * (len(CALIBRATION) - 1)
    for share in (0, 0.25, 0.5, 1):
        vectors = np.hstack([(1 - share) ** 0.5 * pictures[0], share**0.5 * pictures[1]])
        vectors = embedder.projection(vectors[front])(vectors)
        scores = vectors[~front] @ vectors[front].T
        first = same[np.arange(len(scores)), scores.argmax(axis=1)].sum()
        accepted = (scores[same] > np.quantile(scores[~same], 0.999)).sum()
        rows.append((share, f"{first / count:.1%}", f"{accepted / count:.1%}"))
    print_table(("Frontal share", "Rank 1", "Accepted where 0.1% of other pairs are"), rows)


def pointing04(london, arguments):
    """Other people, room and camera: half are enrolled at one sitting, and all seen at another."""
    enrolled, probes = london.scratch / "first", london.scratch / "second"
    with (arguments.data / "pointing04/labels.csv").open(encoding="utf-8-sig", newline="") as table:
        rows = [row for row in csv.DictReader(table) if float(row["pitch_deg"]) == 0]
    for row in rows:
        top, widest_deg = (enrolled, 0) if row["series"] == "1" else (probes, 45)
        if abs(float(row["yaw_deg"])) <= widest_deg:
            (top / row["person"]).mkdir(parents=True, exist_ok=True)
            shutil.copy(arguments.data / "pointing04/files" / row["file"], top / row["person"])
    everyone, gallery = london.scratch / "everyone.gallery", london.scratch / "half.gallery"
    call("enroll", enrolled, "--gallery", everyone, "--embedder", arguments.embedder)
    run, counts = run_on(probes, arguments.embedder), []
    for seed in range(arguments.splits):
        kept, strangers = halves(sorted({row["person"] for row in rows}), seed)
        call("gallery", "remove", *strangers, "--gallery", shutil.copy(everyone, gallery))
        counts.append(score(run, gallery, kept, strangers))
    print_splits("Pointing'04", counts)


def main():
    protocols = {p.__name__: p for p in (default_threshold, held_out, pointing04, mix, calibrate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--only", choices=protocols, action="append")
    parser.add_argument("--embedder", default="dlib")
    parser.add_argument("--splits", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        london = London(arguments.data, Path(scratch), arguments.embedder)
        for name in arguments.only or protocols:
            protocols[name](london, arguments)


if __name__ == "__main__":
    main()
