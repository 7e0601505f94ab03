"""Scores pose, light and relighting on the public sets. See docs/measurements.md."""

import csv
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np
from harness import options

from streamrect.evaluation.groups import grouping
from streamrect.evaluation.identity import split
from streamrect.evaluation.pipeline import Pipeline
from streamrect.evaluation.scoring import evaluate
from streamrect.frame import Light, Pose
from streamrect.labels import LAMP, POSE, TABLE, read_labels
from streamrect.training.ict import load_ict
from streamrect.training.people import cheek_colour, invent_person
from streamrect.training.scan_files import load_scan
from streamrect.training.scene import FACE_WIDTH_CM, Sitter, cluttered_backdrop, render, with_noise
from streamrect.training.skins import SkinModel
from streamrect.training.studio import Sitting

BY_YAW = "abs(yaw_deg):30,60"
RENDERS, SEED = 400, 1000
SIZE, CENTRE_PX, FACE_PX, LAMP_STRENGTH = (320, 320), (160, 160), 100, 0.7


@dataclass(frozen=True)
class Bench:
    data: Path
    pipeline: Pipeline = field(default_factory=lambda: Pipeline(face="central"))
    share: float = 1.0
    renders: Path | None = None

    def labels(self, name):
        labels = read_labels(self.data / name)
        # A share of the people, or of the pictures where nobody is named.
        keys = list(dict.fromkeys(row.person or row.file for row in labels))
        kept = set(keys[: max(round(self.share * len(keys)), 2)])
        return replace(labels, rows=tuple(r for r in labels if (r.person or r.file) in kept))

    def score(self, **rows):
        """One run, whatever is asked of it."""
        return evaluate(self.pipeline, **rows).scores


def aflw2000(bench):
    labels = bench.labels("aflw2000")
    yield bench.score(pose=labels)["pose"].table(grouping(labels, "abs(aflw_yaw):30,60"))


def pointing04(bench):
    """Each picture has one face, which a turn can take far from the middle."""
    bench = replace(bench, pipeline=replace(bench.pipeline, face="largest"))
    labels = bench.labels("pointing04")
    yield bench.score(pose=labels.where("abs(pitch_deg)<=30"))["pose"].table(
        grouping(labels, BY_YAW)
    )


def yaleb(bench):
    labels = bench.labels("yaleb").where("off_axis_deg<=78")
    gallery, probes = split(labels, ["off_axis_deg=0"], ["off_axis_deg>=25"])
    scores = bench.score(light=labels, gallery=gallery, probes=probes, embedders=["eigenface"])
    for each in scores.values():
        yield each.table(grouping(labels, "off_axis_deg:25,50"))


def rendered(bench):
    yield from _score_renders(bench, _invented_heads, [BY_YAW, "skin_lightness:35,50,65"])


def scan(bench):
    yield from _score_renders(bench, _scanned_head, [BY_YAW])


def _invented_heads(data, settings, rng):
    ict, skins = load_ict(data / "heads/ict"), SkinModel.load()
    for pose, lamp in settings:
        # The model knows few dark skins, so a third of them are darkened.
        skin = skins.draw(rng) * min(rng.uniform(0.12, 2.8), 1)
        person = invent_person(ict, skin, rng)
        sitter = Sitter(person, pose, CENTRE_PX, FACE_PX)
        # CIE L* of the cheeks' albedo: 0 is black and 100 is white.
        lightness = 116 * np.cbrt(cheek_colour(person.skin) @ (0.2126, 0.7152, 0.0722)) - 16
        yield render(ict, [sitter], lamp, cluttered_backdrop(SIZE, rng)), lightness


def _scanned_head(data, settings, rng):
    head = load_scan(data / "heads/scan/scan.npz")
    to_output = np.column_stack([np.eye(2) * FACE_PX / FACE_WIDTH_CM, CENTRE_PX])
    for pose, lamp in settings:
        sitting = Sitting(head, pose, to_output, SIZE)
        yield sitting.photograph(lamp, cluttered_backdrop(SIZE, rng)), ""


def _write_renders(bench, photograph, folder, count):
    """A labelled folder. Every kind of head gets the same poses and lamps."""
    rng = np.random.default_rng(SEED)
    truth = (rng.uniform(-1, 1, (RENDERS, 4)) * (90, 45, 45, 45))[:count]
    settings = [(Pose(*angles[:2], 0), Light(*angles[2:], LAMP_STRENGTH)) for angles in truth]
    rows = [("file", *POSE[:2], *LAMP, "skin_lightness")]
    folder.mkdir(parents=True, exist_ok=True)
    for index, (rgb, lightness) in enumerate(photograph(bench.data, settings, rng)):
        rows.append((f"{index}.jpg", *truth[index], lightness))
        bgr = with_noise(rgb, rng)[..., ::-1]
        cv2.imwrite(folder / rows[-1][0], bgr, (cv2.IMWRITE_JPEG_QUALITY, 85))
    with (folder / TABLE).open("w", newline="") as table:
        csv.writer(table).writerows(rows)


def _score_renders(bench, photograph, groupings):
    count = max(round(bench.share * RENDERS), 1)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(bench.renders or scratch, f"{photograph.__name__.strip('_')}_{count}")
        if not (folder / TABLE).exists():
            _write_renders(bench, photograph, folder, count)
        labels = read_labels(folder)
        for each in bench.score(pose=labels, light=labels).values():
            yield from (each.table(grouping(labels, text)) for text in groupings)


def main():
    sets = {each.__name__: each for each in (aflw2000, pointing04, yaleb, rendered, scan)}
    parser = options(__doc__)
    add = parser.add_argument
    add("--only", choices=sets, action="append")
    add("--set", action="append", default=[], metavar="STAGE.OPTION=VALUE", dest="assignments")
    add("--share", type=float, default=1.0, help="of each set's people, for a quick look")
    add("--renders", type=Path, metavar="DIR", help="keep rendered pictures here, and reuse them")
    arguments = parser.parse_args()
    pipeline = Pipeline(arguments.assignments, face="central")
    bench = Bench(arguments.data, pipeline, arguments.share, arguments.renders)
    for name in arguments.only or sets:
        for table in sets[name](bench):
            print(replace(table, title=f"{name}. {table.title}"), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
