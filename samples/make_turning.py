"""Renders turning.mp4, and its true angles as turning.csv."""

import argparse
import csv
from math import sin, tau
from pathlib import Path

import numpy as np

from streamrect.frame import Light, Pose
from streamrect.training.clip import write_clip
from streamrect.training.ict import load_ict
from streamrect.training.people import invent_person
from streamrect.training.scene import Sitter, cluttered_backdrop, render, with_noise
from streamrect.training.skins import SkinModel

SIZE, RATE_HZ, LENGTH_S = (960, 540), 30, 8


def wave(time_s, period_s, phase=0.0):
    return sin(tau * (time_s / period_s + phase))


def scene(people, time_s):
    """One person looks from side to side; the other nods, tilts and smiles."""
    blink = {"eyeBlink": max(0.0, 1 - abs(time_s % 3.1 - 2) / 0.12)}
    smile = {"mouthSmile": max(0.0, 0.7 * wave(time_s, 8, 0.5))}
    turning = Pose(45 * wave(time_s, 5, 0.3), 6 * wave(time_s, 3.3), 3 * wave(time_s, 7))
    nodding = Pose(28 * wave(time_s, 6.5, 0.8), 15 * wave(time_s, 4), 10 * wave(time_s, 5, 0.2))
    sitters = [
        Sitter(people[0], turning, (280 + 25 * wave(time_s, 8), 250), 165, blink),
        Sitter(people[1], nodding, (690, 265 + 8 * wave(time_s, 4)), 150, smile),
    ]
    return sitters, Light(55 * wave(time_s, 8, 0.1), 20 + 15 * wave(time_s, 5.5), 0.7)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ict", type=Path, help="ict.npz, or ICT-FaceKit's FaceXModel folder")
    ict, skins, rng = load_ict(parser.parse_args().ict), SkinModel.load(), np.random.default_rng(3)
    people = [invent_person(ict, skins.draw(rng), rng) for _ in range(2)]
    backdrop = cluttered_backdrop(SIZE, rng)
    times_s = [index / RATE_HZ for index in range(RATE_HZ * LENGTH_S)]
    scenes = [scene(people, time_s) for time_s in times_s]

    clip = Path(__file__).with_name("turning.mp4")
    pictures = (with_noise(render(ict, *shown, backdrop, 1.1), rng, 2) for shown in scenes)
    write_clip(clip, zip(times_s, pictures, strict=True))
    with clip.with_suffix(".csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        angles = ["yaw_deg", "pitch_deg", "roll_deg", "azimuth_deg", "elevation_deg"]
        table.writerow(["frame", "person", *angles, "strength"])
        for index, (sitters, lamp) in enumerate(scenes):
            for name, sitter in zip(("left", "right"), sitters, strict=True):
                pose = sitter.pose
                values = [pose.yaw_deg, pose.pitch_deg, pose.roll_deg]
                values += [lamp.azimuth_deg, lamp.elevation_deg, lamp.strength]
                table.writerow([index, name, *(f"{value:.2f}" for value in values)])


if __name__ == "__main__":
    main()
