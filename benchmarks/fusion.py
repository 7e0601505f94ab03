"""Measures what fusing two side views gains, on rendered heads. See docs/measurements.md."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from harness import options, print_table, run_records

from streamrect.frame import Light, Pose
from streamrect.training.clip import write_clip
from streamrect.training.ict import load_ict
from streamrect.training.people import invent_person, with_mole
from streamrect.training.scene import Sitter, cluttered_backdrop, render, with_noise
from streamrect.training.skins import SkinModel

SIZE, FACE_WIDTH_PX, VIEW_FRAMES, YAW_DEG = (480, 360), 130, 10, 40
MOLE_CM = 4.3, -0.3
LAMP = Light(0, 10, 0.5)
FACE = cv2.ellipse(np.zeros((112, 112), np.uint8), (56, 68), (33, 38), 0, 0, 360, 1, -1) > 0
"""Brows to chin and cheek to cheek, in the arcface112 template."""


@dataclass(frozen=True)
class Outcome:
    pictures: dict
    """The true front, and the frontal shot from each track, in BGR."""
    mole_px: tuple

    def error(self, name):
        """Mean absolute difference from the true front, in grey levels, with exposure matched."""
        made, true = (self.pictures[key][FACE].astype(float) for key in (name, "true"))
        return np.abs(made * true.mean() / made.mean() - true).mean()

    def mole_depth(self, name, mirrored=False):
        """How much darker than the skin around it the darkest spot near the mole's place is."""
        gray = cv2.cvtColor(self.pictures[name], cv2.COLOR_BGR2GRAY)[:, :: -1 if mirrored else 1]
        x, y = self.mole_px
        patch = cv2.blur(gray, (2, 2))[y - 4 : y + 5, x - 4 : x + 5]
        return 1 - patch.min() / np.median(patch)


def try_head(ict, seed, folder):
    rng = np.random.default_rng(seed)
    plain = invent_person(ict, SkinModel.load().draw(rng), rng)
    person = with_mole(plain, ict, (MOLE_CM[0] * (-1) ** seed, MOLE_CM[1]))
    backdrop = cluttered_backdrop(SIZE, rng)

    def view(who, yaw_deg):
        sitter = Sitter(who, Pose(yaw_deg, 0, 0), (SIZE[0] / 2, SIZE[1] / 2), FACE_WIDTH_PX)
        return render(ict, [sitter], LAMP, backdrop)

    left, right = view(person, -YAW_DEG), view(person, YAW_DEG)
    tracks = {"left": [left], "right": [right], "both": [left, right]}
    files = {name: folder / f"{name}.mp4" for name in tracks}
    for name, views in tracks.items():
        frames = [with_noise(picture, rng) for picture in views for _ in range(VIEW_FRAMES)]
        write_clip(files[name], ((index / 30, frame) for index, frame in enumerate(frames)))
    for name, who in (("true", person), ("plain", plain)):
        files[name] = folder / f"{name}.png"
        cv2.imwrite(files[name], view(who, 0)[..., ::-1])

    lines = run_records(files.values(), folder / "run")
    pictures = {}
    for name, file in files.items():
        own = (line for line in lines if line["source"] == str(file))
        # If the jump between the views is taken for a cut, the last track has to stand for both.
        *_, ended = (end for line in own for end in line["tracks_ended"])
        kind = "frontal" if name in tracks else "aligned"
        pictures[name] = cv2.imread(folder / "run" / ended[kind])
    darkened = (pictures["plain"].astype(float) - pictures["true"]).sum(axis=2) * FACE
    y, x = np.unravel_index(cv2.blur(darkened, (3, 3)).argmax(), darkened.shape)
    return Outcome(pictures, (x, y))


def main():
    parser = options(__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 124), metavar=("FROM", "TO"))
    parser.add_argument("--sheet", type=Path, help="write every picture to this file")
    arguments = parser.parse_args()
    ict, names = load_ict(arguments.data / "heads/ict"), ("left", "right", "both")
    with tempfile.TemporaryDirectory() as folder:
        outcomes = [try_head(ict, seed, Path(folder)) for seed in range(*arguments.seeds)]
    errors = np.array([[each.error(name) for name in names] for each in outcomes])
    rows = [
        (
            name,
            f"{errors[:, column].mean():.1f}",
            f"{(errors.argmin(axis=1) == column).sum()} of {len(outcomes)}",
            sum(each.mole_depth(name) > 0.25 for each in outcomes),
            sum(each.mole_depth(name, mirrored=True) > 0.25 for each in outcomes),
        )
        for column, name in enumerate(names)
    ]
    print_table(("Views", "Error", "Closest", "Mole in place", "Mole on the other cheek"), rows)
    if arguments.sheet:
        columns = [
            np.vstack([each.pictures[name] for name in ("true", *names)]) for each in outcomes
        ]
        cv2.imwrite(arguments.sheet, np.hstack(columns))


if __name__ == "__main__":
    main()
