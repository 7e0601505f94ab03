"""Scores `enroll` and `recognize` on labelled pictures. See docs/recognition.md.

These are the figures at a threshold, with strangers. likeness.py gives rank-1.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
from harness import options, print_table, run_records

from streamrect.labels import read_labels
from streamrect.recognition.embedders import load_embedder
from streamrect.recognition.gallery import load_gallery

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


class Bench:
    """Drives the commands on labelled pictures."""

    def __init__(self, arguments, scratch):
        self._london, self.scratch = read_labels(arguments.data / "london"), scratch
        self._embedder = arguments.embedder
        self._settings = [f"--set={assignment}" for assignment in arguments.assignments]
        self.people = sorted({row.person for row in self._london})[: arguments.people]

    def rows(self, people, views):
        def shows(row):
            return row.person in people and "{expression}_{view}".format(**row.cells) in views

        return list(filter(shows, self._london))

    def folder(self, rows):
        """A subfolder for each person."""
        top = Path(tempfile.mkdtemp(dir=self.scratch))
        for row in rows:
            (top / row.person).mkdir(exist_ok=True)
            shutil.copy(row.file, top / row.person)
        return top

    def enroll(self, rows):
        folder = self.folder(rows)
        gallery = folder.with_suffix(".gallery")
        call("enroll", folder, "--gallery", gallery, "--embedder", self._embedder, *self._settings)
        return gallery

    def only(self, people, everyone):
        """A copy of a gallery with just these people, so that no picture is enrolled twice."""
        gallery = shutil.copy(everyone, self.scratch / "part.gallery")
        if others := set(load_gallery(everyone).people()) - set(people):
            call("gallery", "remove", *others, "--gallery", gallery)
        return gallery

    def calibrate(self, gallery, people):
        folder = self.folder(self.rows(people, CALIBRATION))
        return call("gallery", "calibrate", folder, "--gallery", gallery, *self._settings)

    def run(self, rows):
        folder, template = self.folder(rows), load_embedder(self._embedder).template
        settings = *self._settings, f"--set=frontalize.template={template}"
        run_records([folder], folder / "run", *settings)
        return folder / "run"

    @cached_property
    def everyone(self):
        return self.enroll(self.rows(self.people, ENROLLED))

    @cached_property
    def probes(self):
        return self.run(self.rows(self.people, PROBES))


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


def default_threshold(bench, arguments):
    """Half of the people are enrolled, and nothing is set."""
    counts = []
    for seed in range(arguments.splits):
        enrolled, strangers = halves(bench.people, seed)
        gallery = bench.only(enrolled, bench.everyone)
        counts.append(score(bench.probes, gallery, enrolled, strangers))
    print_splits("Default threshold", counts)


def held_out(bench, arguments):
    """The threshold is measured on half of the people, and tried on the other half."""
    counts = []
    for seed in range(arguments.splits):
        measured, others = halves(bench.people, seed)
        enrolled, strangers = halves(others, seed)
        gallery = bench.only(enrolled, bench.everyone)
        bench.calibrate(gallery, measured)
        counts.append(score(bench.probes, gallery, enrolled, strangers))
    print_splits("Held-out people", counts)


def calibrate(bench, arguments):
    """The figures for an embedder's `impostors`."""
    print(bench.calibrate(bench.enroll(bench.rows(bench.people[:1], ENROLLED)), bench.people))


def pointing04(bench, arguments):
    """Other people, room and camera: half are enrolled at one sitting, and all seen at another."""
    level = read_labels(arguments.data / "pointing04").where("pitch_deg=0")
    everyone = bench.enroll(level.where("series=1", "yaw_deg=0"))
    run, counts = bench.run(level.where("series=2", "abs(yaw_deg)<=45")), []
    for seed in range(arguments.splits):
        kept, strangers = halves(sorted({row.person for row in level}), seed)
        counts.append(score(run, bench.only(kept, everyone), kept, strangers))
    print_splits("Pointing'04", counts)


def main():
    protocols = {p.__name__: p for p in (default_threshold, held_out, pointing04, calibrate)}
    parser = options(__doc__)
    parser.add_argument("--only", choices=protocols, action="append")
    parser.add_argument("--embedder", default="dlib")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--people", type=int, help="only so many of London's, for a quick look")
    parser.add_argument("--set", action="append", default=[], dest="assignments", metavar="OPTION")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments, Path(scratch))
        for name in arguments.only or protocols:
            protocols[name](bench, arguments)


if __name__ == "__main__":
    main()
