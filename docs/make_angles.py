"""Renders angles.jpg, the picture of the angle convention."""

import argparse
from pathlib import Path

import cv2
import numpy as np

from streamrect.frame import Light, Pose
from streamrect.training.ict import load_ict
from streamrect.training.people import invent_person
from streamrect.training.scene import Sitter, render
from streamrect.training.skins import SkinModel

AHEAD, SOFT = Pose(0, 0, 0), Light(0, 0, 0.5)
PANELS = {
    "all zero": (AHEAD, SOFT),
    "yaw +35": (Pose(35, 0, 0), SOFT),
    "pitch +25": (Pose(0, 25, 0), SOFT),
    "roll +25": (Pose(0, 0, 25), SOFT),
    "azimuth +70": (AHEAD, Light(70, 0, 0.92)),
    "elevation +60": (AHEAD, Light(0, 60, 0.92)),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ict", type=Path, help="ict.npz, or ICT-FaceKit's FaceXModel folder")
    ict, rng = load_ict(parser.parse_args().ict), np.random.default_rng(11)
    person, paper = invent_person(ict, SkinModel.load().draw(rng), rng), (236, 236, 236)
    panels = []
    for caption, (pose, lamp) in PANELS.items():
        sitter = Sitter(person, pose, (100, 115), 92)
        rgb = render(ict, [sitter], lamp, np.full((260, 200, 3), paper, np.uint8), 1.2)
        rgb[220:] = paper
        (width_px, _), _ = cv2.getTextSize(caption, cv2.FONT_HERSHEY_SIMPLEX, 0.7, 1)
        where = 100 - width_px // 2, 246
        cv2.putText(
            rgb, caption, where, cv2.FONT_HERSHEY_SIMPLEX, 0.7, (30, 30, 30), 1, cv2.LINE_AA
        )
        panels.append(rgb)
    cv2.imwrite(Path(__file__).with_name("angles.jpg"), np.hstack(panels)[..., ::-1])


if __name__ == "__main__":
    main()
